"""Permutations, clumps and phases of hpcgen epistasis."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hpcgen.io import plots
from tests.support import random_study, refusal, result, run, same_bytes, summary, write_fileset


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def search(*options, out="x", **how):
    return run("epistasis", "--bfile", "study", *options, "--out", out, **how)


@pytest.mark.parametrize(
    ("options", "column"),
    [
        ("--test logistic", "LOG10P"),
        ("--test linear --min-cell 2", "LOG10P"),
        ("--order 3", "LOGBF"),
    ],
)
@pytest.mark.slow
def test_each_permutation_is_the_search_of_a_shuffled_trait(tmp_path, options, column):
    copies, status = random_study(30, 200, seed=1, missing=0.02)
    write_fileset("study", copies, status)
    search(*options.split(), "--top", 30, "--permutations", 2, "--seed", 5)
    best = []
    for permutation in range(2):
        write_fileset("study", copies, np.random.default_rng([5, permutation]).permutation(status))
        search(*options.split(), "--top", 1, out="shuffled")
        best.append(result("shuffled")[column][0])
    assert plots.read(tmp_path / "x.plots.h5")["maxima"] == pytest.approx(sorted(best), rel=1e-7)
    expected = [
        (1 + sum(maximum >= score for maximum in best)) / 3 for score in result("x")[column]
    ]
    assert result("x")["P_FWER"].tolist() == pytest.approx(expected)


@pytest.mark.slow
def test_the_threshold_holds_its_error_rate_and_resumes(tmp_path):
    """Against the best pairs of fresh traits, by the normal equations."""
    copies, random = random_study(25, 300, seed=2, maf=(0.25, 0.5))[0], np.random.default_rng(0)
    copies[1::2] = np.where(random.random((12, 300)) < 0.2, copies[1::2], copies[:-1:2])
    write_fileset("study", copies, random.normal(size=300))
    options = "--top", 5, "--permutations", 999
    search(*options, "--threads", 1)
    traits, best = random.normal(size=(300, 2000)), 0
    for a, b in itertools.combinations(copies, 2):
        along = np.linalg.qr(np.column_stack([np.ones(300), a, b, a * b]))[0].T @ traits
        best = np.maximum(best, 296 * along[3] ** 2 / ((traits**2).sum(0) - (along**2).sum(0)))
    assert 0.03 < np.mean(stats.f.sf(best, 1, 296) < summary("x")["fwer_threshold"]) < 0.07

    for _ in range(2):
        search(*options, "--time-limit", 0, out="y", status=75)
    assert "--seed" in refusal("epistasis", "--bfile", "study", *options, "--seed", 2, "--out", "y")
    search(*options, out="y", ranks=2)
    assert same_bytes("x", "y")
    assert summary("x")["fwer_threshold"] == summary("y")["fwer_threshold"]
    assert not (tmp_path / "y.parts").exists()


@pytest.fixture
def linked():
    """Runs of ten linked variants, 100 bases apart, of which runs 2 and 13 interact."""
    copies, random = random_study(700, 400, seed=3, maf=(0.3, 0.5))[0], np.random.default_rng(1)
    copies = np.where(random.random(copies.shape) < 0.15, copies, copies[::10].repeat(10, axis=0))
    risk = (copies[20] - 1) * (copies[130] - 1) + random.normal(size=400)
    copies[random.random(copies.shape) < 0.02] = -1
    write_fileset("study", copies, 1 + (risk > 0))
    return copies


@pytest.mark.parametrize(("order", "kb", "r2"), [(2, 5000, 0.2), (2, 0.35, 0.5), (3, 1, 0.3)])
def test_clumps_are_those_of_the_plain_rule(linked, order, kb, r2):
    search("--order", order, "--chr", "1,2", "--top", 300, "--clump-kb", kb, "--clump-r2", r2)
    hits = result("x").filter(regex="^ID").map(lambda name: int(name[1:])).to_numpy()
    squares = pd.DataFrame(np.where(linked < 0, np.nan, linked)[:200].T).corr().to_numpy() ** 2

    def matches(a, b):
        return a // 100 == b // 100 and abs(a - b) <= 10 * kb and squares[a, b] >= r2

    sizes = {}
    for row, hit in enumerate(hits):
        ways = list(itertools.permutations(hit))
        joined = (
            earlier
            for earlier in sizes
            if any(all(map(matches, way, hits[earlier])) for way in ways)
        )
        leader = next(joined, row)
        sizes[leader] = sizes.get(leader, 0) + 1
    found = pd.read_csv("x.clumps.tsv", sep="\t")
    assert dict(zip(found["ROW"] - 1, found["N_HITS"], strict=True)) == sizes
    assert found["ID2"].tolist() == result("x")["ID2"][list(sizes)].tolist()
    if kb == 5000:
        assert found.loc[0, ["N_HITS", "START1", "END1", "START2", "END2"]].tolist() == [
            *(100, 2001, 2901, 13001, 13901)
        ]


def test_no_hit_is_no_clump(linked):
    search("--p-max", 1e-200)
    assert pd.read_csv("x.clumps.tsv", sep="\t").empty


@pytest.mark.parametrize(
    "options", ["--top 500", "--order 3 --chr 1,2", "--test linear --df 4 --chr 1 --p-max 0.1"]
)
@pytest.mark.slow
def test_phases_gather_to_the_whole_search(linked, tmp_path, options):
    search(*options.split(), "--clump-top", 400, out="whole")
    for phase in (1, 2, 3):
        search(*options.split(), "--clump-top", 400, "--phase", f"{phase}/3", out=f"p{phase}")
    run("gather", *sorted(tmp_path.glob("p[123].*")), "--out", "x")
    assert same_bytes("x", "whole")
    assert same_bytes("x.clumps", "whole.clumps")
    for key in ("n_tests", "n_skipped", "n_results", "lambda_gc", "n_clumps"):
        assert summary("x")[key] == summary("whole")[key]
