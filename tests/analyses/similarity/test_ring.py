"""hpcgen similarity under mpiexec, stopped, in phases and in little memory."""

import socket

import numpy as np
import pandas as pd
import pytest

from tests.kernels.cuda.launching import needs_compiler, on_gpu
from tests.methods.similarities import related_vectors
from tests.support import (
    ending,
    exhaustive,
    refusal,
    result,
    run,
    same_bytes,
    slow,
    summary,
    write_fileset,
)


@pytest.fixture(scope="module")
def searches(tmp_path_factory):
    """The options of each, and its result on one rank."""
    folder = tmp_path_factory.mktemp("ring")
    np.save(folder / "values.npy", related_vectors("float64", 300, 90, seed=1))
    copies = related_vectors(0, 300, 900, seed=2)
    copies[200:] = related_vectors(0.05, 100, 900, seed=3)
    write_fileset(folder / "calls", copies, np.ones(900, int))
    values, calls = ("--matrix", folder / "values.npy"), ("--bfile", folder / "calls")
    options = {
        "ps2": (*values, "--metric", "ps", "--threshold", 0.5, "--precision", "double"),
        "ps3": (*values, "--metric", "ps", "--way", 3, "--threshold", 0.93),
        "ccc2": (*calls, "--metric", "ccc", "--top", 5000, "--histogram"),
        "ccc3": (*calls, "--metric", "ccc", "--way", 3, "--top", 20_000, "--threshold", 0.35),
    }
    for name, arguments in options.items():
        run("similarity", *arguments, "--threads", 1, "--out", folder / name)
        assert len(result(folder / name)) > 500, name
    return {
        name: (("similarity", *arguments), folder / name) for name, arguments in options.items()
    }


def same_histogram(prefix, other):
    path, other_path = (ending(name, ".histogram.tsv") for name in (prefix, other))
    return (
        path.read_bytes() == other_path.read_bytes() if other_path.exists() else not path.exists()
    )


@pytest.mark.parametrize(
    ("name", "grid"),
    [
        *(("ps2", grid) for grid in ("2,1,1", "3,1,2")),
        ("ps3", "3,1,1"),
        slow("ps3", "6,1,1"),
        *(("ccc2", grid) for grid in ("5,1,1", "1,3,1", "3,2,1")),
        *(("ccc3", grid) for grid in ("2,2,1", "1,1,3")),
        *(slow("ccc3", grid) for grid in ("1,2,3", 5)),
    ],
)
@pytest.mark.slow
def test_every_grid_gives_the_same_bytes(searches, tmp_path, name, grid):
    (search, plain), is_given = searches[name], isinstance(grid, str)
    ranks = np.prod(list(map(int, grid.split(",")))) if is_given else grid
    grid_option = ("--grid", grid) if is_given else ()
    options = *grid_option, "--threads", 1 + ranks % 2
    run(*search, *options, "--out", tmp_path / "x", ranks=ranks)
    assert same_bytes(tmp_path / "x", plain)
    assert same_histogram(tmp_path / "x", plain)
    assert summary(tmp_path / "x")["n_tests"] == summary(plain)["n_tests"]


@pytest.mark.parametrize(("name", "tolerance"), [("ps2", 1e-13), ("ps3", 2e-6)])
@pytest.mark.one_in(2)
def test_split_fields_change_only_the_rounding_of_ps(searches, tmp_path, name, tolerance):
    search, plain = searches[name]
    run(*search, "--grid", "2,2,1", "--out", tmp_path / "x", ranks=4)
    found, expected = (
        result(p).set_index(["ID1", "ID2", "ID3"][: int(name[2])]) for p in (tmp_path / "x", plain)
    )
    both = pd.concat([found, expected], axis=1).fillna(search[search.index("--threshold") + 1])
    np.testing.assert_allclose(*both.to_numpy().T, 0, tolerance)


@needs_compiler
@pytest.mark.slow
def test_gpus_on_a_ring_with_split_fields(searches, tmp_path):
    search, plain = searches["ccc2"]
    run(*search, "--grid", "2,2,1", "--out", tmp_path / "x", ranks=4, **on_gpu(n_gpus=3))
    assert summary(tmp_path / "x")["device"] == "cpu+cuda"
    assert same_bytes(tmp_path / "x", plain)


def test_pruning_changes_nothing(searches, tmp_path):
    for name in ("ps3", "ccc3"):
        search, plain = searches[name]
        run(*search, "--no-prune", "--out", tmp_path / name)
        assert same_bytes(tmp_path / name, plain)
        assert summary(plain)["pruned_share"] > summary(tmp_path / name)["pruned_share"] == 0


SLOWLY = """
import time
from hpcgen.cli.main import main
from hpcgen.errors import HpcgenError
from hpcgen.methods.similarity.search import TupleSearch
run = TupleSearch.run_on_blocks
def slowly(self, task, *rest):
    time.sleep(0.05)
    if {}:
        raise HpcgenError("It broke.")
    return run(self, task, *rest)
TupleSearch.run_on_blocks = slowly
main()
"""


@pytest.mark.parametrize("name", ["ccc2", slow("ccc3")])
@pytest.mark.mpi
def test_a_stopped_run_resumes_on_other_grids(searches, tmp_path, name):
    (search, plain), slowly = searches[name], ("-c", SLOWLY.format(False))
    search += "--threads", 1, "--out", tmp_path / "x"
    for ranks, grid in (3, "3,1,1"), (4, "1,2,2"), (1, "1,1,1"):
        stopped = run(
            *search, "--grid", grid, "--time-limit", 0, ranks=ranks, status=75, program=slowly
        )
        assert "Run the same command again" in stopped.stderr
    assert "Resuming" in run(*search, "--grid", "2,1,2", ranks=4).stdout
    assert same_bytes(tmp_path / "x", plain)
    assert same_histogram(tmp_path / "x", plain)


@pytest.mark.mpi
def test_one_ranks_failure_ends_all_in_good_order(searches, tmp_path):
    search, plain = searches["ccc2"]
    search += "--grid", "2,2,1", "--threads", 1, "--out", tmp_path / "x"
    broken = "-c", SLOWLY.format("task == 41 and self.packing.part == 1")
    message = refusal(*search, ranks=4, program=broken)
    assert message == f"Error: From rank 3 on {socket.gethostname()}: It broke."
    assert "Resuming" in run(*search, ranks=4).stdout
    assert same_bytes(tmp_path / "x", plain)
    assert same_histogram(tmp_path / "x", plain)


@pytest.mark.parametrize("name", ["ccc2", "ps3"])
def test_gathered_phases_are_the_whole(searches, tmp_path, name):
    search, plain = searches[name]
    for phase in (1, 2, 3):
        run(*search, "--phase", f"{phase}/3", "--out", tmp_path / f"p.{phase}", ranks=phase)
    run("gather", *sorted(tmp_path.glob("p.*"), reverse=True), "--out", tmp_path / "x")
    assert same_bytes(tmp_path / "x", plain)
    assert same_histogram(tmp_path / "x", plain)
    for key in ("n_tests", "n_results", "n_vectors"):
        assert summary(tmp_path / "x")[key] == summary(plain)[key]


def test_gather_refuses_what_is_not_the_whole_job(searches, tmp_path):
    search, _ = searches["ps2"]
    for out, options in {
        "a": ("1/2",),
        "b": ("2/2",),
        "c": ("2/2", "--top", 5),
        "d": ("2/2",),
    }.items():
        run(*search, "--phase", *options, "--out", tmp_path / out)
    (tmp_path / "d.tsv").write_text("ID1\tID2\tVALUE\n")

    def complaint(names, out="x", status=1):
        return refusal("gather", *names, "--out", out, cwd=tmp_path, status=status)

    assert "Missing 1 phase of 2: 2." in complaint("a")
    assert "differ in: --top" in complaint("ac")
    assert "both phase 2" in complaint("abd")
    assert "d.tsv is not as its phase wrote it" in complaint("ad")
    assert "no e.phase.h5" in complaint("ae")
    assert "overwrite" in complaint("ab", out="a", status=2)
    assert not (tmp_path / "x.tsv").exists()


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [exhaustive(1), 3])
def test_an_input_several_times_the_memory(tmp_path, ranks):
    values = np.random.default_rng(0).random((4000, 16_000), np.float32)  # 244 MiB
    values[1800] = values[5]
    np.save(tmp_path / "big.npy", values)
    np.save(tmp_path / "tiny.npy", values[:20, :20])
    search = "similarity", "--metric", "ps", "--threads", 1, "--out", tmp_path / "x", "--matrix"
    for _ in range(2):  # the first may compile
        run(*search, tmp_path / "tiny.npy", ranks=ranks, env={})
    interpreter = summary(tmp_path / "x")["peak_memory"]
    least = int(
        refusal(*search, tmp_path / "big.npy", "--memory", 9, status=2)
        .partition("--memory ")[2]
        .partition("M")[0]
    )
    assert least < 60
    memory = least if ranks == 1 else 80
    run(*search, tmp_path / "big.npy", "--memory", memory, ranks=ranks, env={})
    assert summary(tmp_path / "x")["peak_memory"] - interpreter < memory * 2**20
    assert summary(tmp_path / "x")["n_tests"] == 4000 * 3999 // 2
    assert result(tmp_path / "x").iloc[0].tolist() == pytest.approx([5, 1800, 1])
