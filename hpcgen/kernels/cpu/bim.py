"""The kernels that index the cells of a plain .bim, and copy some of them out.

edges is uint32 (6 * lines + 1,). Cell k of line i begins at edges[6 * i + k], and ends one byte
before the next edge, with its separator.
"""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit

_TAB, _NEWLINE, _SPACE, _ZERO, _POINT, _TILDE = b"\t\n 0.~"
_MOST_DIGITS = 15  # that are printed again as they were read
_FNV_PRIME = np.uint64(0x100000001B3)


@jit
def _whole_number(cell: np.ndarray) -> int:
    """Return the number in a cell, or -1 unless it is digits with no needless zero before them."""
    if len(cell) > _MOST_DIGITS or (len(cell) > 1 and cell[0] == _ZERO):
        return -1
    number = 0
    for i in range(len(cell)):
        digit = cell[i] - _ZERO
        if digit < 0 or digit > 9:
            return -1
        number = 10 * number + digit
    return number


@jit
def _hash(cell: np.ndarray) -> np.uint64:
    hashed = np.uint64(0)
    for i in range(len(cell)):
        hashed = (hashed ^ np.uint64(cell[i])) * _FNV_PRIME
    return hashed


@jit
def index_lines(
    text: np.ndarray,
    edges: np.ndarray,
    positions: np.ndarray,
    id_hashes: np.ndarray,
    begins_run: np.ndarray,
) -> int:
    """Fill the arrays for each line, and return 1, or return 0 at the first that is not plain.

    text must end in a newline, and have one for each element of positions. begins_run is uint8,
    and marks the lines whose chromosome is not that of the line before.
    """
    at = 0
    edges[0] = 0
    for line in range(len(positions)):
        for k in range(6):
            start = at
            while _SPACE < text[at] <= _TILDE:
                at += 1
            is_separated = text[at] == _TAB or text[at] == _SPACE
            if at == start or not (is_separated if k < 5 else text[at] == _NEWLINE):
                return 0
            at += 1
            edges[6 * line + k + 1] = at

        cells = edges[6 * line :]
        name = text[cells[1] : cells[2] - 1]
        positions[line] = _whole_number(text[cells[3] : cells[4] - 1])
        if positions[line] < 0 or (len(name) == 1 and name[0] == _POINT):
            return 0
        id_hashes[line] = _hash(name)

        # The comparison includes the separator, so that 1 differs from 10.
        chromosome = text[cells[0] : cells[1]]
        previous = text[edges[6 * max(0, line - 1)] :]
        begins_run[line] = line == 0
        for i in range(len(chromosome)):
            if chromosome[i] != previous[i]:
                begins_run[line] = 1
                break
    return 1


@jit
def copy_cells(text: np.ndarray, edges: np.ndarray, cells: np.ndarray, out: np.ndarray) -> int:
    """Write some cells to out, each with a tab after it, and return the number of bytes.

    cells has indices into edges.
    """
    n_bytes = 0
    for i in range(len(cells)):
        for at in range(np.int64(edges[cells[i]]), np.int64(edges[cells[i] + 1])):
            out[n_bytes] = text[at]
            n_bytes += 1
        out[n_bytes - 1] = _TAB
    return n_bytes
