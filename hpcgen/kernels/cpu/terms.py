"""Count the tables of prefixes by dense products.

A term is the AND of one plane of each variant of a prefix: called, one minor allele, or two. A
variant with no missing call is always called, so those terms leave it out, and are shared with
every prefix that has the same other variants. Genotype 0 follows by subtraction. So if no call is
missing, a combination needs only 2^order products of its own for its 3^order cells.
"""

from typing import Any

import numpy as np

from hpcgen.kernels.cpu import dense, scan
from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import DENSE_TILE, LANES, Groups, Terms
from hpcgen.kernels.cpu.vector import (
    Lanes,
    floats,
    load,
    popcounts,
    store,
    sum_of_lanes,
    to_float,
    words,
)
from hpcgen.kernels.device import Candidates
from hpcgen.kernels.packing import N_CLASSES, N_PLANES

_multiply = dense.tile(dense.AND_POPCOUNT, looks_ahead=True)
_new_keys = stack_array(np.uint64, 27)
# The vector that starts at index n of this array is a mask of all but the last n lanes.
_FIRST_LANES = np.repeat(np.array([2**32 - 1, 0], np.uint32), LANES)


@jit
def number_terms(
    members: np.ndarray,
    is_complete: np.ndarray,
    lowest: np.ndarray,
    scales: np.ndarray,
    seen: np.ndarray,
    numbers: np.ndarray,
    factors: np.ndarray,
) -> int:
    """Number the terms as they first occur, and return how many there are.

    A term's factors are indices of planes, of which each variant has three. Each position in a
    prefix adds to the term's key in its own scale. seen[key] must start at -1.
    """
    n_terms = 0
    size = members.shape[1]
    keys = _new_keys()
    for row in range(len(members)):
        # Make the keys of the row's terms. Each variant turns every key into three.
        keys[0] = 0
        n_keys = 1
        for position in range(size):
            variant = members[row, position]
            scale = scales[position]
            called = scale * (1 + 3 * (variant - lowest[position]))
            for k in range(n_keys - 1, -1, -1):
                keys[3 * k + 2], keys[3 * k + 1] = (
                    keys[k] + called + 2 * scale,
                    keys[k] + called + scale,
                )
                keys[3 * k] = keys[k] + (0 if is_complete[variant] else called)
            n_keys *= 3
        # A new term gets the next number. A prefix of under three variants repeats its last factor.
        for cell in range(n_keys):
            if seen[keys[cell]] < 0:
                last = 3 * members[row, -1] + cell % 3
                factors[n_terms, 0] = last
                factors[n_terms, 1] = 3 * members[row, -2] + cell // 3 % 3 if size > 1 else last
                factors[n_terms, 2] = 3 * members[row, -3] + cell // 9 if size > 2 else last
                seen[keys[cell]] = n_terms
                n_terms = n_terms + 1
            numbers[row, cell] = seen[keys[cell]]
    return n_terms


@jit
def form_terms(planes: np.ndarray, factors: np.ndarray, starts: np.ndarray, rows: Terms) -> None:
    """Fill rows.bits with the AND of each term's factors, and rows.totals with their popcounts.

    planes is uint32 (3 * variants, words), with spare rows so that a load may pass a row's end.
    """
    for term in range(len(factors)):
        first, second, third = factors[term, 0], factors[term, 1], factors[term, 2]
        for label in range(N_CLASSES):
            total = words(0)
            start = 2 * starts[label]
            stop = 2 * starts[label + 1]
            for w in range(start, stop, LANES):
                bits = load(planes, (first, w)) & load(planes, (second, w))
                bits = (
                    bits
                    & load(planes, (third, w))
                    & load(_FIRST_LANES, (max(0, LANES + w - stop),))
                )
                store(rows.bits, (label, term, w - start), bits)
                total += popcounts(bits)
            rows.totals[term, label] = sum_of_lanes(total)


@jit
def _count(rows: Terms, first: int, columns: Groups, group: int, counts: np.ndarray) -> None:
    """Multiply the DENSE_TILE terms that start at `first` by each plane of a group of columns."""
    for label in range(N_CLASSES):
        start, stop = 2 * columns.starts[label], 2 * columns.starts[label + 1]
        for plane in range(columns.n_planes[group]):
            lines = columns.bits[group, plane, start:stop]
            _multiply(rows.bits[label, first:], lines, counts[label, first:], plane)


@jit
def _fill_tables(
    rows: Terms, row: int, counts: np.ndarray, has_missing: bool, tables: np.ndarray
) -> None:
    """Fill the tables of one prefix with a group of columns, from the counts of its terms."""
    n_cells = tables.shape[1]
    for label in range(N_CLASSES):
        for at in range(0, n_cells, 9):  # the last two variants' cells, in registers
            terms = rows.numbers[row, at // 3 :]
            totals = rows.totals
            called = _split(totals[terms[0], label], counts[label, terms[0]], has_missing)
            one = _split(totals[terms[1], label], counts[label, terms[1]], has_missing)
            two = _split(totals[terms[2], label], counts[label, terms[2]], has_missing)
            _store_states(tables, label, at, called[0], one[0], two[0])
            _store_states(tables, label, at + 1, called[1], one[1], two[1])
            _store_states(tables, label, at + 2, called[2], one[2], two[2])
        for cell in range(9):  # and then genotype 0 of the earlier variants, in memory
            for at in range(n_cells // 27):
                _called_to_zero(tables, label, cell + 27 * at, 9)
            for at in range(3):
                _called_to_zero(tables, label, cell + 9 * at, 27)


@jit
def _split(total: int, counts: np.ndarray, has_missing: bool) -> tuple[Lanes, Lanes, Lanes]:
    """Return how many of a term's samples have none, one and two minor alleles in each column."""
    one, two = load(counts, (0, 0)), load(counts, (1, 0))
    return total - one - two - (load(counts, (2, 0)) if has_missing else words(0)), one, two


@jit
def _store_states(
    tables: np.ndarray, label: int, at: int, called: Lanes, one: Lanes, two: Lanes
) -> None:
    """Store the three cells in which only the genotype of the prefix's last variant differs."""
    store(tables, (label, at, 0), to_float(called - one - two))
    store(tables, (label, at + 3, 0), to_float(one))
    store(tables, (label, at + 6, 0), to_float(two))


@jit
def _called_to_zero(tables: np.ndarray, label: int, at: int, stride: int) -> None:
    """Turn a count of called samples into that of genotype 0, by subtracting the other two.

    The variant is the one whose states lie stride cells apart. If there is none, nothing is done.
    """
    if 3 * stride <= tables.shape[1]:
        rest = load(tables, (label, at + stride, 0)) + load(tables, (label, at + 2 * stride, 0))
        store(tables, (label, at, 0), load(tables, (label, at, 0)) - rest)


def _scan(screen: Any, n_cells: int) -> Any:
    """Return the kernel that applies a function of screens.py to tables of n_cells."""
    new_tables = stack_array(np.float32, N_CLASSES, n_cells, LANES)

    @jit
    def scan_terms(
        rows: Terms,
        columns: Groups,
        first_column: int,
        cutoff: float,
        cursor: np.ndarray,
        counts: np.ndarray,
        out: Candidates,
    ) -> int:
        """Screen groups from number cursor[0] until the last, or until another might not fit.

        Return the number of candidates in out, and move the cursor past the finished groups. counts
        is scratch space, uint32 (N_CLASSES, terms, planes, LANES).
        """
        tables = new_tables()
        n = 0
        while cursor[0] < len(columns.bits) and n + len(rows.after) * LANES <= len(out.pairs):
            group = cursor[0]
            n_counted = 0
            cursor[0] += 1
            for row in range(len(rows.after)):
                start = rows.after[row] + 1 - first_column - group * LANES
                lanes = scan.lanes_between(start, columns.n_variants - group * LANES)
                if not lanes:
                    break
                while n_counted <= rows.numbers[row, -1]:  # which is the newest of its terms
                    _count(rows, n_counted, columns, group, counts)
                    n_counted += DENSE_TILE
                _fill_tables(rows, row, counts, columns.n_planes[group] == N_PLANES, tables)
                lanes = screen(tables, cutoff, floats(0), lanes)
                n = scan.keep(tables, lanes, row, group * LANES, out, n)
        return n

    return scan_terms


def __getattr__(name: str) -> Any:
    """Build a kernel when the compiler asks this module for it by name."""
    return _scan(*scan.screen_and_cells(name))
