"""The look of the figures, and the plots that several analyses share."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

BLUE = "#0072b2"
ORANGE = "#d55e00"
GREY = "#666666"
PALE = "#e4e4e4"

LOG_P = "\N{MINUS SIGN}log₁₀ P"

# Matplotlib's settings while the figures are made.
STYLE: Any = {
    "text.parse_math": False,  # a name may hold dollar signs
    "font.size": 10,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "figure.constrained_layout.hspace": 0.1,
    "figure.constrained_layout.w_pad": 0.08,
}


def new_figure(width: float, height: float) -> tuple[Figure, Any]:
    """Return a figure of this size in inches, and the axes of its one panel."""
    figure, (axes,) = new_panels(width, height, 1, 1)
    return figure, axes


def new_panels(width: float, height: float, n_rows: int, n_columns: int) -> tuple[Figure, Any]:
    """Return a figure of this size in inches, and a flat array of its panels' axes, row by row."""
    figure = Figure((width, height), layout="compressed")
    return figure, figure.subplots(n_rows, n_columns, squeeze=False).ravel()


def shorten(name: object, max_length: int = 22) -> str:
    """Return a name as a label: unprintable characters become ?, and a long name ends in …."""
    text = "".join(letter if letter.isprintable() else "?" for letter in str(name))
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def plot_qq(axes: Any, observed: np.ndarray, ranks: np.ndarray, n_tests: int) -> None:
    """Plot observed values of -log10 P against those that chance would give.

    They need not be all the tests: ranks[i] is the position of observed[i] among all n_tests,
    counted from 0 for the best.
    """
    expected = -np.log10((ranks + 0.5) / n_tests)

    # By chance, the k-th smallest of n independent P values has the distribution
    # Beta(k, n + 1 - k). The band is drawn through at most 200 values of k.
    k = np.unique(np.geomspace(1, ranks.max() + 1, 200).round())
    band_low = -np.log10(stats.beta.ppf(0.975, k, n_tests + 1 - k))
    band_high = -np.log10(stats.beta.ppf(0.025, k, n_tests + 1 - k))
    band_expected = -np.log10((k - 0.5) / n_tests)
    axes.fill_between(band_expected, band_low, band_high, color=PALE, label="95% by chance")

    diagonal = [expected.min(), expected.max()]
    axes.plot(diagonal, diagonal, color=GREY, linewidth=1)
    axes.plot(expected, observed, ".", color=BLUE, markersize=4)
    axes.set(xlabel=f"Expected {LOG_P}", ylabel=f"Observed {LOG_P}")
    axes.legend(loc="upper left")


class Genome:
    """An axis along the genome, from the arrays `chromosomes` (names) and `lengths` (base pairs).

    Several chromosomes lie end to end, in base pairs. Each begins with a small gap for its unplaced
    variants, which are those with no positive position. `edges` then holds the start of each
    chromosome and the end of the last. A single chromosome is shown in Mb, and has no edges.
    A genetic map has millionths of a centimorgan for base pairs, and so cM for Mb.
    """

    def __init__(self, plots: dict[str, np.ndarray], summary: dict[str, Any]) -> None:
        self.unit = summary.get("position_unit", "Mb")
        self._names = plots["chromosomes"]
        lengths = plots["lengths"].astype(float)
        self._gap = lengths.sum() / (12 * len(lengths))
        self.is_placed = bool(lengths.any())  # whether any variant has a position
        if len(lengths) > 1:
            self.edges = np.append(0, np.cumsum(lengths + self._gap))
        else:
            self.edges = np.empty(0)

    def coordinates(self, loci: np.ndarray) -> np.ndarray:
        """Return where loci lie on the axis.

        `loci` has shape (..., 2), and holds a chromosome's index and a position in base pairs.
        """
        chromosomes, positions = loci[..., 0], loci[..., 1]
        if not len(self.edges):
            return positions.clip(0) / 1e6
        offsets = np.where(positions > 0, self._gap + positions, self._gap / 2)
        return self.edges[chromosomes] + offsets

    def label(self, axis: Any, n_letters: int) -> None:
        """Label the x or y axis of a plot, along which about n_letters letters would fit.

        The names of chromosomes that would collide are left out.
        """
        if not len(self.edges):
            axis.set_label_text(f"Position on chromosome {shorten(self._names[0])}, {self.unit}")
            return

        # Long names differ at their ends, so they are shortened from the front.
        names = [shorten(name[::-1], 8)[::-1] for name in self._names.tolist()]
        middles = (self.edges[1:] + self.edges[:-1]) / 2
        letter_width = self.edges[-1] / n_letters

        # Going back from the last chromosome, label each one that is clear of the previous label.
        labelled = [len(names) - 1]
        for index in reversed(range(len(names) - 1)):
            label_width = letter_width * (0.4 + max(2, len(names[index])))
            if middles[labelled[-1]] - middles[index] > label_width:
                labelled.append(index)

        axis.set_ticks(middles[labelled], [names[index] for index in labelled], fontsize=8)
        axis.set_tick_params(length=0)
        axis.set_label_text("Chromosome")
        axis.axes.set(**{f"{axis.axis_name}lim": (0, self.edges[-1])})  # xlim or ylim
