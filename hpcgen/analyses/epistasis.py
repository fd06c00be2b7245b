"""hpcgen epistasis: the logistic interaction test on every pair of variants."""

import logging
import math
import time
from collections import Counter
from typing import Any

from hpcgen import storage
from hpcgen.analyses import budget
from hpcgen.analyses.epistasis_table import PairTable
from hpcgen.analyses.options import GenotypeInput, Launch, RunOptions, Selection, TraitInput
from hpcgen.analyses.session import Session
from hpcgen.analyses.study import Catalogue, Study, input_files, load_study
from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.kernels.device import Device
from hpcgen.methods.epistasis import chi_square, logistic, pairs, pilot
from hpcgen.runtime import resources
from hpcgen.runtime.parts import Parts
from hpcgen.runtime.search import Findings, Search
from hpcgen.runtime.selection import Cutoff
from hpcgen.runtime.stopping import Stopper
from hpcgen.units import counted, format_duration, format_size

log = logging.getLogger(__name__)

_BYTES_PER_VARIANT = 48  # beside its names: its counts, number and flags, and their temporaries
_LEAST_DISK = 2**17  # for the plan, a segment, the log and the summary


def epistasis(
    launch: Launch,
    source: GenotypeInput,
    trait: TraitInput,
    selection: Selection,
    options: RunOptions,
) -> dict[str, str] | None:
    """Search and write the results. A dry run instead returns its forecast, on the root."""
    comm, session = launch.comm, Session(launch, options)
    with session.claim([".tsv"], input_files(source, trait)):
        node = comm.node()
        own_share = resources.default_threads(node)
        n_threads = options.threads or own_share
        memory = options.memory or resources.default_memory(node)
        device = CpuDevice()
        with session.timing("read"):
            study, catalogue = load_study(comm, source, trait, n_threads)
        n_samples = study.calls.n_samples

        def divide_memory(plan: pairs.PairPlan) -> budget.Budget:
            fixed = study.kept.nbytes
            if catalogue:
                fixed += catalogue.variants.nbytes + _BYTES_PER_VARIANT * len(catalogue.variants)
            slabs = [plan.block >> k for k in range(4) if plan.block >> k >= pairs.SMALLEST_BLOCK]
            return budget.divide(
                memory, fixed, n_threads, slabs, lambda n: pairs.thread_bytes(device, n, n_samples)
            )

        plan = pairs.PairPlan.for_shape(len(study.kept), n_samples)
        share = comm.everywhere(lambda: divide_memory(plan))
        threads = comm.gather(share.n_threads)
        root: Any = comm.on_root(lambda: _Root(session, study, catalogue, selection, device))
        comm.on_root(lambda: root.describe(threads, n_threads, memory))
        if options.dry_run:
            return comm.on_root(lambda: root.forecast(plan, share, sum(threads), memory))

        parts = comm.from_root(lambda: root.open_parts(plan))
        plan = pairs.PairPlan(len(study.kept), parts.layout["block"])
        share = comm.everywhere(lambda: divide_memory(plan))
        job = pairs.PairSearch(plan, study.load, device, share.slab, share.cache_bytes)
        cutoff = Cutoff(chi_square.threshold(selection.p_max), selection.top)
        limit = options.time_limit
        stopper = Stopper(None if limit is None else launch.started + limit)
        search = Search(
            comm, parts, job, cutoff, share.n_threads, share.record_bytes, stopper, options.quiet
        )
        with session.timing("compute"):
            search.run()
        job.release()
        comm.on_root(lambda: root.publish(parts, search.findings(), threads))
    return None


class _Root:
    """The steps that the root takes alone, before and after the search."""

    def __init__(
        self,
        session: Session,
        study: Study,
        catalogue: Catalogue | None,
        selection: Selection,
        device: Device,
    ) -> None:
        assert catalogue
        self._session, self._study, self._catalogue = session, study, catalogue
        self._selection, self._device = selection, device
        self._table = PairTable(catalogue, study.kept)
        self._n_tests = math.comb(len(study.kept), 2)
        with session.timing("compute"):
            chosen = pilot.choose_variants(len(study.kept), session.options.seed)
            self._pilot = pilot.Pilot.run(study.load(chosen), device)
        expected = round(self._n_tests * self._pilot.share_passing(selection.p_max))
        self._n_expected = min(expected, selection.top or expected)

    def describe(self, threads: list[int], wanted_threads: int, memory: int) -> None:
        p_max, top = self._selection.p_max, self._selection.top
        rules = [f"the best {top:,}"] if top else []
        rules += [f"those with P <= {p_max:g}"] if p_max < 1 else []
        kept = " of ".join(rules) or "all"
        log.info("Logistic test of %s, keeping %s.", counted(self._n_tests, "pair"), kept)
        log.info(
            f"{counted(len(threads), 'rank')} with {counted(sum(threads), 'thread')} in all, on "
            f"the {self._device.name.upper()}; up to {format_size(memory)} per rank."
        )
        if threads[0] < wanted_threads:
            log.warning(f"Using {threads[0]} of {wanted_threads} threads: raise --memory for more.")

    def forecast(
        self, plan: pairs.PairPlan, share: budget.Budget, n_threads: int, memory: int
    ) -> dict[str, str]:
        """Time a few tasks, at the cutoff that the search should spend most of its time at."""
        job = pairs.PairSearch(plan, self._study.load, self._device, share.slab, share.cache_bytes)
        p_kept = min(self._selection.p_max, (self._selection.top or math.inf) / self._n_tests)
        cutoff, tally, start = chi_square.threshold(p_kept), Counter[str](), time.monotonic()
        for task in range(plan.n_tasks):
            for _ in job.run(task, lambda: cutoff, tally):
                pass
            if time.monotonic() - start > 1:
                break
        seconds = (time.monotonic() - start) / tally["tests"] * self._n_tests
        n_threads = min(n_threads, plan.n_tasks)
        columns = len(self._study.kept) * self._study.calls.n_samples * 3 // 8
        records = 4 * self._n_expected * logistic.RECORD.itemsize
        used = share.n_threads * share.thread_bytes + self._catalogue.variants.nbytes
        used += min(share.cache_bytes, columns) + min(share.record_bytes, records)
        size = format_size(self._n_expected * self._table.row_bytes)
        return {
            "Tests": f"{self._n_tests:,} in {counted(plan.n_tasks, 'task')}",
            "Memory": f"about {format_size(used)} per rank, of {format_size(memory)} allowed",
            "Time": f"about {format_duration(seconds / n_threads)} on {counted(n_threads, 'core')}",
            "Output": f"about {counted(self._n_expected, 'row')}, {size}",
        }

    def open_parts(self, plan: pairs.PairPlan) -> Parts:
        session, folder = self._session, self._session.path(".parts")
        resumes = folder.exists() and not session.options.restart
        row_bytes = self._table.row_bytes + (0 if resumes else logistic.RECORD.itemsize)
        needed = _LEAST_DISK + self._n_expected * row_bytes
        cure = "Keep fewer rows with --p-max or --top. " if needed > 2 * _LEAST_DISK else ""
        session.require_space(needed, cure)
        identity = {
            "the test": "logistic pairs",
            **self._catalogue.fingerprints,
            "--p-max": self._selection.p_max,
            "--top": self._selection.top,
        }
        parts = Parts.open(folder, identity, {"block": plan.block}, session.options.restart)
        if not resumes:
            session.start_log_afresh()
        if session.path(".tsv").exists():
            log.info("%s is from an earlier run, until this one ends.", session.path(".tsv"))
        return parts

    def publish(self, parts: Parts, findings: Findings, threads: list[int]) -> None:
        session, path = self._session, self._session.path(".tsv")
        with session.timing("write"), storage.publishing(path, parts.folder) as draft:
            self._table.write(draft, findings.records)
            session.path(".json").unlink(missing_ok=True)  # it describes the file being replaced
        skipped = {reason: findings.tally[reason] for reason in logistic.SKIP_REASONS}
        log.info(
            f"Without a result: {counted(skipped['rank_deficient'], 'rank-deficient pair')}, "
            f"and {skipped['not_converged']:,} whose fit did not converge."
        )
        log.info("Wrote %s to %s.", counted(findings.n_records, "pair"), path)
        session.write_summary(
            {
                "threads": sum(threads),
                "device": self._device.name,
                "test": "logistic",
                **self._catalogue.facts,
                "n_tests": findings.tally["tests"],
                "n_skipped": skipped,
                "n_results": findings.n_records,
                "lambda_gc": self._pilot.inflation,
                "bonferroni": 0.05 / self._n_tests,
            }
        )
        parts.remove()
