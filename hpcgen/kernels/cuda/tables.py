"""A GPU's genotype tables: this keeps slabs on the card, and launches tables.cu and prefixes.cu."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hpcgen.kernels.cuda import program
from hpcgen.kernels.cuda.hits import hits_of
from hpcgen.kernels.cuda.stream import Array, CudaStream
from hpcgen.kernels.device import Box, Candidates, Span
from hpcgen.kernels.packing import N_CLASSES, N_PLANES, N_STATES, Block
from hpcgen.kernels.screens import Screen

if TYPE_CHECKING:
    from hpcgen.kernels.cuda.device import CudaDevice

_HOST_WORDS = program.WORD_BYTES // 8  # of a Block in each word of the card's
_STAGE = _HOST_WORDS * program.STAGE_WORDS  # in words of a Block
_WORDS_A_THREAD = 16  # about, of combine_prefixes


@dataclass(frozen=True)
class Slab:
    """A Block on the GPU, in the arrays of tables.cu. Each class fills a whole number of stages."""

    planes: Array
    totals: Array
    extra: Array
    masks: Array  # of the passes, or with no layers, only the samples that are present
    passes: Array
    n_planes: int  # less the last if no call is missing
    split: int  # the word at which class 1 starts
    n_words: int

    @classmethod
    def of(cls, block: Block, stream: CudaStream) -> "Slab":
        lengths = np.diff(block.starts)
        starts = np.cumsum([0, *(lengths + -lengths % _STAGE)])

        def upload_lines(lines: np.ndarray) -> Array:
            padded = np.zeros((*lines.shape[:-1], starts[-1]), np.uint64)
            for start, source, length in zip(starts, block.starts, lengths, strict=False):
                padded[..., start : start + length] = lines[..., source : source + length]
            return stream.upload(padded.view(np.uint32))

        # A pass sums some words under a mask, and adds them to a class with a weight. With layers,
        # class 1 has no samples of its own.
        _, split, n_words = (starts // _HOST_WORDS).tolist()
        passes = [(0, split, 1, 0)]
        masks = [block.present]
        if layers := block.layers:
            for layer in np.flatnonzero(layers.weights):
                start, stop = layers.spans[layer]
                start = (start - start % _STAGE) // _HOST_WORDS
                stop = (stop + -stop % _STAGE) // _HOST_WORDS
                passes.append((start, stop, layers.weights[layer], 1))
                masks.append(layers.masks[layer])
        else:
            passes.append((split, n_words, 1, 1))

        n_planes = N_PLANES if block.sizes[:, :, -1].any() else N_PLANES - 1
        return cls(
            planes=upload_lines(block.planes[:, :n_planes]),
            totals=stream.upload(block.totals),
            extra=stream.upload(block.extras),
            masks=upload_lines(np.array(masks)),
            passes=stream.upload(np.array(passes, np.int32)),
            n_planes=n_planes,
            split=split,
            n_words=n_words,
        )

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.planes, self.totals, self.extra, self.masks))

    def arrays_from(self, index: int) -> tuple[Array, Array, Array]:
        """Return the planes, totals and extra numbers of the variants from an index on."""
        variant_words = self.n_planes * self.n_words * program.WORD_BYTES // 4
        planes = self.planes[index * variant_words :]
        return planes, self.totals[index * N_CLASSES * N_STATES :], self.extra[index:]


def screen_box(
    device: "CudaDevice", stream: CudaStream, box: Box, screen: Screen, cutoff: Callable[[], float]
) -> Iterator[Candidates]:
    """Do the work of BoxDevice.screen_box."""
    order = len(box.spans)
    slab: Slab = box.spans[0].slab
    row_planes = slab.n_planes if order == 2 else 3 ** (order - 1)
    kernel = device.program.screen_tables(screen, order, row_planes, box.spans[-1].slab.n_planes)
    n_most_rows = box.size // len(box.spans[-1].numbers)
    prefixes = _Prefixes(stream, order - 1, n_most_rows, slab) if order > 2 else None

    def launch(piece: Box, buffer: tuple) -> None:
        *members, columns = piece.spans
        n_columns = len(columns.numbers)
        n_rows = piece.size // n_columns
        if prefixes:
            planes, totals, after = prefixes.combine(members)
            extra = slab.extra  # which is not read
        else:
            planes, totals, extra = slab.arrays_from(members[0].offset)
            after = slab.passes  # which is not read
        stream.launch(
            kernel.name,
            (kernel.n_tiles(n_rows, n_columns), 1),
            *(planes, totals, extra, after),
            *columns.slab.arrays_from(columns.offset),
            *(slab.masks, slab.passes, slab.passes.size // 4, slab.n_words),
            *(n_rows, n_columns, members[0].numbers.start, columns.numbers.start),
            np.float32(cutoff()),
            *buffer,
        )

    for piece, hits in hits_of(device, stream, box, 2 + N_CLASSES * 3**order, launch):
        lengths = [len(span.numbers) for span in piece.spans[:-1]]
        places = np.column_stack([*np.unravel_index(hits[:, 0], lengths, "F"), hits[:, 1]])
        places += [span.offset for span in piece.spans]
        tables = np.ascontiguousarray(hits[:, 2:]).reshape(len(hits), N_CLASSES, -1)
        yield Candidates(places.astype(np.int32), tables)


class _Prefixes:
    """Room on the card for the rows of prefixes that have `size` variants."""

    def __init__(self, stream: CudaStream, size: int, n_rows: int, slab: Slab) -> None:
        self._stream = stream
        self._slab = slab
        self._n_states = 3**size + 1
        line_words = slab.n_words * program.WORD_BYTES // 4
        self._planes = stream.empty(n_rows * 3**size * line_words, np.uint32)
        self._after = stream.empty(n_rows, np.int32)

    def combine(self, members: list[Span]) -> tuple[Array, Array, Array]:
        """Queue the making of all choices from the spans. Return the planes, totals and `after`."""
        arguments: list[object] = []
        for span in (*members, members[0])[:3]:  # the kernel always takes three
            planes, _, _ = span.slab.arrays_from(span.offset)
            arguments += planes, span.slab.n_planes, len(span.numbers), span.numbers.start
        n_rows = math.prod(len(span.numbers) for span in members)
        slab = self._slab
        totals = self._stream.zeros(n_rows * N_CLASSES * self._n_states, np.int32)
        n_sharing = program.STAGE_WORDS * -(
            -slab.n_words // (program.STAGE_WORDS * _WORDS_A_THREAD)
        )
        arguments += slab.masks, slab.split, slab.n_words, n_rows, n_sharing
        arrays = self._planes, totals, self._after
        kernel = program.instance("combine_prefixes", len(members))
        self._stream.for_each(kernel, n_rows * self._n_states * n_sharing, *arguments, *arrays)
        return arrays
