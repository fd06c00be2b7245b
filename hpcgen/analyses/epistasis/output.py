"""Turns a finished search into the tables of hpcgen epistasis, and the facts of its summary."""

import contextlib
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.analyses.epistasis import chunks, finding, verdicts
from hpcgen.analyses.epistasis.jobs import Searches
from hpcgen.analyses.epistasis.plink import PlinkOutput
from hpcgen.analyses.epistasis.table import ResultTable
from hpcgen.analyses.epistasis.top_hits import CLUMPS, ClumpRule, TopHits, read_words, variants_of
from hpcgen.data.study import Study
from hpcgen.io import plots
from hpcgen.jobs import TESTS
from hpcgen.methods.epistasis import separation
from hpcgen.methods.epistasis.interaction import ChiSquareTest, InteractionTest
from hpcgen.methods.epistasis.null_sample import NullSample
from hpcgen.methods.epistasis.permutations import LEVEL, PermutationMaxima
from hpcgen.methods.epistasis.screening import REFITTED
from hpcgen.methods.epistasis.summaries import SUMMARY
from hpcgen.run.context import RunContext
from hpcgen.run.results import Results
from hpcgen.runtime import phases, ranges
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.findings import Findings
from hpcgen.units import counted

log = logging.getLogger(__name__)

SUFFIXES = ".tsv", CLUMPS, plots.SUFFIX, phases.SUFFIX

_CLUMP_KB = 5000.0
_CROSS_CLUMP_KB = 50_000.0  # which is 50 cM

_ALL_PLINK_SUFFIXES = ".epi.cc", ".epi.qt", ".epi.co"
PLOTTED = "plotted "  # begins the names of the plots' arrays in a phase's file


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
        checkpoint: Checkpoint,
        findings: Findings,
    ) -> None:
        self._context = context
        self._study = study
        self._searches = searches
        self._checkpoint = checkpoint
        self._parts = checkpoint.parts
        self._findings = findings
        self._options = searches.options
        self._facts: dict[str, Any] = {}
        self._plotted: dict[str, Any] = {}
        self._table: ResultTable | None = None
        self._joined: chunks.JoinedTable | None = None  # if the ranks have printed the rows

    def prepare(
        self, permuted: Findings | None, sample: NullSample | None, model_facts: dict[str, Any]
    ) -> None:
        """Note the facts so far, reach the verdicts, and let the ranks print a long table."""
        comm = self._context.comm
        study = self._study
        best = np.empty(0)  # these two are the root's
        top_hits: TopHits | None = None

        def find_best() -> np.ndarray:
            nonlocal best
            self._note_facts(sample, model_facts)
            maxima = self._note_maxima(permuted) if permuted else None
            self._table = ResultTable.of(study.labels, self._searches.test, self._findings, maxima)
            best = self._best_records()
            return variants_of(best)

        def clump(words: list[np.ndarray]) -> verdicts.ChosenRows:
            nonlocal top_hits
            top_hits = self._clump(best, np.concatenate(words))
            return verdicts.choose(study, top_hits, self._facts, bool(self._options.phase))

        # The best rows' variants lie all over the file, so all ranks share the reading of them.
        all_indices = comm.from_root(find_best)
        share = ranges.part(range(len(all_indices)), comm.rank, comm.size)
        indices = all_indices[share.start : share.stop]
        chosen = comm.combine(lambda: read_words(study, indices), clump)
        self._top_hits = verdicts.judge(
            self._context, self._checkpoint, study, self._searches, top_hits, chosen, self._facts
        )
        if self._findings.n_score_ranges > 1:
            self._print_together()

    def write(self, results: Results) -> dict[str, Any]:
        """Add all tables and files, and return the summary's facts."""
        options = self._options
        test = self._searches.test
        table = self._table
        top_hits = self._top_hits
        assert table
        assert top_hits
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
            n_rows = self._write_table(results, table, records, table_draft)
            how_many = counted(n_rows, options.noun)
            results.announce(f"Wrote {how_many} to {self._context.path('.tsv')}.")

            if options.plink_output:
                self._write_plink(results, plink)
            self._warn_of_other_plink_files()
            counts = self._findings.counts
            separating = self._separating_ids()
            self._facts |= count_facts(test.skip_reasons, counts)
            self._facts |= finding.separation_facts(counts, separating)
            self._facts["n_results"] = n_rows
            in_centimorgans = self._study.labels.in_centimorgans
            self._facts |= top_hits.write(results, self._plotted, n_rows, in_centimorgans)
            self._facts |= finding.conclude(top_hits, self._facts)

            if options.phase:
                assert table_draft
                plotted = {PLOTTED + name: array for name, array in self._plotted.items()}
                phase.keep(top_hits.arrays() | plotted)
                n_tests = self._searches.selection.n_tests
                more = {"facts": self._facts, "n_tests": n_tests, "rule": self._rule}
                more["separating"] = separating
                phase.finish(self._parts, options.top, counts, table_draft, more)
                in_phase = f"In this phase alone: {self._facts['finding']}"
                return self._facts | {"phase": options.phase, "finding": in_phase}
        return self._facts

    @property
    def _rule(self) -> ClumpRule:
        """Root: the rule for clumps. A genetic map means a cross, where linkage reaches further."""
        options = self._options
        kb = options.clump_kb
        if kb is None:
            kb = _CROSS_CLUMP_KB if self._study.labels.in_centimorgans else _CLUMP_KB
        return ClumpRule(kb, options.clump_r2, options.clump_top)

    def _clump(self, records: np.ndarray, words: np.ndarray) -> TopHits:
        """Root: return the best rows, clumped. The arguments are as in TopHits.of."""
        table = self._table
        assert table
        top_hits = TopHits.of(self._study, table, records, words, self._rule)
        if self._options.replicate and "BETA" in table.header:
            signs = self._searches.selection.listed_signs(records["index"])
            top_hits.hits[finding.IS_REVERSED] = signs * table.statistics(records)["BETA"] < 0
        return top_hits

    def _print_together(self) -> None:
        """All ranks: print a chunk of the table for each range of scores, and join them."""
        context = self._context
        comm = context.comm
        folder = self._parts.path
        table = comm.broadcast(self._table)
        assert table
        if comm.is_root:  # the chunks are of no use after a failure, which may be a full disk
            context.cleanup.callback(chunks.remove_all, folder)
        printed = self._findings.map_score_ranges(
            lambda records: table.write_chunk(folder, context.until_stopped(records))
        )
        self._joined = chunks.join(comm, folder, table.header_line, printed, context.stopper.check)

    def _best_records(self) -> np.ndarray:
        """Return as many of the best records as are clumped."""
        empty = np.empty(0, self._searches.test.record_type)
        records = np.concatenate([empty, *map(np.copy, self._findings.records(self._rule.top))])
        return records[records["score"] != SUMMARY] if self._options.plink_output else records

    def _separating_ids(self) -> dict[str, list[str]]:
        """Return the IDs of the first pairs that separate the classes, for separation_facts."""
        labels = self._study.labels
        return {
            finding.name_of(pair): labels.file_variants.take(labels.numbers[pair]).id.tolist()
            for pair in separation.first_pairs(self._findings.counts)
        }

    def _write_table(
        self,
        results: Results,
        table: ResultTable,
        records: Iterator[np.ndarray],
        draft: Path | None,
    ) -> int:
        """Write the main table to any draft and for any Python caller, and count its rows."""
        if self._joined:
            assert draft
            return self._joined.move_to(draft)

        batches: Iterable[np.ndarray] = self._context.until_stopped(records)
        if results.is_returned:
            everything = np.concatenate([np.empty(0, table.test.record_type), *batches])
            columns = table.columns(self._study.labels, everything)
            results.return_table(".tsv", table.header, [columns])
            batches = [everything]
        return table.write(draft, batches) if draft else sum(map(len, batches))

    def _note_facts(self, sample: NullSample | None, model_facts: dict[str, Any]) -> None:
        options = self._options
        self._plotted |= self._study.labels.genome()
        self._facts |= {
            "analysis": "epistasis",
            "test": self._searches.test.name,
            "order": options.order,
            **self._study.facts(),
            **self._study.labels.map_facts(),
            "lambda_gc": None,
            "bonferroni": self._searches.selection.bonferroni if options.p_max else None,
        }
        if options.p_max:
            self._facts |= {"nominal": options.nominal, "p_max": options.p_max, "top": options.top}
        if options.replicate:
            self._facts["replicate"] = True
        if self._searches.model:
            self._facts |= {"screen_p": options.screen_p, "df": options.df} | model_facts
        if sample and sample.inflation is not None:
            self._facts |= {"lambda_gc": sample.inflation, "inflated": sample.is_inflated}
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
        scope, indices = self._searches.selection[:2]
        plink.write_pairs(results.draft(pairs_suffix))
        plink.write_summary(results.draft(summary_suffix), np.sort(indices[: scope.n_firsts]))

    def _warn_of_other_plink_files(self) -> None:
        written = plink_suffixes(self._searches.test) if self._options.plink_output else ()
        for suffix in _ALL_PLINK_SUFFIXES:
            if suffix not in written and self._context.path(suffix).exists():
                log.warning("%s is not from this run.", self._context.path(suffix))


def count_facts(skip_reasons: Iterable[str], counts: Counter[str]) -> dict[str, Any]:
    """Log the combinations that have no result, and return the summary's counts."""
    n_skipped = {reason: counts[reason] for reason in skip_reasons}
    if n_skipped:
        listed = (f"{n:,} {reason.replace('_', ' ')}" for reason, n in n_skipped.items())
        log.info("Without a result: %s.", ", ".join(listed))
    facts = {"n_tests": counts[TESTS], "n_skipped": n_skipped}
    if counts[REFITTED]:
        facts["n_refitted"] = counts[REFITTED]
    return facts
