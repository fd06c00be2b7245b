"""The layouts of the two sides of the CPU's products, and the sizes of their tiles."""

from typing import NamedTuple

import numpy as np

from hpcgen.kernels.layers import Layers

LANES = 16  # 32-bit lanes in a vector, which is one cache line
PANEL = 32 * LANES  # variants whose calls of one sample fill a vector, one bit each

# The sizes of the sparse product, in product.py.
COUNTER_BITS = 16  # the width of a counter, which is read out into half a lane
LOW_BITS = 7  # the bits of the counters that every step updates; a GROUP takes four of them
CHUNK_WORDS = 127  # 8,128 samples, whose indices fit a list's 16 bits: 508 KiB of a plane, for L2
GROUP = 16  # samples added in one step
LOOKAHEAD = 64  # samples between the prefetch of a line and its use
# A tile is the rows that read a chunk of a panel while it is in L2. A panel of many samples must
# come from memory, so a tile has about TILE_ROWS rows for every TILE_SAMPLES samples, but at most
# TALL_TILE times TILE_ROWS. See sides.tile_height.
TILE_ROWS = {9: 32, 27: 16, 81: 4}  # by the number of cells in a table
TALL_TILE = 16
TILE_SAMPLES = 3700
MOST_TILE_ROWS = TALL_TILE * TILE_ROWS[9]
SKETCH_WORDS = 16  # of a row's samples, from which its distance to other rows is estimated
NO_PARENT = -1
LINE_STEP = 8  # lists count in 8 bytes, the largest step that an x86 address can scale by

# The sizes of the dense product, in dense.py.
DENSE_TILE = 8  # rows of the dense tile, which takes 16 vectors of state
DENSE_CHUNK = 256  # words of those rows that stay in L1
DENSE_GROUPS = 32  # vectors of columns whose chunks stay in L2


class Chunks(NamedTuple):
    """Runs of at most CHUNK_WORDS 64-bit words of a plane, each inside one class."""

    starts: np.ndarray  # int64 (chunks + 1,)
    labels: np.ndarray  # int64 (chunks,): the class


class Pieces(NamedTuple):
    """The parts of the layers that lie in each chunk.

    The counters are not cleared between the pieces of a chunk. After each piece they are multiplied
    by its `fall` and added to a total, which ends as the sum of the weights (summation by parts).
    """

    starts: np.ndarray  # int64 (chunks + 1,): each chunk's first piece
    layers: np.ndarray  # int64 (pieces,)
    spans: np.ndarray  # int64 (pieces, 2), as in Layers
    falls: np.ndarray  # int64 (pieces,): its weight less the next one's, which after the last is 0
    ends_plain: np.ndarray  # uint8 (pieces,): whether it is the chunk's last of the plain layers


class Links(NamedTuple):
    """Each row's parent, if any, whose counts it starts from, and what it lists; see listing.py."""

    height: int  # the rows of a tile
    order: np.ndarray  # int64 (rows,): each tile's rows, with every parent before its children
    parents: np.ndarray  # int64 (rows,), or NO_PARENT
    is_parent: np.ndarray  # uint8 (rows,)
    occurs: np.ndarray  # uint8 (rows, states): whether any sample is in the state
    sources: np.ndarray  # int64 (rows, states): the parent's state to start from, or NO_PARENT
    derived: np.ndarray  # int64 (rows,): the state whose counts follow by subtraction
    n_listed: np.ndarray  # int64 (rows,): at least the samples that the other states list


class Rows(NamedTuple):
    """The left side of the sparse product, as lists of samples.

    There is a list for each tile, chunk, row, state and piece, in that order, but none for a state
    that is derived or does not occur. It has the samples that join the state. If the state has a
    source, a second list follows, of those that leave it.
    """

    samples: np.ndarray  # uint16: LINE_STEP * (1 + index in the chunk), 0-padded to a GROUP
    lengths: np.ndarray  # uint16, of each list with its padding
    starts: np.ndarray  # int64 (tiles, chunks, 2): where the lists start, in samples and in lengths
    links: Links
    layers: Layers
    pieces: Pieces
    n_bits: np.ndarray  # int64 (N_CLASSES,): enough for any sum
    totals: np.ndarray  # int32 (rows, N_CLASSES, states)
    extra: np.ndarray  # float32 (rows,)
    after: np.ndarray  # int64 (rows,): see RowDevice.rows


class Columns(NamedTuple):
    """The right side of the sparse product, transposed.

    For each panel, plane and sample there is a line with one bit for each variant. Bit b of lane l
    is the panel's variant b * LANES + l. Each chunk opens with a line of zeros, which is what the
    padding of a list points to.
    """

    lines: np.ndarray  # uint32 (panels, planes, chunks + 64 * words, LANES)
    n_planes: np.ndarray  # int64 (panels,): 3, or 2 where no call in the panel is missing
    totals: np.ndarray  # uint32 (panels, N_CLASSES, N_PLANES, PANEL): bits set in each plane
    sliced_totals: np.ndarray  # the same as sliced numbers, with (32, LANES) in place of PANEL
    extra: np.ndarray  # float32 (panels, PANEL)
    chunks: Chunks
    n_variants: int


class Terms(NamedTuple):
    """Prefixes as the left side of the dense product; see terms.py."""

    bits: np.ndarray  # uint32 (N_CLASSES, terms, words), with DENSE_TILE terms to spare
    totals: np.ndarray  # uint32 (terms, N_CLASSES): bits set
    numbers: np.ndarray  # uint32 (rows, cells): each row's terms, numbered as they first occur
    after: np.ndarray  # int64 (rows,): see RowDevice.rows


class Groups(NamedTuple):
    """Variants as the right side of the dense product, LANES to a group."""

    bits: np.ndarray  # uint32 (groups, planes, words, LANES)
    n_planes: np.ndarray  # int64 (groups,): 3, or 2 where no call in the group is missing
    starts: np.ndarray  # as in packing.Classes
    n_variants: int
