"""The job that grows forests, with one or more tasks for each part of each ensemble.

Only the root has the labels. So it chooses and reads each part's rows, and sends them along with
the task. The rank that gets the task oversamples the positives and grows the trees.
"""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hpcgen.analyses.smurf.data import FeatureTable
from hpcgen.analyses.smurf.slabs import Slabs
from hpcgen.jobs import Arrays, TaskContext
from hpcgen.kernels.forests import Forest
from hpcgen.kernels.trees import Tree
from hpcgen.methods.smurf import folds
from hpcgen.methods.smurf.ensemble import Positives, Settings, choose_negatives, grow_part
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.pool import TaskInputs

_GAINS = "gains"  # the name under which a task saves its trees' summed importances
# A part's trees are shared among several tasks, so that a few parts can fill many cores. Each task
# prepares the part anew, and so must have enough trees to repay that.
MOST_TASKS_OF_PART = 20
_FEWEST_TREES = 50
_MESSAGE_BYTES = 2**24  # the most negatives in one message, unless a single part has more


class Ensemble(NamedTuple):
    """A hyper-ensemble to be grown. Its repr names a checkpoint's files, and must never change."""

    held_out: tuple[int, ...]  # the folds that it does not learn from, ascending
    settings: Settings

    @classmethod
    def on(cls, table: FeatureTable, held_out: tuple[int, ...], wanted: Settings) -> "Ensemble":
        """Return an ensemble with the wanted settings, lowered where its rows cannot meet them."""
        n_negatives, n_positives = table.training_counts(held_out)
        return cls(held_out, wanted.within(n_positives, n_negatives, len(table.features)))

    @property
    def n_trees(self) -> int:
        return self.settings.parts * self.settings.trees

    def key(self, seed: int) -> tuple[int, ...]:
        """Return the key from which all the ensemble's random choices follow."""
        return seed, len(self.held_out), *self.held_out

    def part_rows(self, table: FeatureTable) -> tuple[int, int]:
        """Return the most negatives that a part has, and its positives, both real and new."""
        settings = self.settings
        n_negatives, n_positives = table.training_counts(self.held_out)
        n_kept = settings.n_kept(n_positives, n_negatives)
        return -(-n_kept // settings.parts), (settings.fp + 1) * n_positives

    def negative_bytes(self, table: FeatureTable) -> int:
        """Return the most bytes that the negatives of one part take."""
        n_negatives, _ = self.part_rows(table)
        return 4 * len(table.features) * n_negatives


def shares_of_trees(ensemble: Ensemble, most_tasks: int) -> list[range]:
    """Return the numbers of the trees that each task of one part grows."""
    trees = range(ensemble.settings.trees)
    length = max(_FEWEST_TREES, -(-len(trees) // most_tasks))
    return [trees[start : start + length] for start in trees[::length]]


@dataclass(frozen=True)
class Growth:
    """The ensembles of one GrowingJob, and the store that has their trees once it has run.

    An ensemble's *number* is its place in `ensembles`.
    """

    ensembles: list[Ensemble]  # those that hold out the same folds are together
    store: ArrayStore
    most_tasks_of_part: int

    @property
    def tasks(self) -> list[tuple[int, int, range]]:
        """The number of each task's ensemble, its part, and the numbers of its trees there."""
        tasks = []
        for number, ensemble in enumerate(self.ensembles):
            shares = shares_of_trees(ensemble, self.most_tasks_of_part)
            for part in range(ensemble.settings.parts):
                tasks += [(number, part, share) for share in shares]
        return tasks

    def parts(self, number: int) -> Iterator[Tree]:
        """Yield the trees of an ensemble's parts in order, with each task's joined end to end."""
        for arrays in self._read(number, lambda name: name in Tree._fields):
            yield Tree(**arrays)

    def forest(self, number: int) -> Forest:
        """Return all the trees of an ensemble, ready for scoring."""
        return Forest(Tree.join(list(self.parts(number))))

    def importances(self, numbers: list[int]) -> np.ndarray:
        """Return each feature's importance in some ensembles. They sum to 1, unless all are 0."""
        total = np.zeros(1)
        for number in numbers:
            for arrays in self._read(number, lambda name: name == _GAINS):
                total = total + arrays[_GAINS]
        return total / (total.sum() or 1)

    def _read(self, number: int, is_wanted: Callable[[str], bool]) -> Iterator[Arrays]:
        """Yield the wanted arrays of each task of an ensemble."""
        n_tasks = [
            ensemble.settings.parts * len(shares_of_trees(ensemble, self.most_tasks_of_part))
            for ensemble in self.ensembles[: number + 1]
        ]
        return self.store.read_each(range(sum(n_tasks[:-1]), sum(n_tasks)), is_wanted)


class _TaskRows(NamedTuple):
    """The rows that are sent with one task."""

    task: int
    positives: Positives | None  # None if they are the same as the last that this rank was sent
    negatives: np.ndarray  # float32 (rows, features)


class GrowingJob(TaskInputs):
    """The job that grows the ensembles of a Growth, which also supplies its own tasks' inputs.

    Only the root has a prefetcher. room is the bytes of negatives that a rank may be sent at once.
    """

    def __init__(
        self,
        growth: Growth,
        table: FeatureTable,
        seed: int,
        prefetcher: "RowPrefetcher | None",
        room: int,
    ) -> None:
        self._ensembles = growth.ensembles
        self._tasks = growth.tasks
        self.n_tasks = len(self._tasks)
        self._seed = seed
        self._prefetcher = prefetcher

        part_bytes = max(ensemble.negative_bytes(table) for ensemble in self._ensembles)
        self.longest = max(1, min(room, _MESSAGE_BYTES) // part_bytes)
        # Ensembles share their positives, which so need the most neighbours that any of them uses.
        self._n_neighbours = max(
            (ensemble.settings.k for ensemble in self._ensembles if ensemble.settings.fp), default=0
        )

        # The root knows, for each rank, which folds were held out of the positives that it has.
        self._held_out_by_rank: dict[int, tuple[int, ...]] = {}
        # Every rank keeps its latest positives, and the rows of the tasks that have not yet begun.
        self._latest_positives: Positives | None = None
        self._rows_by_task: dict[int, tuple[Positives, np.ndarray]] = {}

    def pack(self, rank: int, tasks: range) -> list[_TaskRows]:
        """Root: return the rows of some tasks, without any positives that the rank has already."""
        assert self._prefetcher
        cargo = []
        for task in tasks:
            number, part, _ = self._tasks[task]
            ensemble = self._ensembles[number]
            positives = None
            if self._held_out_by_rank.get(rank) != ensemble.held_out:
                self._held_out_by_rank[rank] = ensemble.held_out
                positives = self._prefetcher.positives(ensemble.held_out, self._n_neighbours)
            is_last = number + 1 == len(self._ensembles)
            following = None if is_last else self._ensembles[number + 1]
            negatives = self._prefetcher.negatives(ensemble, part, following)
            cargo.append(_TaskRows(task, positives, negatives))
        return cargo

    def unpack(self, cargo: list[_TaskRows]) -> None:
        """Keep the rows that pack() returned, until their tasks run."""
        for task, positives, negatives in cargo:
            if positives is not None:
                self._latest_positives = positives
            assert self._latest_positives
            self._rows_by_task[task] = self._latest_positives, negatives

    def run(self, task: int, context: TaskContext) -> None:
        """Grow some trees of one part, and save them and their importances."""
        number, part, which = self._tasks[task]
        ensemble = self._ensembles[number]
        positives, negatives = self._rows_by_task.pop(task)
        key = ensemble.key(self._seed)
        trees, gains = grow_part(
            positives, negatives, ensemble.settings, key, part, context.check, which
        )
        for name, array in trees._asdict().items():
            context.save(name, array)
        context.save(_GAINS, gains)


_Batch = dict[tuple[Ensemble, int], np.ndarray]  # the negatives of consecutive parts of an ensemble


class RowPrefetcher:
    """Reads the rows of the parts, on the root, ahead of the tasks that need them.

    A part's negatives are scattered over the whole table. So one pass over the table fetches a
    batch of several parts, and while that batch is given out a thread fetches the next. The two
    batches together take about `room` bytes.
    """

    def __init__(
        self, table: FeatureTable, labels: np.ndarray, slabs: Slabs, seed: int, room: int
    ) -> None:
        self._table = table
        self._labels = labels
        self._slabs = slabs
        self._seed = seed
        self._batch_bytes = room // 2
        # This holds only the latest positives, under the arguments that asked for them.
        self._positives: dict[tuple[tuple[int, ...], int], Positives] = {}
        self._batch: _Batch = {}
        self._next_batch: Future[_Batch] | None = None
        self._fetcher = ThreadPoolExecutor(1)

    def positives(self, held_out: tuple[int, ...], k: int) -> Positives:
        """Return the positives outside the held-out folds, each with up to k nearest neighbours."""
        if (held_out, k) not in self._positives:
            all_rows, their_folds = self._all_positives
            rows = all_rows[~folds.is_in(their_folds, held_out)]
            self._positives = {(held_out, k): Positives.of(rows, min(k, len(rows) - 1))}
        return self._positives[held_out, k]

    def negatives(self, ensemble: Ensemble, part: int, following: Ensemble | None) -> np.ndarray:
        """Return the negatives of a part, as float32 (rows, features).

        `following` is the ensemble whose parts will be asked for after this one's, if there is any.
        """
        if (ensemble, part) not in self._batch:
            self._batch = {}  # free before waiting for the next
            if self._next_batch:
                self._batch = self._next_batch.result()
            # That may be the wrong batch, since a resumed run skips the parts that are saved.
            if (ensemble, part) not in self._batch:
                self._batch = self._fetch(ensemble, part)
            self._prefetch(ensemble, following)
        return self._batch[ensemble, part].copy()  # a view would keep the whole batch alive

    @cached_property
    def _all_positives(self) -> tuple[np.ndarray, np.ndarray]:
        """The features of all the positives, and their folds."""
        numbers = np.flatnonzero(self._labels)
        return self._table.read(numbers), self._table.folds_of(numbers)

    def _prefetch(self, ensemble: Ensemble, following: Ensemble | None) -> None:
        """Begin to fetch the batch that follows the present one, which is of `ensemble`."""
        next_part = 1 + max(part for _, part in self._batch)
        if next_part < ensemble.settings.parts:
            self._next_batch = self._fetcher.submit(self._fetch, ensemble, next_part)
        elif following:
            self._next_batch = self._fetcher.submit(self._fetch, following, 0)
        else:
            self._next_batch = None

    def _fetch(self, ensemble: Ensemble, first_part: int) -> _Batch:
        """Read the negatives of as many parts as fit in a batch, and at least of first_part."""
        table = self._table
        n_parts = max(1, self._batch_bytes // ensemble.negative_bytes(table))

        # Each part's negatives are chosen as indices among the negatives that are not held out.
        n_negatives, n_positives = table.training_counts(ensemble.held_out)
        key = ensemble.key(self._seed)
        all_parts = choose_negatives(n_negatives, n_positives, ensemble.settings, key)
        parts = all_parts[first_part : first_part + n_parts]
        indices = np.concatenate(parts)

        # Find their numbers in the table, which must be asked for in ascending order.
        order = np.argsort(indices)
        numbers = np.empty_like(indices)
        numbers[order] = folds.training_negatives(
            self._labels, table.folds_of(slice(None)), ensemble.held_out, indices[order]
        )

        # Read them all in one pass, and cut them into the parts again.
        ends = list(itertools.accumulate(map(len, parts)))
        rows_by_part = np.split(self._slabs.take(numbers), ends[:-1])
        return {(ensemble, part): rows for part, rows in enumerate(rows_by_part, first_part)}
