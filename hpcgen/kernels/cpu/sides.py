"""Allocate the two sides of the sparse product, and call the kernels that fill them."""

import numpy as np

from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.cpu.layout import (
    CHUNK_WORDS,
    COUNTER_BITS,
    GROUP,
    LANES,
    LOOKAHEAD,
    NO_PARENT,
    PANEL,
    SKETCH_WORDS,
    TALL_TILE,
    TILE_ROWS,
    TILE_SAMPLES,
    Chunks,
    Columns,
    Links,
    Pieces,
    Rows,
)
from hpcgen.kernels.layers import Layers
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.packing import MISSING, N_CLASSES, N_PLANES, N_STATES, Block

_LIST_TOLL = 24  # what a further list costs, with its padding and a misprediction, in samples
_SAMPLES_FOR_EACH_NEIGHBOUR = 1000  # more samples make it worth trying more rows as a parent
_FEWEST_NEIGHBOURS = 4
_MOST_NEIGHBOURS = 32

_link_rows = Kernel("hpcgen.kernels.cpu.listing", "link_rows")
_list_rows = Kernel("hpcgen.kernels.cpu.listing", "list_rows")
_transpose_columns = Kernel("hpcgen.kernels.cpu.bits", "transpose_columns")


def tile_height(n_rows: int, n_states: int, n_samples: int, has_weights: bool) -> int:
    """Return the number of rows in a tile. With weights, a row's sums take twice the room."""
    times = min(max(n_samples // TILE_SAMPLES, 1), TALL_TILE // 2 if has_weights else TALL_TILE)
    power_of_two = 1 << (times.bit_length() - 1)  # so that tiles divide a block
    return min(power_of_two * TILE_ROWS[3 * (n_states - 1)], n_rows)


def as_rows(block: Block, after: np.ndarray) -> Rows:
    """Return a block as the left side. RowDevice.rows explains `after`."""
    present = block.present
    chunks = _chunks(block)
    layers = block.layers or Layers.plain(present)
    pieces = _pieces(layers, chunks)
    links = _links(block, present, len(pieces.layers))

    # Find room for the lists and their padding. Each layer beyond the plain ones lists a sample
    # again, and a row with a parent may list it twice.
    has_lists = links.occurs.astype(bool) & (
        np.arange(links.occurs.shape[1]) != links.derived[:, None]
    )
    n_lists = len(pieces.layers) * (
        has_lists.sum() + (has_lists & (links.sources != NO_PARENT)).sum()
    )
    n_listed = links.n_listed.sum()
    n_further = 2 * len(block) * layers.sizes[layers.n_plain :].sum()
    n_listed += min(n_further, n_listed * (len(layers.masks) - layers.n_plain))
    rows = Rows(
        samples=np.empty(n_listed + GROUP * n_lists + GROUP + LOOKAHEAD, np.uint16),
        lengths=np.empty(n_lists, np.uint16),
        starts=np.empty((-(-len(block) // links.height), len(chunks.labels), 2), np.int64),
        links=links,
        layers=layers,
        pieces=pieces,
        n_bits=_n_bits(block, pieces),
        totals=block.totals,
        extra=block.extras,
        after=np.ascontiguousarray(after, np.int64),
    )
    _list_rows(block.planes, present, chunks, rows)
    return rows


def as_columns(block: Block) -> Columns:
    """Return a block as the right side."""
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
        sliced_totals=aligned((n_panels, N_CLASSES, N_PLANES, 32, LANES)),
        extra=np.pad(block.extras, (0, -len(block) % PANEL)).reshape(n_panels, PANEL),
        chunks=chunks,
        n_variants=len(block),
    )
    _transpose_columns(block.planes.view(np.uint32), columns)
    return columns


def _chunks(block: Block) -> Chunks:
    """Return the Chunks that split each class of a block into runs of about equally many words.

    With layers, class 1 has no chunk. Otherwise even an empty class has one, which clears its sums.
    """
    starts = []
    labels = []
    for label in range(1 if block.layers else N_CLASSES):
        start, stop = block.starts[label : label + 2].tolist()
        n_chunks = max(1, -(-(stop - start) // CHUNK_WORDS))
        starts += [start + (stop - start) * chunk // n_chunks for chunk in range(n_chunks)]
        labels += [label] * n_chunks
    return Chunks(np.array([*starts, block.starts[-1]]), np.array(labels))


def _pieces(layers: Layers, chunks: Chunks) -> Pieces:
    """Return the parts of the layers in each chunk."""
    starts = np.maximum(chunks.starts[:-1, None], layers.spans[:, 0])
    stops = np.minimum(chunks.starts[1:, None], layers.spans[:, 1])
    in_chunk, in_layer = np.nonzero(starts < stops)
    is_last = np.diff(in_chunk, append=len(chunks.labels)) > 0
    weights = layers.weights[in_layer]
    is_plain = in_layer < layers.n_plain
    return Pieces(
        starts=np.searchsorted(in_chunk, np.arange(len(chunks.starts))),
        layers=np.ascontiguousarray(in_layer),
        spans=np.column_stack([starts[in_chunk, in_layer], stops[in_chunk, in_layer]]),
        falls=weights - np.where(is_last, 0, np.roll(weights, -1)),
        ends_plain=(is_plain & (is_last | ~np.roll(is_plain, -1))).astype(np.uint8),
    )


def _links(block: Block, present: np.ndarray, n_pieces: int) -> Links:
    """Return each row's parent, and what it then has to list."""
    sizes = block.sizes.sum(axis=1, dtype=np.int64)
    n_rows, n_states = sizes.shape
    n_samples = int(sizes[0].sum())
    links = Links(
        height=tile_height(n_rows, n_states, n_samples, bool(block.layers)),
        order=np.empty(n_rows, np.int64),
        parents=np.empty(n_rows, np.int64),
        is_parent=np.zeros(n_rows, np.uint8),
        occurs=(sizes > 0).astype(np.uint8),
        sources=np.full(sizes.shape, NO_PARENT),
        derived=sizes.argmax(axis=1),
        n_listed=n_samples - sizes.max(axis=1),
    )

    # Sketch every state by evenly spread words. If there are too few, some count twice.
    chosen = np.arange(SKETCH_WORDS) * len(present) // SKETCH_WORDS
    sketches = np.empty((n_rows, n_states, SKETCH_WORDS), np.uint64)
    sketches[:, 1:] = block.planes[:, :, chosen]
    sketches[:, 0] = present[chosen] & ~np.bitwise_or.reduce(sketches[:, 1:], axis=1)

    reach = np.clip(n_samples // _SAMPLES_FOR_EACH_NEIGHBOUR, _FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS)
    depth = block.layers.depth if block.layers else 1
    _link_rows(block.planes, present, sketches, reach, int(_LIST_TOLL * n_pieces / depth), links)
    return links


def _n_bits(block: Block, pieces: Pieces) -> np.ndarray:
    """Return the bits that each class's sums need, with a sign."""
    n_bits = [
        max(size.bit_length() + 1, COUNTER_BITS) for size in block.sizes[0].sum(axis=1).tolist()
    ]
    if layers := block.layers:
        assert 64 * min(CHUNK_WORDS, layers.masks.shape[1]) * layers.depth < 2 ** (COUNTER_BITS - 1)
        # Whole counters must fit above the highest digit of any fall.
        highest_shift = int(abs(pieces.falls).max()).bit_length()
        largest_sum = int(abs(layers.weights) @ layers.sizes)
        n_bits[1] = max(largest_sum.bit_length() + 1, COUNTER_BITS + max(1, highest_shift))
        assert n_bits[1] <= 32
    return np.array(n_bits)
