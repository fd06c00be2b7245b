"""The CPU's products of blocks of vectors: this allocates each layout and calls the kernels."""

import itertools
import math
import threading
from collections.abc import Callable, Iterator

import numpy as np

from hpcgen.kernels.cpu import missing
from hpcgen.kernels.cpu.arrays import aligned, in_groups
from hpcgen.kernels.cpu.layout import DENSE_TILE, LANES
from hpcgen.kernels.device import Footprint
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.vectors import (
    NO_PIVOT,
    UNIT,
    Context,
    Hits,
    Sides,
    Step,
    Window,
    step_for,
    sum_type,
)

HITS_AT_ONCE = 2**13

_KERNELS = "hpcgen.kernels.cpu.tuples"
_PRODUCTS = {
    Step.MINIMA: Kernel(_KERNELS, "product_minima"),
    Step.DOUBLE_MINIMA: Kernel(_KERNELS, "product_double_minima"),
    Step.SIGNS: Kernel(_KERNELS, "product_signs"),
    Step.BITS: Kernel(_KERNELS, "product_bits"),
    Step.REAL_ORDER: Kernel(_KERNELS, "product_real_order"),
}
_product_signed_rows = Kernel(_KERNELS, "product_signed_rows")
_product_signed_columns = Kernel(_KERNELS, "product_signed_columns")
_product_halves = Kernel(_KERNELS, "product_halves")
_screen_minima = Kernel(_KERNELS, "screen_minima")
_ALLELE_SCREENS = {  # by the number of vectors in a tuple
    2: Kernel(_KERNELS, "screen_alleles_2"),
    3: Kernel(_KERNELS, "screen_alleles_3"),
}


class _Operand:
    """A block's terms. They are rearranged as columns only when a product first needs that."""

    def __init__(self, terms: np.ndarray, step: Step | None) -> None:
        self.step = step_for(terms, step)
        self.terms = terms
        self._columns = list[np.ndarray]()
        self._summed: missing.SummedTerms | None = None
        self._lock = threading.Lock()

    def columns(self, plane: int) -> np.ndarray:
        """Return a plane of the terms in the shape (groups, words, LANES)."""
        with self._lock:
            while len(self._columns) <= plane:
                self._columns.append(in_groups(self.terms[len(self._columns)]))
        return self._columns[plane]

    def summed(self) -> missing.SummedTerms:
        """Return terms of two planes in the form that missing.py takes."""
        columns = self.columns(0)
        with self._lock:
            self._summed = self._summed or missing.SummedTerms(self.terms, columns)
        return self._summed


class CpuMultiplier:
    """The Multiplier of the CPU; see kernels/vectors.py."""

    def __init__(self) -> None:
        self._local = threading.local()

    def operand(self, terms: np.ndarray, step: Step | None = None) -> _Operand:
        return _Operand(terms, step)

    def gemm(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        out = self._space((rows.shape[1], columns.shape[1]), rows.dtype)
        return np.matmul(rows.T, columns, out=out)

    def unit_operand(self, units: np.ndarray) -> _Operand:
        """Round the vectors to int16, which a processor multiplies twice as fast as float32."""
        n_vectors, n_fields = units.shape
        rounded = aligned((1, n_vectors, n_fields + -n_fields % (2 * LANES)), np.int16)
        rounded[0, :, :n_fields] = np.rint(units * UNIT)
        rounded[0, :, n_fields:] = 0
        return _Operand(rounded.view(np.uint32), None)

    def cosines(self, rows: _Operand, chosen: range, columns: _Operand) -> np.ndarray:
        groups = columns.columns(0)
        n_columns = len(groups) * LANES
        n_padded = len(chosen) + -len(chosen) % DENSE_TILE
        places = np.array(chosen, np.int32)
        all_groups = np.arange(len(groups), dtype=np.int32)
        window = Window(places, all_groups, np.full_like(places, -1), n_columns, NO_PIVOT, 1)

        sums, cosines = self._space((2, n_padded, n_columns), np.dtype(np.float32))
        whole = sums.view(np.uint32).reshape(n_padded, -1, LANES)
        whole.fill(0)
        unread_pivot = rows.terms[0, 0]
        _product_halves(rows.terms[0], unread_pivot, groups, window, whole)
        np.multiply(sums.view(np.int32), UNIT**-2, out=cosines, dtype=np.float32)
        return cosines[: len(chosen)]

    def block_bytes(self, n_bytes: int) -> Footprint:
        return Footprint(n_bytes)

    def thread_bytes(self, n_sum_bytes: int) -> Footprint:
        return Footprint(0)

    def multiply(self, sides: Sides, window: Window) -> np.ndarray:
        rows = sides.rows.terms
        n_products, n_rows, n_columns = window.shape
        n_padded = -(-n_rows // DENSE_TILE) * DENSE_TILE
        sums = self._space((n_products, n_padded, len(window.groups), LANES), rows.dtype)
        sums.fill(0)
        planes = range(window.n_planes)
        has_pivot = window.pivot != NO_PIVOT
        choices = list(itertools.product(planes, planes if has_pivot else [0], planes))
        # If pairs miss few calls, only the first of their four products needs to be dense.
        if n_products == 4 and n_columns >= window.n_columns:
            summed_rows = sides.rows.summed()
            summed_columns = sides.columns.summed()
            if missing.fill_products(summed_rows, window.rows, summed_columns, sums[1:]):
                del choices[1:]
        for out, (row_plane, pivot_plane, column_plane) in zip(sums, choices, strict=False):
            # Plane 1 is never negative. A side that takes only that plane spares an instruction.
            if column_plane:
                product = _product_signed_rows
            elif row_plane and (pivot_plane or not has_pivot):
                product = _product_signed_columns
            else:
                product = _PRODUCTS[sides.rows.step]
            pivot = sides.pivots.terms[pivot_plane, max(window.pivot, 0)]
            product(rows[row_plane], pivot, sides.columns.columns(column_plane), window, out)
        return sums.view(sum_type(rows.dtype)).reshape(n_products, n_padded, n_columns)

    def screen(
        self, sides: Sides, window: Window, context: Context, limits: Callable[[], np.ndarray]
    ) -> Iterator[Hits]:
        return screen_sums(self.multiply(sides, window), window, context, limits)

    def _space(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Return an array in this thread's buffer. Reusing it costs less than fresh pages do."""
        n_bytes = math.prod(shape) * dtype.itemsize
        if len(getattr(self._local, "space", ())) < n_bytes:
            self._local.space = None  # free before allocating
            self._local.space = aligned((n_bytes,), np.uint8)
        return self._local.space[:n_bytes].view(dtype).reshape(shape)


def screen_sums(
    sums: np.ndarray, window: Window, context: Context, limits: Callable[[], np.ndarray]
) -> Iterator[Hits]:
    """Yield the hits as Multiplier.screen does, but from sums that any device has made."""
    cursor = np.zeros(1, np.int64)
    screen = _ALLELE_SCREENS[window.way] if sums.dtype.kind == "i" else _screen_minima
    length = max(HITS_AT_ONCE, sums.shape[2])
    out = Hits(np.empty((length, 2), np.int32), np.empty((length, len(sums)), sums.dtype))
    lanes = sums.reshape(*sums.shape[:2], -1, LANES)
    while cursor[0] < len(window.rows):
        n_hits = screen(lanes, window, context, limits(), cursor, out)
        if n_hits:
            yield Hits(out.places[:n_hits], out.sums[:n_hits])
