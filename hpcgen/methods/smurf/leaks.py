"""Noticing the columns of a table that are probably not meant to be features."""

import re

import numpy as np

POSITION = "a position"

_FOLD_NAMES = {"fold", "folds", "partition"}
_POSITION_WORDS = {"chr", "chrom", "chromosome", "pos", "position"}
_POSITION_NAME = re.compile(r"#?((chrom_?)?(start|end|stop)|bp)", re.I)
_LEAST_ROWS = 30  # a pattern in fewer values may be chance


def suspected_role(
    name: str, values: np.ndarray, labels: np.ndarray, folds: np.ndarray
) -> str | None:
    """Return what a feature seems to be: "the fold", "a position", "the label" or None.

    The three arrays describe some rows of the table, in the table's order.
    """
    is_known = ~np.isnan(values)
    values, labels, folds = values[is_known], labels[is_known], folds[is_known]
    if name.lower() in _FOLD_NAMES or _stands_for(values, folds):
        return "the fold"
    if _is_position(name, values, labels):
        return POSITION
    if _separates(values, labels):
        return "the label"
    return None


def _is_position(name: str, values: np.ndarray, labels: np.ndarray) -> bool:
    """Return whether a feature looks like a genomic position, by its name or by its values."""
    if _POSITION_NAME.fullmatch(name) or name.lower() in _POSITION_WORDS:
        return True
    # Weaker signs count only if all the values are whole numbers.
    if not (values == np.round(values)).all():
        return False
    words = set(re.split(r"[^a-z]+", name.lower()))
    return bool(words & _POSITION_WORDS) or _mostly_rises(values[labels == 0])


def _separates(values: np.ndarray, labels: np.ndarray) -> bool:
    """Return whether every value of one class is below every value of the other."""
    negatives, positives = values[labels == 0], values[labels == 1]
    if len(values) < _LEAST_ROWS or min(len(negatives), len(positives)) < 3:
        return False
    return bool(negatives.max() < positives.min() or positives.max() < negatives.min())


def _stands_for(values: np.ndarray, classes: np.ndarray) -> bool:
    """Return whether each of several classes has a single value, which no other class has."""
    distinct_classes, first_rows = np.unique(classes, return_index=True)
    class_values = values[first_rows]
    is_constant = (values == class_values[np.searchsorted(distinct_classes, classes)]).all()
    are_distinct = len(set(class_values)) == len(distinct_classes) > 1
    return bool(is_constant) and are_distinct and len(values) >= _LEAST_ROWS


def _mostly_rises(values: np.ndarray) -> bool:
    """Return whether the values nearly always rise from row to row, as sorted positions do."""
    return len(values) >= _LEAST_ROWS and bool(np.mean(np.diff(values) > 0) > 0.85)
