"""The report of `hpcgen epistasis`.

A hit is a kept combination of `order` variants. The figures use these arrays of the plots file,
any of which may be absent:

- `sample` holds -log10 P for a random sample of the tests.
- `scores` holds the best hits' scores, best first. They are -log10 P if the test gives P values.
- `loci` has shape (n_hits, order, 2), and holds the chromosome and position of each hit's variants.
- `cells` holds three tables for the best hit of each of the first clumps: the number of samples,
  the trait's mean and its standard deviation in each of the 3**order genotype cells.
- `cell_id`, `cell_a1` and `cell_a2` hold the IDs and alleles of those hits' variants.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from hpcgen.reports import epistasis_opening, opening
from hpcgen.reports.content import SHOWN_ROWS, Report, Results, Section
from hpcgen.reports.drawing import (
    BLUE,
    GREY,
    LOG_P,
    ORANGE,
    PALE,
    Genome,
    new_figure,
    new_panels,
    plot_qq,
    shorten,
)
from hpcgen.reports.epistasis_opening import NOUN_BY_ORDER, has_mixed_model
from hpcgen.reports.lmm import approximation_note
from hpcgen.units import counted

_STATISTIC_COLUMNS = "N", "MIN_CELL", "BETA", "STAT", "LOGBF", "P", "P_RAW", "P_FWER", "R2"
_VERDICT_COLUMNS = "VERDICT", "P", "P_EXACT", "P_FWER", "P_CONDITIONAL", "P_RANK", "CONDITIONED_ON"
_BONFERRONI_LEVEL = 0.05  # the summary's threshold is this, divided by a whole search's tests

# How the panels of the trait by genotype are laid out. A higher order needs wider panels.
_MAX_PANELS_BY_ORDER = {2: 6, 3: 6, 4: 3}
_MAX_COLUMNS_BY_ORDER = {2: 3, 3: 2, 4: 1}
_GENOTYPE_STYLES = (GREY, "o"), (BLUE, "s"), (ORANGE, "^")  # for 0, 1 and 2 copies of A1


def report(results: Results) -> Report:
    """Return the report of a search for interactions."""
    summary = results.summary
    noun = NOUN_BY_ORDER[summary["order"]]
    headlines = {
        "Samples": summary.get("n_samples"),
        "Variants": summary.get("n_variants"),
        f"{noun.title()} tested": summary["n_tests"],
        "Rows kept": summary["n_results"],
        "Clumps": summary.get("n_clumps"),
        "Inflation factor": summary.get("lambda_gc"),
        "Bonferroni threshold": summary.get("bonferroni"),
        "Permutation threshold": summary.get("fwer_threshold"),
    }
    title = f"Epistasis: the {summary['test']} test of {noun}"
    if has_mixed_model(summary):
        title += " in a mixed model"
    if "covariates" in summary:
        title += ", with covariates"
    return Report(title, headlines, list(_sections(results)))


def _n_tests_of_whole_search(summary: dict[str, Any]) -> int:
    """Return the number of tests that Bonferroni's threshold is for. A run may do only some."""
    return round(_BONFERRONI_LEVEL / summary["bonferroni"])


def _sections(results: Results) -> Iterator[Section]:
    """Yield the opening, the warnings, and each section that has something to show."""
    summary = results.summary
    plots = results.plots
    yield epistasis_opening.section(results)
    if "separating_pairs" in summary:
        yield _separation_warning(summary)
    if opening.is_inflated(summary):
        yield _inflation_warning(summary)
    if "approximation" in summary.get("model", ""):
        yield approximation_note(summary)
    if len(plots.get("sample", ())):
        yield _qq_plots(results)
    if not summary["n_results"]:
        text = "Nothing passed the threshold. --top keeps the best, whatever their P."
        yield Section("No rows", text)
        return
    if "loci" in plots:
        if Genome(plots, summary).is_placed:
            yield _hit_map(results)
        yield _clumps(results)
    if len(plots.get("cells", ())):
        yield _trait_by_genotype(results)
    yield _best_rows(results)


def _inflation_warning(summary: dict[str, Any]) -> Section:
    text = (
        f"The inflation factor is {summary['lambda_gc']:.2f}, where it should be near 1. "
        "Relatives or populations can cause that, and most findings may then be false. "
    )
    if has_mixed_model(summary):
        text += "Check the trait for outliers."
    else:
        text += "Adjust with --mixed or --covar."
    return Section("P values are too small", text, is_warning=True)


def _separation_warning(summary: dict[str, Any]) -> Section:
    pairs = summary["separating_pairs"]
    text = (
        f"In {counted(summary['n_separating'], 'pair')} the genotypes tell every case from every "
        "control. Such a pair explains the trait, but may need no product term in log odds, and "
        "so have no small P."
    )
    if len(pairs) < summary["n_separating"]:
        text += f" These are the first {len(pairs)}."
    table = pd.DataFrame(pairs, columns=["ID1", "ID2"])
    return Section("Pairs that separate the classes", text, table=table, is_warning=True)


def _qq_plots(results: Results) -> Section:
    """Return a section with a QQ plot of the random sample, and perhaps one of the best hits."""
    sample = np.sort(results.plots["sample"])[::-1]
    hit_scores = results.plots["scores"]
    n_tests = _n_tests_of_whole_search(results.summary)

    # The hits' ranks are known only after a whole search. They add nothing to the first plot if
    # the sample has every test.
    is_whole_search = results.summary["n_tests"] == n_tests
    shows_hits = len(hit_scores) > 0 and is_whole_search and n_tests > len(sample)
    n_panels = 2 if shows_hits else 1
    figure, panels = new_panels(4.6 * n_panels, 4.2, 1, n_panels)

    plot_qq(panels[0], sample, np.arange(len(sample)), len(sample))
    panels[0].set_title(f"A random sample of {len(sample):,}, by nominal P")
    text = (
        "If the test suits the data, a random sample lies on the line. The band is for "
        "independent tests, and linkage widens it."
    )
    if shows_hits:
        axes = panels[1]
        plot_qq(axes, hit_scores, np.arange(len(hit_scores)), n_tests)
        axes.set_title(f"The best {len(hit_scores):,} of {n_tests:,}")
        threshold = np.log10(n_tests / _BONFERRONI_LEVEL)
        axes.axhline(threshold, color=ORANGE, linestyle="--", linewidth=1, label="Bonferroni")
        axes.legend(loc="upper left", frameon=True, edgecolor="none", framealpha=1)
        text += " Findings rise above the line among the best."
    return Section("Observed and expected P values", text, ("qq", figure))


def _hit_map(results: Results) -> Section:
    """Return a section that plots the genome against itself, with dots for the pairs in hits."""
    genome = Genome(results.plots, results.summary)
    order = results.summary["order"]

    # The worst hits come first, so that the best are drawn on top.
    hit_scores = results.plots["scores"][::-1]
    coordinates = genome.coordinates(results.plots["loci"][::-1])  # of shape (n_hits, order)

    # A hit is drawn as every pair of its variants.
    first, second = np.triu_indices(order, 1)
    pairs = np.column_stack([coordinates[:, first].ravel(), coordinates[:, second].ravel()])
    scores = np.repeat(hit_scores, len(pairs) // len(hit_scores))
    sizes = 8 + 40 * (scores - scores[0]) / (np.ptp(scores) or 1)

    figure, axes = new_figure(7.2, 6.2)
    if len(genome.edges) < 100:  # more lines between chromosomes would fill the plot
        for edge in genome.edges:
            axes.axhline(edge, color=PALE, linewidth=0.6, zorder=0)
            axes.axvline(edge, color=PALE, linewidth=0.6, zorder=0)

    # Each pair has a dot on either side of the diagonal.
    x = pairs.ravel()
    y = pairs[:, ::-1].ravel()
    dots = axes.scatter(x, y, s=sizes.repeat(2), c=scores.repeat(2), cmap="viridis_r", linewidths=0)
    figure.colorbar(dots, label=_score_name(results.summary), shrink=0.6)
    axes.set_box_aspect(1)
    genome.label(axes.xaxis, n_letters=80)
    genome.label(axes.yaxis, n_letters=90)

    text = (
        f"{counted(len(coordinates), 'row')}, from the best, mirrored. "
        "Near the diagonal, linkage can mimic an interaction."
    )
    if order > 2:
        text += " Each is drawn as all its pairs."
    positions = results.plots["loci"][..., 1]
    if (positions <= 0).any():
        text += " Unplaced variants are at the start of their chromosome."
    return Section("Where the best rows are", text, ("map", figure))


def _score_name(summary: dict[str, Any]) -> str:
    if summary["bonferroni"]:  # only a test with P values has this threshold
        return LOG_P
    return "LOGBF" if summary["test"] == "k2" else "STAT"


def _clumps(results: Results) -> Section:
    """Return a section with a table of the first clumps: their loci and their best hits."""
    summary = results.summary
    clumps = results.table(".clumps.tsv", SHOWN_ROWS)
    in_centimorgans = "position_unit" in summary
    columns = {"Clump": clumps["CLUMP"], "Rows": clumps["N_HITS"]}
    for k in range(1, summary["order"] + 1):
        loci = clumps[[f"CHR{k}", f"START{k}", f"END{k}"]].itertuples(index=False)
        columns[f"Locus {k}"] = [_format_locus(in_centimorgans, *locus) for locus in loci]
        columns[f"Best ID{k}"] = clumps[f"ID{k}"]
    has_verdicts = "VERDICT" in clumps and summary["bonferroni"]
    statistics = clumps.filter(_VERDICT_COLUMNS if has_verdicts else _STATISTIC_COLUMNS)
    table = pd.DataFrame(columns).join(statistics)

    text = (
        "Rows whose ends are near and linked to a better row's. The best "
        f"{counted(summary['n_clumped'], 'row')} form {counted(summary['n_clumps'], 'clump')}"
    )
    if len(table) < summary["n_clumps"]:
        text += f", of which these are the first {len(table)}"
    text += "."
    positions = clumps.filter(like="POS")
    is_unplaced = positions.isna() if in_centimorgans else positions <= 0
    if is_unplaced.any(axis=None):
        text += " An unplaced variant is near no other."
    if has_verdicts:
        text += (
            " A clump is suggestive if its best row is not significant, and single-variant if the "
            "terms in CONDITIONED_ON explain it. It is scale if it survives those but not on the "
            "trait's normal scores (P_RANK), or if they explain it in log odds but not in risks. "
            "It is an interaction if it survives all that."
        )
    return Section("Clumps", text, table=table)


def _format_locus(in_centimorgans: bool, chromosome: str, start: float, end: float) -> str:
    """Return a stretch as text in Mb or cM, with one number if its ends round alike."""
    if math.isnan(end) or (end <= 0 and not in_centimorgans):
        return f"{chromosome}: unplaced"
    scale, unit = (1, "cM") if in_centimorgans else (1e6, "Mb")
    ends = dict.fromkeys(f"{position / scale:.2f}" for position in (start, end))
    stretch = "\N{EN DASH}".join(ends)
    return f"{chromosome}: {stretch} {unit}"


def _trait_by_genotype(results: Results) -> Section:
    """Return a section with a panel for each hit in `cells`, as far as there is room."""
    order = results.summary["order"]
    n_hits = len(results.plots["cells"])
    n_panels = min(n_hits, _MAX_PANELS_BY_ORDER[order])
    n_columns = min(n_hits, _MAX_COLUMNS_BY_ORDER[order])
    n_rows = math.ceil(n_panels / n_columns)
    width = 10 if order > 2 else 3.6 * n_columns + 0.4
    height = (2.4 + order / 3) * n_rows
    figure, panels = new_panels(width, height, n_rows, n_columns)
    for axes in panels[n_panels:]:
        axes.remove()
    for hit, axes in enumerate(panels[:n_panels]):
        _plot_cells(axes, results, hit)

    text = (
        "For the best row of the first clumps: the unadjusted trait in each genotype cell, with "
        "its standard error. A point with no bar has one sample, or no variation."
    )
    if order == 2:
        text += " An interaction makes the lines differ in slope."
    text += " The best of many rows look striking by chance, so go by the verdicts."
    return Section("The trait by genotype", text, ("cells", figure))


def _plot_cells(axes: Any, results: Results, hit: int) -> None:
    """Plot the trait's mean and standard error in each genotype cell of one hit in `cells`.

    Each genotype of the last variant is a series. The other variants' genotypes are along x.
    Empty cells are left out, so that a line joins the two homozygotes of inbred lines.
    """
    plots = results.plots
    summary = results.summary
    order = summary["order"]
    is_binary = "n_cases" in summary
    counts, means, deviations = plots["cells"][hit].reshape(3, -1, 3)  # each (3**(order - 1), 3)
    variant_ids = plots["cell_id"][hit]
    alleles = zip(plots["cell_a1"][hit], plots["cell_a2"][hit], strict=True)
    *x_genotypes, series_genotypes = [_genotype_names(a1, a2) for a1, a2 in alleles]

    occupied_rows = np.flatnonzero(counts.any(axis=1))
    for copies in np.flatnonzero(counts.any(axis=0)):
        colour, marker = _GENOTYPE_STYLES[copies]
        places = np.flatnonzero(counts[occupied_rows, copies])
        cells = occupied_rows[places], copies
        axes.errorbar(
            places + (copies - 1) / 15,  # side by side, so that the bars show
            means[cells],
            deviations[cells] / np.sqrt(counts[cells]),
            color=colour,
            marker=marker,
            markersize=4,
            linestyle="-" if order == 2 else "none",
            label=series_genotypes[copies],
        )

    # As in the tables, the first variant's genotype changes slowest.
    tick_labels = ["\n".join(genotypes) for genotypes in itertools.product(*x_genotypes)]
    axes.set_xticks(range(len(occupied_rows)), np.take(tick_labels, occupied_rows), fontsize=8)
    axes.set(
        xlabel=", ".join(map(shorten, variant_ids[:-1])),
        ylabel="Share of cases" if is_binary else f"Mean {shorten(summary.get('trait', 'trait'))}",
    )
    axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.legend(
        title=shorten(variant_ids[-1]),
        ncols=3,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        fontsize=8,
        columnspacing=0.8,
    )


def _genotype_names(a1: str, a2: str) -> list[str]:
    """Return the labels of the genotypes with 0, 1 and 2 copies of A1, such as G/G, A/G and A/A."""
    a1 = shorten(a1, 3)
    a2 = shorten(a2, 3)
    return [f"{a2}/{a2}", f"{a1}/{a2}", f"{a1}/{a1}"]


def _best_rows(results: Results) -> Section:
    """Return a section with the IDs and statistics of the main table's first rows."""
    summary = results.summary
    rows = results.table(".tsv", SHOWN_ROWS)
    columns = [name for name in rows if name.startswith("ID") or name in _STATISTIC_COLUMNS]
    text = "MIN_CELL is the smallest genotype cell. Linked variants (R2) can mimic an interaction."
    if summary["bonferroni"] and summary.get("nominal", True):
        text += " P is the nominal value, which can be far too small where a cell is small."
    if summary.get("replicate"):
        text += " Bonferroni's threshold is for the listed pairs, which another cohort gave."
    elif summary["bonferroni"] and _n_tests_of_whole_search(summary) > summary["n_tests"]:
        text += " Bonferroni's threshold is for a whole search, of which these are a part."
    if summary.get("screen_p", 1) < 1:
        text += f" Only pairs that a screen gave P ≤ {summary['screen_p']:g} were fitted."
    return Section("The best rows", text, table=rows[columns])
