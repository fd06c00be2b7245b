"""The rows of a run: in a file that every rank can read, with their labels and folds."""

import json
import logging
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcgen.analyses.smurf.columns import Annotations, Columns
from hpcgen.analyses.smurf.options import DEFAULT_FOLDS, ExampleInput
from hpcgen.data.conversion import Conversion, ReadProgress
from hpcgen.data.sources import vouch_for
from hpcgen.errors import InputError
from hpcgen.io import example_sources, examples, parsmurf
from hpcgen.io.examples import Block, Examples, Source
from hpcgen.io.text import Report, quoted
from hpcgen.methods.smurf import folds as dealing
from hpcgen.methods.smurf import leaks
from hpcgen.run.context import RunContext
from hpcgen.units import counted

log = logging.getLogger(__name__)

_SAMPLED = 400  # rows of each class, in which features that give the answer away are looked for


@dataclass(frozen=True)
class FeatureTable:
    """What every rank knows."""

    examples: Examples
    features: list[str]
    folds: np.ndarray | None  # uint8 for each row
    census: np.ndarray  # (folds, 2): negatives and positives; one line if there are no folds

    @property
    def n_rows(self) -> int:
        return self.examples.n_rows

    def read(self, numbers: np.ndarray) -> np.ndarray:
        return self.examples.features(numbers, self.features)

    def folds_of(self, rows: slice | np.ndarray) -> np.ndarray:
        everyone = np.broadcast_to(np.uint8(0), self.n_rows) if self.folds is None else self.folds
        return everyone[rows]

    def training(self, held_out: tuple[int, ...]) -> list[int]:
        """The numbers of negatives and positives in the other folds."""
        return np.delete(self.census, held_out, axis=0).sum(axis=0).tolist()


@dataclass(frozen=True)
class Data:
    """What the root knows."""

    path: Path  # as given
    table: FeatureTable
    labels: np.ndarray | None
    id_column: str | None
    fold_names: list[str]

    def fingerprints(self) -> dict[str, object]:
        table = self.table
        labels, folds = (
            None if a is None else zlib.crc32(a.data) for a in (self.labels, table.folds)
        )
        names = zlib.crc32(json.dumps(table.features).encode())
        features = [table.n_rows, table.examples.digest, names]
        return {"the features": features, "the labels": labels, "the folds": folds}


def load(
    context: RunContext, given: ExampleInput, needs_folds: bool, wanted: list[str] | None
) -> Data:
    """On the root. wanted is the features of a model that is to score the rows."""
    reading = ReadProgress(context, given.data)
    with reading.watching():
        source = _open(given, reading.report)
        columns = Columns.of(source, given, wanted)
        notes = Annotations(columns, given, needs_labels=wanted is None)
        stored = _store(context, given, source, columns, notes)
    vouch_for(context, stored)
    labels, groups = notes.finish()
    folds, names, census = None, list[str](), np.zeros((1, 2), np.int64)
    sizes = [counted(stored.n_rows, "row"), counted(len(columns.features), "feature")]
    sizes += [] if labels is None else [counted(int((labels == 1).sum()), "positive")]
    log.info("%s: %s.", given.data, ", ".join(sizes))
    if wanted is None and labels is not None:
        census[0] = len(labels) - labels.sum(), labels.sum()
        _check_classes(given.label_file or given.data, *census[0])
        if needs_folds:
            if "fold" in columns.roles and groups is not None:
                folds, names = _in_natural_order(groups, list(notes.group_names))
            else:
                folds = _deal(given, labels, groups, context.options.seed)
                names = list(map(str, range(folds.max() + 1)))
            census = dealing.census(labels, folds)
    table = FeatureTable(stored, columns.features, folds, census)
    if wanted is None and labels is not None:
        _warn_of_leaks(table, labels)
    return Data(given.data, table, labels, columns.roles.get("id"), names)


def _open(given: ExampleInput, report: Report) -> Source:
    source: Source
    if given.data.suffix == ".bin":
        source = example_sources.MatrixSource(parsmurf.read_bin(given.data, given.label_file))
    else:
        source = example_sources.open_source(given.data, report)
    files = {"label": given.label_file, "fold": given.fold_file}
    extra = {name: path for name, path in files.items() if path}
    return parsmurf.WithColumns(source, extra) if extra else source


def _store(
    context: RunContext, given: ExampleInput, source: Source, columns: Columns, notes: Annotations
) -> Examples:
    """Our own file is read in place if it has each column in the form that its role needs."""
    texts, features = columns.texts, columns.features
    if not (
        isinstance(source, Examples)
        and set(texts) <= set(source.texts)
        and set(features) <= set(source.numeric)
    ):
        option = json.dumps([texts, features])
        files = [own for own in given.files if own != given.cytobands]
        conversion = Conversion(context, "examples.h5", option, files, keep=True)
        if not conversion.is_done(examples.FORMAT):
            blocks = _not_empty(source.path, map(notes.add, source.blocks(texts, features)))
            examples.write(path := conversion.begin(), texts, features, blocks, conversion.origin)
            return Examples(path)
        source = Examples(conversion.kept_path)
    needed = [name for role, name in columns.roles.items() if role != "id"]
    for block in source.blocks(needed, []):
        notes.add(block)
    return source


def _not_empty(path: Path, blocks: Iterator[Block]) -> Iterator[Block]:
    n_rows = 0
    for block in blocks:
        n_rows += len(block.features)
        yield from [block] * bool(len(block.features))
    if not n_rows:
        raise InputError(f"{path} has no rows. Check that it was written in full.")


def _check_classes(path: Path, n_negatives: int, n_positives: int) -> None:
    if not n_positives or not n_negatives:
        raise InputError(
            f"{path} has one class only: every label is {int(not n_negatives)}. "
            "Learning needs positives (1) and negatives (0), so check the labels."
        )
    if n_positives > n_negatives:
        log.warning("Most labels in %s are 1. The method expects 1 to be the rare class.", path)


def _in_natural_order(folds: np.ndarray, names: list[str]) -> tuple[np.ndarray, list[str]]:
    ordered = sorted(names, key=lambda name: (len(name), name))
    return np.array(list(map(ordered.index, names)), np.uint8)[folds], ordered


def _deal(
    given: ExampleInput, labels: np.ndarray, groups: np.ndarray | None, seed: int
) -> np.ndarray:
    n_folds = given.folds or DEFAULT_FOLDS
    n_units = len(labels) if groups is None else dealing.census(labels, groups).any(axis=1).sum()
    noun = "row" if groups is None else "band" if given.cytobands else "group"
    if n_units < n_folds:
        raise InputError(
            f"{given.data} has {counted(n_units, noun)}, too few for {n_folds} folds. "
            "Lower --folds."
        )
    if groups is None:
        log.info("%d stratified folds.", n_folds)
        return dealing.stratified(labels, n_folds, seed)
    log.info("%d folds that keep each of %s whole.", n_folds, counted(n_units, noun))
    return dealing.grouped(labels, groups, n_folds, seed)


def _warn_of_leaks(table: FeatureTable, labels: np.ndarray) -> None:
    positives = np.flatnonzero(labels)
    anywhere = np.linspace(0, len(labels) - 1, _SAMPLED).astype(int)
    rows = np.union1d(positives[:: -(-len(positives) // _SAMPLED)], anywhere)
    for name, values in zip(table.features, table.read(rows).T, strict=True):
        if what := leaks.suspicion(name, values, labels[rows], table.folds_of(rows)):
            log.warning(f"The feature {quoted(name)} looks like {what}. If so, --ignore it.")
