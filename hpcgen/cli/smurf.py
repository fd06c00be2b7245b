"""hpcgen smurf"""

import re
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from hpcgen.analyses.options import (
    DEFAULT_EVALUATIONS,
    DEFAULT_FOLDS,
    SETTINGS,
    ExampleInput,
    Learning,
)
from hpcgen.cli import options
from hpcgen.cli.help import Group
from hpcgen.cli.options import FILE, together
from hpcgen.errors import InputError

_SETTINGS = {  # the least and the most of each
    "parts": (1, 10**5, "Parts of the negatives [default: 100]."),
    "fp": (0, 1000, "New positives for each real one; 0 for none [default: 2]."),
    "ratio": (0, 10**6, "A part's negatives for each positive; 0 keeps all [default: 3]."),
    "k": (1, 1000, "Neighbours that a new positive may lie towards [default: 5]."),
    "trees": (1, 10**4, "Of each part [default: 10]."),
    "mtry": (0, 2**16, "Features that a node tries; 0 for the root of their number [default: 5]."),
}
_FOLDINGS = ("fold", "fold_file", "group", "cytobands")


def _setting(name: str, may_vary: bool) -> options.Decorator:
    least, most, text = _SETTINGS[name]

    def parse(typed: str) -> tuple[int, ...]:
        values: list[int] = []
        for word in typed.replace(" ", "").split(","):
            ends = re.fullmatch(r"(\d{1,9})(?:[-:](\d{1,9}))?", word)
            if not ends or not least <= int(ends[1]) <= int(ends[2] or ends[1]) <= most:
                what = "or a rising range " * may_vary
                raise ValueError(f"{word!r} is not a whole number {what}from {least} to {most:,}")
            values += range(int(ends[1]), int(ends[2] or ends[1]) + 1)
        if len(values) > 1 and not may_vary:
            raise ValueError("give one value, or try several with `hpcgen smurf tune`")
        return tuple(values)

    return click.option(f"--{name}", type=parse, metavar="LIST" if may_vary else "N", help=text)


def _column(name: str, text: str) -> options.Decorator:
    return click.option(f"--{name}", metavar="COLUMN", help=text)


def _file(name: str, text: str) -> options.Decorator:
    return click.option(f"--{name}", type=FILE, metavar="FILE", help=text)


_data_options = together(
    _file("data", "A table with named columns, HDF5, or parSMURF's data."),
    _column("label", "1 for positive, 0 for negative [default: label]."),
    _column("id", "The rows' names [default: id, or else their numbers from 0]."),
    click.option("--ignore", multiple=True, metavar="A,B", help="Columns that are not features."),
    _file("label-file", "parSMURF's labels, in place of a column."),
    _file("config", "parSMURF's JSON. Options override it."),
)
_fold_options = together(
    click.option(
        "--folds",
        type=click.IntRange(2, 100),
        metavar="N",
        help=f"Stratified, unless grouped [default: {DEFAULT_FOLDS}].",
    ),
    _column("fold", "Each row's fold."),
    _file("fold-file", "parSMURF's folds, in place of a column."),
    _column("group", "Rows with the same value there share a fold."),
    _file("cytobands", "Rows in the same band of this UCSC table share a fold."),
    _column("chrom", "For --cytobands [default: chrom]."),
    _column("pos", "Likewise, counted from 1 [default: pos]."),
)
_importances_option = click.option(
    "--importances", is_flag=True, help="Also write PREFIX.importances.tsv."
)
_model_option = _file("model", "Where to write the model [default: PREFIX.h5].")
_run_options = together(
    click.option("--out", type=options.prefix, metavar="PREFIX", help="Names the outputs."),
    options.quiet_option,
    options.run_options,
)


class _Smurf(Group):
    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        """A configuration says which command it is for, and `cv` with an optimizer is `tune`."""
        words = [word for own in arguments for word in own.split("=", 1)]
        if words[-1:] == ["--config"]:
            raise click.UsageError("--config needs the name of a file.")
        if "--config" in words[:-1]:
            from hpcgen.io.parsmurf import read_config

            path, comm = Path(words[words.index("--config") + 1]), context.obj.comm
            config = comm.broadcast(comm.on_root(lambda: read_config(path)))
            context.meta["config"] = config
            if arguments[0].startswith("-"):
                arguments = [config.mode, *arguments]
            elif config.mode == "tune" and arguments[0] in ("cv", "train"):
                arguments = ["tune", *arguments[1:]]
        return super().parse_args(context, arguments)


@click.group(cls=_Smurf, epilog="Example: hpcgen smurf cv --data variants.tsv --out scores")
def smurf() -> None:
    """Find a rare class with parSMURF's forests.

    If a run is stopped or killed, the same command resumes it, on any number of ranks.
    `hpcgen smurf --config FILE` runs the command that a parSMURF configuration asks for.
    """


@smurf.command(
    epilog="Example: hpcgen smurf cv --data variants.tsv --cytobands cytoBand.txt --out scores"
)
@together(_data_options, _fold_options, *(_setting(name, False) for name in SETTINGS))
@together(_importances_option, _run_options)
def cv(**given: Any) -> None:
    """Score each row by forests that have not seen its fold.

    Writes PREFIX.tsv, and AUROC and average precision in PREFIX.json.
    """
    _run("cv", given)


@smurf.command(epilog="Example: hpcgen smurf train --data variants.tsv --out model")
@together(_data_options, *(_setting(name, False) for name in SETTINGS))
@together(_model_option, _importances_option, _run_options)
def train(**given: Any) -> None:
    """Learn from all rows, and write the model."""
    _run("train", given)


@smurf.command(epilog="Example: hpcgen smurf predict --model model.h5 --data new.tsv --out scores")
@together(_file("model", "What `train` or `tune` wrote."), _data_options, _run_options)
def predict(**given: Any) -> None:
    """Score rows with a model, into PREFIX.tsv.

    Columns are matched by name, and labels are not needed.
    """
    _run("predict", given)


@smurf.command(
    epilog="Example: hpcgen smurf tune --data variants.tsv --parts 10,50 --fp 1-5 --out tuned"
)
@together(_data_options, _fold_options, *(_setting(name, True) for name in SETTINGS))
@click.option("--search", type=click.Choice(["grid", "bayes"]), help="[default: bayes]")
@click.option(
    "--optimizer",
    type=click.Choice(["sklearn", "gpyopt"]),
    help="Whose Gaussian process the Bayesian search uses [default: sklearn].",
)
@click.option(
    "--evaluations",
    type=click.IntRange(1, 1000),
    metavar="N",
    help=f"Settings that it tries [default: {DEFAULT_EVALUATIONS}].",
)
@together(_model_option, _importances_option, _run_options)
def tune(**given: Any) -> None:
    """Choose the settings by nested cross-validation, and train a model.

    Each setting takes values and ranges, as in 1,2,5-8. If none is given, the paper's grid of 576
    is searched. Writes PREFIX.tsv as `cv` does, PREFIX.trials.tsv and the model.
    """
    _run("tune", given)


def _run(mode: str, given: dict[str, Any]) -> None:
    context = click.get_current_context()
    if config := context.meta.get("config"):
        _apply(context, config.options, given)
        if given["out"] is None:
            given["out"] = config.out_file
            given["out_file"] = None if mode == "train" else config.out_file
    if given["out"] is None and mode == "train" and given["model"]:
        given["out"] = given["model"].with_suffix("")
    _check(mode, given)
    given["ignore"] = tuple(
        filter(None, (n.strip() for own in given["ignore"] for n in own.split(",")))
    )
    given["settings"] = {name: given[name] for name in SETTINGS if given.get(name)}
    source, request = (
        {field.name: given[field.name] for field in fields(kind) if field.name in given}
        for kind in (ExampleInput, Learning)
    )
    from hpcgen.analyses.smurf.command import smurf

    run = options.start(context.obj, given)
    options.show(smurf(context.obj, ExampleInput(**source), Learning(mode, **request), run))


def _apply(context: click.Context, configured: dict[str, str], given: dict[str, Any]) -> None:
    """What was typed stays, and so do its rivals' places."""
    typed = {name for name in given if context.get_parameter_source(name).name != "DEFAULT"}  # type: ignore[union-attr]
    typed |= {"fold_file"} if typed & {"folds", *_FOLDINGS} else set()
    typed |= {"folds"} if given.get("fold") or given.get("fold_file") else set()
    typed |= {"label_file"} if "label" in typed else set()
    for option in context.command.params:
        if option.name in configured and option.name not in typed:
            try:
                given[option.name] = option.type.convert(configured[option.name], None, context)
            except click.BadParameter as error:
                what = f"the value for {option.opts[0]} is wrong: {error.message.rstrip('.')}"
                raise InputError(f"{given['config']}: {what}.") from None


def _check(mode: str, given: dict[str, Any]) -> None:
    def has(*names: str) -> list[str]:
        return [f"--{name.replace('_', '-')}" for name in names if given.get(name) is not None]

    for name in ("data", "out", *["model"] * (mode == "predict")):
        if not has(name):
            raise click.UsageError(f"Missing option '--{name}'.")
    for rivals in _FOLDINGS, ("label", "label_file"), ("folds", "fold", "fold_file"):
        if len(has(*rivals)) > 1:
            raise click.UsageError(f"Give only one of {' and '.join(has(*rivals))}.")
    if has("chrom", "pos") and not has("cytobands"):
        raise click.UsageError("--chrom and --pos are for --cytobands. Otherwise use --ignore.")
    if given.get("search") == "grid" and has("optimizer", "evaluations"):
        raise click.UsageError(f"{has('optimizer', 'evaluations')[0]} is for --search bayes.")
