"""Products of blocks of vectors, as similarity asks them of a device, whichever it is.

A block's terms are an array (planes, vectors, words), whose type says how two are multiplied:

    float32, float64   The sum of minima. There is one plane.
    uint32             The sum of products of -1, 0 and 1. A word that says which of 32 fields are
                       not 0 is followed by one that says which are negative. Plane 0 holds a call's
                       copies less one, and plane 1, if any, holds 1 for each call.

Pairs may name another step instead, which has no screen:

    bits               The number of bits that two rows of uint32 share.
    order              Over markers k < l, the sum of a[k] d[l], but for the pairs in one byte or
                       in different halves; see kernels/samples.py. At most ORDERED_BYTES a row.
    real_order         Likewise over all k < l, for float64 rows that alternate a's and d's factors.

A triple's middle vector, the pivot, is folded into the rows by the same minimum or product. A
tuple has a term for each choice of a plane from each vector; the first vector's changes slowest.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from hpcgen.kernels.device import Device, Footprint

GROUP = 16  # columns are chosen in groups of this many, and rows are padded to as many words
NO_PIVOT = -1
ORDERED_BYTES = 2**13


class Sides(NamedTuple):
    """Three of a Multiplier's operands."""

    rows: Any
    pivots: Any
    columns: Any


class Window(NamedTuple):
    """The part of a product that is wanted."""

    rows: np.ndarray  # int32
    groups: np.ndarray  # int32, ascending
    after: np.ndarray  # int32, for each of rows and never falling: it meets only later columns
    n_columns: int  # of the block; its last group may have fewer than GROUP
    pivot: int
    n_planes: int  # to take from each side

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of the sums: products, rows and columns."""
        way = 2 + (self.pivot != NO_PIVOT)
        return self.n_planes**way, len(self.rows), GROUP * len(self.groups)


class Context(NamedTuple):
    """What a screen knows besides the products."""

    scales: np.ndarray  # (3 sides, 2, vectors), padded to a GROUP: sums, or the alleles' weights
    known: np.ndarray  # int32: the terms that have no product, since no call is missing
    strides: np.ndarray  # int32 (terms, 4): where each starts in known, and its step on each side


class Hits(NamedTuple):
    """What a screen let through, in no particular order."""

    places: np.ndarray  # int32 (n, 2): a row and a column of the blocks
    sums: np.ndarray  # (n, products)


def sum_type(terms: np.dtype) -> np.dtype:
    return np.dtype(np.int32) if terms.kind == "u" else terms


def scale_type(terms: np.dtype) -> np.dtype:
    return np.dtype(np.float32) if terms.kind == "u" else terms


class Multiplier(Protocol):
    """Several threads may use one at once. A thread's results last until it asks for more."""

    def operand(self, terms: np.ndarray, step: str = "") -> Any: ...

    def gemm(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """rows.T @ columns, by the device's BLAS."""

    def context(self, context: Context) -> Any: ...

    def block_bytes(self, n_bytes: int) -> Footprint:
        """What an operand takes, beyond its terms of n_bytes."""

    def multiply(self, sides: Sides, window: Window) -> np.ndarray:
        """The sums, in the window's shape or with more rows. Unwanted ones are anything."""

    def screen(
        self, sides: Sides, window: Window, context: Any, limits: Callable[[], np.ndarray]
    ) -> Iterator[Hits]:
        """Yield, in batches, the tuples that reach limits(), which may rise between batches.

        A sum of minima must reach limits[0] times the sum of the vectors' scales. For calls, some
        choice of alleles has a tally that, times their weights, reaches its own limit times the
        fields called; or the first and last choices together reach the limit after those.
        """


def multiplier_of(device: Device) -> Multiplier:
    if device.name == "cuda":
        from hpcgen.kernels.cuda.multiplier import CudaMultiplier

        return CudaMultiplier(device)
    from hpcgen.kernels.cpu.multiplier import CpuMultiplier

    return CpuMultiplier()


def pack_calls(bed: np.ndarray, n_fields: int, terms: np.ndarray) -> np.ndarray:
    """Fill terms from .bed rows, and return the calls with none, one and two copies of A1.

    Sums do not depend on the order of the fields, so two words of calls are merely interleaved.
    """
    low_bits, n_bytes = np.uint32(0x55555555), 4 * terms.shape[2]
    padded = np.full((len(bed), n_bytes), 0x55, np.uint8)  # missing calls
    padded[:, : bed.shape[1]] = bed
    if n_fields % 4:
        kept = (1 << 2 * (n_fields % 4)) - 1
        padded[:, n_fields // 4] = padded[:, n_fields // 4] & kept | 0x55 & ~kept
    first, second = padded.view(np.uint32)[:, 0::2], padded.view(np.uint32)[:, 1::2]
    low = (first & low_bits) | (second & low_bits) << 1
    high = (first >> 1 & low_bits) | (second & ~low_bits)
    terms[0, :, 0::2], terms[0, :, 1::2] = ~(low ^ high), low
    if len(terms) > 1:
        terms[1, :, 0::2], terms[1, :, 1::2] = ~low | high, 0
    states = low & high, ~low & high, ~(low | high)
    return np.stack([np.bitwise_count(bits).sum(axis=1, dtype=np.int32) for bits in states])
