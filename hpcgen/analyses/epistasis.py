"""hpcgen epistasis: an interaction test on every pair of variants."""

import logging
import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from hpcgen import storage
from hpcgen.analyses import budget, devices
from hpcgen.analyses.epistasis_table import PairTable
from hpcgen.analyses.options import Launch, RunOptions, Selection, StudyInput
from hpcgen.analyses.session import Session
from hpcgen.analyses.study import Catalogue, Study, load_study
from hpcgen.errors import UsageError
from hpcgen.io import formats
from hpcgen.methods.epistasis import pairs, pilot, trial
from hpcgen.methods.epistasis.linear import LinearTest
from hpcgen.methods.epistasis.logistic import LogisticTest
from hpcgen.methods.epistasis.pair_test import RECORD, PairTest
from hpcgen.runtime import resources
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.parts import Parts, has_plan
from hpcgen.runtime.search import Search, measure_speed
from hpcgen.runtime.selection import Cutoff
from hpcgen.units import counted, format_duration, format_size

log = logging.getLogger(__name__)

_BYTES_PER_VARIANT = 48  # beside its names: its counts, number and flags, and their temporaries
_LEAST_DISK = 2**17  # for the plan, a segment, the log and the summary
_SECONDS_TO_WRITE_A_ROW = 2e-6


def epistasis(
    launch: Launch,
    given: StudyInput,
    test_name: str | None,
    selection: Selection,
    options: RunOptions,
) -> dict[str, str] | None:
    """Search and write the results. A dry run instead returns its forecast, on the root."""
    comm, session, source = launch.comm, Session(launch, options), given.genotypes
    with session.claim([".tsv"], [*formats.files(source.format, source.path), *given.tables]):
        node = comm.node()
        own_share = resources.default_threads(node)
        n_cores, memory = (
            options.threads or own_share,
            options.memory or resources.default_memory(node),
        )
        devices.check_wanted(comm, node, options.device)
        with session.timing("read"):
            as_classes = None if test_name is None else test_name == "logistic"
            study, catalogue = load_study(session, given, as_classes, n_cores)
        test = _choose_test(comm, node, study, options.device)
        n_threads = test.device.n_threads(n_cores)
        fixed = study.kept.nbytes + (catalogue.do(_bytes_held) or 0)

        def prepare(plan: pairs.PairPlan) -> tuple[budget.Budget, pairs.PairSearch]:
            needs = partial(pairs.thread_bytes, test, n_samples=study.calls.n_samples)
            share = budget.divide(memory, test.device, n_threads, plan.block, needs, fixed)
            return share, pairs.PairSearch(plan, study.load, test, share.slab, share.cache_bytes)

        plan = pairs.PairPlan.for_shape(len(study.kept), study.calls.n_samples, test.block_limits)
        share, job = comm.everywhere(lambda: prepare(plan))
        crews = comm.gather(_Crew(test.device.name, test.device.model, share.n_threads))
        root = catalogue.derive(lambda own: _Root(session, study, own, test, selection, crews))
        root.do(_Root.describe, n_threads, memory)
        if options.dry_run:
            # Time the cutoff that the search should spend most of its time at.
            p_kept = min(selection.p_max, (selection.top or math.inf) / job.n_tests)
            measure = partial(measure_speed, job, test.cutoff(p_kept), share.n_threads)
            speed = sum(comm.gather(comm.everywhere(measure)))
            return root.do(_Root.forecast, plan, share, speed, memory)

        parts = root.share(_Root.open_parts, plan)
        plan = pairs.PairPlan(len(study.kept), parts.layout["block"])
        share, job = comm.everywhere(lambda: prepare(plan))
        cutoff = Cutoff(test.cutoff(selection.p_max), selection.top)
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
        root.do(_Root.publish, search)
    return None


def _choose_test(comm: Communicator, node: Communicator, study: Study, device: str) -> PairTest:
    if study.measured is None:
        return LogisticTest(devices.choose(comm, node, device, trial.outcome))
    if any(comm.allgather(device == "cuda")):
        raise UsageError("The linear test runs on CPUs only. Leave out --device cuda.")
    return LinearTest(study.measured)


def _bytes_held(catalogue: Catalogue) -> int:
    return catalogue.names.nbytes + _BYTES_PER_VARIANT * len(catalogue.names)


class _Crew(NamedTuple):
    """What one rank computes with."""

    device: str
    model: str
    n_threads: int


class _Root:
    """The steps that the root takes alone, before and after the search."""

    def __init__(
        self,
        session: Session,
        study: Study,
        catalogue: Catalogue,
        test: PairTest,
        selection: Selection,
        crews: list[_Crew],
    ) -> None:
        self._session, self._study, self._catalogue = session, study, catalogue
        self._test, self._selection, self._crews = test, selection, crews
        self._table = PairTable(catalogue, test)
        self._n_tests = math.comb(len(study.kept), 2)
        with session.timing("compute"):
            chosen = pilot.choose_variants(len(study.kept), session.options.seed)
            self._pilot = pilot.Pilot.run(study.load(chosen), test)
        expected = round(self._n_tests * self._pilot.share_passing(selection.p_max))
        self._n_expected = min(expected, selection.top or expected)

    def describe(self, wanted_threads: int, memory: int) -> None:
        p_max, top = self._selection.p_max, self._selection.top
        rules = [f"the best {top:,}"] if top else []
        rules += [f"those with P <= {p_max:g}"] if p_max < 1 else []
        kept, test = " of ".join(rules) or "all", self._test.name.capitalize()
        log.info("%s test of %s, keeping %s.", test, counted(self._n_tests, "pair"), kept)
        crews = devices.describe([(crew.model, crew.n_threads) for crew in self._crews])
        log.info("%s; up to %s per rank.", crews, format_size(memory))
        if (n_threads := self._crews[0].n_threads) < wanted_threads:
            cure = "raise --memory" + ", or free some on the GPU" * bool(self._test.device.memory)
            log.warning(f"Memory allows {n_threads} of {wanted_threads} threads: {cure}.")

    def forecast(
        self, plan: pairs.PairPlan, share: budget.Budget, speed: float, memory: int
    ) -> dict[str, str]:
        """speed is in tests a second, of all ranks together."""
        if has_plan(folder := self._session.path(".parts")):
            log.info("%s holds unfinished work. The forecast is for the whole search.", folder)
        columns = len(self._study.kept) * self._study.calls.n_samples * 3 // 8
        cached = 0 if self._test.device.memory else min(share.cache_bytes, columns)
        records = min(share.record_bytes, 4 * self._n_expected * RECORD.itemsize)
        used = (
            share.n_threads * share.thread_bytes + _bytes_held(self._catalogue) + cached + records
        )
        seconds = self._n_tests / speed + self._n_expected * _SECONDS_TO_WRITE_A_ROW
        size = format_size(self._n_expected * self._table.row_bytes)
        return {
            "Tests": f"{self._n_tests:,} in {counted(plan.n_tasks, 'task')}",
            "Memory": f"about {format_size(used)} per rank, of {format_size(memory)} allowed",
            "Time": f"about {format_duration(seconds)}, launched like this",
            "Output": f"about {counted(self._n_expected, 'row')}, {size}",
        }

    def open_parts(self, plan: pairs.PairPlan) -> Parts:
        session, folder = self._session, self._session.path(".parts")
        resumes = has_plan(folder) and not session.options.restart
        identity = {
            "the test": f"{self._test.name} pairs, version {self._test.version}",
            **self._catalogue.fingerprints(),
            "--p-max": self._selection.p_max,
            "--top": self._selection.top,
        }
        parts = Parts.open(folder, identity, {"block": plan.block}, session.options.restart)
        if not resumes:  # an estimate must not stand between a user and work already done
            needed = _LEAST_DISK + self._n_expected * (self._table.row_bytes + RECORD.itemsize)
            cure = "Keep fewer rows with --p-max or --top. " if needed > 2 * _LEAST_DISK else ""
            try:
                session.require_space(needed, cure)
            except storage.StorageError:
                parts.remove()
                raise
            session.start_log_afresh()
        if session.path(".tsv").exists():
            log.info("%s is from an earlier run, until this one ends.", session.path(".tsv"))
        return parts

    def publish(self, search: Search) -> None:
        session, path, findings = self._session, self._session.path(".tsv"), search.findings()

        def records() -> Iterator[np.ndarray]:
            for chunk in findings.records:
                session.stopper.raise_if_interrupted()
                yield chunk

        with session.timing("write"), storage.publishing(path) as draft:
            self._table.write(draft, records())
            session.path(".json").unlink(missing_ok=True)  # it describes the file being replaced
        reasons = self._test.skip_reasons
        skipped = (f"{findings.tally[reason]:,} {words}" for reason, words in reasons.items())
        log.info("Pairs without a result: %s.", ", ".join(skipped))
        log.info("Wrote %s to %s.", counted(findings.n_records, "pair"), path)
        session.write_summary(
            {
                "threads": sum(crew.n_threads for crew in self._crews),
                "device": "+".join(sorted({crew.device for crew in self._crews})),
                "gpus": [crew.model for crew in self._crews if crew.device == "cuda"],
                "test": self._test.name,
                **self._catalogue.facts(),
                "n_tests": findings.tally["tests"],
                "n_skipped": {reason: findings.tally[reason] for reason in reasons},
                "n_results": findings.n_records,
                "lambda_gc": self._pilot.inflation,
                "bonferroni": 0.05 / self._n_tests,
            }
        )
        search.parts.remove()
