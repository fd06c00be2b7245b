"""This core's limits for dense products: a register tile on cached data."""

import time

import numpy as np

from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.cpu.vector import floats, load, minimum, popcounts, store, words
from hpcgen.kernels.native import Kernel

TILE, DEPTH, REPEATS = 4, 128, 4000


def _product(dtype, spread, combine):
    new_totals = stack_array(dtype, TILE, TILE, LANES)

    @jit
    def product(rows, columns, out):
        totals = new_totals()
        for i in range(TILE):
            for j in range(TILE):
                store(totals, (i, j, 0), spread(0))
        for step in range(REPEATS * DEPTH):
            k = step & (DEPTH - 1)
            for i in range(TILE):
                for j in range(TILE):
                    column = load(columns, (0, 0, (k * TILE + j) * LANES))
                    term = combine(column, rows[k * TILE + i])
                    store(totals, (i, j, 0), load(totals, (i, j, 0)) + term)
        for i in range(TILE):
            for j in range(TILE):
                store(out, (i, j, 0), load(totals, (i, j, 0)))

    return product


common_bits = _product(np.uint32, words, jit(lambda a, b: popcounts(a & b)))
minima = _product(np.float32, floats, minimum)


def _steps_per_second(name: str, values: np.ndarray, plainly) -> float:
    rows, columns = values[:, :, 0].copy(), aligned(values.shape, values.dtype)
    columns[...], out = values[::-1], aligned((TILE, TILE, LANES), values.dtype)
    kernel, best = Kernel("perf.limits", name), np.inf
    for _ in range(50):
        start = time.perf_counter()
        kernel(rows.ravel(), columns, out)
        best = min(best, time.perf_counter() - start)
    expected = plainly(rows[:, :, None, None], columns[:, None]).sum(axis=0)
    np.testing.assert_array_equal(out, REPEATS * expected)
    return REPEATS * DEPTH * TILE * TILE * LANES / best


def bit_pairs_per_second() -> float:
    values = np.random.default_rng(0).integers(0, 2**32, (DEPTH, TILE, LANES), np.uint32)
    return 32 * _steps_per_second("common_bits", values, lambda a, b: np.bitwise_count(a & b))


def minima_per_second() -> float:
    values = np.random.default_rng(0).integers(0, 30, (DEPTH, TILE, LANES))
    return _steps_per_second("minima", values.astype(np.float32), np.minimum)


if __name__ == "__main__":
    print(bit_pairs_per_second(), minima_per_second())
