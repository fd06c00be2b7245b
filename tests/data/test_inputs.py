"""Formats, filters and conversion, through whole commands."""

import gzip
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.io import writers
from tests.io.reading import read_all
from tests.io.writers import Study
from tests.support import (
    BIN,
    SHARED,
    command,
    ending,
    needs_shared,
    random_study,
    refusal,
    result,
    run,
    same_bytes,
    slow,
    summary,
    write_fileset,
)

GEMMA = Path("/usr/share/doc/gemma/example")


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize("checker", ["inputs/check_cases.py", "layouts/check_layouts.py"])
def test_the_shared_cases(checker):
    if "layouts" in checker and not shutil.which("plink2"):
        pytest.skip("one case needs plink2")
    env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    check = [sys.executable, SHARED / checker]
    done = subprocess.run(check, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[:-1]) == (0, [])


@pytest.fixture
def study(tmp_path):
    study = Study.random(600, 60, seed=1, missing=0.02)
    rows = [["IID", "CC", "QT"], *zip(study.iids, study.status, np.sin(range(60)), strict=True)]
    writers.write_text(tmp_path / "pheno", rows, None)
    return study


@pytest.mark.parametrize("trait", ["CC", slow("QT")])
def test_every_format_and_launch_gives_the_same_result(study, tmp_path, trait):
    options = "--pheno", "pheno", "--pheno-name", trait, "--top", 200
    for ranks, write in enumerate(
        [writers.bed, writers.bcf, writers.pgen, writers.bed_by_sample], 1
    ):
        option, path = write(study, tmp_path / "in", None)
        run("epistasis", f"--{option}", path, *options, "--out", ranks, ranks=ranks, cwd=tmp_path)
        assert same_bytes(tmp_path / str(ranks), tmp_path / "1")
        assert not list(tmp_path.glob("*.parts"))
    assert summary(tmp_path / "1")["test"] == {"CC": "logistic", "QT": "linear"}[trait]
    assert result(tmp_path / "1")["P"].is_monotonic_increasing


def test_a_file_is_converted_once_for_all_ranks_and_resumes(study, tmp_path):
    _, path = writers.vcf(study, tmp_path / "in", None)
    search = "epistasis", "--vcf", path, "--pheno", tmp_path / "pheno", "--threads", 1, "--top", 9
    before = set(tmp_path.iterdir())
    run(*search, "--dry-run", "--out", tmp_path / "x", ranks=2)
    assert "no column" in refusal(*search, "--pheno-name", "Z", "--out", tmp_path / "x")
    assert set(tmp_path.iterdir()) - before == {tmp_path / "x.log"}

    stopped = run(*search, "--time-limit", 0, "--out", tmp_path / "x", status=75)
    assert stopped.stdout.count("Converting") == 1
    resumed = run(*search, "--out", tmp_path / "x", ranks=3).stdout
    assert "Converting" not in resumed
    assert "Resuming" in resumed
    assert not (tmp_path / "x.parts").exists()

    run(*search, "--time-limit", 0, "--out", tmp_path / "y", status=75)
    path.write_text(path.read_text().replace("0/1", "1/1", 1))
    assert "differs in: the genotypes" in refusal(*search, "--out", tmp_path / "y")


def test_a_vcf_may_come_through_a_pipe(study, tmp_path):
    _, path = writers.vcf(study, tmp_path / "in", None)
    run("convert", "--vcf", "/dev/stdin", "--out", tmp_path / "x", input=path.read_text())
    np.testing.assert_array_equal(read_all("h5", tmp_path / "x.h5")[2], study.copies)


@pytest.fixture
def untidy(tmp_path):
    """A fileset on which every filter bites, and those filters."""
    copies, status = random_study(250, 200, seed=5, missing=0.04, maf=(0.01, 0.5))
    copies[::9][copies[::9] == 1] = 0
    copies[::2, :12] = -1
    write_fileset(tmp_path / "in", copies, status)
    lists = {
        "keep": [f"f{i} s{i}" for i in range(190)],
        "remove": [f"f{i} s{i}" for i in range(5, 30)],
        "extract": [f"v{i}" for i in range(10, 250)],
        "exclude": [f"v{i}" for i in range(0, 250, 7)],
    }
    for name, lines in lists.items():
        (tmp_path / name).write_text("\n".join(lines))
    filters = [word for name in lists for word in (f"--{name}", name)]
    limits = "--chr 1,3 --mind 0.2 --geno 0.05 --hwe 0.001 --maf 0.05"
    return copies, filters + limits.split()


def test_filters_drop_what_they_say(untidy, tmp_path):
    copies, filters = untidy
    log = run(
        "epistasis", "--bfile", "in", *filters, "--p-max", 1, "--out", "x", ranks=2, cwd=tmp_path
    )
    variants = np.array([i for i in range(10, 250) if i % 7 and i // 100 != 1])
    calls = copies[variants][:, [*range(5), *range(30, 190)]]
    calls = calls[:, (calls < 0).mean(axis=0) <= 0.2]
    complete = (calls < 0).mean(axis=1) <= 0.05
    frequency = np.ma.masked_less(calls, 0).mean(axis=1) / 2
    common = np.minimum(frequency, 1 - frequency) >= 0.05
    # Those with no heterozygote fail the exact test, unless they are rare, and so go anyway.
    expected = variants[complete & common & (calls == 1).any(axis=1)]

    table, facts = result(tmp_path / "x"), summary(tmp_path / "x")
    assert {*table["ID1"], *table["ID2"]} == {f"v{i}" for i in expected}
    assert facts["n_samples_dropped"] == {"keep": 10, "remove": 25, "mind": 5, "no_trait": 0}
    assert facts["n_variants"] + sum(facts["n_variants_dropped"].values()) == 250
    assert f"{np.count_nonzero(~complete)} variants dropped by --geno 0.05" in log.stdout

    run("convert", "--bfile", "in", *filters, "--out", "sifted", cwd=tmp_path)
    run("epistasis", "--h5", "sifted.h5", "--p-max", 1, "--out", "y", cwd=tmp_path)
    assert same_bytes(tmp_path / "x", tmp_path / "y")


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="needs Debian's plink1.9")
def test_filters_agree_with_plink(untidy, tmp_path):
    filters = [word.replace("0.001", "0.2") for word in untidy[1]]
    run("convert", "--bfile", "in", *filters, "--out", "ours", cwd=tmp_path)
    filters.insert(filters.index("--maf"), "include-nonctrl")
    plink = ["plink1.9", "--bfile", "in", *filters, "--keep-allele-order", "--make-bed"]
    subprocess.run(plink, cwd=tmp_path, check=True, capture_output=True)
    ours, from_plink = read_all("h5", tmp_path / "ours.h5"), read_all("bfile", tmp_path / "plink")
    assert ours[1].id.tolist() == from_plink[1].id.tolist()
    np.testing.assert_array_equal(ours[2], from_plink[2])


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--maf 0.5", 1, "No variant .* dropped by --maf 0.5"),
        ("--chr 9", 1, "whose first is 1"),
        ("--mind 0 --geno 0 --keep cases", 1, "only one class among the"),
        ("--extract cases", 1, "No ID in cases matches"),
        ("--trait quantitative --test logistic", 1, "needs cases and controls"),
        ("--maf 0.6", 2, "--maf"),
        ("--extract x.tsv", 2, "overwrite the input"),
    ],
)
def test_filters_that_leave_nothing_to_test(small, options, status, message):
    fam = ending(small, ".fam").read_text().splitlines()
    small.with_name("cases").write_text("\n".join(line for line in fam if line.endswith("2")))
    small.with_name("x.tsv").touch()
    search = "epistasis", "--bfile", small, *options.split(), "--out", "x"
    assert re.search(message, refusal(*search, status=status, cwd=small.parent))


def test_x_y_and_duplicates_are_noted(small):
    bim = ending(small, ".bim")
    bim.write_text(bim.read_text().replace("1\tv11", "23\tv11").replace("v3", "v2"))
    search = "epistasis", "--bfile", small, "--out", small.with_name("x")
    done = run(*search, "--autosomes", 22)
    assert "1 variant dropped for being on X or Y" in done.stdout
    assert "share 1 ID, such as 'v2'" in done.stderr
    run(*search)
    assert summary(small.with_name("x"))["n_variants"] == 12


def test_convert_stores_a_trait_and_a_matrix(study, tmp_path):
    writers.matrix(study, tmp_path / "in", None)
    writers.vcf(study, tmp_path / "in", None)
    trait, here = ("--pheno", "pheno", "--pheno-name", "QT"), {"cwd": tmp_path}
    run("convert", "--vcf", "in.vcf", *trait, "--chr", 1, "--out", "calls", **here)
    run("convert", "--matrix", "in.csv", "--out", "matrix", **here)
    assert "whole" in refusal(
        "convert", "--matrix", "in.csv", "--maf", "--out", "m", status=2, **here
    )
    (tmp_path / "ids").write_text("\n".join(f"rs{i}" for i in range(200)))
    run("epistasis", "--h5", "calls.h5", "--top", 20, "--out", "x", **here)
    run(
        "epistasis",
        "--h5",
        "matrix.h5",
        *trait,
        "--extract",
        "ids",
        "--top",
        20,
        "--out",
        "y",
        **here,
    )
    columns = ["ID1", "ID2", "N", "BETA", "P"]
    assert result(tmp_path / "x")[columns].equals(result(tmp_path / "y")[columns])
    assert not list(tmp_path.glob(".*"))


@pytest.mark.skipif(not GEMMA.exists(), reason="needs Debian's gemma-doc")
@pytest.mark.parametrize(("name", "n_variants"), [("mouse_hs1940", 12_226), ("HLC", 358_499)])
@pytest.mark.slow
def test_real_filesets_load_whole(tmp_path, name, n_variants):
    for suffix in (".bed", ".bim", ".fam"):
        packed = (GEMMA / f"{name}{suffix}.gz").read_bytes()
        (tmp_path / f"in{suffix}").write_bytes(gzip.decompress(packed))
    assert not run("convert", "--bfile", "in", "--out", "x", cwd=tmp_path).stderr
    assert summary(tmp_path / "x")["n_variants"] == n_variants
    forecast = run("epistasis", "--h5", "x.h5", "--dry-run", "--out", "y", cwd=tmp_path)
    assert "linear test" in forecast.stdout


def test_convert_remembers_how_to_read_the_trait_and_the_chromosomes(small):
    bim, here = ending(small, ".bim"), {"cwd": small.parent}
    bim.write_text(bim.read_text().replace("1\tv", "23\tv").replace("23\tv11", "38\tv11"))
    small.with_name("y").write_text("".join(f"s{i} {[-9, 0, 1, 2][i % 4]}\n" for i in range(101)))
    trait = "--pheno", "y", "--missing-phenotype", -999
    run("convert", "--bfile", small, *trait, "--chr", 23, "--out", "x", **here)
    run("epistasis", "--h5", "x.h5", "--out", "z", **here)
    facts = summary(small.with_name("z"))
    assert (facts["test"], facts["n_samples"], facts["n_variants"]) == ("linear", 101, 11)


def test_a_pipe_that_is_cut_or_interrupted_leaves_no_result(study, tmp_path):
    data = writers.vcf(study, tmp_path / "in", None)[1].read_bytes()
    convert = command("convert", "--vcf", "/dev/stdin", "--out", tmp_path / "x")
    cut = subprocess.run(convert, input=writers.bgzip(data)[:-28], capture_output=True)
    assert b"end-of-file mark" in cut.stderr
    with subprocess.Popen(convert, stdin=subprocess.PIPE) as process:
        process.stdin.write(data)  # more than a pipe holds, so the command is reading by now
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
    assert process.returncode == 75
    assert not (tmp_path / "x.h5").exists()
