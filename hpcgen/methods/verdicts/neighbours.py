"""The variants that might explain a finding: those near one of its variants, or linked to one."""

from collections.abc import Callable

import numpy as np

from hpcgen.methods.verdicts.terms import FileCalls, PackedTerms

NEAR_BASES = 5_000_000
LEAST_R2 = 0.1  # between two variants' copies, anywhere in the genome

_LINKAGE_SAMPLES = 512  # linkage is measured in at least this many, if there are so many


def find(calls: FileCalls, ends: np.ndarray, check: Callable[[], None]) -> dict[int, np.ndarray]:
    """Return the ascending numbers of each variant's neighbours, by the variant's own number.

    `ends` has the file's numbers of the findings' variants. An unplaced variant may lie anywhere on
    its chromosome, and so is near all of it. This reads the whole file once, and calls check()
    between reads.
    """
    chosen_bytes, is_chosen, samples = _linkage_samples(calls.samples)
    end_values = calls.term_values(2 * ends)[:, is_chosen]
    end_values -= end_values.mean(axis=1, keepdims=True)

    found: dict[int, list[np.ndarray]] = {end: [] for end in ends.tolist()}
    for numbers in calls.blocks(np.arange(len(calls.loci))):
        check()
        terms = PackedTerms(calls.read(numbers).take(chosen_bytes, axis=1), samples)
        chromosomes, positions = calls.loci[numbers].T
        least_squares = LEAST_R2 * np.maximum(terms.lengths[:, 0], 0.5)
        for end, values in zip(ends.tolist(), end_values, strict=True):
            is_linked = terms.products(values)[:, 0] ** 2 > least_squares * (values @ values)
            chromosome, position = calls.loci[end]
            is_near = (abs(positions - position) <= NEAR_BASES) | (positions <= 0) | (position <= 0)
            found[end].append(numbers[is_linked | (is_near & (chromosomes == chromosome))])
    return {end: np.concatenate(pieces) for end, pieces in found.items()}


def _linkage_samples(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Choose evenly spread bytes of a .bed row that hold enough of the analysed samples.

    Return those bytes, which samples they hold, and those samples' numbers among the bytes' calls.
    """
    used_bytes, byte_of_sample = np.unique(samples // 4, return_inverse=True)
    stride = max(1, len(samples) // _LINKAGE_SAMPLES)
    is_chosen = byte_of_sample % stride == 0
    numbers = 4 * (byte_of_sample // stride) + samples % 4
    return used_bytes[::stride], is_chosen, numbers[is_chosen]
