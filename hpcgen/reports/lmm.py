"""The report of `hpcgen lmm`.

The plots file holds the best variants of the scan and a thinned selection of the others. For each
it has `log10p`, which is -log10 P; `ranks`, its position among all results from 0 for the best; and
`loci`, its chromosome and position.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hpcgen.reports import opening
from hpcgen.reports.content import SHOWN_ROWS, Report, Results, Section
from hpcgen.reports.drawing import BLUE, GREY, LOG_P, ORANGE, Genome, new_figure, plot_qq, shorten

_TEST_NAMES = {"wald": "Wald", "lrt": "likelihood ratio", "score": "score"}


def report(results: Results) -> Report:
    """Return the report of a mixed model, and of its scan of the variants if there was one."""
    summary = results.summary
    headlines = {
        "Samples": summary["n_samples"],
        "Variants tested": summary["n_tests"] or None,
        "Variance explained": format_variance_explained(summary),
        "Inflation factor": summary["lambda_gc"],
        "Bonferroni threshold": summary.get("bonferroni"),
    }
    title = "Mixed model"
    if summary["n_tests"]:
        title += f": the {_TEST_NAMES[summary['test']]} test"
    if summary["loco"]:
        title += ", leaving out each chromosome"
    return Report(title, headlines, list(_sections(results)))


def format_variance_explained(summary: dict[str, Any]) -> str:
    """Return the percentage of variance explained, with its standard error if that is known."""
    text = f"{summary['pve']:.1%}"
    return f"{text} ± {summary['pve_se']:.1%}" if summary.get("pve_se") else text


def approximation_note(summary: dict[str, Any]) -> Section:
    """Return the section on a mixed model of a binary trait, a warning if P has no guard."""
    text = "The mixed model is a linear approximation for a binary trait: BETA is a change in risk."
    is_nominal = summary.get("nominal", True)
    if not is_nominal:
        text += " Firth's logistic test guards P."
    return Section("An approximation", text, is_warning=is_nominal)


def _opening(summary: dict[str, Any]) -> Section:
    study = f"{opening.trait(summary)} in {opening.samples(summary)}"
    adjustments = opening.adjustments(summary, has_kinship=True)
    share = f"Relatedness explains {format_variance_explained(summary)} of the variance."
    if not summary["n_tests"]:
        analysed = f"A mixed model was fitted to {study}. {adjustments}"
        return opening.section(analysed, share, "", "leave out --no-scan to test the variants.")

    analysed = f"Each of {summary['n_tests']:,} variants was tested for an effect on {study}."
    if summary.get("inflated"):
        next_step = "check the trait for outliers, and add any missing covariates with --covar."
    elif summary.get("n_significant"):
        next_step = "give the best to --condition, to see if the others only echo it."
    elif "n_significant" in summary:
        next_step = "more samples would show weaker effects. hpcgen predict needs no single hit."
    else:
        next_step = "run this version, whose P values hold in the tail."
    found = f"{summary.get('finding', '')} {share}".strip()
    trust = opening.calibration(summary)
    return opening.section(f"{analysed} {adjustments}", found, trust, next_step)


def _sections(results: Results) -> Iterator[Section]:
    """Yield the finding and any warnings, the sections on the model, and those on the scan."""
    summary = results.summary
    yield _opening(summary)
    if summary.get("inflated"):
        text = (
            f"The inflation factor is {summary['lambda_gc']:.2f}, where it should be near 1. "
            "Check the kinship and the covariates."
        )
        if summary["loco"]:
            text += " With a chromosome left out, many small true effects raise it too."
        yield Section("P values may be too small", text, is_warning=True)
    if "approximation" in summary["model"]:
        yield approximation_note(summary)
    yield variance_components(results)
    if len(results.plots.get("ranks", ())):
        if Genome(results.plots, results.summary).is_placed:
            yield _manhattan_plot(results)
        yield _qq_plot(results)
    if results.summary["n_results"]:
        table = results.table(".tsv", SHOWN_ROWS).drop(columns="LOG10P")
        text = "BETA is for each copy of A1, whose frequency is FREQ."
        yield Section("The best variants", text, table=table)


def variance_components(results: Results) -> Section:
    """Return a section with a bar and a row of a table for each component of the variance."""
    # The whole model's rows come first. Any others are of fits that leave a chromosome out.
    names = list(results.summary["variance_shares"])
    table = results.table(".variance.tsv", len(names)).drop(columns="LEFT_OUT", errors="ignore")
    table["AT_BOUNDARY"] = np.where(table["AT_BOUNDARY"], "yes", "no")

    figure, axes = new_figure(7, 0.9 + 0.4 * len(names))
    percent_errors = 100 * table["SHARE_SE"].fillna(0) if "SHARE_SE" in table else None
    colours = [BLUE] * (len(names) - 1) + [GREY]  # the last is the residual
    axes.barh(
        range(len(names)),
        100 * table["SHARE"],
        xerr=percent_errors,
        color=colours,
        tick_label=[shorten(name) for name in names],
    )
    axes.set(xlabel="Share of the variance, %", xlim=(0, 100))
    axes.invert_yaxis()
    text = (
        "Of what any covariates leave. A line is the share's standard error, and a component "
        "at its boundary has none."
    )
    return Section("Variance components", text, ("variance", figure), table)


def _manhattan_plot(results: Results) -> Section:
    """Return a section that plots each variant's -log10 P along the genome."""
    genome = Genome(results.plots, results.summary)
    loci = results.plots["loci"]
    chromosomes, positions = loci.T
    scores = results.plots["log10p"]

    figure, axes = new_figure(10, 3.6)
    colours = np.where(chromosomes % 2, GREY, BLUE)
    axes.scatter(genome.coordinates(loci), scores, s=7, c=colours, linewidths=0)
    threshold = -np.log10(results.summary["bonferroni"])
    axes.axhline(threshold, color=ORANGE, linestyle="--", linewidth=1, label="Bonferroni")
    axes.set(ylabel=LOG_P, ylim=(0, None))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1))
    genome.label(axes.xaxis, n_letters=150)

    text = "Each variant's test."
    if len(scores) < results.summary["n_results"]:
        text += " Of points that would cover each other, only some are drawn."
    if (positions <= 0).any():
        text += " Unplaced variants are at the start of their chromosome."
    return Section("Along the genome", text, ("manhattan", figure))


def _qq_plot(results: Results) -> Section:
    """Return a section that plots the scan's P values against those that chance would give."""
    figure, axes = new_figure(4.8, 4.4)
    plot_qq(axes, results.plots["log10p"], results.plots["ranks"], results.summary["n_results"])
    text = (
        "If the model suits the data, all but the best lie on the line. The band is "
        "for independent tests, and linkage widens it."
    )
    if results.summary["loco"]:
        text += " With a chromosome left out, its many small effects lift the points too."
    return Section("Observed and expected P values", text, ("qq", figure))
