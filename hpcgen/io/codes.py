"""Conversions between the two forms of a call.

Unpacked, a call is an int8: its number of copies of the allele A1, or MISSING. Packed as in a row
of a .bed file, a byte holds four calls, with the first in its lowest two bits. The code 00 is two
copies, 10 is one, 11 is none, and 01 is missing.
"""

import numpy as np

MISSING = 3  # as a number of copies. Any value whose two low bits are set will do: -1 and -9 too

_BYTES = np.arange(256, dtype=np.uint8)[:, None]
_SHIFTS = np.arange(0, 8, 2, dtype=np.uint8)
# The four calls in each possible byte of a .bed row: int8 (256, 4).
_COPIES = np.array([2, MISSING, 1, 0], np.int8)[(_BYTES >> _SHIFTS) & 3]


def row_bytes(n_samples: int) -> int:
    """Return the length of a .bed row with so many calls."""
    return -(-n_samples // 4)


def encode(copies: np.ndarray) -> np.ndarray:
    """Return .bed rows, uint8 (variants, row_bytes), for copies of shape (variants, samples).

    The unused bits at the end of a row are zero.
    """
    # Pad with two copies, whose code is 00.
    padded = np.full((len(copies), 4 * row_bytes(copies.shape[1])), 2, np.int8)
    padded[:, : copies.shape[1]] = copies

    # Take four calls as one word. The product gathers their low two bits in its top byte.
    quads = padded.view("<u4")
    quads &= np.uint32(0x03030303)
    quads *= np.uint32(0x01041040)
    quads >>= np.uint32(24)
    packed = quads.astype(np.uint8)

    # 0, 1, 2 and 3 become 11, 10, 00 and 01.
    return (~packed & 0xAA) | (~(packed ^ packed >> 1) & 0x55)


def decode(rows: np.ndarray, n_samples: int) -> np.ndarray:
    """Return the copies in .bed rows, as int8 (variants, n_samples)."""
    quads_by_byte = _COPIES.view("<u4")[:, 0]  # so that one look-up gives four calls
    return quads_by_byte.take(rows).view(np.int8)[:, :n_samples]


def swap_alleles(copies: np.ndarray) -> np.ndarray:
    """Return the copies of the other allele. MISSING becomes -1, which is missing too."""
    return 2 - copies


def is_missing(copies: np.ndarray) -> np.ndarray:
    """Return which of some int8 copies are missing, whether as MISSING or as a negative number."""
    return copies.view(np.uint8) > 2
