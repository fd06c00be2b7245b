"""The look of the figures, and the plots that several analyses share."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

BLUE, ORANGE, GREY, PALE = "#0072b2", "#d55e00", "#666666", "#e4e4e4"
LOG_P = "\N{MINUS SIGN}log₁₀ P"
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


def canvas(width: float, height: float, *grid: int) -> tuple[Figure, Any]:
    """In inches. With a grid, the axes come as a flat array."""
    figure = Figure((width, height), layout="compressed")
    return figure, figure.subplots(*grid, squeeze=False).ravel() if grid else figure.subplots()


def short(name: object, most: int = 22) -> str:
    text = "".join(letter if letter.isprintable() else "?" for letter in str(name))
    return text if len(text) <= most else f"{text[: most - 1]}…"


def qq(axes: Any, observed: np.ndarray, ranks: np.ndarray, n_tests: int) -> None:
    """Of some -log10 P, and their places from 0 among all, best first."""
    expected = -np.log10((ranks + 0.5) / n_tests)
    some = np.unique(np.geomspace(1, ranks.max() + 1, 200).round())
    low, high = (-np.log10(stats.beta.ppf(q, some, n_tests + 1 - some)) for q in (0.975, 0.025))
    axes.fill_between(
        -np.log10((some - 0.5) / n_tests), low, high, color=PALE, label="95% by chance"
    )
    axes.plot(ends := [expected.min(), expected.max()], ends, color=GREY, linewidth=1)
    axes.plot(expected, observed, ".", color=BLUE, markersize=4)
    axes.set(xlabel=f"Expected {LOG_P}", ylabel=f"Observed {LOG_P}")
    axes.legend(loc="upper left")


class Genome:
    """Chromosomes end to end, each with a little room for its unplaced variants; or one, in Mb."""

    def __init__(self, plots: dict[str, np.ndarray]) -> None:
        self._names, lengths = plots["chromosomes"], plots["lengths"].astype(float)
        self._gap, self.is_placed = lengths.sum() / (12 * len(lengths)), bool(lengths.any())
        self.edges = (
            np.append(0, np.cumsum(lengths + self._gap)) if len(lengths) > 1 else np.empty(0)
        )

    def places(self, loci: np.ndarray) -> np.ndarray:
        chromosomes, positions = loci[..., 0], loci[..., 1]
        if not len(self.edges):
            return positions.clip(0) / 1e6
        return self.edges[chromosomes] + np.where(
            positions > 0, self._gap + positions, self._gap / 2
        )

    def label(self, axis: Any, most: int) -> None:
        """With about so many letters at most. Names that would collide are left out."""
        if not len(self.edges):
            axis.set_label_text(f"Position on chromosome {short(self._names[0])}, Mb")
            return
        names = [short(name[::-1], 8)[::-1] for name in self._names.tolist()]  # their ends differ
        middles, room = (self.edges[1:] + self.edges[:-1]) / 2, self.edges[-1] / most
        chosen = [len(names) - 1]
        for at in reversed(range(len(names) - 1)):
            is_clear = middles[chosen[-1]] - middles[at] > room * (0.4 + max(2, len(names[at])))
            chosen += [at] * bool(is_clear)
        axis.set_ticks(middles[chosen], [names[at] for at in chosen], fontsize=8)
        axis.set_tick_params(length=0)
        axis.set_label_text("Chromosome")
        axis.axes.set(**{f"{axis.axis_name}lim": (0, self.edges[-1])})
