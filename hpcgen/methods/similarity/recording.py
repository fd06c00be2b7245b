"""Turn the tuples that pass a screen into exact records, and count them in any histogram."""

from typing import TYPE_CHECKING

import numpy as np

from hpcgen.jobs import TaskContext
from hpcgen.kernels.vectors import Context, Hits, scale_type
from hpcgen.methods.similarity.metrics import Kept, Rule

if TYPE_CHECKING:
    from hpcgen.methods.similarity.search import Search, TupleSearch

HISTOGRAM = "histogram"  # the name of the histogram's counts, which come column after column

_HITS_AT_ONCE = 2048  # that are given their exact values
_OTHER_BYTES = 3 * 2**20  # of a thread's hits and records
_BIN_BYTES = 300  # that a bin of the histogram takes in the Counts of a task and of its rank


class Recorder:
    """What one task of a search, or one batch of tasks, gives to its context."""

    def __init__(self, search: "TupleSearch", context: TaskContext) -> None:
        self._search = search
        self._context = context
        self._metric = metric = search.metric
        self._thresholds = metric.thresholds
        self._latest_limits: tuple[float, np.ndarray] | None = None  # and their cutoff

        # Make room for what the metric keeps of one batch of hits.
        n_bins = metric.n_bins if search.has_histogram else 0
        histogram = np.zeros((len(metric.histogram_columns), n_bins), np.int64)
        n_values = _HITS_AT_ONCE * metric.n_values
        index = np.empty((n_values, metric.way + 1), np.int32)
        self._kept = Kept(np.empty(n_values), index, histogram)

    @staticmethod
    def n_bytes(search: "Search") -> int:
        """Return about the memory that a recorder takes."""
        n_bins = len(search.metric.histogram_columns) * search.metric.n_bins
        return _OTHER_BYTES + (_BIN_BYTES * n_bins if search.has_histogram else 0)

    def limits(self) -> np.ndarray:
        """Return the screen's limits now. A histogram needs every value, so all then pass."""
        cutoff = self._context.cutoff()
        if not self._latest_limits or self._latest_limits[0] != cutoff:
            limits = self._metric.limits(cutoff).astype(scale_type(self._search.packing.term_type))
            if self._search.has_histogram:
                limits.fill(-2)
            self._latest_limits = cutoff, limits
        return self._latest_limits[1]

    def least(self, cutoff: float) -> float:
        """Return the value such that a triple which cannot reach it may be skipped."""
        may_prune = self._search.prunes and not self._search.has_histogram
        return self._metric.least(cutoff) if may_prune else -np.inf

    def record(self, hits: Hits, pivots: np.ndarray, starts: np.ndarray, known: Context) -> None:
        """Emit the values that pass among some hits, whose three sides begin at `starts`.

        pivots is int32, with one for each hit.
        """
        metric, kept = self._metric, self._kept
        for start in range(0, len(hits.places), _HITS_AT_ONCE):
            some = slice(start, start + _HITS_AT_ONCE)
            batch = Hits(hits.places[some], hits.sums[some])
            cutoff = float(self._context.cutoff())
            rule = Rule(metric.way, starts, metric.multiplier, self._thresholds, cutoff)
            if n_kept := metric.keep_hits(batch, pivots[some], known, rule, kept):
                records = np.empty(n_kept, self._search.record_type)
                records["score"] = kept.scores[:n_kept]
                records["index"] = kept.tuples[:n_kept]
                self._context.emit(records)

    def finish(self) -> None:
        """Add the histogram to the context's counts."""
        self._context.add(HISTOGRAM, self._kept.histogram.ravel())
