"""The search of all tuples, as a job for runtime.ring."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from hpcgen.kernels.device import BATCH_BYTES, Footprint
from hpcgen.kernels.vectors import Hits, Multiplier, scale_type
from hpcgen.methods.similarity.block_product import BlockProduct, Fields
from hpcgen.methods.similarity.blocks import Block, Packing
from hpcgen.methods.similarity.metrics import Kept, Metric, Rule
from hpcgen.methods.similarity.plans import Plan

HISTOGRAM = "histogram "  # in a tally, before a bin's place in the flat histogram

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

    def run(
        self,
        number: int,
        blocks: Sequence[Block],
        fields: Fields | None,
        cutoff: Callable[[], float],
        tally: Counter[str],
    ) -> Iterator[np.ndarray]:
        """Yield a task's records, given its blocks in any order."""
        task, metric = self.plan.task(number), self.metric
        tally["tests"] += self.plan.n_tests_of(task)
        blocks = sorted(blocks, key=lambda block: block.vectors.start)
        meeting = BlockProduct(blocks, task.chosen, metric, self.multiplier, fields)
        scale, thresholds = scale_type(self.packing.term_type), metric.thresholds
        floor = (lambda: -np.inf) if fields else cutoff  # field ranks must skip the same triples

        @functools.lru_cache(1)
        def limits_at(cutoff: float) -> np.ndarray:
            own = metric.limits(cutoff).astype(scale)
            return np.full_like(own, -2) if self.has_histogram else own

        least = metric.least(floor()) if self.prunes and not self.has_histogram else -np.inf
        shape = len(metric.histogram_columns), metric.n_bins * self.has_histogram
        size = _HITS_AT_ONCE * metric.n_values
        index = np.empty((size, metric.way + 1), np.int32)
        kept = Kept(np.empty(size), index, np.zeros(shape, np.int64))
        for pivot, hits in meeting.hits(least, lambda: limits_at(cutoff()), scale, tally):
            for start in range(0, len(hits.places), _HITS_AT_ONCE):
                some = Hits(*(array[start : start + _HITS_AT_ONCE] for array in hits))
                rule = Rule(
                    metric.way, meeting.starts, metric.multiplier, thresholds, float(cutoff())
                )
                if n := metric.settle(some, pivot, meeting.context, rule, kept):
                    records = np.empty(n, self.record_type)
                    records["score"], records["index"] = kept.scores[:n], index[:n]
                    yield records
        counts = kept.histogram.ravel()
        tally.update(
            {f"{HISTOGRAM}{at}": int(counts[at]) for at in np.flatnonzero(counts).tolist()}
        )

    def run_alone(
        self, number: int, cutoff: Callable[[], float], tally: Counter[str]
    ) -> Iterator[np.ndarray]:
        """The same, with no ring: it reads the blocks."""
        numbers = self.plan.task(number).blocks
        blocks = {block: self.hold(block, self.load(block)) for block in set(numbers)}
        return self.run(number, [blocks[block] for block in numbers], None, cutoff, tally)
