"""This core's limits for dense products: a register tile on cached data."""

import functools
import os
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable
from unittest.mock import patch

import numpy as np

from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.cpu.vector import floats, load, minimum, popcounts, store, words
from hpcgen.kernels.native import Kernel
from perf.harness import CORES, report

TILE, DEPTH, REPEATS = 4, 128, 4000
SECONDS = 2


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


def _trial(name: str, values: np.ndarray, plainly: Callable) -> Callable[[], float]:
    """Compiles and checks a product, and gives what times one call of it, in steps a second."""
    rows, columns = values[:, :, 0].copy(), aligned(values.shape, values.dtype)
    columns[...], out = values[::-1], aligned((TILE, TILE, LANES), values.dtype)
    call = functools.partial(Kernel("perf.limits", name), rows.ravel(), columns, out)
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, HPCGEN_CACHE_DIR=cache):
        call()  # this source is not among the keys of the usual cache
    expected = plainly(rows[:, :, None, None], columns[:, None]).sum(axis=0)
    np.testing.assert_array_equal(out, REPEATS * expected)
    return lambda: REPEATS * DEPTH * TILE * TILE * LANES / timeit.timeit(call, number=1)


class Limit:
    """The best rate so far, since a neighbour on the same core can halve it for seconds on end."""

    def __init__(self, name: str, values: np.ndarray, plainly: Callable, pairs_a_step: int) -> None:
        self._trial = functools.cache(lambda: _trial(name, values, plainly))
        self._pairs_a_step, self._rates = pairs_a_step, []

    def __call__(self) -> float:
        """Pairs a second, after another try on the core that the benchmarks use."""
        os.sched_setaffinity(0, CORES[:1])
        trial, end = self._trial(), time.monotonic() + SECONDS
        while time.monotonic() < end:
            self._rates.append(trial() * self._pairs_a_step)
        os.sched_setaffinity(0, CORES)
        return max(self._rates)

    def describe(self, unit: str) -> str:
        """The mean shows how much of the core the neighbours leave to any program."""
        best, mean = self(), statistics.harmonic_mean(self._rates)
        return f"{best / 1e9:,.1f} G {unit}/s at best, and {mean / best:.0%} of that on average"


_draw = functools.partial(np.random.default_rng(0).integers, size=(DEPTH, TILE, LANES))
of_bits = Limit(
    "common_bits", _draw(2**32, dtype=np.uint32), lambda a, b: np.bitwise_count(a & b), 32
)
of_minima = Limit("minima", _draw(30).astype(np.float32), np.minimum, 1)


def show() -> None:
    report("Limit of a dense AND + popcount", of_bits.describe("bit pairs"))
    report("Limit of a minimum + add", of_minima.describe("pairs"))


if __name__ == "__main__":
    show()
