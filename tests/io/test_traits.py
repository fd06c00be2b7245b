"""Traits are read from .fam files and tables, decoded, and matched to the samples."""

import gzip

import numpy as np
import pytest

from hpcgen.errors import InputError
from hpcgen.io import plink, traits
from hpcgen.io.genotypes import TEXT, SampleInfo, Samples
from tests.support import ending, random_study, write_fileset

NAN = np.nan


@pytest.fixture
def read(tmp_path):
    """Read a table, given with | for line ends, against the samples f0 s0 to f3 s3."""
    prefix = write_fileset(tmp_path / "x", random_study(2, 4, seed=0)[0], [1, 2, 0, -9])

    def read(table, name=None, missing=None, fam=None, kind=None):
        if fam:
            lines = (f"{ids} 0 0 0 -9\n" for ids in fam.split("|"))
            ending(prefix, ".fam").write_text("".join(lines), encoding="utf-8")
        path = None if table is None else tmp_path / "pheno.txt"
        if path:
            path.write_bytes(table.replace("|", "\n").encode() if isinstance(table, str) else table)
        return traits.read(plink.read(prefix), path, name, missing, kind)

    return read


def test_the_fam_file_is_the_default(read):
    np.testing.assert_array_equal(read(None).values, [0, 1, NAN, NAN])


@pytest.mark.parametrize(
    "table",
    [
        "f0 s0 1.5|f1 s1 -2|f3 s3 0",
        "s3 0|s1 -2|s0 1.5|s9 7|",
        "f0 s0\t1.5|f1 s1\t-2|f3 s3\t0",
        "#FID\tIID\tY\tZ|f0\ts0\t1.5\ta b|f1\ts1\t-2\t|f2\ts2\t\t3|\t\t\t|f3\ts3\t0\t4",
        "FID IID Y|f0\ts0\t1.5|f1\ts1\t-2|f2\ts2\t-9.0|f3\ts3\t0",
        "Traits by IID, 2024||iid,y,|s0,1.5,|s1,-2,|s2,NaN,|s3,0,",
        "sep=;|FID;IID;Y|f0;s0;1,5|f1;s1;-2|f2;s2;.|f3;s3;0,0",
        "IID\tY|s0\t1,5|s1\t\N{MINUS SIGN}2|s3\t0",
        '"","FID","IID","Y"|"1","f0","s0",1.5|"2","f1","s1",-2e0|"3","f3","s3",0',
        '"FID" "IID" "Y"|"1" "f0" "s0" 1.5|"2" "f1" "s1" -2|"3" "f3" "s3" 0',
        'IID,Y,NOTE|s0,1.5,"two|lines, ""quoted"""|s1,-2,5" tall|s3,0,',
        "IID FID Y|s0 s0 1.5|s1 s1 -2|s3 s3 0|s3 s3 0.0",
        "IID\tY\r\ns0\t1.5\r\ns1\t-2\r\ns3\t0".encode("utf-16"),
        "IID,Größe\rs0,1.5\rs1,-2\rs3,0".encode("cp1252"),
        gzip.compress(b"\xef\xbb\xbfIID Y\ns0 1.5\ns1 -2\ns3 0\n", mtime=0),
    ],
)
def test_tables_however_saved(read, table):
    trait = read(table)
    np.testing.assert_array_equal(trait.values, [1.5, -2, NAN, 0])
    assert not trait.is_binary


@pytest.mark.parametrize(
    "values",
    ["1 2 0 2", "0 1 NA 1", "1.0 2.0 -9 2", "control Case . case", "No yes NA YES", "-1 1 -9 1"],
)
def test_codings_of_cases_and_controls(read, values):
    kind = "binary" if values == "1 2 0 2" else None  # which could be a score
    trait = read("|".join(f"s{i} {value}" for i, value in enumerate(values.split())), kind=kind)
    np.testing.assert_array_equal(trait.values, [0, 1, NAN, 1])
    assert trait.is_binary


def test_a_named_column_and_an_own_missing_code(read):
    trait = read("IID A B|s0 x -9|s1 y -999|s2 z 3|s3 z 4", "b", missing="-999")
    np.testing.assert_array_equal(trait.values, [-9, NAN, 3, 4])


def test_ids_are_text_and_families_tell_samples_apart(read):
    trait = read("b 1 5|a 01 6|a 1 7|c 1 8", fam="a 1|a 01|b 1|é 2")
    np.testing.assert_array_equal(trait.values, [7, 6, 5, NAN])
    with pytest.raises(InputError, match=r"more than once.*Add a FID"):
        read("IID Y|1 5")


@pytest.mark.parametrize(
    ("table", "name", "message"),
    [
        ("IID Y|a 1|b 2", None, "No sample .* 'a' and 'f0 s0'"),
        ("IID Y|s0 1|s1 2|s0 2", None, "line 4: sample 's0' is repeated"),
        ("IID Y|s0 1|s1 <0.05|s2 3", None, "line 3: '<0.05' is not a number"),
        ("IID Y|s0 1|s1 inf|s2 3", None, "line 3: 'inf' is not a number"),
        ("IID\tY|s0\t1,234|s1\t2|s2\t3", None, "line 2: '1,234' is not a number"),
        ("IID Y|s0 mild|s1 none|s2 severe|s3 mild", None, "3 different words"),
        ("FID IID Y|f0 s0 1|f1 s1|f2 s2 2", None, "line 3 has 2 fields where 3"),
        ("IID,Y|s0,1|s1,2,5|s2,2", None, "line 3 has 3 fields where 2"),
        ('IID,Y|s0,"1|s1,2', None, "line 2 opens a quote"),
        ("IID A B|s0 1 2", "C", "no column 'C'.*A, B"),
        ("IID A A|s0 1 2", "A", "2 columns called"),
        ("s0 1|s1 2", "A", "no header"),
        ("age,bmi|1,2|2,3|3,4", None, "No column .* matches the samples"),
        ("IID|s0|s1", None, "no column of values"),
        ("IID Y|s0 NA", None, "every value .* is missing"),
        ("IID Y|s0 0|s1 0|s2 1|s3 2", None, "0 may be a value.* 2 times.*--trait quantitative"),
        ("", None, "empty"),
        (b"\xd0\xcf\x11\xe0", None, "Export the sheet as CSV"),
        (gzip.compress(b"IID Y\ns0 1\n", mtime=0)[:-5], None, "cut short"),
    ],
)
def test_faults_are_named(read, table, name, message):
    with pytest.raises(InputError, match=message):
        read(table, name)


def test_a_few_zeros_are_missing_only_beside_plinks_ids(tmp_path):
    study = plink.read(write_fileset(tmp_path / "x", *random_study(2, 20, seed=0)))
    rows = "".join(f"s{i} {1 + i % 2 if i else 0}\n" for i in range(20))
    path = tmp_path / "rust.txt"
    path.write_text(f"IID rust\n{rows}")
    assert np.isnan(traits.read(study, path, None, None).values).sum() == 1
    path.write_text(f"Taxa rust\n{rows}")
    with pytest.raises(InputError, match="0 may be a value"):
        traits.read(study, path, None, None)


def test_the_kind_of_trait_can_be_given(read):
    table = "IID Y|s0 0|s1 1|s2 2|s3 2"
    np.testing.assert_array_equal(read(table, kind="quantitative").values, [0, 1, 2, 2])
    np.testing.assert_array_equal(read(table, kind="binary").values, [NAN, 0, 1, 1])
    with pytest.raises(InputError, match=r"needs two values.* has 3 \(1, 2, 3\)"):
        read("IID Y|s0 1|s1 2|s2 3", kind="binary")
    with pytest.raises(InputError, match="line 2: 'no' is not a number"):
        read("IID Y|s0 no|s1 yes", kind="quantitative")


@pytest.mark.parametrize(
    ("table", "warning"),
    [
        (None, "1 zeros"),
        ("IID Y|s0 -5|s1 2", "-5 is a control"),
        ("s0 s0 1|s1 s1 2", "the FIDs disagree"),
    ],
)
def test_a_doubtful_reading_is_a_warning(read, caplog, table, warning):
    read(table)
    assert any(r.levelname == "WARNING" and warning in r.getMessage() for r in caplog.records)


def test_a_pedigree_column_is_not_the_default_trait(read):
    assert "column Y" in read("#FID IID SEX Y|f0 s0 1 5|f1 s1 2 7").source
    assert "column sex" in read("IID sex|s0 1|s1 2").source


def test_a_vcf_name_may_join_fid_and_iid(tmp_path):
    blank, names = np.full(3, "", TEXT), np.array(["a_b_1", "c_1", "d"], TEXT)
    (tmp_path / "y").write_text("c 1 5\na_b 1 7\n")
    sample_info = SampleInfo(Samples(blank, names, blank, blank), tmp_path)
    values = traits.read(sample_info, tmp_path / "y", None, None, "quantitative").values
    np.testing.assert_array_equal(values, [7, 5, NAN])


@pytest.mark.parametrize(
    ("table", "advice", "cured", "expected"),
    [
        ("s0\t1,234|s1\t2|s2\t3", "no separators", "s0\t1234|s1\t2|s2\t3", [1234, 2, 3]),
        ("s0 3|s1 ?|s2 4|s3 5", "write NA", "s0 3|s1 NA|s2 4|s3 5", [3, NAN, 4]),
    ],
)
def test_the_advised_edit_works(read, table, advice, cured, expected):
    with pytest.raises(InputError, match=advice):
        read(table)
    np.testing.assert_array_equal(read(cured).values[:3], expected)


def test_repeated_measures(read):
    found = read("s0 1|s1 5|s0 2|s2 4|s0 2|s2 NA")
    np.testing.assert_array_equal(found.values[:3], [5 / 3, 5, 4])
    np.testing.assert_array_equal(found.rows[:2], [[0, 1, 0, 2, 0, 2], [1, 5, 2, 4, 2, NAN]])
    assert read("s0 1|s1 5|s0 1|s2 4").rows is None
    with pytest.raises(InputError, match=r"line 2: .* as 0 and 1 and pass --trait quantitative"):
        read("s0 no|s0 yes|s1 no|s2 yes")
    cured = read("s0 0|s0 1|s1 0|s2 1", kind="quantitative")
    np.testing.assert_array_equal(cured.values[:3], [0.5, 0, 1])


def test_the_advised_option_works(read):
    np.testing.assert_array_equal(read("s0 3|s1 ?|s2 4|s3 5", missing="?").values, [3, NAN, 4, 5])
    assert read("s0 1|s1 2|s2 3", missing="3", kind="binary").is_binary
    with pytest.raises(InputError, match="--pheno-name, of: A, B"):
        read("IID A B|s0 NA 1|s1 NA 2")
    assert read("IID A B|s0 NA 1|s1 NA 2", "B").is_binary


def test_a_fam_without_a_trait_points_to_its_further_columns(tmp_path):
    prefix = write_fileset(tmp_path / "x", random_study(2, 3, seed=0)[0], ["-9 3", "-9 4", "-9 6"])
    with pytest.raises(InputError, match=r"--pheno \S+x.fam --pheno-name 7"):
        traits.read(plink.read(prefix), None, None, None)
    trait = traits.read(plink.read(prefix), ending(prefix, ".fam"), "7", None)
    np.testing.assert_array_equal(trait.values, [3, 4, 6])


def test_the_genotypes_own_column_is_called_by_its_name(read):
    assert read(None, "height", kind="binary").source.startswith("column height of ")
