"""hpcgen lmm: variance components, and a mixed model's test of each variant."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from hpcgen.analyses import devices, mixed_model
from hpcgen.analyses.kinship.command import check_kinds
from hpcgen.analyses.lmm import scan
from hpcgen.analyses.lmm.computed import Computer
from hpcgen.analyses.lmm.root import Root, output_suffixes
from hpcgen.analyses.lmm.scan import Stage
from hpcgen.analyses.mixed_model import Model
from hpcgen.analyses.options import Association, Launch, RunOptions, StudyInput
from hpcgen.analyses.session import Forecast, Session
from hpcgen.analyses.study import Study, input_files, load_study
from hpcgen.errors import UsageError
from hpcgen.runtime.comm import Rooted
from hpcgen.runtime.parts import Parts


class _Run(NamedTuple):
    session: Session
    study: Study
    request: Association
    root: Rooted[Root]
    computer: Computer | None  # None with --kinship
    parts: Parts
    n_threads: int


def lmm(
    launch: Launch, given: StudyInput, request: Association, options: RunOptions
) -> Forecast | None:
    """Fit, scan and write the results. A dry run instead returns its forecast, on the root."""
    comm, session = launch.comm, Session(launch, options)
    given, request = _settled(given, request, options)
    with session.claim(output_suffixes(request), input_files(given)), threadpool_limits(1):
        node, n_cores, memory = session.resources()
        devices.check_wanted(comm, node, options.device)
        with session.timing("read"):
            study, catalogue = load_study(session, given, False, n_cores, memory)
            catalogue.do(mixed_model.warn_if_binary)
            root = catalogue.derive(lambda own: Root(session, own, request, given.adjustment.kinds))
        computer = None
        if request.estimator:
            computer = Computer(
                session, study, catalogue, request.estimator, given.adjustment.kinds
            )
            computer.choose_device(node, n_cores, memory)
        held = catalogue.do(lambda own: own.nbytes) or 0
        n_threads = comm.everywhere(
            lambda: scan.threads_that_fit(study, request, n_cores, memory, held)
        )
        crews = comm.gather(
            devices.RankResources(
                *(computer.device_names if computer else ("cpu", "the CPU")), n_threads
            )
        )
        root.do(Root.describe, crews, n_cores, memory)
        if options.dry_run:
            return root.do(Root.forecast, study, crews, memory)

        run = _Run(session, study, request, root, computer, root.share(Root.open_parts), n_threads)
        for number in range(root.share(lambda own: own.n_stages)):
            _run_stage(run, root.share(Root.stage, number))
        session.gather_times()
        root.do(Root.publish, run.parts, crews)
    return None


def _run_stage(run: _Run, stage: Stage) -> None:
    """What has been stored is skipped."""
    session, study, request, root, computer, parts, n_threads = run
    comm, model = session.comm, Model(session, parts, study, stage.number)
    store, n_matrices = stage.store(parts), root.share(lambda own: len(own.names))
    is_exact = scan.is_exact(request, n_matrices)
    use = None if not stage.n_tasks else "exact" if is_exact else "whitened"
    store.survey(True, comm)
    is_scanned = comm.broadcast(len(store.homes) == stage.n_tasks)
    if not model.is_stored(in_full=not is_scanned):
        if computer:
            matrices = computer.matrices(parts, stage)
            sources = [f"the {request.estimator} kinship ({kind})" for kind in matrices]
            comm.on_root(lambda: model.fit(matrices, sources, use))
        else:
            root.do(lambda own: model.fit(own.given.matrices, own.given.sources, use))
    if computer:
        comm.on_root(lambda: computer.store(parts, stage).remove())
    root.do(Root.note, stage, model)
    if not is_scanned:
        test = model.exact().scan if is_exact else partial(model.whitened().scan, df=request.df)
        scan.run(session, study, stage, store, partial(test, test=str(request.test)), n_threads)
    comm.on_root(model.forget)


def _settled(
    given: StudyInput, request: Association, options: RunOptions
) -> tuple[StudyInput, Association]:
    """With their defaults, if they make sense."""
    has_file = bool(given.adjustment.kinship)
    for is_wrong, message in (
        (
            has_file and request.loco,
            "--loco computes a kinship for each chromosome. Leave out --kinship.",
        ),
        (
            has_file and request.estimator,
            "--estimator is for a computed kinship. Leave it out, or --kinship.",
        ),
        (
            has_file and options.device == "cuda",
            "Only a computed kinship uses the GPU. Leave out --device.",
        ),
        (
            request.no_scan and (request.loco or request.test or request.df > 1),
            "--loco, --test and --df are for the scan. Leave them out, or --no-scan.",
        ),
        (
            request.df > 1 and request.test not in (None, "wald"),
            "--df 2 is a Wald test. Leave out --test.",
        ),
    ):
        if is_wrong:
            raise UsageError(message)
    request = replace(request, test=request.test or "wald")
    if has_file:
        return given, request
    kinds = given.adjustment.kinds or ("a",)
    check_kinds(name := request.estimator or ("gemma" if kinds == ("a",) else "kmc"), kinds)
    return replace(given, adjustment=replace(given.adjustment, kinds=kinds)), replace(
        request, estimator=name
    )
