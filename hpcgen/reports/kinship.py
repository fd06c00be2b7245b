"""The report of `hpcgen kinship`.

The plots file holds a square matrix `kinship_KIND` for each kind, and in `samples` the names that
go with the first of them. In a large study these matrices are excerpts, of evenly spaced samples.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy

from hpcgen.reports import opening
from hpcgen.reports.content import SHOWN_ROWS, Report, Results, Section
from hpcgen.reports.drawing import BLUE, new_figure, new_panels, shorten

_MAX_NAMED_SAMPLES = 40  # a heat map with more samples has no room for their names
_MAX_COMPONENTS = 10  # the principal components whose shares of the variance are shown


def report(results: Results) -> Report:
    """Return the report of one or more kinship matrices."""
    summary = results.summary
    headlines = {
        "Samples": summary["n_samples"],
        "Markers": summary["n_variants"],
        "Kinds": ", ".join(summary["kinds"]),
    }
    title = f"Kinship: the {summary['estimator']} estimator"
    return Report(title, headlines, list(_sections(results)))


def _sections(results: Results) -> Iterator[Section]:
    """Yield the sections on the first kind of matrix, and then one on all the other kinds."""
    if "samples" not in results.plots:
        return
    first_kind, *other_kinds = results.summary["kinds"]
    names = results.plots["samples"]
    matrix = results.plots[f"kinship_{first_kind}"].astype(float)
    excerpt_note = ""
    if len(names) < results.summary["n_samples"]:
        excerpt_note = f" These are {len(names):,} of the samples, evenly spaced."

    yield _opening(results.summary, matrix, excerpt_note)
    yield _first_matrix(matrix, first_kind, names, excerpt_note)
    if len(names) > 2:
        yield _principal_components(matrix, excerpt_note)
        yield _closest_pairs(matrix, names, excerpt_note)
    if other_kinds:
        yield _other_matrices(results.plots, other_kinds)


def _opening(summary: dict[str, Any], matrix: np.ndarray, excerpt_note: str) -> Section:
    analysed = (
        f"The relatedness of every pair of {summary['n_samples']:,} samples was computed from "
        f"{summary['n_variants']:,} markers, by the {summary['estimator']} estimator."
    )
    found = ""
    if len(matrix) > 1:
        pairs = matrix[np.triu_indices(len(matrix), 1)]
        found = (
            f"In the matrix {summary['kinds'][0]}, a typical pair has {np.median(pairs):.2g} and "
            f"the closest {pairs.max():.2g}, where a sample has {matrix.diagonal().mean():.2g} "
            f"with itself.{excerpt_note}"
        )
    next_step = "check the closest pairs for duplicates, and give the file to --kinship."
    return opening.section(analysed, found, "", next_step)


def _first_matrix(matrix: np.ndarray, kind: str, names: np.ndarray, excerpt_note: str) -> Section:
    """Return a section with a large heat map, which names the samples if there are few."""
    figure, axes = new_figure(7.2, 6.2)
    order = _plot_heat_map(axes, matrix, kind)
    if len(names) <= _MAX_NAMED_SAMPLES:
        labels = [shorten(name) for name in names[order]]
        axes.set_xticks(range(len(names)), labels, rotation=90, fontsize=7)
        axes.set_yticks(range(len(names)), labels, fontsize=7)
    text = (
        "Samples are in the order of a clustering, so families and populations are "
        "squares on the diagonal."
    )
    return Section(f"The matrix {kind}", text + excerpt_note, ("heatmap", figure))


def _other_matrices(plots: dict[str, np.ndarray], kinds: list[str]) -> Section:
    """Return a section with a small heat map for each kind, three to a row."""
    n_columns = min(3, len(kinds))
    n_rows = math.ceil(len(kinds) / 3)
    figure, panels = new_panels(3.5 * n_columns, 3.1 * n_rows, n_rows, n_columns)
    for axes, kind in zip(panels, kinds, strict=False):
        _plot_heat_map(axes, plots[f"kinship_{kind}"].astype(float), kind)
    for axes in panels[len(kinds) :]:
        axes.remove()
    n_samples = len(plots[f"kinship_{kinds[0]}"])
    text = f"Of {n_samples:,} samples, each clustered for itself."
    return Section("The other matrices", text, ("kinds", figure))


def _plot_heat_map(axes: Any, matrix: np.ndarray, kind: str) -> np.ndarray:
    """Plot a matrix with its samples clustered, and return their indices in the plotted order."""
    first, second = np.triu_indices(len(matrix), 1)
    diagonal = matrix.diagonal()
    # A lone sample has no pairs, so its value with itself has to set the colours.
    pair_values = matrix[first, second] if len(matrix) > 1 else diagonal

    # Taken as inner products, the kinships give the squared distance K[i, i] + K[j, j] - 2 K[i, j].
    order = np.arange(len(matrix))
    if len(matrix) > 2:
        distances = np.sqrt(np.maximum(0, diagonal[first] + diagonal[second] - 2 * pair_values))
        order = hierarchy.leaves_list(hierarchy.linkage(distances, "ward"))

    # The colours span the values between different samples, except for outliers.
    low, high = np.quantile(pair_values, [0.005, 0.998])
    clustered = matrix[np.ix_(order, order)]
    image = axes.imshow(clustered, cmap="YlGnBu", vmin=low, vmax=max(high, low + 1e-6))
    axes.figure.colorbar(image, shrink=0.7, extend="both", label=f"Kinship {kind}")
    axes.set(xticks=[], yticks=[], xlabel="Samples", ylabel="Samples")
    return order


def _principal_components(matrix: np.ndarray, excerpt_note: str) -> Section:
    """Return a section that plots the samples on the first components, and each one's variance."""
    # Decompose the matrix with its rows and columns centred. eigh puts the largest values last.
    means = matrix.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(matrix - means - means[:, None] + means.mean())
    eigenvalues = eigenvalues[::-1].clip(0)
    eigenvectors = eigenvectors[:, ::-1]
    shares = eigenvalues / (eigenvalues.sum() or 1)
    scores = eigenvectors * np.sqrt(eigenvalues)  # of shape (n_samples, n_components)

    # Plot PC 2 against PC 1, and PC 4 against PC 3 if there are enough samples to have them.
    n_panels = 3 if len(matrix) > 4 else 2
    figure, (*scatter_panels, bar_panel) = new_panels(3.5 * n_panels, 3.5, 1, n_panels)
    for index, axes in enumerate(scatter_panels):
        x, y = 2 * index, 2 * index + 1
        axes.scatter(scores[:, x], scores[:, y], s=9, c=BLUE, alpha=0.6, linewidths=0)
        axes.set(xlabel=f"PC {x + 1} ({shares[x]:.1%})", ylabel=f"PC {y + 1} ({shares[y]:.1%})")

    shown_shares = shares[:_MAX_COMPONENTS]
    numbers = 1 + np.arange(len(shown_shares))
    bar_panel.bar(numbers, 100 * shown_shares, color=BLUE)
    bar_panel.set(xlabel="PC", ylabel="Variance, %", xticks=numbers)
    text = (
        "Of the centred matrix, with a point for each sample. Separate clouds are "
        "populations or large families."
    )
    return Section("Principal components", text + excerpt_note, ("components", figure))


def _closest_pairs(matrix: np.ndarray, names: np.ndarray, excerpt_note: str) -> Section:
    """Return a section with a table of the pairs of samples that have the highest kinship."""
    rows, columns = np.triu_indices(len(matrix), 1)
    closest = np.argsort(-matrix[rows, columns], kind="stable")[:SHOWN_ROWS]
    first, second = rows[closest], columns[closest]
    table = pd.DataFrame(
        {"Sample 1": names[first], "Sample 2": names[second], "Kinship": matrix[first, second]}
    )
    text = (
        f"A sample has {matrix.diagonal().mean():.3g} with itself, on average. "
        "Twins and duplicates have about as much with each other."
    )
    return Section("The closest pairs", text + excerpt_note, table=table)
