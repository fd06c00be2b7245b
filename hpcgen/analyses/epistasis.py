"""hpcgen epistasis: the logistic interaction test on every pair of variants."""

import logging
import math
from functools import partial
from typing import Any, NamedTuple

from hpcgen import storage
from hpcgen.analyses import budget, devices
from hpcgen.analyses.epistasis_table import PairTable
from hpcgen.analyses.options import GenotypeInput, Launch, RunOptions, Selection, TraitInput
from hpcgen.analyses.session import Session
from hpcgen.analyses.study import Catalogue, Study, input_files, load_study
from hpcgen.kernels.device import Device
from hpcgen.methods.epistasis import chi_square, logistic, pairs, pilot, trial
from hpcgen.runtime import resources
from hpcgen.runtime.parts import Parts
from hpcgen.runtime.search import Findings, Search, measure_speed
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
        memory = options.memory or resources.default_memory(node)
        device = devices.choose(comm, node, options.device, trial.outcome)
        n_threads = device.n_threads(options.threads or own_share)
        with session.timing("read"):
            study, catalogue = load_study(comm, source, trait, n_threads)

        def prepare(plan: pairs.PairPlan) -> tuple[budget.Budget, pairs.PairSearch]:
            fixed = study.kept.nbytes
            if catalogue:
                fixed += catalogue.variants.nbytes + _BYTES_PER_VARIANT * len(catalogue.variants)
            needs = partial(pairs.thread_bytes, device, n_samples=study.calls.n_samples)
            share = budget.divide(memory, device, n_threads, plan.block, needs, fixed)
            return share, pairs.PairSearch(plan, study.load, device, share.slab, share.cache_bytes)

        plan = pairs.PairPlan.for_shape(len(study.kept), study.calls.n_samples)
        share, job = comm.everywhere(lambda: prepare(plan))
        crews = comm.gather(_Crew(device.name, device.model, share.n_threads))
        root: Any = comm.on_root(lambda: _Root(session, study, catalogue, selection, device, crews))
        comm.on_root(lambda: root.describe(n_threads, memory))
        if options.dry_run:
            # Time the cutoff that the search should spend most of its time at.
            p_kept = min(selection.p_max, (selection.top or math.inf) / job.n_tests)
            measure = partial(measure_speed, job, chi_square.threshold(p_kept), share.n_threads)
            speed = sum(comm.gather(comm.everywhere(measure)))
            return comm.on_root(lambda: root.forecast(plan, share, speed, memory))

        parts = comm.from_root(lambda: root.open_parts(plan))
        plan = pairs.PairPlan(len(study.kept), parts.layout["block"])
        share, job = comm.everywhere(lambda: prepare(plan))
        cutoff = Cutoff(chi_square.threshold(selection.p_max), selection.top)
        limit = options.time_limit
        stopper = Stopper(None if limit is None else launch.started + limit)
        search = Search(
            comm, parts, job, cutoff, share.n_threads, share.record_bytes, stopper, options.quiet
        )
        with session.timing("compute"):
            search.run()
        job.release()
        comm.on_root(lambda: root.publish(parts, search.findings()))
    return None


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
        catalogue: Catalogue | None,
        selection: Selection,
        device: Device,
        crews: list[_Crew],
    ) -> None:
        assert catalogue
        self._session, self._study, self._catalogue = session, study, catalogue
        self._selection, self._device, self._crews = selection, device, crews
        self._table = PairTable(catalogue, study.kept)
        self._n_tests = math.comb(len(study.kept), 2)
        with session.timing("compute"):
            chosen = pilot.choose_variants(len(study.kept), session.options.seed)
            self._pilot = pilot.Pilot.run(study.load(chosen), device)
        expected = round(self._n_tests * self._pilot.share_passing(selection.p_max))
        self._n_expected = min(expected, selection.top or expected)

    def describe(self, wanted_threads: int, memory: int) -> None:
        p_max, top = self._selection.p_max, self._selection.top
        rules = [f"the best {top:,}"] if top else []
        rules += [f"those with P <= {p_max:g}"] if p_max < 1 else []
        kept = " of ".join(rules) or "all"
        log.info("Logistic test of %s, keeping %s.", counted(self._n_tests, "pair"), kept)
        crews = devices.describe([(crew.model, crew.n_threads) for crew in self._crews])
        log.info("%s; up to %s per rank.", crews, format_size(memory))
        if (n_threads := self._crews[0].n_threads) < wanted_threads:
            log.warning(f"Memory allows {n_threads} of {wanted_threads} threads: raise --memory.")

    def forecast(
        self, plan: pairs.PairPlan, share: budget.Budget, speed: float, memory: int
    ) -> dict[str, str]:
        """speed is in tests a second, of all ranks together."""
        columns = len(self._study.kept) * self._study.calls.n_samples * 3 // 8
        cached = 0 if self._device.memory else min(share.cache_bytes, columns)
        records = 4 * self._n_expected * logistic.RECORD.itemsize
        used = share.n_threads * share.thread_bytes + self._catalogue.variants.nbytes
        used += cached + min(share.record_bytes, records)
        size = format_size(self._n_expected * self._table.row_bytes)
        return {
            "Tests": f"{self._n_tests:,} in {counted(plan.n_tasks, 'task')}",
            "Memory": f"about {format_size(used)} per rank, of {format_size(memory)} allowed",
            "Time": f"about {format_duration(self._n_tests / speed)}, launched like this",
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

    def publish(self, parts: Parts, findings: Findings) -> None:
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
                "threads": sum(crew.n_threads for crew in self._crews),
                "device": "+".join(sorted({crew.device for crew in self._crews})),
                "gpus": [crew.model for crew in self._crews if crew.device == "cuda"],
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
