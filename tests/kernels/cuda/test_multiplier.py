import numpy as np
import pytest

from hpcgen.kernels.cpu.device import CpuDevice
from tests.methods.similarities import check_search, related_vectors, search


@pytest.mark.parametrize("kind", ["float32", "float64", 0, 0.1])
def test_values_match_their_definitions(new_device, kind):
    device = new_device()
    for way, n_vectors, n_fields, seed in (2, 150, 33, 1), (2, 5, 17_000, 0), (3, 19, 70, 5):
        check_search(device, kind, way, n_vectors, n_fields, seed)


def test_a_full_hit_buffer_loses_nothing(new_device):
    copies = related_vectors(0.1, 40, 50, seed=1)
    found, expected = (
        search(device, 0.1, 2, copies, 1)[0]
        for device in (new_device(hit_bytes=40 * 20), CpuDevice())
    )
    np.testing.assert_array_equal(found, expected)
