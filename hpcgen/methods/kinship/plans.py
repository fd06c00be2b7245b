"""How a matrix is cut into tasks, from its shape alone."""

import math
from dataclasses import dataclass

# The longest side of a tile, for up to so many samples. It grows because a task reads whole rows.
_SIDES = {12_000: 1024, 50_000: 2048, math.inf: 4096}
_SIDE_STEP = 64  # a side is a multiple of this many samples
_FEWEST_STRIPS = 4

# The markers are cut into ranges of about _RANGE_MARKERS, but into no more than _MOST_RANGES, and
# no more than it takes to make _ENOUGH_TASKS.
_RANGE_MARKERS = 2**16
_MOST_RANGES = 16
_ENOUGH_TASKS = 512


@dataclass(frozen=True)
class Plan:
    """The tasks of a kinship, each a tile of the upper triangle over a range of markers.

    The samples are cut into strips, and a tile joins two strips. Tiles are numbered down each
    column of the triangle in turn, and the tasks of a tile are consecutive.
    """

    n_samples: int
    n_markers: int
    side: int  # samples in a strip; the last strip may have fewer
    n_ranges: int  # of markers, and so of tasks for each tile

    @classmethod
    def for_shape(cls, n_samples: int, n_markers: int) -> "Plan":
        """Return the plan for data of this shape."""
        longest_side = next(side for limit, side in _SIDES.items() if n_samples <= limit)
        n_strips = max(-(-n_samples // longest_side), _FEWEST_STRIPS)
        side = _SIDE_STEP * -(-n_samples // (n_strips * _SIDE_STEP))
        n_tiles = cls(n_samples, n_markers, side, 1).n_tiles
        n_ranges = min(-(-n_markers // _RANGE_MARKERS), _MOST_RANGES, -(-_ENOUGH_TASKS // n_tiles))
        return cls(n_samples, n_markers, side, n_ranges)

    @property
    def n_tiles(self) -> int:
        n_strips = -(-self.n_samples // self.side)
        return math.comb(n_strips + 1, 2)

    @property
    def n_tasks(self) -> int:
        return self.n_tiles * self.n_ranges

    def tasks(self, tile: int) -> range:
        """Return the tasks of a tile, in the order of their markers."""
        return range(tile * self.n_ranges, (tile + 1) * self.n_ranges)

    def samples(self, tile: int) -> tuple[range, range]:
        """Return the samples of a tile's rows, and those of its columns."""
        # Column c of the triangle begins at tile c (c + 1) / 2.
        column = (math.isqrt(8 * tile + 1) - 1) // 2
        row = tile - math.comb(column + 1, 2)
        return self._strip(row), self._strip(column)

    def markers(self, task: int) -> range:
        """Return the markers that a task sums over."""
        which = task % self.n_ranges
        start = self.n_markers * which // self.n_ranges
        stop = self.n_markers * (which + 1) // self.n_ranges
        return range(start, stop)

    def n_tests(self, task: int) -> int:
        """Return the work of a task: its pairs of samples times its markers."""
        rows, columns = self.samples(task // self.n_ranges)
        n_pairs = math.comb(len(rows) + 1, 2) if rows == columns else len(rows) * len(columns)
        return n_pairs * len(self.markers(task))

    def _strip(self, number: int) -> range:
        """Return the samples of a strip."""
        start = number * self.side
        return range(start, min(start + self.side, self.n_samples))
