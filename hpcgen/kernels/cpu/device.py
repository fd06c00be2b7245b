"""The CPU as a device, which allocates the layouts of the sparse product and calls its kernels."""

import functools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.cpu.layout import (
    CHUNK_WORDS,
    GROUP,
    LANES,
    LOOKAHEAD,
    PANEL,
    TILE_ROWS,
    Chunks,
    Columns,
    Rows,
)
from hpcgen.kernels.device import BATCH_BYTES, Candidates, Footprint, Shape
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.packing import MISSING, N_CLASSES, N_PLANES, N_STATES, Block, Layers, combine
from hpcgen.kernels.screens import Screen

_list_rows = Kernel("hpcgen.kernels.cpu.product", "list_rows")
_transpose_columns = Kernel("hpcgen.kernels.cpu.product", "transpose_columns")

Side = TypeVar("Side", bound=tuple)


@dataclass(frozen=True)
class PackedOperand(Generic[Side]):
    """A block in one of the layouts of layout.py."""

    side: Side

    @property
    def nbytes(self) -> int:
        return sum(field.nbytes for field in self.side if isinstance(field, np.ndarray))


class _Workspace(threading.local):
    """Each thread's buffers for the counts of one tile and for a batch of candidates."""

    def __init__(self, n_cells: int) -> None:
        self.counts = aligned((TILE_ROWS[n_cells], N_CLASSES, n_cells // 3 + 1, N_PLANES, PANEL))
        self.candidates = Candidates.empty(Candidates.capacity(BATCH_BYTES, n_cells), n_cells)
        assert len(self.candidates.pairs) >= len(self.counts) * PANEL  # a whole tile fits


@functools.cache
def scan_kernel(module: str, screen: Screen, n_cells: int) -> Kernel:
    """Return the kernel of scan.py or terms.py that applies a screen to tables of n_cells.

    A value that is not a Screen is a ValueError. scan.screen_and_cells reads the name back.
    """
    return Kernel(module, f"{Screen(screen).name}_{n_cells}")


class CpuDevice:
    """The Device that counts tables by the sparse product; see kernels/device.py and product.py."""

    name = "cpu"
    model = "the CPU"
    memory = 0
    smallest_slab = PANEL

    def __init__(self) -> None:
        self._workspace = functools.cache(_Workspace)

    def n_threads(self, n_cores: int) -> int:
        return n_cores

    def thread_bytes(self, shape: Shape) -> Footprint:
        n_states = shape.n_cells // 3 + 1
        n_samples = shape.n_samples
        n_chunks = n_samples // (64 * CHUNK_WORDS) + N_CLASSES
        # At worst all but one of equally common states are listed, at two bytes a sample.
        listed = 2 * n_samples * (shape.depth - 1 / n_states)
        row_bytes = int(listed) + (n_chunks * shape.n_layers + 1) * n_states * (8 + 2 * GROUP)
        column_bytes = (n_samples + 65 * n_chunks) * N_PLANES // 8 + 40
        workspace = self._workspace(shape.n_cells).counts.nbytes + BATCH_BYTES
        return Footprint(
            shape.n_rows * row_bytes + max(shape.n_columns, PANEL) * column_bytes + workspace
        )

    def rows(self, block: Block, after: np.ndarray) -> PackedOperand[Rows]:
        chunks = _chunks(block)
        layers = block.layers or Layers.plain(block.planes.shape[2])
        by_state = block.sizes.sum(axis=1, dtype=np.int64)
        # With layers, class 1 sums the weights of the samples of class 0, and a sum may be zero.
        occurs = (block.totals if block.layers is None else block.totals[:, [0, 0]]) > 0

        # Find room for the samples of all states but each row's commonest, and for the padding.
        n_listed = by_state.sum() - by_state.max(axis=1).sum()
        if block.layers:  # a sample is listed again for each digit of its weight
            n_digits = int(np.bitwise_count(layers.masks[1:]).sum())
            n_listed += min(len(block) * n_digits, n_listed * (len(layers.masks) - 1))
        shape = len(chunks.labels), *by_state.shape, len(layers.masks) + 1
        n_lists = (np.count_nonzero(by_state) - len(block)) * shape[0] * len(layers.masks)
        rows = Rows(
            samples=np.empty(n_listed + GROUP * n_lists + LOOKAHEAD, np.uint16),
            offsets=np.empty(shape, np.int64),
            commonest=by_state.argmax(axis=1),
            totals=block.totals,
            occurs=np.ascontiguousarray(occurs, np.uint8),
            extra=block.extras,
            after=np.ascontiguousarray(after, np.int64),
            layers=layers,
        )
        _list_rows(block.planes, chunks, rows)
        return PackedOperand(rows)

    def prefixes(self, block: Block, members: np.ndarray, after: np.ndarray) -> PackedOperand[Rows]:
        return self.rows(combine(block, members), after)

    def columns(self, block: Block) -> PackedOperand[Columns]:
        chunks = _chunks(block)
        n_panels = -(-len(block) // PANEL)
        padded = np.zeros((n_panels * PANEL, N_CLASSES, N_STATES), np.uint32)
        padded[: len(block)] = block.totals
        totals = padded.reshape(n_panels, PANEL, N_CLASSES, N_STATES).transpose(0, 2, 3, 1)
        # A panel with no missing call goes without the last plane.
        n_planes = np.where(totals[:, :, MISSING].any(axis=(1, 2)), N_PLANES, N_PLANES - 1)
        n_lines = len(chunks.labels) + 64 * block.planes.shape[2]
        columns = Columns(
            lines=aligned((n_panels, n_planes.max(), n_lines, LANES)),
            n_planes=n_planes,
            totals=np.ascontiguousarray(totals[:, :, 1:]),
            extra=np.pad(block.extras, (0, -len(block) % PANEL)).reshape(n_panels, PANEL),
            chunks=chunks,
            n_variants=len(block),
        )
        _transpose_columns(block.planes.view(np.uint32), columns)
        return PackedOperand(columns)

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
        counts = workspace.counts
        out = workspace.candidates
        cursor = np.zeros(1, np.int64)
        n_tiles = -(-len(rows.side.commonest) // len(counts)) * len(columns.side.lines)
        while cursor[0] < n_tiles:
            n_passed = scan(rows.side, columns.side, first, float(cutoff()), cursor, counts, out)
            if n_passed:
                yield Candidates(out.pairs[:n_passed], out.tables[:n_passed])


def _chunks(block: Block) -> Chunks:
    """Return the Chunks that split each class of a block into runs of about equally many words."""
    starts = []
    labels = []
    sizes = []
    for label, n_samples in enumerate(block.sizes[0].sum(axis=1).tolist()):
        if not n_samples:
            continue
        n_words = -(-n_samples // 64)
        n_chunks = -(-n_words // CHUNK_WORDS)
        length = -(-n_words // n_chunks)
        for w in range(0, n_words, length):
            starts.append(block.starts[label] + w)
            labels.append(label)
            sizes.append(min(64 * length, n_samples - 64 * w))
    return Chunks(np.array([*starts, block.starts[-1]]), np.array(labels), np.array(sizes))
