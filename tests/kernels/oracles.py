"""What every device is held to."""

import itertools
import math

import numpy as np

from hpcgen.kernels import packing
from hpcgen.kernels.device import Shape
from hpcgen.methods.epistasis import scores
from hpcgen.methods.epistasis.interaction import CandidateTables, Setup
from tests.support import bed_rows, count_tables, hostile_tables, minor_states

# Each screen's test, and the orders at which a CPU has it.
SCREENED = {
    "logistic": [2],
    "boost": [2],
    "k2": [2, 3, 4],
    "mi": [2, 3, 4],
    "ig": [2, 3],
    "bitepi-alpha": [2, 3, 4],
    "bitepi-beta": [2, 3, 4],
}


def check_all_tables(device, left, right, labels):
    """With a cutoff of zero every pair is a candidate, once."""
    classes = packing.Classes.from_labels(labels)
    rows = device.rows(packing.pack(bed_rows(left), classes), np.arange(len(left)))
    columns = device.columns(packing.pack(bed_rows(right), classes))
    expected = count_tables(minor_states(left, labels), minor_states(right, labels), labels)
    seen, first = np.zeros(expected.shape[:2], int), 0 if left is right else len(left)
    for pairs, tables in device.screen_pairs(rows, columns, first, "logistic", lambda: 0):
        np.testing.assert_array_equal(tables.reshape(-1, 2, 3, 3), expected[tuple(pairs.T)])
        np.add.at(seen, tuple(pairs.T), 1)
    np.testing.assert_array_equal(seen, np.triu(np.ones_like(seen), 1) if left is right else 1)
    promised = device.thread_bytes(Shape(*seen.shape, len(labels)))
    assert rows.nbytes + columns.nbytes <= (promised.device or promised.host)


def scored_hostile_tables(name, order, n, seed):
    """The test, tables (n, 2, cells), and for each the highest cutoff that it must pass."""
    tables, random = hostile_tables(n, seed).reshape(n, 2, 9), np.random.default_rng(seed)
    for _ in range(order - 2):
        shares = random.dirichlet([3, 1, 0.2], (n, 1, 1)) + random.random((n, 2, 1, 3)) ** 20
        tables = random.multinomial(tables, shares / shares.sum(-1, keepdims=True))
        tables = tables.reshape(n, 2, -1).astype(np.int32)
    tables //= 1 + tables.sum(axis=(1, 2), keepdims=True, dtype=np.int32) // 10**6
    tables[::50, 0] = tables[1::50, 1] = 0  # missing calls can leave only one class
    test = scores.find(name)(Setup(order, 10**6))
    return test, tables, np.nan_to_num(test.evaluate(CandidateTables(tables)).score, nan=1e9)


def null_tables(name, order, n):
    """Tables of no effect, and a cutoff that few of them reach."""
    margin = np.array([0.49, 0.42, 0.09])
    cells = np.array([math.prod(c) for c in itertools.product(margin, repeat=order)])
    tables = np.random.default_rng(0).poisson(np.outer([9000, 7000], cells), (n, 2, len(cells)))
    test = scores.find(name)(Setup(order, 20_000))
    return np.int32(tables), np.quantile(
        test.evaluate(CandidateTables(np.int32(tables))).score, 0.999
    )
