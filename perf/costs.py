"""What each step of a large run costs on this machine, for perf.projection. All are in seconds."""

import math
import pickle
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcgen.analyses.epistasis import chunks, defaults
from hpcgen.analyses.epistasis.jobs import Searches
from hpcgen.analyses.epistasis.options import EpistasisOptions
from hpcgen.analyses.epistasis.selection import Selection
from hpcgen.data.dataset import Dataset
from hpcgen.data.phenotypes import Trait
from hpcgen.data.scan import RowScanner
from hpcgen.io import plink
from hpcgen.io.genotypes import Calls
from hpcgen.jobs import collect_records
from hpcgen.kernels import packing
from hpcgen.kernels.cpu.term_device import fastest_cpu
from hpcgen.methods.epistasis.interaction import record_type
from hpcgen.methods.epistasis.plans import Scope
from hpcgen.methods.epistasis.scoring import Limits
from hpcgen.options import parse_options
from hpcgen.run.budget import Budget
from hpcgen.runtime import records, score_ranges
from hpcgen.runtime.comm import Communicator, connect
from hpcgen.runtime.completed import CompletedTasks
from hpcgen.runtime.cutoff import Cutoff
from hpcgen.runtime.parts import PartsFolder
from hpcgen.runtime.pool import Pool, Report, TaskInputs
from hpcgen.runtime.progress import Progress
from hpcgen.runtime.score_ranges import ScoreRange
from hpcgen.runtime.segments import Segment
from hpcgen.runtime.stopping import Stopper
from perf import tracing
from perf.harness import CORES, WORK, hpcgen, on_one_core, seconds, simulated, summary

MEMORY = 2 * 2**30  # bytes of each rank
N_VECTORS, N_FIELDS = 28_000_000, 44_100  # CoMet's
N_CLUMPED = 10_000  # the default of --clump-top
RECORD = record_type(2, is_guarded=True)

_N_FILES = records.MAX_FAN_IN
_LONG_SEGMENT = 20_000  # records


class Shape(NamedTuple):
    n_variants: int
    n_samples: int


@dataclass(frozen=True)
class Costs:
    """What does not depend on the study."""

    request: float  # rank 0's, to answer one
    checkpoint: float  # to write a short segment
    removal: float  # of a short segment
    removed_record: float  # what each record adds to that
    file: float  # to open and check a segment
    merged_file: float  # to take one into a merge
    piece: float  # to take a range's piece of one into a merge
    record: float  # to merge
    cut_record: float  # to find the ranges' cuts
    listed_file: float  # for each segment of the census: to list, send and join it
    span: float  # to send a range of finished tasks, and join it to others
    gathered: float  # to send one rank's small value
    row: float  # to write
    copied_row: float  # from a chunk into the table
    row_bytes: float

    @classmethod
    def measure(cls) -> "Costs":
        WORK.mkdir(exist_ok=True)
        return cls(request=_request(), **_files(), **_messages(), **_rows())


@dataclass(frozen=True)
class SearchCosts:
    """Of the default test of epistasis, in one study at one --p-max."""

    block: int  # variants, as Searches.choose_block gives it
    cached_blocks: int  # of columns, that a rank has room for
    task: float  # once its blocks are packed
    rows: float  # to read, check and pack a block as rows
    columns: float
    byte: float  # to read, check and count, in the pass over the calls
    scattered_variant: float  # to read one alone, with the check of its page
    alone: float  # a whole command with all the names, but few samples and no task
    samples_and_hits: float  # what the real samples and the best rows add to that on rank 0
    labels: float  # to print those of all variants, if the table is long
    n_collectives: int
    n_gathers: int  # those of the collectives that carry a value for each rank
    broadcast_bytes: int

    @classmethod
    def measure(cls, shape: Shape, p_max: float) -> "SearchCosts":
        block = _searches(_study(2, shape.n_samples), shape.n_variants, p_max).choose_block()
        study = _study(2 * block, shape.n_samples)
        n_rows = math.comb(shape.n_variants, 2) * p_max
        return cls(
            block,
            **_tasks(study, block, p_max),
            **_reading(study),
            **_root_steps(shape, study, block, n_rows),
        )


@dataclass(frozen=True)
class RingCosts:
    """Of CCC."""

    test: float  # a pair of CoMet's vectors
    byte: float  # as in SearchCosts
    alone: float
    n_collectives: int
    n_gathers: int

    @classmethod
    def measure(cls) -> "RingCosts":
        study = simulated(6000, N_FIELDS, 0.01)
        command = "similarity", "--bfile", study, "--metric", "ccc"
        on_one_core(hpcgen(*command, "--restart", "--out", "ring"))
        facts = summary("ring")
        np.full((N_VECTORS, 1), 0b11010000, np.uint8).tofile(WORK / "comet.bin")
        short = "--comet", "comet.bin", "--shape", f"{N_VECTORS},4", "--metric", "ccc"
        calls = _traced("similarity", "--bfile", simulated(100, 1000), "--metric", "ccc")
        return cls(
            facts["seconds"]["compute"] / facts["n_tests"],
            _reading(study)["byte"],
            _alone("similarity", *short, n_rounds=1),
            len(calls),
            _n_gathers(calls),
        )


def _timed(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def _best(step: Callable[[], object], n_rounds: int = 5) -> float:
    return min(_timed(step) for _ in range(n_rounds))


def _request() -> float:
    command = [*map(str, hpcgen(ranks=2)[:3]), sys.executable, "-m", "perf.costs"]
    return float(subprocess.check_output(command))


def _serve_requests(n_requests: int = 200, n_bursts: int = 20) -> None:
    """Rank 1 stands for many, whose requests queue up. Rank 0's time includes its idle looks."""
    comm = connect()
    supply = TaskInputs()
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


def _files() -> dict[str, float]:
    def best_of_three(n_records: int) -> dict[str, float]:
        rounds = [_handle_segments(n_records) for _ in range(3)]
        return {step: min(times[step] for times in rounds) / _N_FILES for step in rounds[0]}

    short = best_of_three(2)
    long = best_of_three(_LONG_SEGMENT)
    return {
        "checkpoint": short["write"],
        "removal": short["remove"],
        "removed_record": max(0, long["remove"] - short["remove"]) / _LONG_SEGMENT,
        "file": short["find"],
        "merged_file": short["merge"],
        "piece": long["piece"],
        "record": long["merge"] / _LONG_SEGMENT,
        "cut_record": long["cut"] / _LONG_SEGMENT,
    }


def _handle_segments(n_records: int) -> dict[str, float]:
    """Return the time of each step in the life of _N_FILES segments."""
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        parts = PartsFolder.open(Path(folder), {}, {}, False)
        hits = np.zeros(n_records, RECORD)

        def write() -> None:
            for rank in range(_N_FILES):
                hits["score"] = np.sort(np.random.random(n_records))[::-1]
                hits["index"] = rank
                Segment.write(parts, rank, [hits], [range(rank, rank + 1)], Counter(), 0)

        find = partial(CompletedTasks.find, Communicator(), parts, False)
        times = {"write": _timed(write), "find": _timed(find)}
        runs = find().runs
        sorter = records.ExternalSorter(parts.path, 2**20, None)
        merged: list[records.StoredRun] = []
        times["merge"] = _timed(lambda: merged.append(sorter.joined(runs, bool)))
        merged[0].path.unlink()

        n_wanted = _N_FILES * n_records
        boundaries = score_ranges.boundaries(runs, n_wanted, 1000)
        cuts: list[np.ndarray] = []
        times["cut"] = _timed(
            lambda: cuts.extend(score_ranges.cuts(run, boundaries) for run in runs)
        )
        second = ScoreRange.between(runs, cuts, n_wanted)[1]
        times["piece"] = _timed(lambda: list(second.records(parts.path, 2**20)))
        return times | {"remove": _timed(parts.remove)}


def _sent(value: object) -> object:
    return pickle.loads(pickle.dumps(value, 5))


def _messages(n_ranks: int = 4096) -> dict[str, float]:
    halves = [
        CompletedTasks(tasks=[range(9 * i + k, 9 * i + k + 1) for i in range(10**4)])
        for k in (0, 1)
    ]
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        parts = PartsFolder(Path(folder), {}, {})
        paths = [parts.path / f"rank{rank}-0123456789ab.h5" for rank in range(n_ranks)]
        for path in paths:
            path.touch()
        census = CompletedTasks([records.StoredRun(path, 2) for path in paths])
        listing = _best(lambda: (_sent(parts.segment_names()), _sent(census)))
    # The stopwatch's is among the largest values that are gathered.
    values = [dict.fromkeys("abcde", float(rank)) for rank in range(n_ranks)]
    return {
        "listed_file": listing / n_ranks,
        "span": _best(lambda: halves[0].joined(_sent(halves[1]))) / 2e4,
        "gathered": _best(lambda: _sent(values)) / n_ranks,
    }


def _rows() -> dict[str, float]:
    given = "--bfile", simulated(1000, 64), "--p-max", 1, "--restart", "--out", "rows"
    on_one_core(hpcgen("epistasis", *given))
    n_rows = summary("rows")["n_results"]
    path = WORK / "rows.tsv"
    chunk = chunks.TableChunk(path, n_rows, path.stat().st_size)
    copying = _timed(lambda: chunks.join(Communicator(), WORK, b"", [chunk], bool))
    chunks.remove_all(WORK)
    return {
        "row": summary("rows")["seconds"]["write"] / n_rows,
        "copied_row": copying / n_rows,
        "row_bytes": chunk.n_bytes / n_rows,
    }


def _study(n_variants: int, n_samples: int) -> str:
    """Return the prefix of a study with no interaction, which is made if it is not there."""
    name = f"null_{n_variants}_{n_samples}"
    if not (WORK / f"{name}.bed").exists():
        sizes = "--variants", n_variants, "--samples", n_samples, "--effect", 0
        on_one_core(hpcgen("simulate", "genotypes", *sizes, "--out", name))
    return name


def _searches(study: str, n_variants: int, p_max: float) -> Searches:
    """Return what the command would make for a study, if that had so many variants."""
    genotypes = plink.read(WORK / study)
    n_samples = len(genotypes.samples)
    indices = np.arange(n_variants, dtype=np.int32)
    dataset = Dataset(genotypes.calls, indices, np.arange(n_samples), 0.0)
    is_case = genotypes.samples.phenotype == "2"
    trait = Trait(is_case.astype(float), True, np.full((n_samples, 1), n_samples**-0.5))
    options = defaults.with_defaults(parse_options(EpistasisOptions, {"p_max": p_max}), trait)
    scope = Scope.whole(2, n_variants)
    selection = Selection(scope, indices, None, Limits(), scope.n_tests)
    return Searches(dataset, trait, None, options, selection, fastest_cpu(2, n_variants, 0.0))


def _unchecked(calls: Calls) -> Calls:
    """Return calls as a rank gets them: with all the checksums, and no page checked yet."""
    calls.take_checksums(np.array([0]), np.array([calls.n_rows]), bool)
    return _sent(calls)


def _tasks(study: str, block: int, p_max: float) -> dict[str, float]:
    searches = _searches(study, 2 * block, p_max)
    plan = searches.selection.scope.plan(block)
    workspace = searches.divide_memory(plan, Budget(MEMORY, 1, searches.device), 0)
    assert workspace.slab == block, "the model knows no slabs"
    job = searches.search(plan, workspace)
    classes = searches.trait.classes(searches.dataset)

    def load(indices: np.ndarray) -> packing.Block:
        dataset = replace(searches.dataset, calls=_unchecked(searches.dataset.calls))
        return packing.pack(dataset.rows(indices), classes)

    first, second = np.split(np.arange(2 * block), 2)
    return {
        "cached_blocks": workspace.cache_bytes // job.scorer.columns(load, second).nbytes,
        "task": _best(lambda: collect_records(job, 1, searches.least_score)),
        "rows": _best(lambda: job.scorer.rows(load, first[:, None], first)),
        "columns": _best(lambda: job.scorer.columns(load, second)),
    }


def _reading(study: str) -> dict[str, float]:
    def count() -> float:
        calls = plink.read(WORK / study).calls
        arguments = calls, np.arange(calls.n_rows), np.ones(calls.n_samples, bool), lambda *_: None
        scanner = RowScanner(Communicator(), Stopper(None), 1, memory=2**31)
        return _timed(lambda: scanner.genotype_counts(*arguments)) / calls.n_rows / calls.row_bytes

    calls = plink.read(WORK / study).calls
    scattered = np.arange(0, calls.n_rows, calls.page_rows)
    return {
        "byte": min(count() for _ in range(2)),
        "scattered_variant": _best(lambda: _unchecked(calls).read(scattered), 3) / len(scattered),
    }


def _root_steps(shape: Shape, study: str, block: int, n_rows: float) -> dict[str, float]:
    """Return what real runs of two ranks show of rank 0's steps and of the collective calls.

    No run here can have both all the names and all the samples, so there is one with each.
    """
    names = "epistasis", "--bfile", _study(shape.n_variants, 64)
    alone = _alone(*names, "--p-max", 1e-8)
    without_tasks = _traced(*names, "--p-max", 1e-8, *_NO_TASK)

    # This run has the real samples, and as many rows as will be clumped. Its steps are set against
    # those of a run that has next to none of either, since `alone` has their fixed costs already.
    few_hits = "--bfile", _study(8, 64), "--p-max", 1e-8, *_NO_TASK
    all_hits = "--bfile", study, "--p-max", min(n_rows, N_CLUMPED) / math.comb(2 * block, 2)
    least = _serial_seconds([_traced("epistasis", *few_hits) for _ in range(3)])
    traces = [_traced("epistasis", *all_hits) for _ in range(3)]
    calls = traces[0]
    broadcast_bytes = sum(call.n_bytes for call in (*without_tasks, *calls))

    labels = 0.0
    if score_ranges.how_many(int(n_rows), 2) > 1:
        # One variant with all the others gives a table that is long enough to be shared.
        with (WORK / f"{names[-1]}.bim").open() as variants:
            (WORK / "one").write_text(variants.readline().split()[1])
        calls = _traced(*names, "--set1", "one", "--p-max", 1, "--clump-top", 1)
        labels = sum(call.seconds_before for call in calls if call.caller == "Output.prepare")
        broadcast_bytes += max(call.n_bytes for call in calls)
    return {
        "alone": alone,
        "samples_and_hits": _serial_seconds(traces) - least,
        "labels": labels,
        "n_collectives": len(calls),
        "n_gathers": _n_gathers(calls),
        "broadcast_bytes": broadcast_bytes,
    }


def _serial_seconds(traces: list[list[tracing.Call]]) -> float:
    """Return rank 0's time between its calls, at the best of some like runs for each.

    That leaves out the imports, and the steps that ranks share, which the projection adds itself.
    """
    shared = {
        ("any", "Checkpoint._run"),  # which ends the tasks
        ("reduce", "RowScanner.genotype_counts"),
        ("reduce", "Output.prepare"),
    }
    callers = [call.caller for call in traces[0]]
    return sum(
        min(call.seconds_before for call in calls)
        for calls in list(zip(*traces, strict=True))[callers.index("RunContext.claim") :]
        if (calls[0].name, calls[0].caller) not in shared
    )


def _n_gathers(calls: list[tracing.Call]) -> int:
    return sum(call.name in ("reduce", "scatter") for call in calls)


_NO_TASK = "--phase", f"2/{2**31 - 1}"
_ONE_THREAD = "--threads", 1, "--device", "cpu", "--restart", "--out", "alone"


def _traced(*command: object) -> list[tracing.Call]:
    """Return the collective calls of a run of two ranks."""
    trace = WORK / "trace.json"
    program = *hpcgen(ranks=2)[:3], sys.executable, "-m", "perf.tracing", trace
    project = str(Path(__file__).parents[1])
    seconds(([*program, *command, *_ONE_THREAD, "--quiet"], CORES[:2]), PYTHONPATH=project)
    return tracing.read(trace)


def _alone(*command: object, n_rounds: int = 4) -> float:
    """Return the wall time of a run of two ranks, as a phase that has no task."""
    launch = hpcgen(*command, *_NO_TASK, *_ONE_THREAD, ranks=2)
    return min(seconds((launch, CORES[:2])) for _ in range(n_rounds))


if __name__ == "__main__":
    _serve_requests()
