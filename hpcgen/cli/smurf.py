"""The four commands of hpcgen smurf."""

from pathlib import Path
from typing import Any

import click

from hpcgen.analyses.smurf.options import options_for
from hpcgen.api import commands
from hpcgen.cli.declaring import Group, show_forecast, taking
from hpcgen.run.options import Launch

_CONFIG = "hpcgen.config"  # the key under which the context holds what --config names


class _ConfigurableGroup(Group):
    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        """Let a configuration name the command if none is typed, or turn it into `tune`."""
        words = [word for argument in arguments for word in argument.split("=", 1)]
        if words[-1:] == ["--config"]:
            raise click.UsageError("--config needs the name of a file.")
        if "--config" in words:
            path = Path(words[words.index("--config") + 1])
            context.meta[_CONFIG] = config = commands.read_smurf_config(context.obj, path)
            if arguments[0].startswith("-"):
                arguments = [config.mode, *arguments]
            elif config.mode == "tune" and arguments[0] in ("cv", "train"):
                arguments = ["tune", *arguments[1:]]
        return super().parse_args(context, arguments)


@click.group(cls=_ConfigurableGroup, epilog="hpcgen smurf cv --data variants.tsv --out scores")
def smurf() -> None:
    """Find a rare class with parSMURF's forests.

    If a run is stopped or killed, the same command resumes it, on any number of ranks.
    `hpcgen smurf --config FILE` runs the command that a parSMURF configuration asks for.
    """


@taking(options_for("cv"))
@smurf.command(epilog="hpcgen smurf cv --data variants.tsv --cytobands cytoBand.txt --out scores")
def cv(**keywords: Any) -> None:
    """Score each row by forests that have not seen its fold.

    Writes PREFIX.tsv, and AUROC and average precision in PREFIX.json.
    """
    _run("cv", keywords)


@taking(options_for("train"))
@smurf.command(epilog="hpcgen smurf train --data variants.tsv --out model")
def train(**keywords: Any) -> None:
    """Learn from all rows, and write the model.

    It takes the options of `cv`. Those of the folds only keep their columns from being features.
    """
    _run("train", keywords)


@taking(options_for("predict"))
@smurf.command(epilog="hpcgen smurf predict --model model.h5 --data new.tsv --out scores")
def predict(**keywords: Any) -> None:
    """Score rows with a model, into PREFIX.tsv.

    Columns are matched by name, and labels are not needed.
    """
    _run("predict", keywords)


@taking(options_for("tune"))
@smurf.command(epilog="hpcgen smurf tune --data variants.tsv --parts 10,50 --fp 1-5 --out tuned")
def tune(**keywords: Any) -> None:
    """Choose the settings by nested cross-validation, and train a model.

    Each setting takes values and ranges, as in 1,2,5-8. If none is given, the paper's grid is
    searched, with as many parts as suit the imbalance. Writes PREFIX.tsv as `cv` does,
    PREFIX.trials.tsv and the model.
    """
    _run("tune", keywords)


def _run(mode: str, keywords: dict[str, Any]) -> None:
    context = click.get_current_context()
    launch: Launch = context.obj
    outcome = commands.smurf(launch, mode, keywords, context.meta.get(_CONFIG))
    show_forecast(outcome.summary, keywords)
