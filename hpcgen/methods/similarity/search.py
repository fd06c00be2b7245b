"""The search of all pairs or triples of vectors, as a job that runtime/ring.py can schedule."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from hpcgen.jobs import TESTS, TaskContext
from hpcgen.kernels.device import Footprint
from hpcgen.kernels.vectors import Multiplier, scale_type
from hpcgen.methods.similarity.block_product import BlockProduct, Fields
from hpcgen.methods.similarity.blocks import Block, Packing
from hpcgen.methods.similarity.metrics import CometMetric, Metric
from hpcgen.methods.similarity.plans import Plan
from hpcgen.methods.similarity.recording import Recorder

_READ_BYTES = 2**19  # of the vectors that are read and packed together


class Vectors(Protocol):
    """The source of the vectors."""

    @property
    def row_bytes(self) -> int:
        """The bytes of a vector, in the widest form that it has while it is read."""

    def read(self, indices: np.ndarray, /) -> np.ndarray:
        """Return the vectors of some ascending indices, as .bed rows or as values."""


@dataclass(frozen=True)
class Search(ABC):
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
    # If only some vectors are searched, the plan's vector i is the one of index indices[i].
    indices: np.ndarray | None = field(default=None, repr=False)

    @property
    def record_type(self) -> np.dtype:
        """The type of a record: a score, and as its index the vectors and one more number."""
        return np.dtype([("score", "f8"), ("index", "i4", (self.plan.way + 1,))])

    @property
    def n_tasks(self) -> int:
        return self.plan.n_tasks

    @property
    def n_tests(self) -> int:
        return self.plan.n_tests

    @property
    @abstractmethod
    def block_bytes(self) -> Footprint:
        """The memory that a held block takes, with its buffer."""

    @property
    @abstractmethod
    def thread_bytes(self) -> Footprint:
        """About the most memory that a thread needs, beside the blocks."""

    @property
    def loading_bytes(self) -> int:
        """About the memory that load() needs, beside the buffer that it returns."""
        return 6 * max(_READ_BYTES, self.vectors.row_bytes)

    def new_buffer(self) -> np.ndarray:
        """Return a buffer with room for any block."""
        return self.packing.new_buffer(self.plan.width)

    def read(self, which: range | np.ndarray) -> np.ndarray:
        """Return some of the plan's vectors, which ascend, as .bed rows or as values."""
        indices = np.arange(which.start, which.stop) if isinstance(which, range) else which
        return self.vectors.read(indices if self.indices is None else self.indices[indices])

    def load(self, block: int) -> np.ndarray:
        """Return a new buffer with a block's vectors, read and packed."""
        span = self.plan.vectors(block)
        buffer = self.new_buffer()
        facts, terms = self.packing.views(buffer, len(span))
        facts.fill(0)  # a short block does not fill them all
        length = max(1, _READ_BYTES // self.vectors.row_bytes)
        for start in range(0, len(span), length):
            batch = slice(start, min(start + length, len(span)))
            self.packing.pack(self.read(span[batch]), facts[:, batch], terms[:, batch])
        return buffer

    @abstractmethod
    def hold(self, block: int, buffer: np.ndarray) -> Block:
        """Return the block that is in a buffer, with its terms ready on the device."""

    def run(self, task: int, context: TaskContext) -> None:
        """Do a task with no ring, by reading its blocks."""
        numbers = self.plan.task(task).blocks
        blocks = {number: self.hold(number, self.load(number)) for number in set(numbers)}
        self.run_on_blocks(task, [blocks[number] for number in numbers], None, context)

    @abstractmethod
    def run_on_blocks(
        self, task: int, blocks: Sequence[Block], fields: Fields | None, context: TaskContext
    ) -> None:
        """Do a task, given its blocks in any order.

        `fields` joins the ranks that have the other parts of the fields. It is None if this rank
        has all of them.
        """


@dataclass(frozen=True)
class TupleSearch(Search):
    """The search of one of CoMet's metrics. A record's index is a row of Kept.tuples."""

    metric: CometMetric

    @property
    def block_bytes(self) -> Footprint:
        buffer_bytes = self.plan.width * self.packing.vector_bytes
        host, device = self.multiplier.block_bytes(buffer_bytes)
        return Footprint(buffer_bytes + host, device)

    @property
    def thread_bytes(self) -> Footprint:
        # Each product of planes gives a square of sums. Triples also need a few for their pairs.
        n_squares = self.packing.n_planes**self.plan.way
        if self.plan.way == 3:
            n_squares += 6
        sum_bytes = n_squares * self.plan.width**2 * self.packing.term_type.itemsize

        host, device = self.multiplier.thread_bytes(sum_bytes)
        return Footprint(host + sum_bytes + Recorder.n_bytes(self), device)

    def hold(self, block: int, buffer: np.ndarray) -> Block:
        span = self.plan.vectors(block)
        facts, terms = self.packing.views(buffer, len(span))
        return Block(span, buffer, facts, self.multiplier.operand(terms))

    def run_on_blocks(
        self, task: int, blocks: Sequence[Block], fields: Fields | None, context: TaskContext
    ) -> None:
        tuples = self.plan.task(task)
        context.add(TESTS, self.plan.n_tests_of(tuples))
        blocks = sorted(blocks, key=lambda block: block.vectors.start)
        product = BlockProduct(blocks, tuples.chosen, self.metric, self.multiplier, fields)
        recorder = Recorder(self, context)

        # Ranks along the fields must skip the same triples, so they ignore the cutoff, which
        # differs among them.
        least = recorder.least(-np.inf if fields else context.cutoff())
        scale = scale_type(self.packing.term_type)
        for pivot, hits in product.hits(least, recorder.limits, scale, context.counts):
            pivots = np.full(len(hits.places), pivot, np.int32)
            recorder.record(hits, pivots, product.starts, product.context)
        recorder.finish()
