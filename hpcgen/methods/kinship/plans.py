"""How a matrix is cut into tasks, from its shape alone."""

import math
from dataclasses import dataclass

_SIDES = {12_000: 1024, 50_000: 2048, math.inf: 4096}  # by samples: a task reads whole rows
_SIDE_STEP, _FEWEST_STRIPS = 64, 4
_RANGE_MARKERS, _MOST_RANGES, _ENOUGH_TASKS = 2**16, 16, 512


@dataclass(frozen=True)
class Plan:
    """A task is a tile of the upper triangle over a range of markers. A tile's are consecutive."""

    n_samples: int
    n_markers: int
    side: int
    n_ranges: int

    @classmethod
    def for_shape(cls, n_samples: int, n_markers: int) -> "Plan":
        most = next(side for limit, side in _SIDES.items() if n_samples <= limit)
        n_strips = max(-(-n_samples // most), _FEWEST_STRIPS)
        side = _SIDE_STEP * -(-n_samples // (n_strips * _SIDE_STEP))
        n_tiles = cls(n_samples, n_markers, side, 1).n_tiles
        n_ranges = min(-(-n_markers // _RANGE_MARKERS), _MOST_RANGES, -(-_ENOUGH_TASKS // n_tiles))
        return cls(n_samples, n_markers, side, n_ranges)

    @property
    def n_tiles(self) -> int:
        return math.comb(-(-self.n_samples // self.side) + 1, 2)

    @property
    def n_tasks(self) -> int:
        return self.n_tiles * self.n_ranges

    def tasks(self, tile: int) -> range:
        return range(tile * self.n_ranges, (tile + 1) * self.n_ranges)

    def samples(self, tile: int) -> tuple[range, range]:
        """Its rows and its columns."""
        column = (math.isqrt(8 * tile + 1) - 1) // 2
        starts = (strip * self.side for strip in (tile - math.comb(column + 1, 2), column))
        rows, columns = (range(start, min(start + self.side, self.n_samples)) for start in starts)
        return rows, columns

    def markers(self, task: int) -> range:
        which = task % self.n_ranges
        return range(*(self.n_markers * edge // self.n_ranges for edge in (which, which + 1)))

    def n_tests(self, task: int) -> int:
        """Pairs of samples times markers."""
        rows, columns = self.samples(task // self.n_ranges)
        n_pairs = math.comb(len(rows) + 1, 2) if rows == columns else len(rows) * len(columns)
        return n_pairs * len(self.markers(task))
