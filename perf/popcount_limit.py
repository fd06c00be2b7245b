"""This core's limit for a dense AND + popcount product: a register tile on cached data."""

import time
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.device import aligned
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.cpu.vector import load, store, words
from hpcgen.kernels.native import Kernel

TILE, DEPTH, REPEATS = 4, 128, 4000

_totals = stack_array(np.uint32, TILE, TILE, LANES)


@intrinsic
def _popcounts(typing_context: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(arguments[0].type, [arguments[0].type])
        name = f"llvm.ctpop.v{LANES}i32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return vector(vector), generate


@jit
def product(rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    totals = _totals()
    for i in range(TILE):
        for j in range(TILE):
            store(totals, (i, j, 0), words(0))
    for step in range(REPEATS * DEPTH):
        k = step & (DEPTH - 1)
        for i in range(TILE):
            for j in range(TILE):
                shared = load(columns, (0, 0, (k * TILE + j) * LANES)) & rows[k * TILE + i]
                store(totals, (i, j, 0), load(totals, (i, j, 0)) + _popcounts(shared))
    for i in range(TILE):
        for j in range(TILE):
            store(out, (i, j, 0), load(totals, (i, j, 0)))


def bit_pairs_per_second() -> float:
    random = np.random.default_rng(0)
    rows = random.integers(0, 2**32, (DEPTH, TILE), np.uint32)
    columns, out = aligned((DEPTH, TILE, LANES)), aligned((TILE, TILE, LANES))
    columns[...] = random.integers(0, 2**32, columns.shape, np.uint32)
    kernel, best = Kernel("perf.popcount_limit", "product"), np.inf
    for _ in range(50):
        start = time.perf_counter()
        kernel(rows.ravel(), columns, out)
        best = min(best, time.perf_counter() - start)
    expected = np.bitwise_count(rows[:, :, None, None] & columns[:, None]).sum(axis=0)
    np.testing.assert_array_equal(out, REPEATS * expected)
    return REPEATS * DEPTH * TILE * TILE * LANES * 32 / best


if __name__ == "__main__":
    print(bit_pairs_per_second())
