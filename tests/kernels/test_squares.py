"""Test our Fletcher-32 checksum against the one that HDF5 stores."""

import h5py
import numpy as np
import pytest

from hpcgen.kernels import squares


@pytest.mark.parametrize("n_bytes", [2, 512, 514, 2**26])
@pytest.mark.parametrize("least", [0, 255])
def test_the_checksum_is_hdf5s(n_bytes, least):
    chunk = np.random.default_rng(0).integers(least, 256, n_bytes, np.uint8)
    with h5py.File.in_memory() as file:
        dataset = file.create_dataset("x", data=chunk, chunks=chunk.shape, fletcher32=True)
        stored = dataset.id.read_direct_chunk((0,))[1]
    assert squares.fletcher32(chunk) == int.from_bytes(stored[-4:], "little")
