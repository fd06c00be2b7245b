"""The CPU's products of blocks of vectors: allocates each layout and drives the kernels."""

import functools
import itertools
import math
import threading
from collections.abc import Callable, Iterator

import numpy as np

from hpcgen.kernels.cpu.arrays import aligned, in_groups
from hpcgen.kernels.cpu.layout import DENSE_TILE, LANES
from hpcgen.kernels.device import Footprint
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.vectors import NO_PIVOT, Context, Hits, Sides, Window, sum_type

HITS_AT_ONCE = 2**13

_kernel = functools.cache(functools.partial(Kernel, "hpcgen.kernels.cpu.tuples"))


class _Operand:
    def __init__(self, terms: np.ndarray, step: str) -> None:
        self.step = step or terms.dtype.name
        self.terms, self._columns, self._lock = terms, list[np.ndarray](), threading.Lock()

    def columns(self, plane: int) -> np.ndarray:
        with self._lock:
            while len(self._columns) <= plane:
                self._columns.append(in_groups(self.terms[len(self._columns)]))
        return self._columns[plane]


class CpuMultiplier:
    """See kernels.vectors.Multiplier."""

    def __init__(self) -> None:
        self._local = threading.local()

    def operand(self, terms: np.ndarray, step: str = "") -> _Operand:
        return _Operand(terms, step)

    def gemm(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        out = self._space((rows.shape[1], columns.shape[1]), rows.dtype)
        return np.matmul(rows.T, columns, out=out)

    def context(self, context: Context) -> Context:
        return context

    def block_bytes(self, n_bytes: int) -> Footprint:
        return Footprint(n_bytes)

    def multiply(self, sides: Sides, window: Window) -> np.ndarray:
        rows, (n_products, n_rows, n_columns) = sides.rows.terms, window.shape
        n_padded = -(-n_rows // DENSE_TILE) * DENSE_TILE
        sums = self._space((n_products, n_padded, len(window.groups), LANES), rows.dtype)
        sums.fill(0)
        planes, has_pivot = range(window.n_planes), window.pivot != NO_PIVOT
        choices = itertools.product(planes, planes if has_pivot else [0], planes)
        for out, (a, j, b) in zip(sums, choices, strict=True):
            step = sides.rows.step  # but plane 1 has no sign, which spares an instruction
            step = "signed_rows" if b else "signed_columns" if a and j == has_pivot else step
            pivot = sides.pivots.terms[j, max(window.pivot, 0)]
            _kernel(f"product_{step}")(rows[a], pivot, sides.columns.columns(b), window, out)
        return sums.view(sum_type(rows.dtype)).reshape(n_products, n_padded, n_columns)

    def screen(
        self, sides: Sides, window: Window, context: Context, limits: Callable[[], np.ndarray]
    ) -> Iterator[Hits]:
        return screen_sums(self.multiply(sides, window), window, context, limits)

    def _space(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """This thread's own, since fresh pages cost more than clearing them."""
        n_bytes = math.prod(shape) * dtype.itemsize
        if len(getattr(self._local, "space", ())) < n_bytes:
            self._local.space = None  # free before allocating
            self._local.space = aligned((n_bytes,), np.uint8)
        return self._local.space[:n_bytes].view(dtype).reshape(shape)


def screen_sums(
    sums: np.ndarray, window: Window, context: Context, limits: Callable[[], np.ndarray]
) -> Iterator[Hits]:
    """Multiplier.screen, on sums that any device made."""
    way, cursor = 2 + (window.pivot != NO_PIVOT), np.zeros(1, np.int64)
    screen = _kernel(f"screen_alleles_{way}" if sums.dtype.kind == "i" else "screen_minima")
    length = max(HITS_AT_ONCE, sums.shape[2])
    out = Hits(np.empty((length, 2), np.int32), np.empty((length, len(sums)), sums.dtype))
    lanes = sums.reshape(*sums.shape[:2], -1, LANES)
    while cursor[0] < len(window.rows):
        if n := screen(lanes, window, context, limits(), cursor, out):
            yield Hits(out.places[:n], out.sums[:n])
