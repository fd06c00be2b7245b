"""The similarity command's results for each kind of input, and what it refuses."""

import h5py
import networkx as nx
import numpy as np
import pandas as pd
import pytest

from tests.methods.similarities import coefficients, proportional
from tests.support import (
    ending,
    random_study,
    refusal,
    result,
    run,
    same_bytes,
    summary,
    write_fileset,
)


def write_table(path, values):
    names = [f"g{i}" for i in range(len(values))]
    table = pd.DataFrame(
        values, pd.Index(names, name="gene"), [f"s{i}" for i in range(values.shape[1])]
    )
    table.to_csv(path, na_rep="NA")
    return path


def test_a_planted_group_is_a_component_of_the_network(tmp_path):
    run("simulate", "matrix", "--vectors", 300, "--planted", 4, "--out", tmp_path / "m")
    search = "similarity", "--h5", tmp_path / "m.h5", "--metric", "ps", "--out", tmp_path / "x"
    run(*search, "--threshold", 0.8)
    graph = nx.from_pandas_edgelist(result(tmp_path / "x"), "ID1", "ID2", "VALUE")
    assert list(nx.connected_components(graph)) == [set(summary(tmp_path / "m")["planted"])]
    run(*search, "--way", 3, "--top", 4)
    assert set(result(tmp_path / "x").iloc[:, :3].to_numpy().ravel()) == set(graph)


def test_simulating_spares_real_data(tmp_path):
    run("convert", "--matrix", write_table(tmp_path / "t.csv", np.eye(3)), "--out", tmp_path / "m")
    assert "not simulated" in refusal("simulate", "matrix", "--out", tmp_path / "m", status=2)


def test_every_kind_of_matrix_gives_the_same(tmp_path):
    values = np.random.default_rng(0).integers(0, 99, (40, 17))
    np.savetxt(tmp_path / "a.txt", values)
    np.save(tmp_path / "b.npy", np.asfortranarray(values))
    np.save(tmp_path / "c.npy", values.astype(">i2"))
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file["x/y"] = values
    values.astype("f4").tofile(tmp_path / "e.bin")
    inputs = [("--matrix", path) for path in sorted(tmp_path.glob("[a-d].*"))]
    for i, given in enumerate([*inputs, ("--comet", tmp_path / "e.bin", "--shape", "40,17")]):
        run("similarity", *given, "--metric", "ps", "--out", tmp_path / f"x{i}")
        assert same_bytes(tmp_path / f"x{i}", tmp_path / "x0")
    i, j, value = result(tmp_path / "x0").iloc[0]
    assert value == pytest.approx(proportional(values[int(i)], values[int(j)]))
    assert not list(tmp_path.glob("*.parts"))


def test_filters_and_cccs_options(tmp_path):
    copies, status = random_study(9, 50, seed=0, missing=0.1)
    study, options = (
        write_fileset(tmp_path / "s", copies, status),
        ("--multiplier", 2, "--parameter", 0.5),
    )
    (tmp_path / "keep").write_text("".join(f"f{i} s{i}\n" for i in range(3, 40)))
    (tmp_path / "out").write_text("v0\n")
    filters = "--keep", tmp_path / "keep", "--exclude", tmp_path / "out", "--geno", 0.9
    run(
        "similarity",
        "--bfile",
        study,
        "--metric",
        "ccc",
        *filters,
        *options,
        "--out",
        tmp_path / "x",
    )
    found = result(tmp_path / "x")
    assert len(found) == 4 * 28
    for first, second, a, b, value in found.itertuples(index=False):
        vectors = copies[[int(first[1:]), int(second[1:])], 3:40]
        expected = coefficients(*vectors, multiplier=2, parameter=0.5)[2 * (a == "A") + (b == "A")]
        assert value == pytest.approx(expected, abs=1e-13)


def test_duo_cuts_by_quantile(tmp_path):
    values = np.random.default_rng(0).normal(size=(12, 41))
    low, high = np.quantile(values, [0.25, 0.75], axis=1, keepdims=True)
    cut = np.select([values <= low, values >= high], [0, 1], np.nan)
    search = "similarity", "--metric", "duo", "--matrix"
    run(
        *search,
        write_table(tmp_path / "a.csv", values),
        "--quantile",
        0.25,
        "--out",
        tmp_path / "x",
    )
    run(*search, write_table(tmp_path / "b.csv", cut), "--out", tmp_path / "y")
    assert same_bytes(tmp_path / "x", tmp_path / "y")
    first, second, a, b, value = result(tmp_path / "x").iloc[0]
    vectors = np.nan_to_num(cut[[int(first[1:]), int(second[1:])]], nan=-1)
    assert value == pytest.approx(
        coefficients(*vectors, most=1, multiplier=4)[2 * (a == "H") + (b == "H")]
    )


@pytest.mark.parametrize(
    ("metric", "value", "words"),
    [
        ("ps", -1, "column 4 ('s3'): -1 is not allowed"),
        ("ps", np.nan, "column 4 ('s3'): the value is missing"),
        ("ps", 1e39, "--precision double"),
        ("ccc", 0.5, "column 4 ('s3'): 0.5 is not allowed"),
        ("duo", 2, "--quantile"),
    ],
)
def test_a_bad_value_is_named(tmp_path, metric, value, words):
    values = np.ones((5, 6))
    values[2, 3] = value
    search = "similarity", "--metric", metric, "--matrix", write_table(tmp_path / "t.csv", values)
    message = refusal(*search, "--out", tmp_path / "x", ranks=1 + (metric == "ccc"))
    assert "t.csv, row 3 ('g2')" in message
    assert words in message
    assert sorted(path.name for path in tmp_path.iterdir()) == ["t.csv", "x.log"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--metric ps --multiplier 2", "does not apply"),
        ("--metric ps --threshold 1,1,1,1", "takes one"),
        ("--metric ccc --way 3 --threshold 1,1,1,1", "LLL,LLH"),
        ("--metric ccc --threshold 1,1,1,-1", "all at least 0"),
        ("--metric ccc --threshold nan", "not a number"),
        ("--metric ccc --grid 2,1,1", "is for 2 ranks"),
        ("--metric ccc --phase 3/2", "1/2 to 2/2"),
        ("--metric ccc --phase 0/2", "from 1"),
        ("--metric ccc --shape 3,4", "go together"),
        ("--metric duo", "not genotypes"),
    ],
)
def test_bad_usage(small, options, words):
    search = "similarity", "--bfile", small, *options.split(), "--out", small.with_name("x")
    assert words in refusal(*search, status=2)


def test_a_wrong_shape(small):
    given = "--comet", ending(small, ".bed"), "--shape", "12,101", "--metric", "ccc"
    assert "315 bytes, but 12 vectors" in refusal(
        "similarity", *given, "--out", small.with_name("x")
    )


SMALL_DISK = """
import shutil, types
from hpcgen.cli.main import main
shutil.disk_usage = lambda folder: types.SimpleNamespace(free=2**20)
main()
"""


@pytest.mark.slow
def test_too_much_output_is_refused_with_a_threshold_that_fits(tmp_path):
    np.save(tmp_path / "m.npy", np.random.default_rng(0).random((2000, 30)))
    search = "similarity", "--matrix", tmp_path / "m.npy", "--metric", "ps", "--out", tmp_path / "x"
    assert "1,999,000 rows" in run(*search, "--threshold", 0, "--dry-run").stdout
    message = refusal(*search, "--threshold", 0, program=("-c", SMALL_DISK))
    threshold = message.partition("--threshold ")[2].partition(". ")[0]
    run(*search, "--threshold", threshold, program=("-c", SMALL_DISK))
    assert 2**16 < ending(tmp_path / "x", ".tsv").stat().st_size < 2**19
