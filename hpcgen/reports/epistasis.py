"""The report of hpcgen epistasis."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from hpcgen.reports import drawing
from hpcgen.reports.content import SHOWN_ROWS, Report, Results, Section
from hpcgen.reports.drawing import BLUE, GREY, LOG_P, ORANGE, PALE, canvas, short
from hpcgen.units import counted

_NOUNS = {2: "pairs", 3: "triples", 4: "quadruples"}
_STATISTICS = "N", "MIN_CELL", "BETA", "STAT", "LOGBF", "P", "P_RAW", "P_FWER", "R2"
_INFLATED = 1.15


def report(results: Results) -> Report:
    facts, noun = results.summary, _NOUNS[results.summary["order"]]
    headlines = {
        "Samples": facts.get("n_samples"),
        "Variants": facts.get("n_variants"),
        f"{noun.title()} tested": facts["n_tests"],
        "Rows kept": facts["n_results"],
        "Clumps": facts.get("n_clumps"),
        "Inflation factor": facts.get("lambda_gc"),
        "Bonferroni threshold": facts.get("bonferroni"),
        "Permutation threshold": facts.get("fwer_threshold"),
    }
    model = " in a mixed model" * ("pve" in facts) + ", with covariates" * ("covariates" in facts)
    return Report(
        f"Epistasis: the {facts['test']} test of {noun}{model}", headlines, list(_sections(results))
    )


def _sections(results: Results) -> Iterator[Section]:
    facts, plots = results.summary, results.plots
    if (facts.get("lambda_gc") or 0) > _INFLATED:
        text = f"The inflation factor is {facts['lambda_gc']:.2f}, where it should be near 1. "
        text += "Relatives or populations can cause that, and most hits may then be false. "
        text += (
            "Check the trait for outliers."
            if "pve" in facts
            else "Adjust with --kinship or --covar."
        )
        yield Section("P values are too small", text, is_warning=True)
    if "approximation" in facts.get("model", ""):
        text = "The mixed model is a linear approximation for a binary trait."
        yield Section("An approximation", text, is_warning=True)
    if len(plots.get("sample", ())):
        yield _qq(results)
    if not facts["n_results"]:
        yield Section(
            "No hits", "Nothing passed the threshold. --top keeps the best, whatever their P."
        )
        return
    if "loci" in plots:
        yield from [_map(results)] if drawing.Genome(plots).is_placed else ()
        yield _clumps(results)
    if len(plots.get("cells", ())):
        yield _cells(results)
    best = results.table(".tsv", SHOWN_ROWS)
    columns = [name for name in best if name.startswith("ID") or name in _STATISTICS]
    text = "Distrust a hit that rests on a small genotype cell (MIN_CELL), or whose variants "
    text += "are linked."
    if facts["bonferroni"] and round(0.05 / facts["bonferroni"]) > facts["n_tests"]:
        text += " Bonferroni's threshold is for a whole search, of which these are a part."
    if facts.get("screen_p", 1) < 1:
        text += f" Only pairs that a screen gave P ≤ {facts['screen_p']:g} were fitted, so a "
        text += "few may be missing."
    yield Section("The best rows", text, table=best[columns])


def _qq(results: Results) -> Section:
    sample, hits = np.sort(results.plots["sample"])[::-1], results.plots["scores"]
    n_all = round(0.05 / results.summary["bonferroni"])
    has_tail = bool(len(hits)) and results.summary["n_tests"] == n_all > len(sample)
    figure, axes = canvas(4.6 * (1 + has_tail), 4.2, 1, 1 + has_tail)
    drawing.qq(axes[0], sample, np.arange(len(sample)), len(sample))
    axes[0].set_title(f"A random sample of {len(sample):,}")
    text = "If the test suits the data, a random sample lies on the line. The band is for "
    text += "independent tests, and linkage widens it."
    if has_tail:
        drawing.qq(axes[1], hits, np.arange(len(hits)), n_all)
        axes[1].set_title(f"The best {len(hits):,} of {n_all:,}")
        axes[1].axhline(
            np.log10(n_all / 0.05), color=ORANGE, linestyle="--", linewidth=1, label="Bonferroni"
        )
        axes[1].legend(loc="upper left", frameon=True, edgecolor="none", framealpha=1)
        text += " Findings rise above the line among the best."
    return Section("Observed and expected P values", text, ("qq", figure))


def _map(results: Results) -> Section:
    genome, scores, order = (
        drawing.Genome(results.plots),
        results.plots["scores"][::-1],
        results.summary["order"],
    )
    ends, (figure, axes) = genome.places(results.plots["loci"][::-1]), canvas(7.2, 6.2)
    first, second = (ends[:, side].ravel() for side in np.triu_indices(order, 1))
    scores = np.repeat(scores, len(first) // len(scores))
    for edge in genome.edges[: 100 * (len(genome.edges) < 100)]:
        axes.axhline(edge, color=PALE, linewidth=0.6, zorder=0)
        axes.axvline(edge, color=PALE, linewidth=0.6, zorder=0)
    sizes = 8 + 40 * (scores - scores[0]) / (np.ptp(scores) or 1)
    both = np.column_stack([first, second])
    dots = axes.scatter(
        both.ravel(),
        both[:, ::-1].ravel(),
        sizes.repeat(2),
        scores.repeat(2),
        cmap="viridis_r",
        linewidths=0,
    )
    name = (
        LOG_P
        if results.summary["bonferroni"]
        else "LOGBF"
        if results.summary["test"] == "k2"
        else "STAT"
    )
    figure.colorbar(dots, label=name, shrink=0.6)
    axes.set_box_aspect(1)
    genome.label(axes.xaxis, 80)
    genome.label(axes.yaxis, 90)
    text = f"{counted(len(ends), 'row')}, from the best, mirrored. Near the diagonal, linkage can "
    text += "mimic an interaction."
    text += " Each is drawn as all its pairs." * (order > 2)
    text += " Unplaced variants are at the start of their chromosome." * bool(
        (results.plots["loci"][..., 1] <= 0).any()
    )
    return Section("Where the hits are", text, ("map", figure))


def _clumps(results: Results) -> Section:
    facts, clumps = results.summary, results.table(".clumps.tsv", SHOWN_ROWS)
    shown = {"Clump": clumps["CLUMP"], "Hits": clumps["N_HITS"]}
    for k in range(1, facts["order"] + 1):
        ends = clumps[[f"CHR{k}", f"START{k}", f"END{k}"]].itertuples(index=False)
        shown[f"Locus {k}"] = [_locus(*own) for own in ends]
        shown[f"Best ID{k}"] = clumps[f"ID{k}"]
    table = pd.DataFrame(shown).join(clumps.filter(_STATISTICS))
    text = "Hits whose ends are near and linked to a better hit's. The best "
    text += f"{counted(facts['n_clumped'], 'row')} "
    text += (
        f"form {counted(facts['n_clumps'], 'clump')}"
        + f", of which these are the first {len(table)}" * (len(table) < facts["n_clumps"])
        + "."
    )
    text += " An unplaced variant is near no other." * bool(
        (clumps.filter(like="POS") <= 0).any(axis=None)
    )
    return Section("Clumps", text, table=table)


def _locus(chromosome: str, start: int, end: int) -> str:
    if end <= 0:
        return f"{chromosome}: unplaced"
    first, last = (f"{own / 1e6:.2f}" for own in (start, end))
    return f"{chromosome}: {first}" + f"\N{EN DASH}{last}" * (last != first) + " Mb"


def _cells(results: Results) -> Section:
    plots, is_binary = results.plots, "n_cases" in results.summary
    cells, order = plots["cells"], results.summary["order"]
    n_columns = min(len(cells), {2: 3, 3: 2, 4: 1}[order])
    n_shown = min(len(cells), 3 if order == 4 else 6)
    n_rows = -(-n_shown // n_columns)
    figure, grid = canvas(
        10 if order > 2 else 3.6 * n_columns + 0.4, (2.4 + order / 3) * n_rows, n_rows, n_columns
    )
    for axes in grid[n_shown:]:
        axes.remove()
    for at, axes in enumerate(grid[:n_shown]):
        n, means, spreads = cells[at].reshape(3, -1, 3)
        ids, alleles = (
            plots["cell_id"][at],
            zip(plots["cell_a1"][at], plots["cell_a2"][at], strict=True),
        )
        names = [
            [f"{short(a, 3)}/{short(b, 3)}" for a, b in ((a2, a2), (a1, a2), (a1, a1))]
            for a1, a2 in alleles
        ]
        for copies, (colour, marker) in enumerate(zip((GREY, BLUE, ORANGE), "os^", strict=True)):
            errors = spreads[:, copies] / np.sqrt(n[:, copies].clip(1))
            x, line = np.arange(len(n)) + (copies - 1) / 10, "-" if order == 2 else "none"
            axes.errorbar(
                x,
                means[:, copies],
                errors,
                color=colour,
                marker=marker,
                markersize=4,
                linestyle=line,
                label=names[-1][copies],
            )
        ticks = [
            "\n".join(own[k] for own, k in zip(names, cell, strict=False))
            for cell in np.ndindex(*[3] * (order - 1))
        ]
        axes.set_xticks(range(len(n)), ticks, fontsize=8)
        axes.set(
            xlabel=", ".join(map(short, ids[:-1])),
            ylabel="Share of cases" if is_binary else "Mean trait",
        )
        axes.yaxis.set_major_locator(MaxNLocator(5))
        axes.legend(
            title=short(ids[-1]),
            ncols=3,
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            fontsize=8,
            columnspacing=0.8,
        )
    text = "For the best hit of the first clumps: the unadjusted trait in each genotype "
    text += "cell, with its standard error. "
    text += "A point with no bar has one sample, or no variation."
    return Section(
        "The trait by genotype",
        text + " Lines that are not parallel show an interaction." * (order == 2),
        ("cells", figure),
    )
