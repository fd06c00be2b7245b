"""The kinship files of KMC, PLINK and GEMMA; and those programs reading ours."""

import hashlib
import shutil
import subprocess

import h5py
import numpy as np
import pandas as pd
import pytest

from hpcgen.data.options import KINDS
from tests.kernels.cuda.launching import on_gpu
from tests.support import SHARED, ending, needs_shared, random_study, run, write_fileset

DATA, EXPECTED = SHARED / "kinship" / "data", SHARED / "kinship" / "expected"
ALL = "--kinds", ",".join(KINDS), "--estimator", "kmc"


def kinship(out, *options, **launch):
    run("kinship", *options, "--out", out, **launch)
    with h5py.File(ending(out, ".h5")) as file:
        return {kind: dataset[:] for kind, dataset in file["kinship"].items()}


def text_values(path):
    lines = pd.read_csv(path, header=None, sep="|", dtype=str)[0]
    return np.array(" ".join(lines).split(), float)


@needs_shared
def test_kmcs_own_files(tmp_path):
    given = "--matrix", DATA / "tiny/Z.csv", "--dominance-matrix", DATA / "tiny/W.csv", *ALL
    found, raw = kinship(tmp_path / "x", *given), kinship(tmp_path / "y", *given, "--raw")
    sums = pd.read_csv(EXPECTED / "tiny/raw_sums.tsv", sep="\t")
    for kind in KINDS:
        np.testing.assert_allclose(found[kind], np.loadtxt(EXPECTED / f"tiny/K{kind}.txt"), 5e-6)
        np.testing.assert_array_equal(raw[kind][sums["i"], sums["j"]], sums[kind], strict=True)


@needs_shared
@pytest.mark.parametrize("study", ["mice", "mice_miss"])
def test_raw_sums(tmp_path, study):
    found = kinship(tmp_path / "x", "--bfile", DATA / "mice" / study, *ALL, "--raw")
    expected = pd.read_csv(EXPECTED / f"mice/{study}.raw_sums.tsv", sep="\t", index_col=0)
    digests = {kind: hashlib.sha256(matrix.tobytes()).hexdigest() for kind, matrix in found.items()}
    assert digests == expected["sha256_int64le_square"].to_dict()


@needs_shared
@pytest.mark.parametrize(
    ("name", "estimator", "layout", "suffix", "tolerance"),
    [
        *(
            (f"{study}.{name}", *rest)
            for study in ("mice", "mice_miss")
            for name, *rest in [
                ("plink2.rel.bin", "gcta", "plink", ".rel", 2e-6),
                ("plink2.grm.bin", "gcta", "gcta", ".grm.bin", 2e-6),
                ("plink2.king.bin", "king", "plink", ".king.bin", 3e-8),
                ("plink19_flat.mibs.bin", "ibs", "plink", ".mibs", 6e-8),
                ("gemma.cXX.txt.gz", "gemma", "gemma", ".cXX.txt", 2e-6),
                ("gemma.sXX.txt.gz", "gemma-standardized", "gemma", ".sXX.txt", 2e-6),
            ]
        ),
        ("mice_miss.plink19.rel.gz", "gcta", "plink", ".rel", 7e-6),
        ("mice_miss.plink2_meanimpute.rel.bin", "gcta-meanimpute", "gcta", ".grm.bin", 2e-6),
        ("mice_miss.plink19_ibc3.grm.bin", "gcta-ibc3", "gcta", ".grm.bin", 2e-6),
        ("mice_miss.plink19_weighted.mibs.gz", "ibs-weighted", "plink", ".mibs", 1e-6),
    ],
)
def test_files(tmp_path, name, estimator, layout, suffix, tolerance):
    study, peer_path, out = name.partition(".")[0], EXPECTED / "mice" / name, tmp_path / "x"
    options = "--estimator", estimator, "--format", layout, "--out", out
    run("kinship", "--bfile", DATA / "mice" / study, *options)
    ours, kind = ending(out, suffix), "<f8" if name.endswith("plink2.rel.bin") else "<f4"
    found = np.fromfile(ours, "<f4") if suffix.endswith("bin") else text_values(ours)
    expected = np.fromfile(peer_path, kind) if name.endswith("bin") else text_values(peer_path)
    if name.endswith("mibs.bin"):  # which has no diagonal
        found = found[np.not_equal(*np.tril_indices(200))]
    np.testing.assert_allclose(found, expected, 0, tolerance)
    for other in (".grm.N.bin", ".grm.id") if name.endswith("plink2.grm.bin") else ():
        assert (
            ending(out, other).read_bytes()
            == peer_path.with_name(f"{study}.plink2{other}").read_bytes()
        )


@needs_shared
@pytest.mark.parametrize("study", ["mice", "mice_miss"])
def test_the_breeders_estimators(tmp_path, study):
    expected = pd.read_csv(EXPECTED / f"mice/{study}.breeding.tsv", sep="\t")
    for column, estimator, kind in (
        ("vanraden",) * 2 + ("a",),
        ("vitezica", "vanraden", "d"),
        ("su", "su", "d"),
    ):
        options = "--bfile", DATA / "mice" / study, "--estimator", estimator, "--kinds", kind
        found = kinship(tmp_path / "x", *options)[kind][expected["i"], expected["j"]]
        np.testing.assert_allclose(found, expected[column], 0, 2e-6)


@needs_shared
def test_kings_table_of_relatives(tmp_path):
    found = kinship(tmp_path / "x", "--bfile", DATA / "mice/mice_miss", "--estimator", "king")["a"]
    expected = pd.read_csv(EXPECTED / "mice/mice_miss.plink2.kin0", sep="\t")
    with h5py.File(tmp_path / "x.h5") as file:
        names = pd.Index(file["samples/iid"].asstr()[:])
        pairs = names.get_indexer(expected["IID1"]), names.get_indexer(expected["IID2"])
        np.testing.assert_array_equal(file["n_called"][:][pairs], expected["NSNP"])
    np.testing.assert_allclose(found[pairs], expected["KINSHIP"], 0, 1e-6)
    assert np.count_nonzero(np.tril(found, -1) >= 0.15) == len(expected)


@pytest.mark.slow
def test_a_gpu_gives_the_same(tmp_path, gpu_kind):
    study = write_fileset(tmp_path / "s", *random_study(300, 70, seed=0, missing=0.05))
    for options, tolerance in (ALL, 0), (("--estimator", "king"), 0), ((), 2e-6):
        found = kinship(
            tmp_path / "x", "--bfile", study, *options, "--device", "cuda", **on_gpu(gpu_kind)
        )
        for kind, expected in kinship(tmp_path / "y", "--bfile", study, *options).items():
            np.testing.assert_allclose(found[kind], expected, 0, tolerance)


@pytest.fixture
def family(tmp_path):
    """Samples 1 and 90 are twins."""
    copies, status = random_study(900, 100, seed=0, missing=0.01)
    copies[:, 90] = copies[:, 1]
    return write_fileset(tmp_path / "s", copies, status)


def peer(folder, command):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"needs Debian's {command.split()[0]}")
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


def test_plink_reads_ours(tmp_path, family):
    run("kinship", "--bfile", family, "--format", "gcta", "--out", tmp_path / "x")
    peer(tmp_path, "plink1.9 --grm-bin x --rel-cutoff 0.5 --out one")
    kept = set((tmp_path / "one.grm.id").read_text().split())
    assert (len(kept), len(kept & {"s1", "s90"})) == (2 * 99, 1)
    run(
        "kinship",
        "--bfile",
        family,
        "--estimator",
        "king",
        "--format",
        "plink",
        "--out",
        tmp_path / "x",
    )
    peer(tmp_path, "plink2 --bfile s --king-cutoff x 0.3 --out two")
    assert (tmp_path / "two.king.cutoff.out.id").read_text().split()[3:] in (["s1"], ["s90"])


def test_plink_2_reads_king_for_samples_with_no_family(tmp_path, family):
    peer(tmp_path, "plink2 --bfile s --export vcf id-paste=iid --out s")
    run(
        "kinship",
        "--vcf",
        "s.vcf",
        "--estimator",
        "king",
        "--format",
        "plink",
        "--out",
        "x",
        cwd=tmp_path,
    )
    peer(tmp_path, "plink2 --vcf s.vcf --king-cutoff x 0.3 --out two")
    assert (tmp_path / "two.king.cutoff.out.id").read_text().split()[1:] in (["s1"], ["s90"])


def test_weighted_ibs_with_markers_that_have_one_allele_or_no_call(tmp_path):
    copies, status = random_study(200, 30, seed=0, missing=0.05)
    copies[0], copies[1] = np.minimum(copies[0], 0), -1
    study = write_fileset(tmp_path / "s", copies, status)
    peer(tmp_path, "plink1.9 --bfile s --distance ibs square --out p")
    found = kinship(tmp_path / "x", "--bfile", study, "--estimator", "ibs-weighted")["a"]
    np.testing.assert_allclose(found, np.loadtxt(tmp_path / "p.mibs"), 0, 2e-6)


def test_gemma_reads_ours(tmp_path, family):
    run(
        "kinship",
        "--bfile",
        family,
        "--estimator",
        "gemma",
        "--format",
        "gemma",
        "--out",
        tmp_path / "x",
    )
    peer(tmp_path, "gemma -bfile s -miss 1 -maf 0 -gk 1 -outdir . -o own")
    for name in ("x", "own"):
        peer(tmp_path, f"gemma -bfile s -k {name}.cXX.txt -lmm 1 -outdir . -o {name}")
    ours, gemma_table = (
        pd.read_csv(tmp_path / f"{name}.assoc.txt", sep="\t") for name in ("x", "own")
    )
    np.testing.assert_allclose(ours["p_wald"], gemma_table["p_wald"], 1e-4)
