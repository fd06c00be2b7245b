"""Runs an iterative method on all ranks, within their memory and with its state in a journal."""

import itertools
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hpcgen.data.dataset import Dataset
from hpcgen.errors import HpcgenError, StoppedEarly
from hpcgen.jobs import Arrays, Journal
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.device import Footprint
from hpcgen.kernels.packed import TILE, PackedDevice, packed_device, padded
from hpcgen.methods.cohorts.kinship import Kinship, Request, Share
from hpcgen.methods.cohorts.lanczos import NotConverging
from hpcgen.methods.cohorts.markers import Markers
from hpcgen.run.auto_device import GpuWork
from hpcgen.run.budget import Budget, Needs
from hpcgen.run.context import RunContext
from hpcgen.runtime import ranges, resident
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.journal import StoredJournal
from hpcgen.units import counted, format_duration

log = logging.getLogger(__name__)

_WORK_SHARE = 0.85
_HOST_BYTES_PER_VALUE = 28  # of a request and its answer, with the copies that travel
_GPU_BYTES_PER_VALUE = 12
_SECONDS_A_CALL = 2e-8  # that one core spends on a genotype call, in all the passes of a run

# The first line of progress comes after this long. The intervals then double, up to the longest.
_FIRST_LINE_SECONDS = 10.0
_LONGEST_SILENCE_SECONDS = 600.0

# A method runs on the root, and returns the arrays to store, by task. Its last argument is how many
# of its Demand's optional_bytes it may use.
Method = Callable[[Kinship, Journal, int], dict[int, Arrays]]


class Demand(NamedTuple):
    """What a method needs."""

    n_vectors: int  # the most in one product
    root_bytes: int
    optional_bytes: int  # that the root can use beyond root_bytes, if there is room
    n_passes: int  # over the calls in a typical run, counting one for each LANES vectors


class _Division(NamedTuple):
    """How one rank's memory is divided."""

    n_resident: int  # the blocks that stay in memory; the others are read for each product
    optional_bytes: int
    n_bytes: int  # in all, on the host


@dataclass(frozen=True)
class Products:
    """One rank's part in the products with the kinship of some markers."""

    context: RunContext
    budget: Budget  # with what the rest of the run holds as reserved
    dataset: Dataset
    markers: Markers

    def memory(self, demand: Demand) -> int:
        """Return the bytes that this rank will use. Raise if it has too few, even to stream."""
        return self._divide(demand).n_bytes

    def seconds(self, demand: Demand) -> float:
        """Return a forecast of this rank's time, from a trial with one block."""
        if not self._blocks:
            return 0.0
        share = self._share(self._blocks[:1], 1)
        kinship = Kinship(self.markers, lambda request: share.answer(request, lambda: None))
        vectors = np.random.default_rng(0).standard_normal((LANES, self.dataset.n_samples), "f")
        kinship.times(vectors)  # which loads the kernels

        def timed(work: Callable[[], object]) -> float:
            start = time.perf_counter()
            work()
            return time.perf_counter() - start

        on_root = timed(lambda: replace(kinship, ask=_no_answer).times(vectors))
        resident_block = max(0.0, timed(lambda: kinship.times(vectors)) - on_root)
        share = self._share(self._blocks[:1], 0)
        reading = max(0.0, timed(lambda: kinship.times(vectors)) - on_root - resident_block)
        n_streamed = len(self._blocks) - self._divide(demand).n_resident
        # The root's algebra takes a few times as long as its rounding of the vectors.
        one_pass = len(self._blocks) * resident_block + n_streamed * reading + 3 * on_root
        return demand.n_passes * one_pass + len(self._blocks) * reading

    def run_once(
        self, checkpoint: Checkpoint, name: str, what: str, demand: Demand, method: Method
    ) -> ArrayStore:
        """All ranks: return the store of a method's result, and run it unless that is there.

        `what` is a noun for messages.
        """
        comm = self.context.comm
        store = checkpoint.arrays(name)

        def is_stored() -> bool:
            store.find_tasks(verify=True)
            if store.shard_of:
                log.info("Resuming from %s, which has %s.", checkpoint.parts.path, what)
            return bool(store.shard_of)

        if comm.from_root(is_stored):
            return comm.broadcast(store)

        division = comm.everywhere(lambda: self._divide(demand))
        if n_streamed := sum(comm.gather(len(self._blocks) - division.n_resident)):
            log.info(
                f"{n_streamed / len(self.markers.blocks):.0%} of the genotypes are read again for "
                "each product. More --memory or more ranks would hold them."
            )
        share = self._share(self._blocks, division.n_resident)

        def lead(ask: resident.Ask) -> None:
            leader = _Leader(checkpoint, name, what, ask)
            results = leader.run(self.markers, method, division.optional_bytes)
            store.write(rank=0, results=results)
            store.find_tasks(verify=False)
            leader.journal.remove()

        resident.serve(comm, lambda request: share.answer(request, checkpoint.stopper.check), lead)
        return comm.broadcast(store)

    @property
    def _blocks(self) -> list[slice]:
        """This rank's blocks of the markers."""
        comm, blocks = self.context.comm, self.markers.blocks
        numbers = ranges.part(range(len(blocks)), comm.rank, comm.size)
        return blocks[numbers.start : numbers.stop]

    def _device(self) -> PackedDevice:
        return packed_device(self.budget.device, self.budget.n_cores)

    def _share(self, blocks: list[slice], n_resident: int) -> Share:
        calls, samples = self.dataset.calls, self.dataset.samples
        return Share(self.markers, blocks, n_resident, calls.read, samples, self._device())

    def _divide(self, demand: Demand) -> _Division:
        """Set aside what streaming takes, and hold as many blocks as the rest has room for."""
        budget = replace(self.budget, work_share=_WORK_SHARE)
        is_root = self.context.comm.is_root
        n_samples = padded(self.dataset.n_samples, TILE)
        device = self._device()
        footprints = [
            device.block_bytes(
                n_samples * (block.stop - block.start), self.markers.n_missing(block)
            )
            for block in self._blocks
        ]
        largest = Footprint(*map(max, zip(Footprint(0), *footprints, strict=True)))
        n_values = n_samples * demand.n_vectors
        host = TILE * self.dataset.calls.row_bytes + largest.host + 3 * largest.device
        host += _HOST_BYTES_PER_VALUE * n_values + (demand.root_bytes if is_root else 0)
        on_device = largest.device + _GPU_BYTES_PER_VALUE * n_values if largest.device else 0
        budget.require(Needs(host, on_device))

        # The method and the calls each get up to half of what is left, and what the other leaves.
        spare = budget.work_bytes - host
        for_calls = min(spare // 2, sum(footprint.host for footprint in footprints))
        optional = min(demand.optional_bytes, spare - for_calls) if is_root else 0
        room = Footprint(spare - optional, budget.device.memory - on_device)
        held = itertools.accumulate(np.array(footprints))
        fitting = [sums for sums in held if (sums <= room).all()]
        n_held_bytes = int(fitting[-1][0]) if fitting else 0
        return _Division(len(fitting), optional, budget.reserved + host + n_held_bytes)


def _no_answer(request: Request) -> np.ndarray:
    return np.zeros(request.lines.shape, np.int64)


class _Leader:
    """The root's side of one method: it counts the passes, and saves the state if they must end."""

    def __init__(self, checkpoint: Checkpoint, name: str, what: str, ask: resident.Ask) -> None:
        self.journal = StoredJournal(checkpoint.parts, name)
        self._checkpoint = checkpoint
        self._what = what
        self._ask = ask
        self._n_passes = 0
        self._start = time.monotonic()
        self._next_line = _FIRST_LINE_SECONDS

    def run(self, markers: Markers, method: Method, optional_bytes: int) -> dict[int, Arrays]:
        parts, stopper = self._checkpoint.parts, self._checkpoint.stopper
        if self.journal.has_entries:
            log.info("Resuming from %s, which has part of %s.", parts.path, self._what)
        try:
            results = method(Kinship(markers, self._counted_ask), self.journal, optional_bytes)
        except NotConverging:
            parts.remove()  # it would only stand in the way of the mended input
            raise
        except HpcgenError as error:
            with stopper.saving():
                self.journal.save()
            if isinstance(error, StoppedEarly) and self.journal.has_entries:
                reason = stopper.reason() or "a signal"  # which may not have reached this rank yet
                raise StoppedEarly(
                    f"Stopped by {reason} with part of {self._what} saved in "
                    f"{parts.path}. Run the same command again to continue."
                ) from None
            raise
        log.info("Found %s in %s.", self._what, self._passes)
        return results

    @property
    def _passes(self) -> str:
        return f"{counted(self._n_passes, 'product')} with the kinship"

    def _counted_ask(self, request: Request) -> np.ndarray:
        stopper = self._checkpoint.stopper
        if stopper.ends_tasks(self.journal.has_advanced):
            raise stopper.stopped_early()
        elapsed = time.monotonic() - self._start
        if elapsed > self._next_line:
            self._next_line = elapsed + min(elapsed, _LONGEST_SILENCE_SECONDS)
            log.info("Seeking %s: %s in %s.", self._what, self._passes, format_duration(elapsed))
        self._n_passes += 1
        return self._ask(request)


def packed_gpu_work(n_samples: int, n_markers: int) -> GpuWork:
    """Return a guess at all the products with a kinship that a fit or some components need."""
    return GpuWork(_SECONDS_A_CALL * n_samples * n_markers)
