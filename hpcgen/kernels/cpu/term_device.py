"""The CPU as a device for prefixes that meet few columns, where a dense product is the faster."""

from collections.abc import Callable, Iterator

import numpy as np

from hpcgen.kernels import native
from hpcgen.kernels.cpu.arrays import aligned, in_groups
from hpcgen.kernels.cpu.device import CpuDevice, PackedOperand, scan_kernel
from hpcgen.kernels.cpu.layout import DENSE_TILE, LANES, Groups, Terms
from hpcgen.kernels.device import Candidates, Device, Footprint, Shape
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.packing import MISSING, N_CLASSES, N_PLANES, Block
from hpcgen.kernels.screens import Screen

_KERNELS = "hpcgen.kernels.cpu.terms"
_BREAK_EVEN = 2000  # variants, with no missing calls and a vector popcount

_form_terms = Kernel(_KERNELS, "form_terms")
_assign_numbers = Kernel(_KERNELS, "number_terms")


def fastest_cpu(order: int, n_variants: int, share_incomplete: float) -> Device:
    """Return the faster of the CPU's two devices for a search of this order and size.

    The sparse product needs hundreds of columns for each prefix to repay listing its samples. The
    dense one loses ground with missing calls, and on a processor with no vector popcount.
    """
    has_popcount = native.has_feature("avx512vpopcntdq") or native.has_feature("neon")
    handicap = (1 + 3 * share_incomplete) * (1 if has_popcount else 3)
    if order > 2 and n_variants * handicap < _BREAK_EVEN:
        return TermDevice()
    return CpuDevice()


class TermDevice:
    """The RowDevice that counts tables by the dense product; see kernels/device.py and terms.py.

    Its samples cannot carry weights.
    """

    name = CpuDevice.name
    model = CpuDevice.model
    memory = 0
    smallest_slab = 128

    def n_threads(self, n_cores: int) -> int:
        return n_cores

    def thread_bytes(self, shape: Shape) -> Footprint:
        plane_bytes = shape.n_samples // 8 + 64 * N_CLASSES
        n_terms = shape.n_rows * shape.n_cells // 3 + DENSE_TILE
        term_bytes = N_CLASSES * (plane_bytes + 4 * N_PLANES * LANES) + 24
        row_bytes = 9 * LANES * (1 + shape.n_cells)
        n_planes = (shape.n_columns + 4 * LANES) * N_PLANES
        return Footprint(n_terms * term_bytes + shape.n_rows * row_bytes + n_planes * plane_bytes)

    def rows(self, block: Block, after: np.ndarray) -> PackedOperand[Terms]:
        assert block.layers is None
        return self.prefixes(block, np.arange(len(block))[:, None], after)

    def prefixes(
        self, block: Block, members: np.ndarray, after: np.ndarray
    ) -> PackedOperand[Terms]:
        numbers, factors = _number_terms(members, block.totals[:, :, MISSING].sum(axis=1) == 0)
        # Each variant has three factors: its called samples, and those with one and two minor
        # alleles.
        planes = np.zeros((len(block) + LANES, 3, block.planes.shape[2]), np.uint64)
        planes[: len(block), 0] = block.planes[:, -1] ^ block.present
        planes[: len(block), 1:] = block.planes[:, :-1]
        n_words = -(-2 * int(np.diff(block.starts).max()) // LANES) * LANES
        bits = aligned((N_CLASSES, len(factors) + DENSE_TILE, n_words))
        totals = np.empty((len(factors), N_CLASSES), np.uint32)
        rows = Terms(bits, totals, numbers, np.array(after, np.int64))
        flat = planes.reshape(-1, planes.shape[2]).view(np.uint32)
        _form_terms(flat, factors, block.starts, rows)
        return PackedOperand(rows)

    def columns(self, block: Block) -> PackedOperand[Groups]:
        has_missing = block.totals[:, :, MISSING].any(axis=1)
        n_planes = N_PLANES - 1 + np.logical_or.reduceat(has_missing, range(0, len(block), LANES))
        bits = in_groups(block.planes[:, : n_planes.max()].view(np.uint32))
        return PackedOperand(Groups(bits, n_planes, block.starts, len(block)))

    def screen_pairs(
        self,
        rows: PackedOperand[Terms],
        columns: PackedOperand[Groups],
        first: int,
        screen: Screen,
        cutoff: Callable[[], float],
    ) -> Iterator[Candidates]:
        n_rows = len(rows.side.after)
        n_cells = 3 * rows.side.numbers.shape[1]
        scan = scan_kernel(_KERNELS, screen, n_cells)
        cursor = np.zeros(1, np.int64)
        counts = aligned((*rows.side.bits.shape[:2], columns.side.bits.shape[1], LANES))
        out = Candidates.empty(n_rows * LANES + n_rows // 4, n_cells)
        while cursor[0] < len(columns.side.bits):
            n_passed = scan(rows.side, columns.side, first, float(cutoff()), cursor, counts, out)
            if n_passed:
                yield Candidates(out.pairs[:n_passed], out.tables[:n_passed])


def _number_terms(members: np.ndarray, is_complete: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of each prefix's terms, and the three factors of each distinct term.

    is_complete says which variants have no missing call.
    """
    numbers = np.empty((len(members), 3 ** members.shape[1]), np.uint32)
    factors = np.empty((numbers.size, 3), np.uint32)
    by_position = np.ascontiguousarray(members.T)
    # A term's key has a digit for each position in the prefix. The digit is 0 if the variant is
    # left out, and otherwise tells the variant and its plane.
    lowest = by_position.min(axis=1)
    scales = np.cumprod([1, *(3 * (by_position.max(axis=1) - lowest) + 4)])
    seen = np.full(scales[-1], -1, np.int32)
    n_terms = _assign_numbers(members, is_complete, lowest, scales, seen, numbers, factors)
    return numbers, factors[:n_terms]
