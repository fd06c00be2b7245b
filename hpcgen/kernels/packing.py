"""Genotypes as bit planes with the samples sorted by class: the form that every device takes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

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
        """labels: a sample's class, 0 or 1; any other value leaves it out."""
        n_words = -(-len(labels) // _SAMPLES_PER_BED_WORD)
        members = np.zeros((N_CLASSES, 64 * n_words), bool)
        members[:, : 2 * len(labels) : 2] = labels == np.arange(N_CLASSES)[:, None]
        masks = np.packbits(members, axis=1, bitorder="little").view(np.uint64)
        starts = np.cumsum([0, *-(-members.sum(axis=1) // 64)], dtype=np.int64)
        return cls(masks, _compression_moves(masks), starts)

    @property
    def n_words(self) -> int:
        return int(self.starts[-1])


class Layers(NamedTuple):
    """Whole-number weights of the samples, as sets of samples that each add one weight.

    With these, all samples are of class 0, and a table's class 1 holds their sum of weights.
    """

    masks: np.ndarray  # uint64 (layers, words)
    weights: np.ndarray  # int64 (layers,)
    labels: np.ndarray  # int64 (layers,): the class that it adds to, in ascending order

    @classmethod
    def plain(cls, n_words: int) -> "Layers":
        return cls(np.full((1, n_words), 2**64 - 1, np.uint64), np.array([1]), np.array([0]))

    @classmethod
    def from_weights(cls, weights: np.ndarray) -> "Layers":
        """After the plain layer, one for each signed power of two, by sign and falling size.

        A weight takes as few as it can: 7 is 8 - 1. This is its non-adjacent form.
        """
        assert weights.any(), "class 1 needs a layer"
        padded: np.ndarray = np.pad(weights, (0, -len(weights) % 64))
        layers: dict[int, np.ndarray] = {}
        power = 1
        while padded.any():
            digits = np.where(padded & 1, 2 - (padded & 3), 0)
            layers |= {sign * power: digits == sign for sign in (1, -1) if (digits == sign).any()}
            padded, power = (padded - digits) >> 1, 2 * power
        order = sorted(layers, key=lambda weight: (weight < 0, -abs(weight)))
        masks = [np.ones(len(padded), bool), *(layers[weight] for weight in order)]
        bits = np.packbits(masks, axis=1, bitorder="little")
        return cls(bits.view(np.uint64), np.array([1, *order]), np.array([0] + [1] * len(order)))


@dataclass(frozen=True)
class Block:
    """Variants or prefixes, packed. Padding bits are zero in every plane."""

    planes: np.ndarray  # uint64 (variants, states - 1, words)
    totals: np.ndarray  # int32 (variants, N_CLASSES, states): samples in each state
    starts: np.ndarray  # as in Classes
    layers: Layers | None = None
    extra: np.ndarray | None = None  # float32 (variants,), for a screen that needs a number more

    def __len__(self) -> int:
        return len(self.planes)

    @property
    def sizes(self) -> np.ndarray:
        """totals, without any sums of weights."""
        return self.totals if self.layers is None else self.totals * np.array([[1], [0]], np.int32)

    @property
    def present(self) -> np.ndarray:
        """A plane with a bit for every sample."""
        flags = np.zeros(64 * self.planes.shape[2], bool)
        for start, size in zip(self.starts, self.totals[0].sum(axis=1), strict=False):
            flags[64 * start : 64 * start + size] = True
        return np.packbits(flags, bitorder="little").view(np.uint64)

    @property
    def extras(self) -> np.ndarray:
        return np.zeros(len(self), np.float32) if self.extra is None else self.extra


def count_calls(bed: np.ndarray, classes: Classes) -> np.ndarray:
    """Samples with 0, 1 and 2 copies of A1, over both classes: int32 (variants, 3).

    bed is uint8 (variants, ceil(samples / 4)), coded as in a .bed file.
    """
    counts = np.empty((len(bed), 3), np.int32)
    _count_calls(bed, classes.masks[0] | classes.masks[1], _row_of_words(classes), counts)
    return counts


def a1_is_major(counts: np.ndarray) -> np.ndarray:
    """Which variants count A2 in their planes, given the result of count_calls."""
    return counts[:, 2] > counts[:, 0]


def pack(bed: np.ndarray, classes: Classes) -> Block:
    planes = np.empty((len(bed), N_PLANES, classes.n_words), np.uint64)
    totals = np.empty((len(bed), N_CLASSES, N_STATES), np.int32)
    flipped = a1_is_major(count_calls(bed, classes))
    halves = np.empty((2, classes.masks.shape[1]), np.uint64)
    _pack(bed, flipped, classes, _row_of_words(classes), halves, planes, totals)
    return Block(planes, totals, classes.starts)


def combine(block: Block, members: np.ndarray) -> Block:
    """A row for each prefix of members (rows, variants), whose states are its genotype cells.

    The first variant changes slowest from cell to cell. The last state is any missing call.
    """
    n_states, n_words = 3 ** members.shape[1] + 1, block.planes.shape[2]
    planes = np.empty((len(members), n_states - 1, n_words), np.uint64)
    totals = np.empty((len(members), N_CLASSES, n_states), np.int32)
    cells = np.empty((n_states, n_words), np.uint64)
    _combine(block.planes, members, block.starts, block.present, cells, planes, totals)
    return Block(planes, totals, block.starts)


def count_listed(block: Block, pairs: np.ndarray) -> np.ndarray:
    """The tables of some pairs of a block's variants, as in device.Candidates."""
    tables = np.zeros((len(pairs), N_CLASSES, 9), np.int32)
    _count_listed(block.planes, block.starts, block.present, pairs, tables)
    return tables


def _row_of_words(classes: Classes) -> np.ndarray:
    return np.zeros(classes.masks.shape[1], np.uint64)


def _compression_moves(masks: np.ndarray) -> np.ndarray:
    """Six masked shifts that gather a mask's bits at the low end (Hacker's Delight, 7-4)."""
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
