"""The search of all tuples, as a job for runtime.ring."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from hpcgen.jobs import TESTS, TaskContext
from hpcgen.kernels.device import BATCH_BYTES, Footprint
from hpcgen.kernels.vectors import Hits, Multiplier, scale_type
from hpcgen.methods.similarity.block_product import BlockProduct, Fields
from hpcgen.methods.similarity.blocks import Block, Packing
from hpcgen.methods.similarity.metrics import Kept, Metric, Rule
from hpcgen.methods.similarity.plans import Plan

HISTOGRAM = "histogram"  # the name of its counts, column after column

_HITS_AT_ONCE = 2048
_READ_BYTES = 2**19  # of the vectors that are read and packed together
_OTHER_BYTES = 3 * 2**20  # of a thread's hits and records
_BIN_BYTES = 300  # of a histogram, in the tallies of a task and of its rank


class Vectors(Protocol):
    @property
    def row_bytes(self) -> int:
        """Of a vector, in the widest form that reading gives it."""

    def read(self, places: np.ndarray) -> np.ndarray:
        """Their .bed rows, or their values."""


@dataclass(frozen=True)
class TupleSearch:
    plan: Plan
    vectors: Vectors
    packing: Packing
    metric: Metric
    multiplier: Multiplier
    has_histogram: bool = False
    prunes: bool = True
    places: np.ndarray | None = field(default=None, repr=False)  # if only some are searched

    @property
    def record_type(self) -> np.dtype:
        return np.dtype([("score", "f8"), ("index", "i4", (self.plan.way + 1,))])

    @property
    def n_tasks(self) -> int:
        return self.plan.n_tasks

    @property
    def n_tests(self) -> int:
        return self.plan.n_tests

    @property
    def block_bytes(self) -> Footprint:
        own = self.plan.width * self.packing.vector_bytes
        host, device = self.multiplier.block_bytes(own)
        return Footprint(own + host, device)

    @property
    def thread_bytes(self) -> Footprint:
        """A square of sums for each product, and for triples a few of pairs' sums."""
        square = self.plan.width**2 * self.packing.term_type.itemsize
        n_squares = self.packing.n_planes**self.plan.way + 6 * (self.plan.way == 3)
        is_on_gpu = bool(self.block_bytes.device)
        staging = 2 * (self.block_bytes.device + n_squares * square + BATCH_BYTES) * is_on_gpu
        n_bins = len(self.metric.histogram_columns) * self.metric.n_bins * self.has_histogram
        host = n_squares * square + _OTHER_BYTES + _BIN_BYTES * n_bins + staging
        return Footprint(host, (n_squares * square + BATCH_BYTES) * is_on_gpu)

    @property
    def loading_bytes(self) -> int:
        return 6 * max(_READ_BYTES, self.vectors.row_bytes)

    def new_buffer(self) -> np.ndarray:
        return self.packing.new_buffer(self.plan.width)

    def load(self, block: int) -> np.ndarray:
        span, buffer = self.plan.vectors(block), self.new_buffer()
        facts, terms = self.packing.views(buffer, len(span))
        places = np.array(span) if self.places is None else self.places[span]
        length = max(1, _READ_BYTES // self.vectors.row_bytes)
        facts.fill(0)
        for start in range(0, len(span), length):
            some = slice(start, min(start + length, len(span)))
            self.packing.pack(self.vectors.read(places[some]), facts[:, some], terms[:, some])
        return buffer

    def hold(self, block: int, buffer: np.ndarray) -> Block:
        span = self.plan.vectors(block)
        facts, terms = self.packing.views(buffer, len(span))
        return Block(span, buffer, facts, self.multiplier.operand(terms))

    def run(self, task: int, context: TaskContext) -> None:
        """Do a task with no ring, by reading its blocks."""
        numbers = self.plan.task(task).blocks
        blocks = {number: self.hold(number, self.load(number)) for number in set(numbers)}
        self.run_on_blocks(task, [blocks[number] for number in numbers], None, context)

    def run_on_blocks(
        self, task: int, blocks: Sequence[Block], fields: Fields | None, context: TaskContext
    ) -> None:
        """Do a task, given its blocks in any order."""
        metric = self.metric
        tuples = self.plan.task(task)
        context.add(TESTS, self.plan.n_tests_of(tuples))
        blocks = sorted(blocks, key=lambda block: block.vectors.start)
        product = BlockProduct(blocks, tuples.chosen, metric, self.multiplier, fields)
        scale = scale_type(self.packing.term_type)

        @functools.lru_cache(1)
        def limits_at(cutoff: float) -> np.ndarray:
            """Return the screen's limits. A histogram needs every value, so all then pass."""
            limits = metric.limits(cutoff).astype(scale)
            return np.full_like(limits, -2) if self.has_histogram else limits

        # Triples that cannot reach this are skipped. Ranks along the fields must skip the same
        # ones, so they ignore the cutoff, which differs among them.
        least = -np.inf
        if self.prunes and not self.has_histogram:
            least = metric.least(-np.inf if fields else context.cutoff())

        n_bins = metric.n_bins if self.has_histogram else 0
        histogram = np.zeros((len(metric.histogram_columns), n_bins), np.int64)
        n_values = _HITS_AT_ONCE * metric.n_values
        index = np.empty((n_values, metric.way + 1), np.int32)
        kept = Kept(np.empty(n_values), index, histogram)
        thresholds = metric.thresholds

        # Give what passes the screen its exact values, a batch at a time.
        all_hits = product.hits(least, lambda: limits_at(context.cutoff()), scale, context.counts)
        for pivot, hits in all_hits:
            for start in range(0, len(hits.places), _HITS_AT_ONCE):
                batch = Hits(*(array[start : start + _HITS_AT_ONCE] for array in hits))
                cutoff = float(context.cutoff())
                rule = Rule(metric.way, product.starts, metric.multiplier, thresholds, cutoff)
                if n_kept := metric.settle(batch, pivot, product.context, rule, kept):
                    records = np.empty(n_kept, self.record_type)
                    records["score"] = kept.scores[:n_kept]
                    records["index"] = index[:n_kept]
                    context.emit(records)
        context.add(HISTOGRAM, histogram.ravel())
