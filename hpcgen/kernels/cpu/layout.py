"""The layouts of the two sides of the CPU's products, and every size that tunes them."""

from typing import NamedTuple

import numpy as np

from hpcgen.kernels.packing import Layers

LANES = 16  # 32-bit lanes in a vector, which is one cache line
PANEL = 32 * LANES  # variants whose calls of one sample fill a vector, one bit each

# The sizes of the sparse product, in product.py.
COUNTER_BITS = 16  # the width of a counter, which is read out into half a lane
LOW_BITS = 7  # the bits of the counters that every step updates; a GROUP takes four of them
CHUNK_WORDS = 127  # 8,128 samples, whose indices fit a list's 16 bits: 508 KiB of a plane, for L2
GROUP = 16  # samples added in one step
LOOKAHEAD = 32  # samples between the prefetch of a line and its use
TILE_ROWS = {9: 32, 27: 16, 81: 4}  # by cells: rows that read a chunk of a panel while it is in L2
LINE_STEP = 8  # lists count in 8 bytes, the largest step that an x86 address can scale by

# The sizes of the dense product, in dense.py.
DENSE_TILE = 8  # rows of the dense tile, which takes 16 vectors of state
DENSE_CHUNK = 256  # words of those rows that stay in L1
DENSE_GROUPS = 32  # vectors of columns whose chunks stay in L2


class Chunks(NamedTuple):
    """Runs of at most CHUNK_WORDS 64-bit words of a plane, each inside one class."""

    starts: np.ndarray  # int64 (chunks + 1,)
    labels: np.ndarray  # int64 (chunks,): the class
    sizes: np.ndarray  # int64 (chunks,): samples, which only a class's last chunk has too few of


class Rows(NamedTuple):
    """The left side of the sparse product, as lists of samples.

    For each chunk, row, state and layer there is a list of the samples in that state. The commonest
    state of each variant has empty lists; its counts follow by subtraction.
    """

    samples: np.ndarray  # uint16: LINE_STEP * (1 + index in the chunk), 0-padded to a GROUP
    offsets: np.ndarray  # int64 (chunks, rows, states, layers + 1): where each list starts
    commonest: np.ndarray  # int64 (rows,)
    totals: np.ndarray  # int32 (rows, N_CLASSES, states)
    occurs: np.ndarray  # uint8, in the shape of totals: whether any sample adds to that total
    extra: np.ndarray  # float32 (rows,)
    after: np.ndarray  # int64 (rows,): see Device.rows
    layers: Layers


class Columns(NamedTuple):
    """The right side of the sparse product, transposed.

    For each panel, plane and sample there is a line with one bit for each variant. Bit b of lane l
    is the panel's variant b * LANES + l. Each chunk opens with a line of zeros, which is what the
    padding of a list points to.
    """

    lines: np.ndarray  # uint32 (panels, planes, chunks + 64 * words, LANES)
    n_planes: np.ndarray  # int64 (panels,): 3, or 2 where no call in the panel is missing
    totals: np.ndarray  # uint32 (panels, N_CLASSES, N_PLANES, PANEL): bits set in each plane
    extra: np.ndarray  # float32 (panels, PANEL)
    chunks: Chunks
    n_variants: int


class Terms(NamedTuple):
    """Prefixes as the left side of the dense product; see terms.py."""

    bits: np.ndarray  # uint32 (N_CLASSES, terms, words), with DENSE_TILE terms to spare
    totals: np.ndarray  # uint32 (terms, N_CLASSES): bits set
    numbers: np.ndarray  # uint32 (rows, cells): each row's terms, numbered as they first occur
    after: np.ndarray  # int64 (rows,): see Device.rows


class Groups(NamedTuple):
    """Variants as the right side of the dense product, LANES to a group."""

    bits: np.ndarray  # uint32 (groups, planes, words, LANES)
    n_planes: np.ndarray  # int64 (groups,): 3, or 2 where no call in the group is missing
    starts: np.ndarray  # as in packing.Classes
    n_variants: int
