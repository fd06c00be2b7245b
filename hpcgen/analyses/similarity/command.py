"""hpcgen similarity: PS, CCC or DUO of every pair or triple of vectors."""

import math
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from hpcgen.analyses import devices
from hpcgen.analyses.options import DEFAULT_TOP, Comparison, Launch, RunOptions, StudyInput
from hpcgen.analyses.session import Forecast, Session
from hpcgen.analyses.similarity import ring_budget
from hpcgen.analyses.similarity.input import Vectors, load_vectors
from hpcgen.analyses.similarity.root import SUFFIXES, Root
from hpcgen.errors import UsageError
from hpcgen.io import formats
from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.kernels.vectors import multiplier_of
from hpcgen.methods.similarity import self_test
from hpcgen.methods.similarity.blocks import Packing
from hpcgen.methods.similarity.metrics import Allelic, Metric, Proportional
from hpcgen.methods.similarity.plans import Plan
from hpcgen.methods.similarity.search import TupleSearch
from hpcgen.runtime.ring import Ring
from hpcgen.runtime.search import Phase, Search
from hpcgen.runtime.selection import Cutoff

_MULTIPLIERS, _PARAMETER = {"ccc": 9 / 2, "duo": 4.0}, 2 / 3


def similarity(
    launch: Launch, given: StudyInput, request: Comparison, options: RunOptions
) -> Forecast | None:
    """Search and write the results. A dry run instead returns its forecast, on the root."""
    comm, session, source = launch.comm, Session(launch, options), given.genotypes
    _check(request, source.format, comm.size)
    request = _with_defaults(request)
    with session.claim(SUFFIXES, [*formats.files(source.format, source.path), *given.tables]):
        node, n_cores, memory = session.resources()
        devices.check_wanted(comm, node, options.device)
        with session.timing("read"):
            vectors, catalogue = load_vectors(session, given, request, n_cores)

        metric, packing = _metric(request, vectors), _packing(request, vectors)
        outcome = partial(self_test.outcome, metric=metric, packing=packing)
        device = devices.choose(comm, node, options.device, outcome, CpuDevice())
        plan = Plan.for_shape(request.way, len(vectors.kept), packing.vector_bytes)
        whole = TupleSearch(
            plan,
            vectors,
            packing,
            metric,
            multiplier_of(device),
            request.histogram,
            not request.no_prune,
        )
        room = memory - 2 * vectors.kept.nbytes - (catalogue.do(lambda own: own.nbytes) or 0)
        fit = partial(ring_budget.divide, comm, device, n_cores, memory, room, request)
        job, share = fit(whole)
        crews = comm.gather(devices.RankResources(device.name, device.model, share.n_threads))
        root = catalogue.derive(lambda own: Root(session, own, request, whole, crews))
        root.do(Root.describe, share, device.n_threads(n_cores), memory)
        if options.dry_run:
            speeds = comm.gather(comm.everywhere(partial(_speed, job, share.n_threads)))
            return root.do(Root.forecast, share, speeds, memory)

        parts = root.share(Root.open_parts)
        if parts.layout["n_blocks"] != plan.n_blocks:
            job, share = fit(replace(whole, plan=replace(plan, n_blocks=parts.layout["n_blocks"])))
        ring, phase = Ring(job, share.grid, share.most_rows), request.phase
        search = Search(
            comm,
            parts,
            job,
            Cutoff(-math.inf, request.top),
            share.n_threads,
            share.record_bytes,
            session.stopper,
            options.quiet,
            ring,
            Phase(job.plan.phase(*phase), max(1, job.n_tests // phase[1])) if phase else None,
        )
        with session.timing("compute"):
            search.run()
        session.gather_times()
        root.do(Root.publish, search, share, comm.gather(ring.waiting_share))
    return None


def _check(request: Comparison, input_format: str, n_ranks: int) -> None:
    thresholds, metric = request.threshold, request.metric
    for name, metrics in ("multiplier", "ccc duo"), ("parameter", "ccc duo"), ("quantile", "duo"):
        if getattr(request, name) is not None and metric not in metrics.split():
            raise UsageError(f"--{name} does not apply to --metric {metric}. Leave it out.")
    if len(thresholds) > 1 and metric == "ps":
        raise UsageError("--metric ps has one value for a tuple, and so takes one --threshold.")
    if len(thresholds) not in (0, 1, request.way + 2):
        names = "LL,LH,HH,LLHH" if request.way == 2 else "LLL,LLH,LHH,HHH,LLLHHH"
        raise UsageError(f"With --way {request.way}, --threshold is one number or a list {names}.")
    if thresholds and min(thresholds) < 0 <= max(thresholds):
        raise UsageError(
            "The thresholds must be all at least 0, or all negative to keep everything."
        )
    if (input_format == "comet") != bool(request.shape):
        raise UsageError(
            "--comet and --shape go together, as in --comet genes.bin --shape 5000,300."
        )
    if request.shape and request.quantile is not None:
        raise UsageError("CoMet's DUO input is already high and low. Leave out --quantile.")
    if request.no_prune and request.way == 2:
        raise UsageError("--no-prune applies to --way 3, since no pair is ever skipped.")
    if request.grid and math.prod(request.grid) != n_ranks:
        raise UsageError(
            f"--grid {','.join(map(str, request.grid))} is for {math.prod(request.grid):,} ranks, "
            f"and {n_ranks:,} were started. Change either, or leave out --grid."
        )


def _with_defaults(request: Comparison) -> Comparison:
    is_ps = request.metric == "ps"
    return replace(
        request,
        top=request.top or (None if request.threshold else DEFAULT_TOP),
        precision=request.precision or ("single" if is_ps else "double"),
        multiplier=request.multiplier or _MULTIPLIERS.get(request.metric),
        parameter=_PARAMETER if request.parameter is None and not is_ps else request.parameter,
    )


def _metric(request: Comparison, vectors: Vectors) -> Metric:
    if request.multiplier is None or request.parameter is None:
        return Proportional(request.way, vectors.n_fields, request.threshold)
    return Allelic(
        request.way, vectors.n_fields, request.threshold, request.multiplier, request.parameter
    )


def _packing(request: Comparison, vectors: Vectors) -> Packing:
    if request.metric != "ps":
        return Packing(np.dtype(np.uint32), vectors.n_fields, n_planes=1 + vectors.has_missing)
    kind = np.dtype(np.float32 if request.precision == "single" else np.float64)
    return Packing(kind, vectors.n_fields, sign=1 if request.way == 2 else -1)


def _speed(job: TupleSearch, n_threads: int) -> float:
    """This rank's tuples a second, on a task from the middle, with none skipped and none kept."""
    job, task = (
        replace(job, prunes=False),
        job.n_tasks // 2 // job.plan.n_blocks * job.plan.n_blocks,
    )
    blocks = [job.hold(block, job.load(block)) for block in job.plan.task(task).blocks]

    def work(seconds: float) -> float:
        tally, start = Counter[str](), time.monotonic()
        while not tally or time.monotonic() < start + seconds:
            list(job.run(task, blocks, None, lambda: math.inf, tally))
        return max(1, tally["tests"]) / (time.monotonic() - start)

    work(0)  # compiles the kernels
    with ThreadPoolExecutor(n_threads) as threads:
        return sum(threads.map(work, [0.5] * n_threads))
