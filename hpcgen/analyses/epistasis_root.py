"""The steps of hpcgen epistasis that the root takes alone, before and after the search."""

import contextlib
import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcgen import storage
from hpcgen.analyses import devices
from hpcgen.analyses.budget import Budget
from hpcgen.analyses.epistasis_plink import PlinkOutput
from hpcgen.analyses.epistasis_table import ResultTable
from hpcgen.analyses.options import Request
from hpcgen.analyses.session import LEAST_DISK, Session
from hpcgen.analyses.study import Catalogue, Study
from hpcgen.io import tsv
from hpcgen.methods.epistasis.pilot import Pilot
from hpcgen.methods.epistasis.plans import Plan, Scope
from hpcgen.methods.epistasis.scoring import Scorer
from hpcgen.runtime.parts import Parts, has_plan
from hpcgen.runtime.search import Findings, Search
from hpcgen.units import counted, format_duration, format_size

log = logging.getLogger(__name__)

_PLINK_KINDS = ("cc", "qt", "co")
_NOUNS = {2: "pair", 3: "triple", 4: "quadruple"}
_BYTES_PER_VARIANT = 48  # beside its names: its counts, number and flags, and their temporaries


def output_suffixes(request: Request) -> list[str]:
    kinds = _PLINK_KINDS if request.plink_output else ()
    return [".tsv", *(f".epi.{kind}{end}" for kind in kinds for end in ("", ".summary"))]


def bytes_held(catalogue: Catalogue) -> int:
    return catalogue.names.nbytes + _BYTES_PER_VARIANT * len(catalogue.names)


@dataclass
class Root:
    session: Session
    study: Study
    catalogue: Catalogue
    request: Request
    scorer: Scorer
    scope: Scope
    places: np.ndarray  # of the scope's variants among the kept
    crews: list[devices.Crew]

    def __post_init__(self) -> None:
        self._test, self._noun = self.scorer.test, _NOUNS[self.scope.order]
        self._table = ResultTable(self.catalogue, self._test)
        self._inflation, expected = None, self.scope.n_tests
        if self.request.p_max:
            with self.session.timing("compute"):
                seed = self.session.options.seed
                pilot = Pilot.run(self.scorer, self.study.load, len(self.study.kept), seed)
            self._inflation = pilot.inflation
            expected = round(expected * pilot.share_passing(self.request.p_max))
        self._n_expected = min(expected, self.request.top or expected)

    def describe(self, wanted_threads: int, memory: int) -> None:
        request = self.request
        rules = [f"the best {request.top:,}"] if request.top else []
        rules += [f"those with P <= {request.p_max:g}"] if (request.p_max or 1) < 1 else []
        tests = counted(self.scope.n_tests, self._noun)
        log.info("The %s test of %s, keeping %s.", request.test, tests, " of ".join(rules) or "all")
        if request.min_distance:
            log.info("Variants less than %g kb apart are not combined.", request.min_distance)
        if request.max_r2 is not None:
            log.info("Variants with an r2 above %g are not combined.", request.max_r2)
        if request.min_cell:
            log.info("A table with a cell of under %d samples is not reported.", request.min_cell)
        crews = devices.describe([(crew.model, crew.n_threads) for crew in self.crews])
        log.info("%s; up to %s per rank.", crews, format_size(memory))
        if (n_threads := self.crews[0].n_threads) < wanted_threads:
            cure = "raise --memory" + ", or free some on the GPU" * bool(self.scorer.device.memory)
            log.warning(f"Memory allows {n_threads} of {wanted_threads} threads: {cure}.")

    def forecast(self, plan: Plan, share: Budget, speed: float, memory: int) -> dict[str, str]:
        """speed is in tests a second, of all ranks together."""
        if has_plan(folder := self.session.path(".parts")):
            log.info("%s holds unfinished work. The forecast is for the whole search.", folder)
        columns = len(self.places) * self.study.n_samples * 3 // 8
        cached = 0 if self.scorer.device.memory else min(share.cache_bytes, columns)
        records = min(share.record_bytes, 4 * self._n_expected * self.scorer.record_type.itemsize)
        used = share.n_threads * share.thread_bytes + bytes_held(self.catalogue) + cached + records
        seconds = self.scope.n_tests / speed + self._n_expected * tsv.SECONDS_A_ROW
        size = format_size(self._n_expected * self._table.row_bytes)
        return {
            "Tests": f"{self.scope.n_tests:,} in {counted(plan.n_tasks, 'task')}",
            "Memory": f"about {format_size(used)} per rank, of {format_size(memory)} allowed",
            "Time": f"about {format_duration(seconds)}, launched like this",
            "Output": f"about {counted(self._n_expected, 'row')}, {size}",
        }

    def open_parts(self, plan: Plan) -> Parts:
        session, folder = self.session, self.session.path(".parts")
        resumes = has_plan(folder) and not session.options.restart
        options = (
            "order",
            "p_max",
            "top",
            "min_distance",
            "max_r2",
            "min_cell",
            "epi2",
            "je_cellmin",
        )
        sets = self.places.tobytes() + repr((self.scope.n_firsts, self.scope.seconds)).encode()
        identity = {
            "the test": f"{self._test.name}, version {self._test.version}",
            **self.catalogue.fingerprints(),
            "the sets": hashlib.sha256(sets).hexdigest() if self.request.set1 else None,
            **{f"--{name.replace('_', '-')}": getattr(self.request, name) for name in options},
        }
        if self.scope.order > 2:
            identity["the kind of task"] = "tiles of prefixes"
        parts = Parts.open(folder, identity, {"block": plan.block}, session.options.restart)
        if not resumes:  # an estimate must not stand between a user and work already done
            row_bytes = self._table.row_bytes + self.scorer.record_type.itemsize
            needed = LEAST_DISK + self._n_expected * row_bytes * (1 + self.request.plink_output)
            cure = "Keep fewer rows with --p-max or --top. " if needed > 2 * LEAST_DISK else ""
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
        findings = search.findings()
        with self.session.timing("write"):
            n_rows = self._write(findings, search.parts)
        skipped = {reason: findings.tally[reason] for reason in self._test.skip_reasons}
        if counts := ", ".join(
            f"{n:,} {reason.replace('_', ' ')}" for reason, n in skipped.items()
        ):
            log.info("Without a result: %s.", counts)
        log.info("Wrote %s to %s.", counted(n_rows, self._noun), self.session.path(".tsv"))
        own = f".epi.{self._test.plink_suffix}" if self.request.plink_output else None
        for suffix in (f".epi.{kind}" for kind in _PLINK_KINDS):
            if suffix != own and self.session.path(suffix).exists():
                log.warning("%s is from an earlier run.", self.session.path(suffix))
        self.session.write_summary(
            {
                **devices.facts(self.crews),
                "test": self._test.name,
                "order": self.scope.order,
                **self.catalogue.facts(),
                "n_tests": findings.tally["tests"],
                "n_skipped": skipped,
                "n_results": n_rows,
                "lambda_gc": self._inflation,
                "bonferroni": 0.05 / self.scope.n_tests if self.request.p_max else None,
            }
        )
        search.parts.remove()

    def _write(self, findings: Findings, parts: Parts) -> int:
        """No file appears until all are written."""

        def records() -> Iterator[np.ndarray]:
            for chunk in findings.records:
                self.session.stopper.raise_if_interrupted()
                yield chunk

        with contextlib.ExitStack() as drafts:

            def draft(suffix: str) -> Path:
                return drafts.enter_context(storage.publishing(self.session.path(suffix)))

            if self.request.plink_output:
                plink, suffix = (
                    PlinkOutput(self.catalogue, self._test, parts.folder),
                    f".epi.{self._test.plink_suffix}",
                )
                n_rows = self._table.write(draft(".tsv"), plink.sift(records()))
                plink.write_pairs(draft(suffix))
                plink.write_summary(
                    draft(f"{suffix}.summary"), np.sort(self.places[: self.scope.n_firsts])
                )
            else:
                n_rows = self._table.write(draft(".tsv"), records())
            self.session.forget_earlier(".json")
        return n_rows
