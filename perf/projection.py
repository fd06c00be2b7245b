"""A PROJECTION of large runs to 10,000 ranks of one core: python -m perf.projection [RUN...]

The real plans, dispatcher and grid are driven by the costs that perf.costs measures here. The
network and the file system are assumed, not measured: see the constants. Starting MPI and Python is
taken to be as quick as on two ranks here, which on a real cluster it will not be.
"""

import heapq
import math
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from hpcgen.analyses.epistasis import chunks
from hpcgen.methods.epistasis.plans import PairPlan, Scope
from hpcgen.methods.similarity.blocks import Packing
from hpcgen.methods.similarity.plans import Plan
from hpcgen.runtime import pool, ranges, score_ranges
from hpcgen.runtime.completed import MOST_HELD_BYTES
from hpcgen.runtime.dispatch import Dispatcher
from hpcgen.runtime.grid import Grid
from hpcgen.runtime.records import MAX_FAN_IN
from hpcgen.units import format_size
from perf.costs import (
    MEMORY,
    N_CLUMPED,
    N_FIELDS,
    N_VECTORS,
    RECORD,
    Costs,
    RingCosts,
    SearchCosts,
    Shape,
)
from perf.harness import processor_name

RANKS = 64, 512, 4096, 10_000
SPREAD = 0.03  # ranks are up to so much faster or slower than this machine
LATENCY = 0.003  # of a request and its answer, which is mostly the two ranks' naps
ROUND = 0.002  # a collective call takes one for each doubling of the ranks
BYTES_A_SECOND = 1e9  # between two ranks. The file system keeps up with all ranks
RING_MEMORY = 0.75 * MEMORY  # for blocks
RING_ROWS = 10**7  # that pass the threshold

WIENBRANDT = Shape(1_245_184, 16_208)  # Wienbrandt et al.'s largest study
BIOBANK = Shape(800_000, 500_000)

_MERGE_COLLECTIVES = 4  # of each round in Findings.prepare_merge, which two ranks never need
_COUNT_BYTES = 12  # of a variant, which rank 0 gathers
_WORD_BYTES = 512  # at most, of a clumped variant's calls, which it gathers too

Steps = dict[str, float]  # seconds, by the name of each part of a run


class Outcome(NamedTuple):
    one_core: float  # seconds of the tasks, with their blocks packed
    alone: float  # of rank 0's own steps, and of the pass over the calls on one core
    tasks: float  # seconds until the last has ended and is saved
    rest: Steps
    messages: float  # for each rank
    files: int
    bytes_read: float
    bytes_sent: float


class _Rank:
    """What one rank of the pool has packed, as CombinationSearch keeps it."""

    def __init__(self, costs: SearchCosts) -> None:
        self.n_packed = 0
        self._costs = costs
        self._rows = range(0)
        self._cached: set[int] = set()

    def run(self, rows: range, columns: range) -> float:
        """Return the seconds of a task."""
        costs = self._costs
        seconds = costs.task * len(rows) * len(columns) / costs.block**2
        if rows == columns:
            seconds /= 2
        if rows != self._rows:
            self._rows = rows
            self.n_packed += 1
            seconds += costs.rows
        if columns.start not in self._cached:
            self._cached.add(columns.start)
            self.n_packed += 1
            seconds += costs.columns
            if len(self._cached) > costs.cached_blocks:
                self._cached.remove(min(self._cached))
        return seconds


def pool_schedule(
    plan: PairPlan, paces: np.ndarray, request: float, costs: SearchCosts
) -> tuple[float, int, int, int]:
    """Return the seconds, the requests, the blocks packed, and the spans of tasks that ranks did.

    Ranks ask when a WorkerPool would.
    """
    n_ranks = len(paces)
    interval = pool.report_interval(n_ranks)
    dispatcher = Dispatcher([range(plan.n_tasks)], [1] * n_ranks, interval, in_stretches=True)
    ranks = [_Rank(costs) for _ in paces]
    requests = [(0.0, rank, 0.0, 0) for rank in range(n_ranks)]
    ends = np.zeros(n_ranks)
    root_is_free = 0.0
    n_requests = 0
    granted: list[list[range]] = [[] for _ in paces]
    while requests:
        asked, rank, rate, held = heapq.heappop(requests)
        root_is_free = max(root_is_free, asked) + request
        n_requests += 1
        if not (tasks := dispatcher.grant(rank, rate, held)):
            continue
        granted[rank].append(tasks)
        start = max(ends[rank], root_is_free + LATENCY)
        times = [paces[rank] * ranks[rank].run(*plan.blocks(task)) for task in tasks]
        ends[rank] = start + sum(times)
        held = int(rate > 0)  # until a task has ended, it asks only when it has none
        heapq.heappush(
            requests, (ends[rank] - held * times[-1], rank, len(tasks) / sum(times), held)
        )

    # Each rank's last report waits its turn too.
    for end in np.sort(ends):
        root_is_free = max(root_is_free, end) + request
    n_spans = sum(len(ranges.union(spans)) for spans in granted)
    return root_is_free, n_requests, sum(rank.n_packed for rank in ranks), n_spans


def ring_schedule(plan: Plan, paces: np.ndarray, task: float, block: int) -> tuple[float, int, int]:
    """Seconds, and the most steps and blocks read of any rank. The slowest sets a ring's pace."""
    tasks, most_rows = range(plan.n_tasks), int(RING_MEMORY / block - 6) // 2  # as ring.blocks_held
    grid, each = Grid.choose(len(paces), 1, plan.n_blocks, tasks), []
    for rank, pace in enumerate(paces):
        legs = list(grid.legs(rank, plan.n_blocks, most_rows, tasks, [tasks]))
        steps = (
            len(leg.steps) * max(pace * task * len(leg.rows), block / BYTES_A_SECOND)
            for leg in legs
        )
        reads = (2 * len(leg.rows) + (0 if leg.receives else len(leg.steps)) for leg in legs)
        each.append((sum(steps), sum(len(leg.steps) for leg in legs), sum(reads)))
    return tuple(map(max, zip(*each, strict=True)))


def saving(seconds: float, n_rows: float, costs: Costs) -> float:
    """What a rank's checkpoints add. They come at 2, 6 and 14 s, then every 20, and at the end."""
    n_saves = 1 + sum(seconds > moment for moment in (2, 6, 14)) + seconds // 20
    n_rewrites = 1 + math.log2(n_saves)  # of a record, as its rank merges its segments
    return n_saves * costs.checkpoint + n_rewrites * n_rows * costs.record


def n_files(n_rows: float) -> int:
    """That a rank leaves, having merged its small ones."""
    return 1 + int(math.log2(1 + n_rows / 2**16))


def collectives(n_ranks: int, n_calls: int, n_gathers: int, n_bytes: float, costs: Costs) -> float:
    """The seconds of some collective calls that broadcast n_bytes, and of the ranks' last beats."""
    depth = math.log2(n_ranks)
    waiting = depth * (n_calls * ROUND + n_bytes / BYTES_A_SECOND)
    return waiting + n_ranks * (n_gathers * costs.gathered + costs.request)


def _root_merge(n_runs: int, n_rows: float, costs: Costs) -> float:
    """The seconds for one rank to merge the best n_rows of some files, in two passes if need be."""
    n_passes = 1 + (n_runs > MAX_FAN_IN)
    n_spills = math.ceil(n_runs / MAX_FAN_IN) - 1
    opening = n_runs * costs.piece + n_spills * (costs.checkpoint + costs.merged_file)
    return opening + n_passes * n_rows * costs.record


def gathering(n_ranks: int, n_rows: float, n_spans: int, costs: Costs, n_ranges: int = 1) -> Steps:
    """The census of the segments, their merges, the writing of the table, and their removal."""
    files_each = n_files(n_rows / n_ranks)
    n_runs = n_ranks * files_each
    # Along a tree, the root's last join is of all the spans, the one before of half, and so on.
    census = files_each * costs.file + n_runs * costs.listed_file + 2 * n_spans * costs.span
    # The folder is listed for the ranks, and again for each kind of file that may be left.
    removal = files_each * costs.removal + n_rows / n_ranks * costs.removed_record
    removal += n_runs * costs.listed_file
    if n_rows * RECORD.itemsize <= MOST_HELD_BYTES:
        return {"census": census, "removal": removal}

    merging = 0.0
    while n_runs > (score_ranges.MAX_RUNS if n_ranges > 1 else MAX_FAN_IN):
        n_runs = math.ceil(n_runs / MAX_FAN_IN)
        merging += MAX_FAN_IN * costs.merged_file + n_rows / n_runs * costs.record
        merging += math.log2(n_ranks) * _MERGE_COLLECTIVES * ROUND
    if merging:  # the last round's files are shuffled among the ranks, so some rank gets two
        removal += 2 * (costs.removal + n_rows / n_runs * costs.removed_record)
    if n_ranges == 1:
        writing = n_runs * costs.merged_file + n_rows * (costs.record + costs.row)
    else:
        # The root reads one run for the boundaries, and then the ranks read all for the cuts.
        merging += (1 + math.ceil(n_runs / n_ranks)) * n_rows / n_runs * costs.cut_record
        merging += n_ranges * n_runs * costs.gathered / 2
        merging += _root_merge(n_runs, N_CLUMPED * n_runs / 2, costs)
        merging += _root_merge(n_runs, n_rows / n_ranges, costs)
        writing = n_rows / n_ranges * (costs.row + costs.copied_row)
        # A page at each seam goes to the root, which writes it.
        seams = n_ranges * chunks.MEMORY_PAGE_BYTES
        writing += seams * (2 / BYTES_A_SECOND + costs.copied_row / costs.row_bytes)
    return {"census": census, "merges": merging, "table": writing, "removal": removal}


def epistasis(
    shape: Shape, p_max: float, costs: Costs, search: SearchCosts, paces: np.ndarray
) -> Outcome:
    n_ranks = len(paces)
    plan = Scope.whole(2, shape.n_variants).plan(search.block)
    n_rows = plan.scope.n_tests * p_max
    seconds, n_requests, n_packed, n_spans = pool_schedule(plan, paces, costs.request, search)
    seconds += saving(seconds, n_rows / n_ranks, costs)

    size = shape.n_variants * shape.n_samples / 4
    n_clumped_variants = 2 * min(n_rows, N_CLUMPED)
    # Along a tree, gathered bytes take twice as long as from one rank.
    gathered_bytes = 2 * (shape.n_variants * _COUNT_BYTES + n_clumped_variants * _WORD_BYTES)
    shared_reading = size * search.byte + n_clumped_variants * search.scattered_variant
    n_calls = search.n_collectives, search.n_gathers
    rest = {
        "start and names": search.alone,
        "samples and hits": search.samples_and_hits,
        "shared reading": shared_reading / n_ranks + gathered_bytes / BYTES_A_SECOND,
        "collectives": collectives(n_ranks, *n_calls, search.broadcast_bytes, costs),
        "labels": search.labels,
    }
    n_ranges = score_ranges.how_many(int(n_rows), n_ranks)
    rest |= gathering(n_ranks, n_rows, n_spans, costs, n_ranges)

    messages = 2 * (n_requests / n_ranks + seconds / pool.report_interval(n_ranks))
    return Outcome(
        one_core=plan.scope.n_tests / search.block**2 * search.task,
        alone=search.alone + size * search.byte,
        tasks=seconds,
        rest=rest,
        messages=messages,
        files=n_files(n_rows / n_ranks),
        bytes_read=(size + n_packed * search.block * shape.n_samples / 4) / n_ranks,
        bytes_sent=200 * messages,
    )


def similarity(costs: Costs, ring: RingCosts, paces: np.ndarray) -> Outcome:
    n_ranks = len(paces)
    vector_bytes = Packing(np.dtype(np.uint32), N_FIELDS, n_planes=2).vector_bytes
    plan = Plan.for_shape(2, N_VECTORS, vector_bytes)
    size = N_VECTORS * N_FIELDS / 4
    one_core = plan.n_tests * ring.test
    block = plan.width * vector_bytes
    seconds, n_steps, n_read = ring_schedule(plan, paces, one_core / plan.n_tasks, block)
    seconds += saving(seconds, RING_ROWS / n_ranks, costs)
    rest = {
        "start and names": ring.alone,
        "checksums": size * ring.byte,  # which rank 0 takes alone, in less time than a count
        "shared reading": size * ring.byte / n_ranks,
        "collectives": collectives(n_ranks, ring.n_collectives, ring.n_gathers, 0, costs),
    }
    return Outcome(
        one_core=one_core,
        alone=ring.alone + size * ring.byte,
        tasks=seconds,
        rest=rest | gathering(n_ranks, RING_ROWS, n_steps * round(math.log2(n_ranks)), costs),
        messages=n_steps,
        files=n_files(RING_ROWS / n_ranks),
        bytes_read=size / n_ranks + n_read * size / plan.n_blocks,
        bytes_sent=n_steps * block,
    )


def _measured_search(shape: Shape, p_max: float, costs: Costs) -> Callable[[np.ndarray], Outcome]:
    search = SearchCosts.measure(shape, p_max)
    _show(search)
    return partial(epistasis, shape, p_max, costs, search)


def _measured_ring(costs: Costs) -> Callable[[np.ndarray], Outcome]:
    ring = RingCosts.measure()
    _show(ring)
    return partial(similarity, costs, ring)


RUNS = {
    "wienbrandt": partial(_measured_search, WIENBRANDT, 1e-8),
    "default-rows": partial(_measured_search, WIENBRANDT, 1e-4),
    "biobank": partial(_measured_search, BIOBANK, 1e-8),
    "ccc": _measured_ring,
}


def _show(costs: object) -> None:
    print(", ".join(f"{name} {value:.4g}" for name, value in vars(costs).items()), flush=True)


def project(run: Callable[[np.ndarray], Outcome]) -> None:
    """Print a row for each number of ranks, and where the time goes on 4,096."""
    print("| Ranks | Seconds | Efficiency | Of tasks | Messages | Files | Read | Sent |")
    profile: Steps = {}
    for n_ranks in RANKS:
        outcome = run(1 + np.random.default_rng(0).uniform(-SPREAD, SPREAD, n_ranks))
        total = outcome.tasks + sum(outcome.rest.values())
        ideal = outcome.one_core / n_ranks
        efficiency = (ideal + outcome.alone / n_ranks) / total
        print(
            f"| {n_ranks:,} | {total:,.1f} | {efficiency:.0%} | {ideal / outcome.tasks:.0%} "
            f"| {outcome.messages:,.0f} | {outcome.files} | {format_size(outcome.bytes_read)} "
            f"| {format_size(outcome.bytes_sent)} |"
        )
        if n_ranks == 4096:
            profile = {"scanning": ideal, "packing and tail": outcome.tasks - ideal} | outcome.rest
    print("On 4,096 ranks:", ", ".join(f"{name} {s:,.2f}" for name, s in profile.items() if s))


def main(names: list[str]) -> None:
    if unknown := set(names) - RUNS.keys():
        sys.exit(f"There is no run {unknown.pop()}. Choose from {', '.join(RUNS)}.")
    print(f"Measured on {processor_name()}, in seconds:")
    costs = Costs.measure()
    _show(costs)
    for name in names or RUNS:
        print(f"\n{name}, measured and then projected:")
        project(RUNS[name](costs))


if __name__ == "__main__":
    main(sys.argv[1:])
