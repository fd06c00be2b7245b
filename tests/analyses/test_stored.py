"""What the first release of each format stored. The files of tests/data/v1 must never change."""

import shutil

import h5py
import numpy as np
import pandas as pd
import pytest

from hpcgen.io import kinship
from tests.support import DATA, result, run, same_bytes


@pytest.fixture
def stored(tmp_path, monkeypatch):
    shutil.copytree(DATA / "v1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def resumed_and_fresh(arguments, out):
    resumed = run(*arguments.split(), "--h5", "small.h5", "--out", out)
    assert "Resuming" in resumed.stdout
    assert not resumed.stderr
    run(*arguments.split(), "--h5", "small.h5", "--out", "fresh")


def test_an_unfinished_ring(stored):
    resumed_and_fresh("similarity --metric ccc --way 3 --top 20", "ring")
    assert same_bytes("ring", "fresh")


def test_phases(stored):
    run("gather", "phase1", "phase2", "--out", "x")
    run("similarity", "--h5", "small.h5", "--metric", "ccc", "--top", 20, "--out", "fresh")
    assert same_bytes("x", "fresh")


def test_unfinished_tiles(stored):
    resumed_and_fresh("kinship --kinds a,ad", "tiles")
    with h5py.File("tiles.h5") as found, h5py.File("fresh.h5") as expected:
        np.testing.assert_array_equal(found["kinship/ad"], expected["kinship/ad"])


def test_a_kinship(stored):
    run("kinship", "--h5", "small.h5", "--out", "fresh")
    with kinship.FORMAT.open(stored / "kinship.h5") as found, h5py.File("fresh.h5") as expected:
        np.testing.assert_allclose(found["kinship/a"], expected["kinship/a"], 0, 2e-6)
        for name in ("n_called", "samples/iid"):
            np.testing.assert_array_equal(found[name], expected[name])


def test_examples_and_forests(stored):
    run("smurf", "predict", "--model", "forests.h5", "--data", "examples.h5", "--out", "x")
    assert same_bytes("x", "predicted")


def test_unfinished_forests(stored):
    options = "smurf", "cv", "--data", "examples.h5", "--parts", 3, "--trees", 2, "--folds", 3
    assert "Resuming" in run(*options, "--out", "growing").stdout
    run(*options, "--out", "fresh")
    assert same_bytes("growing", "fresh")


@pytest.mark.parametrize(
    ("arguments", "out"),
    [
        ("lmm --no-scan", "fitting"),
        ("epistasis --kinship kinship.h5 --top 20 --screen-p 1", "mixed"),
        ("epistasis --top 20 --permutations 19", "permuting"),
    ],
)
def test_unfinished_models_and_permutations(stored, arguments, out):
    resumed, _ = (
        run(*arguments.split(), "--h5", "small.h5", "--out", own) for own in (out, "fresh")
    )
    assert "Resuming" in resumed.stdout
    assert "damaged" not in resumed.stderr
    suffix = ".variance" * (out == "fitting")
    pd.testing.assert_frame_equal(result(out + suffix), result("fresh" + suffix), rtol=1e-4)


def test_phases_of_epistasis_and_their_plots(stored):
    run("gather", "pairs1", "pairs2", "--out", "x")
    run("epistasis", "--h5", "small.h5", "--top", 20, "--out", "fresh")
    assert same_bytes("x", "fresh")
    assert same_bytes("x.clumps", "fresh.clumps")
    assert not run("report", "pairs2").stderr
