"""Reads the rows of hpcgen smurf into a file that every rank can read, and gives them folds."""

import json
import logging
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from hpcgen.analyses.smurf.columns import Annotations, Columns
from hpcgen.analyses.smurf.options import DEFAULT_FOLDS, ExampleInput
from hpcgen.analyses.smurf.windows import windows_of_ids
from hpcgen.data.conversion import Conversion, ReadProgress
from hpcgen.data.sources import vouch_for
from hpcgen.errors import InputError
from hpcgen.io import example_sources, examples, parsmurf
from hpcgen.io.examples import Block, Examples, Source
from hpcgen.io.request import Request
from hpcgen.io.text import Report, quoted
from hpcgen.methods.smurf import folds as dealing
from hpcgen.methods.smurf import leaks
from hpcgen.methods.smurf.copies import Copies, can_be_told, joined_groups
from hpcgen.run.context import RunContext
from hpcgen.runtime.parts import stored_identity
from hpcgen.units import counted

log = logging.getLogger(__name__)

# A feature that gives the answer away is looked for in up to so many positives, and in as many
# rows from all over the table.
_N_SAMPLED = 400
# Groups that share copies are joined only if no group then exceeds this many times a fold's size.
_LARGEST_JOINED = 1.5
_AT_RANDOM = "row"  # the value of Data.dealt_by for stratified folds


@dataclass(frozen=True)
class FeatureTable:
    """What every rank knows of the rows, which is everything but their labels.

    If the run has no folds, all rows count as fold 0.
    """

    examples: Examples
    features: list[str]  # the names of the columns that are used
    folds: np.ndarray | None  # uint8 (rows,)
    # Each fold's negatives and positives, as (folds, 2). They are 0 if a model predicts.
    class_counts: np.ndarray

    @property
    def n_rows(self) -> int:
        return self.examples.n_rows

    def read(self, numbers: np.ndarray) -> np.ndarray:
        """Return float32 (rows, features) for the rows of these ascending numbers."""
        return self.examples.features(numbers, self.features)

    def folds_of(self, rows: slice | np.ndarray) -> np.ndarray:
        """Return the fold of each of these rows, as uint8."""
        if self.folds is None:
            return np.broadcast_to(np.uint8(0), self.n_rows)[rows]
        return self.folds[rows]

    def training_counts(self, held_out: tuple[int, ...]) -> list[int]:
        """Return the numbers of negatives and of positives in the folds that are not held out."""
        return np.delete(self.class_counts, held_out, axis=0).sum(axis=0).tolist()


@dataclass(frozen=True)
class Data:
    """What the root knows of the rows."""

    path: Path  # as it was given
    table: FeatureTable
    labels: np.ndarray | None  # uint8 (rows,): 0, 1 or columns.UNKNOWN
    id_column: str | None  # the name of the column that names the rows
    fold_names: list[str]  # empty if the run has no folds
    n_copies: int = 0  # rows that repeat another, if those were sought
    dealt_by: str | None = None  # what decides the folds, if there are any

    def fingerprints(self) -> dict[str, object]:
        """Return the digests that a resumed run must share with the run that it continues."""
        table = self.table
        return {
            "the features": [table.n_rows, table.examples.digest, _crc_of(table.features)],
            "the labels": None if self.labels is None else zlib.crc32(self.labels.data),
            "the folds": None if table.folds is None else zlib.crc32(table.folds.data),
        }


def load(
    context: RunContext, inputs: ExampleInput, needs_folds: bool, model_features: list[str] | None
) -> Data:
    """Root: read and check the input.

    model_features is the features of the model that is to score the rows, or None if a model is to
    be learnt from them.
    """
    # Read the input once, to store its features and to gather its labels and groups.
    progress = ReadProgress(context, inputs.data)
    with progress.watching():
        source = _open(inputs, progress.report)
        began_with = partial(_began_with_features, context)
        columns = Columns.of(source, inputs, model_features, needs_folds, began_with)
        annotations = Annotations(columns, inputs, needs_labels=model_features is None)
        stored = _store(context, inputs, source, columns, annotations)
    vouch_for(context, stored)
    labels, groups = annotations.finish()
    id_column = columns.roles.get("id")

    sizes = [counted(stored.n_rows, "row"), counted(len(columns.features), "feature")]
    if labels is not None:
        sizes.append(counted(int((labels == 1).sum()), "positive"))
    log.info("%s: %s.", inputs.data, ", ".join(sizes))

    # Rows that are only scored need nothing more.
    if model_features is not None or labels is None:
        table = FeatureTable(stored, columns.features, None, np.zeros((1, 2), np.int64))
        return Data(inputs.data, table, labels, id_column, [])

    n_positives = int(labels.sum())
    n_negatives = len(labels) - n_positives
    _check_classes(inputs.label_file or inputs.data, n_negatives, n_positives)

    # Take the folds from their column, or else deal the rows to them.
    folds = None
    fold_names: list[str] = []
    copies = Copies.none()
    class_counts = np.array([[n_negatives, n_positives]], np.int64)
    dealt_by = None
    if needs_folds:
        dealt_by = _way_of_dealing(inputs, columns)
        if dealt_by == _AT_RANDOM and id_column and not inputs.split_neighbours:
            groups = _windows_in_ids(inputs, stored, id_column, labels)
            dealt_by = _AT_RANDOM if groups is None else "window"
        if not inputs.split_copies:
            copies = _find_copies(stored, columns.features, labels)
        if "fold" in columns.roles and groups is not None:
            folds, fold_names = _in_natural_order(groups, list(annotations.group_numbers))
        else:
            if groups is not None and dealt_by == "window":
                _check_windows(inputs, labels, groups)
            folds = _deal_folds(inputs, labels, groups, dealt_by, copies, context.options.seed)
            fold_names = list(map(str, range(folds.max() + 1)))
        _warn_of_split_copies(inputs.data, copies.of_positives(labels), folds)
        class_counts = dealing.class_counts(labels, folds)

    table = FeatureTable(stored, columns.features, folds, class_counts)
    _warn_of_leaks(table, labels, dealt_by == _AT_RANDOM and not inputs.split_neighbours)
    return Data(inputs.data, table, labels, id_column, fold_names, len(copies.rows), dealt_by)


def _crc_of(names: list[str]) -> int:
    return zlib.crc32(json.dumps(names).encode())


def _began_with_features(context: RunContext, names: list[str]) -> bool:
    """Return whether the run continues unfinished work whose features have these names."""
    stored = stored_identity(context.parts_path) if context.will_resume else {}
    return "the features" in stored and stored["the features"][-1] == _crc_of(names)


def _way_of_dealing(inputs: ExampleInput, columns: Columns) -> str:
    """Return the summary's word for what decides the folds."""
    if inputs.cytobands:
        return "band"
    if inputs.split_neighbours:
        return _AT_RANDOM
    words = {"fold": "fold", "group": "group", "pos": "window"}
    return next((word for role, word in words.items() if role in columns.roles), _AT_RANDOM)


def _open(inputs: ExampleInput, report: Report) -> Source:
    """Open the data, with parSMURF's files of labels and of folds as further columns."""
    source: Source
    if inputs.data.suffix == ".bin":
        source = example_sources.MatrixSource(parsmurf.read_bin(inputs.data, inputs.label_file))
    else:
        source = example_sources.open_source(inputs.data, report)
    files = {"label": inputs.label_file, "fold": inputs.fold_file}
    extra_columns = {name: path for name, path in files.items() if path}
    return parsmurf.WithColumns(source, extra_columns) if extra_columns else source


def _store(
    context: RunContext,
    inputs: ExampleInput,
    source: Source,
    columns: Columns,
    annotations: Annotations,
) -> Examples:
    """Return the rows as a file in our own format, and show every row to the annotations."""
    texts = columns.texts
    features = columns.features

    # Our own file is read in place, if it has each column in the form that its role needs.
    if (
        isinstance(source, Examples)
        and set(texts) <= set(source.texts)
        and set(features) <= set(source.numeric)
    ):
        return _annotate(source, columns, annotations)

    # Any other input is converted, unless an earlier run has left its conversion.
    files = [path for path in inputs.files if path != inputs.cytobands]
    conversion = Conversion(
        context, "examples.h5", json.dumps([texts, features]), files, True, Request()
    )
    if conversion.is_done(examples.FORMAT):
        return _annotate(Examples(conversion.kept_path), columns, annotations)
    blocks = _not_empty(source.path, map(annotations.add, source.blocks(texts, features)))
    path = conversion.begin()
    examples.write(path, texts, features, blocks, conversion.origin)
    return Examples(path)


def _annotate(stored: Examples, columns: Columns, annotations: Annotations) -> Examples:
    """Show the annotations every row of a stored file, without its features, and return it."""
    needed = [name for role, name in columns.roles.items() if role != "id"]
    for block in stored.blocks(needed, []):
        annotations.add(block)
    return stored


def _not_empty(path: Path, blocks: Iterator[Block]) -> Iterator[Block]:
    """Yield the blocks that have rows, and raise at the end if there was none."""
    has_rows = False
    for block in blocks:
        if len(block.features):
            has_rows = True
            yield block
    if not has_rows:
        raise InputError(f"{path} has no rows. Check that it was written in full.")


def _check_classes(path: Path, n_negatives: int, n_positives: int) -> None:
    """Raise unless both classes occur, and warn if the positives are the larger one."""
    if not n_positives or not n_negatives:
        only_label = 0 if n_negatives else 1
        raise InputError(
            f"{path} has one class only: every label is {only_label}. "
            "Learning needs positives (1) and negatives (0), so check the labels."
        )
    if n_positives > n_negatives:
        log.warning("Most labels in %s are 1. The method expects 1 to be the rare class.", path)


def _in_natural_order(folds: np.ndarray, names: list[str]) -> tuple[np.ndarray, list[str]]:
    """Return the rows' folds and the folds' names, renumbered in the order of those names.

    Shorter names come first, so that 2 is before 10.
    """
    ordered_names = sorted(names, key=lambda name: (len(name), name))
    new_numbers = np.array([ordered_names.index(name) for name in names], np.uint8)
    return new_numbers[folds], ordered_names


def _find_copies(stored: Examples, features: list[str], labels: np.ndarray) -> Copies:
    """Return the rows that repeat others, unless the features are too coarse to show that."""
    n_sampled = min(stored.n_rows, _N_SAMPLED)
    sample = stored.features(np.arange(n_sampled) * stored.n_rows // n_sampled, features)
    if not can_be_told(sample, stored.n_rows):
        return Copies.none()
    return Copies.among((block.features for block in stored.blocks([], features)), labels)


def _warn_of_split_copies(path: Path, copies: Copies, folds: np.ndarray) -> None:
    """Warn if the user's folds or groups let a forest score a positive that it has seen."""
    is_apart = folds[copies.rows] != folds[copies.originals]
    if is_apart.any():
        original, copy = 1 + copies.originals[is_apart][0], 1 + copies.rows[is_apart][0]
        log.warning(
            f"{path} has {counted(int(is_apart.sum()), 'positive')} identical to one in another "
            f"fold, such as rows {original:,} and {copy:,}. If they are copies, the scores will "
            "look too good: remove them, or give them the same fold or group."
        )


def _join_groups(
    labels: np.ndarray, groups: np.ndarray, copies: Copies, n_folds: int
) -> np.ndarray:
    """Join the groups that share a copy of a positive, unless they would be too few or too large.

    Negatives are often alike by chance, and so join no groups.
    """
    joined = joined_groups(groups, copies.of_positives(labels))
    sizes, joined_sizes = np.bincount(groups), np.bincount(joined)
    n_groups, n_joined = np.count_nonzero(sizes), np.count_nonzero(joined_sizes)
    largest = max(sizes.max(), _LARGEST_JOINED * len(labels) / n_folds)
    if n_joined == n_groups or n_joined < n_folds or joined_sizes.max() > largest:
        return groups
    log.info(
        f"{n_groups:,} groups are joined into {n_joined:,}, as they share copies of positives."
    )
    return joined


def _windows_in_ids(
    inputs: ExampleInput, stored: Examples, id_column: str, labels: np.ndarray
) -> np.ndarray | None:
    """Return each row's window, if the IDs are loci and lie in enough windows for the folds.

    Too few are no error, since IDs may only look like loci.
    """
    blocks = (block.texts[id_column] for block in stored.blocks([id_column], []))
    windows = windows_of_ids(blocks, labels)
    if windows is None:
        return None
    if n_windows := _too_few_windows(inputs, labels, windows.numbers):
        log.warning(
            f"The IDs in {quoted(id_column)} look like loci, but those of one class lie in only "
            f"{counted(n_windows, 'window')} of 1 Mb. So the rows are dealt at random, which "
            "flatters the scores if neighbours have similar features. --group keeps rows together."
        )
        return None

    log.info(
        "The IDs in %s are taken for loci. If they are not, add --split-neighbours.",
        quoted(id_column),
    )
    labels_of_unplaced = labels[~windows.is_placed]
    if len(labels_of_unplaced):
        log.warning(
            f"{inputs.data} has {counted(len(labels_of_unplaced), 'row')}, with "
            f"{counted(int(labels_of_unplaced.sum()), 'positive')}, whose ID is no locus. Their "
            "neighbours may be in other folds, which flatters the scores: add the "
            "columns chrom and pos."
        )
    return windows.numbers


def _too_few_windows(inputs: ExampleInput, labels: np.ndarray, windows: np.ndarray) -> int | None:
    """Return the number of one class's windows, if those cannot be shared among the folds."""
    n_windows = int(np.count_nonzero(dealing.class_counts(labels, windows), axis=0).min())
    return n_windows if n_windows < min(inputs.folds or DEFAULT_FOLDS, labels.sum()) else None


def _check_windows(inputs: ExampleInput, labels: np.ndarray, windows: np.ndarray) -> None:
    """Raise unless each class lies in enough windows to be shared among the folds."""
    n_folds = inputs.folds or DEFAULT_FOLDS
    if n_windows := _too_few_windows(inputs, labels, windows):
        fewer = f"Give --folds {n_windows}, or --group." if n_windows > 1 else "Give --group."
        raise InputError(
            f"Neighbours are kept in one fold, but one class of {inputs.data} lies in only "
            f"{counted(n_windows, 'window')} of 1 Mb, too few for {n_folds} folds. {fewer} To "
            f"deal the rows at random, though that flatters the scores, add --split-neighbours."
        )


def _deal_folds(
    inputs: ExampleInput,
    labels: np.ndarray,
    groups: np.ndarray | None,
    noun: str,
    copies: Copies,
    seed: int,
) -> np.ndarray:
    """Return a fold for each row. The folds keep any groups whole, and else are stratified.

    noun is what messages call one of the groups.
    """
    n_folds = inputs.folds or DEFAULT_FOLDS
    if groups is None:
        n_units = len(labels) - len(copies.rows)
        noun = "distinct row" if len(copies.rows) else "row"
    else:
        groups = _join_groups(labels, groups, copies, n_folds)
        has_rows = dealing.class_counts(labels, groups).any(axis=1)  # a band may be empty
        n_units = int(has_rows.sum())
    if n_units < n_folds:
        cure = f"Give --folds {n_units}." if n_units > 1 else "Divide the rows in another way."
        raise InputError(
            f"{inputs.data} has {counted(n_units, noun)}, too few for {n_folds} folds. {cure}"
        )

    if groups is None:
        n_positive_copies = len(copies.of_positives(labels).rows)
        if n_positive_copies and labels.sum() - n_positive_copies == 1:
            raise InputError(
                f"All the positives of {inputs.data} are identical, so none is left to learn from "
                "when they are held out. Check the features, or add --split-copies."
            )
        if len(copies.rows):
            log.info(f"Keeping {counted(len(copies.rows), 'repeated row')} in the original's fold.")
        log.info("%d stratified folds.", n_folds)
        return dealing.stratified_with_copies(labels, copies, n_folds, seed)
    log.info("%d folds that keep each of %s whole.", n_folds, counted(n_units, noun))
    return dealing.grouped(labels, groups, n_folds, seed)


def _warn_of_leaks(table: FeatureTable, labels: np.ndarray, lacks_loci: bool) -> None:
    """Warn of each feature that seems to give the answer away, in a sample of the rows."""
    positives = np.flatnonzero(labels)
    step = -(-len(positives) // _N_SAMPLED)
    evenly_spread = np.linspace(0, len(labels) - 1, _N_SAMPLED).astype(int)
    rows = np.union1d(positives[::step], evenly_spread)
    for name, values in zip(table.features, table.read(rows).T, strict=True):
        if suspected_role := leaks.suspected_role(name, values, labels[rows], table.folds_of(rows)):
            cure = "--ignore it"
            if suspected_role == leaks.POSITION and lacks_loci:
                cure = "name the loci with --chrom and --pos, so that neighbours share a fold"
            log.warning(f"The feature {quoted(name)} looks like {suspected_role}. If so, {cure}.")
