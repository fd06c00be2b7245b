"""Products of packed calls with vectors of whole numbers, on a CPU or a GPU.

A kinship times some vectors is two such products for each block of variants: first every variant's
sum over the samples, and then every sample's sum over the variants. Both are exact, so neither
depends on the device, on the threads or on the order in which blocks are added up.

Vectors come in groups of LANES. The values of one group at one sample or variant are a *line*, so
an array of them has the shape (groups, samples or variants, LANES). The caller scales them so that
the sum of twice their magnitudes over a TILE fits in an int32.

Packed calls are uint32 (strips, variants, LANES). A strip is STRIP samples, and a word holds 16
calls with the first in its lowest two bits. A call is its copies of A1, or MISSING. Padding is 0.
"""

from typing import Any, Protocol

import numpy as np

from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.device import Device, Footprint
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.packing import MISSING

WORD = 16  # calls
STRIP = WORD * LANES  # samples
TILE = 1024  # the most samples or variants whose sum must fit in an int32

_pack_strips = Kernel("hpcgen.kernels.cpu.packed_kernels", "pack_strips")


class Product(Protocol):
    """One pass over some blocks, which holds the vectors and each sample's totals."""

    def sum_by_variant(self, block: Any) -> np.ndarray:
        """Return sum_by_variant_reference of a block and the vectors."""

    def add_by_sample(self, block: Any, weights: np.ndarray, shifts: np.ndarray) -> None:
        """Add sum_by_sample_reference of a block to the totals."""

    def totals(self) -> np.ndarray:
        """Return the totals, as int64 in the shape of the vectors."""


class PackedDevice(Protocol):
    """A processor that multiplies blocks of up to TILE variants. One thread at a time uses it."""

    def block(self, rows: np.ndarray, samples: np.ndarray) -> Any:
        """Prepare some samples of .bed rows. `samples` has their ascending indices in a row."""

    def block_bytes(self, n_calls: int, n_missing: int) -> Footprint:
        """Return about the memory that a prepared block takes."""

    def start(self, lines: np.ndarray) -> Product:
        """Begin a pass with int32 vectors, whose samples are padded to whole tiles with zeros."""


def packed_device(device: Device, n_threads: int) -> PackedDevice:
    """Return a PackedDevice that works on the device."""
    if device.name == "cuda":
        from hpcgen.kernels.cuda.packed import CudaPacked

        return CudaPacked(device)
    from hpcgen.kernels.cpu.packed import CpuPacked

    return CpuPacked(n_threads)


def padded(length: int, unit: int) -> int:
    """Return the least multiple of a unit that holds a length."""
    return length + -length % unit


def pack(rows: np.ndarray, samples: np.ndarray) -> tuple[np.ndarray, int]:
    """Return some samples of .bed rows as packed calls, and how many of the calls are missing.

    The samples are padded to whole tiles, and the variants to a multiple of WORD.
    """
    calls = aligned((padded(len(samples), TILE) // STRIP, padded(len(rows), WORD), LANES))
    return calls, _pack_strips(rows, samples.astype(np.int64), calls)


def sum_by_variant_reference(copies: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Return each variant's products with some vectors, for copies (variants, samples).

    The result is int64 (2, groups, variants, LANES). Its first half has the sums over the calls of
    the copies times the vectors, and its second has the vectors' sums over the missing calls.
    """
    return _codings(copies)[:, None] @ lines


def sum_by_sample_reference(
    copies: np.ndarray, weights: np.ndarray, shifts: np.ndarray
) -> np.ndarray:
    """Return each sample's weighted sum of the variants, as int64 (groups, samples, LANES).

    weights is int32 (2, groups, variants, LANES): first what each copy adds, and then what a
    missing call adds. Each vector's sums are shifted left by its shifts (groups, LANES).
    """
    sums = _codings(copies).transpose(0, 2, 1)[:, None] @ weights
    return sums.sum(axis=0) << shifts[:, None]


def _codings(copies: np.ndarray) -> np.ndarray:
    """Return the copies with 0 for a missing call, stacked on the flags of the missing calls."""
    is_missing = copies == MISSING
    return np.array([np.where(is_missing, 0, copies), is_missing], np.int64)
