"""The grid of a ring, and how a rank's memory is divided among threads, blocks and results."""

import bisect
from dataclasses import dataclass, replace

from hpcgen.analyses.budget import too_little
from hpcgen.analyses.devices import too_small
from hpcgen.analyses.options import Comparison
from hpcgen.kernels.device import Device
from hpcgen.methods.similarity.search import TupleSearch
from hpcgen.runtime import ring
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.grid import Grid
from hpcgen.units import MIB

_RECORDS_SHARE, _WORK_SHARE = 0.12, 0.78  # the rest is slack, for what the allocator holds on to
_LEAST_RECORDS_PER_THREAD = MIB


@dataclass(frozen=True)
class Share:
    grid: Grid
    n_threads: int
    most_rows: int  # blocks of a slab
    work_bytes: int
    record_bytes: int


def divide(
    comm: Communicator,
    device: Device,
    n_cores: int,
    memory: int,
    room: int,
    request: Comparison,
    whole: TupleSearch,
) -> tuple[TupleSearch, Share]:
    """This rank's job and share. room is what the names of the vectors leave of its memory.

    By default the fields are split only as far as a block must shrink to fit.
    """
    plan, size = whole.plan, comm.size
    tasks = plan.phase(*request.phase or (1, 1))
    splits = [request.grid[1]] if request.grid else [n for n in range(1, size + 1) if not size % n]
    for n_parts in splits:
        grid = (
            Grid(*request.grid)
            if request.grid
            else Grid.choose(size, n_parts, plan.n_blocks, tasks)
        )
        packing = replace(whole.packing, part=grid.place(comm.rank).fields, n_parts=n_parts)
        needs = _Needs(job := replace(whole, packing=packing), grid, device, room)
        if all(comm.allgather(needs.fit(1, 1))):
            break
    comm.everywhere(lambda: needs.insist(memory))

    wanted = device.n_threads(n_cores) + (grid.fields > 1)  # one may be waiting for its sums
    n_threads = bisect.bisect_left(range(1, wanted + 1), True, key=lambda n: not needs.fit(1, n))
    if grid.fields > 1:
        n_threads = min(comm.allgather(n_threads))
    n_rows = -(-plan.n_blocks // grid.vectors)
    n_rows = min(comm.allgather(next(n for n in range(n_rows, 0, -1) if needs.fit(n, n_threads))))
    return job, Share(
        grid, n_threads, n_rows, needs.of(n_rows, n_threads)[0], int(room * _RECORDS_SHARE)
    )


@dataclass(frozen=True)
class _Needs:
    job: TupleSearch
    grid: Grid
    device: Device
    room: int

    def of(self, n_rows: int, n_threads: int) -> tuple[int, int]:
        """Bytes on the host and on a GPU."""
        plan, block, thread = self.job.plan, self.job.block_bytes, self.job.thread_bytes
        n_blocks = min(ring.blocks_held(n_rows, plan.way - 1, n_threads), plan.n_blocks)
        n_blocks += 2 * (self.grid.vectors > 1)
        host, own = (n_blocks * b + n_threads * t for b, t in zip(block, thread, strict=True))
        return host + self.job.loading_bytes, own

    def fit(self, n_rows: int, n_threads: int) -> bool:
        host, own = self.of(n_rows, n_threads)
        has_records = self.room * _RECORDS_SHARE >= n_threads * _LEAST_RECORDS_PER_THREAD
        return host <= self.room * _WORK_SHARE and own <= self.device.memory and has_records

    def insist(self, memory: int) -> None:
        host, own = self.of(1, 1)
        if own > self.device.memory:
            raise too_small(self.device, own)
        if not self.fit(1, 1):
            least = max(host / _WORK_SHARE, _LEAST_RECORDS_PER_THREAD / _RECORDS_SHARE)
            raise too_little(
                memory, memory - self.room + least, ", or more ranks along the fields of --grid"
            )
