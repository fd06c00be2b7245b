"""Checking a matrix of numbers (vectors, fields), and coding it as each metric needs it."""

import numpy as np

MISSING = -1  # the number of copies that stands for a missing call
_SINGLE_RANGE = 1e-30, 1e37  # what a vector's sum may be in single precision, besides 0


def first_fault(values: np.ndarray, metric: str, is_cut: bool) -> tuple[int, int] | None:
    """Return the row and column of the first value that the metric cannot take, or None.

    PS takes finite values that are not negative. For a correlation, or if the values are to be cut
    at quantiles (is_cut), anything but an infinity will do. Otherwise CCC takes 0, 1 and 2, DUO
    takes 0 and 1, and both take NaN as missing.
    """
    if metric == "ps":
        if values.min() >= 0 and values.max() < np.inf:
            return None
        is_bad = ~((values >= 0) & (values < np.inf))
    elif is_cut or metric not in ("ccc", "duo"):
        is_bad = np.isinf(values)
    else:
        is_bad = ~(np.isnan(values) | (values == 0) | (values == 1))
        if metric != "duo":
            is_bad &= values != 2
    if not is_bad.any():
        return None
    return divmod(int(is_bad.argmax()), values.shape[1])


def is_out_of_range(sums: np.ndarray, precision: str) -> np.ndarray:
    """Return whether each vector's sum is too large, or too near 0, for the precision."""
    least, most = _SINGLE_RANGE if precision == "single" else (0, 1e307)
    return (sums > most) | ((sums > 0) & (sums < least))


def copies(values: np.ndarray, metric: str, quantile: float | None) -> np.ndarray:
    """Return the values as int8 copies of an allele, or MISSING.

    DUO's high value becomes two copies, and its low value none. Given a quantile, a value is low or
    high if it lies in that tail of its vector, and the values between the tails are missing.
    """
    if quantile is None:
        copies_per_unit = 2 if metric == "duo" else 1
        return np.where(np.isnan(values), MISSING, values * copies_per_unit).astype(np.int8)

    ordered = np.sort(values.astype(np.float64), axis=1)  # with NaN last
    n_known = (~np.isnan(values)).sum(axis=1)
    is_low = values <= _quantile(ordered, n_known, quantile, np.floor)
    is_high = values >= _quantile(ordered, n_known, 1 - quantile, np.ceil)

    # A value so common that it is both is low if none is lower, and high if none is higher.
    is_tied = is_low & is_high
    is_low &= ~is_tied | (values == _quantile(ordered, n_known, 0, np.floor))
    is_high &= ~is_tied | (values == _quantile(ordered, n_known, 1, np.floor))
    return np.where(is_low == is_high, np.int8(MISSING), 2 * is_high.view(np.int8))


def _quantile(
    ordered: np.ndarray, n_known: np.ndarray, share: float, outwards: np.ufunc
) -> np.ndarray:
    """Return a quantile of the first n_known values of each sorted row, as (vectors, 1).

    The usual quantile lies between two values. This is the last value that it would take into
    the tail, so `outwards` is np.floor for the low tail and np.ceil for the high one.
    """
    # Rounding to nine decimals keeps a whole index from being missed by a float's error.
    indices = outwards(np.round(share * np.maximum(n_known - 1, 0), 9)).astype(int)
    return np.take_along_axis(ordered, indices[:, None], axis=1)
