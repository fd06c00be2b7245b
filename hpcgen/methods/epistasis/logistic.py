"""The logistic test: the Wald chi-square of the product term, as in PLINK's --epistasis."""

from collections import Counter

import numpy as np

from hpcgen.kernels.native import Kernel
from hpcgen.methods.epistasis import chi_square

CONVERGED, RANK_DEFICIENT, NOT_CONVERGED = range(3)  # the outcomes of a fit
SKIP_REASONS = {"rank_deficient": RANK_DEFICIENT, "not_converged": NOT_CONVERGED}

RECORD = np.dtype(
    [
        ("score", "<f8"),  # the chi-square
        ("index", "<i4", (2,)),  # the variants' places among those searched
        ("n", "<i4"),
        ("min_cell", "<i4"),
        ("beta", "<f8"),  # for the minor alleles
        ("se", "<f8"),
        ("r2", "<f8"),
    ]
)
COLUMNS = ("N", "MIN_CELL", "BETA", "SE", "OR", "STAT", "DF", "P", "LOG10P", "R2")

_fit = Kernel("hpcgen.methods.epistasis.logistic_fit", "fit")
_describe = Kernel("hpcgen.methods.epistasis.linkage", "describe")


def score(pairs: np.ndarray, tables: np.ndarray, cutoff: float, tally: Counter[str]) -> np.ndarray:
    """Fit each table, count the failures in tally, and return the RECORDs that reach cutoff."""
    outcomes = np.empty(len(tables), np.int8)
    beta, precision = np.empty((2, len(tables)))
    _fit(tables, outcomes, beta, precision)
    for reason, outcome in SKIP_REASONS.items():
        tally[reason] += int(np.count_nonzero(outcomes == outcome))

    statistic = beta * beta * precision
    kept = np.flatnonzero(statistic >= cutoff)
    sizes, r2 = np.empty((2, len(kept)), np.int32), np.empty(len(kept))
    _describe(tables, kept, sizes[0], sizes[1], r2)
    records = np.empty(len(kept), RECORD)
    records["score"], records["index"] = statistic[kept], pairs[kept]
    records["n"], records["min_cell"] = sizes
    records["beta"], records["se"], records["r2"] = beta[kept], 1 / np.sqrt(precision[kept]), r2
    return records


def columns(records: np.ndarray, a1_is_major: np.ndarray) -> list[np.ndarray]:
    """The values of COLUMNS, with BETA for each variant's A1."""
    first, second = a1_is_major[records["index"]].T
    beta = np.where(first == second, records["beta"], -records["beta"])
    statistic = records["score"]
    estimates = [beta, records["se"], np.exp(beta), statistic, np.ones(len(records), np.int8)]
    tail = chi_square.tail(statistic)
    return [records["n"], records["min_cell"], *estimates, *tail, records["r2"]]
