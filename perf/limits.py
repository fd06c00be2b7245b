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
from hpcgen.kernels.native import Kernel, has_feature
from perf.harness import CORES, report

DEPTH, REPEATS = 128, 4000
# A minimum is too quick to hide spilled totals, whose cost varies from process to process.
BITS_TILE, MINIMA_TILE = 4, 4 if has_feature("avx512f") else 2
SECONDS = 2


def _product(tile, dtype, spread, combine):
    new_totals = stack_array(dtype, tile, tile, LANES)

    @jit
    def product(rows, columns, out):
        totals = new_totals()
        for i in range(tile):
            for j in range(tile):
                store(totals, (i, j, 0), spread(0))
        for step in range(REPEATS * DEPTH):
            k = step & (DEPTH - 1)
            for i in range(tile):
                for j in range(tile):
                    column = load(columns, (0, 0, (k * tile + j) * LANES))
                    term = combine(column, rows[k * tile + i])
                    store(totals, (i, j, 0), load(totals, (i, j, 0)) + term)
        for i in range(tile):
            for j in range(tile):
                store(out, (i, j, 0), load(totals, (i, j, 0)))

    return product


common_bits = _product(BITS_TILE, np.uint32, words, jit(lambda a, b: popcounts(a & b)))
minima = _product(MINIMA_TILE, np.float32, floats, minimum)


def _trial(name: str, values: np.ndarray, parse_plainly: Callable) -> Callable[[], float]:
    """Compiles and checks a product, and gives what times one call of it, in steps a second."""
    tile = values.shape[1]
    rows, columns = values[:, :, 0].copy(), aligned(values.shape, values.dtype)
    columns[...], out = values[::-1], aligned((tile, tile, LANES), values.dtype)
    call = functools.partial(Kernel("perf.limits", name), rows.ravel(), columns, out)
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, HPCGEN_CACHE_DIR=cache):
        call()  # this source is not among the keys of the usual cache
    expected = parse_plainly(rows[:, :, None, None], columns[:, None]).sum(axis=0)
    np.testing.assert_array_equal(out, REPEATS * expected)
    return lambda: REPEATS * DEPTH * tile * tile * LANES / timeit.timeit(call, number=1)


class Limit:
    """The best rate so far, since on a shared machine it can fall by a third for seconds on end."""

    def __init__(
        self, name: str, values: np.ndarray, parse_plainly: Callable, pairs_a_step: int
    ) -> None:
        self._trial = functools.cache(lambda: _trial(name, values, parse_plainly))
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


_random = np.random.default_rng(0)
_words = _random.integers(2**32, size=(DEPTH, BITS_TILE, LANES), dtype=np.uint32)
_floats = _random.integers(30, size=(DEPTH, MINIMA_TILE, LANES)).astype(np.float32)
of_bits = Limit("common_bits", _words, lambda a, b: np.bitwise_count(a & b), 32)
of_minima = Limit("minima", _floats, np.minimum, 1)


def show() -> None:
    report("Limit of a dense AND + popcount", of_bits.describe("bit pairs"))
    report("Limit of a minimum + add", of_minima.describe("pairs"))


if __name__ == "__main__":
    show()
