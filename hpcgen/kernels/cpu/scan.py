"""Count tiles of pairs, screen their tables in lanes, and keep the few that pass."""

from typing import Any

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import LANES, PANEL, TILE_ROWS, Columns, Rows
from hpcgen.kernels.cpu.product import count_tile
from hpcgen.kernels.cpu.vector import floats, load, lowest_bit, store, to_float, words
from hpcgen.kernels.device import Candidates
from hpcgen.kernels.packing import MISSING, N_CLASSES, N_PLANES, N_STATES

_tables = stack_array(np.float32, N_CLASSES, 3, 3, LANES)


@jit
def _complete_counts(
    rows: Rows, row: int, columns: Columns, panel: int, counts: np.ndarray
) -> None:
    """Fill in the states that count_tile left out of one row's counts."""
    commonest = rows.commonest[row]
    for label in range(N_CLASSES):
        for plane in range(columns.n_planes[panel]):
            for at in range(0, PANEL, LANES):
                rest = load(columns.totals, (panel, label, plane, at))
                for state in range(N_STATES):
                    if rows.totals[row, label, state] == 0:
                        if state != MISSING:
                            store(counts, (label, state, plane, at), words(0))
                    elif state != commonest:
                        rest -= load(counts, (label, state, plane, at))
                store(counts, (label, commonest, plane, at), rest)


@jit
def _fill_tables(
    counts: np.ndarray, totals: np.ndarray, has_missing: bool, at: int, tables: np.ndarray
) -> None:
    """The tables of one row with LANES columns. float32 is exact up to 2**24 samples."""
    for label in range(N_CLASSES):
        for a in range(3):
            one = to_float(load(counts, (label, a, 0, at)))
            two = to_float(load(counts, (label, a, 1, at)))
            lost = to_float(load(counts, (label, a, 2, at))) if has_missing else floats(0)
            store(tables, (label, a, 0, 0), totals[label, a] - lost - one - two)
            store(tables, (label, a, 1, 0), one)
            store(tables, (label, a, 2, 0), two)


@jit
def _keep(tables: np.ndarray, lanes: int, row: int, column: int, out: Candidates, n: int) -> int:
    """Append the pairs whose bit is set in lanes, and return the new length."""
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        out.pairs[n, 0], out.pairs[n, 1] = row, column + lane
        for label in range(N_CLASSES):
            for a in range(3):
                for b in range(3):
                    out.tables[n, label, a, b] = tables[label, a, b, lane]
        n += 1
    return n


@jit
def _lanes_between(start: int, stop: int) -> int:
    below_stop = (1 << min(max(stop, 0), LANES)) - 1
    return below_stop & -(1 << min(max(start, 0), LANES))


def pair_scan(screen: Any) -> Any:
    """Build the scan for screen(tables, cutoff, lanes), which returns the lanes to keep."""

    @jit
    def scan(
        rows: Rows,
        columns: Columns,
        same: int,
        cutoff: float,
        cursor: np.ndarray,
        counts: np.ndarray,
        out: Candidates,
    ) -> int:
        """Go on from tile cursor[0] until the last, or until another might not fit in out.

        If rows and columns are the same variants, only pairs with row < column count.
        Returns the number of candidates, and moves the cursor past the finished tiles.
        """
        tables = _tables()
        n_rows = len(rows.commonest)
        tiles_per_panel = (n_rows + TILE_ROWS - 1) // TILE_ROWS
        n = 0
        while cursor[0] < tiles_per_panel * len(columns.lines):
            if n + TILE_ROWS * PANEL > len(out.pairs):
                break
            panel, first = cursor[0] // tiles_per_panel, cursor[0] % tiles_per_panel * TILE_ROWS
            cursor[0] += 1
            if same and first >= (panel + 1) * PANEL:
                continue
            stop = min(first + TILE_ROWS, n_rows)
            count_tile(rows, first, stop - first, columns, panel, counts)
            has_missing = columns.n_planes[panel] == N_PLANES
            for row in range(first, stop):
                _complete_counts(rows, row, columns, panel, counts[row - first])
                for at in range(0, PANEL, LANES):
                    column = panel * PANEL + at
                    start = row + 1 - column if same else 0
                    lanes = _lanes_between(start, columns.n_variants - column)
                    if lanes:
                        _fill_tables(counts[row - first], rows.totals[row], has_missing, at, tables)
                        n = _keep(tables, screen(tables, cutoff, lanes), row, column, out, n)
        return n

    return scan
