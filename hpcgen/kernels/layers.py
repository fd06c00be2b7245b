"""Whole-number weights of the samples, in the form in which a product of bits can sum them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Layers(NamedTuple):
    """Weights that are written as sets of samples, each of which adds one weight to its members.

    When a block has layers, all its samples are of class 0. Class 0 of a table then counts the
    samples in each cell, and class 1 holds the sum of their weights.
    """

    masks: np.ndarray  # uint64 (layers, words), whose padding is clear
    weights: np.ndarray  # int64 (layers,)
    spans: np.ndarray  # int64 (layers, 2): the first word that is not 0, and one past the last
    sizes: np.ndarray  # int64 (layers,): the number of samples
    n_plain: int  # how many of the first layers are "plain": together they hold each sample once

    @classmethod
    def plain(cls, present: np.ndarray) -> "Layers":
        """Return the single layer that has the samples of a plane, and adds no weight."""
        sizes = np.bitwise_count(present).sum(dtype=np.int64, keepdims=True)
        return cls(present[None], np.zeros(1, np.int64), np.array([[0, len(present)]]), sizes, 1)

    @classmethod
    def by_levels(cls, weights: np.ndarray) -> "Layers":
        """Return a layer for each distinct weight, so that a sample is in only one.

        If the samples are sorted by weight, each layer spans few words.
        """
        levels = np.unique(weights)
        return cls._of(((level, weights == level) for level in levels.tolist()), len(levels))

    @classmethod
    def by_digits(cls, weights: np.ndarray) -> "Layers":
        """Return a layer of all samples, and one for each signed power of two that is used.

        There are far fewer of these than of levels. A weight is written in its non-adjacent form,
        which takes as few powers as possible: 7 is 8 - 1.
        """
        members: dict[int, np.ndarray] = {}
        rest = weights
        power = 1
        while rest.any():
            # An odd weight takes the digit, 1 or -1, that leaves a multiple of four.
            digits = np.where(rest & 1, 2 - (rest & 3), 0)
            for sign in (1, -1):
                if (digits == sign).any():
                    members[sign * power] = digits == sign
            rest = (rest - digits) >> 1
            power = 2 * power
        return cls._of([(0, np.ones(len(weights), bool)), *sorted(members.items())], 1)

    @classmethod
    def _of(cls, members: Iterable[tuple[int, np.ndarray]], n_plain: int) -> "Layers":
        """Return a layer for each pair of a weight and a boolean mask of its samples."""
        masks = []
        weights = []
        spans = []
        sizes = []
        for weight, flags in members:
            padded = np.pad(flags, (0, -len(flags) % 64))
            masks.append(np.packbits(padded, bitorder="little").view(np.uint64))
            used_words = np.flatnonzero(masks[-1])
            weights.append(weight)
            spans.append((used_words[0], used_words[-1] + 1))
            sizes.append(np.count_nonzero(flags))
        return cls(np.array(masks), np.array(weights), np.array(spans), np.array(sizes), n_plain)

    @property
    def depth(self) -> float:
        """The mean number of layers that a sample is in."""
        return float(self.sizes.sum() / self.sizes[: self.n_plain].sum())
