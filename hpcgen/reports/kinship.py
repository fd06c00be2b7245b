"""The report of hpcgen kinship."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy

from hpcgen.reports.content import SHOWN_ROWS, Report, Results, Section
from hpcgen.reports.drawing import BLUE, canvas, short

_MOST_NAMED, _COMPONENTS = 40, 10


def report(results: Results) -> Report:
    facts = results.summary
    headlines = {"Samples": facts["n_samples"], "Markers": facts["n_variants"]}
    headlines["Kinds"] = ", ".join(facts["kinds"])
    return Report(
        f"Kinship: the {facts['estimator']} estimator", headlines, list(_sections(results))
    )


def _sections(results: Results) -> Iterator[Section]:
    if "samples" not in results.plots:
        return
    (first, *others), names = results.summary["kinds"], results.plots["samples"]
    matrix, n_all = results.plots[f"kinship_{first}"].astype(float), results.summary["n_samples"]
    which = f" These are {len(names):,} of the samples, evenly spaced." * (len(names) < n_all)
    figure, axes = canvas(7.2, 6.2)
    order = _heat_map(axes, matrix, first)
    if len(names) <= _MOST_NAMED:
        labels = list(map(short, names[order]))
        axes.set_xticks(range(len(names)), labels, rotation=90, fontsize=7)
        axes.set_yticks(range(len(names)), labels, fontsize=7)
    text = "Samples are in the order of a clustering, so families and populations are "
    text += "squares on the diagonal."
    yield Section(f"The matrix {first}", text + which, ("heatmap", figure))
    if len(names) > 2:
        yield _components(matrix, which)
        yield _closest(matrix, names, which)
    if others:
        n_columns = min(3, len(others))
        figure, grid = canvas(
            3.5 * n_columns, 3.1 * -(-len(others) // 3), -(-len(others) // 3), n_columns
        )
        for axes, kind in zip(grid, others, strict=False):
            _heat_map(axes, results.plots[f"kinship_{kind}"].astype(float), kind)
        for axes in grid[len(others) :]:
            axes.remove()
        n_shown = len(results.plots[f"kinship_{others[0]}"])
        yield Section(
            "The other matrices",
            f"Of {n_shown:,} samples, each clustered for itself.",
            ("kinds", figure),
        )


def _heat_map(axes: Any, matrix: np.ndarray, kind: str) -> np.ndarray:
    """Returns the samples' order. Colours span the values between samples, but for outliers."""
    above, diagonal = np.triu_indices(len(matrix), 1), matrix.diagonal()
    order, between = np.arange(len(matrix)), matrix[above] if len(matrix) > 1 else diagonal
    if len(matrix) > 2:
        distances = np.sqrt(np.maximum(0, diagonal[above[0]] + diagonal[above[1]] - 2 * between))
        order = hierarchy.leaves_list(hierarchy.linkage(distances, "ward"))
    low, high = np.quantile(between, [0.005, 0.998])
    image = axes.imshow(
        matrix[np.ix_(order, order)], "YlGnBu", vmin=low, vmax=max(high, low + 1e-6)
    )
    axes.figure.colorbar(image, shrink=0.7, extend="both", label=f"Kinship {kind}")
    axes.set(xticks=[], yticks=[], xlabel="Samples", ylabel="Samples")
    return order


def _components(matrix: np.ndarray, which: str) -> Section:
    means = matrix.mean(axis=0)
    values, vectors = np.linalg.eigh(matrix - means - means[:, None] + means.mean())
    values, vectors = values[::-1].clip(0), vectors[:, ::-1]
    shares, scores = values / (values.sum() or 1), vectors * np.sqrt(values)
    n_panels = 1 + (len(matrix) > 4)
    figure, (*panels, bars) = canvas(3.5 * (n_panels + 1), 3.5, 1, n_panels + 1)
    for at, axes in enumerate(panels):
        axes.scatter(*scores[:, 2 * at : 2 * at + 2].T, 9, BLUE, alpha=0.6, linewidths=0)
        x, y = (f"PC {k + 1} ({shares[k]:.1%})" for k in (2 * at, 2 * at + 1))
        axes.set(xlabel=x, ylabel=y)
    numbers = 1 + np.arange(len(shares))[:_COMPONENTS]
    bars.bar(numbers, 100 * shares[:_COMPONENTS], color=BLUE)
    bars.set(xlabel="PC", ylabel="Variance, %", xticks=numbers)
    text = "Of the centred matrix, with a point for each sample. Separate clouds are "
    text += "populations or large families."
    return Section("Principal components", text + which, ("components", figure))


def _closest(matrix: np.ndarray, names: np.ndarray, which: str) -> Section:
    above = np.triu_indices(len(matrix), 1)
    first, second = (own[np.argsort(-matrix[above], kind="stable")[:SHOWN_ROWS]] for own in above)
    table = pd.DataFrame(
        {"Sample 1": names[first], "Sample 2": names[second], "Kinship": matrix[first, second]}
    )
    text = f"A sample has {matrix.diagonal().mean():.3g} with itself, on average. "
    text += "Twins and duplicates have about as much with each other."
    return Section("The closest pairs", text + which, table=table)
