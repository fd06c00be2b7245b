"""hpcgen kinship: main and epistatic relationship matrices."""

import time
from dataclasses import replace
from functools import partial

from threadpoolctl import threadpool_limits

from hpcgen.analyses import devices
from hpcgen.analyses.kinship import tiles
from hpcgen.analyses.kinship.input import load_markers
from hpcgen.analyses.kinship.markers import RealMarkers
from hpcgen.analyses.kinship.root import Root, output_suffixes
from hpcgen.analyses.options import Filters, Launch, Relatedness, RunOptions, StudyInput
from hpcgen.analyses.session import Forecast, Session
from hpcgen.errors import UsageError
from hpcgen.io import formats
from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.kernels.vectors import multiplier_of
from hpcgen.methods.kinship import estimators, self_test
from hpcgen.methods.kinship.job import KinshipJob
from hpcgen.methods.kinship.plans import Plan
from hpcgen.runtime.arrays import ArrayStore

_TIMED_MARKERS = 8192


def kinship(
    launch: Launch, given: StudyInput, request: Relatedness, options: RunOptions
) -> Forecast | None:
    """Compute and write the matrices. A dry run instead returns its forecast, on the root."""
    comm, session, source = launch.comm, Session(launch, options), given.genotypes
    is_matrix = comm.on_root(lambda: formats.is_matrix(source.format, source.path))
    request = _settled(request, given, bool(comm.broadcast(is_matrix)))
    inputs = *formats.files(source.format, source.path), *given.tables, request.dominance_matrix
    with session.claim(output_suffixes(request), list(filter(None, inputs))), threadpool_limits(1):
        node, n_cores, memory = session.resources()
        devices.check_wanted(comm, node, options.device)
        with session.timing("read"):
            markers, totals, catalogue = load_markers(session, given, request, n_cores)

        n_samples = catalogue.share(lambda own: len(own.samples))
        is_real = isinstance(markers, RealMarkers)
        kind = estimators.RealKmc if is_real else estimators.BY_NAME[request.estimator or ""]
        estimator = kind(n_samples, totals)
        root = catalogue.derive(lambda own: Root(session, own, request, estimator))
        recipe, plan = (
            estimator.recipe(request.kinds),
            Plan.for_shape(n_samples, int(totals.n_markers)),
        )
        device = devices.choose(
            comm, node, options.device, partial(self_test.outcome, recipe=recipe), CpuDevice()
        )
        whole = KinshipJob(plan, markers, recipe, multiplier_of(device))
        job, n_threads = comm.everywhere(
            lambda: tiles.within_memory(whole, device, n_cores, memory)
        )
        crews = comm.gather(devices.RankResources(device.name, device.model, n_threads))
        root.do(Root.describe, crews, min(device.n_threads(n_cores), plan.n_tasks), memory)
        if options.dry_run:
            speeds = comm.gather(comm.everywhere(lambda: n_threads * _speed(job)))
            return root.do(Root.forecast, job, crews, sum(speeds), memory)

        parts = root.share(Root.open_parts, job)
        whole = replace(whole, plan=(plan := replace(plan, **parts.layout)))
        job, n_threads = comm.everywhere(
            lambda: tiles.within_memory(whole, device, n_cores, memory)
        )
        tiles.compute(session, store := ArrayStore(parts, "tiles"), job, n_threads)
        session.gather_times()
        root.do(Root.publish, plan, store, crews)
    return None


def _settled(request: Relatedness, given: StudyInput, is_matrix: bool) -> Relatedness:
    """With its defaults, if it makes sense."""
    is_plain = request.kinds == ("a",) and not is_matrix and not request.raw
    name = request.estimator or ("gcta" if is_plain else "kmc")
    request = replace(request, estimator=name, as_given=is_matrix and name == "kmc")
    check_kinds(name, request.kinds)
    if request.raw and (name != "kmc" or request.format == "gcta"):
        raise UsageError("--raw is for --estimator kmc, in a --format other than gcta.")
    needs_w = request.as_given and set(request.kinds) & set(estimators.NEED_DOMINANCE)
    if request.dominance_matrix and not request.as_given:
        raise UsageError("--dominance-matrix is KMC's W, for --estimator kmc with Z as --matrix.")
    if needs_w and not request.dominance_matrix:
        raise UsageError(
            f"The kind {min(needs_w)} needs --dominance-matrix, since --matrix is KMC's Z. "
            "For genotypes 0, 1 and 2 under the samples' names, there is --estimator vanraden."
        )
    if request.as_given and given.filters != Filters():
        raise UsageError("KMC's Z and W are used as given, so no filter applies. Leave it out.")
    return request


def check_kinds(name: str, kinds: tuple[str, ...]) -> None:
    if others := [kind for kind in kinds if kind not in estimators.BY_NAME[name].kinds]:
        raise UsageError(f"--estimator {name} has no kind {others[0]}. Use kmc, vanraden or su.")


def _speed(job: KinshipJob) -> float:
    """A thread's tests a second, on the first markers of a tile."""
    plan = replace(job.plan, n_markers=min(job.plan.n_markers, _TIMED_MARKERS), n_ranges=1)
    task = min(1, plan.n_tasks - 1)
    replace(job, plan=replace(plan, n_markers=1)).run(task)  # compiles the kernels
    start = time.monotonic()
    replace(job, plan=plan).run(task)
    return plan.n_tests(task) / (time.monotonic() - start)
