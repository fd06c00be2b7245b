"""The report of a run of several traits: a table of them all, and then each one's sections."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from hpcgen.reports import opening
from hpcgen.reports.content import Report, Results, Section
from hpcgen.reports.epistasis_opening import has_mixed_model
from hpcgen.units import counted

MOST_SHOWN = 20  # traits that get sections of their own

# The headings of the table, by the keys of a trait's summary.
_COLUMNS = {
    "n_samples": "Samples",
    "n_measured": "With a value",
    "pve": "Variance explained",
    "lambda_gc": "Inflation factor",
    "cv_correlation": "Held-out correlation",
}


def report(results: Results, of_one: Callable[[Results], Report]) -> Report:
    """Return the report, given the function that makes that of one trait."""
    summary = results.summary
    traits = {name: facts for name, facts in summary["traits"].items() if "error" not in facts}
    headlines: dict[str, object] = {
        "Traits analysed": len(traits),
        "Without results": len(summary["failed_traits"]) or None,
    }
    sections = [_opening(summary, traits)]
    for name in summary["failed_traits"]:
        text = summary["traits"][name]["error"]
        sections.append(Section(f"{name} has no results", text, is_warning=True))
    sections.append(_overview(traits))

    for number, name in enumerate(list(traits)[:MOST_SHOWN]):
        content = of_one(_of_trait(results, number, name))
        sections += _labelled_sections(content, list(summary["traits"]).index(name), name)
    title = f"hpcgen {summary['analysis']} of {counted(len(traits), 'trait')}"
    return Report(title, headlines, sections)


def _opening(summary: dict[str, Any], traits: dict[str, dict[str, Any]]) -> Section:
    """Return what holds for all the traits, and name those that stand out."""

    def named(has: Callable[[dict[str, Any]], object]) -> str:
        names = [f"“{name}”" for name, facts in traits.items() if has(facts)]
        return opening.listed(names) if names else ""

    sizes = [facts.get("n_measured", facts["n_samples"]) for facts in traits.values()]
    samples = counted(max(sizes), "sample")
    if min(sizes) < max(sizes):
        samples = f"{min(sizes):,} to {samples}"
    first = summary | next(iter(traits.values()))
    has_kinship = summary["analysis"] != "epistasis" or has_mixed_model(first)
    analysed = f"Each trait was analysed alone, in {samples}. "
    analysed += opening.adjustments(first, has_kinship)

    found = summary["finding"]
    if named(lambda facts: facts.get("n_significant_clumps")):
        interacting = named(lambda facts: facts.get("verdicts", {}).get("interaction"))
        if interacting:
            found += f" An interaction survives the retests for {interacting}."
        else:
            found += " But nothing survives the retests as an interaction."

    trust = []
    if inflated := named(opening.is_inflated):
        trust.append(f"The P values are inflated for {inflated}, and cannot be trusted there.")
    if first.get("nominal"):
        trust.append(opening.TEXTBOOK_P)
    next_step = "read each trait's own opening below."
    return opening.section(analysed, found, " ".join(trust), next_step)


def _overview(traits: dict[str, dict[str, Any]]) -> Section:
    columns: dict[str, list] = {"Trait": list(traits)}
    for key, heading in (*_COLUMNS.items(), ("finding", "Finding")):
        values = [facts.get(key) for facts in traits.values()]
        if any(value is not None for value in values):
            columns[heading] = values
    text = "Each is analysed as it would be alone, so no threshold allows for their number."
    if len(traits) > MOST_SHOWN:
        text += f" Only the first {MOST_SHOWN} have sections below."
    return Section("The traits", text, table=pd.DataFrame(columns))


def _of_trait(results: Results, number: int, name: str) -> Results:
    """Return one trait's part of the results. number is its place among the traits analysed."""
    summary = results.summary
    prefix = f"{number} "  # of the names of this trait's arrays in the plots file
    plots = {
        key.removeprefix(prefix): it for key, it in results.plots.items() if key.startswith(prefix)
    }
    facts = summary["traits"][name]
    table = partial(_rows_of, results, facts["rows"])
    return replace(results, summary=summary | facts, plots=plots, table=table)


def _rows_of(
    results: Results,
    rows: dict[str, list[int]],
    suffix: str,
    n_rows: int | None = None,
    first_row: int = 0,
) -> pd.DataFrame:
    """Return a trait's rows of a table, given where they start and stop."""
    start, stop = rows[suffix]
    n_wanted = stop - start if n_rows is None else min(n_rows, stop - start)
    return results.table(suffix, n_wanted, start + first_row).drop(columns="TRAIT")


def _labelled_sections(content: Report, number: int, name: str) -> Iterator[Section]:
    """Yield a trait's sections with its name in their titles, and its number in their figures'."""
    for section in content.sections:
        figure = section.figure and (f"{section.figure[0]}{number + 1}", section.figure[1])
        yield replace(section, title=f"{name}: {section.title}", figure=figure)
