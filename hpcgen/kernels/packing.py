"""Pack genotypes as bit planes with the samples sorted by class, the form that devices take.

A plane has one bit for each sample, which is set if the sample is in the plane's state. Each class
starts at a new 64-bit word, and its samples keep their order, from the lowest bit up.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.layers import Layers
from hpcgen.kernels.native import Kernel

# A call's state is its number of minor alleles, or MISSING. Plane p holds state p + 1.
MISSING = 3
N_STATES = 4
N_PLANES = 3
N_CLASSES = 2

_SAMPLES_PER_BED_WORD = 32

_count_calls = Kernel("hpcgen.kernels.cpu.bed", "count_calls")
_pack = Kernel("hpcgen.kernels.cpu.bed", "pack")
_count_listed = Kernel("hpcgen.kernels.cpu.prefixes", "count_listed")
_combine = Kernel("hpcgen.kernels.cpu.prefixes", "combine")


class Classes(NamedTuple):
    """Which samples of a .bed row belong to each class, and where they go in a plane."""

    masks: np.ndarray  # uint64 (N_CLASSES, bed words): the low bit of each member's call
    moves: np.ndarray  # uint64 (N_CLASSES, 6, bed words): the bits that step s shifts by 2**s
    starts: np.ndarray  # int64 (N_CLASSES + 1,): each class's first 64-bit word in a plane

    @classmethod
    def from_labels(cls, labels: np.ndarray) -> "Classes":
        """Return the Classes for a label of each sample: 0, 1, or any other to leave it out."""
        n_words = -(-len(labels) // _SAMPLES_PER_BED_WORD)
        members = np.zeros((N_CLASSES, 64 * n_words), bool)
        members[:, : 2 * len(labels) : 2] = labels == np.arange(N_CLASSES)[:, None]
        masks = np.packbits(members, axis=1, bitorder="little").view(np.uint64)
        words_by_class = -(-members.sum(axis=1) // 64)
        starts = np.cumsum([0, *words_by_class], dtype=np.int64)
        return cls(masks, _compression_moves(masks), starts)

    @property
    def n_words(self) -> int:
        """The number of 64-bit words in a plane."""
        return int(self.starts[-1])


@dataclass(frozen=True)
class Block:
    """Variants or prefixes, packed as bit planes. Padding bits are zero in every plane."""

    planes: np.ndarray  # uint64 (variants, states - 1, words)
    totals: np.ndarray  # int32 (variants, N_CLASSES, states): samples in each state
    starts: np.ndarray  # as in Classes
    layers: Layers | None = None
    # float32 (variants,). A screen is given the sum of its row's and its column's. Only the linear
    # screen reads that; see Weighting.weighted.
    extra: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.planes)

    @property
    def sizes(self) -> np.ndarray:
        """The number of samples in each class and state.

        This is `totals`, unless the block has layers. Class 1 of its totals then holds sums of
        weights, which are replaced by zeros here.
        """
        if self.layers is None:
            return self.totals
        return self.totals * np.array([[1], [0]], np.int32)

    @property
    def present(self) -> np.ndarray:
        """A plane in which the bit of every sample is set, and the padding is clear."""
        flags = np.zeros(64 * self.planes.shape[2], bool)
        for start, size in zip(self.starts, self.totals[0].sum(axis=1), strict=False):
            flags[64 * start : 64 * start + size] = True
        return np.packbits(flags, bitorder="little").view(np.uint64)

    @property
    def extras(self) -> np.ndarray:
        """The array `extra`, or zeros if the block has none."""
        return np.zeros(len(self), np.float32) if self.extra is None else self.extra


def count_calls(bed: np.ndarray, classes: Classes) -> np.ndarray:
    """Return how many samples of either class have 0, 1 and 2 copies of A1: int32 (variants, 3).

    bed is uint8 (variants, ceil(samples / 4)), coded as in a .bed file.
    """
    counts = np.empty((len(bed), 3), np.int32)
    _count_calls(bed, classes.masks[0] | classes.masks[1], _row_of_words(classes), counts)
    return counts


def a1_is_major(counts: np.ndarray) -> np.ndarray:
    """Return which variants count A2 in their planes, given the result of count_calls."""
    return counts[:, 2] > counts[:, 0]


def pack(bed: np.ndarray, classes: Classes) -> Block:
    """Return the Block of some .bed rows, in which each variant counts its minor allele."""
    planes = np.empty((len(bed), N_PLANES, classes.n_words), np.uint64)
    totals = np.empty((len(bed), N_CLASSES, N_STATES), np.int32)
    flipped = a1_is_major(count_calls(bed, classes))
    halves = np.empty((2, classes.masks.shape[1]), np.uint64)
    _pack(bed, flipped, classes, _row_of_words(classes), halves, planes, totals)
    return Block(planes, totals, classes.starts)


def combine(block: Block, members: np.ndarray) -> Block:
    """Return a Block with a row for each prefix, whose states are the prefix's genotype cells.

    members has the shape (rows, variants of a prefix) and holds indices into the block. The first
    variant changes slowest from cell to cell. The last state is that of any missing call.
    """
    n_states = 3 ** members.shape[1] + 1
    n_words = block.planes.shape[2]
    planes = np.empty((len(members), n_states - 1, n_words), np.uint64)
    totals = np.empty((len(members), N_CLASSES, n_states), np.int32)
    cells = np.empty((n_states, n_words), np.uint64)
    _combine(block.planes, members, block.starts, block.present, cells, planes, totals)
    return Block(planes, totals, block.starts)


def count_listed(block: Block, pairs: np.ndarray) -> np.ndarray:
    """Return the tables of some pairs of a block's variants, laid out as in device.Candidates."""
    tables = np.zeros((len(pairs), N_CLASSES, 9), np.int32)
    _count_listed(block.planes, block.starts, block.present, pairs, tables)
    return tables


def _row_of_words(classes: Classes) -> np.ndarray:
    """Return scratch space for one .bed row, padded to whole 64-bit words."""
    return np.zeros(classes.masks.shape[1], np.uint64)


def _compression_moves(masks: np.ndarray) -> np.ndarray:
    """Return the six masked shifts that gather each mask's bits at the low end of its word.

    This is the "compress" of Hacker's Delight, section 7-4. See Classes.moves for the layout.
    """
    moves = []
    gaps = ~masks << np.uint64(1)
    for step in range(6):
        odd = gaps.copy()  # set where an odd number of gaps lie below
        for shift in (1, 2, 4, 8, 16, 32):
            odd ^= odd << np.uint64(shift)
        moves.append(odd & masks)
        masks = (masks ^ moves[-1]) | (moves[-1] >> np.uint64(1 << step))
        gaps &= ~odd
    return np.stack(moves, axis=1)
