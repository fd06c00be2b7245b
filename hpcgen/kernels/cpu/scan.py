"""Count tiles of rows and columns, screen their tables in lanes, and keep the few that pass."""

from typing import Any

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import LANES, PANEL, Columns, Rows
from hpcgen.kernels.cpu.product import count_tile, is_listed, read_out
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
    sums: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Fill one row's counts, (N_CLASSES, states, N_PLANES, PANEL), from the sums of its tile.

    A state that does not occur gets zeros, and the derived one gets what the others leave of each
    column's total.
    """
    links = rows.links
    n_states = counts.shape[1]
    for label in range(N_CLASSES):
        for plane in range(columns.n_planes[panel]):
            rest = counts[label, links.derived[row], plane]
            for at in span:
                store(rest, (at,), load(columns.totals, (panel, label, plane, at)))
            for state in range(n_states):
                out = counts[label, state, plane]
                if is_listed(links, row, state):
                    number = sums[plane, label, row % links.height, state, : rows.n_bits[label]]
                    read_out(number, out)
                    for at in span:
                        store(rest, (at,), load(rest, (at,)) - load(out, (at,)))
                elif not links.occurs[row, state] and state != n_states - 1:  # which is in no cell
                    for at in span:
                        store(out, (at,), words(0))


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
    new_counts = stack_array(np.uint32, N_CLASSES, n_cells // 3 + 1, N_PLANES, PANEL)

    @jit
    def scan(
        rows: Rows,
        columns: Columns,
        first_column: int,
        cutoff: float,
        cursor: np.ndarray,
        sums: np.ndarray,
        out: Candidates,
    ) -> int:
        """Screen each panel with each row, until the last or until another might not fit in out.

        cursor has the panel and the row to go on with, and sums keeps the row's tile between calls.
        Return the number of candidates.
        """
        tables = new_tables()
        counts = new_counts()
        n = 0
        while cursor[0] < len(columns.lines) and n + PANEL <= len(out.pairs):
            panel, row = cursor[0], cursor[1]
            origin = first_column + panel * PANEL
            width = min(PANEL, columns.n_variants - panel * PANEL)
            # If a row meets none of the panel's columns, no later one does.
            if row == len(rows.after) or rows.after[row] + 1 >= origin + width:
                cursor[0], cursor[1] = panel + 1, 0
                continue
            cursor[1] += 1
            if row % rows.links.height == 0:
                count_tile(rows, row // rows.links.height, columns, panel, sums)

            # Screen the row's tables, LANES columns at a time, while its counts are in cache.
            has_missing = columns.n_planes[panel] == N_PLANES
            start = max(0, rows.after[row] + 1 - origin)
            span = range(start - start % LANES, width, LANES)
            _complete_counts(rows, row, columns, panel, span, sums, counts)
            for at in span:
                _fill_tables(counts, rows.totals[row], has_missing, at, tables)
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
