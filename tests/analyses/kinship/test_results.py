"""The kinship command's matrices on any launch, and the input that it refuses."""

import h5py
import numpy as np
import pandas as pd
import pytest

from hpcgen.data.options import KINDS
from tests.methods.kinships import by_loops
from tests.support import ending, random_study, refusal, run, summary, write_fileset

ALL = "--kinds", ",".join(KINDS), "--estimator", "kmc"


def matrices(prefix):
    with h5py.File(ending(prefix, ".h5")) as file:
        return {kind: dataset[:] for kind, dataset in file["kinship"].items()}


def assert_identical(prefix, other):
    np.testing.assert_equal(matrices(prefix), matrices(other))


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    """Three ranges of markers and six tiles; and their six matrices, from one rank."""
    study = tmp_path_factory.mktemp("long") / "s"
    run(
        "simulate",
        "genotypes",
        "--samples",
        150,
        "--variants",
        140_000,
        "--missing",
        0.01,
        "--out",
        study,
    )
    run("kinship", "--bfile", study, *ALL, "--threads", 1, "--out", study.with_name("six"))
    return study


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_any_ranks_and_little_memory_give_the_same(long, tmp_path, ranks):
    run(
        "kinship",
        "--bfile",
        long,
        *ALL,
        "--memory",
        3 * ranks,
        "--out",
        tmp_path / "x",
        ranks=ranks,
    )
    assert_identical(tmp_path / "x", long.with_name("six"))


def test_blas_gives_the_same_bits_on_any_launch(long, tmp_path):
    run("kinship", "--bfile", long, "--threads", 1, "--out", tmp_path / "x")
    many = {"OPENBLAS_NUM_THREADS": "2"}
    run("kinship", "--bfile", long, "--threads", 2, "--out", tmp_path / "y", ranks=2, env=many)
    assert_identical(tmp_path / "x", tmp_path / "y")


def test_a_stopped_run_resumes_and_redoes_a_damaged_part(long, tmp_path):
    job = "kinship", "--bfile", long, *ALL, "--threads", 1, "--out", tmp_path / "x"
    for ranks in (1, 2):
        assert "same command again" in run(*job, "--time-limit", 0, ranks=ranks, status=75).stderr
    assert "differs in: --kinds" in refusal(*job[:3], *job[3 + len(ALL) :], "--kinds", "a,d")
    part = next((tmp_path / "x.parts").glob("*.arrays.h5"))
    stored = bytearray(part.read_bytes())
    stored[len(stored) // 2] ^= 1
    part.write_bytes(stored)
    done = run(*job, ranks=3)
    assert ("Resuming" in done.stdout, "damaged" in done.stderr) == (True, True)
    assert_identical(tmp_path / "x", long.with_name("six"))
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "x.h5",
        "x.json",
        "x.log",
        "x.plots.h5",
    ]


def test_filters_and_chromosomes(tmp_path):
    copies, status = random_study(330, 200, seed=0, missing=0.02)
    study = write_fileset(tmp_path / "s", copies, status)
    bim = ending(study, ".bim")
    bim.write_text(bim.read_text().replace("2\tv1", "X\tv1"))
    (tmp_path / "out").write_text("f1 s1\nf77 s77\n")
    kept = np.delete(np.delete(copies, np.s_[100:200], axis=0), [1, 77], axis=1).astype(int)
    expected = by_loops((kept - 1) * (kept >= 0), 1 * (kept == 1))
    run("convert", "--bfile", study, "--out", study)
    for given in (
        ("--bfile", study),
        ("--h5", ending(study, ".h5")),
        ("--bfile", study, "--geno", 0.9),
    ):
        run("kinship", *given, *ALL, "--raw", "--remove", tmp_path / "out", "--out", tmp_path / "x")
        np.testing.assert_equal(matrices(tmp_path / "x"), expected)
        assert summary(tmp_path / "x")["n_variants_dropped"]["not_autosomal"] == 100
    with h5py.File(tmp_path / "x.h5") as file:
        assert file["samples/iid"].asstr()[:3].tolist() == ["s0", "s2", "s3"]


@pytest.mark.parametrize("last", [1, 0.5], ids=["genotypes", "reals"])
def test_z_and_w_are_used_as_given(tmp_path, last):
    z = np.random.default_rng(0).integers(-1, 2, (5000, 70)).astype(float)
    w = (z == 0) * 1.0
    w[5], z[-1, -1], w[-1, -1] = 0, last, 0
    for name, values in ("z", z), ("w", w):
        np.savetxt(tmp_path / name, values, "%g", ",")
    given = "--matrix", tmp_path / "z", "--dominance-matrix", tmp_path / "w"
    run("kinship", *given, *ALL, "--format", "csv", "--out", tmp_path / "x", ranks=2)
    for kind, sums in by_loops(z, w).items():
        found = pd.read_csv(tmp_path / f"x.{kind}.csv", header=None)
        np.testing.assert_allclose(found, sums / sums.diagonal().mean(), 1e-9, 1e-15)
    assert not (tmp_path / "x.parts").exists()
    np.savetxt(tmp_path / "w", w[1:], "%g", ",")
    assert "but " + str(tmp_path / "w has 4,999 rows") in refusal(
        "kinship", *given, *ALL, "--out", tmp_path / "y"
    )


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda copies: np.where(copies == 1, 2, copies), ("--kinds", "a,ad"), "ad is undefined"),
        (lambda copies: np.where(np.arange(9) == 4, -1, copies), (), "no call for 1 sample ('s4')"),
        (lambda copies: np.where(np.arange(9) == 8, 0, copies), ("--estimator", "king"), "('s8')"),
        (lambda copies: copies[:1], ("--kinds", "aa"), "only one"),
        (lambda copies: copies * 0, (), "varies"),
        (lambda copies: copies * 0 + 1, ("--estimator", "kmc"), "diagonal is 0"),
    ],
)
def test_what_is_undefined_is_refused(tmp_path, change, options, words):
    copies, status = random_study(50, 9, seed=0, maf=(0.4, 0.5))
    study = write_fileset(tmp_path / "s", change(copies), status)
    assert words in refusal("kinship", "--bfile", study, *options, "--out", tmp_path / "x")
    assert [path.name for path in tmp_path.glob("*x*")] == ["x.log"]


def test_named_markers_must_be_in_one_order(tmp_path):
    z = pd.DataFrame([[1, 0, -1], [1, 0, 1]], ["rs1", "rs2"], ["a", "b", "c"])
    z.to_csv(tmp_path / "z")
    (1 - abs(z))[::-1].to_csv(tmp_path / "w")
    given = "--matrix", "z", "--dominance-matrix", "w", "--kinds", "ad", "--out", "x"
    assert "Row 1 is 'rs1' in z, but 'rs2' in w" in refusal("kinship", *given, cwd=tmp_path)


def test_a_pair_with_no_call_in_common_gets_zero_and_a_warning(tmp_path):
    copies, status = random_study(50, 9, seed=0)
    copies[:25, 0] = copies[25:, 1] = -1
    done = run(
        "kinship", "--bfile", write_fileset(tmp_path / "s", copies, status), "--out", tmp_path / "x"
    )
    assert "1 pair of samples" in done.stderr
    assert matrices(tmp_path / "x")["a"][0, 1] == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--estimator gcta --kinds d", "has no kind d"),
        ("--kinds a,b", "not a list"),
        ("--estimator king --raw", "--raw is for"),
        ("--dominance-matrix w", "KMC's W"),
    ],
)
def test_bad_usage(small, options, words):
    assert words in refusal("kinship", "--bfile", small, *options.split(), "--out", small, status=2)


@pytest.mark.slow
def test_a_result_too_large_for_the_disk(tmp_path):
    run("simulate", "genotypes", "--samples", 1_000_000, "--variants", 2, "--out", tmp_path / "s")
    job = "kinship", "--bfile", tmp_path / "s", "--out", tmp_path / "x"
    assert "TiB of disk space" in refusal(*job)
    assert not (tmp_path / "x.parts").exists()


def test_a_dry_run_writes_nothing(small):
    assert (
        "Time:"
        in run("kinship", "--bfile", small, *ALL, "--dry-run", "--out", small.with_name("x")).stdout
    )
    assert not list(small.parent.glob("x*"))


# Version 0.1.0 also counted D for KING.
WITH_D = """
from hpcgen.cli.main import main
from hpcgen.methods.kinship import estimators
estimators.King.recipe = estimators.Ibs.recipe
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize("missing", [0, 0.02])
def test_king_resumes_from_tasks_that_have_a_further_sum(tmp_path, missing):
    study = write_fileset(tmp_path / "study", *random_study(90, 300, seed=0, missing=missing))
    king = "kinship", "--bfile", study, "--estimator", "king", "--format", "csv", "--threads", 1
    run(*king, "--out", tmp_path / "whole")
    run(*king, "--time-limit", 0, "--out", tmp_path / "x", status=75, program=("-c", WITH_D))
    assert "Resuming" in run(*king, "--out", tmp_path / "x").stdout
    (found,), (expected,) = (tmp_path.glob(f"{name}.*csv") for name in ("x", "whole"))
    assert found.read_bytes() == expected.read_bytes()
