"""The report of hpcgen similarity."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter
from scipy import sparse

from hpcgen.reports.content import SHOWN_ROWS, Report, Results, Section
from hpcgen.reports.drawing import BLUE, canvas
from hpcgen.units import counted

TITLES = {"ps": "Proportional Similarity", "ccc": "CCC", "duo": "DUO"}

_MOST_EDGES, _NAMED, _BINS = 2_000_000, 6, 60


def report(results: Results) -> Report:
    facts = results.summary
    noun = "pairs" if facts["way"] == 2 else "triples"
    headlines = {"Vectors": facts["n_vectors"], "Fields": facts["n_fields"]}
    headlines |= {f"{noun.title()} compared": facts["n_tests"], "Rows kept": facts["n_results"]}
    return Report(
        f"Similarity: {TITLES[facts['metric']]} of {noun}", headlines, list(_sections(results))
    )


def _sections(results: Results) -> Iterator[Section]:
    if results.has(".histogram.tsv"):
        yield _all_values(results)
    edges = results.table(".tsv", _MOST_EDGES).dropna(subset="VALUE")
    if edges.empty:
        yield Section(
            "No rows", "No value passed the threshold. --top or --histogram shows what they reach."
        )
        return
    yield _kept_values(results)
    yield _groups(edges, results.summary["n_results"] > _MOST_EDGES)
    yield Section("The best rows", "The highest values of the edge list.", table=edges[:SHOWN_ROWS])


def _all_values(results: Results) -> Section:
    counts, (figure, axes) = results.table(".histogram.tsv").set_index("min"), canvas(7, 3.6)
    used = np.flatnonzero(counts.to_numpy().any(axis=1))
    counts = counts.iloc[used[0] : used[-1] + 1] if len(used) else counts
    for name, own in counts.items():
        axes.stairs(own.to_numpy(), np.append(counts.index, counts.index[-1] + 0.001), label=name)
    axes.set(xlabel=TITLES[results.summary["metric"]], ylabel="Values in a bin of 0.001")
    axes.set_yscale("symlog", linthresh=1)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    if counts.shape[1] > 1:
        axes.legend(title="Alleles, low and high")
    return Section(
        "All values",
        "On a logarithmic scale. A threshold belongs where the bulk ends.",
        ("histogram", figure),
    )


def _kept_values(results: Results) -> Section:
    ends = [(np.fmin.reduce(own), np.fmax.reduce(own)) for own in results.column("VALUE")]
    low, high = float(np.nanmin(ends)), float(np.nanmax(ends))
    edges = np.linspace(low, max(high, low + 0.001), _BINS + 1)
    figure, axes = canvas(7, 3.4)
    axes.stairs(
        sum(np.histogram(own, edges)[0] for own in results.column("VALUE")),
        edges,
        fill=True,
        color=BLUE,
    )
    axes.set(xlabel=TITLES[results.summary["metric"]], ylabel="Rows")
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5], integer=True))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    text = f"They run from {low:.4g} to {high:.4g}."
    text += " A run with --histogram also shows those that were not kept." * (
        not results.has(".histogram.tsv")
    )
    return Section("The values that were kept", text, ("kept", figure))


def _groups(edges: pd.DataFrame, is_cut: bool) -> Section:
    members = edges.filter(regex="^ID").to_numpy()
    numbers, names = pd.factorize(members.ravel())
    numbers = numbers.reshape(members.shape)
    links = numbers[:, :-1].ravel(), numbers[:, 1:].ravel()
    graph = sparse.coo_matrix((np.ones(len(links[0])), links), (len(names),) * 2)
    n_groups, group_of = sparse.csgraph.connected_components(graph, directed=False)
    sizes, degrees = np.bincount(group_of), np.bincount(numbers.ravel())
    rows = []
    for rank, group in enumerate(np.argsort(-sizes, kind="stable")[:SHOWN_ROWS], 1):
        own, values = (
            np.flatnonzero(group_of == group),
            edges["VALUE"][group_of[numbers[:, 0]] == group],
        )
        hubs = ", ".join(names[own[np.argsort(-degrees[own], kind="stable")[:_NAMED]]])
        rows.append((rank, len(own), len(values), values.max(), hubs + ", …" * (len(own) > _NAMED)))
    table = pd.DataFrame(
        rows, columns=["Group", "Vectors", "Rows", "Highest value", "Best connected members"]
    )
    figure, axes = canvas(7, 2.8)
    axes.bar_label(
        axes.bar(table["Group"], table["Vectors"], color=BLUE), fmt="{:,.0f}", fontsize=8
    )
    axes.set(xlabel="Group", ylabel="Vectors", xticks=table["Group"], xlim=(0.3, SHOWN_ROWS + 0.7))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5], integer=True))
    which = f"The best {len(edges):,} rows" if is_cut else "The rows"
    text = f"{which} join {counted(len(names), 'vector')} into {counted(n_groups, 'group')}."
    return Section("The largest connected groups", text, ("groups", figure), table)
