"""The report of hpcgen lmm."""

from collections.abc import Iterator

import numpy as np

from hpcgen.reports import drawing
from hpcgen.reports.content import SHOWN_ROWS, Report, Results, Section
from hpcgen.reports.drawing import BLUE, GREY, LOG_P, ORANGE, canvas, short

_TESTS = {"wald": "Wald", "lrt": "likelihood ratio", "score": "score"}


def report(results: Results) -> Report:
    facts = results.summary
    headlines = {
        "Samples": facts["n_samples"],
        "Variants tested": facts["n_tests"] or None,
        "Variance explained": f"{facts['pve']:.1%}{_margin(facts)}",
        "Inflation factor": facts["lambda_gc"],
        "Bonferroni threshold": facts.get("bonferroni"),
    }
    scan = (
        f": the {_TESTS[facts['test']]} test" * bool(facts["n_tests"])
        + ", leaving out each chromosome" * facts["loco"]
    )
    return Report(f"Mixed model{scan}", headlines, list(_sections(results)))


def _margin(facts: dict) -> str:
    """Roughly, for one matrix: its standard error on the scale of its share."""
    (se, _, *others), variance = (
        facts["variance_se"].values(),
        next(iter(facts["variance_components"].values())),
    )
    return "" if others or not se else f" ± {facts['pve'] * se / variance:.1%}"


def _sections(results: Results) -> Iterator[Section]:
    if "approximation" in results.summary["model"]:
        text = "The mixed model is a linear approximation for a binary trait."
        yield Section("An approximation", text, is_warning=True)
    yield _shares(results)
    if len(results.plots.get("ranks", ())):
        yield from [_manhattan(results)] if drawing.Genome(results.plots).is_placed else ()
        figure, axes = canvas(4.8, 4.4)
        drawing.qq(
            axes, results.plots["log10p"], results.plots["ranks"], results.summary["n_results"]
        )
        text = "If the model suits the data, all but the best lie on the line. The band is "
        text += "for independent tests, and linkage widens it."
        text += (
            " With a chromosome left out, its many small effects lift the points too."
            * results.summary["loco"]
        )
        yield Section("Observed and expected P values", text, ("qq", figure))
    if results.summary["n_results"]:
        table = results.table(".tsv", SHOWN_ROWS).drop(columns="LOG10P")
        yield Section(
            "The best variants",
            "BETA is for each copy of A1, whose frequency is FREQ.",
            table=table,
        )


def _shares(results: Results) -> Section:
    names = list(results.summary["variance_shares"])
    table = results.table(".variance.tsv", len(names)).drop(columns="LEFT_OUT", errors="ignore")
    table["AT_BOUNDARY"] = np.where(table["AT_BOUNDARY"], "yes", "no")
    figure, axes = canvas(7, 0.9 + 0.4 * len(names))
    errors = (100 * table["SHARE"] * table["SE"] / table["VARIANCE"]).fillna(0)
    colours = [BLUE] * (len(names) - 1) + [GREY]
    axes.barh(
        range(len(names)),
        100 * table["SHARE"],
        xerr=errors,
        color=colours,
        tick_label=list(map(short, names)),
    )
    axes.set(xlabel="Share of the variance, %", xlim=(0, 100))
    axes.invert_yaxis()
    text = "Of what any covariates leave. A line is the component's standard error, and one "
    text += "at its boundary has none."
    return Section("Variance components", text, ("variance", figure), table)


def _manhattan(results: Results) -> Section:
    genome, loci, scores = (
        drawing.Genome(results.plots),
        results.plots["loci"],
        results.plots["log10p"],
    )
    figure, axes = canvas(10, 3.6)
    axes.scatter(genome.places(loci), scores, 7, np.where(loci[:, 0] % 2, GREY, BLUE), linewidths=0)
    axes.axhline(
        -np.log10(results.summary["bonferroni"]),
        color=ORANGE,
        linestyle="--",
        linewidth=1,
        label="Bonferroni",
    )
    axes.set(ylabel=LOG_P, ylim=(0, None))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1))
    genome.label(axes.xaxis, 150)
    text = "Each variant's test."
    text += " Of points that would cover each other, only some are drawn." * (
        len(scores) < results.summary["n_results"]
    )
    text += " Unplaced variants are at the start of their chromosome." * bool(
        (loci[:, 1] <= 0).any()
    )
    return Section("Along the genome", text, ("manhattan", figure))
