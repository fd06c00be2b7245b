"""Joins what the phases of a search have stored beside their tables, for hpcgen gather."""

import functools
from collections import Counter
from dataclasses import replace
from typing import Any

from hpcgen.analyses.epistasis import finding, verdicts
from hpcgen.analyses.epistasis.output import PLOTTED, count_facts
from hpcgen.analyses.epistasis.top_hits import ClumpRule, TopHits
from hpcgen.errors import InputError
from hpcgen.run.results import Results
from hpcgen.runtime.phases import StoredPhase


def gather_epistasis(
    stored_phases: list[StoredPhase], counts: Counter[str], n_rows: int, results: Results
) -> dict[str, Any]:
    """Add a whole job's clumps and plots, from its phases', and return the summary's facts."""
    first = stored_phases[0]
    facts = first.more["facts"] | {"n_results": n_rows}
    if any(phase.more["rule"] != first.more["rule"] for phase in stored_phases):
        raise InputError("These phases differ in their --clump options. Run them with the same.")
    if any(phase.more["facts"]["bonferroni"] != facts["bonferroni"] for phase in stored_phases):
        raise InputError("These phases differ in --replicate. Run them all with it, or without.")

    top_hits = functools.reduce(TopHits.joined, map(_top_hits, stored_phases)).best(n_rows)
    plotted = {
        name.removeprefix(PLOTTED): array
        for name, array in first.arrays().items()
        if name.startswith(PLOTTED)
    }
    separating: dict[str, list[str]] = {}
    for phase in stored_phases:
        separating |= phase.more.get("separating", {})
    if "screen_p" in facts:  # each phase has widened its own
        facts["screen_p"] = min(phase.more["facts"]["screen_p"] for phase in stored_phases)
    if verdicts.has_p_values(facts):  # those of version 0.1.0 are nominal, and do not say so
        facts.setdefault("nominal", True)

    facts |= count_facts(facts["n_skipped"], counts)
    facts |= finding.separation_facts(counts, separating)
    facts |= top_hits.write(results, plotted, n_rows, "position_unit" in facts)
    return facts | finding.conclude(top_hits, facts)


def _top_hits(phase: StoredPhase) -> TopHits:
    """Return a phase's top hits. Version 0.1.0 stored only nominal P values, and no verdicts."""
    top_hits = TopHits.from_arrays(phase.arrays(), ClumpRule(*phase.more["rule"]))
    hits = top_hits.hits
    if "VERDICT" not in hits:
        hits = hits | verdicts.without_retests(hits, phase.more["facts"])
        if "P" in hits:
            hits["P_NOMINAL"] = hits["P"]
    return replace(top_hits, hits=hits)
