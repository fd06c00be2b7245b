"""The interface through which similarity and kinship multiply blocks of vectors on any device.

A block's terms are an array (planes, vectors, words), and a Step says how two vectors are
multiplied. By default the type of the terms chooses the step:

    MINIMA         For float32: the sum of minima. There is one plane.
    DOUBLE_MINIMA  The same for float64.
    SIGNS          For uint32: the sum of products of -1, 0 and 1. A word that says which of 32
                   fields are not 0 is followed by one that says which are negative. Plane 0 holds
                   a call's copies less one, and plane 1, if any, holds 1 for each call.

Pairs may choose one of these steps instead, which have no screen:

    BITS           The number of bits that two rows of uint32 share.
    ORDER          The sum of a[k] d[l] over markers k < l, without the pairs that lie in one word
                   of 32; see kernels/samples.py for a and d, and cuda/samples.cu for the rows.
                   Only a GPU has this step, since kernels/cpu/ordering.py is faster on the CPU.
    REAL_ORDER     The same sum over all k < l, for float64 rows in which the factors of a and of d
                   alternate.

A triple's middle vector, the pivot, is folded into the rows by the same minimum or product. A tuple
has a term for each choice of a plane from each vector; the first vector's plane changes slowest.
"""

import enum
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from hpcgen.kernels.device import Device, Footprint

GROUP = 16  # columns are chosen in groups of this many, and rows are padded to as many words
NO_PIVOT = -1
ORDERED_BYTES = 2**13  # the longest row of Step.REAL_ORDER, which the CPU must sum in one piece
UNIT = 2**15 - 1  # the int16 that stands for 1 in the CPU's cosines


class Step(enum.Enum):
    """How the terms of two vectors are multiplied and summed. The module's text defines each."""

    MINIMA = enum.auto()
    DOUBLE_MINIMA = enum.auto()
    SIGNS = enum.auto()
    BITS = enum.auto()
    ORDER = enum.auto()
    REAL_ORDER = enum.auto()


_DEFAULT_STEPS: dict[type, Step] = {
    np.float32: Step.MINIMA,
    np.float64: Step.DOUBLE_MINIMA,
    np.uint32: Step.SIGNS,
}


def step_for(terms: np.ndarray, step: Step | None) -> Step:
    """Return the given step, or else the default for the type of the terms.

    A value that is not a Step is a ValueError.
    """
    if step is None:
        return _DEFAULT_STEPS[terms.dtype.type]
    return Step(step)


class Sides(NamedTuple):
    """The three operands of a product, each made by Multiplier.operand."""

    rows: Any
    pivots: Any
    columns: Any


class Window(NamedTuple):
    """The part of a product that is wanted."""

    rows: np.ndarray  # int32: indices into the block of rows
    groups: np.ndarray  # int32, ascending: which GROUPs of the block of columns
    after: np.ndarray  # int32, for each of rows and never falling: it meets only later columns
    n_columns: int  # of the block; its last group may have fewer than GROUP
    pivot: int  # an index into the block of pivots, or NO_PIVOT for pairs
    n_planes: int  # to take from each side

    @property
    def way(self) -> int:
        """The number of vectors in a tuple."""
        return 2 if self.pivot == NO_PIVOT else 3

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of the sums: (products, rows, columns)."""
        return self.n_planes**self.way, len(self.rows), GROUP * len(self.groups)


class Context(NamedTuple):
    """What a screen needs besides the products. Its three sides are rows, pivots and columns."""

    # (3 sides, 2, vectors), padded to a GROUP. For calls, these are the weights of a vector's two
    # alleles. For minima, the first is the sum of the vector's values, and the second is not read.
    scales: np.ndarray
    # int32. If no call is missing, only a tuple's first term needs a product. The others depend on
    # fewer of its vectors, and are looked up here.
    known: np.ndarray
    # int32 (terms, 4). A term is at known[start + a * row + b * pivot + c * column], and these are
    # its start, a, b and c.
    strides: np.ndarray


class Hits(NamedTuple):
    """The tuples that passed a screen, in no particular order."""

    places: np.ndarray  # int32 (n, 2): a row and a column of the blocks
    sums: np.ndarray  # (n, products)


def sum_type(terms: np.dtype) -> np.dtype:
    """Return the type of the sums that terms of this type give."""
    return np.dtype(np.int32) if terms.kind == "u" else terms


def scale_type(terms: np.dtype) -> np.dtype:
    """Return the type of the scales and limits that go with terms of this type."""
    return np.dtype(np.float32) if terms.kind == "u" else terms


def cosine_error(n_fields: int) -> float:
    """Return an upper bound on the error of any device's cosine, in whatever order it sums.

    The CPU rounds each value to a whole number of 1 / UNIT, and a GPU rounds its sums in float32.
    """
    moved = n_fields**0.5 / (2 * UNIT)  # the most that the CPU's rounding moves a vector
    return moved * (2 + moved) + float(np.finfo(np.float32).eps) * (n_fields + 8)


class Multiplier(Protocol):
    """A device's products of blocks of vectors.

    Several threads may use one at once. A thread's results last until it asks for more.
    """

    def operand(self, terms: np.ndarray, step: Step | None = None) -> Any:
        """Prepare a block's terms as a side of a product. By default their type picks the step."""

    def gemm(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return rows.T @ columns, computed by the device's BLAS."""

    def unit_operand(self, units: np.ndarray) -> Any:
        """Prepare float32 vectors for cosines(). Their number is a multiple of GROUP."""

    def cosines(self, rows: Any, chosen: range, columns: Any) -> np.ndarray:
        """Return the float32 products (chosen rows, columns) of vectors no longer than 1.

        Each is off by less than cosine_error().
        """

    def block_bytes(self, n_bytes: int) -> Footprint:
        """Return the memory that an operand takes in addition to its terms of n_bytes."""

    def thread_bytes(self, n_sum_bytes: int) -> Footprint:
        """Return the memory that a thread needs in addition to sums of n_sum_bytes."""

    def multiply(self, sides: Sides, window: Window) -> np.ndarray:
        """Return the sums, in the window's shape or with more rows.

        The sums that the window does not want may hold anything.
        """

    def screen(
        self, sides: Sides, window: Window, context: Context, limits: Callable[[], np.ndarray]
    ) -> Iterator[Hits]:
        """Yield, in batches, the tuples that reach limits(), which may rise between batches.

        A sum of minima passes if it reaches limits[0] times the sum of the vectors' scales.

        A tuple of calls has a tally for each of the 2**way choices of one allele from each vector,
        which is multiplied by those alleles' weights. Let n be the number of fields that all its
        vectors have called. The tuple passes if any tally k reaches n * limits[k], or if the first
        and the last tally together reach n * limits[2**way].
        """


def multiplier_of(device: Device) -> Multiplier:
    """Return a Multiplier that works on the device."""
    if device.name == "cuda":
        from hpcgen.kernels.cuda.multiplier import CudaMultiplier

        return CudaMultiplier(cast(Any, device))
    from hpcgen.kernels.cpu.multiplier import CpuMultiplier

    return CpuMultiplier()


def pack_calls(bed: np.ndarray, n_fields: int, terms: np.ndarray) -> np.ndarray:
    """Fill terms for Step.SIGNS from .bed rows, and return the counts of each row's genotypes.

    The counts are int32 (3, vectors): the calls with none, one and two copies of A1. Sums do not
    depend on the order of the fields, so two words of calls are merely interleaved.
    """
    low_bits = np.uint32(0x55555555)
    n_bytes = 4 * terms.shape[2]
    padded = np.full((len(bed), n_bytes), 0x55, np.uint8)  # missing calls
    padded[:, : bed.shape[1]] = bed
    # The unused calls of the last byte become missing too.
    if n_fields % 4:
        kept = (1 << 2 * (n_fields % 4)) - 1
        padded[:, n_fields // 4] = padded[:, n_fields // 4] & kept | 0x55 & ~kept

    # Gather the low bits of 32 calls in one word, and their high bits in another.
    first, second = padded.view(np.uint32)[:, 0::2], padded.view(np.uint32)[:, 1::2]
    low = (first & low_bits) | (second & low_bits) << 1
    high = (first >> 1 & low_bits) | (second & ~low_bits)
    # A homozygous call is not 0, and one with no copy of A1 is negative.
    terms[0, :, 0::2], terms[0, :, 1::2] = ~(low ^ high), low
    if len(terms) > 1:
        terms[1, :, 0::2], terms[1, :, 1::2] = ~low | high, 0
    states = low & high, ~low & high, ~(low | high)
    return np.stack([np.bitwise_count(bits).sum(axis=1, dtype=np.int32) for bits in states])
