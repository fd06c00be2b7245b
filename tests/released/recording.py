"""The recording of version 0.1.0 that record.py made, and how today's files are compared with it.

These tests know hpcgen only by its command line and its files, so no change inside the package
calls for a change here.

On a machine that rounds as the recording one did, every table must have the same bytes and every
array the same values. On any other, that still holds for the tables and the data of a command whose
rounding is EXACT. The other commands go through BLAS or the like, and are held to a tolerance. So
are the unrounded statistics in a summary, a phase or the plots, whose last bits depend on the
processor's exp and log.

A command is run with the upgrade steps of CHANGELOG.md. Today's files may have further columns at
the end of a table, further keys in a summary, and further arrays.
"""

import json
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pytest

from tests.released import record
from tests.support import DATA, run

FOLDER = DATA / "0.1.0"
RECORDING = json.loads((FOLDER / "recording.json").read_text())
ROUNDS_AS_RECORDED = record.arithmetic() == RECORDING["arithmetic"]

# The entries of a summary that describe the launch, and not the result. The share of triples that
# --top lets a run prune depends on the order in which its threads finish. A screen may have
# been widened since.
LAUNCH_KEYS = {
    "version",
    "command",
    "threads",
    "peak_memory",
    "seconds",
    "rank_seconds",
    "waiting_share",
    "pruned_share",
    "screen_p",
    "n_refitted",
}
NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d*)?(?:e[-+]?\d+)?(?![\w.])", re.IGNORECASE)


class Tolerance(NamedTuple):
    relative: float
    absolute: float


# Tables have eight digits or fewer, and the last bit of a value can change the last of them.
# Between the kernels of OpenBLAS for SSE, AVX2 and AVX-512, no difference reached a tenth of these.
TOLERANCES = {
    record.EXACT: Tolerance(1e-10, 1e-12),
    record.FLOAT64: Tolerance(1e-6, 1e-9),
    record.FLOAT32: Tolerance(1e-5, 1e-6),
}


def copy_files(subfolder, name):
    """Copy the recorded files and folders of one --out into the current folder."""
    for path in (FOLDER / subfolder).glob(f"{name}.*"):
        if path.is_dir():
            shutil.copytree(path, path.name)
        else:
            shutil.copy(path, path.name)


def upgraded(line):
    """Return the words of a command of 0.1.0, with the options that restore its defaults."""
    words = line.split()
    if words[0] in ("epistasis", "lmm"):
        words.append("--nominal")
    computes_kinds = words[0] in ("kinship", "lmm") and "--kinds" in words
    if computes_kinds and not {"--estimator", "--kinship"} & set(words):
        words += "--estimator", "kmc"
    return words


def run_recorded(subfolder, name):
    """Run a recorded command with today's code, in the current folder."""
    entry = RECORDING[subfolder][name]
    if entry["rounding"] == record.CHOICES and not ROUNDS_AS_RECORDED:
        pytest.skip("this machine rounds otherwise, so the search may try other settings")
    return run(*upgraded(entry["line"]))


def assert_as_recorded(subfolder, name):
    """Assert that the current folder has the recorded files of one --out. Logs are not compared."""
    recorded_paths = sorted((FOLDER / subfolder).glob(f"{name}.*"))
    found_names = sorted(path.name for path in Path().glob(f"{name}.*"))
    assert found_names == [path.name for path in recorded_paths]

    rounding = RECORDING[subfolder][name]["rounding"]
    for recorded in recorded_paths:
        found = Path(recorded.name)
        tolerance = tolerance_for(recorded, rounding)
        if recorded.suffix == ".json":
            assert_same_summary(found, recorded, tolerance)
        elif recorded.suffix == ".h5":
            assert_same_hdf5(found, recorded, tolerance)
        elif recorded.suffix != ".log":
            assert_same_table(found, recorded, tolerance)


def tolerance_for(path, rounding):
    """Return how far the numbers in a file may be from the recorded ones. None is not at all."""
    has_unrounded_statistics = path.name.endswith((".json", ".phase.h5", ".plots.h5"))
    if ROUNDS_AS_RECORDED:  # but fits with covariates add up their samples in another order
        is_reordered = has_unrounded_statistics and rounding == record.FLOAT64
        return TOLERANCES[record.EXACT] if is_reordered else None
    if rounding == record.EXACT and not has_unrounded_statistics:
        return None
    return TOLERANCES[rounding]


def assert_same_array(found, recorded, tolerance, where):
    found = np.asarray(found)
    recorded = np.asarray(recorded)
    assert (found.dtype, found.shape) == (recorded.dtype, recorded.shape), where
    if recorded.dtype.names:
        for field in recorded.dtype.names:
            assert_same_array(found[field], recorded[field], tolerance, f"{where}/{field}")
    elif tolerance and recorded.dtype.kind == "f":
        np.testing.assert_allclose(found, recorded, *tolerance, err_msg=where)
    else:
        np.testing.assert_array_equal(found, recorded, err_msg=where)


def assert_same_json(found, recorded, tolerance, where):
    assert type(found) is type(recorded), where
    if isinstance(recorded, dict):
        assert found.keys() >= recorded.keys(), where
        for key in recorded:
            assert_same_json(found[key], recorded[key], tolerance, f"{where}/{key}")
    elif isinstance(recorded, list):
        assert len(found) == len(recorded), where
        for index in range(len(recorded)):
            assert_same_json(found[index], recorded[index], tolerance, f"{where}/{index}")
    elif isinstance(recorded, float):
        assert_same_array(found, recorded, tolerance, where)
    else:
        assert found == recorded, where


def read_summary(path):
    """Return what a summary says of the result."""
    summary = json.loads(path.read_text())
    assert "version" in summary
    if "n_refitted" in summary:  # only a pair that passes the screen can fail to converge
        summary["n_skipped"].pop("not_converged", None)
    return {key: value for key, value in summary.items() if key not in LAUNCH_KEYS}


def assert_same_summary(found, recorded, tolerance):
    assert_same_json(read_summary(found), read_summary(recorded), tolerance, found.name)


def read_hdf5(path):
    """Return every dataset of a file by its name, and every attribute as OWNER@NAME."""
    arrays = {}

    def collect(name, item):
        if isinstance(item, h5py.Dataset):
            arrays[name] = item[()]
        for attribute, value in item.attrs.items():
            arrays[f"{name}@{attribute}"] = value

    with h5py.File(path) as file:
        collect("", file)
        file.visititems(collect)
    return arrays


def assert_same_hdf5(found, recorded, tolerance):
    found_arrays = read_hdf5(found)
    recorded_arrays = read_hdf5(recorded)
    assert found_arrays.keys() >= recorded_arrays.keys(), found.name
    for name, recorded_array in recorded_arrays.items():
        where = f"{found.name}:{name}"
        if recorded_arrays["@format"] == b"hpcgen genotypes" and name == "@format_version":
            assert found_arrays[name] == 2, where  # which adds only to the hints
        elif name == "hints":
            found_hints = json.loads(found_arrays[name].tobytes())
            recorded_hints = json.loads(recorded_array.tobytes())
            assert found_hints["trait"] == recorded_hints["trait"], where
            assert found_hints["autosomes"] in (recorded_hints["autosomes"], None), where
        elif name == "about":  # JSON, whose counts are in the order in which threads met them
            found_about = json.loads(found_arrays[name].tobytes())
            recorded_about = json.loads(recorded_array.tobytes())
            if isinstance(recorded_about, dict) and "job" in recorded_about:
                job = recorded_about["job"]  # an identity, in which None is the same as absent
                recorded_about["job"] = {key: job[key] for key in job if job[key] is not None}
            if "table" in recorded_about:
                del recorded_about["table"]  # the digest of a table that is compared by its columns
            assert_same_json(found_about, recorded_about, tolerance, where)
        else:
            assert_same_array(found_arrays[name], recorded_array, tolerance, where)


def assert_same_table(found, recorded, tolerance):
    """Compare a table, or any other program's file. Only its numbers have a tolerance."""
    content = found.read_bytes()
    if recorded.suffix == ".tsv":
        n_columns = recorded.read_bytes().partition(b"\n")[0].count(b"\t") + 1
        rows = (line.split(b"\t")[:n_columns] for line in content.splitlines())
        content = b"".join(b"\t".join(cells) + b"\n" for cells in rows)
    if tolerance is None:
        assert content == recorded.read_bytes(), found.name
    elif recorded.suffix == ".bin":  # GCTA's triangles
        triangles = [np.fromfile(path, np.float32) for path in (found, recorded)]
        assert_same_array(*triangles, tolerance, found.name)
    else:
        texts = [content.decode(), recorded.read_text()]
        assert NUMBER.sub("#", texts[0]) == NUMBER.sub("#", texts[1]), found.name
        numbers = [np.array(NUMBER.findall(text), float) for text in texts]
        assert_same_array(*numbers, tolerance, found.name)
