"""Retests the significant ones among a search's best rows, and gives each row its verdict."""

import hashlib
import logging
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hpcgen.analyses.epistasis.jobs import Searches
from hpcgen.analyses.epistasis.top_hits import Columns, TopHits
from hpcgen.data import sources
from hpcgen.data.study import Study
from hpcgen.io import plots
from hpcgen.io.genotypes import Calls, Variants
from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.epistasis.permutations import LEVEL
from hpcgen.methods.verdicts import rule
from hpcgen.methods.verdicts.job import NO_TERM, RetestJob
from hpcgen.methods.verdicts.retests import Retested
from hpcgen.methods.verdicts.terms import FileCalls
from hpcgen.run.context import RunContext
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.units import counted

log = logging.getLogger(__name__)

_NO_VALUE = "NA"
_DOMINANCE = ":het"  # follows a variant's ID, in CONDITIONED_ON


def has_p_values(facts: dict[str, Any]) -> bool:
    """Return whether a summary is that of a test with P values. No other has a `bonferroni`."""
    return bool(facts["bonferroni"])


def threshold_of(facts: dict[str, Any]) -> float | None:
    """Return the P value that is significant in a study, or None if its test has no P value."""
    if not has_p_values(facts):
        return None
    return facts.get("fwer_threshold") or facts["bonferroni"]


def is_significant(hits: Columns, facts: dict[str, Any]) -> np.ndarray:
    """Return which rows pass the study's threshold: the permutations', or else Bonferroni's."""
    if facts.get("fwer_threshold") is not None:  # P_FWER serves for tests with no P value too
        return hits["P_FWER"] <= LEVEL
    if has_p_values(facts):
        return hits["P"] <= facts["bonferroni"]
    return np.zeros(len(hits["score"]), bool)


def without_retests(hits: Columns, facts: dict[str, Any]) -> Columns:
    """Return the columns of the verdicts, with no value wherever one needs a retest."""
    is_suggestive = ~is_significant(hits, facts) & has_p_values(facts)
    n_rows = len(is_suggestive)
    return {
        "VERDICT": plots.encoded(np.where(is_suggestive, rule.SUGGESTIVE, _NO_VALUE).tolist()),
        "P_CONDITIONAL": np.full(n_rows, np.nan),
        "CONDITIONED_ON": plots.encoded([_NO_VALUE] * n_rows),
        "P_RANK": np.full(n_rows, np.nan),
    }


class ChosenRows(NamedTuple):
    """The top hits that are retested."""

    rows: np.ndarray  # among the top hits
    ends: np.ndarray  # int64 (rows, order): their variants' numbers in the file
    scores: np.ndarray


def choose(study: Study, top_hits: TopHits, facts: dict[str, Any], is_phase: bool) -> ChosenRows:
    """Root: return the significant rows that lead a clump.

    A phase returns all its significant rows, since any of them may lead once phases are gathered.
    """
    hits = top_hits.hits
    is_chosen = is_significant(hits, facts) & has_p_values(facts)
    rows = np.flatnonzero(is_chosen)
    if len(rows) and not is_phase:
        # Whether a row leads depends only on the better rows, so the later ones are not clumped.
        rows = np.intersect1d(rows, top_hits.best(rows[-1] + 1).leaders, assume_unique=True)
    ends = study.dataset.variants[hits["index"][rows]].astype(np.int64)
    return ChosenRows(rows, ends, hits.get("LOG10P", hits["score"])[rows])


def judge(
    context: RunContext,
    checkpoint: Checkpoint,
    study: Study,
    searches: Searches,
    top_hits: TopHits | None,
    chosen: ChosenRows,
    facts: dict[str, Any],
) -> TopHits | None:
    """All ranks: return the top hits with their verdicts. Only the root has hits and facts."""
    comm = context.comm
    rows, ends, scores = chosen
    store = None
    model = searches.model
    exact = np.empty((0, 2))
    if len(rows):
        if comm.is_root:
            how_many = counted(len(rows), "significant row")
            log.info("Retesting %s with the variants nearby.", how_many)
        job = RetestJob(_file_calls(context, study), searches.retest, ends, scores)
        # The options of the clumps may change between attempts, and with them the rows.
        name = "retests" + hashlib.sha256(ends.tobytes()).hexdigest()[:16]
        store = checkpoint.compute(job, name, job.task_sizes, "retests")
        if model:
            exact = model.exact_scores(checkpoint, job, store)

    def conclude() -> TopHits:
        assert top_hits
        columns = without_retests(top_hits.hits, facts)
        if model and model.is_approximate:
            columns["P_EXACT"] = np.full(len(columns["VERDICT"]), np.nan)
            columns["P_EXACT"][rows[: len(exact)]] = chi_square.p_of(exact[:, 0])
        if store:
            threshold = -math.log10(threshold_of(facts) or 1)
            _fill_in(columns, chosen, store, exact[:, 1], threshold, study.labels.file_variants)
        return replace(top_hits, hits=top_hits.hits | columns)

    # Every rank knows when nothing was retested, and the others then need not wait for the root.
    if not store:
        return conclude() if comm.is_root else None
    return comm.on_root(conclude)


def _file_calls(context: RunContext, study: Study) -> FileCalls:
    """All ranks: return the calls of the whole file, since a dropped variant may explain a row."""

    def vouch_for_all() -> tuple[Calls, np.ndarray]:
        qc = study.labels.qc
        sources.vouch_for(context, qc.genotypes.calls)
        loci = np.column_stack([qc.chromosomes.numbers(), study.labels.file_variants.position])
        return qc.genotypes.calls, loci

    calls, loci = context.comm.from_root(vouch_for_all)
    whole = replace(study.dataset, calls=calls)
    return FileCalls(calls.read, whole.copies_in_file, calls.row_bytes, whole.samples, loci)


def _fill_in(
    columns: Columns,
    chosen: ChosenRows,
    store: ArrayStore,
    exact: np.ndarray,
    threshold: float,
    variants: Variants,
) -> None:
    """Put the results of the retests into the chosen rows of the columns.

    If the retests are approximate, `exact` has the conditional -log10 P of the first few rows.
    """
    rows, _, scores = chosen
    tasks = list(store.read_each(sorted(store.shard_of)))
    retested = np.concatenate([task["scores"] for task in tasks])
    shares = np.concatenate([task["shares"] for task in tasks])
    conditional, rank, _ = retested.T
    conditional[: len(exact)] = np.minimum(conditional[: len(exact)], exact)
    columns["P_CONDITIONAL"][rows] = chi_square.p_of(conditional)
    columns["P_RANK"][rows] = np.where(np.isnan(rank), np.nan, chi_square.p_of(rank))

    verdicts = [text.decode() for text in columns["VERDICT"].tolist()]
    conditions = [_NO_VALUE] * len(verdicts)
    all_terms = np.concatenate([task["terms"] for task in tasks]).tolist()
    for k, row in enumerate(rows.tolist()):
        verdicts[row] = rule.verdict(scores[k], Retested(*retested[k]), shares[k], threshold)
        names = [_name_of(term, variants) for term in all_terms[k] if term != NO_TERM]
        conditions[row] = ",".join(names) or _NO_VALUE
        if verdicts[row] == rule.SINGLE_VARIANT and not names:  # it has failed the exact test alone
            verdicts[row] = rule.SUGGESTIVE
    columns["VERDICT"] = plots.encoded(verdicts)
    columns["CONDITIONED_ON"] = plots.encoded(conditions)


def _name_of(term: int, variants: Variants) -> str:
    number, is_dominance = divmod(term, 2)
    (name,) = variants.take(slice(number, number + 1)).id.tolist()
    return f"{name}{_DOMINANCE}" if is_dominance else name
