"""A PROJECTION of two large runs to 10,000 ranks of one core: python -m perf.projection

The real plans, dispatcher and grid are driven by the costs that perf.costs measures here. The
network and the file system are assumed, not measured: see the constants. Starting MPI and Python is
taken to be as quick as on two ranks here, which on a real cluster it will not be.
"""

import heapq
import math
from functools import partial
from typing import NamedTuple

import numpy as np

from hpcgen.methods.epistasis.plans import LARGEST_BLOCK, PairPlan, Scope
from hpcgen.methods.similarity.blocks import Packing
from hpcgen.methods.similarity.plans import Plan
from hpcgen.runtime import pool, score_ranges
from hpcgen.runtime.dispatch import Dispatcher
from hpcgen.runtime.grid import Grid
from hpcgen.runtime.records import MAX_FAN_IN
from hpcgen.units import format_size
from perf.costs import N_FIELDS, N_SAMPLES, N_VARIANTS, N_VECTORS, P_MAX, Costs
from perf.harness import processor_name

RANKS = 64, 512, 4096, 10_000
SPREAD = 0.03  # ranks are up to so much faster or slower than this machine
LATENCY = 0.003  # of a request and its answer, which is mostly the two ranks' naps
N_COLLECTIVES, ROUND = 55, 0.002  # in a run; each takes a round for each doubling of the ranks
BYTES_A_SECOND = 1e9  # between two ranks. The file system keeps up with all ranks
LABEL_BYTES = 50  # of a variant, which rank 0 sends to all ranks if they share the writing
RING_MEMORY = 0.75 * 2 * 2**30  # for blocks, of a --memory of 2G
RING_ROWS = 10**7  # that pass the threshold


class Outcome(NamedTuple):
    one_core: float  # seconds of the tasks
    alone: float  # of rank 0's own steps, and of the pass over the calls on one core
    tasks: float  # seconds until the last has ended
    rest: float  # of everything else
    messages: float  # for each rank
    files: int
    bytes_read: float
    bytes_sent: float


def pool_schedule(plan: PairPlan, paces: np.ndarray, costs: Costs) -> tuple[float, int, int]:
    """Seconds, requests and blocks packed. Ranks ask when a WorkerPool would."""
    n_ranks = len(paces)
    dispatcher = Dispatcher([range(plan.n_tasks)], [1] * n_ranks, pool.report_interval(n_ranks))
    requests = [(0.0, rank, 0.0, 0) for rank in range(n_ranks)]
    ends, last_rows = np.zeros(n_ranks), [None] * n_ranks
    root_is_free, n_requests, n_packed = 0.0, 0, 0
    while requests:
        asked, rank, rate, held = heapq.heappop(requests)
        root_is_free, n_requests = max(root_is_free, asked) + costs.request, n_requests + 1
        if not (tasks := dispatcher.grant(rank, rate, held)):
            continue
        start = ends[rank] = max(ends[rank], root_is_free + LATENCY)
        for task in tasks:
            rows, columns = plan.blocks(task)
            n_new, last_rows[rank] = 1 + (rows != last_rows[rank]), rows
            last = paces[rank] * (
                costs.pair_task / (1 + (rows == columns)) + costs.packing * n_new / 2
            )
            ends[rank], n_packed = ends[rank] + last, n_packed + n_new
        held = int(rate > 0)  # until a task has ended, it asks only when it has none
        heapq.heappush(
            requests, (ends[rank] - held * last, rank, len(tasks) / (ends[rank] - start), held)
        )
    return max(ends.max(), root_is_free), n_requests, n_packed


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


def saving(seconds: float, costs: Costs) -> float:
    """What a rank's checkpoints add. They come at 2, 6 and 14 s, then every 20, and at the end."""
    return (1 + sum(seconds > moment for moment in (2, 6, 14)) + seconds // 20) * costs.checkpoint


def n_files(n_rows: float) -> int:
    """That a rank leaves, having merged its small ones."""
    return 1 + int(math.log2(1 + n_rows / 2**16))


def gathering(
    n_ranks: int, n_rows: float, n_spans: int, costs: Costs, n_portions: int = 1
) -> float:
    """The census, the merges, the writing, and the run's collectives."""
    depth, n_runs = math.log2(n_ranks), n_ranks * n_files(n_rows / n_ranks)
    seconds = (
        costs.file
        + n_runs * costs.removal
        + depth * (2 * n_spans * costs.span + N_COLLECTIVES * ROUND)
    )
    while n_runs > (score_ranges.MAX_RUNS if n_portions > 1 else MAX_FAN_IN):
        n_runs = math.ceil(n_runs / MAX_FAN_IN)
        seconds += MAX_FAN_IN * costs.merged_file + n_rows / n_runs * costs.record
    each_row = (1 + (n_runs > MAX_FAN_IN)) * costs.record + costs.row
    seconds += n_runs * costs.merged_file + n_rows / n_portions * each_row
    if n_portions > 1:
        seconds += costs.labels + depth * N_VARIANTS * LABEL_BYTES / BYTES_A_SECOND
        seconds += n_runs * costs.cut_file + n_rows * costs.copied_row
    return seconds


def epistasis(paces: np.ndarray, costs: Costs, p_max: float = P_MAX) -> Outcome:
    plan, n_ranks = Scope.whole(2, N_VARIANTS).plan(LARGEST_BLOCK), len(paces)
    seconds, n_requests, n_packed = pool_schedule(plan, paces, costs)
    seconds += saving(seconds, costs)
    size, n_tests = N_VARIANTS * N_SAMPLES / 4, plan.scope.n_tests
    rest = costs.pair_root + size * costs.byte / n_ranks
    n_rows, n_spans = n_tests * p_max, n_requests // round(math.log2(n_ranks))
    rest += gathering(n_ranks, n_rows, n_spans, costs, score_ranges.how_many(int(n_rows), n_ranks))
    read = (size + n_packed * LARGEST_BLOCK * N_SAMPLES / 4) / n_ranks
    one_core = n_tests / LARGEST_BLOCK**2 * costs.pair_task
    messages = 2 * (n_requests / n_ranks + seconds / pool.report_interval(n_ranks))
    return Outcome(
        one_core,
        costs.pair_root + size * costs.byte,
        seconds,
        rest,
        messages,
        n_files(n_rows / n_ranks),
        read,
        200 * messages,
    )


def similarity(paces: np.ndarray, costs: Costs) -> Outcome:
    vector_bytes = Packing(np.dtype(np.uint32), N_FIELDS, n_planes=2).vector_bytes
    plan, size = Plan.for_shape(2, N_VECTORS, vector_bytes), N_VECTORS * N_FIELDS / 4
    one_core, block = plan.n_tests * costs.ring_test, plan.width * vector_bytes
    seconds, n_steps, n_read = ring_schedule(plan, paces, one_core / plan.n_tasks, block)
    seconds += saving(seconds, costs)
    rest = (
        costs.ring_root
        + size * costs.byte / len(paces)
        + gathering(len(paces), RING_ROWS, n_steps, costs)
    )
    read = size / len(paces) + n_read * size / plan.n_blocks
    return Outcome(
        one_core,
        costs.ring_root + size * costs.byte,
        seconds,
        rest,
        n_steps,
        n_files(RING_ROWS / len(paces)),
        read,
        n_steps * block,
    )


def main() -> None:
    costs = Costs.measure()
    print(f"Measured on {processor_name()}, in seconds:")
    print(", ".join(f"{name} {value:.3g}" for name, value in vars(costs).items()))
    print(
        "\nProjected:\n"
        "| Run | Ranks | Seconds | Efficiency | Of tasks | Messages | Files | Read | Sent |"
    )
    runs = {
        "Epistasis, P ≤ 1e-8": epistasis,
        "P ≤ 1e-4": partial(epistasis, p_max=1e-4),
        "CCC": similarity,
    }
    for name, run in runs.items():
        for n_ranks in RANKS:
            outcome = run(1 + np.random.default_rng(0).uniform(-SPREAD, SPREAD, n_ranks), costs)
            total = outcome.tasks + outcome.rest
            shares = (
                (outcome.one_core + outcome.alone) / n_ranks / total,
                outcome.one_core / n_ranks / outcome.tasks,
            )
            cells = [name, f"{n_ranks:,}", f"{total:,.0f}", *map("{:.0%}".format, shares)]
            cells += [
                f"{outcome.messages:,.0f}",
                str(outcome.files),
                *(format_size(n) for n in outcome[-2:]),
            ]
            print("| " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
