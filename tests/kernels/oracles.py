"""What every device is held to."""

import numpy as np

from hpcgen.kernels import packing
from hpcgen.kernels.native import Kernel
from tests.support import bed_rows, count_tables, minor_states


def check_all_tables(device, left, right, labels):
    """With a cutoff of zero every pair is a candidate, once."""
    classes = packing.Classes.from_labels(labels)
    rows = device.rows(packing.pack(bed_rows(left), classes))
    columns = device.columns(packing.pack(bed_rows(right), classes))
    expected = count_tables(minor_states(left, labels), minor_states(right, labels), labels)
    seen = np.zeros(expected.shape[:2], int)
    for pairs, tables in device.screen_pairs(rows, columns, left is right, "logistic", lambda: 0):
        np.testing.assert_array_equal(tables, expected[tuple(pairs.T)])
        np.add.at(seen, tuple(pairs.T), 1)
    np.testing.assert_array_equal(seen, np.triu(np.ones_like(seen), 1) if left is right else 1)
    slab = device.smallest_slab * -(-max(seen.shape) // device.smallest_slab)
    promised = device.thread_bytes(slab, len(labels))
    assert rows.nbytes + columns.nbytes <= (promised.device or promised.host)


def exact_statistics(tables):
    outcomes, (beta, precision) = np.empty(len(tables), np.int8), np.empty((2, len(tables)))
    Kernel("hpcgen.methods.epistasis.logistic_fit", "fit")(tables, outcomes, beta, precision)
    return beta**2 * precision
