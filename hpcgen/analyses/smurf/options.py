"""The options of the four commands of hpcgen smurf, and their merging with parSMURF's JSON."""

import re
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, replace
from pathlib import Path
from typing import Any

from hpcgen.errors import InputError, UsageError
from hpcgen.options import (
    OneOf,
    Option,
    Resume,
    Section,
    file,
    flag,
    flag_of,
    names,
    option,
    options_of,
    parse_options,
    parse_value,
    whole_number,
)
from hpcgen.run.options import RunOptions

MODES = ("cv", "train", "predict", "tune")
MOST_PARTS = 10**5
DEFAULT_FOLDS = 10
DEFAULT_EVALUATIONS = 24

_WAYS_TO_FOLD = ("fold", "fold_file", "group", "cytobands")


def _column(text: str, section: Section = Section.INPUT) -> Any:
    return option(str, "COLUMN", text, section=section)


def _file(text: str, section: Section = Section.INPUT, default: Any = None) -> Any:
    return option(file, "FILE", text, default, section=section)


@dataclass(frozen=True)
class ExampleInput:
    """Where the rows, their labels and their folds are. Their digests enter the identity."""

    data: Path = _file("A table with named columns, HDF5, or parSMURF's data.", default=MISSING)
    label: str | None = _column("1 for positive, 0 for negative [default: label].")
    id: str | None = _column("The rows' names [default: id, or else their numbers from 0].")
    ignore: tuple[str, ...] = option(
        lambda text: tuple(filter(None, names(text))),
        "A,B",
        "Columns that are not features.",
        default=(),
        may_repeat=True,
        section=Section.INPUT,
    )
    label_file: Path | None = _file("parSMURF's labels, in place of a column.")
    config: Path | None = _file("parSMURF's JSON. Options override it.")
    folds: int | None = option(
        whole_number(2, 100),
        "N",
        f"How many. They are stratified, unless the rows have groups or positions "
        f"[default: {DEFAULT_FOLDS}].",
        section=Section.FOLDS,
    )
    fold: str | None = _column("Each row's fold.", Section.FOLDS)
    fold_file: Path | None = _file("parSMURF's folds, in place of a column.", Section.FOLDS)
    group: str | None = _column("Rows with the same value there share a fold.", Section.FOLDS)
    cytobands: Path | None = _file(
        "Rows in the same band of this UCSC table share a fold.", Section.FOLDS
    )
    chrom: str | None = _column(
        "The chromosomes, by which neighbours share a fold [default: chrom].", Section.FOLDS
    )
    pos: str | None = _column(
        "The positions on them, counted from 1 [default: pos].", Section.FOLDS
    )
    split_copies: bool = flag(
        "Deal identical rows like any others, though that flatters the scores.",
        section=Section.FOLDS,
    )
    split_neighbours: bool = flag(
        "Deal the rows at random even if they have loci, though that flatters the scores.",
        section=Section.FOLDS,
    )

    @property
    def files(self) -> list[Path]:
        """The files that the rows, labels and folds come from."""
        paths = self.data, self.label_file, self.fold_file, self.cytobands
        return [path for path in paths if path]


def _setting(least: int, most: int, text: str) -> Any:
    """Return the field for a setting of the forests, of which `tune` takes values and ranges."""

    def parse(typed: str) -> tuple[int, ...]:
        values: list[int] = []
        for word in typed.replace(" ", "").split(","):
            ends = re.fullmatch(r"(\d{1,9})(?:[-:](\d{1,9}))?", word)
            if not ends or not least <= int(ends[1]) <= int(ends[2] or ends[1]) <= most:
                raise ValueError(
                    f"{word!r} is not a whole number, or for tune a rising range, from {least} "
                    f"to {most:,}"
                )
            values += range(int(ends[1]), int(ends[2] or ends[1]) + 1)
        return tuple(values)

    # The identity has the values that the search really tries, after defaults and limits.
    return option(parse, "N", text, default=(), resume=Resume.BY_FINGERPRINT)


SETTINGS = ("parts", "fp", "ratio", "k", "trees", "mtry")


@dataclass(frozen=True)
class SmurfOptions:
    """What is to be learnt. The first two fields are not options."""

    mode: str = field(default="cv", metadata={"resume": Resume.BY_FINGERPRINT})
    # Where a configuration wants the predictions, in parSMURF's two columns.
    out_file: Path | None = field(default=None, metadata={"resume": Resume.MAY_CHANGE})

    parts: tuple[int, ...] = _setting(
        1, MOST_PARTS, "Parts of the negatives [default: 1 to 100, by the imbalance]."
    )
    fp: tuple[int, ...] = _setting(
        0, 1000, "New positives for each real one; 0 for none [default: 2]."
    )
    ratio: tuple[int, ...] = _setting(
        0, 10**6, "A part's negatives for each positive; 0 keeps all [default: 3]."
    )
    k: tuple[int, ...] = _setting(
        1, 1000, "Neighbours that a new positive may lie towards [default: 5]."
    )
    trees: tuple[int, ...] = _setting(
        1,
        10**4,
        "Trees of each part. Without --parts, 100 times this is shared among them [default: 10].",
    )
    mtry: tuple[int, ...] = _setting(
        0, 2**16, "Features that a node tries; 0 for the root of their number [default: 5]."
    )
    search: str | None = option(
        OneOf(["grid", "bayes"]),
        None,
        "How to choose the settings that are tried [default: bayes].",
        resume=Resume.BY_FINGERPRINT,
    )
    optimizer: str | None = option(
        OneOf(["sklearn", "gpyopt"]),
        None,
        "Whose Gaussian process the Bayesian search uses [default: sklearn].",
        resume=Resume.BY_FINGERPRINT,
    )
    evaluations: int | None = option(
        whole_number(1, 1000),
        "N",
        f"Settings that the Bayesian search tries [default: {DEFAULT_EVALUATIONS}].",
        resume=Resume.BY_FINGERPRINT,
    )
    model: Path | None = option(
        file,
        "FILE",
        "Where to write the model [default: PREFIX.h5].",
        resume=Resume.BY_FINGERPRINT,
    )
    importances: bool = flag("Also write PREFIX.importances.tsv.", resume=Resume.MAY_CHANGE)

    @property
    def settings(self) -> dict[str, tuple[int, ...]]:
        """The values of each setting that was given."""
        return {name: getattr(self, name) for name in SETTINGS if getattr(self, name)}


def options_for(mode: str) -> dict[str, Option]:
    """Return the options that one of the four commands has."""
    options = options_of(ExampleInput, SmurfOptions, RunOptions)
    options["out"] = replace(options["out"], help="Names the outputs. [required without --config]")
    if mode == "predict":
        options["model"] = replace(
            options["model"], help="What `train` or `tune` wrote. [required]"
        )
    if mode == "tune":
        options |= {name: replace(options[name], metavar="LIST") for name in SETTINGS}

    of_folds = [name for name, details in options.items() if details.section is Section.FOLDS]
    of_tuning = ["search", "optimizer", "evaluations"]
    lacking = {
        "cv": [*of_tuning, "model"],
        "train": of_tuning,  # the options of folds still keep their columns from being features
        "predict": [*of_tuning, *of_folds, *SETTINGS, "importances"],
        "tune": [],
    }[mode]
    return {name: details for name, details in options.items() if name not in lacking}


def with_configuration(
    mode: str, keywords: Mapping[str, Any], configured: Mapping[str, str]
) -> dict[str, Any]:
    """Merge a configuration file's options into the keywords.

    An option that was given wins over the configuration's value for it. It also wins over any
    configured option that does the same job, as --label does over a file of labels.
    """
    settled = {name for name, value in keywords.items() if value is not None}
    if mode == "train":  # which has no folds, and so needs no file of them
        settled |= {"folds", "fold_file"}
    if settled & {"folds", *_WAYS_TO_FOLD} or keywords.get("split_neighbours"):
        settled.add("fold_file")
    if keywords.get("fold") or keywords.get("fold_file"):
        settled.add("folds")
    if "label" in settled:
        settled.add("label_file")

    merged = dict(keywords)
    for name, details in options_for(mode).items():
        if name in configured and name not in settled:
            try:
                _check_count(mode, name, parse_value(details, configured[name]))
            except ValueError as error:
                problem = f"the value for {flag_of(name)} is wrong: {error}"
                raise InputError(f"{keywords['config']}: {problem}.") from None
            merged[name] = configured[name]
    return merged


def parse(mode: str, keywords: Mapping[str, Any]) -> tuple[ExampleInput, SmurfOptions]:
    """Return the options of a command, if they go together."""
    examples = parse_options(ExampleInput, keywords)
    options = parse_options(SmurfOptions, keywords)
    for name, values in options.settings.items():
        try:
            _check_count(mode, name, values)
        except ValueError as error:
            raise UsageError(f"Invalid value for {flag_of(name)}: {error}.") from None

    def given(*keys: str) -> list[str]:
        return [flag_of(key) for key in keys if keywords.get(key) is not None]

    if mode == "predict" and not options.model:
        raise UsageError("Missing option --model. Give it what `train` or `tune` wrote.")
    for rivals in _WAYS_TO_FOLD, ("label", "label_file"), ("folds", "fold", "fold_file"):
        if len(given(*rivals)) > 1:
            raise UsageError(f"Give only one of {' and '.join(given(*rivals))}.")
    if given("chrom", "pos") and (others := given("fold", "fold_file", "group")):
        raise UsageError(f"--chrom and --pos do not go with {others[0]}. Use --ignore instead.")
    if examples.split_neighbours and (others := given(*_WAYS_TO_FOLD)):
        raise UsageError(f"Give only one of {others[0]} and --split-neighbours.")
    if options.search == "grid" and given("optimizer", "evaluations"):
        raise UsageError(f"{given('optimizer', 'evaluations')[0]} is for --search bayes.")
    return examples, options


def _check_count(mode: str, name: str, value: Any) -> None:
    if name in SETTINGS and len(value) > 1 and mode != "tune":
        raise ValueError("give one value, or try several with `hpcgen smurf tune`")
