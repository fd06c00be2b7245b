"""From a matrix of numbers to what each metric takes."""

import numpy as np

MISSING = -1  # as a number of copies
_SINGLE_RANGE = 1e-30, 1e37  # of a vector's sum


def first_fault(values: np.ndarray, metric: str, is_cut: bool) -> tuple[int, int] | None:
    """The row and column of a value that the metric cannot take."""
    if metric == "ps":
        if values.min() >= 0 and values.max() < np.inf:
            return None
        is_bad = ~((values >= 0) & (values < np.inf))
    elif is_cut:
        is_bad = np.isinf(values)
    else:
        is_bad = ~(np.isnan(values) | (values == 0) | (values == 1))
        is_bad &= (values != 2) | (metric == "duo")
    return divmod(int(is_bad.argmax()), values.shape[1]) if is_bad.any() else None


def is_out_of_range(sums: np.ndarray, precision: str) -> np.ndarray:
    least, most = _SINGLE_RANGE if precision == "single" else (0, 1e307)
    return (sums > most) | ((sums > 0) & (sums < least))


def copies(values: np.ndarray, metric: str, quantile: float | None) -> np.ndarray:
    """DUO's high is two copies, and its low none."""
    if quantile is None:
        return np.where(np.isnan(values), MISSING, values * (2 if metric == "duo" else 1)).astype(
            np.int8
        )
    ordered, n_known = np.sort(values.astype(np.float64), axis=1), (~np.isnan(values)).sum(axis=1)
    is_low = values <= _quantile(ordered, n_known, quantile, np.floor)
    is_high = values >= _quantile(ordered, n_known, 1 - quantile, np.ceil)
    # A value so common that it is both is low if none is lower, and high if none is higher.
    is_tied, (least, most) = (
        is_low & is_high,
        (_quantile(ordered, n_known, q, np.floor) for q in (0, 1)),
    )
    is_low &= ~is_tied | (values == least)
    is_high &= ~is_tied | (values == most)
    return np.where(is_low == is_high, np.int8(MISSING), 2 * is_high.view(np.int8))


def _quantile(
    ordered: np.ndarray, n_known: np.ndarray, share: float, outwards: np.ufunc
) -> np.ndarray:
    """The last value that the usual quantile, which lies between two values, would take in."""
    places = outwards(np.round(share * np.maximum(n_known - 1, 0), 9)).astype(int)
    return np.take_along_axis(ordered, places[:, None], axis=1)
