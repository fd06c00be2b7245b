"""The search of all pairs of vectors for correlations, as a job that the ring can schedule."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hpcgen.jobs import TESTS, TaskContext
from hpcgen.kernels.device import Footprint
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.vectors import cosine_error
from hpcgen.methods.similarity.block_product import Fields
from hpcgen.methods.similarity.blocks import Block
from hpcgen.methods.similarity.correlations import (
    Correlation,
    CorrelationPacking,
    GapFacts,
    Prepared,
    ScreenRule,
    unit_vectors,
)
from hpcgen.methods.similarity.recording import HISTOGRAM, Recorder
from hpcgen.methods.similarity.search import Search

_HITS_AT_ONCE = 2**14
_REREAD_BYTES = 2**20  # of the whole vectors of one side, on a rank that holds a part of each

_screen = Kernel("hpcgen.methods.similarity.correlation_kernels", "screen")


@dataclass(frozen=True)
class CorrelationSearch(Search):
    """A block's buffer has its vectors in float64, and its operand has them roughly."""

    packing: CorrelationPacking
    metric: Correlation

    @property
    def block_bytes(self) -> Footprint:
        buffer_bytes = self.plan.width * self.packing.vector_bytes
        on_device = self.multiplier.block_bytes(buffer_bytes // 2).device
        return Footprint(buffer_bytes * 3 // 2, on_device)

    @property
    def thread_bytes(self) -> Footprint:
        product_bytes = 4 * self.plan.width**2
        host, device = self.multiplier.thread_bytes(product_bytes)
        host += 2 * product_bytes + Recorder.n_bytes(self) + 3 * self.vectors.row_bytes
        if self.packing.n_parts > 1:
            host += 8 * max(_REREAD_BYTES, self.vectors.row_bytes)
        return Footprint(host, device)

    @property
    def loading_bytes(self) -> int:
        return super().loading_bytes + 2 * self.plan.width * self.packing.vector_bytes

    def hold(self, block: int, buffer: np.ndarray) -> Block:
        span = self.plan.vectors(block)
        facts, terms = self.packing.views(buffer, len(span))
        return Block(span, buffer, facts, self.multiplier.unit_operand(unit_vectors(terms, facts)))

    def run_on_blocks(
        self, task: int, blocks: Sequence[Block], fields: Fields | None, context: TaskContext
    ) -> None:
        pairs = self.plan.task(task)
        context.add(TESTS, self.plan.n_tests_of(pairs))
        if not pairs.chosen:
            return
        rows, columns = sorted(blocks, key=lambda block: block.vectors.start)
        products = self.multiplier.cosines(rows.operand, pairs.chosen, columns.operand)
        if fields:
            fields.add_up(products)
            if not fields.is_recorder:
                return

        histogram = np.zeros(self.metric.n_bins, np.int64)
        for hits in self._hits(products, pairs.chosen, rows, columns, context):
            values = self._exact_values(rows, columns, hits)
            if self.has_histogram:
                histogram += self.metric.histogram(values)
            scores = self.metric.scores(values)
            kept = np.flatnonzero(scores >= context.cutoff())
            if len(kept):
                records = np.empty(len(kept), self.record_type)
                records["score"] = scores[kept]
                records["index"][:, :2] = hits[kept] + (rows.vectors.start, columns.vectors.start)
                records["index"][:, 2] = values[kept] < 0
                context.emit(records)
        context.add(HISTOGRAM, histogram)

    def _hits(
        self, products: np.ndarray, chosen: range, rows: Block, columns: Block, context: TaskContext
    ) -> Iterator[np.ndarray]:
        """Yield batches of the pairs that may be kept, as int32 places in the two blocks."""
        metric = self.metric
        rule = ScreenRule(
            least=-np.inf,
            margin=cosine_error(metric.n_fields),
            is_absolute=metric.is_absolute,
            is_ranked=metric.definition.is_ranked,
            has_gaps=not (rows.is_complete and columns.is_complete),
            is_diagonal=rows.vectors == columns.vectors,
            n_columns=len(columns.vectors),
            n_fields=metric.n_fields,
        )
        gap_facts = [GapFacts.of(block.facts, metric.n_fields) for block in (rows, columns)]
        row_places = np.array(chosen, np.int32)
        cursor = np.zeros(1, np.int64)
        hits = np.empty((max(_HITS_AT_ONCE, rule.n_columns), 2), np.int32)
        while cursor[0] < len(chosen):
            if not self.has_histogram:  # which needs every value
                rule = rule._replace(least=float(max([context.cutoff(), *metric.given])))
            if n_hits := _screen(products, row_places, *gap_facts, rule, cursor, hits):
                yield hits[:n_hits]

    def _exact_values(self, rows: Block, columns: Block, hits: np.ndarray) -> np.ndarray:
        """Return the values of some pairs."""
        if self.packing.n_parts == 1:
            return self.metric.exact_values(self._held(rows), self._held(columns), hits)

        # This rank holds only a part of each vector, so it reads those of the hits again.
        values = np.empty(len(hits))
        for in_rows, row_places, whole_rows in self._reread(rows, hits[:, 0]):
            for in_both, column_places, whole_columns in self._reread(columns, hits[in_rows, 1]):
                pairs = np.column_stack([row_places[in_both], column_places]).astype(np.int32)
                values[in_rows[in_both]] = self.metric.exact_values(
                    whole_rows, whole_columns, pairs
                )
        return values

    def _held(self, block: Block) -> Prepared:
        facts, terms = self.packing.views(block.buffer, len(block.vectors))
        return Prepared(terms[0], facts)

    def _reread(
        self, block: Block, places: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, Prepared]]:
        """Read the vectors at some places in a block, which may repeat, a few at a time.

        Yield which of the places a batch serves, their rows in the batch, and the batch.
        """
        distinct, ranks = np.unique(places, return_inverse=True)
        length = max(1, _REREAD_BYTES // self.vectors.row_bytes)
        for start in range(0, len(distinct), length):
            served = np.flatnonzero((ranks >= start) & (ranks < start + length))
            vectors = self.read(block.vectors.start + distinct[start : start + length])
            yield served, ranks[served] - start, self.packing.prepare(vectors)
