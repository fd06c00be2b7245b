"""The tasks that grow forests, one for each ensemble and part, and the rows that they are sent."""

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
from hpcgen.methods.smurf import ensemble, folds
from hpcgen.methods.smurf.ensemble import Positives, Settings
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.pool import TaskInputs

_GAINS = "gains"
_MOST_CARGO = 2**24  # bytes in a message, unless one part is larger


class Ensemble(NamedTuple):
    held_out: tuple[int, ...]  # the folds that it does not learn from, ascending
    settings: Settings

    @classmethod
    def on(cls, table: FeatureTable, held_out: tuple[int, ...], wanted: Settings) -> "Ensemble":
        n_negatives, n_positives = table.training(held_out)
        return cls(held_out, wanted.within(n_positives, n_negatives, len(table.features)))

    @property
    def n_trees(self) -> int:
        return self.settings.parts * self.settings.trees

    def key(self, seed: int) -> tuple[int, ...]:
        return seed, len(self.held_out), *self.held_out

    def part_rows(self, table: FeatureTable) -> tuple[int, int]:
        """The most negatives in a part, and its positives with the new ones."""
        (n_negatives, n_positives), own = table.training(self.held_out), self.settings
        return -(-own.n_kept(n_positives, n_negatives) // own.parts), (own.fp + 1) * n_positives


@dataclass(frozen=True)
class Growth:
    ensembles: list[Ensemble]  # those that hold out the same folds are together
    store: ArrayStore

    @property
    def tasks(self) -> list[tuple[int, int]]:
        """Each one's ensemble and part."""
        return [
            (i, part) for i, own in enumerate(self.ensembles) for part in range(own.settings.parts)
        ]

    def parts(self, number: int) -> Iterator[Tree]:
        return (Tree(**arrays) for arrays in self._read(number, Tree._fields.__contains__))

    def forest(self, number: int) -> Forest:
        return Forest(Tree.join(list(self.parts(number))))

    def importances(self, numbers: list[int]) -> np.ndarray:
        each = (arrays[_GAINS] for own in numbers for arrays in self._read(own, _GAINS.__eq__))
        total = sum(each, np.zeros(1))
        return total / (total.sum() or 1)

    def _read(self, number: int, wanted: Callable[[str], bool]) -> Iterator[Arrays]:
        first = sum(own.settings.parts for own in self.ensembles[:number])
        tasks = range(first, first + self.ensembles[number].settings.parts)
        return self.store.read_each(tasks, wanted)


Cargo = list[tuple[int, Positives | None, np.ndarray]]  # None: the same as the last


class Grower(TaskInputs):
    """The root undersamples, and the threads of every rank oversample and grow."""

    def __init__(
        self,
        growth: Growth,
        table: FeatureTable,
        seed: int,
        prefetcher: "RowPrefetcher | None",
        room: int,
    ) -> None:
        """room is the bytes of negatives that a rank may be sent at once."""
        self._ensembles, self._tasks = growth.ensembles, growth.tasks
        self.n_tasks = len(self._tasks)
        self._seed, self._prefetcher = seed, prefetcher
        largest = 4 * len(table.features) * max(own.part_rows(table)[0] for own in self._ensembles)
        self.longest = max(1, min(room, _MOST_CARGO) // largest)
        self._most_neighbours = max(
            own.settings.k * bool(own.settings.fp) for own in self._ensembles
        )
        self._sent: dict[int, tuple[int, ...]] = {}  # whose positives each rank has
        self._last: Positives | None = None
        self._arrived: dict[int, tuple[Positives, np.ndarray]] = {}

    def pack(self, rank: int, tasks: range) -> Cargo:
        assert self._prefetcher
        cargo = []
        for task in tasks:
            number, part = self._tasks[task]
            own, positives = self._ensembles[number], None
            if self._sent.get(rank) != own.held_out:
                self._sent[rank] = own.held_out
                positives = self._prefetcher.positives(own.held_out, self._most_neighbours)
            following = next(iter(self._ensembles[number + 1 : number + 2]), None)
            cargo.append((task, positives, self._prefetcher.negatives(own, part, following)))
        return cargo

    def unpack(self, cargo: Cargo) -> None:
        for task, positives, negatives in cargo:
            self._last = positives or self._last
            assert self._last
            self._arrived[task] = self._last, negatives

    def run(self, task: int, context: TaskContext) -> None:
        number, part = self._tasks[task]
        own, rows = self._ensembles[number], self._arrived.pop(task)
        trees, gains = ensemble.grow_part(
            *rows, own.settings, own.key(self._seed), part, context.check
        )
        for name, array in trees._asdict().items():
            context.save(name, array)
        context.save(_GAINS, gains)


_Stock = dict[tuple[Ensemble, int], np.ndarray]  # the negatives of some parts


class RowPrefetcher:
    """On the root: the rows of the next few parts, which one pass over the data fetches."""

    def __init__(
        self, table: FeatureTable, labels: np.ndarray, slabs: Slabs, seed: int, room: int
    ) -> None:
        self._table, self._labels, self._slabs = table, labels, slabs
        self._seed, self._room = seed, room // 2
        self._positives: dict[tuple[tuple[int, ...], int], Positives] = {}
        self._negatives: _Stock = {}
        self._fetcher = ThreadPoolExecutor(1)
        self._coming: Future[_Stock] | None = None

    @cached_property
    def _all_positives(self) -> tuple[np.ndarray, np.ndarray]:
        """Their features and their folds."""
        numbers = np.flatnonzero(self._labels)
        return self._table.read(numbers), self._table.folds_of(numbers)

    def positives(self, held_out: tuple[int, ...], k: int) -> Positives:
        if (held_out, k) not in self._positives:
            every, theirs = self._all_positives
            rows = every[~folds.is_in(theirs, held_out)]
            self._positives = {(held_out, k): Positives.of(rows, min(k, len(rows) - 1))}
        return self._positives[held_out, k]

    def negatives(self, own: Ensemble, part: int, following: Ensemble | None) -> np.ndarray:
        """A thread fetches what comes next meanwhile, so that no rank waits for it."""
        if (own, part) not in self._negatives:
            self._negatives, coming = {}, self._coming
            self._negatives = coming.result() if coming else {}
            if (own, part) not in self._negatives:
                self._negatives = self._fetch(own, part)
            end = 1 + max(last for _, last in self._negatives)
            then = (own, end) if end < own.settings.parts else following and (following, 0)
            self._coming = self._fetcher.submit(self._fetch, *then) if then else None
        return self._negatives[own, part].copy()  # a view would keep all the others alive

    def _fetch(self, own: Ensemble, first: int) -> _Stock:
        table = self._table
        n_parts = max(1, self._room // (4 * len(table.features) * own.part_rows(table)[0]))
        (n_negatives, n_positives), key = table.training(own.held_out), own.key(self._seed)
        every = ensemble.choose_negatives(n_negatives, n_positives, own.settings, key)
        places = np.concatenate(chosen := every[first : first + n_parts])
        order, numbers = np.argsort(places), np.empty_like(places)
        numbers[order] = folds.training_negatives(
            self._labels, table.folds_of(slice(None)), own.held_out, places[order]
        )
        ends = list(itertools.accumulate(map(len, chosen)))
        each = np.split(self._slabs.take(numbers), ends[:-1])
        return {(own, part): rows for part, rows in enumerate(each, first)}
