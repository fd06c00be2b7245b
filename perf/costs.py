"""What each step of a large run costs on this machine, for perf.projection."""

import math
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from hpcgen import storage
from hpcgen.analyses.epistasis.table import TableChunk
from hpcgen.jobs import collect_records
from hpcgen.kernels import packing
from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.methods.epistasis import scores
from hpcgen.methods.epistasis.interaction import Setup, record_type
from hpcgen.methods.epistasis.plans import LARGEST_BLOCK, Scope
from hpcgen.methods.epistasis.scoring import Scorer
from hpcgen.methods.epistasis.search import CombinationSearch
from hpcgen.runtime import records
from hpcgen.runtime.comm import Communicator, connect
from hpcgen.runtime.completed import CompletedTasks
from hpcgen.runtime.cutoff import Cutoff
from hpcgen.runtime.parts import PartsFolder
from hpcgen.runtime.pool import Pool, Report, TaskInputs
from hpcgen.runtime.progress import Progress
from hpcgen.runtime.score_ranges import ScoreRange
from hpcgen.runtime.segments import Segment
from hpcgen.runtime.stopping import Stopper
from perf.harness import CORES, WORK, hpcgen, on_one_core, seconds, simulated, summary

N_VARIANTS, N_SAMPLES, P_MAX = 1_245_184, 16_208, 1e-8  # Wienbrandt et al.'s largest study
N_VECTORS, N_FIELDS = 28_000_000, 44_100  # CoMet's


@dataclass(frozen=True)
class Costs:
    """In seconds."""

    request: float  # rank 0's, to answer one
    checkpoint: float  # to write a small segment
    removal: float  # of a file
    file: float  # to open and check a segment
    merged_file: float  # to take one into a merge
    cut_file: float  # to find a portion's records in one, and take them into a merge
    record: float  # to merge
    span: float  # to join a range of finished tasks to others
    row: float  # to write
    copied_row: float  # from another rank's piece
    labels: float  # to print those of all variants, for a long table
    byte: float  # to read and count, in the pass over the calls
    pair_task: float  # of epistasis, once its blocks are packed
    packing: float  # of its rows and its columns
    pair_root: float  # what rank 0 does alone in that run
    ring_test: float  # a pair of CoMet's vectors
    ring_root: float

    @classmethod
    def measure(cls) -> "Costs":
        WORK.mkdir(exist_ok=True)
        return cls(_request(), *_files(), *_tables(), *_epistasis(), *_similarity())


def _timed(step) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def _request() -> float:
    launcher = hpcgen(ranks=2)[:3]
    return float(subprocess.check_output([*map(str, launcher), sys.executable, "-m", "perf.costs"]))


def _serve_requests(n_requests: int = 200, n_bursts: int = 20) -> None:
    """Rank 1 stands for many, whose requests queue up. Rank 0's time includes its idle looks."""
    comm, supply = connect(), TaskInputs()
    supply.longest = 1
    if comm.is_root:
        pool = Pool(comm, 1, Stopper(None), Cutoff(0), Progress("", math.inf, True), supply)
        start = time.thread_time()
        pool.run([range(n_requests * n_bursts)], lambda _: time.sleep(0.5) or 0)
        print((time.thread_time() - start) / n_requests / n_bursts)
        return
    comm.gather(1)
    for _ in range(n_bursts):
        for _ in range(n_requests):
            comm.send(Report(1, 1e6, 1, True, False, False, 0.0), 0)
        n_answers = 0
        while n_answers < n_requests:
            n_answers += bool(comm.poll())
    comm.send(Report(0, 1e6, 0, False, False, True, 0.0), 0)


def _files() -> tuple[float, ...]:
    def handling(n_records: int, n_files: int = 32) -> list[float]:
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            parts, hits = (
                PartsFolder.open(Path(folder), {}, {}, False),
                np.zeros(n_records, record_type(2)),
            )

            def write() -> None:
                for rank in range(n_files):
                    hits["score"], hits["index"] = np.sort(np.random.random(n_records))[::-1], rank
                    tasks = [range(rank, rank + 1)]
                    Segment.write(parts, rank, [hits], tasks, Counter(), 0)

            take, spool = (
                partial(CompletedTasks.find, Communicator(), parts, False),
                records.ExternalSorter(parts.path, 2**20, None),
            )
            times = [_timed(write), _timed(take), _timed(partial(spool.joined, take().runs, bool))]
            portion = ScoreRange(take().runs, None, 1, 1000)
            times.append(_timed(partial(list, portion.records(parts.path, 2**20))))
            times.insert(1, _timed(parts.remove))
            return [total / n_files for total in times]

    few, many = handling(2), handling(30_000)
    halves = [
        CompletedTasks(tasks=[range(9 * i + k, 9 * i + k + 1) for i in range(10**5)])
        for k in (0, 1)
    ]
    return (
        *few[:-1],
        many[-1],
        many[-2] / 30_000,
        _timed(partial(CompletedTasks.joined, *halves)) / 2e5,
    )


def _tables() -> tuple[float, float, float]:
    def writing(study: str, *options: object) -> tuple[float, int]:
        given = "--bfile", study, "--p-max", 1, *options, "--restart", "--out", "rows"
        on_one_core(hpcgen("epistasis", *given))
        return summary("rows")["seconds"]["write"], summary("rows")["n_results"]

    def copy() -> None:
        with storage.publishing(WORK / "copy") as draft, draft.open("wb") as file:
            TableChunk(table, n_rows, table.stat().st_size).move_to(file)

    (total, n_rows), table = writing(simulated(2000, 64)), WORK / "rows.tsv"
    row, copied_row, study = total / n_rows, _timed(copy) / n_rows, simulated(N_VARIANTS, 64)
    with (WORK / f"{study}.bim").open() as variants:
        (WORK / "one").write_text(variants.readline().split()[1])
    total, n_rows = writing(study, "--set1", "one")
    return row, copied_row, total - n_rows * row


def _epistasis() -> tuple[float, ...]:
    path, n_variants = WORK / f"{simulated(2 * LARGEST_BLOCK, N_SAMPLES)}.bed", 2 * LARGEST_BLOCK
    bed = np.fromfile(path, np.uint8, offset=3).reshape(n_variants, -1)
    classes, test = (
        packing.Classes.from_labels(np.arange(N_SAMPLES) % 2),
        scores.find("logistic")(Setup(2, N_SAMPLES)),
    )

    def load(places: np.ndarray) -> packing.Block:
        return packing.pack(bed[places], classes)

    def prepare() -> None:
        rows = places[:LARGEST_BLOCK]
        scorer.rows(load, rows[:, None], rows)
        scorer.columns(load, places[LARGEST_BLOCK:])

    def search() -> None:
        collect_records(job, 1, test.cutoff(P_MAX))

    plan, places = Scope.whole(2, n_variants).plan(LARGEST_BLOCK), np.arange(n_variants)
    scorer = Scorer(test, CpuDevice())
    job = CombinationSearch(plan, load, places, scorer, LARGEST_BLOCK, 2**32)
    task, preparing = (min(_timed(step) for _ in range(5)) for step in (search, prepare))
    reading = _timed(
        lambda: packing.count_calls(
            np.fromfile(path, np.uint8, offset=3).reshape(bed.shape), classes
        )
    )
    names = "--bfile", simulated(N_VARIANTS, 64), "--p-max", P_MAX
    return reading / bed.size, task, preparing + reading, _alone("epistasis", *names)


def _similarity() -> tuple[float, float]:
    given = "--bfile", simulated(6000, N_FIELDS, 0.01), "--metric", "ccc", "--restart"
    on_one_core(hpcgen("similarity", *given, "--out", "ring"))
    facts = summary("ring")
    np.full((N_VECTORS, 1), 0b11010000, np.uint8).tofile(WORK / "comet.bin")
    short = "--comet", "comet.bin", "--shape", f"{N_VECTORS},4", "--metric", "ccc"
    return facts["seconds"]["compute"] / facts["n_tests"], _alone("similarity", *short)


def _alone(*command: object) -> float:
    """A run of two ranks on as many names, with few samples, and a phase that has no task."""
    options = "--phase", f"2/{2**31 - 1}", "--threads", 1, "--restart", "--out", "alone"
    return min(seconds((hpcgen(*command, *options, ranks=2), CORES[:2])) for _ in range(2))


if __name__ == "__main__":
    _serve_requests()
