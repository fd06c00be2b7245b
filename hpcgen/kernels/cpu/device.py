"""The CPU as a device, which counts and screens tables by the sparse product."""

import functools
import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from hpcgen.kernels.cpu import sides
from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.cpu.layout import (
    CHUNK_WORDS,
    COUNTER_BITS,
    GROUP,
    LANES,
    PANEL,
    SKETCH_WORDS,
    Columns,
    Rows,
)
from hpcgen.kernels.device import BATCH_BYTES, Candidates, Footprint, Shape
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.packing import N_CLASSES, N_PLANES, Block, combine
from hpcgen.kernels.screens import Screen

Side = TypeVar("Side", bound=tuple)


@dataclass(frozen=True)
class PackedOperand(Generic[Side]):
    """A block in one of the layouts of layout.py."""

    side: Side

    @property
    def nbytes(self) -> int:
        return sum(field.nbytes for field in self.side if isinstance(field, np.ndarray))


class _Workspace(threading.local):
    """Each thread's buffers for the sums of one tile and for a batch of candidates."""

    def __init__(self, n_cells: int) -> None:
        self.candidates = Candidates.empty(Candidates.capacity(BATCH_BYTES, n_cells), n_cells)
        self._space = aligned((0,))

    def sums(self, rows: Rows) -> np.ndarray:
        """Return the space that product.count_tile needs for a tile of these rows."""
        n_states = rows.totals.shape[2]
        shape = N_PLANES, N_CLASSES, rows.links.height, n_states, int(rows.n_bits.max()), LANES
        if len(self._space) < math.prod(shape):
            self._space = aligned((math.prod(shape),))
        return self._space[: math.prod(shape)].reshape(shape)


@functools.cache
def scan_kernel(module: str, screen: Screen, n_cells: int) -> Kernel:
    """Return the kernel of scan.py or terms.py that applies a screen to tables of n_cells.

    A value that is not a Screen is a ValueError. scan.screen_and_cells reads the name back.
    """
    return Kernel(module, f"{Screen(screen).name}_{n_cells}")


class CpuDevice:
    """The RowDevice of the sparse product; see kernels/device.py and product.py."""

    name = "cpu"
    model = "the CPU"
    memory = 0
    smallest_slab = PANEL

    def __init__(self) -> None:
        self._workspace = functools.cache(_Workspace)  # one for each number of cells

    def n_threads(self, n_cores: int) -> int:
        return n_cores

    def thread_bytes(self, shape: Shape) -> Footprint:
        n_states = shape.n_cells // 3 + 1
        n_samples = shape.n_samples
        n_chunks = n_samples // (64 * CHUNK_WORDS) + N_CLASSES
        # At worst all but one of equally common states are listed, at two bytes a sample. With a
        # parent, a sample may be listed twice for each further layer, and each list has a twin.
        listed = 2 * n_samples * (2 * shape.depth - 1 - 1 / n_states)
        n_lists = 2 * (n_chunks + shape.n_layers) * n_states
        row_bytes = int(listed) + n_lists * (2 + 2 * GROUP)
        row_bytes += 64 + n_states * 16 * (1 + SKETCH_WORDS)  # its links, and their sketches
        column_bytes = (n_samples + 65 * n_chunks) * N_PLANES // 8 + 64
        has_weights = shape.n_layers > 1
        height = sides.tile_height(shape.n_rows, n_states, n_samples, has_weights)
        n_bits = 32 if has_weights else max(COUNTER_BITS, n_samples.bit_length() + 1)
        workspace = N_PLANES * N_CLASSES * height * n_states * n_bits * PANEL // 8 + BATCH_BYTES
        return Footprint(
            shape.n_rows * row_bytes + max(shape.n_columns, PANEL) * column_bytes + workspace
        )

    def rows(self, block: Block, after: np.ndarray) -> PackedOperand[Rows]:
        return PackedOperand(sides.as_rows(block, after))

    def prefixes(self, block: Block, members: np.ndarray, after: np.ndarray) -> PackedOperand[Rows]:
        return self.rows(combine(block, members), after)

    def columns(self, block: Block) -> PackedOperand[Columns]:
        return PackedOperand(sides.as_columns(block))

    def screen_pairs(
        self,
        rows: PackedOperand[Rows],
        columns: PackedOperand[Columns],
        first: int,
        screen: Screen,
        cutoff: Callable[[], float],
    ) -> Iterator[Candidates]:
        n_cells = 3 * (rows.side.totals.shape[2] - 1)
        scan = scan_kernel("hpcgen.kernels.cpu.scan", screen, n_cells)
        workspace = self._workspace(n_cells)
        sums = workspace.sums(rows.side)
        out = workspace.candidates
        cursor = np.zeros(2, np.int64)
        while cursor[0] < len(columns.side.lines):
            n_passed = scan(rows.side, columns.side, first, float(cutoff()), cursor, sums, out)
            if n_passed:
                yield Candidates(out.pairs[:n_passed], out.tables[:n_passed])
