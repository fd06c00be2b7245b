"""The search of all pairs or triples of vectors, as a job that runtime/ring.py can schedule."""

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

HISTOGRAM = "histogram"  # the name of the histogram's counts, which come column after column

_HITS_AT_ONCE = 2048  # that are given their exact values
_READ_BYTES = 2**19  # of the vectors that are read and packed together
_OTHER_BYTES = 3 * 2**20  # of a thread's hits and records
_BIN_BYTES = 300  # that a bin of the histogram takes in the Counts of a task and of its rank


class Vectors(Protocol):
    """The source of the vectors."""

    @property
    def row_bytes(self) -> int:
        """The bytes of a vector, in the widest form that it has while it is read."""

    def read(self, indices: np.ndarray, /) -> np.ndarray:
        """Return the vectors of some ascending indices, as .bed rows or as values."""


@dataclass(frozen=True)
class TupleSearch:
    """A job that compares all the tuples of a plan, and emits the values that are to be kept.

    A block is read by load() into a buffer, which the ring can send to another rank. hold() then
    makes a buffer ready to be multiplied, and run_on_blocks() does a task with such blocks.
    """

    plan: Plan
    vectors: Vectors
    packing: Packing
    metric: Metric
    multiplier: Multiplier
    has_histogram: bool = False  # whether every value is counted in a histogram
    prunes: bool = True  # whether triples are skipped if a bound shows that they cannot be kept
    # If only some vectors are searched, the plan's vector i is the one of index places[i].
    indices: np.ndarray | None = field(default=None, repr=False)

    @property
    def record_type(self) -> np.dtype:
        """The type of a record: a value as its score, and a row of Kept.tuples as its index."""
        return np.dtype([("score", "f8"), ("index", "i4", (self.plan.way + 1,))])

    @property
    def n_tasks(self) -> int:
        return self.plan.n_tasks

    @property
    def n_tests(self) -> int:
        return self.plan.n_tests

    @property
    def block_bytes(self) -> Footprint:
        """The memory that a held block takes, with its buffer."""
        buffer_bytes = self.plan.width * self.packing.vector_bytes
        host, device = self.multiplier.block_bytes(buffer_bytes)
        return Footprint(buffer_bytes + host, device)

    @property
    def thread_bytes(self) -> Footprint:
        """About the most memory that a thread needs, beside the blocks."""
        # Each product of planes gives a square of sums. Triples also need a few for their pairs.
        n_squares = self.packing.n_planes**self.plan.way
        if self.plan.way == 3:
            n_squares += 6
        sum_bytes = n_squares * self.plan.width**2 * self.packing.term_type.itemsize

        host = sum_bytes + _OTHER_BYTES
        if self.has_histogram:
            host += _BIN_BYTES * len(self.metric.histogram_columns) * self.metric.n_bins

        is_on_gpu = bool(self.block_bytes.device)
        if not is_on_gpu:
            return Footprint(host, 0)
        # Whatever goes to or from a GPU passes through buffers on the host.
        device = sum_bytes + BATCH_BYTES
        staging_bytes = 2 * (self.block_bytes.device + device)
        return Footprint(host + staging_bytes, device)

    @property
    def loading_bytes(self) -> int:
        """About the memory that load() needs, beside the buffer that it returns."""
        return 6 * max(_READ_BYTES, self.vectors.row_bytes)

    def new_buffer(self) -> np.ndarray:
        """Return a buffer with room for any block."""
        return self.packing.new_buffer(self.plan.width)

    def load(self, block: int) -> np.ndarray:
        """Return a new buffer with a block's vectors, read and packed."""
        span = self.plan.vectors(block)
        indices = np.array(span) if self.indices is None else self.indices[span]
        buffer = self.new_buffer()
        facts, terms = self.packing.views(buffer, len(span))
        facts.fill(0)  # a short block does not fill them all
        length = max(1, _READ_BYTES // self.vectors.row_bytes)
        for start in range(0, len(span), length):
            batch = slice(start, min(start + length, len(span)))
            self.packing.pack(self.vectors.read(indices[batch]), facts[:, batch], terms[:, batch])
        return buffer

    def hold(self, block: int, buffer: np.ndarray) -> Block:
        """Return the block that is in a buffer, with its terms ready on the device."""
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
        """Do a task, given its blocks in any order.

        `fields` joins the ranks that have the other parts of the fields. It is None if this rank
        has all of them.
        """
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

        # Make room for what the metric keeps of one batch of hits.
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
                if n_kept := metric.keep_hits(batch, pivot, product.context, rule, kept):
                    records = np.empty(n_kept, self.record_type)
                    records["score"] = kept.scores[:n_kept]
                    records["index"] = index[:n_kept]
                    context.emit(records)
        context.add(HISTOGRAM, histogram.ravel())
