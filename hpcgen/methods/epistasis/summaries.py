"""A search of pairs that also says, for each variant, how its pairs came out.

That travels with the other records, and so is saved and resumed with them: for each variant of
two slabs there is one more record, which is that of its best pair but for these fields.

    score     SUMMARY, below every real one
    index     the variant, and its partner
    se        the pair's own score
    n         the variant's pairs that have a result
    min_cell  those of them that are significant
"""

import math
from typing import Any

import numpy as np

from hpcgen.jobs import TaskContext
from hpcgen.methods.epistasis.scoring import Side
from hpcgen.methods.epistasis.search import CombinationSearch

SUMMARY = -1.0


class SummarisedSearch(CombinationSearch):
    """It scores every pair, since any may be a variant's best."""

    def __init__(self, *arguments: Any, significant: float) -> None:
        """significant is the least such score."""
        super().__init__(*arguments)
        self.significant = significant

    def _score(self, rows: Side, columns: Side, first_column: int, context: TaskContext) -> None:
        summaries = np.empty(0, self.record_type)
        everything = self.scorer.records(
            rows, columns, first_column, lambda: -math.inf, context.counts
        )
        for records in everything:
            context.emit(records[records["score"] >= context.cutoff()])
            # Each pair counts for both of its variants.
            both = np.concatenate([records, records])
            both["index"][len(records) :] = records["index"][:, ::-1]
            both["se"] = both["score"]
            both["n"] = 1
            both["min_cell"] = both["score"] >= self.significant
            summaries = merge(summaries, both)
        summaries["score"] = SUMMARY
        context.emit(summaries)


def merge(*summaries: np.ndarray) -> np.ndarray:
    """One for each variant, in file order. Of equally good partners, the first wins."""
    joined = np.concatenate(summaries)
    variants, partners = joined["index"].T
    order = np.lexsort((partners, -joined["se"], variants))
    starts = np.flatnonzero(np.diff(variants[order], prepend=-1))
    merged = joined[order[starts]]
    for name in ("n", "min_cell") if len(merged) else ():
        merged[name] = np.add.reduceat(joined[name][order], starts)
    return merged
