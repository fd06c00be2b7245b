"""Dosages, depths, FILTERs and several ALTs mean the same in a VCF and in a BCF."""

import logging
import re
import shutil
import subprocess

import cyvcf2
import numpy as np
import pytest

from hpcgen.errors import InputError
from hpcgen.io import text
from hpcgen.kernels.parsing import vcf_numbers
from tests.io.reading import read_all
from tests.io.writers import bgzip

FORMATS = {
    "GT": "1,Type=String",
    "DP": "1,Type=Integer",
    "AD": "R,Type=Integer",
    "DS": "A,Type=Float",
    "GP": "G,Type=Float",
    "HDS": "2,Type=Float",
}
both_kinds = pytest.mark.parametrize("kind", ["vcf", "bcf"])
needs_bcftools = pytest.mark.skipif(not shutil.which("bcftools"), reason="bcftools is absent")


@pytest.fixture(autouse=True)
def whole_log(caplog):
    caplog.set_level(logging.INFO, "hpcgen")


def write(path, records, names="a b c d", formats=FORMATS):
    """Write records of ALT, FILTER, FORMAT and calls, as a BCF if the path's name says so."""
    rows = [record.split() for record in records]
    verdicts = {name for row in rows for name in row[1].split(";")} - {".", "PASS"}
    lines = ["##fileformat=VCFv4.2", "##contig=<ID=1>"]
    lines += [f'##FILTER=<ID={name},Description="">' for name in verdicts]
    lines += [f'##FORMAT=<ID={key},Number={kind},Description="">' for key, kind in formats.items()]
    lines.append(f"#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT {names}")
    for i, (alt, verdict, *calls) in enumerate(rows):
        lines.append(" ".join(["1", str(i + 1), f"v{i}", "A", alt, ".", verdict, ".", *calls]))
    path.with_suffix(".vcf").write_text("\n".join([*lines, ""]).replace(" ", "\t"))
    if path.suffix == ".bcf":
        reader = cyvcf2.VCF(path.with_suffix(".vcf"))
        writer = cyvcf2.Writer(str(path), reader, mode="wb")
        for record in reader:
            writer.write_record(record)
        writer.close()
    return path


# Each record, its A1 and A2, and its copies of A1.
DOSAGES = [
    ("G . DS 0.1 1.2 1.96 .", "GA", [0, 1, 2, -1]),
    ("G . DS 0.5 1.5 2.004 -1", "GA", [0, 2, 2, -1]),
    ("G . DS 1e-05 9.9E-1 2 0", "GA", [0, 1, 2, 0]),
    ("G . GT:DS 0/0:0.9 ./.:0.9 0/.:1.8 ./.", "GA", [0, 1, 2, -1]),
    ("G . GP 0.9,0.1,0 0,0.8,0.2 0,0,1 .", "GA", [0, 1, 2, -1]),
    ("G . GT:GP:DS ./.:0,0,0:0 ./.:0.333,0.333,0.333:1 ./.:.:2 ./.:0,1,0", "GA", [-1, -1, 2, 1]),
    ("G . GP 0,30,60 25,0.01,40 90,20,0 0.1,0.9", "GA", [0, 1, 2, 2]),  # Phred, and a haploid
    ("G . HDS 0.1,0 0.9,0.1 1,0.8 0.9", "GA", [0, 1, 2, 2]),
    ("G . GT:DS 1:1 .:0.9 ./.:0.9 .:0.1", "GA", [2, 2, 1, 0]),  # males on X
    ("G . GT:DS 1/1:2 .:0.9 .:1.9 .:0.1", "GA", [2, 1, 2, 0]),
    ("G,T . DS 0,0.1 0.1,0.9 0,1.9 1,0", "TA", [0, 1, 2, -1]),
    ("G,T . GP 0,0,1,0,0,0 0,0,0,0,1,0 0,0,0,0,0.1,0.9 0,0,0.9,0,0.1,0", "TG", [0, 1, 2, 0]),
    ("G,T . GT:DS 0/1:1 ./.:1 1/1:2 0/0:0", "GA", [1, -1, 2, 0]),  # one DS for two ALTs
]
ALLELES = [
    ("G,T . GT 1/1 1/2 2/2 ./.", "TG", [0, 1, 2, -1]),
    ("G,T,C . GT 3/3 1/3 0/1 1/1", "CG", [2, 1, -1, 0]),
    ("G,T . GT 2/2 2/2 2/2 2/2", "TA", [2, 2, 2, 2]),
    ("*,G . GT 1/1 0/1 0/2 1/1", "GA", [-1, -1, 1, -1]),
    ("G,<NON_REF> . GT 0/0 0/1 2/2 2/2", "GA", [0, 1, -1, -1]),
    ("* . GT 0/0 0/1 1/1 0/0", ".A", [0, -1, -1, 0]),
    ("<*> . GT 0/0 0/0 ./. 0/0", ".A", [0, 0, -1, 0]),
]
DEPTHS = [
    ("G . GT:DP 0/0:0 0/0:10 0/1:7 0/0:.", "GA", [-1, 0, 1, 0]),
    ("G . GT:AD 0/0:0,0 0/0:10,0 1/1:0,10 0/0", "GA", [-1, 0, 2, 0]),
    ("G . GT:AD:DP 0/0:0,0:9 0/0:0,0:. 0|0:0,0:0 0:0,0:0", "GA", [0, -1, -1, -1]),
    ("G,T . GT:DP 0/0:0 0/0:0 1/2:5 2/2:5", "TG", [-1, -1, 1, 2]),
    ("G . GT:DP:DS 0/0:0:1.1 0/0:0:0 0/0:0:. 0/0:4:1", "GA", [1, 0, -1, 0]),
]


@both_kinds
def test_calls(tmp_path, caplog, kind):
    records, alleles, copies = zip(*DOSAGES, *ALLELES, *DEPTHS, strict=True)
    _, variants, found = read_all("vcf", write(tmp_path / f"x.{kind}", records))
    assert dict(zip(records, found.tolist(), strict=True)) == dict(
        zip(records, copies, strict=True)
    )
    assert (variants.a1 + variants.a2).tolist() == list(alleles)
    assert "has 1 absent call whose DS, GP or HDS is not" in caplog.text
    assert "has 10 calls of 0/0 with a depth of 0" in caplog.text


def test_a_bcf_whose_header_calls_the_numbers_text(tmp_path):
    formats = dict.fromkeys(FORMATS, ".,Type=String")
    records, _, copies = zip(*DOSAGES, *DEPTHS, strict=True)
    _, _, found = read_all("vcf", write(tmp_path / "x.bcf", records, formats=formats))
    assert found.tolist() == list(copies)


def test_numbers_are_read_as_python_reads_them():
    numbers = ["0", "2.", ".5", "+1.25", "-0.001", "1e-3", "1.5E+0", "0." + "3" * 40, "nan"]
    line = "\t".join(f"0/0:{item},7:1" for item in [*numbers, ".", "NA", "", "high", "1x"]) + "\n"
    found = vcf_numbers(line.encode(), np.array([1]), np.ones((1, len(numbers) + 5), bool), 3)
    expected = [*map(float, numbers), np.nan, np.nan, np.nan, np.inf, np.inf]
    np.testing.assert_allclose(found, np.broadcast_arrays(expected, 7, np.nan), rtol=1e-7)


def test_the_log_says_how_well_calls_and_dosages_agree(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 2000)
    random = np.random.default_rng(0)
    dosages = (2 * random.beta(0.3, random.uniform(0.2, 2, (30, 1)), (30, 50))).round(3)
    dosages[random.random(dosages.shape) < 0.1] = np.nan
    records = ["G . DS " + " ".join(map(str, row)).replace("nan", ".") for row in dosages]
    names = " ".join(f"s{i}" for i in range(50))
    _, _, found = read_all("vcf", write(tmp_path / "x.vcf", records, names))

    calls, known = dosages.round(), ~np.isnan(dosages)
    np.testing.assert_array_equal(found, np.where(known, calls, -1))
    centred = [(x - np.nanmean(x, axis=1, keepdims=True))[known] for x in (calls, dosages)]
    assert f"{known.sum():,} calls" in caplog.text
    assert f"r2 = {np.corrcoef(centred)[0, 1] ** 2:.3f}" in caplog.text
    assert f"to {np.nanmean((calls - dosages) ** 2) ** 0.5:.3f} copies" in caplog.text


@pytest.mark.parametrize(("n_others_unread", "is_imputed"), [(0, False), (1, False), (20, True)])
def test_the_whole_file_shows_whether_calls_without_reads_were_imputed(
    tmp_path, monkeypatch, n_others_unread, is_imputed
):
    """A caller now and then gives 1/1 a depth of 0. The evidence comes last here."""
    monkeypatch.setattr(text, "_BLOCK_BYTES", 300)
    records = ["G . GT:DP 0/0:3 0/0:8 0/1:7 1/1:5"] * 20 + [
        "G . GT:DP 0/0:0 0/0:8 0/1:7 1/1:5"
    ] * 40
    records += ["G . GT:DP 0/0:3 0/0:8 0/1:7 1/1:0"] * n_others_unread
    _, variants, found = read_all("vcf", write(tmp_path / "x.vcf", records))
    expected = np.tile([0, 0, 1, 2], (len(records), 1))
    expected[20:60, 0] = 0 if is_imputed else -1
    np.testing.assert_array_equal(found, expected)
    assert variants.position.tolist() == list(range(1, len(records) + 1))
    assert [path.name for path in tmp_path.iterdir()] == ["x.vcf"]


@both_kinds
def test_sites_that_failed_a_filter_are_left_out(tmp_path, caplog, kind):
    passes = ["PASS", ".", "GENOTYPED", "PASS;GENOTYPED_ONLY", "IMPUTED", "Typed"]
    failures = ["LowQual", "q10;s50", "GENOTYPED;LowR2", "NOT_GENOTYPED", "LowQual"]
    records = [f"G {verdict} GT 0/0 0/1 1/1 0/0" for verdict in failures + passes]
    path = write(tmp_path / f"x.{kind}", records)
    assert read_all("vcf", path)[1].position.tolist() == [6, 7, 8, 9, 10, 11]
    assert "5 sites that failed a FILTER ('LowQual': 2, " in caplog.text
    assert len(read_all("vcf", path, keep_filtered=True)[1]) == 11


@both_kinds
def test_a_file_whose_sites_all_failed(tmp_path, kind):
    path = write(tmp_path / f"x.{kind}", ["G q10 GT 0/0 0/1 1/1 0/0"])
    with pytest.raises(InputError, match=r"Every site .* pass --keep-filtered"):
        read_all("vcf", path)
    assert read_all("vcf", path, keep_filtered=True)[2].tolist() == [[0, 1, 2, 0]]


MERGED = ["G . GT ./. 0/1 1/1 ./."] * 15 + ["G,T . GT 1/1 1/2 2/2 1/1"]


@both_kinds
def test_a_merged_file_is_refused(tmp_path, kind):
    with pytest.raises(InputError, match=r"no call of 0/0 in 16 sites, and 47% of"):
        read_all("vcf", write(tmp_path / f"x.{kind}", MERGED))


@pytest.mark.parametrize(
    "records",
    [
        [*MERGED, "G . GT 0/0 0/1 1/1 ./."],
        ["G . GT 0/1 0/1 1/1 1/1"] * 200 + MERGED,
        ["G . GT:DS ./.:0 0/1:1 1/1:2 ./.:."] * 30,
        ["G . GT 0/1 0/1 1/1 1/1", "G . DP 1 1 1 1"] * 30,
    ],
    ids=["a late 0/0", "few missing calls", "0/0 by its dosage", "records without calls"],
)
def test_other_files_are_not_taken_for_merged(tmp_path, records):
    assert len(read_all("vcf", write(tmp_path / "x.vcf", records))[1]) == len(records)


@pytest.mark.skipif(not shutil.which("plink2"), reason="PLINK 2 is absent")
def test_the_advice_for_a_backcross_works(tmp_path):
    path = write(tmp_path / "x.vcf", MERGED[:-1])
    with pytest.raises(InputError, match="`plink2 --make-bed` and give that to --bfile"):
        read_all("vcf", path)
    convert = "plink2 --vcf x.vcf --make-bed --memory 700 --threads 1 --out x"
    subprocess.run(convert.split(), cwd=tmp_path, check=True)
    assert read_all("bfile", tmp_path / "x")[2].tolist() == [[-1, 1, 2, -1]] * 15


@needs_bcftools
def test_the_advice_on_merging_works(tmp_path):
    truth = np.random.default_rng(0).integers(0, 3, (40, 4))
    truth[:, 0] = truth[:, 0].clip(1)  # so that every site is in some file
    files = []
    for name, copies in zip("abcd", truth.T, strict=True):
        path = write(
            tmp_path / f"{name}.vcf", [f"G . GT {n // 2}/{min(n, 1)}" for n in copies], name
        )
        path.write_bytes(bgzip(re.sub(rb".*\t0/0\n", b"", path.read_bytes())))
        subprocess.run(["bcftools", "index", path], check=True)
        files.append(path)
    merge = ["bcftools", "merge", *files, "-o", tmp_path / "x.vcf"]
    subprocess.run(merge, check=True)
    with pytest.raises(InputError, match="`bcftools merge --missing-to-ref`"):
        read_all("vcf", tmp_path / "x.vcf")
    subprocess.run([*merge, "--missing-to-ref"], check=True)
    np.testing.assert_array_equal(read_all("vcf", tmp_path / "x.vcf")[2], truth)


@needs_bcftools
def test_the_advice_on_a_file_of_likelihoods_works(tmp_path):
    (tmp_path / "x.fa").write_text(">1\nAAAAAAAAAA\n")
    lines = ["@SQ SN:1 LN:10", "@RG ID:a SM:a", "@RG ID:b SM:b"]
    for name, bases in ("a", "AAAAAAAAAA"), ("b", "AAAAGAAAAA"):
        lines += [f"r{i} 0 1 1 60 10M * 0 0 {bases} IIIIIIIIII RG:Z:{name}" for i in range(12)]
    (tmp_path / "x.sam").write_text("\n".join([*lines, ""]).replace(" ", "\t"))
    subprocess.run("bcftools mpileup -B -f x.fa x.sam -o x.vcf".split(), cwd=tmp_path, check=True)
    with pytest.raises(InputError, match="`bcftools call -m`"):
        read_all("vcf", tmp_path / "x.vcf")
    subprocess.run("bcftools call -m x.vcf -o y.vcf".split(), cwd=tmp_path, check=True)
    assert read_all("vcf", tmp_path / "y.vcf")[2][4].tolist() == [0, 2]
