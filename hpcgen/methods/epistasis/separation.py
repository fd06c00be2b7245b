"""Finds the pairs whose genotypes tell every case from every control.

Such a pair explains the trait, yet may have no small P value: two complementary genes need no
product term in log odds. So a search counts these pairs, and names the first few among its counts.
"""

import math
from collections import Counter

import numpy as np

from hpcgen.methods.epistasis.tables import margins

COUNT = "separating"
MOST_NAMED = 5

_NAME = "separating pair"
# With fewer ways to divide the samples into such classes, chance could have separated them.
_LEAST_LOG_WAYS = math.log(1e9)


def note(pairs: np.ndarray, tables: np.ndarray, tally: Counter[str]) -> None:
    """Count those of some pairs (n, 2) that separate the classes, as neither variant does alone."""
    pure = np.flatnonzero(is_pure(tables))
    if not len(pure):
        return
    first, second = margins(tables[pure], 2, 1)
    found = []
    for k in pure[~is_pure(first) & ~is_pure(second)]:
        controls, cases = tables[k].sum(axis=1).tolist()
        log_ways = math.lgamma(controls + cases + 1)
        log_ways -= math.lgamma(controls + 1) + math.lgamma(cases + 1)
        if log_ways > _LEAST_LOG_WAYS:
            found.append(pairs[k].tolist())
    # The first few of all are among the first few of their own batch, whatever the batches are.
    tally.update(f"{_NAME} {a} {b}" for a, b in sorted(found)[:MOST_NAMED])
    tally.update([COUNT] * len(found))


def first_pairs(counts: Counter[str]) -> list[list[int]]:
    """Return the variants' indices for the first few such pairs in a whole search's counts."""
    names = (name for name in counts if name.startswith(_NAME))
    return sorted([int(word) for word in name.split()[-2:]] for name in names)[:MOST_NAMED]


def is_pure(tables: np.ndarray) -> np.ndarray:
    """Return for each of some tables (n, 2, cells) whether no cell has both classes."""
    return ~np.minimum(tables[:, 0], tables[:, 1]).any(axis=1)
