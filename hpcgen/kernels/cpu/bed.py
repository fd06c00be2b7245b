"""The kernels that count and pack .bed rows, for kernels/packing.py.

A call has two bits: 00 is two copies of A1, 01 is missing, 10 is one copy and 11 is none.
"""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit
from hpcgen.kernels.cpu.vector import copy_bytes, popcount
from hpcgen.kernels.packing import N_CLASSES, N_PLANES, Classes

ZERO = np.uint64(0)
ONE = np.uint64(1)
WORD_BITS = np.uint64(64)


@jit
def count_calls(bed: np.ndarray, mask: np.ndarray, row: np.ndarray, counts: np.ndarray) -> None:
    """Set counts as packing.count_calls describes, for the samples whose low bit is in mask.

    row is scratch space, as long as mask.
    """
    for variant in range(len(bed)):
        copy_bytes(row, bed[variant])
        none = one = two = 0
        for w in range(len(row)):
            low, high = row[w], row[w] >> ONE
            none += popcount(low & high & mask[w])
            one += popcount(~low & high & mask[w])
            two += popcount(~low & ~high & mask[w])
        counts[variant, 0], counts[variant, 1], counts[variant, 2] = none, one, two


@jit
def _compress(word: np.uint64, moves: np.ndarray, w: int) -> np.uint64:
    """Return the word with its bits gathered at the low end, by the moves of .bed word w."""
    for step in range(6):
        moving = word & moves[step, w]
        word = (word ^ moving) | (moving >> np.uint64(1 << step))
    return word


@jit
def _concatenate(pieces: np.ndarray, masks: np.ndarray, out: np.ndarray) -> None:
    """Join the low popcount(masks[w]) bits of each pieces[k, w] in out[k], for k = 0 and 1."""
    first = second = filled = at = ZERO
    for w in range(np.uint64(pieces.shape[1])):
        first |= pieces[0, w] << filled
        second |= pieces[1, w] << filled
        length = np.uint64(popcount(masks[w]))
        filled += length
        if filled >= WORD_BITS:
            out[0, at], out[1, at] = first, second
            at += ONE
            filled -= WORD_BITS
            first, second = pieces[0, w] >> (length - filled), pieces[1, w] >> (length - filled)
    if filled:
        out[0, at], out[1, at] = first, second


@jit
def pack(
    bed: np.ndarray,
    flipped: np.ndarray,
    classes: Classes,
    row: np.ndarray,
    halves: np.ndarray,
    planes: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Fill the planes and totals of a packing.Block from .bed rows.

    flipped says which variants count A2. row and the two rows of halves are scratch space.
    """
    for variant in range(len(bed)):
        copy_bytes(row, bed[variant])
        flip = ~ZERO if flipped[variant] else ZERO
        for label in range(N_CLASSES):
            masks = classes.masks[label]
            moves = classes.moves[label]
            start, stop = classes.starts[label], classes.starts[label + 1]
            out = planes[variant, :, start:stop]

            # A call's state has two bits, which are sorted by class one after the other.
            members = 0
            for w in range(len(row)):
                low, high = row[w], row[w] >> ONE
                odd = low ^ high
                upper = (odd & low) | (~odd & (~low ^ flip))
                halves[0, w] = _compress(odd & masks[w], moves, w)
                halves[1, w] = _compress(upper & masks[w], moves, w)
                members += popcount(masks[w])
            _concatenate(halves, masks, out)

            # Turn those two bits into the planes of the states 1, 2 and 3.
            for w in range(stop - start):
                odd, upper = out[0, w], out[1, w]
                out[0, w], out[1, w], out[2, w] = odd & ~upper, upper & ~odd, odd & upper

            # Count each plane. The members that are in none have state 0.
            for plane in range(N_PLANES):
                total = 0
                for w in range(stop - start):
                    total += popcount(out[plane, w])
                totals[variant, label, plane + 1] = total
                members -= total
            totals[variant, label, 0] = members
