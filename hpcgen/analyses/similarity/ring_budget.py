"""Chooses a ring's grid, and each rank's threads and blocks, such that they fit its memory.

If each GPU can hold all the vectors, there is no ring, and the pool hands out the tasks.
"""

from dataclasses import dataclass, replace

from hpcgen.analyses.similarity.options import SimilarityOptions
from hpcgen.kernels.device import Footprint
from hpcgen.kernels.vectors import multiplier_of
from hpcgen.methods.similarity.resident import ResidentSearch
from hpcgen.methods.similarity.search import Search, TupleSearch
from hpcgen.run.budget import Budget, Needs
from hpcgen.runtime import ring
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.grid import Grid
from hpcgen.units import MIB

_WORK_SHARE = 0.78
_RECORDS_SHARE = 0.12
_LEAST_RECORD_BYTES = MIB  # for each thread


@dataclass(frozen=True)
class RankShape:
    """One rank's part in the search."""

    job: Search  # on this rank's part of the fields
    grid: Grid
    n_threads: int
    most_rows: int  # blocks that it owns in one pass
    work_bytes: int
    record_bytes: int
    is_pooled: bool = False  # whether the pool takes the ring's place, on all ranks
    resident: ResidentSearch | None = None  # if is_pooled, the job of a rank that has a GPU
    n_spare: int = 0  # the further threads of such a rank, which compute on its cores


def choose_shape(
    comm: Communicator, budget: Budget, options: SimilarityOptions, whole: Search
) -> RankShape:
    """All ranks: fit a search of all the fields into each rank's budget."""
    if comm.any(bool(budget.device.memory)) and not options.grid:
        shape = pooled_shape(budget, whole)
        if not comm.any(not shape):
            assert shape
            return replace(shape, grid=Grid(1, 1, comm.size))

    budget = replace(budget, work_share=_WORK_SHARE, records_share=_RECORDS_SHARE)
    plan = whole.plan
    tasks = plan.phase(*options.phase or (1, 1))

    # Without --grid, the fields are split only as far as a block must shrink to fit.
    divisors = [n for n in range(1, comm.size + 1) if not comm.size % n]
    for n_parts in [options.grid[1]] if options.grid else divisors:
        if options.grid:
            grid = Grid(*options.grid)
        else:
            grid = Grid.choose(comm.size, n_parts, plan.n_blocks, tasks)
        packing = replace(whole.packing, part=grid.place(comm.rank).fields, n_parts=n_parts)
        job = replace(whole, packing=packing)
        if all(comm.allgather(budget.fits(_needs(job, grid, 1, 1)))):
            break
    other_cure = ", or more ranks along the fields of --grid"
    comm.everywhere(lambda: budget.require(_needs(job, grid, 1, 1), other_cure))

    # Threads come before blocks. Ranks that add up their sums must have equally many, and one
    # more than their cores, since one may be waiting for the sums.
    are_fields_split = grid.fields > 1
    wanted = budget.wanted_threads + 1 if are_fields_split else budget.wanted_threads
    n_threads = budget.most_threads(lambda n: _needs(job, grid, 1, n), wanted)
    if are_fields_split:
        n_threads = min(comm.allgather(n_threads))

    # The more blocks a rank can own at once, the fewer passes it makes.
    candidates = range(-(-plan.n_blocks // grid.vectors), 0, -1)
    n_rows = next(n for n in candidates if budget.fits(_needs(job, grid, n, n_threads)))
    n_rows = min(comm.allgather(n_rows))
    work_bytes = _needs(job, grid, n_rows, n_threads).host
    return RankShape(job, grid, n_threads, n_rows, work_bytes, budget.record_bytes)


def pooled_shape(budget: Budget, whole: Search) -> RankShape | None:
    """Return a rank's part in a search by the pool, or None if that does not fit its budget.

    Correlations have none, since the host needs the vectors for their exact values.
    """
    if not isinstance(whole, TupleSearch):
        return None
    budget = replace(budget, work_share=_WORK_SHARE, records_share=_RECORDS_SHARE)
    first, spare = budget.shared_out()
    n_spare = 0
    if spare and first.fits(_pooled_needs(whole, first, 1)):
        n_spare = _most_pooled_threads(whole, spare)
    main_budget = first if n_spare else budget
    n_threads = _most_pooled_threads(whole, main_budget)
    if not n_threads:
        return None
    resident = ResidentSearch(whole, budget.device, n_threads) if budget.device.memory else None
    work_bytes = _pooled_needs(whole, main_budget, n_threads).host
    sizes = n_threads, whole.plan.n_blocks, work_bytes, budget.record_bytes
    return RankShape(whole, Grid(1, 1, 1), *sizes, True, resident, n_spare)


def threads_alone(budget: Budget, whole: Search) -> int:
    """Return the threads of a rank that runs a ring by itself, and raise if it can have none."""
    budget = replace(budget, work_share=_WORK_SHARE, records_share=_RECORDS_SHARE)
    return budget.most_threads(lambda n: _needs(whole, Grid(1, 1, 1), 1, n), budget.wanted_threads)


def _most_pooled_threads(whole: TupleSearch, budget: Budget) -> int:
    candidates = range(budget.wanted_threads, 0, -1)
    return next((n for n in candidates if budget.fits(_pooled_needs(whole, budget, n))), 0)


def _pooled_needs(whole: TupleSearch, budget: Budget, n_threads: int) -> Needs:
    job = replace(whole, multiplier=multiplier_of(budget.device))
    if budget.device.memory:
        resident = ResidentSearch(job, budget.device, n_threads)
        shared, thread = resident.shared_bytes, resident.thread_bytes
    else:  # each thread reads the blocks of its own task
        block_bytes = job.plan.way * job.block_bytes.host + job.loading_bytes
        shared, thread = Footprint(0), Footprint(job.thread_bytes.host + block_bytes)
    return Needs(
        host=shared.host + n_threads * thread.host,
        device=shared.device + n_threads * thread.device,
        records=n_threads * _LEAST_RECORD_BYTES,
    )


def _needs(job: Search, grid: Grid, n_rows: int, n_threads: int) -> Needs:
    plan = job.plan
    n_blocks = min(ring.blocks_held(n_rows, plan.way - 1, n_threads), plan.n_blocks)
    if grid.vectors > 1:
        n_blocks += 2  # on their way to and from the neighbours
    block, thread = job.block_bytes, job.thread_bytes
    return Needs(
        host=n_blocks * block.host + n_threads * thread.host + job.loading_bytes,
        device=n_blocks * block.device + n_threads * thread.device,
        records=n_threads * _LEAST_RECORD_BYTES,
    )
