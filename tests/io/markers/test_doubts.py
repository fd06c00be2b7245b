"""Tables that could pass for others, and programs' files that have been edited since."""

import numpy as np
import pytest

from hpcgen.io.traits import read as read_trait
from tests.io.markers.studies import (
    CHROMOSOMES,
    COPIES,
    INBRED,
    MARKERS,
    POSITIONS,
    advice,
    assert_is_mapped,
    assert_is_the_study,
    by_marker,
    read,
    refusal,
    spelled,
    transposed,
    write,
)
from tests.io.markers.test_layouts import HEIGHTS, SITES, cross, hapmap, traw, with_row_numbers

TWO_CHROMOSOMES = [1] * 15 + [2] * 15  # which look like calls


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


@pytest.mark.parametrize(
    "columns",
    [
        {"Chr_v4": TWO_CHROMOSOMES},
        {"Linkage": TWO_CHROMOSOMES, "pos": POSITIONS},
        {"cM": [0] * 30, "chrom": CHROMOSOMES, "pos": POSITIONS},
        {"chrom": CHROMOSOMES, "pos": POSITIONS, "Notes": ["NA"] * 30},
        {"Family_ID": TWO_CHROMOSOMES},
    ],
)
def test_annotation_that_looks_like_calls_is_asked_about(path, columns):
    (ignore,) = advice(refusal(write(path, by_marker(**columns))), "--ignore")
    assert_is_the_study(read(path, ignore=ignore))


def test_a_second_map_is_not_a_sample(path):
    rows = by_marker(chromosome_number=CHROMOSOMES, pos=POSITIONS, LG=TWO_CHROMOSOMES)
    found = read(write(path, rows))
    assert_is_the_study(found)
    assert_is_mapped(found)


@pytest.mark.parametrize("turn", [list, transposed])
def test_frequencies_after_whole_calls_are_asked_about(path, turn):
    rows = [*by_marker(), ["p_alt", *np.linspace(0.1, 0.9, 21).round(3)]]
    write(path, turn(rows))
    side = "columns" if turn is list else "rows"
    (ignore,) = advice(refusal(path, samples_in=side), "--ignore")
    assert_is_the_study(read(path, ignore=ignore, samples_in=side))


def test_one_marker_of_dosages_is_kept_by_its_codes(path):
    write(path, [*by_marker(), ["imputed1", *np.linspace(0.01, 0.4, 21).round(3)]])
    (codes,) = advice(refusal(path), "--codes")
    np.testing.assert_array_equal(read(path, codes=codes).copies, [*COPIES, [0] * 21])


@pytest.mark.parametrize(
    ("letters", "copies"),
    [
        ("B H D U", COPIES),
        ("a h c -", COPIES),
        ("BB - CC -", INBRED),
        ("R - S NA", INBRED),
        ("0 1 2 5", COPIES),
        ("0 1 2 -1", INBRED),
        ("A X B -", COPIES),
        ("a x b -", np.minimum(COPIES, 1)),
    ],
)
def test_codes_that_fit_another_coding_by_chance_are_asked_about(path, letters, copies):
    write(path, by_marker(codes=letters.split(), copies=copies))
    codes = advice(refusal(path), "--codes")[0]
    assert_is_the_study(read(path, codes=codes), copies)


def test_x_is_missing_beside_h_or_if_the_codes_say_so(path):
    assert_is_the_study(read(write(path, by_marker(codes="A H B X".split()))))
    message = refusal(write(path, by_marker(codes="A - B X".split(), copies=INBRED)))
    assert ", line " in message
    assert_is_the_study(read(path, codes=advice(message, "--codes")[1]), INBRED)


@pytest.mark.parametrize("place", [1, 31])
@pytest.mark.parametrize("turn", [list, transposed])
@pytest.mark.parametrize("name", ["blight", "T2D"])
def test_a_status_under_an_odd_name_is_asked_about(path, name, turn, place):
    side = "columns" if turn is list else "rows"
    status = [1, 1, 2] * 7

    def table(*row):
        rows = by_marker()
        rows.insert(place, row)
        return write(path, turn(rows))

    message = refusal(table(name, *status), samples_in=side)
    (ignore,) = advice(message, "--ignore")
    assert_is_the_study(read(path, ignore=ignore, samples_in=side))

    # It is a marker if a map has it, if it is named like one, or if it has all three calls.
    sites = write(path.with_name("map"), [*SITES, (name, 1, 5)])
    assert len(read(path, map=sites, samples_in=side).variants) == 31
    assert "a name like 'PZ" in message
    for row in ("PZ99.a", *status), (name, 0, *status[1:]):
        assert len(read(table(*row), samples_in=side).variants) == 31


@pytest.mark.parametrize("rows", [by_marker(), transposed(by_marker("taxa")), hapmap(), cross()])
def test_a_misspelt_name_to_ignore_is_refused(path, rows):
    assert "no column or row 'Ky3'" in refusal(write(path, rows), ignore=("PZ3.a", "Ky3"))
    assert read(path, ignore=("PZ3.a", "Ky-3")).copies.shape == (29, 20)


@pytest.mark.parametrize("n_repeats", [1, 5])
@pytest.mark.parametrize("has_positions", [True, False])
def test_a_rotated_cross_with_its_traits_last(path, has_positions, n_repeats):
    traits, markers = cross(has_positions)[:4], cross(has_positions)[4:]
    markers = [[f"{name}{i}", *rest] for name, *rest in markers for i in range(n_repeats)]
    message = refusal(write(path, markers + traits, ","))
    assert f"line {len(markers) + 1}: 'sex'" in message
    assert "to the top" in message
    assert len(read(write(path, traits + markers, ",")).variants) == len(markers)


def test_tetraploid_calls_are_named_as_such(path):
    assert "diploid" in refusal(write(path, by_marker(codes="AAAA AAAG GGGG NA".split())))


def test_a_backcross_with_partly_known_calls(path):
    copies = np.where(COPIES == 2, 1, COPIES)
    write(path, by_marker(codes=["A", "H", "B", "C"], copies=copies))
    codes = advice(refusal(path), "--codes")[1]
    assert_is_the_study(read(path, codes=codes), copies)


def test_alleles_one_and_two_with_zeros_for_missing(path):
    write(path, by_marker(codes=["1/1", "1/2", "2/2", "0/0"]))
    assert_is_the_study(read(path, codes=("1/1", "1/2", "2/2")))


def test_single_alleles_and_lists_of_calls_are_refused(path):
    header, *rows = transposed(by_marker("line", ["GG", "AG", "AA", "00"]))
    for endings in ("_1", "_2"), ("", ".1"):
        names = [name + ending for name in MARKERS for ending in endings]
        write(path, [["line", *names], *([name, *"".join(calls)] for name, *calls in rows)])
        assert "two columns for each marker" in refusal(path)

    halves = ([name, *(call[i] for call in calls)] for name, *calls in rows for i in (0, 1))
    assert "two rows for each sample" in refusal(write(path, [header, *halves]))

    listed = ([row[0], *pair] for row in rows for pair in zip(MARKERS, row[1:], strict=True))
    write(path, [["Sample ID", "SNP Name", "Call"], *listed])
    assert "a row for each call" in refusal(path)


EMPTY = [""] * 24
EDITS = {
    "traits last": lambda rows: rows[4:] + rows[:4],
    "traits on both sides": lambda rows: rows[:2] + rows[4:] + rows[2:4],
    "empty columns": lambda rows: [EMPTY, *rows[:4], EMPTY, *rows[4:14], EMPTY, *rows[14:]],
    "NA": lambda rows: [[cell if cell != "" else "NA" for cell in row] for row in rows],
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_cross_with_its_traits_anywhere(path, edit):
    found = read(write(path, transposed(EDITS[edit](cross())), ","))
    assert_is_the_study(found)
    assert_is_mapped(found)
    assert found.stream.samples.phenotype.tolist() == HEIGHTS
    assert read_trait(found.stream, None, None, None).name == "height"


@pytest.mark.parametrize("turn", [list, transposed])
def test_a_cross_with_an_unplaced_marker(path, turn):
    rows = cross()
    rows[9][2] = ""
    found = read(write(path, turn(rows), ","))
    assert_is_the_study(found)
    assert found.variants.position[4:7].tolist() == [POSITIONS[4], 0, POSITIONS[6]]


def test_a_first_sample_without_a_trait_is_not_a_row_of_positions(path):
    copies = COPIES.clip(0)
    markers = zip(MARKERS, CHROMOSOMES, spelled(copies=copies), strict=True)
    rows = [["height", "", "", *HEIGHTS[1:]], *([name, f"c{c}", *row] for name, c, row in markers)]
    np.testing.assert_array_equal(read(write(path, transposed(rows), ",")).copies, copies)


def test_files_that_have_been_through_r(path):
    header, *rows = traw()
    header[2] = "X.C.M"
    found = read(write(path, with_row_numbers([header, *rows]), ","))
    np.testing.assert_array_equal(found.copies, COPIES)
    assert_is_mapped(found)

    names, *calls = transposed(by_marker("IID"))
    header = [*"FID IID PAT MAT SEX PHENOTYPE".split(), *(f"{name}_A" for name in names[1:])]
    rows = ([i + 1, 0, name, 0, 0, 1, -9, *row] for i, (name, *row) in enumerate(calls))
    assert_is_the_study(read(write(path, [header, *rows], " ")))

    expected = read(write(path, hapmap())).copies
    without_strand = [row[:4] + row[5:] for row in hapmap()]
    for rows in with_row_numbers(hapmap()), transposed(hapmap()), without_strand:
        found = read(write(path, rows, ","))
        assert_is_the_study(found, expected)
        assert_is_mapped(found)


@pytest.mark.parametrize(
    ("header", "site"),
    [
        ("Index Name Chromosome Position SNP", "7 {0} {1} {2} [A/G]"),
        ("marker offset grp", "{0} {2} {1}"),
        ("", "{1} {2} {0}"),
    ],
)
def test_maps_in_other_orders(path, tmp_path, header, site):
    rows = [header.split(), *(site.format(*cells).split() for cells in SITES)]
    assert_is_mapped(read(write(path, by_marker()), map=write(tmp_path / "map", rows)))
