"""The CPU as a device: allocates each layout and drives the compiled kernels."""

import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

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
from hpcgen.kernels.device import BATCH, CANDIDATE_BYTES, Candidates, Footprint
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.packing import MISSING, N_CLASSES, N_PLANES, N_STATES, Block

_list_rows = Kernel("hpcgen.kernels.cpu.product", "list_rows")
_transpose_columns = Kernel("hpcgen.kernels.cpu.product", "transpose_columns")
_SCANS = {"logistic": Kernel("hpcgen.kernels.cpu.logistic", "scan_logistic")}

Side = TypeVar("Side", Rows, Columns)


@dataclass(frozen=True)
class _Operand(Generic[Side]):
    side: Side

    @property
    def nbytes(self) -> int:
        return sum(field.nbytes for field in self.side if isinstance(field, np.ndarray))


class _Workspace(threading.local):
    def __init__(self) -> None:
        self.counts = aligned((TILE_ROWS, N_CLASSES, N_STATES, N_PLANES, PANEL))
        self.candidates = Candidates.empty(BATCH)  # must have room for a whole tile


class CpuDevice:
    """See kernels.device.Device."""

    name = "cpu"
    model = "the CPU"
    memory = 0
    smallest_slab = PANEL

    def __init__(self) -> None:
        self._workspace = _Workspace()

    def n_threads(self, n_cores: int) -> int:
        return n_cores

    def thread_bytes(self, n_variants: int, n_samples: int) -> Footprint:
        # At worst, three quarters of the calls are listed at two bytes, and a line has 3 bits.
        n_chunks = n_samples // (64 * CHUNK_WORDS) + N_CLASSES
        per_variant = n_samples * 15 // 8 + n_chunks * 150 + 150
        workspace = self._workspace.counts.nbytes + BATCH * CANDIDATE_BYTES
        return Footprint(n_variants * per_variant + workspace)

    def rows(self, block: Block) -> _Operand[Rows]:
        chunks = _chunks(block)
        by_state = block.totals.sum(axis=1, dtype=np.int64)
        n_listed = by_state.sum() - by_state.max(axis=1).sum()
        n_lists = (np.count_nonzero(by_state) - len(block)) * len(chunks.labels)
        rows = Rows(
            samples=np.empty(n_listed + GROUP * n_lists + LOOKAHEAD, np.uint16),
            offsets=np.empty((len(chunks.labels), len(block), N_STATES + 1), np.int64),
            commonest=by_state.argmax(axis=1),
            totals=block.totals,
        )
        _list_rows(block.planes, chunks, rows)
        return _Operand(rows)

    def columns(self, block: Block) -> _Operand[Columns]:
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
            chunks=chunks,
            n_variants=len(block),
        )
        _transpose_columns(block.planes.view(np.uint32), columns)
        return _Operand(columns)

    def screen_pairs(
        self,
        rows: _Operand[Rows],
        columns: _Operand[Columns],
        same: bool,
        screen: str,
        cutoff: Callable[[], float],
    ) -> Iterator[Candidates]:
        counts, out = self._workspace.counts, self._workspace.candidates
        n_tiles = -(-len(rows.side.commonest) // TILE_ROWS) * len(columns.side.lines)
        cursor = np.zeros(1, np.int64)
        while cursor[0] < n_tiles:
            n = _SCANS[screen](rows.side, columns.side, same, float(cutoff()), cursor, counts, out)
            yield Candidates(out.pairs[:n], out.tables[:n])


def _chunks(block: Block) -> Chunks:
    """Split each class into equal runs of words. Every class must have a sample."""
    starts, labels, sizes = [], [], []
    for label, n_samples in enumerate(block.totals[0].sum(axis=1).tolist()):
        n_words = -(-n_samples // 64)
        length = -(-n_words // -(-n_words // CHUNK_WORDS))
        for w in range(0, n_words, length):
            starts.append(block.starts[label] + w)
            labels.append(label)
            sizes.append(min(64 * length, n_samples - 64 * w))
    return Chunks(np.array([*starts, block.starts[-1]]), np.array(labels), np.array(sizes))


def aligned(shape: tuple[int, ...]) -> np.ndarray:
    """An empty uint32 array on a 64-byte boundary: a load across cache lines costs double."""
    size = math.prod(shape)
    space = np.empty(size + LANES, np.uint32)
    start = -space.ctypes.data % 64 // 4
    return space[start : start + size].reshape(shape)
