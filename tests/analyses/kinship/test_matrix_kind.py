"""Whether the matrix of the kinship command is read as genotypes, or as KMC's Z."""

import os
import threading

import numpy as np
import pytest

import hpcgen
from tests.support import random_study, write_fileset

COPIES, STATUS = random_study(60, 12, seed=0, missing=0.05, maf=(0.3, 0.5))


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def additive(**keywords):
    return np.asarray(hpcgen.kinship(**keywords).matrices["a"])


def kmc(z):
    return z.T @ z / (z**2).sum(axis=0).mean()


def given_as(form, values):
    if form == "array":
        return values
    if form == "npy":
        np.save("matrix.npy", values)
        return "matrix.npy"
    np.savetxt("matrix.csv", values, "%.10g", ",")
    return "matrix.csv"


@pytest.mark.parametrize(("form", "missing"), [("text", 9), ("npy", -(2**31)), ("array", -9)])
def test_zero_one_two_gives_what_the_fileset_gives(tmp_path, form, missing):
    expected = additive(bfile=write_fileset(tmp_path / "study", COPIES, STATUS))
    matrix = given_as(form, np.where(COPIES < 0, missing, COPIES.astype(int)))
    np.testing.assert_array_equal(additive(matrix=matrix), expected)


@pytest.mark.parametrize("form", ["text", "array"])
def test_any_other_matrix_is_z(form, monkeypatch):
    monkeypatch.setattr("hpcgen.io.text._BLOCK_BYTES", 100)
    whole = COPIES.clip(0).astype(float)
    ending_in_a_dosage = whole.copy()
    ending_in_a_dosage[-1, -1] = 0.5
    for z in whole.clip(0, 1), ending_in_a_dosage:
        np.testing.assert_allclose(additive(matrix=given_as(form, z)), kmc(z))
    np.testing.assert_allclose(additive(matrix=given_as(form, whole), estimator="kmc"), kmc(whole))


def test_what_z_does_not_allow_works_with_the_advised_estimator():
    matrix = given_as("text", COPIES.clip(0) - 1)
    for keywords in {"kinds": "d"}, {"maf": 0.1}:
        with pytest.raises(hpcgen.UsageError, match="give estimator='vanraden'"):
            hpcgen.kinship(matrix=matrix, **keywords)
    found = hpcgen.kinship(matrix=matrix, kinds="d", maf=0.1, estimator="vanraden")
    expected = hpcgen.kinship(COPIES.clip(0), kinds="d", maf=0.1, estimator="vanraden")
    np.testing.assert_array_equal(found.matrices["d"], expected.matrices["d"])


def test_genotypes_in_a_pipe_are_not_taken_for_z():
    whole = COPIES.clip(0)
    os.mkfifo("pipe")

    def from_pipe(**keywords):
        def feed():
            with open("pipe", "w") as pipe:
                np.savetxt(pipe, whole, "%d")

        threading.Thread(target=feed, daemon=True).start()
        return additive(matrix="pipe", **keywords)

    with pytest.raises(hpcgen.InputError, match=r"estimator='gcta'.*estimator='kmc'"):
        from_pipe()
    np.testing.assert_array_equal(from_pipe(estimator="gcta"), additive(data=whole))
    np.testing.assert_allclose(from_pipe(estimator="kmc"), kmc(whole))
