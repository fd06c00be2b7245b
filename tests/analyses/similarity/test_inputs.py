"""The reading options reach every kind of matrix, and the advice about a bad value works."""

import numpy as np
import pandas as pd
import pytest

import hpcgen
from tests.support import random_study, refusal, result, run, write_fileset

VALUES = np.random.default_rng(0).integers(1, 99, (5, 7)).astype(float)
FRAME = pd.DataFrame(VALUES, [f"g{i}" for i in range(5)], [f"s{i}" for i in range(7)])
PS = "similarity", "--metric", "ps", "--out", "x"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def similarities(values):
    first, second = (values[rows] for rows in np.triu_indices(len(values), 1))
    return np.sort(2 * np.minimum(first, second).sum(1) / (first + second).sum(1))[::-1]


def test_samples_in_rows_of_a_file_that_could_be_read_in_place_and_of_an_array():
    np.save("m.npy", VALUES.T.copy())
    run(*PS, "--matrix", "m.npy", "--samples-in", "rows")
    np.testing.assert_allclose(result("x").VALUE, similarities(VALUES), 1e-5)
    found = hpcgen.similarity(FRAME.T, metric="ps", samples_in="rows", ignore="s6", device="cpu")
    np.testing.assert_allclose(found.table.VALUE, similarities(VALUES[:, :6]), 1e-5)
    assert "--codes" in refusal(*PS, "--matrix", "m.npy", "--codes", "A,H,B", status=2)
    comet = "--comet", "m.npy", "--shape", "5,7"
    assert "--samples-in" in refusal(*PS, *comet, "--samples-in", "rows", status=2)


def test_a_missing_value_is_left_out_as_its_message_says(tmp_path):
    frame = FRAME.copy()
    frame.loc["g4", "s6"] = np.nan
    frame.to_csv("m.csv")
    message = refusal(*PS, "--matrix", "m.csv")
    assert "row, add --ignore g4." in message
    assert "column, add --ignore s6." in message
    run(*PS, "--matrix", "m.csv", "--ignore", "g4")
    np.testing.assert_allclose(result("x").VALUE, similarities(VALUES[:4]), 1e-5)

    np.save("m.npy", frame.to_numpy())
    assert "list 4 in a file for --exclude" in refusal(*PS[:-1], "y", "--matrix", "m.npy")
    (tmp_path / "list").write_text("4\n")
    run(*PS[:-1], "y", "--matrix", "m.npy", "--exclude", "list")
    np.testing.assert_allclose(result("y").VALUE, similarities(VALUES[:4]), 1e-5)


def test_a_missing_call_is_left_out_as_its_message_says():
    copies, status = random_study(5, 30, seed=0, maf=(0.3, 0.5))
    copies[4, 0] = -1
    write_fileset("study", copies, status)
    assert "--geno 0" in refusal(*PS, "--bfile", "study")
    run(*PS, "--bfile", "study", "--geno", 0)
    np.testing.assert_allclose(result("x").VALUE, similarities(copies[:4].astype(int)), 1e-5)
