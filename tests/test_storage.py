"""A chunk that was overwritten with zeros passes HDF5's checksum, and must be noticed anyway."""

import re

import h5py
import numpy as np
import pytest

from hpcgen import storage
from hpcgen.errors import InputError
from hpcgen.runtime import records
from tests.support import ROOT, refusal, run

FORMAT = storage.Hdf5Format("hpcgen test", 1, "")


def wipe(path, name, number=0):
    with h5py.File(path) as file:
        *_, offset, size = file[name].id.get_chunk_info(number)
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(bytes(size))


def read(path, name, where):
    with FORMAT.open(path) as file, FORMAT.reading(path):
        return file[name][where]


@pytest.mark.parametrize("number", range(9))
def test_only_reads_that_meet_a_wiped_chunk_fail(tmp_path, number):
    values, path = np.zeros((10, 8)), tmp_path / "x"
    values[3, 2] = values[4, 3] = values[9, 7] = 1  # the chunks off the diagonal are truly zero
    with FORMAT.create(path) as file:
        file.create_dataset("a/b", data=values, chunks=(4, 3), fletcher32=True)
    wipe(path, "a/b", number)
    is_lost = np.zeros(values.shape, bool)
    row, column = divmod(number, 3)
    is_lost[4 * row : 4 * row + 4, 3 * column : 3 * column + 3] = row == column
    for where in ((), np.s_[:1], np.s_[5:9], np.s_[3:5, :2], np.s_[9:99, 4:], np.s_[2:2]):
        if is_lost[where].any():
            with pytest.raises(InputError, match="damaged"):
                read(path, "a/b", where)
        else:
            np.testing.assert_array_equal(read(path, "a/b", where), values[where])


def test_a_single_index_is_checked_too(tmp_path):
    with FORMAT.create(path := tmp_path / "x") as file:
        file.create_dataset("a", data=np.arange(1, 9), chunks=(4,), fletcher32=True)
    wipe(path, "a")
    assert [read(path, "a", at) for at in (4, np.int64(5), -1)] == [5, 6, 8]
    with pytest.raises(InputError, match="damaged"):
        read(path, "a", 3)


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_file_that_the_caller_has_open_is_not_called_damaged(tmp_path, mode):
    with FORMAT.create(path := tmp_path / "x") as file:
        file["a"] = [1, 2]
    with h5py.File(path, mode) as callers_file:
        assert storage.format_name(path) == FORMAT.name
        assert read(path, "a", ()).tolist() == [1, 2] == callers_file["a"][()].tolist()


def test_a_chunk_that_began_as_zeros_and_grew(tmp_path):
    with FORMAT.create(path := tmp_path / "x") as file:
        for make in (np.zeros, np.ones):
            records.append(file, make(3, [("score", "f8"), ("index", "i4", 2)]))
    assert read(path, "records", np.s_[:3])["score"].tolist() == [0] * 3
    wipe(path, "records")
    with pytest.raises(InputError, match="damaged"):
        read(path, "records", np.s_[:3])


CONVERT, KINSHIP = "convert --bfile study", "kinship --bfile study"
EXAMPLES = "simulate imbalanced --rows 2000"
PHASE = "epistasis --bfile study --top 9 --phase 1/1"


@pytest.mark.parametrize(
    ("writer", "suffix", "names", "reader"),
    [
        (CONVERT, ".h5", "calls variants/position variants/id samples/iid", "convert --h5 x.h5"),
        (KINSHIP, ".h5", "kinship/a samples/iid", "lmm --bfile study --kinship x.h5"),
        ("simulate matrix", ".h5", "values row_names", "similarity --metric ps --matrix x.h5"),
        ("simulate matrix", ".h5", "values", "convert --matrix x.h5"),
        (EXAMPLES, ".h5", "features", "smurf train --data x.h5"),
        ("smurf train --data e.h5", ".h5", "nodes/value", "smurf predict --data e.h5 --model x.h5"),
        (PHASE, ".phase.h5", "records about", "gather x"),
        (KINSHIP, ".plots.h5", "", "report x"),
    ],
)
def test_commands_refuse_a_wiped_chunk(small, monkeypatch, writer, suffix, names, reader):
    monkeypatch.chdir(small.parent)
    if "e.h5" in writer:
        run(*EXAMPLES.split(), "--out", "e")
    run(*writer.split(), "--out", "x")
    whole = (path := small.with_name(f"x{suffix}")).read_bytes()
    with h5py.File(path) as file:
        names = names.split() or list(file)
    for name in names:
        path.write_bytes(whole)
        wipe(path, name)
        assert "is damaged" in run(*reader.split(), "--out", "y", status=1).stderr, name


@pytest.mark.parametrize("locking", [None, "TRUE"])
@pytest.mark.slow
def test_a_file_that_another_program_has_open_is_not_called_damaged(small, monkeypatch, locking):
    monkeypatch.chdir(small.parent)
    run("convert", "--bfile", small, "--out", "held")
    env = {"HDF5_USE_FILE_LOCKING": locking} if locking else {}
    with h5py.File("held.h5", "r"):
        run("kinship", "--h5", "held.h5", "--out", "x", env=env)
    with h5py.File("held.h5", "r+"):
        for line in (
            "kinship --h5 held.h5 --out x",
            "lmm --bfile study --kinship held.h5 --out x",
            "similarity --matrix held.h5 --metric ps --out x",
            "smurf cv --data held.h5 --out x",
            "convert --bfile study --out held",
        ):
            message = refusal(*line.split(), env=env)
            assert "held.h5 is open for writing in another program" in message


def test_the_libraries_whose_internals_we_use_have_upper_bounds():
    for name in ("numba", "llvmlite"):
        assert re.search(rf"^ +{name}>=.*,<", (ROOT / "setup.cfg").read_text(), re.M)
