"""The additive and dominance terms of variants, which stay packed as .bed rows.

A term is a variant's copies of A1 or its heterozygosity, less their mean, with 0 for a missing
call. The terms of a variant are numbered 2 * number and 2 * number + 1, by its row in the file.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcgen.kernels.native import Kernel
from hpcgen.kernels.packing import MISSING
from hpcgen.methods.lmm.least_squares import imputed

ROWS_AT_ONCE = 2  # that the kernel sums side by side

_CALLS_PER_WORD = 16
_COPIES_BY_CODE = np.array([2, MISSING, 1, 0], np.int8)
_COPIES_BY_BYTE = _COPIES_BY_CODE[np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3].view(np.uint32)
_BLOCK_BYTES = 2**22  # of the rows that are read at once
_KEPT_BYTES = 2**23  # more rows than this are read again for every product

_sum_by_bit = Kernel("hpcgen.methods.verdicts.sums_kernel", "sum_by_bit")


@dataclass(frozen=True)
class FileCalls:
    """The calls of every variant in the file, whether or not the filters have kept it."""

    read: Callable[[np.ndarray], np.ndarray]  # gives the .bed rows of ascending numbers
    copies: Callable[[np.ndarray], np.ndarray]  # gives their copies in the analysed samples
    row_bytes: int
    samples: np.ndarray  # the file's numbers of the analysed samples
    loci: np.ndarray  # int64 (variants, 2): a number for the chromosome, and the position

    def blocks(self, numbers: np.ndarray) -> list[np.ndarray]:
        """Return some variants' numbers in runs that are short enough to read at once."""
        length = max(1, _BLOCK_BYTES // self.row_bytes)
        return np.split(numbers, range(length, len(numbers), length))

    def term_values(self, terms: np.ndarray) -> np.ndarray:
        """Return some terms as rows (terms, analysed samples)."""
        return _term_values(terms, self.copies_of_terms(terms))

    def copies_of_terms(self, terms: np.ndarray) -> np.ndarray:
        """Return the copies (terms, analysed samples) of each term's variant."""
        numbers, which = np.unique(terms // 2, return_inverse=True)
        return self.copies(numbers)[which]


def _term_values(terms: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Return some terms as rows, given the copies (terms, samples) of each one's variant."""
    is_two_for_dominance = (terms % 2 == 1)[:, None] & (copies == 2)
    return imputed(np.where(is_two_for_dominance, np.int8(0), copies))


class PackedTerms:
    """The terms of some .bed rows, in the samples that have the given numbers within a row."""

    def __init__(self, rows: np.ndarray, samples: np.ndarray) -> None:
        self._n_variants = len(rows)
        n_padded = len(rows) + -len(rows) % ROWS_AT_ONCE
        self._words = np.zeros((n_padded, -(-rows.shape[1] // 4)), np.uint32)
        self._words.view(np.uint8)[: len(rows), : rows.shape[1]] = rows
        self._samples = samples

        n_called, n_ones, n_twos = self._sums(np.ones(len(samples)))
        totals = np.column_stack([n_ones + 2 * n_twos, n_ones])
        means = totals / np.maximum(1, n_called)[:, None]
        self._mean_copies, self._mean_heterozygosity = means.T.copy()
        # Each term's sum of squares, as (variants, 2).
        self.lengths = np.column_stack([n_ones + 4 * n_twos, n_ones]) - totals * means

    def products(self, values: np.ndarray) -> np.ndarray:
        """Return each term's product with a vector (samples,), as (variants, 2), to about 1e-6."""
        scale = abs(values).max() or 1  # which keeps any trait within float32's range
        called, ones, twos = self._sums(values / scale)
        products = np.empty((self._n_variants, 2))
        products[:, 0] = ones + 2 * twos - called * self._mean_copies
        products[:, 1] = ones - called * self._mean_heterozygosity
        return scale * products

    def copies(self, which: np.ndarray) -> np.ndarray:
        """Return the copies (variants, samples) in some of the rows."""
        in_file = _COPIES_BY_BYTE.take(self._words[which].view(np.uint8)).view(np.int8)
        return in_file.take(self._samples, axis=1)

    def _sums(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each variant's sum of the values over all its calls, of one copy, and of two."""
        spread = np.zeros(_CALLS_PER_WORD * self._words.shape[1], np.float32)
        spread[self._samples] = values
        sums = np.empty((len(self._words), 3))
        _sum_by_bit(self._words, spread, sums)
        # The low bit alone is a missing call, the high bit alone is one copy, and neither is two.
        ones_and_twos, missing_and_twos, twos = sums[: self._n_variants].T
        called = spread.sum(dtype=float) - (missing_and_twos - twos)
        return called, ones_and_twos - twos, twos


class Candidates:
    """The terms of some variants of the file. Each array has a value for each term, in order."""

    def __init__(self, calls: FileCalls, numbers: np.ndarray) -> None:
        self.terms = (2 * numbers[:, None] + np.arange(2)).ravel()
        self._calls = calls
        self._numbers = numbers
        self._kept = None
        if len(numbers) * calls.row_bytes <= _KEPT_BYTES:
            self._kept = PackedTerms(calls.read(numbers), calls.samples)

    @cached_property
    def lengths(self) -> np.ndarray:
        """Each term's sum of squares."""
        return np.concatenate([block.lengths for block in self._blocks()]).ravel()

    def products(self, values: np.ndarray) -> np.ndarray:
        """Return each term's product with a vector (analysed samples,)."""
        return np.concatenate([block.products(values) for block in self._blocks()]).ravel()

    def values(self, terms: np.ndarray) -> np.ndarray:
        """Return some of the terms as rows (terms, analysed samples)."""
        return _term_values(terms, self._copies(terms))

    def is_called(self, terms: np.ndarray) -> np.ndarray:
        """Return which analysed samples have the calls of all of some terms."""
        return (self._copies(terms) != MISSING).all(axis=0)

    def _copies(self, terms: np.ndarray) -> np.ndarray:
        if not self._kept:
            return self._calls.copies_of_terms(terms)
        return self._kept.copies(np.searchsorted(self._numbers, terms // 2))

    def _blocks(self) -> Iterator[PackedTerms]:
        if self._kept:
            yield self._kept
            return
        for numbers in self._calls.blocks(self._numbers):
            yield PackedTerms(self._calls.read(numbers), self._calls.samples)
