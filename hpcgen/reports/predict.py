"""The report of `hpcgen predict`, which has no plots file."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from hpcgen.reports import lmm, opening
from hpcgen.reports.content import SHOWN_ROWS, Report, Results, Section
from hpcgen.reports.drawing import BLUE, GREY, ORANGE, new_figure


def report(results: Results) -> Report:
    """Return the report of a genomic prediction."""
    summary = results.summary
    headlines = {
        "Samples": summary["n_samples"],
        "With a value": summary["n_measured"],
        "Variance explained": lmm.format_variance_explained(summary),
        "Held-out correlation": _rounded(summary.get("cv_correlation")),
        "Reliability without a value": _rounded(summary["reliability_of_others"]),
    }
    return Report("Genomic prediction", headlines, list(_sections(results)))


def _rounded(value: float | None) -> str | None:
    return None if value is None else f"{value:.2f}"


def _sections(results: Results) -> Iterator[Section]:
    table = results.table(".tsv").dropna(subset="GEBV")
    yield _opening(table, results.summary)
    yield _observed_against_predicted(table, results.summary)
    yield _reliabilities(table)

    shown = ["FID", "IID", "GEBV", "SE", "RELIABILITY", "OBSERVED", "PREDICTED"]
    if ((table["FID"] == "") | (table["FID"] == table["IID"])).all():
        shown.remove("FID")
    ranked = table.sort_values("GEBV", ascending=False, kind="stable")[shown]
    text = "By their breeding values, GEBV. A sample with no OBSERVED is predicted from the others."
    yield Section("The highest lines", text, table=ranked[:SHOWN_ROWS])
    text = "For a trait in which less is better."
    yield Section("The lowest lines", text, table=ranked[::-1][:SHOWN_ROWS])
    yield lmm.variance_components(results)


def _opening(table: pd.DataFrame, summary: dict[str, Any]) -> Section:
    analysed = (
        f"{summary['n_samples']:,} samples have been given a breeding value for "
        f"{opening.trait(summary)}, from {opening.samples(summary)} with a value. "
        f"{opening.adjustments(summary, has_kinship=True)}"
    )
    found = f"Relatedness explains {lmm.format_variance_explained(summary)} of the variance."
    if table["GEBV"].any():
        best = table.loc[table["GEBV"].idxmax()]
        found += f" The highest line is {best['IID']}, at {best['GEBV']:+.3g} ± {best['SE']:.2g}."
    if "cv_correlation" not in summary:
        next_step = "add --folds 10 before you select on these values."
    elif summary["beats_chance"]:
        next_step = "select by GEBV. To see how new families would fare, give the family to --fold."
    else:
        next_step = "do not select on these values. Check the IDs, or measure more lines."
    return opening.section(analysed, found, summary["finding"], next_step)


def _observed_against_predicted(table: pd.DataFrame, summary: dict[str, Any]) -> Section:
    """Return a section that plots the values against held-out predictions, or else the fit's."""
    if "CV_PREDICTED" in table:
        column, label = "CV_PREDICTED", "Predicted without the sample's fold"
        text = (
            "Each sample is predicted by a fit that saw no value of its fold. Relatives in other "
            "folds help, so new families will do worse than random folds suggest."
        )
        if within := [r for r in summary["cv_correlation_by_fold"].values() if r is not None]:
            text += (
                f" Within a fold, the correlation is {np.mean(within):.2f} on average, and runs "
                f"from {min(within):.2f} to {max(within):.2f}."
            )
    else:
        column, label = "PREDICTED", "Fitted"
        text = (
            "Each value is part of the fit that predicts it, so this flatters the model. "
            "--folds 10 shows how well new samples are predicted."
        )

    points = table.dropna(subset=["OBSERVED", column])
    figure, axes = new_figure(5, 4.6)
    axes.scatter(points[column], points["OBSERVED"], s=9, color=BLUE, alpha=0.5, linewidths=0)
    centre = points[column].mean()
    axes.axline((centre, centre), slope=1, color=GREY, linewidth=1, label="Equal")
    axes.set(xlabel=label, ylabel="Observed")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1))
    return Section("Observed and predicted", text, ("predictions", figure))


def _reliabilities(table: pd.DataFrame) -> Section:
    """Return a section that plots each sample's breeding value and its reliability."""
    figure, axes = new_figure(7, 3.6)
    has_value = table["OBSERVED"].notna()
    groups = (table[has_value], BLUE, "With a value"), (table[~has_value], ORANGE, "Without")
    for samples, colour, label in groups:
        if len(samples):
            points = samples["GEBV"], samples["RELIABILITY"]
            axes.scatter(*points, s=9, color=colour, alpha=0.6, linewidths=0, label=label)
    axes.set(xlabel="GEBV", ylabel="Reliability", ylim=(0, 1))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2)
    text = (
        "A reliability is the squared correlation that the model expects between a sample's GEBV "
        "and its true breeding value."
    )
    return Section("Breeding values and their reliability", text, ("reliability", figure))
