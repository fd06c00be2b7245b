"""The kernels that transpose and checksum tiles, for kernels/squares.py."""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit

_BLOCK = 16
_RUN = 256  # words whose weighted sum fits in 32 bits


@jit
def transpose(source: np.ndarray, out: np.ndarray, only_lower: int) -> None:
    """Set out to the transpose of source, or only its part below the diagonal if only_lower.

    It goes block by block, so that both arrays are met a cache line at a time.
    """
    n_rows, n_columns = out.shape
    for top in range(0, n_rows, _BLOCK):
        for left in range(0, top + 1 if only_lower else n_columns, _BLOCK):
            for i in range(top, min(top + _BLOCK, n_rows)):
                row = out[i]
                for j in range(left, min(left + _BLOCK, i if only_lower else n_columns)):
                    row[np.uint64(j)] = source[np.uint64(j), i]


@jit
def _folded(total: int) -> int:
    """Return a total modulo 65535, but as 65535 in place of 0 unless the total itself is 0."""
    return (total - 1) % 65535 + 1 if total else 0


@jit
def fletcher32(words: np.ndarray) -> int:
    """Return HDF5's Fletcher-32 checksum of uint16 words, whose two bytes it takes swapped."""
    plain = weighted = 0
    for start in range(0, len(words), _RUN):
        run = words[start : start + _RUN]
        run_plain = np.uint32(0)
        run_weighted = np.uint32(0)
        for at in range(len(run)):
            word = np.uint32(run[at] >> 8 | (run[at] & 255) << 8)
            run_plain = np.uint32(run_plain + word)
            run_weighted = np.uint32(run_weighted + np.uint32(word * np.uint32(len(run) - at)))
        weighted = _folded(weighted + len(run) * plain + int(run_weighted))
        plain = _folded(plain + int(run_plain))
    return weighted << 16 | plain
