"""Where tables have their calls, their names and their maps."""

import numpy as np
import pytest

from tests.io.markers.studies import (
    CHROMOSOMES,
    COPIES,
    IDS,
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

CENTIMORGANS = [position / 1e6 for position in POSITIONS]
HEIGHTS = [f"{60 + i / 4}" for i in range(len(IDS))]
SITES = list(zip(MARKERS, CHROMOSOMES, POSITIONS, strict=True))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


def hapmap():
    unused = "strand assembly# center protLSID assayLSID panelLSID QCcode".split()
    columns = {"alleles": ["G/A"] * 30, "chrom": CHROMOSOMES, "pos": POSITIONS}
    columns |= dict.fromkeys(unused, ["NA"] * 30)
    return by_marker("rs#", ["GG", "AG", "AA", "NN"], **columns)


def traw():
    rows = zip(SITES, spelled(), strict=True)
    header = [*"CHR SNP (C)M POS COUNTED ALT".split(), *(f"f_1_{name}" for name in IDS)]
    return [header, *([c, name, 0, p, "A", "G", *calls] for (name, c, p), calls in rows)]


def cross(has_positions=True):
    traits = [["sex", "", "", *[0] * 21], ["id", "", "", *IDS], ["height", "", "", *HEIGHTS]]
    traits.append(["weight", "", "", "-", *[3] * 20])
    rows = traits + by_marker(codes=["A", "H", "B", "-"], chrom=CHROMOSOMES, cM=CENTIMORGANS)[1:]
    return rows if has_positions else [row[:2] + row[3:] for row in rows]


def as_r_writes_it(rows):
    return [[f'"{cell}"' for cell in row] for row in rows]


def with_row_numbers(rows):
    return [[number or "", *row] for number, row in enumerate(rows)]


SAVINGS = {
    "plain": lambda rows: rows,
    "quoted": as_r_writes_it,
    "titled": lambda rows: [["Maize panel of 2024"], [], ["Plate", 7], *rows],
    "from a sheet": lambda rows: [[*row, "", ""] for row in [["Title"], *rows, [""] * 9]],
}


@pytest.mark.parametrize("separator", ["\t", ",", ";", " "])
@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_table_with_a_map_however_it_is_saved(path, separator, saving, is_transposed):
    rows = by_marker(chrom=CHROMOSOMES, pos=POSITIONS)
    rows = transposed(rows) if is_transposed else rows
    found = read(write(path, SAVINGS[saving](rows), separator))
    assert_is_the_study(found)
    assert_is_mapped(found)
    assert not found.stream.hints.in_centimorgans


@pytest.mark.parametrize("saving", SAVINGS)
def test_hapmap(path, saving):
    found = read(write(path, SAVINGS[saving](hapmap())))
    is_swapped = (found.variants.a1 == "G")[:, None] & (COPIES >= 0)
    assert_is_the_study(found, np.where(is_swapped, 2 - COPIES, COPIES))
    assert_is_mapped(found)


def test_plink_raw(path):
    names = [f"{name}_{suffix}" for name in MARKERS for suffix in ("T(/C)", "HET")]
    cells = np.repeat(spelled(), 2, axis=0).T.tolist()
    rows = zip(IDS, HEIGHTS, cells, strict=True)
    body = [["f", name, 0, 0, 2, height, *calls] for name, height, calls in rows]
    write(path, [[*"FID IID PAT MAT SEX PHENOTYPE".split(), *names], *body], " ")
    found = read(path)
    assert_is_the_study(found)
    assert found.stream.samples.phenotype.tolist() == HEIGHTS
    assert found.stream.samples.fid[0] == "f"
    assert (found.variants.a1[0], found.variants.a2[0]) == ("T", "C")
    assert "one of 'PHENOTYPE'" in refusal(path, trait_name="height")
    assert read(path, trait_name="PHENOTYPE").ids == IDS


def test_plink_traw_whose_families_have_underscores(path, tmp_path):
    traits = write(tmp_path / "traits", [["IID", "y"], *zip(IDS, HEIGHTS, strict=True)])
    found = read(write(path, traw()), trait_table=traits)
    assert_is_the_study(found)
    assert_is_mapped(found)
    assert found.stream.samples.fid[0] == "f_1"
    assert "Leave out --samples-in" in refusal(path, samples_in="rows")


@pytest.mark.parametrize("has_positions", [True, False])
@pytest.mark.parametrize("turn", [list, transposed])
def test_crosses(path, turn, has_positions):
    found = read(write(path, turn(cross(has_positions)), ","))
    assert_is_the_study(found)
    assert found.stream.samples.phenotype.tolist() == HEIGHTS
    assert found.stream.samples.sex[0] == "2"
    assert found.stream.hints.in_centimorgans == has_positions
    if has_positions:
        assert_is_mapped(found)
    assert "'height', 'weight'" in refusal(path, trait_name="length")
    assert read(path, trait_name="weight").stream.samples.phenotype[:2].tolist() == ["NA", "3"]


def test_a_rotated_cross_with_many_traits_and_no_ids(path):
    traits = [[f"gene{i}", "", "", *HEIGHTS] for i in range(150)]
    found = read(write(path, traits + cross()[4:], ","), trait_name="gene149")
    assert found.ids == [str(i + 1) for i in range(21)]
    np.testing.assert_array_equal(found.copies, COPIES)


def test_tassel_numeric_and_flapjack(path, tmp_path):
    rows = transposed(by_marker("<Marker>", ["0", "", "1", "NA"], INBRED))
    assert_is_the_study(read(write(path, [["<Numeric>"], *rows])), INBRED)

    rows = transposed(by_marker("", ["A", "A/B", "B", "-"]))
    sites = write(tmp_path / "map", [["# fjFile = MAP"], [1, 9000], *SITES])
    found = read(write(path, [["# fjFile = GENOTYPE"], *rows]), map=sites)
    assert_is_the_study(found)
    assert_is_mapped(found)


def test_row_names_and_row_numbers_as_r_writes_them(path):
    header, *rows = by_marker()
    assert_is_the_study(read(write(path, as_r_writes_it([header[1:], *rows]), " ")))
    assert_is_the_study(read(write(path, with_row_numbers(transposed(by_marker("taxa"))), ",")))


def test_orientation(path, tmp_path):
    traits = write(tmp_path / "traits", [["Taxa", "y"], *zip(IDS, HEIGHTS, strict=True)])
    sites = write(tmp_path / "map", SITES)
    for turn, side in (list, "columns"), (transposed, "rows"):
        write(path, turn(by_marker("")))
        assert_is_the_study(read(path, samples_in=side))
        assert_is_the_study(read(path, trait_table=traits))
        assert_is_the_study(read(path, map=sites))
    assert_is_the_study(read(write(path, transposed(by_marker("Line")))))
    assert_is_the_study(read(write(path, by_marker("id"))))


@pytest.mark.parametrize(("corner", "name"), [("", "rs{}"), ("", "PZ{}.a"), ("marker", "rs{}")])
def test_a_table_that_suggests_samples_in_rows_is_asked_about(path, corner, name):
    copies = np.tile(COPIES, (2, 1))
    ids = [f"line{i}" for i in range(21)] if corner else IDS
    rows = ([name.format(i), *calls] for i, calls in enumerate(spelled(copies=copies)))
    write(path, transposed([[corner, *ids], *rows]))
    assert ("rows",) in advice(refusal(path), "--samples-in")
    np.testing.assert_array_equal(read(path, samples_in="rows").copies, copies)


def test_samples_without_names_are_numbered_as_the_traits_are(path, tmp_path):
    write(path, spelled(["0", "1", "2", ""]), ",")
    np.save(tmp_path / "matrix.npy", np.where(COPIES < 0, 9, COPIES))
    for source in path, tmp_path / "matrix.npy":
        found = read(source, map=write(tmp_path / "map", SITES))
        assert found.ids[0] == "0"
        assert found.variants.id.tolist() == MARKERS
        np.testing.assert_array_equal(found.copies, COPIES)
        traits = write(tmp_path / "traits", [["IID", "y"], *enumerate(HEIGHTS, 1)])
        assert read(source, trait_table=traits).ids[0] == "1"
        write(traits, [["IID", "y"], *enumerate(HEIGHTS[2:], 1)])
        assert "samples' IDs" in refusal(source, trait_table=traits)
        assert "without names" in refusal(source, map=write(tmp_path / "map", SITES[1:]))


@pytest.mark.parametrize(
    "columns",
    [
        {"Gene symbol": [f"g{i}" for i in range(30)]},
        {"Entrez": range(5000, 5030), "score": np.linspace(0.1, 0.9, 30)},
        {"MAF": [0.5] * 30},
        {"group": [1, 2] * 15},
    ],
)
def test_other_annotation_is_asked_about(path, columns):
    write(path, by_marker(**columns))
    (ignore,) = advice(refusal(path), "--ignore")
    assert_is_the_study(read(path, ignore=ignore))


def test_annotation_without_a_header_goes_by_number(path):
    write(path, by_marker(chrom=[1] * 30, pos=POSITIONS)[1:])
    (ignore,) = advice(refusal(path), "--ignore")
    np.testing.assert_array_equal(read(path, ignore=ignore).copies, COPIES)


@pytest.mark.parametrize(
    ("place", "row"), [(1, ["sex", *[1] * 21]), (20, ["site", *["north"] * 21])]
)
def test_rows_of_annotation_are_asked_about(path, place, row):
    rows = by_marker()
    rows.insert(place, row)
    (ignore,) = advice(refusal(write(path, rows)), "--ignore")
    assert_is_the_study(read(path, ignore=ignore))


def test_totals_and_alleles_are_not_data(path):
    rows = by_marker(REF=["A"] * 30, ALT=["G"] * 30)
    rows = [[*row, 17 if i else "Sum"] for i, row in enumerate(rows)]
    assert_is_the_study(read(write(path, [*rows, ["Total", "", "", *range(22)]])))


def test_a_faulty_header_or_first_row_is_not_taken_for_a_title(path):
    header, *rows = by_marker()
    assert "line 1 has 20 fields" in refusal(write(path, [header[:-2], *rows]))
    assert "line 2 has 21 fields" in refusal(write(path, [header, rows[0][:-1], *rows[1:]]))
    assert "line 1 has 19 fields" in refusal(write(path, [rows[0][:-3], *rows[1:]]))
    assert len(read(write(path, [["#", *header[:-3]], *rows])).variants) == len(rows)


@pytest.mark.parametrize(
    ("header", "site", "is_genetic"),
    [
        (["SNP", "Chromosome", "Position"], "{name} {chromosome} {bases}", False),
        (["LG", "cM", "Locus"], "{chromosome} {genetic} {name}", True),
        (["name", "chr", "cM", "Mb"], "{name} {chromosome} 7 {genetic}", False),
        (None, "{name} {chromosome} {genetic}", True),
        (None, "{chromosome} {name} 0 {bases}", False),
        (None, "{chromosome} {name} {genetic} 0 A G", True),
        (None, "{name} {bases} {chromosome}", False),
    ],
)
def test_maps(path, tmp_path, header, site, is_genetic):
    rows = [
        site.format(name=name, chromosome=chromosome, bases=bases, genetic=bases / 1e6).split()
        for name, chromosome, bases in [("spare", 3, 5), *SITES[::-1]]
    ]
    sites = write(tmp_path / "map", [header, *rows] if header else rows, ",")
    found = read(write(path, by_marker()), map=sites)
    assert_is_mapped(found)
    assert found.stream.hints.in_centimorgans == is_genetic


def test_maps_that_do_not_fit(path, tmp_path):
    write(path, by_marker())
    sites = tmp_path / "map"
    assert read(path, map=write(sites, SITES[1:])).variants.chromosome[0] == "0"
    assert "calls 'PZ0-a'" in refusal(path, map=write(sites, [("PZ0-a", 1, 1), *SITES[1:]]))
    assert "No marker" in refusal(path, map=write(sites, [("a", 1, 1), ("b", 1, 2)]))
    assert "two places" in refusal(path, map=write(sites, [*SITES, ("PZ0.a", 2, 1)]))


def test_a_genetic_map_that_shows_only_far_down(path):
    def rows(heading):
        body = ([f"m{i}", 1, i + 0.5 * (i == 199), i % 3, 2] for i in range(200))
        return [["marker", "chr", heading, "a1x", "b1x"], *body]

    assert "head its positions cM" in refusal(write(path, rows("pos")))
    positions = read(write(path, rows("cM"))).variants.position
    assert (positions[0], positions[-1]) == (1, 199_500_000)
