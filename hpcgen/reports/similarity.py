"""The report of `hpcgen similarity`.

This analysis has no plots file. The figures come from its main table, an edge list with a row for
each kept pair or triple of vectors, best first, and from its histogram if it has one.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter
from scipy import sparse

from hpcgen.reports import opening
from hpcgen.reports.content import SHOWN_ROWS, Report, Results, Section
from hpcgen.reports.drawing import BLUE, new_figure, new_panels
from hpcgen.units import counted

TITLES = {
    "ps": "Proportional Similarity",
    "ccc": "CCC",
    "duo": "DUO",
    "pearson": "Pearson's correlation",
    "spearman": "Spearman's correlation",
    "cosine": "Cosine",
}

_MAX_EDGES = 2_000_000  # the most rows that are read into memory to find the connected groups
_MAX_NAMED_MEMBERS = 6  # in a group's row of the table
_N_BINS = 50  # of a histogram, at most
_BIN_WIDTH = 0.001  # in the run's own histogram


def report(results: Results) -> Report:
    """Return the report of a comparison of all pairs or triples of vectors."""
    summary = results.summary
    noun = "pairs" if summary["way"] == 2 else "triples"
    headlines = {
        "Vectors": summary["n_vectors"],
        "Fields": summary["n_fields"],
        f"{noun.title()} compared": summary["n_tests"],
        "Rows kept": summary["n_results"],
        "Modules": summary.get("n_modules"),
    }
    title = f"Similarity: {TITLES[summary['metric']]} of {noun}"
    return Report(title, headlines, list(_sections(results)))


def _sections(results: Results) -> Iterator[Section]:
    """Yield the opening, all values if they were counted, and then the sections on the rows."""
    edges = results.table(".tsv", _MAX_EDGES).dropna(subset="VALUE")
    yield _opening(results.summary, edges, results.has(".histogram.tsv"))
    if results.has(".histogram.tsv"):
        yield _all_values(results)
    if edges.empty:
        text = "No value passed the threshold. --top or --histogram shows what they reach."
        yield Section("No rows", text)
        return
    yield _kept_values(results)
    if results.summary.get("n_modules"):
        yield _modules(results)
    else:
        yield _connected_groups(edges, is_truncated=results.summary["n_results"] > _MAX_EDGES)
    best = "largest magnitudes" if results.summary.get("absolute") else "highest values"
    yield Section("The best rows", f"The {best} of the edge list.", table=edges[:SHOWN_ROWS])


def _opening(summary: dict[str, Any], edges: pd.DataFrame, has_histogram: bool) -> Section:
    analysed = (
        f"{summary['n_vectors']:,} vectors, such as genes or variants, were compared in "
        f"{'pairs' if summary['way'] == 2 else 'triples'} over {summary['n_fields']:,} fields, "
        f"such as samples. The measure is {TITLES[summary['metric']]}."
    )
    if edges.empty:
        return opening.section(
            analysed, "Nothing was kept.", "", "lower --threshold, or use --top."
        )
    names = opening.listed(edges.filter(regex="^ID").iloc[0].tolist())
    found = (
        f"The table has {counted(summary['n_results'], 'row')}. The most alike are {names}, at "
        f"{edges['VALUE'].iloc[0]:.3g}."
    )
    if summary.get("n_modules"):
        found += f" The rows form {counted(summary['n_modules'], 'module')}."
    trust = "No value is tested for significance, and a batch or an outlier can make a high one."
    if not has_histogram:
        next_step = "add --histogram, to see whether the rows lie beyond the bulk of the values."
    elif "n_modules" not in summary:
        next_step = "set --threshold where the bulk of the values ends, and add --modules."
    else:
        next_step = "look up the hubs below, or load the edge list into Cytoscape."
    return opening.section(analysed, found, trust, next_step)


def _all_values(results: Results) -> Section:
    """Return a section that plots the run's histogram, which counts every value, kept or not."""
    # A row is a bin, indexed by its lower edge. Empty bins at either end are cut.
    counts = results.table(".histogram.tsv").set_index("min")
    used_bins = np.flatnonzero(counts.to_numpy().any(axis=1))
    if len(used_bins):
        counts = counts.iloc[used_bins[0] : used_bins[-1] + 1]

    # Narrow bins would show only the gaps between the values that counts can take.
    n_joined = math.ceil(len(counts) / _N_BINS)
    joined = counts.groupby(np.arange(len(counts)) // n_joined).sum()
    width = n_joined * _BIN_WIDTH
    bin_edges = counts.index[0] + width * np.arange(len(joined) + 1)

    # If there are several columns, each is for one combination of alleles.
    n_panels = len(joined.columns)
    n_columns = min(n_panels, 2)
    n_rows = math.ceil(n_panels / n_columns)
    figure, panels = new_panels(5 + 2 * n_columns, 1.4 + 2 * n_rows, n_rows, n_columns)
    for axes, (name, column) in zip(panels, joined.items(), strict=False):
        axes.stairs(column.to_numpy(), bin_edges, fill=True, color=BLUE)
        axes.set_yscale("symlog", linthresh=1)  # logarithmic, but with room for a count of 0
        axes.set(title=name if n_panels > 1 else "", ylim=(0, 2 * joined.to_numpy().max() + 1))
        axes.yaxis.set_major_formatter(_count_formatter())
        axes.yaxis.set_minor_formatter(NullFormatter())
    for axes in panels[n_panels:]:
        axes.remove()
    figure.supxlabel(TITLES[results.summary["metric"]], fontsize="medium")
    figure.supylabel(f"Values in a bin of {width:.3g}", fontsize="medium")
    text = "On a logarithmic scale. A threshold belongs where the bulk ends."
    if n_panels > 1:
        text += " Each panel is for one choice of the low (L) and the high (H) allele or value."
    return Section("All values", text, ("histogram", figure))


def _kept_values(results: Results) -> Section:
    """Return a section with a histogram of all the values in the main table."""
    # The table may not fit in memory, so it is read in pieces: once for its range, once to count.
    extremes = [(np.fmin.reduce(piece), np.fmax.reduce(piece)) for piece in results.column("VALUE")]
    low = float(np.nanmin(extremes))
    high = float(np.nanmax(extremes))
    bin_edges = np.linspace(low, max(high, low + 0.001), _N_BINS + 1)
    counts = sum(np.histogram(piece, bin_edges)[0] for piece in results.column("VALUE"))

    figure, axes = new_figure(7, 3.4)
    axes.stairs(counts, bin_edges, fill=True, color=BLUE)
    axes.set(xlabel=TITLES[results.summary["metric"]], ylabel="Rows")
    axes.yaxis.set_major_locator(_count_locator())
    axes.yaxis.set_major_formatter(_count_formatter())
    text = f"They run from {low:.4g} to {high:.4g}."
    if not results.has(".histogram.tsv"):
        text += " A run with --histogram also shows those that were not kept."
    return Section("The values that were kept", text, ("kept", figure))


def _modules(results: Results) -> Section:
    """Return a section on the largest modules, and the best connected members of each."""
    summary = results.summary
    members = results.table(".modules.tsv")
    rows = []
    for number, module in members[members["MODULE"] <= SHOWN_ROWS].groupby("MODULE"):
        hubs = module[:_MAX_NAMED_MEMBERS]
        named = zip(hubs["ID"], hubs["DEGREE"], strict=True)
        rows.append((number, len(module), ", ".join(f"{name} ({n:,})" for name, n in named)))
    table = pd.DataFrame(rows, columns=["Module", "Vectors", "Hubs, with their degrees"])
    text = (
        f"The Leiden algorithm puts the {counted(len(members), 'vector')} that have an edge into "
        f"{counted(summary['n_modules'], 'module')}, with a modularity of "
        f"{summary['modularity']:.2f}. It divides even a network of chance, so trust a module only "
        "if its edges are well beyond the bulk of the values."
    )
    return Section("The largest modules", text, ("modules", _size_chart(table, "Module")), table)


def _size_chart(table: pd.DataFrame, noun: str) -> Figure:
    """Return a bar chart of the sizes of the groups or modules that the column `noun` numbers."""
    figure, axes = new_figure(7, 2.8)
    bars = axes.bar(table[noun], table["Vectors"], color=BLUE)
    axes.bar_label(bars, fmt="{:,.0f}", fontsize=8)
    axes.set(xlabel=noun, ylabel="Vectors", xticks=table[noun], xlim=(0.3, SHOWN_ROWS + 0.7))
    axes.yaxis.set_major_locator(_count_locator())
    return figure


def _connected_groups(edges: pd.DataFrame, is_truncated: bool) -> Section:
    """Return a section on the largest connected components of the graph that the edges form.

    is_truncated says that `edges` is only the beginning of the main table.
    """
    # Number the vectors. edge_vectors has shape (n_edges, 2) for pairs, and (n_edges, 3) otherwise.
    edge_ids = edges.filter(regex="^ID").to_numpy()
    numbers, names = pd.factorize(edge_ids.ravel())
    edge_vectors = numbers.reshape(edge_ids.shape)

    # Linking each vector of a row to the next is enough to connect a triple too.
    sources = edge_vectors[:, :-1].ravel()
    targets = edge_vectors[:, 1:].ravel()
    shape = len(names), len(names)
    graph = sparse.coo_matrix((np.ones(len(sources)), (sources, targets)), shape)
    n_groups, group_of_vector = sparse.csgraph.connected_components(graph, directed=False)

    # Describe each of the largest groups, and name its members that are in the most rows.
    group_of_edge = group_of_vector[edge_vectors[:, 0]]
    degrees = np.bincount(edge_vectors.ravel())
    largest_groups = np.argsort(-np.bincount(group_of_vector), kind="stable")[:SHOWN_ROWS]
    rows = []
    for number, group in enumerate(largest_groups, start=1):
        members = np.flatnonzero(group_of_vector == group)
        values = edges["VALUE"][group_of_edge == group]
        by_degree = members[np.argsort(-degrees[members], kind="stable")]
        best_connected = ", ".join(names[by_degree[:_MAX_NAMED_MEMBERS]])
        if len(members) > _MAX_NAMED_MEMBERS:
            best_connected += ", …"
        rows.append((number, len(members), len(values), max(values, key=abs), best_connected))
    table = pd.DataFrame(
        rows, columns=["Group", "Vectors", "Rows", "Highest value", "Best connected members"]
    )

    subject = f"The best {len(edges):,} rows" if is_truncated else "The rows"
    text = f"{subject} join {counted(len(names), 'vector')} into {counted(n_groups, 'group')}."
    text += " One row is enough to join two groups; --modules would tell them apart."
    return Section(
        "The largest connected groups", text, ("groups", _size_chart(table, "Group")), table
    )


def _count_locator() -> MaxNLocator:
    """Return a locator that puts a few ticks at round whole numbers."""
    return MaxNLocator(6, steps=[1, 2, 5], integer=True)


def _count_formatter() -> FuncFormatter:
    """Return a formatter that writes ticks as whole numbers, with commas between thousands."""
    return FuncFormatter(lambda value, _: f"{value:,.0f}")
