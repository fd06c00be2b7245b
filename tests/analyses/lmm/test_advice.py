"""What the messages of hpcgen lmm advise works."""

import re

import numpy as np
import pytest

from tests import relatives
from tests.support import ending, refusal, result, run, summary

pytestmark = pytest.mark.slow

LMM = "lmm", "--bfile", "study", "--out", "x"


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return relatives.write_study(tmp_path, *relatives.families(300, 20, 6, 1, missing=0.3)[:2])


def test_the_advised_memory_is_enough():
    advised = re.search(r"--memory (\d+M)", refusal(*LMM, "--memory", "512K", status=2))
    run("kinship", "--bfile", "study", "--out", "k")
    run(*LMM, "--kinship", "k.h5", "--no-scan", "--memory", advised[1])


def test_the_advised_estimator_is_semidefinite(tmp_path):
    noise = np.random.default_rng(0).normal(size=(120, 120))
    np.savetxt("k.txt", noise + noise.T + np.eye(120))
    (tmp_path / "k.id").write_text("".join(f"s{i}\n" for i in range(120)))
    assert "--estimator vanraden" in refusal(*LMM, "--kinship", "k.txt")
    assert "semidefinite" not in run(*LMM, "--estimator", "vanraden", "--kinds", "a,d,aa").stderr


def test_the_kinship_of_all_variants_is_advised_if_extract_leaves_few(tmp_path):
    (tmp_path / "few").write_text("".join(f"v{i}\n" for i in range(120)))
    chosen = *LMM, "--extract", "few"
    assert "leave out --extract" in run(*chosen).stderr
    run("kinship", "--bfile", "study", "--out", "k")
    assert "chosen" not in run(*chosen, "--kinship", "k.h5").stderr
    assert "chosen" not in run(*LMM, "--chr", "1").stderr
    run(*LMM)
    assert len(result("x")) == 300


def test_a_kinship_of_few_variants_must_be_asked_for(tmp_path):
    relatives.write_study(tmp_path, *relatives.families(60, 20, 6, 1)[:2])
    assert re.search("60 autosomal variants cannot tell.*add --solver dense", refusal(*LMM))
    run(*LMM, "--no-scan")
    run(*LMM, "--solver", "dense")
    assert summary("x")["n_tests"] == 60


def test_loco_needs_two_autosomes(study):
    bim = ending(study, ".bim")
    bim.write_text(re.sub(r"(?m)^[23]\t", "MT\t", bim.read_text()))
    assert "Leave out --loco." in refusal(*LMM, "--loco")
    run("lmm", "--bfile", "study", "--out", "x")
    assert summary("x")["n_tests"] == 300


def test_the_dominance_of_a_given_file_is_left_out_for_inbred_lines(tmp_path):
    random = np.random.default_rng(0)
    copies = np.where(random.random((60, 100)) < 0.005, 1, 2 * random.integers(0, 2, (60, 100)))
    run("kinship", "--bfile", "study", "--kinds", "a,d", "--out", "k")
    relatives.write_study(tmp_path, copies, random.normal(size=100))
    assert "Give --kinds a." in refusal(*LMM, "--kinship", "k.h5")
    run(*LMM, "--kinship", "k.h5", "--kinds", "a")


def test_sets_may_be_ranges(tmp_path):
    (tmp_path / "first").write_text("1 1 101 A\n")
    (tmp_path / "second.bed").write_text("chr2\t10001\t10101\n")
    sets = "--set1", "first", "--set2", "second.bed"
    run("epistasis", "--bfile", "study", *sets, "--p-max", 1, "--nominal", "--out", "x")
    assert sorted(result("x")[["ID1", "ID2"]].values.tolist()) == [["v0", "v101"], ["v1", "v101"]]
