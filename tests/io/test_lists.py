"""Lists of samples, variants, pairs and chromosomes select what they name."""

import numpy as np
import pytest

from hpcgen.errors import InputError
from hpcgen.io import lists, plink
from hpcgen.io.chromosomes import Chromosomes
from hpcgen.io.genotypes import TEXT


@pytest.mark.parametrize(
    "text",
    [
        "f3 s3|f1 s1|f1 s1|x y",
        "s1|s3|unknown",
        "f1 s1 0 0 1 2|f3 s3|f3 s3 a note",
        "#IID|s3|s1",
        'A title|"IID","FID"|"s1","f1"|"s3","f3"',
        "s1 s1|s3 s3",
    ],
)
def test_lists_of_samples(small, text):
    small.with_name("list").write_text(text.replace("|", "\r\n"))
    listed = lists.listed_samples(small.with_name("list"), plink.read(small), must_match=True)
    assert np.flatnonzero(listed).tolist() == [1, 3]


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


HUMAN = "1 chr01 2 22 X chrx Y 23 chr24 25 26 MT chrM XY 0 un-1"


@pytest.mark.parametrize(
    ("names", "n_autosomes", "wanted", "expected"),
    [
        (HUMAN, None, "X Y", "X chrx Y 23 chr24"),
        (HUMAN, None, "chr1 26 un-1", "1 chr01 26 MT chrM un-1"),
        (HUMAN, None, "2-X", "2 22 X chrx 23"),
        (HUMAN, 26, "X Y", "X chrx Y"),
        ("01 0X 0Y 0M XY", None, "X Y MT", "0X 0Y 0M"),
        ("19 20 21 X", 19, "X", "20 X"),
        ("23 24 38 X scaffold_23", None, "X Y", "X"),
        ("23 24 38 X scaffold_23", None, "1-23", "23"),
    ],
)
def test_chromosomes(names, n_autosomes, wanted, expected):
    names = np.array(names.split(), TEXT)
    assert names[Chromosomes(names, n_autosomes).on(wanted.split())].tolist() == expected.split()
