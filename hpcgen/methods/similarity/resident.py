"""The search of similarity on a GPU that holds all the vectors, which does many tasks at once."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property

import numpy as np

from hpcgen.jobs import TESTS, TaskContext
from hpcgen.kernels import packing as bed_packing
from hpcgen.kernels.device import Device, Footprint
from hpcgen.kernels.panes import Panes, ResidentVectors, resident_vectors
from hpcgen.kernels.vectors import GROUP, Context, scale_type, step_for
from hpcgen.methods.similarity.blocks import Block
from hpcgen.methods.similarity.recording import Recorder
from hpcgen.methods.similarity.search import TupleSearch

_READ_BYTES = 2**22  # of the vectors that a thread reads and sends together
_TASKS_AT_ONCE = {2: 2**16, 3: 2**9}  # whose panes are listed together, for pairs and for triples
_PIVOTS_AT_ONCE = 128  # whose pairs with all the vectors are made together
# If the host already has the sums of all pairs, it takes fewer pivots at once, which fit its cache.
_PIVOTS_ON_THE_HOST = 16
_MOST_KNOWN = 2**31  # terms, which the card numbers by an int32
_WORTHWHILE_RISE = 1.02  # of the cutoff, after which the bounds on triples are worked out again


class ResidentSearch:
    """A job with the tasks and the records of a TupleSearch of all the fields.

    The first task to run sends every vector to the card, with n_threads threads.
    """

    def __init__(self, whole: TupleSearch, device: Device, n_threads: int) -> None:
        self.n_tasks = whole.n_tasks
        self.n_tests = whole.n_tests
        self.record_type = whole.record_type
        self._whole = whole
        self._plan = whole.plan
        self._device = device
        self._n_threads = n_threads
        self._loading = threading.Lock()
        self._vectors: ResidentVectors | None = None
        self._facts = np.zeros((2, whole.plan.n_vectors + -whole.plan.n_vectors % GROUP))
        self._context: Context  # once the vectors are loaded
        # For a block of pivots, the latest `least` of _close_spans, and its result.
        self._closeness: dict[int, tuple[float, np.ndarray]] = {}
        self._closeness_locks: dict[int, threading.Lock] = defaultdict(threading.Lock)

    @property
    def shared_bytes(self) -> Footprint:
        """The memory that the vectors and their context take."""
        plan = self._plan
        if self._n_pair_sums >= _MOST_KNOWN - 2 * plan.n_vectors:
            return Footprint(2**62, 2**62)
        context_bytes = 4 * self._n_pair_sums + 128 * plan.n_vectors
        closeness_bytes = 8 * plan.n_vectors * plan.n_blocks if plan.way == 3 else 0
        term_bytes = plan.n_vectors * self._whole.packing.vector_bytes
        return Footprint(context_bytes + closeness_bytes, context_bytes + term_bytes)

    @property
    def thread_bytes(self) -> Footprint:
        """About the most memory that a thread needs."""
        read_bytes = max(_READ_BYTES, self._whole.vectors.row_bytes)
        pair_bytes = 8 * _PIVOTS_AT_ONCE * self._plan.n_vectors if self._plan.way == 3 else 0
        host, device = self._whole.multiplier.thread_bytes(pair_bytes)
        host += 4 * read_bytes + 4 * pair_bytes + Recorder.n_bytes(self._whole)
        pane_bytes = 200 * min(self.n_tasks, _TASKS_AT_ONCE[self._plan.way])
        if self._plan.way == 3:
            pane_bytes *= self._plan.width // 4
        return Footprint(host + pane_bytes, device + read_bytes + pane_bytes // 8)

    def unpruned(self) -> "ResidentSearch":
        """Return the same search, but with no triple skipped."""
        return ResidentSearch(replace(self._whole, prunes=False), self._device, self._n_threads)

    def run(self, task: int, context: TaskContext) -> None:
        self.run_batch(range(task, task + 1), context)

    def run_batch(self, tasks: range, context: TaskContext) -> None:
        vectors = self._loaded(context)
        way = self._plan.way
        recorder = Recorder(self._whole, context)
        starts = np.zeros(3, np.int64)
        for first in range(0, len(tasks), _TASKS_AT_ONCE[way]):
            context.check()
            some_tasks = tasks[first : first + _TASKS_AT_ONCE[way]]
            if way == 2:
                panes = self._panes_of_pairs(some_tasks, context)
            else:
                panes = self._panes_of_triples(
                    some_tasks, lambda: recorder.least(context.cutoff()), context
                )
            if not len(panes.bounds):
                continue
            for pivots, hits in vectors.screen(panes, way, recorder.limits):
                recorder.record(hits, pivots, starts, self._context)
        recorder.finish()

    def _panes_of_pairs(self, tasks: range, context: TaskContext) -> Panes:
        """Return the panes of some tasks of pairs, and count their tests."""
        (rows, columns), turn, n_turns = self._plan.tasks(tasks)
        starts = self._plan.starts
        lengths = np.diff(starts)
        n_rows = -((turn - lengths[rows]) // n_turns)
        n_tests = np.where(rows == columns, n_rows * (n_rows - 1) // 2, n_rows * lengths[columns])
        context.add(TESTS, int(n_tests.sum()))

        # Join the tasks in which the same whole block of rows meets neighbouring blocks.
        order = np.argsort(rows * self._plan.n_blocks + columns)
        is_whole = n_turns[order] == 1
        follows = (np.diff(rows[order]) == 0) & (np.diff(columns[order]) == 1)
        is_joined = follows & is_whole[:-1] & is_whole[1:]
        first, last = order[np.append(True, ~is_joined)], order[np.append(~is_joined, True)]
        first_columns = starts[columns[first]]
        n_columns = starts[columns[last] + 1] - first_columns
        first_rows = starts[rows[first]] + turn[first]
        return Panes.of(first_rows, n_rows[first], n_turns[first], 0, first_columns, n_columns)

    def _panes_of_triples(
        self, tasks: range, least_now: Callable[[], float], context: TaskContext
    ) -> Panes:
        """Return a pane for each pivot of some tasks, and count their tests.

        A pane leaves out its first and last vectors as long as they are too unlike the pivot for a
        triple to have a value of least_now(), which only rises. Those count as pruned.
        """
        blocks, turn, n_turns = self._plan.tasks(tasks)
        starts = self._plan.starts
        n_pivots = -((turn - np.diff(starts)[blocks[1]]) // n_turns)
        task = np.repeat(np.arange(len(tasks)), n_pivots)
        rank_in_task = np.arange(len(task)) - (np.cumsum(n_pivots) - n_pivots)[task]
        first, middle, last = blocks[:, task]
        pivots = starts[middle] + turn[task] + rank_in_task * n_turns[task]

        def panes_within(row_spans: np.ndarray, column_spans: np.ndarray) -> Panes:
            n_rows = np.minimum(row_spans[1], pivots) - row_spans[0]
            first_columns = np.maximum(column_spans[0], pivots + 1)
            n_columns = column_spans[1] - first_columns
            return Panes.of(row_spans[0], n_rows, 1, pivots, first_columns, n_columns)

        panes = panes_within(starts[[first, first + 1]], starts[[last, last + 1]])
        n_tests = panes.size
        context.add(TESTS, n_tests)
        if self._whole.metric.can_prune(least_now()):
            spans = np.empty((2, 2, len(pivots)), np.int64)
            for block in np.unique(middle).tolist():
                which = np.flatnonzero(middle == block)
                close_spans = self._close_spans(block, least_now)
                for side_spans, side in zip(spans, (first, last), strict=True):
                    side_spans[:, which] = close_spans[
                        :, pivots[which] - starts[block], side[which]
                    ]
            panes = panes_within(*spans)
        context.add("pruned", n_tests - panes.size)
        return panes

    def _close_spans(self, block: int, least_now: Callable[[], float]) -> np.ndarray:
        """Return the span of each block outside which no vector is close to a pivot of this one.

        Vectors are close if they may be in a triple with a value of least_now(). The result is
        int32 (2, pivots, blocks), and has the spans' starts and then their stops.
        """
        with self._closeness_locks[block]:
            least = least_now()
            earlier_least, spans = self._closeness.get(block, (-np.inf, None))
            if spans is None or not earlier_least <= least < _WORTHWHILE_RISE * earlier_least:
                spans = self._find_close_spans(block, least)
                self._closeness[block] = least, spans
        return spans

    def _find_close_spans(self, block: int, least: float) -> np.ndarray:
        n_vectors = self._plan.n_vectors
        numbers = np.arange(n_vectors, dtype=np.int32)
        starts = self._plan.starts[:-1]
        scales = self._context.scales[0]
        column_scales = scales[:, :n_vectors].copy()
        n_rows = _PIVOTS_ON_THE_HOST if self._n_pair_sums else _PIVOTS_AT_ONCE
        pieces = []
        for rows in _in_pieces(self._plan.vectors(block), n_rows):
            side_scales = scales[:, rows.start : rows.stop].copy(), column_scales
            terms = self._pair_terms(rows)
            is_close = self._whole.metric.close_pairs(terms, side_scales, self._all, least)
            firsts = np.minimum.reduceat(np.where(is_close, numbers, n_vectors), starts, axis=1)
            stops = np.maximum.reduceat(np.where(is_close, numbers + 1, 0), starts, axis=1)
            pieces.append(np.stack([firsts, stops]))
        return np.concatenate(pieces, axis=1)

    def _pair_terms(self, rows: range) -> np.ndarray:
        """Return all the terms (terms, rows, vectors) of the pairs of some rows."""
        assert self._vectors
        if not self._n_pair_sums:
            planes = itertools.product(range(self._whole.packing.n_planes), repeat=2)
            return np.stack([self._vectors.multiply(rows, *pair) for pair in planes])
        n_vectors = self._plan.n_vectors
        terms = np.empty((4, len(rows), n_vectors), np.int32)
        # The array of known terms holds a sum for each pair of vectors, then a sum for each
        # single vector, and finally the number of fields.
        pair_sums, vector_sums, n_fields = np.split(self._context.known, [self._n_pair_sums, -1])
        terms[0] = pair_sums.reshape(n_vectors, -1)[rows.start : rows.stop]
        terms[1] = vector_sums[rows.start : rows.stop, None]
        terms[2] = vector_sums
        terms[3] = n_fields
        return terms

    @property
    def _all(self) -> Block:
        """All the vectors as one block, which has only its facts."""
        return Block(range(self._plan.n_vectors), np.empty(0), self._facts, None)

    @property
    def _has_known_terms(self) -> bool:
        """Whether the vectors are calls with none missing; see BlockProduct._known_terms."""
        return self._whole.packing.has_calls and self._whole.packing.n_planes == 1

    @property
    def _n_pair_sums(self) -> int:
        """The number of the sums of pairs that the triples have among their known terms."""
        return self._plan.n_vectors**2 if self._has_known_terms and self._plan.way == 3 else 0

    def _loaded(self, context: TaskContext) -> ResidentVectors:
        with self._loading:
            self._vectors = self._vectors or self._load(context)
        return self._vectors

    def _load(self, context: TaskContext) -> ResidentVectors:
        """Send the vectors and their context to the card."""
        packing = self._whole.packing
        everything = range(self._plan.n_vectors)
        step = step_for(np.empty(0, packing.term_type), None)
        line_bytes = packing.n_words * packing.term_type.itemsize
        vectors = resident_vectors(
            self._device, step, packing.n_planes, len(everything), line_bytes
        )

        def put(span: range) -> None:
            context.check()
            self._put(vectors, span)

        known = np.zeros(self._n_pair_sums + len(everything) + 1, np.int32)
        pair_sums = known[: self._n_pair_sums].reshape(-1, len(everything))

        def multiply(rows: range) -> None:
            pair_sums[rows] = vectors.multiply(rows)

        with ThreadPoolExecutor(self._n_threads) as threads:
            length = max(1, _READ_BYTES // self._whole.vectors.row_bytes)
            list(threads.map(put, _in_pieces(everything, length)))
            list(threads.map(multiply, _in_pieces(range(len(pair_sums)), _PIVOTS_AT_ONCE)))

        scales = np.stack([self._whole.metric.scales(self._all)] * 3)
        if self._plan.way == 2:
            scales[1] = 0
        if self._has_known_terms:
            known[self._n_pair_sums :] = *self._facts[0, : len(everything)], packing.n_fields
        self._context = Context(scales, known, self._known_strides())
        rounded = self._context._replace(scales=scales.astype(scale_type(packing.term_type)))
        vectors.set_context(rounded, self._n_pair_sums)
        return vectors

    def _put(self, vectors: ResidentVectors, span: range) -> None:
        """Read some vectors, note their facts, and send them to the card."""
        packing = self._whole.packing
        rows = self._whole.read(span)
        facts = self._facts[:, span.start : span.stop]
        if packing.has_calls:
            n_none, n_one, n_two = bed_packing.count_calls(rows, self._all_fields).T
            facts[:] = n_two - n_none, packing.n_fields - n_none - n_one - n_two
            vectors.put_calls(span, rows, packing.n_fields)
        else:
            terms = np.empty((1, len(span), packing.n_words), packing.term_type)
            packing.pack(rows, facts, terms)
            vectors.put_values(span, terms[0])

    @cached_property
    def _all_fields(self) -> bed_packing.Classes:
        return bed_packing.Classes.from_labels(np.zeros(self._whole.packing.n_fields))

    def _known_strides(self) -> np.ndarray:
        """Return Context.strides for a `known` that has any pairs' sums, the vectors', and one."""
        way = self._plan.way
        n_vectors = self._plan.n_vectors
        strides = np.zeros((2**way, 4), np.int32)
        if not self._has_known_terms:
            return strides
        sides = (0, 1, 2) if way == 3 else (0, 2)
        starts = self._n_pair_sums + n_vectors, self._n_pair_sums, 0  # by the vectors present
        for term in range(1, 2**way):
            present = [side for i, side in enumerate(sides) if not term >> (way - 1 - i) & 1]
            strides[term, 0] = starts[len(present)]
            for side, step in zip(reversed(present), (1, n_vectors), strict=False):
                strides[term, 1 + side] = step
        return strides


def _in_pieces(span: range, length: int) -> list[range]:
    return [span[start : start + length] for start in range(0, len(span), length)]
