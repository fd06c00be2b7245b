"""Between copies of A1, one int8 to a call, and the two-bit codes of a .bed row."""

import numpy as np

MISSING = 3  # as a number of copies. Any value whose two low bits are set will do: -1 and -9 too

_BYTES = np.arange(256, dtype=np.uint8)[:, None]
_SHIFTS = np.arange(0, 8, 2, dtype=np.uint8)
_COPIES = np.array([2, MISSING, 1, 0], np.int8)[_BYTES >> _SHIFTS & 3]  # of each .bed byte


def row_bytes(n_samples: int) -> int:
    return -(-n_samples // 4)


def encode(copies: np.ndarray) -> np.ndarray:
    """uint8 (variants, row_bytes) from (variants, samples). Unused bits are zero."""
    padded = np.full((len(copies), 4 * row_bytes(copies.shape[1])), 2, np.int8)
    padded[:, : copies.shape[1]] = copies
    quads = padded.view("<u4")
    quads &= np.uint32(0x03030303)
    quads *= np.uint32(0x01041040)  # gathers the four values in the top byte
    quads >>= np.uint32(24)
    packed = quads.astype(np.uint8)
    # 0, 1, 2 and 3 become 11, 10, 00 and 01.
    return (~packed & 0xAA) | (~(packed ^ packed >> 1) & 0x55)


def decode(rows: np.ndarray, n_samples: int) -> np.ndarray:
    return _COPIES.view("<u4")[:, 0].take(rows).view(np.int8)[:, :n_samples]


def swap_alleles(copies: np.ndarray) -> np.ndarray:
    return 2 - copies  # MISSING becomes -1


def count_commonest(alleles: np.ndarray, n_alleles: int) -> tuple[int, np.ndarray]:
    """The commonest ALT's number, and its copies, from (samples, 2) numbers where 0 is REF.

    A call is missing if it has a negative number or another ALT.
    """
    counts = np.bincount(alleles[(alleles >= 0).all(axis=1)].ravel(), minlength=n_alleles + 1)
    chosen = 1 + int(counts[1:n_alleles].argmax()) if n_alleles > 1 else 1
    is_counted = alleles == chosen
    return chosen, np.where((is_counted | (alleles == 0)).all(axis=1), is_counted.sum(axis=1), -1)
