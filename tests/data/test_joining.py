"""Several files of genotypes as one study, --genotypes, and options that are given twice."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hpcgen
from hpcgen.data import conversion
from hpcgen.errors import InputError, UsageError
from hpcgen.io import codes, plink, recognition
from hpcgen.io.genotypes import TEXT, Samples, Variants
from tests.support import random_study, refusal, run, same_bytes

COPIES = random_study(30, 41, seed=1)[0]
TRAIT = np.random.default_rng(1).normal(size=41).round(3)
EVERYONE = np.arange(41)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("whole", range(30), EVERYONE)
    write("one", range(11), EVERYONE)
    write("two", range(11, 30), EVERYONE[::-1])


def write(prefix, variants, samples):
    ids = np.array([f"s{i}" for i in samples], TEXT)
    n = len(variants)
    plink.write(
        prefix,
        Samples(ids, ids, np.full(len(ids), "0", TEXT), TRAIT[samples].astype(TEXT)),
        Variants.named(
            [1 + v // 11 for v in variants],
            [1000 * (v + 1) for v in variants],
            [f"v{v}" for v in variants],
            ["A"] * n,
            ["G"] * n,
        ),
        [codes.encode(COPIES[list(variants)][:, samples])],
    )


def write_vcf(path, variants):
    header = "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT".split() + [f"s{i}" for i in EVERYONE]
    lines = ["##fileformat=VCFv4.2", "\t".join(header)]
    for v in variants:
        calls = np.array(["0/0", "0/1", "1/1", "./."])[COPIES[v] & 3]
        fixed = f"{1 + v // 11} {1000 * (v + 1)} v{v} G A . . . GT".split()
        lines.append("\t".join([*fixed, *calls]))
    path.write_text("\n".join(lines) + "\n")


def table(**inputs):
    return hpcgen.epistasis(**inputs, p_max=1).table


def test_files_of_any_formats_and_orders_give_the_whole_studys_result(tmp_path):
    write_vcf(tmp_path / "two.vcf", range(11, 30))
    with zipfile.ZipFile("upload", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("two.vcf", "folder/two.vcf")
        archive.writestr("__MACOSX/folder/._two.vcf", "")
    expected = table(bfile="whole")
    for inputs in (
        {"bfile": ["one", "two"]},
        {"data": ["one.bed", "two.vcf"]},
        {"genotypes": ["one", "upload"]},
    ):
        pd.testing.assert_frame_equal(table(**inputs), expected)
    joined, whole = hpcgen.kinship(["one", "two"]), hpcgen.kinship("whole")
    np.testing.assert_array_equal(joined.matrices["a"], whole.matrices["a"])


def test_ranks_read_the_files_in_place_and_convert_joins_them(tmp_path):
    run("epistasis", "--bfile", "whole", "--p-max", 1, "--out", "expected")
    parts = "--bfile", "one", "--bfile", "two"
    assert "Converting" not in run("epistasis", *parts, "--p-max", 1, "--out", "x", ranks=2).stdout
    assert same_bytes("x", "expected")
    run("convert", *parts, "--out", "both")
    pd.testing.assert_frame_equal(table(genotypes="both.h5"), table(bfile="whole"))


def test_a_sample_that_a_file_lacks_is_left_out_only_on_request():
    write("two", range(11, 30), EVERYONE[3:])
    with pytest.raises(InputError, match=r"3 samples that another file lacks: 's0'.*keep"):
        table(bfile=["one", "two"])
    everyone = [f"s{i}" for i in EVERYONE]
    expected = table(bfile="whole", keep=everyone[3:])
    pd.testing.assert_frame_equal(table(bfile=["one", "two"], keep=everyone), expected)


def test_files_that_cannot_be_joined():
    with pytest.raises(UsageError, match="given twice"):
        table(bfile=["one", "one.bed"])
    write("copy", range(11), EVERYONE[::-1])
    with pytest.raises(InputError, match=r"copy\.fam repeat those of one\.fam"):
        hpcgen.kinship(["one", "copy"])
    write("one", range(11), EVERYONE[:20])
    write("two", range(11), EVERYONE[20:])
    with pytest.raises(InputError, match="No sample is in all"):
        table(bfile=["one", "two"])


def write_tables():
    """Write the study as two tables. Only the first has the row v3, and only the second v20."""
    names = pd.Index([f"v{v}" for v in range(30)], name="marker")
    calls = pd.DataFrame(COPIES, names, [f"s{i}" for i in EVERYONE])
    calls[:11].assign(remark="good").to_csv("one.csv")
    calls[11:].to_csv("two.csv")
    calls.drop(["v3", "v20"]).to_csv("wanted.csv")


@pytest.mark.parametrize("second", ["two.csv", "matrix.h5"])
def test_a_name_to_ignore_must_be_in_one_of_the_tables(second):
    write_tables()
    run("convert", "--matrix", "two.csv", "--out", "matrix")
    convert = "convert", "--genotypes", "one.csv", "--genotypes", second, "--out", "x", "--ignore"
    message = refusal(*convert, "remark,v3,v2O")
    assert "None of the 2 files has a column or row 'v2O'" in message
    assert not Path("x.h5").exists()

    run(*convert, "remark,v3,v20")
    joined, wanted = hpcgen.kinship("x.h5"), hpcgen.kinship(genotypes="wanted.csv")
    np.testing.assert_array_equal(joined.matrices["a"], wanted.matrices["a"])


def test_kept_conversions_remember_which_names_to_ignore_they_had(monkeypatch):
    write_tables()
    monkeypatch.setattr(conversion, "_WORTH_KEEPING", 0)
    for _ in range(2):
        with pytest.raises(InputError, match="column or row 'v2O'"):
            hpcgen.kinship(genotypes=["one.csv", "two.csv"], ignore="remark,v3,v2O", out="x")
    assert "which an earlier run converted from one.csv" in Path("x.log").read_text()


def test_a_known_format_under_the_wrong_option_is_named(tmp_path):
    write_vcf(tmp_path / "calls.txt", range(30))
    (tmp_path / "maize.txt").write_text("rs#\talleles\tchrom\n")
    for option, path, message in (
        ("matrix", "calls.txt", "is a VCF. Give it to --vcf"),
        ("bfile", "calls.txt", "is a VCF. Give it to --vcf"),
        ("vcf", "whole.bed", r"is PLINK's \.bed. Give it to --bfile"),
        ("vcf", "maize.txt", "is a HapMap file. Give it to --genotypes"),
        ("pfile", "whole", "Give whole to --bfile"),
    ):
        with pytest.raises(InputError, match=message):
            recognition.require_format(option, tmp_path.joinpath(path).relative_to(tmp_path))


def test_a_second_file_or_column_is_never_dropped():
    for option in "--keep", "--pheno", "--pheno-name", "--kinds":
        twice = option, "a", option, "d"
        message = refusal("lmm", "--bfile", "whole", *twice, "--out", "x", status=2)
        assert f"{option} takes one value, and is given a and then d" in message


def test_archives_that_hold_no_single_text():
    for names, message in (("a", "b"), "of 2 files"), (("[Content_Types].xml",), "workbook"):
        with zipfile.ZipFile("traits.zip", "w") as archive:
            for name in names:
                archive.writestr(name, "IID y\n")
        with pytest.raises(InputError, match=message):
            table(bfile="whole", pheno="traits.zip")


def test_a_frame_is_matched_by_its_column_of_ids_whatever_its_heading():
    frame = pd.DataFrame({"Taxa": [f"s{i}" for i in EVERYONE], "height": TRAIT})
    shuffled = frame.sample(frac=1, random_state=0).reset_index(drop=True)
    pd.testing.assert_frame_equal(table(bfile="whole", pheno=shuffled), table(bfile="whole"))


def test_a_traits_name_needs_a_table_that_has_it():
    with pytest.raises(UsageError, match="pheno_name needs pheno"):
        table(bfile="whole", pheno_name="height")
