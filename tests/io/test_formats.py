"""Random studies come back from every format, and damage gives a message or a valid reading."""

import contextlib
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgen.errors import InputError
from hpcgen.io import formats, hdf5, isolated, matrices, text, transpose
from hpcgen.io.request import Request
from tests.io import writers
from tests.io.reading import read_all
from tests.io.writers import WRITERS, Study
from tests.support import slow

each_writer = pytest.mark.parametrize("write", WRITERS, ids=lambda write: write.__name__)


@each_writer
@settings(max_examples=12)
@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 10**6))
@pytest.mark.one_in(2)
def test_a_study_comes_back(write, monkeypatch, n_variants, n_samples, seed):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 1 + seed % 700)
    monkeypatch.setattr(transpose, "CALLS_AT_ONCE", 1 + seed % 900)
    study = Study.random(n_variants, n_samples, seed, long_alleles=seed % 2)
    with tempfile.TemporaryDirectory() as folder:
        option, path = write(study, Path(folder, "a study.v2"), np.random.default_rng(seed))
        samples, variants, copies = read_all(option, path)

    assert samples.iid.tolist() == study.iids
    assert variants.id.tolist() == [site[2] for site in study.sites]
    if option not in ("vcf", "matrix"):
        assert samples.phenotype.tolist() == list(map(str, study.status))
    if option in ("file", "tfile"):  # the minor allele is counted, and an unseen one is 0
        assert ((copies == 2).sum(axis=1) <= (copies == 0).sum(axis=1)).all()
        names = np.array([variants.a2.tolist(), variants.a1.tolist(), ["0"] * n_variants]).T
        pairs = np.array([[0, 0], [0, 1], [1, 1], [2, 2]])[copies]
        symbols = names[np.arange(n_variants)[:, None, None], pairs]
        expected = study.symbols(np.random.default_rng(0)).astype(str)
        np.testing.assert_array_equal(np.sort(symbols), np.sort(expected))
        assert variants.position.tolist() == [site[1] for site in study.sites]
        return
    np.testing.assert_array_equal(copies, study.copies)
    if option != "matrix":
        assert (
            list(zip(*(c.tolist() for c in variants.columns().values()), strict=True))
            == study.sites
        )


def stored(study, prefix, random):
    option, path = writers.tped(study, prefix, None)
    stream = formats.read(option, path, Request(folder=path.parent))
    hdf5.write(path.with_suffix(".h5"), stream, stream.batches)
    return "h5", path.with_suffix(".h5")


def stored_matrix(study, prefix, random):
    _, path = writers.matrix(study, prefix, None)
    matrices.write(path.with_suffix(".h5"), matrices.read(path, Request()))
    return "h5", path.with_suffix(".h5")


def damaged(data, random):
    at, kind = random.integers(len(data)), random.integers(4)
    noise = random.bytes(random.choice([1, 1, 8]))
    changes = b"", noise + data[at + len(noise) :], data[at + 1 :], noise + data[at:]
    return data[:at] + changes[kind]


@pytest.mark.parametrize(
    "write",
    [slow(write) if write.__name__ == "pgen" else write for write in WRITERS]
    + [stored, stored_matrix],
    ids=lambda write: write.__name__,
)
@pytest.mark.one_in(3)
def test_damage_gives_a_message_or_a_valid_reading(write, tmp_path):
    option, path = write(Study.random(30, 11, seed=0), tmp_path / "x", None)
    files, whole = formats.files(option, path), read_all(option, path)
    has_checksums = write in (stored, stored_matrix, writers.bcf, writers.vcf_bgzip)
    is_isolated = write in (writers.bcf, writers.bcf_uncompressed, writers.pgen, stored_matrix)
    random, n_refused = np.random.default_rng(1), 0
    for _ in range(20 if is_isolated else 300):
        file = files[random.integers(len(files)) * random.integers(2)]
        data = file.read_bytes()
        file.write_bytes(damaged(data, random))
        try:
            samples, _, copies = read_all(option, path)
        except InputError as error:
            assert str(tmp_path) in str(error)
            assert "\n" not in str(error)
            n_refused += 1
        else:
            assert copies is None or copies.shape[1] == len(samples)
            if has_checksums:
                np.testing.assert_array_equal(copies, whole[2])
        file.write_bytes(data)
    assert n_refused >= 5


@pytest.mark.parametrize("suffix", [".npy", ".h5"])
@pytest.mark.slow
def test_damage_to_a_binary_matrix(tmp_path, suffix):
    path, values = tmp_path / f"x{suffix}", np.arange(6.0).reshape(2, 3)
    if suffix == ".npy":
        np.save(path, values)
    else:
        with h5py.File(path, "w") as file:
            file["x"] = values
    data, random, n_read = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(300 if suffix == ".npy" else 15):
        path.write_bytes(damaged(data, random))
        with contextlib.suppress(InputError):
            n_read += bool(list(matrices.read(path, Request()).blocks))
    assert n_read < 200


def crash(path):
    import ctypes

    yield "so far"
    ctypes.string_at(0)


def test_a_reader_that_crashes_is_reported():
    items = isolated.run(crash, Path("x.bcf"))
    assert next(items) == "so far"
    with pytest.raises(InputError, match=r"x\.bcf crashed the library"):
        next(items)


@pytest.mark.parametrize(
    "write", [writers.bed, writers.ped, writers.vcf, writers.pgen, writers.matrix]
)
def test_limits_are_enforced(write, tmp_path, monkeypatch):
    option, path = write(Study.random(30, 11, seed=0), tmp_path / "x", None)
    with monkeypatch.context() as patch:
        patch.setattr("hpcgen.io.genotypes.MAX_COLUMNS", 10)
        with pytest.raises(InputError, match=r"over 10 (samples|columns), which is the limit"):
            formats.read(option, path, Request(folder=tmp_path))
    monkeypatch.setattr("hpcgen.io.limits.MAX_LINE", 5)
    monkeypatch.setattr(text, "_BLOCK_BYTES", 1)
    with pytest.raises(InputError, match="longer than the limit"):
        read_all(option, path)
