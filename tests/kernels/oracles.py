"""The checks and the tables that the tests of every device share."""

import itertools
import math

import numpy as np
import pytest

from hpcgen.kernels import packing
from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.device import Box, BoxDevice, Shape, Span
from hpcgen.kernels.screens import Screen
from hpcgen.kernels.vectors import GROUP, NO_PIVOT, Sides, Step, Window, multiplier_of
from hpcgen.kernels.weighting import Weighting
from hpcgen.methods.epistasis import scores
from hpcgen.methods.epistasis.interaction import CandidateTables, Setup
from tests.support import (
    bed_rows,
    count_tables,
    hostile_tables,
    linked_variants,
    minor_states,
    random_study,
)

# The tests of cases and controls that have a screen, and the orders at which they do.
SCREENED = {
    "logistic": [2],
    "firth": [2],
    "boost": [2],
    "k2": [2, 3, 4],
    "mi": [2, 3, 4],
    "ig": [2, 3],
    "bitepi-alpha": [2, 3, 4],
    "bitepi-beta": [2, 3, 4],
}


def candidates(device, left, right, screen, is_triangle=False):
    """Yield the batches that pass a cutoff of zero: of all pairs of two blocks, or those above the
    diagonal. Check the memory that the device promised.
    """
    first = 0 if is_triangle else len(left)
    if isinstance(device, BoxDevice):
        sides = device.columns(left), device.columns(right)
        numbers = range(len(left)), range(first, first + len(right))
        box = Box(tuple(Span(side, 0, some) for side, some in zip(sides, numbers, strict=True)))
        yield from device.screen_box(box, screen, lambda: 0)
        lengths = [max(len(left), len(right))] * 2
    else:
        sides = device.rows(left, np.arange(len(left))), device.columns(right)
        yield from device.screen_pairs(*sides, first, screen, lambda: 0)
        lengths = len(left), len(right)
    if not left.layers:
        promised = device.thread_bytes(Shape(*lengths, int(left.totals[0].sum())))
        assert sum(side.nbytes for side in sides) <= (promised.device or promised.host)


def check_all_tables(device, left, right, labels):
    """Check a device's table of every pair of left and right, and the memory that it promised.

    With a cutoff of zero, every pair must be a candidate exactly once.
    """
    classes = packing.Classes.from_labels(labels)
    blocks = [packing.pack(bed_rows(copies), classes) for copies in (left, right)]
    expected = count_tables(minor_states(left, labels), minor_states(right, labels), labels)
    seen = np.zeros(expected.shape[:2], int)
    for pairs, tables in candidates(device, *blocks, Screen.LOGISTIC, left is right):
        np.testing.assert_array_equal(tables.reshape(-1, 2, 3, 3), expected[tuple(pairs.T)])
        np.add.at(seen, tuple(pairs.T), 1)

    # A block with itself gives only the pairs above the diagonal.
    np.testing.assert_array_equal(seen, np.triu(np.ones_like(seen), 1) if left is right else 1)


def check_sums_of_weights(device, n_samples, shape):
    """Check a device's counts and sums of a rounded trait, whose shape names a distribution."""
    random = np.random.default_rng(n_samples)
    if shape == "two values":
        trait = (np.arange(n_samples) % 50 == 0).astype(float)
    else:
        trait = getattr(random, shape)(size=n_samples)
    weighting = Weighting(trait - trait.mean(), likely_p=10.0 ** -(n_samples % 3 * 4))
    labels = np.zeros(n_samples, int)
    copies = linked_variants(20, n_samples, seed=0, missing=0.02)
    copies[:2] = trait > np.median(trait)  # every listed sample has its bit set, and weighs much
    marks = (minor_states(copies, labels)[:, None] == np.arange(3)[:, None]).astype(float)
    block = weighting.weighted(packing.pack(bed_rows(copies), packing.Classes.from_labels(labels)))

    ((pairs, tables),) = candidates(device, block, block, Screen.LINEAR)

    by_class = [np.tensordot(marks * values, marks, (2, 2)) for values in (1, weighting.weights)]
    expected = np.stack(by_class).transpose(1, 3, 0, 2, 4)
    assert len(pairs) == len(block) ** 2
    np.testing.assert_array_equal(tables.reshape(-1, 2, 3, 3), expected[tuple(pairs.T)])


def check_screens_are_typed(device):
    """Check that a device takes a Screen, and refuses a string however it is spelt."""
    copies, status = random_study(4, 50, seed=0)
    block = packing.pack(bed_rows(copies), packing.Classes.from_labels(status - 1))

    batches = candidates(device, block, block, Screen.LOGISTIC, is_triangle=True)
    assert sum(len(batch.pairs) for batch in batches) == 6
    for name in "logistc", "logistic":
        with pytest.raises(ValueError, match=f"'{name}' is not a valid Screen"):
            list(candidates(device, block, block, name))


def check_steps_are_typed(device):
    """Check that a device multiplies by the Step that it is given, and refuses a string."""
    multiplier = multiplier_of(device)
    words = aligned((1, GROUP, GROUP))
    words[...] = np.random.default_rng(0).integers(0, 2**32, words.shape, np.uint32)
    rows = np.arange(GROUP, dtype=np.int32)
    window = Window(rows, np.zeros(1, np.int32), np.full_like(rows, -1), GROUP, NO_PIVOT, 1)

    operand = multiplier.operand(words, Step.BITS)
    sums = multiplier.multiply(Sides(operand, operand, operand), window)
    np.testing.assert_array_equal(sums[0], np.bitwise_count(words[0, :, None] & words[0]).sum(2))
    for name in "bist", "bits":
        with pytest.raises(ValueError, match=f"'{name}' is not a valid Step"):
            multiplier.operand(words, name)


def screened_test(name, order, n_samples):
    """Return a test of SCREENED. Its name is that of --test, or firth for guarded logistic."""
    is_firth = name == "firth"
    setup = Setup(order, n_samples, is_guarded=is_firth)
    return scores.find("logistic" if is_firth else name)(setup)


def scored_hostile_tables(name, order, n, seed):
    """Return the test, n awkward tables (n, 2, cells), and the highest cutoff each must pass."""
    tables = hostile_tables(n, seed).reshape(n, 2, 9)
    random = np.random.default_rng(seed)
    # Each further variant splits every cell into three at random.
    for _ in range(order - 2):
        shares = random.dirichlet([3, 1, 0.2], (n, 1, 1)) + random.random((n, 2, 1, 3)) ** 20
        tables = random.multinomial(tables, shares / shares.sum(-1, keepdims=True))
        tables = tables.reshape(n, 2, -1).astype(np.int32)
    tables //= 1 + tables.sum(axis=(1, 2), keepdims=True, dtype=np.int32) // 10**6
    tables[::50, 0] = tables[1::50, 1] = 0  # missing calls can leave only one class
    test = screened_test(name, order, 10**6)
    exact = test.final_scores(CandidateTables(tables), -math.inf).score
    return test, tables, np.nan_to_num(exact, nan=1e9)


def null_tables(name, order, n):
    """Return n tables with no effect, and a cutoff that one in a thousand of them reaches."""
    margin = np.array([0.49, 0.42, 0.09])
    cells = np.array([math.prod(c) for c in itertools.product(margin, repeat=order)])
    tables = np.random.default_rng(0).poisson(np.outer([9000, 7000], cells), (n, 2, len(cells)))
    test = screened_test(name, order, 20_000)
    null_scores = test.final_scores(CandidateTables(np.int32(tables)), -math.inf).score
    return np.int32(tables), np.quantile(null_scores, 0.999)
