"""Features that are probably not meant to be features."""

import re

import numpy as np

_PLACE_NAME = re.compile(r"#?(chr(om(osome)?)?|(chrom_?)?(pos(ition)?|start|end|stop)|bp)", re.I)
_LEAST_ROWS = 30  # to judge by


def suspicion(name: str, values: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> str | None:
    """What a feature seems to be, given some rows in their order."""
    if _stands_for(values, labels):
        return "the label"
    if name.lower() in ("fold", "folds", "partition") or _stands_for(values, folds):
        return "the fold"
    if _PLACE_NAME.fullmatch(name) or _is_running_number(values[labels == 0]):
        return "a position"
    return None


def _stands_for(values: np.ndarray, classes: np.ndarray) -> bool:
    kinds, first = np.unique(classes, return_index=True)
    theirs = values[first]
    is_constant = (values == theirs[np.searchsorted(kinds, classes)]).all()
    return bool(is_constant) and len(values) >= _LEAST_ROWS and len(set(theirs)) == len(kinds) > 1


def _is_running_number(values: np.ndarray) -> bool:
    is_whole = len(values) >= _LEAST_ROWS and bool((values == np.round(values)).all())
    return is_whole and bool(np.mean(np.diff(values) > 0) > 0.85)
