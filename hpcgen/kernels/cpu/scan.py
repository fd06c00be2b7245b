"""Count tiles of rows and columns, screen their tables in lanes, and keep the few that pass."""

from typing import Any

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import LANES, PANEL, Columns, Rows
from hpcgen.kernels.cpu.product import count_tile
from hpcgen.kernels.cpu.screens import FUNCTIONS
from hpcgen.kernels.cpu.vector import load, lowest_bit, store, to_float, words
from hpcgen.kernels.device import Candidates
from hpcgen.kernels.packing import N_CLASSES, N_PLANES
from hpcgen.kernels.screens import Screen


@jit
def _complete_counts(
    rows: Rows,
    row: int,
    columns: Columns,
    panel: int,
    span: range,
    counts: np.ndarray,
    n_states: int,
) -> None:
    """Fill in the states that count_tile left out of one row's counts.

    A state that does not occur gets zeros, and the commonest gets what the others leave of each
    column's total.
    """
    commonest = rows.commonest[row]
    for label in range(N_CLASSES):
        for plane in range(columns.n_planes[panel]):
            for at in span:
                rest = load(columns.totals, (panel, label, plane, at))
                for state in range(n_states):
                    if not rows.occurs[row, label, state]:
                        if state != n_states - 1:  # the state of missing calls is in no cell
                            store(counts, (label, state, plane, at), words(0))
                    elif state != commonest:
                        rest -= load(counts, (label, state, plane, at))
                store(counts, (label, commonest, plane, at), rest)


@jit
def _fill_tables(
    counts: np.ndarray, totals: np.ndarray, has_missing: bool, at: int, tables: np.ndarray
) -> None:
    """Fill the tables of one row with the LANES columns that start at `at`.

    The tables are float32, which is exact up to 2**24 samples.
    """
    for label in range(N_CLASSES):
        for a in range(tables.shape[1] // 3):
            one, two = load(counts, (label, a, 0, at)), load(counts, (label, a, 1, at))
            lost = load(counts, (label, a, 2, at)) if has_missing else words(0)
            store(tables, (label, 3 * a, 0), to_float(totals[label, a] - lost - one - two))
            store(tables, (label, 3 * a + 1, 0), to_float(one))
            store(tables, (label, 3 * a + 2, 0), to_float(two))


@jit
def keep(tables: np.ndarray, lanes: int, row: int, column: int, out: Candidates, n: int) -> int:
    """Append the pairs whose bit is set in lanes to the n in out, and return the new number."""
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        out.pairs[n, 0], out.pairs[n, 1] = row, column + lane
        for label in range(N_CLASSES):
            for cell in range(tables.shape[1]):
                out.tables[n, label, cell] = tables[label, cell, lane]
        n += 1
    return n


@jit
def lanes_between(start: int, stop: int) -> int:
    """Return a mask of the lanes start .. stop. Either bound may lie outside the vector."""
    below_stop = (1 << min(max(stop, 0), LANES)) - 1
    return below_stop & -(1 << min(max(start, 0), LANES))


def _scan(screen: Any, n_cells: int) -> Any:
    """Return the kernel that applies a function of screens.py to tables of n_cells."""
    new_tables = stack_array(np.float32, N_CLASSES, n_cells, LANES)
    n_states = n_cells // 3 + 1

    @jit
    def scan(
        rows: Rows,
        columns: Columns,
        first_column: int,
        cutoff: float,
        cursor: np.ndarray,
        counts: np.ndarray,
        out: Candidates,
    ) -> int:
        """Screen tiles from number cursor[0] until the last, or until another might not fit in out.

        Return the number of candidates, and move the cursor past the finished tiles.
        """
        tables = new_tables()
        n_rows = len(rows.commonest)
        height = len(counts)
        tiles_per_panel = (n_rows + height - 1) // height
        n = 0
        while cursor[0] < tiles_per_panel * len(columns.lines):
            if n + height * PANEL > len(out.pairs):
                break
            panel = cursor[0] // tiles_per_panel
            first = cursor[0] % tiles_per_panel * height
            cursor[0] += 1
            origin = first_column + panel * PANEL
            width = min(PANEL, columns.n_variants - panel * PANEL)
            # Skip the tile if even its first row meets none of the panel's columns.
            if rows.after[first] + 1 >= origin + width:
                continue
            stop = min(first + height, n_rows)
            count_tile(rows, first, stop - first, columns, panel, counts, n_states)
            has_missing = columns.n_planes[panel] == N_PLANES
            # Screen each row's tables, LANES columns at a time, while the counts are in cache.
            for row in range(first, stop):
                start = max(0, rows.after[row] + 1 - origin)
                span = range(start - start % LANES, width, LANES)
                _complete_counts(rows, row, columns, panel, span, counts[row - first], n_states)
                for at in span:
                    _fill_tables(counts[row - first], rows.totals[row], has_missing, at, tables)
                    extra = rows.extra[row] + load(columns.extra, (panel, at))
                    lanes = screen(tables, cutoff, extra, lanes_between(start - at, width - at))
                    n = keep(tables, lanes, row, panel * PANEL + at, out, n)
        return n

    return scan


def screen_and_cells(kernel: str) -> tuple[Any, int]:
    """Return the screen's function and the number of cells for a kernel's name, such as K2_27.

    device.scan_kernel makes these names. Any other name is an AttributeError.
    """
    screen_name, _, n_cells = kernel.rpartition("_")
    if screen_name not in Screen.__members__ or not n_cells.isdecimal():
        raise AttributeError(kernel)
    return FUNCTIONS[Screen[screen_name]], int(n_cells)


def __getattr__(name: str) -> Any:
    """Build a kernel when the compiler asks this module for it by name."""
    return _scan(*screen_and_cells(name))
