"""hpcgen epistasis: an interaction test on every combination of two to four variants."""

import math
from dataclasses import replace
from functools import partial
from typing import cast

from threadpoolctl import threadpool_limits

from hpcgen.analyses import devices, mixed_model
from hpcgen.analyses.budget import Budget
from hpcgen.analyses.epistasis import request as requests
from hpcgen.analyses.epistasis.jobs import Jobs
from hpcgen.analyses.epistasis.results import SUFFIXES
from hpcgen.analyses.epistasis.root import Root
from hpcgen.analyses.epistasis.table import ResultTable, TableChunk, remove_pieces
from hpcgen.analyses.options import Launch, Request, RunOptions, StudyInput
from hpcgen.analyses.session import Forecast, Session
from hpcgen.analyses.study import Catalogue, input_files, load_study
from hpcgen.kernels.cpu.term_device import fastest_cpu
from hpcgen.methods.epistasis import refit, self_test
from hpcgen.methods.epistasis.plans import Plan
from hpcgen.runtime.comm import Communicator, Rooted
from hpcgen.runtime.parts import Parts
from hpcgen.runtime.search import Phase, Search, measure_speed
from hpcgen.runtime.selection import Cutoff


def epistasis(
    launch: Launch, given: StudyInput, request: Request, options: RunOptions
) -> Forecast | None:
    """Search and write the results. A dry run instead returns its forecast, on the root."""
    requests.check(request, given.adjustment)
    comm, session = launch.comm, Session(launch, options)
    inputs = input_files(given, request.set1, request.set2, request.pairs)
    with session.claim(SUFFIXES, inputs), threadpool_limits(1):
        node, n_cores, memory = session.resources()
        jobs, catalogue = _read(session, given, request, node, n_cores, memory)
        n_threads, held = jobs.device.n_threads(n_cores), catalogue.do(lambda own: own.nbytes) or 0

        def divide(plan: Plan) -> Budget:
            return comm.everywhere(lambda: jobs.divide(plan, memory, n_threads, held))

        share = divide(plan := jobs.scope.plan(comm.broadcast(comm.on_root(jobs.block)) or 0))
        crews = comm.gather(
            devices.RankResources(jobs.device.name, jobs.device.model, share.n_threads)
        )
        root = catalogue.derive(lambda own: Root(session, own, jobs, crews))
        root.do(Root.describe, n_threads, memory)
        if options.dry_run:
            pilot = None if jobs.is_mixed else jobs.pilot(session, share.n_threads)
            speeds = comm.gather(comm.everywhere(partial(_speed, jobs, plan, share)))
            return root.do(Root.forecast, plan, share, pilot, sum(speeds), memory)

        parts = root.share(Root.open_parts, plan)
        if jobs.is_mixed:
            model = mixed_model.Model(session, parts, jobs.study)
            root.do(Root.fit, model, model.is_stored())
            jobs = replace(jobs, whitened=model.whitened())
        share = divide(plan := jobs.scope.plan(parts.layout["block"]))
        with session.timing("compute"):
            is_known = root.share(Root.recall_pilot, parts)
            pilot = None if is_known else jobs.pilot(session, share.n_threads)
            root.do(Root.take_pilot, pilot, parts)
            search, permuted = _search(session, jobs, plan, share, parts)
        with session.timing("write"):
            table = root.do(Root.table, search, permuted)
            pieces = _write_pieces(session, search, table) if search.n_portions > 1 else []
        session.gather_times()
        root.do(lambda own: own.publish(search, cast(ResultTable, table), pieces))
    return None


def _read(
    session: Session,
    given: StudyInput,
    request: Request,
    node: Communicator,
    n_cores: int,
    memory: int,
) -> tuple[Jobs, Rooted[Catalogue]]:
    comm, adjustment, wanted = session.comm, given.adjustment, session.options.device
    devices.check_wanted(comm, node, wanted)
    with session.timing("read"):
        as_classes = requests.needs_classes(request, adjustment)
        study, catalogue = load_study(session, given, as_classes, n_cores, memory)
        scope, places = catalogue.share(requests.find_scope, request)
        pairs = catalogue.share(requests.find_pairs, request.pairs) if request.pairs else None
    n_matrices = catalogue.share(lambda own: len(own.design.relationships))
    wants_screen = requests.wants_default_screen(request)
    request = requests.with_defaults(request, study, n_matrices)
    limits = catalogue.share(requests.find_limits, request)
    screened = "linear" if request.screen_p else request.test or ""
    outcome = partial(self_test.outcome, test_name=screened, order=request.order)
    cpu = fastest_cpu(scope.order, scope.n_variants, study.share_incomplete)
    device = devices.choose(comm, node, wanted, outcome, cpu)
    jobs = Jobs(study, request, scope, places, pairs, limits, device, bool(n_matrices))
    if request.screen_p and wants_screen:
        screen_p = catalogue.share(
            lambda _: refit.default_screen(jobs.expected_last_p(), n_matrices)
        )
        jobs = replace(jobs, request=replace(request, screen_p=screen_p))
    return jobs, catalogue


def _search(
    session: Session, jobs: Jobs, plan: Plan, share: Budget, parts: Parts
) -> tuple[Search, Search | None]:
    """That of the trait, and that of its permutations."""
    comm, request, options = session.comm, jobs.request, session.options
    job, cutoff = comm.everywhere(lambda: jobs.search(plan, share)), Cutoff(jobs.least, request.top)
    phase = Phase.of(job, job.share_before, *request.phase) if request.phase else None
    resources = share.n_threads, share.record_bytes, session.stopper, options.quiet
    is_plain = not (phase or request.plink_output)  # those need every record on the root
    (
        search := Search(comm, parts, job, cutoff, *resources, phase=phase, may_portion=is_plain)
    ).run()
    job.release()
    if not request.permutations:
        return search, None
    stage = comm.broadcast(comm.on_root(lambda: parts.stage("permutations")))
    assert stage
    permuted = Search(
        comm, stage, jobs.permuted(plan, share, options.seed), Cutoff(-math.inf), *resources
    )
    permuted.run()
    return search, permuted


def _write_pieces(session: Session, search: Search, table: ResultTable | None) -> list[TableChunk]:
    """Ranks share the merging and printing of a long table. The root has it, and gets them."""
    shared, folder = session.comm.broadcast(table), search.parts.folder
    assert shared
    if session.comm.is_root:  # they are of no use after a failure, which may be a full disk
        session.cleanup.callback(remove_pieces, folder)
    return search.in_portions(
        lambda own: shared.write_piece(folder, session.until_interrupted(own))
    )


def _speed(jobs: Jobs, plan: Plan, share: Budget) -> float:
    """This rank's tests a second. A mixed model is not fitted, so its refits are guessed."""
    if not jobs.is_mixed:
        return measure_speed(
            jobs.search(plan, share), Cutoff(jobs.least, jobs.request.top), share.n_threads
        )
    screen_p = jobs.request.screen_p or 1
    seconds = (2 if screen_p < 1 else 1) * screen_p * jobs.costs.seconds / share.n_threads
    if screen_p < 1:
        seconds += 1 / measure_speed(
            jobs.screen(plan, share), Cutoff(-math.log10(screen_p)), share.n_threads
        )
    return 1 / seconds
