"""hpcgen epistasis: an interaction test on every combination of two to four variants."""

import math
from functools import partial

from hpcgen.analyses import budget, devices, epistasis_request
from hpcgen.analyses.epistasis_root import Root, bytes_held, output_suffixes
from hpcgen.analyses.options import Launch, Request, RunOptions, StudyInput
from hpcgen.analyses.session import Session
from hpcgen.analyses.study import load_study
from hpcgen.io import formats
from hpcgen.kernels.cpu.term_device import fastest_cpu
from hpcgen.kernels.device import Footprint
from hpcgen.methods.epistasis import scores, trial
from hpcgen.methods.epistasis.interaction import Setup
from hpcgen.methods.epistasis.plans import Plan
from hpcgen.methods.epistasis.scoring import Scorer
from hpcgen.methods.epistasis.search import CombinationSearch
from hpcgen.methods.epistasis.summaries import SummarisedSearch
from hpcgen.runtime.search import Search, measure_speed
from hpcgen.runtime.selection import Cutoff


def epistasis(
    launch: Launch, given: StudyInput, request: Request, options: RunOptions
) -> dict[str, str] | None:
    """Search and write the results. A dry run instead returns its forecast, on the root."""
    epistasis_request.check(request)
    comm, session, source = launch.comm, Session(launch, options), given.genotypes
    inputs = *formats.files(source.format, source.path), *given.tables, request.set1, request.set2
    with session.claim(output_suffixes(request), list(filter(None, inputs))):
        node, n_cores, memory = session.resources()
        devices.check_wanted(comm, node, options.device)
        with session.timing("read"):
            study, catalogue = load_study(
                session, given, epistasis_request.needs_classes(request), n_cores
            )
        request = epistasis_request.with_defaults(request, has_classes=study.measured is None)
        scope, places = catalogue.share(epistasis_request.find_scope, request)
        limits = catalogue.share(epistasis_request.find_limits, request)

        assert request.test
        setup = Setup(request.order, study.n_samples, study.measured, request.je_cellmin)
        test, outcome = (
            scores.find(request.test)(setup),
            partial(trial.outcome, test_name=request.test, order=request.order),
        )
        cpu = fastest_cpu(scope.order, scope.n_variants, study.share_incomplete)
        scorer = Scorer(test, devices.choose(comm, node, options.device, outcome, cpu), limits)
        n_threads = scorer.device.n_threads(n_cores)
        fixed = 6 * study.kept.nbytes + (catalogue.do(bytes_held) or 0)

        def prepare(plan: Plan) -> tuple[budget.Budget, CombinationSearch]:
            def needs(slab: int) -> Footprint:
                return scorer.thread_bytes(plan.n_rows(slab), slab, study.calls.n_samples)

            share = budget.divide(memory, scorer.device, n_threads, plan.largest_slab, needs, fixed)
            cache = (
                min(share.cache_bytes, share.spare_bytes)
                if test.keeps_blocks
                else share.cache_bytes
            )
            parts = plan, study.load, places, scorer, share.slab, cache
            if request.epi2:
                return share, SummarisedSearch(*parts, significant=test.cutoff(request.epi2))
            return share, CombinationSearch(*parts)

        plan = scope.plan(scope.block(scorer.seconds_each(is_screened=not request.plink_output)))
        share, job = comm.everywhere(lambda: prepare(plan))
        crews = comm.gather(devices.Crew(scorer.device.name, scorer.device.model, share.n_threads))
        root = catalogue.derive(
            lambda own: Root(session, study, own, request, scorer, scope, places, crews)
        )
        root.do(Root.describe, n_threads, memory)
        cutoff = Cutoff(test.cutoff(request.p_max) if request.p_max else -math.inf, request.top)
        if options.dry_run:
            speed = sum(
                comm.gather(comm.everywhere(partial(measure_speed, job, cutoff, share.n_threads)))
            )
            return root.do(Root.forecast, plan, share, speed, memory)

        parts = root.share(Root.open_parts, plan)
        share, job = comm.everywhere(lambda: prepare(scope.plan(parts.layout["block"])))
        search = Search(
            comm,
            parts,
            job,
            cutoff,
            share.n_threads,
            share.record_bytes,
            session.stopper,
            options.quiet,
        )
        with session.timing("compute"):
            search.run()
        job.release()
        root.do(Root.publish, search)
    return None
