"""A search of pairs that also summarises, for each variant, how its pairs came out.

The summaries are emitted as records too, and so are saved and resumed with the others. Each product
of two slabs gives one for each variant that has a result there. It is the record of the variant's
best pair, except for these fields:

    score     SUMMARY, which is below every real score
    index     the variant, and then its partner
    se        the pair's real score
    n         the number of the variant's pairs that have a result
    min_cell  the number of those that are significant
"""

import math

import numpy as np

from hpcgen.jobs import TaskContext
from hpcgen.methods.epistasis.search import Product

SUMMARY = -1.0


def emit_with_summaries(product: Product, context: TaskContext, significant: float) -> None:
    """Emit the records of a product of pairs that reach the cutoff, and then its summaries.

    It scores every pair exactly, since any may be a variant's best. `significant` is the lowest
    score that counts as significant.
    """
    summaries: list[np.ndarray] = []  # none, or those of all the batches so far
    for records in product(lambda: -math.inf):
        context.emit(records[records["score"] >= context.cutoff()])
        # Each pair counts for both of its variants.
        both = np.concatenate([records, records])
        both["index"][len(records) :] = records["index"][:, ::-1]
        both["se"] = both["score"]
        both["n"] = 1
        both["min_cell"] = both["score"] >= significant
        summaries = [merge(*summaries, both)]
    for merged in summaries:
        merged["score"] = SUMMARY
        context.emit(merged)


def merge(*summaries: np.ndarray) -> np.ndarray:
    """Return one summary for each variant, in file order, with its best pair and summed counts.

    Of equally good partners, the first in the file wins.
    """
    joined = np.concatenate(summaries)
    variants, partners = joined["index"].T
    # In this order each variant's summaries are together, with the best at their start.
    order = np.lexsort((partners, -joined["se"], variants))
    starts = np.flatnonzero(np.diff(variants[order], prepend=-1))
    merged = joined[order[starts]]
    if len(merged):
        for name in ("n", "min_cell"):
            merged[name] = np.add.reduceat(joined[name][order], starts)
    return merged
