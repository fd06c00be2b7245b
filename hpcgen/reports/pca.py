"""The report of `hpcgen pca`. The plots file holds the first `components`, as rows."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from hpcgen.reports import opening
from hpcgen.reports.content import Report, Results, Section
from hpcgen.reports.drawing import BLUE, PALE, new_figure, new_panels


def report(results: Results) -> Report:
    """Return the report of some principal components."""
    summary = results.summary
    headlines = {
        "Samples": summary["n_samples"],
        "Variants": summary["n_variants"],
        "Components": summary["n_components"],
    }
    sections = [_opening(summary)]
    if results.plots and summary["n_components"] > 1:
        sections.append(_samples(results))
    return Report("Principal components", headlines, [*sections, _eigenvalues(results)])


def _opening(summary: dict[str, Any]) -> Section:
    analysed = (
        f"These are the main directions in which {summary['n_samples']:,} samples differ, over "
        f"{summary['n_variants']:,} variants."
    )
    trust = "A long region of linked variants can make a component that is no population."
    next_step = "if the samples form clouds, allow for them with --pcs or a mixed model."
    return opening.section(analysed, summary["finding"], trust, next_step)


def _samples(results: Results) -> Section:
    """Return a section that plots PC2 against PC1, and PC4 against PC3 if there are so many."""
    vectors, shares = results.plots["components"], results.summary["variance_shares"]
    n_panels = len(vectors) // 2
    figure, panels = new_panels(4.6 * n_panels, 4.2, 1, n_panels)
    size = 4 if vectors.shape[1] < 2000 else 1.5
    for panel, axes in enumerate(panels):
        across, up = 2 * panel, 2 * panel + 1
        axes.plot(vectors[across], vectors[up], ".", color=BLUE, markersize=size, alpha=0.6)
        xlabel, ylabel = (
            f"PC{k + 1}, {100 * shares[k]:.3g}% of the variance" for k in (across, up)
        )
        axes.set(xlabel=xlabel, ylabel=ylabel)
        axes.locator_params(nbins=5)

    text = (
        "Each dot is a sample. Populations are clouds, and a few dots far out are usually a "
        "family, duplicates or a batch."
    )
    if vectors.shape[1] < results.summary["n_samples"]:
        text += f" These are {vectors.shape[1]:,} of them, with all those that lie furthest out."
    return Section("The samples", text, ("components", figure))


def _eigenvalues(results: Results) -> Section:
    summary = results.summary
    numbers = 1 + np.arange(summary["n_components"])
    is_defined = ~np.isin(numbers, summary["undefined_components"])
    figure, axes = new_figure(6.4, 3.0)
    axes.bar(numbers, summary["eigenvalues"], color=np.where(is_defined, BLUE, PALE))
    axes.set(xlabel="Component", ylabel="Eigenvalue", xlim=(0.4, len(numbers) + 0.6))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    table = pd.DataFrame(
        {
            "Component": [f"PC{number}" for number in numbers],
            "Eigenvalue": summary["eigenvalues"],
            "Share of the variance": summary["variance_shares"],
            "Defined": np.where(is_defined, "yes", "no"),
        }
    )
    text = (
        "Components that stand well above the level of the rest are structure. A pale one has "
        "nearly another's eigenvalue, so that only the space of them together is defined."
    )
    return Section("The eigenvalues", text, ("variance", figure), table)
