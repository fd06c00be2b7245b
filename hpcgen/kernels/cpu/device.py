"""The CPU as a device: allocates each layout and drives the compiled kernels."""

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

_list_rows = Kernel("hpcgen.kernels.cpu.product", "list_rows")
_transpose_columns = Kernel("hpcgen.kernels.cpu.product", "transpose_columns")

Side = TypeVar("Side", bound=tuple)


@dataclass(frozen=True)
class PackedOperand(Generic[Side]):
    """A block in one of the layouts."""

    side: Side

    @property
    def nbytes(self) -> int:
        return sum(field.nbytes for field in self.side if isinstance(field, np.ndarray))


class _Workspace(threading.local):
    def __init__(self, n_cells: int) -> None:
        self.counts = aligned((TILE_ROWS[n_cells], N_CLASSES, n_cells // 3 + 1, N_PLANES, PANEL))
        self.candidates = Candidates.empty(Candidates.capacity(BATCH_BYTES, n_cells), n_cells)
        assert len(self.candidates.pairs) >= len(self.counts) * PANEL  # a whole tile fits


@functools.cache
def _scan(screen: str, n_cells: int) -> Kernel:
    return Kernel("hpcgen.kernels.cpu.scan", f"{screen}_{n_cells}")


class CpuDevice:
    """See kernels.device.Device."""

    name = "cpu"
    model = "the CPU"
    memory = 0
    smallest_slab = PANEL

    def __init__(self) -> None:
        self._workspace = functools.cache(_Workspace)

    def n_threads(self, n_cores: int) -> int:
        return n_cores

    def thread_bytes(self, shape: Shape) -> Footprint:
        n_states, n_samples = shape.n_cells // 3 + 1, shape.n_samples
        n_chunks = n_samples // (64 * CHUNK_WORDS) + N_CLASSES
        # At worst all but one of equally common states are listed, at two bytes a sample.
        listed = 2 * n_samples * (shape.depth - 1 / n_states)
        row = int(listed) + (n_chunks * shape.n_layers + 1) * n_states * (8 + 2 * GROUP)
        column = (n_samples + 65 * n_chunks) * N_PLANES // 8 + 40
        workspace = self._workspace(shape.n_cells).counts.nbytes + BATCH_BYTES
        return Footprint(shape.n_rows * row + max(shape.n_columns, PANEL) * column + workspace)

    def rows(self, block: Block, after: np.ndarray) -> PackedOperand[Rows]:
        chunks, layers = _chunks(block), block.layers or Layers.plain(block.planes.shape[2])
        by_state = block.sizes.sum(axis=1, dtype=np.int64)
        occurs = (block.totals if block.layers is None else block.totals[:, [0, 0]]) > 0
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
        screen: str,
        cutoff: Callable[[], float],
    ) -> Iterator[Candidates]:
        n_cells = 3 * (rows.side.totals.shape[2] - 1)
        scan, workspace = _scan(screen, n_cells), self._workspace(n_cells)
        counts, out, cursor = workspace.counts, workspace.candidates, np.zeros(1, np.int64)
        n_tiles = -(-len(rows.side.commonest) // len(counts)) * len(columns.side.lines)
        while cursor[0] < n_tiles:
            if n := scan(rows.side, columns.side, first, float(cutoff()), cursor, counts, out):
                yield Candidates(out.pairs[:n], out.tables[:n])


def _chunks(block: Block) -> Chunks:
    """Split each class into equal runs of words."""
    starts, labels, sizes = [], [], []
    for label, n_samples in enumerate(block.sizes[0].sum(axis=1).tolist()):
        if not n_samples:
            continue
        n_words = -(-n_samples // 64)
        length = -(-n_words // -(-n_words // CHUNK_WORDS))
        for w in range(0, n_words, length):
            starts.append(block.starts[label] + w)
            labels.append(label)
            sizes.append(min(64 * length, n_samples - 64 * w))
    return Chunks(np.array([*starts, block.starts[-1]]), np.array(labels), np.array(sizes))
