"""Our HDF5 files give back what was stored, and damaged or foreign ones are named."""

import h5py
import numpy as np
import pytest

from hpcgen.errors import InputError
from hpcgen.io import hdf5, plink
from hpcgen.io.genotypes import Batch
from tests.support import ending


def contents(found):
    columns = (*found.samples.columns().values(), *found.variants.columns().values())
    rows = found.calls.read(np.arange(len(found.variants)))
    return [column.tolist() for column in (*columns, rows)]


@pytest.fixture
def stored(small, monkeypatch):
    monkeypatch.setattr("hpcgen.io.rows.PAGE_BYTES", 100)
    monkeypatch.setattr(hdf5, "PAGE_BYTES", 100)
    bim = ending(small, ".bim")
    bim.write_text(bim.read_text().replace("v3", "é" * 100_000), encoding="utf-8")
    source, path = plink.read(small), ending(small, ".h5")
    rows = source.calls.read(np.arange(12))
    halves = slice(5), slice(5, None)
    hdf5.write(path, source, [Batch(source.variants.take(s), rows[s]) for s in halves])
    return path


def test_everything_comes_back(small, stored):
    source, found = plink.read(small), hdf5.read(stored)
    assert contents(found) == contents(source)
    subset = np.array([0, 2, 7, 11])
    np.testing.assert_array_equal(found.calls.read(subset), source.calls.read(subset))


@pytest.mark.parametrize("is_zeroed", [False, True])
def test_damage_to_the_calls_is_noticed(stored, is_zeroed):
    with h5py.File(stored) as file:
        *_, offset, size = file["calls"].id.get_chunk_info(1)
    data = bytearray(stored.read_bytes())
    data[offset + 5] ^= 1
    if is_zeroed:  # with its checksum, which is then right
        data[offset : offset + size] = bytes(size)
    stored.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        contents(hdf5.read(stored))


def test_truncated_foreign_and_newer_files_are_named(stored, tmp_path):
    (tmp_path / "cut.h5").write_bytes(stored.read_bytes()[:-1])
    h5py.File(tmp_path / "foreign.h5", "w").close()
    with h5py.File(stored, "r+") as file:
        file.attrs["format_version"] = hdf5.FORMAT.version + 1
    messages = {"cut": "cut short", "foreign": "does not hold", "study": "Upgrade", "x": "No such"}
    for name, message in messages.items():
        with pytest.raises(InputError, match=message):
            hdf5.read(tmp_path / f"{name}.h5")


@pytest.mark.parametrize(("kind", "width"), [(np.float64, 30), (np.uint8, 4001), (np.uint8, 502)])
def test_a_long_dataset_passes_hdf5s_own_checksums(tmp_path, kind, width):
    rows = (
        np.random.default_rng(0)
        .integers(0, 256, (8_000_000 // np.dtype(kind).itemsize // width, width))
        .astype(kind)
    )
    with hdf5.FORMAT.create(tmp_path / "x") as file:
        dataset = hdf5.Appender(file, "rows", kind, width)
        for subset in np.array_split(rows, 13):
            dataset.append(subset)
        dataset.flush()
    with hdf5.FORMAT.open(tmp_path / "x") as file:
        np.testing.assert_array_equal(file["rows"], rows)
