"""The files that hpcgen epistasis writes, and what its summary says."""

import contextlib
import functools
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.analyses.epistasis.jobs import Jobs
from hpcgen.analyses.epistasis.plink import PlinkOutput
from hpcgen.analyses.epistasis.table import ResultTable, TableChunk
from hpcgen.analyses.epistasis.top_hits import CLUMPS, Rule, TopHits
from hpcgen.analyses.session import Session
from hpcgen.analyses.study import Catalogue
from hpcgen.errors import InputError
from hpcgen.io import plots
from hpcgen.methods.epistasis.interaction import ChiSquareTest
from hpcgen.methods.epistasis.null_sample import NullSample
from hpcgen.methods.epistasis.permutations import LEVEL, PermutationMaxima
from hpcgen.methods.epistasis.refit import default_screen
from hpcgen.runtime import phases
from hpcgen.runtime.search import Search
from hpcgen.units import counted

log = logging.getLogger(__name__)

NOUNS = {2: "pair", 3: "triple", 4: "quadruple"}
SUFFIXES = ".tsv", CLUMPS, plots.SUFFIX, phases.SUFFIX
_PLINK_KINDS = ("cc", "qt", "co")

Draft = Callable[[str], Path]


class Results:
    """On the root."""

    def __init__(self, session: Session, catalogue: Catalogue, jobs: Jobs) -> None:
        self._session, self._catalogue, self._jobs = session, catalogue, jobs
        request = self._request = jobs.request
        if request.plink_output:
            suffix = f".epi.{jobs.test.plink_suffix}"
            session.claim_more([suffix, f"{suffix}.summary"])
        self._rule = Rule(request.clump_kb, request.clump_r2, request.clump_top)
        self._plotted = catalogue.genome
        self.facts: dict[str, Any] = {
            "analysis": "epistasis",
            "test": jobs.test.name,
            "order": request.order,
            **catalogue.facts(),
            "lambda_gc": None,
            "bonferroni": 0.05 / jobs.scope.n_tests if request.p_max else None,
            **({"screen_p": request.screen_p, "df": request.df} if request.screen_p else {}),
        }

    def take_pilot(self, pilot: NullSample | None) -> None:
        if not pilot or pilot.inflation is None:
            return
        self.facts["lambda_gc"], self._plotted["sample"] = (
            pilot.inflation,
            pilot.test.tail(pilot.scores)[1],
        )
        sample = counted(len(pilot.scores), f"random {NOUNS[self._request.order]}")
        found = f"The inflation factor is {pilot.inflation:.2f}, among {sample}"
        if not pilot.is_inflated:
            log.info("%s.", found)
        elif self._jobs.is_mixed:
            cure = "Normalise the trait, or drop rare variants with --maf."
            if len(self._catalogue.design.relationships) == 1:
                cure += " The matrices of `hpcgen kinship --kinds a,d,aa` may also help."
            log.warning("%s, so P values are still too small. %s", found, cure)
        else:
            log.warning(
                "%s, so P values are too small, as with relatives or populations. Adjust the "
                "logistic or linear test of pairs with --kinship "
                "(see `hpcgen kinship`) or --covar.",
                found,
            )

    def table(self, search: Search, permuted: Search | None) -> ResultTable:
        maxima = self._maxima(permuted) if permuted else None
        return ResultTable.of(self._catalogue, self._jobs.test, search, maxima)

    def write(self, search: Search, table: ResultTable, pieces: list[TableChunk]) -> dict[str, Any]:
        """The pieces, if there are any, hold all the rows. Returns the facts."""
        session, request, test = self._session, self._request, self._jobs.test
        findings = search.findings(self._rule.top if pieces else None)
        best = [np.empty(0, test.record_type)]

        def noting(chunks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
            room = self._rule.top
            for chunk in session.until_interrupted(chunks):
                if room > 0:
                    best.append(chunk[:room].copy())
                    room -= len(chunk)
                yield chunk

        with session.writing_results(phases.SUFFIX) as draft, contextlib.ExitStack() as files:
            records, path = findings.records, draft(".tsv")
            if request.plink_output:
                records = (plink := PlinkOutput(self._catalogue, test, search.parts.folder)).sift(
                    records
                )
            if request.phase:
                phase = files.enter_context(phases.Writer.open(draft(phases.SUFFIX), request.phase))
                records = phase.copying(records)
            if pieces:
                best.extend(records)
                n_rows = table.join(path, session.until_interrupted(pieces))
            else:
                n_rows = table.write(path, noting(records))
            log.info("Wrote %s to %s.", counted(n_rows, NOUNS[request.order]), session.path(".tsv"))
            if n_rows <= self._rule.top:
                self._check_screen(np.concatenate(best))
            if request.plink_output:
                self._write_plink(plink, draft)
            found = TopHits.of(
                self._catalogue, self._jobs.study, table, np.concatenate(best), self._rule
            )
            self.facts |= _counts(test.skip_reasons, findings.tally) | {"n_results": n_rows}
            self.facts |= found.write(draft, self._plotted, n_rows)
            if request.phase:
                phase.keep(
                    found.arrays() | {f"plotted {name}": own for name, own in self._plotted.items()}
                )
                more = {"facts": self.facts, "n_tests": self._jobs.n_tests, "rule": self._rule}
                phase.finish(search.parts, request.top, findings.tally, path, more)
        own = f".epi.{test.plink_suffix}" if request.plink_output else None
        for suffix in (f".epi.{kind}" for kind in _PLINK_KINDS):
            if suffix != own and session.path(suffix).exists():
                log.warning("%s is not from this run.", session.path(suffix))
        return self.facts | ({"phase": request.phase} if request.phase else {})

    def _check_screen(self, rows: np.ndarray) -> None:
        """With --top, the threshold is known only now."""
        request, n_matrices = self._request, len(self._catalogue.design.relationships)
        if not request.top or (request.screen_p or 1) == 1 or request.phase:
            return
        last_p = 10 ** -rows["score"][-1] if len(rows) == request.top else request.p_max or 1
        if (wanted := default_screen(max(last_p, 1e-300), n_matrices)) > 1.5 * (
            request.screen_p or 1
        ):
            log.warning(
                f"For so many rows the screen is tight, and loses some. Add --screen-p {wanted:g}."
            )

    def _write_plink(self, plink: PlinkOutput, draft: Draft) -> None:
        jobs, suffix = self._jobs, f".epi.{self._jobs.test.plink_suffix}"
        plink.write_pairs(draft(suffix))
        plink.write_summary(draft(f"{suffix}.summary"), np.sort(jobs.places[: jobs.scope.n_firsts]))

    def _maxima(self, permuted: Search) -> PermutationMaxima:
        test, n = self._jobs.test, self._request.permutations or 0
        maxima = PermutationMaxima.of(n, permuted.findings().records)
        threshold, best = maxima.threshold, maxima.scores[np.isfinite(maxima.scores)]
        rule = f"{test.column_names[-1]} >"
        if isinstance(test, ChiSquareTest):
            rule, best = "P <", test.tail(best)[1]
            threshold = None if threshold is None else float(test.tail(np.array([threshold]))[0][0])
        if threshold is not None:
            log.info(
                f"At a family-wise error rate of {LEVEL:.0%}, a hit needs {rule} {threshold:.4g}."
            )
        self.facts |= {"permutations": n, "fwer_threshold": threshold}
        self._plotted["maxima"] = best
        return maxima


def _counts(skip_reasons: Any, tally: Counter[str]) -> dict[str, Any]:
    skipped = {reason: tally[reason] for reason in skip_reasons}
    if counts := ", ".join(f"{n:,} {reason.replace('_', ' ')}" for reason, n in skipped.items()):
        log.info("Without a result: %s.", counts)
    refitted = {"n_refitted": tally["refitted"]} if tally["refitted"] else {}
    return {"n_tests": tally["tests"], "n_skipped": skipped, **refitted}


def gather_epistasis(
    every: list[phases.Phase], tally: Counter[str], n_rows: int, draft: Draft
) -> dict[str, Any]:
    """The clumps and plots of a job, from its phases'. Returns the facts that are new."""
    first, rule = every[0], Rule(*every[0].more["rule"])
    if any(own.more["rule"] != first.more["rule"] for own in every):
        raise InputError("These phases differ in their --clump options. Run them with the same.")
    each = (TopHits.from_arrays(own.arrays(), rule) for own in every)
    found = functools.reduce(TopHits.joined, each).best(n_rows)
    arrays = first.arrays().items()
    plotted = {
        name.removeprefix("plotted "): own for name, own in arrays if name.startswith("plotted ")
    }
    return _counts(first.more["facts"]["n_skipped"], tally) | found.write(draft, plotted, n_rows)
