"""Turns a finished search into the tables of hpcgen epistasis, and the facts of its summary."""

import contextlib
import functools
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.analyses.epistasis import messages
from hpcgen.analyses.epistasis.jobs import Searches
from hpcgen.analyses.epistasis.plink import PlinkOutput
from hpcgen.analyses.epistasis.table import ResultTable, TableChunk, remove_chunks
from hpcgen.analyses.epistasis.top_hits import CLUMPS, ClumpRule, TopHits
from hpcgen.data.study import Study
from hpcgen.errors import InputError
from hpcgen.io import plots
from hpcgen.jobs import TESTS
from hpcgen.methods.epistasis.interaction import ChiSquareTest, InteractionTest
from hpcgen.methods.epistasis.null_sample import NullSample
from hpcgen.methods.epistasis.permutations import LEVEL, PermutationMaxima
from hpcgen.run.context import RunContext
from hpcgen.run.results import Results
from hpcgen.runtime import phases
from hpcgen.runtime.findings import Findings
from hpcgen.runtime.parts import PartsFolder
from hpcgen.units import counted

log = logging.getLogger(__name__)

SUFFIXES = ".tsv", CLUMPS, plots.SUFFIX, phases.SUFFIX

_ALL_PLINK_SUFFIXES = ".epi.cc", ".epi.qt", ".epi.co"
_PLOTTED = "plotted "  # begins the names of the plots' arrays in a phase's file


def plink_suffixes(test: InteractionTest) -> tuple[str, str]:
    """Return the suffixes of PLINK's list of pairs and of its summary."""
    return f".epi.{test.plink_suffix}", f".epi.{test.plink_suffix}.summary"


class Output:
    """All ranks call prepare(), and then the root calls write()."""

    def __init__(
        self,
        context: RunContext,
        study: Study,
        searches: Searches,
        parts: PartsFolder,
        findings: Findings,
    ) -> None:
        self._context = context
        self._study = study
        self._searches = searches
        self._parts = parts
        self._findings = findings
        self._options = options = searches.options
        self._rule = ClumpRule(options.clump_kb, options.clump_r2, options.clump_top)
        self._facts: dict[str, Any] = {}
        self._plotted: dict[str, Any] = {}
        self._chunks: list[TableChunk] = []  # with all the rows, if the ranks have printed them

    def prepare(
        self, permuted: Findings | None, sample: NullSample | None, model_facts: dict[str, Any]
    ) -> None:
        """Note the facts so far, and let the ranks merge and print a long table."""
        context = self._context
        comm = context.comm

        def make_table() -> ResultTable:
            self._note_facts(sample, model_facts)
            maxima = self._note_maxima(permuted) if permuted else None
            return ResultTable.of(self._study.labels, self._searches.test, self._findings, maxima)

        table = comm.on_root(make_table)
        if self._findings.n_score_ranges > 1:
            shared_table = comm.broadcast(table)
            assert shared_table
            folder = self._parts.path
            if comm.is_root:  # they are of no use after a failure, which may be a full disk
                context.cleanup.callback(remove_chunks, folder)
            self._chunks = self._findings.map_score_ranges(
                lambda records: shared_table.write_chunk(folder, context.until_stopped(records))
            )
        self._table = table

    def write(self, results: Results) -> dict[str, Any]:
        """Add all tables and files, and return the summary's facts."""
        options = self._options
        test = self._searches.test
        table = self._table
        assert table
        results.supersede(phases.SUFFIX)
        with contextlib.ExitStack() as open_files:
            # The records are merged only once, and pass by whatever else needs them all.
            records = self._findings.records()
            if options.plink_output:
                plink = PlinkOutput(self._study.labels, test, self._parts.path)
                records = plink.noting(records)
            if options.phase:
                phase_draft = results.draft(phases.SUFFIX)
                phase = open_files.enter_context(
                    phases.PhaseWriter.open(phase_draft, options.phase)
                )
                records = phase.noting_keys(records)
            table_draft = results.draft(".tsv") if results.keeps_files else None
            n_rows, best = self._write_table(results, table, records, table_draft)
            how_many = counted(n_rows, options.noun)
            results.announce(f"Wrote {how_many} to {self._context.path('.tsv')}.")
            if n_rows == len(best):
                messages.warn_if_screen_was_tight(self._study, self._searches, best)

            if options.plink_output:
                self._write_plink(results, plink)
            self._warn_of_other_plink_files()
            top_hits = TopHits.of(self._study, table, best, self._rule)
            self._facts |= _count_facts(test.skip_reasons, self._findings.counts)
            self._facts |= {"n_results": n_rows} | top_hits.write(results, self._plotted, n_rows)

            if options.phase:
                assert table_draft
                plotted = {_PLOTTED + name: array for name, array in self._plotted.items()}
                phase.keep(top_hits.arrays() | plotted)
                n_tests = self._searches.selection.n_tests
                more = {"facts": self._facts, "n_tests": n_tests, "rule": self._rule}
                phase.finish(self._parts, options.top, self._findings.counts, table_draft, more)
                return self._facts | {"phase": options.phase}
        return self._facts

    def _write_table(
        self,
        results: Results,
        table: ResultTable,
        records: Iterator[np.ndarray],
        draft: Path | None,
    ) -> tuple[int, np.ndarray]:
        """Return the number of rows, and as many of the best records as are clumped."""
        best = [np.empty(0, table.test.record_type)]
        if self._chunks:
            assert draft
            best += self._findings.records(self._rule.top)
            return table.join(draft, self._context.until_stopped(self._chunks)), np.concatenate(
                best
            )

        def noting_best(batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
            room = self._rule.top
            for batch in self._context.until_stopped(batches):
                if room > 0:
                    best.append(batch[:room].copy())
                    room -= len(batch)
                yield batch

        batches: Iterable[np.ndarray] = noting_best(records)
        if results.is_returned:
            everything = np.concatenate([best[0], *batches])
            columns = table.columns(self._study.labels, everything)
            results.return_table(".tsv", table.header, [columns])
            batches = [everything]
        n_rows = table.write(draft, batches) if draft else sum(map(len, batches))
        return n_rows, np.concatenate(best)

    def _note_facts(self, sample: NullSample | None, model_facts: dict[str, Any]) -> None:
        options = self._options
        self._plotted |= self._study.labels.genome()
        self._facts |= {
            "analysis": "epistasis",
            "test": self._searches.test.name,
            "order": options.order,
            **self._study.facts(),
            "lambda_gc": None,
            "bonferroni": 0.05 / self._searches.selection.scope.n_tests if options.p_max else None,
        }
        if self._searches.model:
            self._facts |= {"screen_p": options.screen_p, "df": options.df} | model_facts
        if sample and sample.inflation is not None:
            self._facts["lambda_gc"] = sample.inflation
            self._plotted["sample"] = sample.test.tail(sample.scores)[1]

    def _note_maxima(self, permuted: Findings) -> PermutationMaxima:
        """Return each permutation's best score, and note the family-wise threshold."""
        test = self._searches.test
        n_permutations = self._options.permutations or 0
        maxima = PermutationMaxima.of(n_permutations, permuted.records())
        threshold = maxima.threshold
        plotted_maxima = maxima.scores[np.isfinite(maxima.scores)]
        condition = f"{test.column_names[-1]} >"
        if isinstance(test, ChiSquareTest):  # whose scores are shown as P values
            condition = "P <"
            plotted_maxima = test.tail(plotted_maxima)[1]
            if threshold is not None:
                threshold = float(test.tail(np.array([threshold]))[0][0])
        if threshold is not None:
            rate = f"a family-wise error rate of {LEVEL:.0%}"
            log.info(f"At {rate}, a hit needs {condition} {threshold:.4g}.")
        self._facts |= {"permutations": n_permutations, "fwer_threshold": threshold}
        self._plotted["maxima"] = plotted_maxima
        return maxima

    def _write_plink(self, results: Results, plink: PlinkOutput) -> None:
        pairs_suffix, summary_suffix = plink_suffixes(self._searches.test)
        scope, indices, _, _ = self._searches.selection
        plink.write_pairs(results.draft(pairs_suffix))
        plink.write_summary(results.draft(summary_suffix), np.sort(indices[: scope.n_firsts]))

    def _warn_of_other_plink_files(self) -> None:
        written = plink_suffixes(self._searches.test) if self._options.plink_output else ()
        for suffix in _ALL_PLINK_SUFFIXES:
            if suffix not in written and self._context.path(suffix).exists():
                log.warning("%s is not from this run.", self._context.path(suffix))


def _count_facts(skip_reasons: Iterable[str], counts: Counter[str]) -> dict[str, Any]:
    """Log the combinations that have no result, and return the summary's counts."""
    n_skipped = {reason: counts[reason] for reason in skip_reasons}
    if n_skipped:
        listed = (f"{n:,} {reason.replace('_', ' ')}" for reason, n in n_skipped.items())
        log.info("Without a result: %s.", ", ".join(listed))
    facts = {"n_tests": counts[TESTS], "n_skipped": n_skipped}
    if counts["refitted"]:
        facts["n_refitted"] = counts["refitted"]
    return facts


def gather_epistasis(
    stored_phases: list[phases.StoredPhase], counts: Counter[str], n_rows: int, results: Results
) -> dict[str, Any]:
    """Add a whole job's clumps and plots, from its phases', and return the facts that are new."""
    first = stored_phases[0]
    if any(phase.more["rule"] != first.more["rule"] for phase in stored_phases):
        raise InputError("These phases differ in their --clump options. Run them with the same.")
    rule = ClumpRule(*first.more["rule"])
    hits_of_phases = (TopHits.from_arrays(phase.arrays(), rule) for phase in stored_phases)
    top_hits = functools.reduce(TopHits.joined, hits_of_phases).best(n_rows)
    plotted = {
        name.removeprefix(_PLOTTED): array
        for name, array in first.arrays().items()
        if name.startswith(_PLOTTED)
    }
    facts = _count_facts(first.more["facts"]["n_skipped"], counts)
    return facts | top_hits.write(results, plotted, n_rows)
