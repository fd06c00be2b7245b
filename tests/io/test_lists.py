"""Lists of samples, variants, pairs and chromosomes select what they name."""

import numpy as np
import pytest

from hpcgen.errors import InputError
from hpcgen.io import lists, plink
from hpcgen.io.chromosomes import Chromosomes
from hpcgen.io.genotypes import TEXT, SampleInfo, Samples
from hpcgen.io.ranges import Loci
from tests.io import tables_of_samples


@pytest.mark.parametrize(
    "text",
    [
        "f3 s3|f1 s1|f1 s1|x y",
        "s1|s3|unknown",
        "f1 s1 0 0 1 2|f3 s3|f3 s3 a note",
        "#IID|s3|s1",
        'A title|"IID","FID"|"s1","f1"|"s3","f3"',
        "s1 s1|s3 s3",
        "Lines to keep, from the trial of 2021|Taxa|s1|s3",
        "Kept|f1 s1|f3 s3",
        "Trial 7,,|,,|plot,Taxa,height|1,s1,2.5|2,s3,3.5",
        '"","x"|"1","s1"|"2","s3"',
        "s1 outlier|s3 relative",
        "f1 s1 s7 s8|f3 s3 s9 s10|f0 unknown s11 s12",
        "s1,s3",
        "s3, unknown, s1",
    ],
)
def test_lists_of_samples(small, text):
    small.with_name("list").write_text(text.replace("|", "\r\n"))
    listed = lists.listed_samples(small.with_name("list"), plink.read(small), must_match=True)
    assert np.flatnonzero(listed).tolist() == [1, 3]


@pytest.mark.parametrize(
    ("text", "prefix", "expected"),
    [
        ("s1,s2,s3", "s", [1, 2, 3]),
        ("s1 s2 s3|s4 s5", "s", [1, 2, 3, 4, 5]),
        ("s1 s1|s1 s2", "s", [1, 2]),
        ("f1 s1 s7 s8|f3 s3 s5 s6", "s", [1, 3]),
        ("1 2", "", [2]),
        ("1,2,3", "", None),
        ("s99,s2,s3", "s", None),
    ],
)
def test_several_iids_to_a_line_where_the_samples_have_no_fids(text, prefix, expected):
    def listed(content):
        samples = tables_of_samples.numbered(9, prefix)
        is_listed = lists.listed_samples(tables_of_samples.text(content), samples, False)
        return np.flatnonzero(is_listed).tolist()

    if expected:
        assert listed(text) == expected
    else:
        with pytest.raises(InputError, match=r"line 1 .* a line of its own"):
            listed(text)
        assert listed(text.replace(",", "|"))[-2:] == [2, 3]


@pytest.mark.parametrize(
    ("text", "message"), [("", "empty"), ("a b", "No sample"), ("IID", "no rows")]
)
def test_a_list_of_nobody_can_be_removed_but_not_kept(small, text, message):
    (path := small.with_name("list")).write_text(text)
    assert not lists.listed_samples(path, plink.read(small), must_match=False).any()
    with pytest.raises(InputError, match=message):
        lists.listed_samples(path, plink.read(small), must_match=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("c|a|a|unknown", "a c a"),
        ("a c", "a c a"),
        ('"","x"|"1","b"|"2","c"', "b c"),
        ("b;c", "b;c"),
        ("b;c|a", "a b;c a"),
        ("SNP;P|b;0,5", "b"),
        ("", ""),
    ],
)
def test_lists_of_variants(tmp_path, text, expected):
    (tmp_path / "list").write_text(text.replace("|", "\n"))
    ids = np.array(["a", "b", "c", "b;c", "a"], TEXT)
    assert ids[lists.listed_variants(tmp_path / "list", ids)].tolist() == expected.split()


SPACED = np.array(["a", "b", "a b", "b c", "c, d", "e  f"], TEXT)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a b", [2]),
        ("a b|b c|c, d|e  f", [2, 3, 4, 5]),
        ("a b\t0.5|b c\t0.1", [2, 3]),
        ("ID,P|a b,0.5|b,1", [1, 2]),
        ('"b c" a', [0, 3]),
        ("b a", [0, 1]),
    ],
)
def test_lists_of_variants_with_spaces(tmp_path, text, expected):
    (tmp_path / "list").write_text(text.replace("|", "\r\n"))
    assert np.flatnonzero(lists.listed_variants(tmp_path / "list", SPACED)).tolist() == expected


@pytest.mark.parametrize(
    ("text", "n_warnings"),
    [("b|a z|b z", 1), ("b\t1|a z\t2", 1), ('b|"a z"', 0), ("b a|y z", 0), ("a\t1|b\t2", 0)],
)
def test_a_word_of_an_unknown_id_is_taken_with_a_warning(tmp_path, caplog, text, n_warnings):
    (tmp_path / "list").write_text(text.replace("|", "\n"))
    lists.listed_variants(tmp_path / "list", SPACED)
    assert len(caplog.records) == caplog.text.count("line 2 is no known ID") == n_warnings


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a b\tb c", [[2, 3]]),
        ("a\tb c|a b\tb", [[0, 3], [1, 2]]),
        ("ID1\tID2|a\tb c", [[0, 3]]),
        ("a b,b c", [[2, 3]]),
        ('"a b" "b c"', [[2, 3]]),
        ("a b|b\ta", [[0, 1]]),
    ],
)
def test_lists_of_pairs_with_spaces(tmp_path, text, expected):
    (tmp_path / "list").write_text(text.replace("|", "\r\n"))
    pairs, unknown, *_ = lists.listed_pairs(tmp_path / "list", SPACED)
    assert (pairs.tolist(), unknown) == (expected, [])


def test_a_list_of_samples_with_spaces_or_numbers_for_ids(tmp_path):
    def listed(text, iids):
        (tmp_path / "list").write_text(text)
        samples = SampleInfo(Samples.named(iids), tmp_path)
        return lists.listed_samples(tmp_path / "list", samples, must_match=False).tolist()

    assert listed("Line 2\nLine 9\n", ["Line 1", "Line 2"]) == [False, True]
    assert listed("1 901\n2 902\n", ["1", "2"]) == [False, False]  # those are FIDs


def test_a_pair_is_refused_until_its_variant_has_an_id_of_its_own(tmp_path):
    (path := tmp_path / "list").write_text("a b\n")
    with pytest.raises(InputError, match="IDs of their own"):
        lists.listed_pairs(path, np.array(["a", "b", "a"], TEXT))
    assert lists.listed_pairs(path, np.array(["a", "b", "a2"], TEXT)).pairs.tolist() == [[0, 1]]


def chosen_by(path, text, in_centimorgans=False):
    """Variants 1 to 12 are on 1, 2 and X, four on each, at 1 to 4 Mb or cM. Their IDs are those."""
    ids = np.arange(1, 13).astype(TEXT)
    chromosomes = Chromosomes(np.repeat(np.array(["1", "2", "X"], TEXT), 4))
    loci = Loci(chromosomes, np.tile(np.arange(1, 5), 3) * 10**6, in_centimorgans)
    path.write_text(text.replace("|", "\r\n"))
    return " ".join(ids[lists.read_variants(path, ids, loci).is_listed].tolist())


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("list", "2 2000000 3000000 1", "6 7"),
        ("list.bed", "chr2\t2000000\t3000000", "7"),
        ("list", "track name=mine|# a note|chr2\t1999999\t2000000\tgene 1\t0\t+", "6"),
        ("list", "1 1 9000000|1 2000000 2000001|23 4e+06 4e+06|7 1 9000000", "1 2 3 4 12"),
        ("list", "Regions|Chr;Start;End|2;1.500.000;2.500.000|;;", "6"),
        ("list", 'gene,chrom,start,end|ABC,X,"1,000,000","1,500,000"', "9"),
        ("list", '"chr" "start" "end"|"1" 2 1e+06 1e+06', "5"),
        ("list", "chr1:1,500,000-2,500,000|X:1-1000000", "2 9"),
        # These are tables of variants.
        ("list", "2 7 3000000|2 8 4000000", "2 7 8"),
        ("list", "7 2 3000000", "2 7"),
        ("list", "SNP N P|7 100 0.5", "7"),
    ],
)
def test_ranges(tmp_path, name, text, expected):
    assert chosen_by(tmp_path / name, text) == expected


def test_ranges_on_a_genetic_map(tmp_path):
    assert chosen_by(tmp_path / "list", "2 1.5 3|X 0 1", in_centimorgans=True) == "6 7 9"
    assert chosen_by(tmp_path / "list", "chr;from;to|1;1,5;2,125", in_centimorgans=True) == "2"


@pytest.mark.parametrize(
    ("text", "message", "mended", "expected"),
    [
        ("2 3000000 2000000", "Swap the two", "2 2000000 3000000", "6 7"),
        ("2 1.5 2.5", "whole numbers of bases", "2 1500000 2500000", "6"),
        ("chr start_kb end_kb|2 1 2000", "in bases", "chr start end|2 1000 2000000", "5 6"),
        ("2 5 9", "a line of its own", "2|5|9", "2 5 9"),
        ("1 1 1000000|1 2 1000000|2 x", "line 3 is no range", "1 1 1000000", "1"),
    ],
)
def test_doubtful_ranges_are_refused_with_a_cure(tmp_path, text, message, mended, expected):
    with pytest.raises(InputError, match=message):
        chosen_by(tmp_path / "list", text)
    assert chosen_by(tmp_path / "list", mended) == expected


def test_the_rows_of_a_matrix_have_no_ranges(tmp_path):
    (tmp_path / "list").write_text("1 100 200\n")
    with pytest.raises(InputError, match="no positions"):
        lists.listed_variants(tmp_path / "list", np.arange(300).astype(TEXT))


HUMAN = "1 chr01 2 22 X chrx Y 23 chr24 25 26 MT chrM XY 0 un-1"
YEAST = "chrI chrIV chrIX chrX chrXI chrM"


@pytest.mark.parametrize(
    ("names", "n_autosomes", "wanted", "expected"),
    [
        (HUMAN, 22, "X Y", "X chrx Y 23 chr24"),
        (HUMAN, 22, "chr1 26 un-1", "1 chr01 26 MT chrM un-1"),
        (HUMAN, 22, "2-X", "2 22 X chrx 23"),
        (HUMAN, 26, "X Y", "X chrx Y"),
        ("1 22 X Y", None, "2-23", "22 X"),
        ("01 0X 0Y 0M XY", None, "X Y MT", "0X 0Y 0M"),
        ("19 20 21 X", 19, "X", "20 X"),
        ("23 24 38 X scaffold_23", None, "X Y", "X"),
        ("23 24 38 X scaffold_23", None, "1-23", "23"),
        ("23 24 38 X Y scaffold_23", None, "24-X", "24 38 X"),
        (YEAST, None, "IV-X", "chrIV chrIX chrX"),
        (YEAST, 16, "1 10 MT", "chrI chrX chrM"),
    ],
)
def test_chromosomes(names, n_autosomes, wanted, expected):
    names = np.array(names.split(), TEXT)
    chromosomes = Chromosomes(names, n_autosomes)
    assert names[chromosomes.on(chromosomes.named_by(wanted.split()))].tolist() == expected.split()
