"""Test the packed planes, totals and counts against the genotypes that they came from."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hpcgen.kernels import packing
from tests.support import bed_rows, minor_states, random_study


@given(st.integers(1, 400), st.integers(0, 999), st.sampled_from([0, 0.1, 0.5, 1]), st.booleans())
def test_planes_hold_each_class_in_order(n_samples, seed, share, leaves_samples_out):
    copies, _ = random_study(4, n_samples, seed, missing=0.2)
    random = np.random.default_rng(seed + 1)
    labels = (random.random(n_samples) < share).astype(int)
    labels[random.random(n_samples) < 0.3 * leaves_samples_out] = -1
    classes = packing.Classes.from_labels(labels)

    block = packing.pack(bed_rows(copies), classes)

    states = minor_states(copies, labels)
    bits = np.unpackbits(block.planes.view(np.uint8), axis=2, bitorder="little")
    for label in (0, 1):
        members = states[:, labels == label]
        found = bits[:, :, 64 * block.starts[label] : 64 * block.starts[label + 1]]
        expected = members[:, None] == np.arange(4)[:, None]
        np.testing.assert_array_equal(found[:, :, : members.shape[1]], expected[:, 1:])
        assert not found[:, :, members.shape[1] :].any()
        np.testing.assert_array_equal(block.totals[:, label], expected.sum(axis=2))
    counts = (copies[:, None, labels >= 0] == np.arange(3)[:, None]).sum(axis=2)
    np.testing.assert_array_equal(packing.count_calls(bed_rows(copies), classes), counts)
