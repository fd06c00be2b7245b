"""The header and the IDs of a table of samples are found, and the IDs are matched."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hpcgen.errors import InputError
from hpcgen.io import covariates, traits
from hpcgen.io.sample_tables import SampleTable, match
from tests.io.tables_of_samples import numbered, samples, text

NAN = np.nan
FOUR = samples(["s0", "s1", "s2", "s3"], ["f0", "f1", "f2", "f3"])
ONE_TO_FOUR = numbered(4, "", first=1)
HEIGHTS = [1.5, -2, NAN, 0]


def trait(content, name=None, sample_info=FOUR):
    return traits.read(sample_info, text(content), name, None).values


@pytest.mark.parametrize(
    "content",
    [
        "Taxa\ty|s0\t1.5|s1\t-2|s3\t0",
        "Prüfglied;y|x9;7|s0;1,5|s1;-2|s3;0",
        "Trial,North|Year,2020||Line,y|,cm|s0,1.5|s1,-2|s3,0",
        "Heights,,|,,|plot,entry,y|7,s0,1.5|8,s1,-2|9,s3,0",
        "# made by hand|# in 2020|tag y|s0 1.5|s1 -2|s3 0",
        "y,who|1.5,s0|-2,s1|0,s3",
        "sire calf y|s2 s0 1.5|s2 s1 -2|s0 s3 0",
        'Heights|"","y"|"s0",1.5|"s1",-2|"s3",0',
        '"y"|"s0" 1.5|"s1" -2|"s3" 0',
        'Our heights in cm|"y" "z"|"s0" 1.5 1|"s1" -2 1|"s3" 0 1',
        '"","Taxa","y"|"1","s0",1.5|"2","s1",-2|"3","s3",0',
        '"Taxa" "y"|"s0" "s0" 1.5|"s1" "s1" -2|"s3" "s3" 0',
        "FID ID y|f0 s0 1.5|f1 s1 -2|f3 s3 0",
        "name y|f0_s0 1.5|f1_s1 -2|f3_s3 0",
        "<Trait>\ty\tz\t|s0\t1.5\t1|s1\t-2\t1|s2\t-999\t1|s3\t0\t1",
        "<Numeric>|<Trait>\ty|<Header name=env>\ta|s0\t1.5|s1\t-2|s3\t0",
        "<Phenotype>\t\t|taxa\tfactor\tdata|Taxa\tsite\ty|s0\tA\t1.5|s1\tA\t-2|s3\tB\t0",
        "<Phenotype>|taxa covariate data|Inbred q y|s0 1 1.5|s1 2 -2|s2 2 NaN|s3 3 0",
        "ID_1 ID_2 missing age y|0 0 0 C P|f0 s0 0 9 1.5|f1 s1 0 8 -2|f3 s3 0 7 0",
        "ID_1 ID_2 missing y|0 0 0 P|s0 a 0 1.5|s1 b 0 -2|s3 c 0 0",
        "ID missing y|0 0 P|s0 0 1.5|s1 0 -2|s3 0 0",
        "y,id,a,b,c|,,1,1,X|,,0,5.5,0|1.5,s0,A,H,B|-2,s1,A,-,B|-,s2,A,H,H|0,s3,B,B,B",
    ],
)
def test_the_ids_and_the_trait_are_found(content):
    assert_array_equal(trait(content), HEIGHTS)
    assert_array_equal(trait(content, "y"), HEIGHTS)


def test_a_table_with_no_header_may_have_no_fid():
    content = "s0 1.5 7|s1 -2 8|s3 0 6"
    assert_array_equal(trait(content), HEIGHTS)
    with pytest.raises(InputError, match="a column's number, one of: 2, 3"):
        trait(content, "z")
    assert_array_equal(trait(content, "3"), [7, 8, NAN, 6])


def test_a_header_over_words_is_no_sample():
    rows = "|".join(f"s{i} {'case' if i % 2 else 'control'}" for i in range(8))
    assert_array_equal(trait(f"who status|{rows}", "status", numbered(8)), [0, 1] * 4)


def test_the_genotyped_samples_may_be_the_last_rows():
    others = "".join(f"u{i},{i}.5|" for i in range(200))
    assert_array_equal(trait(f"tag,y|{others}s0,1.5|s1,-2|s3,0", "y"), HEIGHTS)


def test_a_pipe_is_read():
    reader, writer = os.pipe()
    os.write(writer, b"Taxa y\ns0 1.5\ns1 -2\ns3 0\n")
    os.close(writer)
    values = traits.read(FOUR, Path(f"/dev/fd/{reader}"), None, None).values
    os.close(reader)
    assert_array_equal(values, HEIGHTS)


def test_families_are_used_where_they_tell_samples_apart():
    litters = samples(["1", "2", "1", "2"], ["a", "a", "b", "b"])
    assert_array_equal(trait("litter pup y|b 2 0|a 1 1.5|a 2 -2", None, litters), HEIGHTS)


@pytest.mark.parametrize(
    "content",
    [
        ",id,y|1,4,0|2,1,1.5|3,2,-2",
        ",tag,y|0,4,0|1,1,1.5|2,2,-2",
        "tag,y,score|4,0,1|1,1.5,2|2,-2,1",
        "Line,2019,1|4,0,1|1,1.5,2|2,-2,1",
        "y,sex|1.5,f|-2,m|NA,f|0,m",
        "y,sex,a,b,c|,,1,1,2|,,0,5,0|1.5,f,A,H,B|-2,m,A,H,B|-,f,A,B,B|0,m,H,H,H",
        "y,a,b,c|,1,1,2|1.5,A,H,B|-2,A,H,B|-,A,B,B|0,H,H,H",
    ],
)
def test_samples_that_are_numbered(content):
    assert_array_equal(trait(content, None, ONE_TO_FOUR), HEIGHTS)


@pytest.mark.parametrize(
    ("content", "message", "cured"),
    [
        ("a,b,y|1,4,0|2,1,1.5|3,2,-2", "'a' and 'b' both .* IID", "a,IID,y|1,4,0|2,1,1.5|3,2,-2"),
        (",tag,y|1,d,0|2,a,1.5|3,b,-2|4,c,NA", "called IID", "IID,y|4,0|1,1.5|2,-2"),
        ("y|1.5|-2|0", "called IID", "IID y|1 1.5|2 -2|4 0"),
        ("1.5|-2|NA|0", "Put FID and IID before", "1 1 1.5|2 2 -2|4 4 0"),
        ("Line,y|a,1|b,2", "No sample .* Use the same IDs", "Line,y|1,1.5|2,-2|4,0"),
    ],
)
def test_doubtful_ids_are_refused_with_advice_that_works(content, message, cured):
    with pytest.raises(InputError, match=message):
        trait(content, None, ONE_TO_FOUR)
    assert_array_equal(trait(cured, None, ONE_TO_FOUR), HEIGHTS)


def test_a_field_too_many_is_not_taken_for_row_names():
    with pytest.raises(InputError, match=r"a field more .* quotes"):
        trait("Line,y|s0,1,5|s1,-2,0|s3,0,0")
    assert_array_equal(trait('IID,y|s0,"1,5"|s1,"-2,0"|s3,"0,0"'), HEIGHTS)


def test_a_cross_may_be_rotated():
    heights = [f"{i}.5" for i in range(19)] + ["-"]
    expected = [*np.arange(19) + 0.5, NAN]
    calls = ",".join("AHBH" * 5)
    whole = f"y,,,{','.join(heights)}|a,1,0,{calls}|b,1,5,{calls}|c,X,0,{calls}"
    assert_array_equal(trait(whole, "y", numbered(20, "", first=1)), expected)
    alone = f"y,{','.join(heights)}|id,{','.join(f's{i}' for i in range(20))}"
    assert_array_equal(trait(alone, "y", numbered(20)), expected)


def test_a_format_says_which_columns_are_covariates():
    oxford = "ID_1 ID_2 missing site age y|0 0 0 D C P|f0 s0 0 3 40 0|f1 s1 0 5 50 1|f2 s2 0 7 45 2"
    tassel = "<Phenotype>|taxa factor covariate data|Taxa site age y|s0 3 40 0|s1 5 50 1|s2 7 45 2"
    cross = "site,id,age,a,b,c|,,,1,1,2|x,s0,40,A,H,B|y,s1,50,A,H,B|z,s2,45,H,H,H|-,s3,-,A,A,A"
    for content in oxford, tassel, cross:
        found = covariates.read(FOUR, text(content), (), (), None)
        assert found.names == ["site", "age"]
        assert_array_equal(found.values, [[0, 40], [1, 50], [2, 45], [NAN, NAN]])
    assert_array_equal(trait(oxford), [0, 1, 2, NAN])  # P is a measurement, so 0 is a value


def test_the_further_columns_of_a_fam_are_traits():
    fam = text("f0 s0 0 0 1 -9 1.5|f1 s1 0 0 2 -9 -2|f3 s3 s0 s1 2 -9 0", "wide.fam.gz")
    with pytest.raises(InputError, match="--pheno-name, of: 5, 6, 7"):
        traits.read(FOUR, fam, None, None)
    assert_array_equal(traits.read(FOUR, fam, "7", None).values, HEIGHTS)


@pytest.mark.parametrize("sample_info", [FOUR, None])
@pytest.mark.parametrize(
    ("content", "columns", "n_rows"),
    [
        ("f3 s3|f1 s1 note|f2 s2 note", (0, 1), 3),
        ("Outliers of 2020|Taxa,why|s1,odd|s3,odd", (None, 0), 2),
        ("ID_1 ID_2 missing|0 0 0|f1 s1 0", (0, 1), 1),
    ],
)
def test_a_list_loses_no_row(content, columns, n_rows, sample_info):
    opened = SampleTable.open(text(content), n_values=0, sample_info=sample_info)
    assert (opened.fid, opened.iid) == columns
    assert len(list(opened.table.rows(n_needed=1))) == n_rows


def test_a_family_that_is_named_after_its_founder_is_no_iid():
    family = samples(["ann", "bob"], ["ann", "ann"])
    opened = SampleTable.open(text("ann cy"), n_values=0, sample_info=family)
    assert (opened.fid, opened.iid) == (0, 1)


@pytest.mark.parametrize(
    ("genotyped", "written"),
    [
        ("33-16", "X33.16"),
        ("33-16", "3316"),
        ("Mo17", "MO17"),
        ("007", "7"),
        ("L001", "L1"),
        ("7", "7.0"),
        ("CML 52", "CML_52"),
        ("_a", "X_a"),
    ],
)
@pytest.mark.parametrize("must_match", [True, False])
def test_ids_that_differ_only_in_spelling_are_refused(genotyped, written, must_match):
    sample_info = samples(["B73", genotyped])

    def matched(name):
        return match(Path("t"), ["", ""], ["B73", name], sample_info, must_match)

    with pytest.raises(InputError, match=f"'{written}' where genotypes has '{genotyped}'"):
        matched(written)
    assert matched(genotyped) == [0, 1]
    assert matched(f"{written}_other") == [0, None]


@pytest.mark.parametrize("heading", ["IID", "Taxa", "who", '""'])
def test_misspelt_ids_are_shown_where_none_matches(heading):
    with pytest.raises(InputError, match=r"'S0' where genotypes has 's0'"):
        trait(f"{heading},y|S0,1.5|S1,2")


@pytest.mark.parametrize(("genotyped", "written"), [("1-11", "11-1"), ("11", "1"), ("Xa", "a")])
def test_other_ids_are_other_samples(genotyped, written):
    assert match(Path("t"), ["", ""], ["B73", written], samples(["B73", genotyped])) == [0, None]


def test_similar_ids_are_fine_where_one_side_has_none_left_over():
    assert match(Path("t"), ["", ""], ["7", "007"], samples(["007", "8"])) == [None, 0]


def test_a_name_that_joins_an_id_to_itself_is_matched():
    assert_array_equal(trait("tag y|2 -2|1 1.5", None, samples(["1_1", "2_2"])) > 0, [True, False])
