"""Features that are probably not meant to be features."""

import re

import numpy as np

_PLACE_WORDS = {"chr", "chrom", "chromosome", "pos", "position"}
_PLACE_NAME = re.compile(r"#?((chrom_?)?(start|end|stop)|bp)", re.I)
_LEAST_ROWS = 30  # to judge by


def suspicion(name: str, values: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> str | None:
    """What a feature seems to be, given some rows in their order."""
    is_known, words = ~np.isnan(values), set(re.split(r"[^a-z]+", name.lower()))
    values, labels, folds = values[is_known], labels[is_known], folds[is_known]
    if name.lower() in ("fold", "folds", "partition") or _stands_for(values, folds):
        return "the fold"
    is_whole = bool((values == np.round(values)).all())
    if (
        _PLACE_NAME.fullmatch(name)
        or name.lower() in _PLACE_WORDS
        or (is_whole and words & _PLACE_WORDS)
    ):
        return "a position"
    if is_whole and _mostly_rises(values[labels == 0]):
        return "a position"
    return "the label" if _separates(values, labels) else None


def _separates(values: np.ndarray, labels: np.ndarray) -> bool:
    negatives, positives = values[labels == 0], values[labels == 1]
    if len(values) < _LEAST_ROWS or min(len(negatives), len(positives)) < 3:
        return False
    return bool(negatives.max() < positives.min() or positives.max() < negatives.min())


def _stands_for(values: np.ndarray, classes: np.ndarray) -> bool:
    kinds, first = np.unique(classes, return_index=True)
    theirs = values[first]
    is_constant = (values == theirs[np.searchsorted(kinds, classes)]).all()
    return bool(is_constant) and len(values) >= _LEAST_ROWS and len(set(theirs)) == len(kinds) > 1


def _mostly_rises(values: np.ndarray) -> bool:
    return len(values) >= _LEAST_ROWS and bool(np.mean(np.diff(values) > 0) > 0.85)
