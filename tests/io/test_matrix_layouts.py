"""Matrices as other programs and spreadsheets lay them out give their data and nothing else."""

import csv
import io
import logging
import re
import shlex

import h5py
import numpy as np
import pytest

from hpcgen.errors import InputError, UsageError
from hpcgen.io import arranging, matrices, text
from hpcgen.io.in_memory import MatrixInMemory
from hpcgen.io.options import ReadingOptions
from hpcgen.io.request import Request

RANDOM = np.random.default_rng(0)
COUNTS = RANDOM.poisson(RANDOM.gamma(1, 60, (14, 6)))
GENES = [f"G{i}" for i in range(14)]
SAMPLES = [f"S{i}" for i in range(6)]
NUMBERS = RANDOM.choice(np.arange(1000, 90_000), 14, replace=False).tolist()
TRUTH = GENES, SAMPLES, COUNTS
TOTAL = ["Total", *COUNTS.sum(axis=0)]


def table(before=None, after=None, samples=SAMPLES):
    """The counts between other columns, each of which is a list or one cell for all rows."""
    before = {"gene": GENES} if before is None else before
    columns = [*before.items(), *zip(samples, COUNTS.T.tolist(), strict=True)]
    columns += (after or {}).items()
    cells = [[name, *(c if isinstance(c, list) else [c] * len(GENES))] for name, c in columns]
    return [list(row) for row in zip(*cells, strict=True)]


HEADER, *ROWS = table()


def save(path, rows, separator="\t", is_padded=False):
    """A row that is text is written as it is, unless a spreadsheet is to pad it."""
    width = max(len(row) for row in rows if isinstance(row, list))
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, lineterminator="\r\n" if is_padded else "\n")
    for row in rows:
        if is_padded:
            cells = row.split("\t") if isinstance(row, str) else row
            writer.writerow(cells + [""] * (width - len(cells)))
        elif isinstance(row, str):
            out.write(row + "\n")
        else:
            writer.writerow(row)
    path.write_text(out.getvalue(), newline="")
    return path


def read(path, **options):
    matrix = matrices.read(path, Request(ReadingOptions(**options), path.parent))
    names, blocks = zip(*matrix.blocks, strict=True)
    rows = None if names[0] is None else [name for block in names for name in block]
    assert {block.shape[1] for block in blocks} == {matrix.n_columns}
    return rows, matrix.column_names, np.concatenate(blocks)


def refusal(path, **options):
    with pytest.raises(InputError) as caught:
        read(path, **options)
    return str(caught.value)


def advised(message, which=0):
    """The names that a message tells the user to give to --ignore."""
    typed = re.findall(r"add --ignore ('[^']*'|\S+?)[.,]? (?:If|Other|$)", message + " ")[which]
    return tuple(shlex.split(typed)[0].split(","))


LOCUS = {"Chr": "chr1;chr1", "Start": "11;95", "End": "50;99", "Strand": "+;+", "Length": NUMBERS}
LAYOUTS = {
    "GCT 1.2": ["#1.2", [14, 6], *table({"Name": GENES, "Description": "na"})],
    "GCT 1.3": [
        *("#1.3", [14, 6, 2, 2], ["id", "weight", "kind", *SAMPLES]),
        *(["dose", "na", "na", *range(6)], ["organ", "na", "na", *"abcabc"]),
        *table({"id": GENES, "weight": 0.5, "kind": "x"})[1:],
    ],
    "GTEx": ["#1.3", [14, 6, 2, 0], *table({"id": [*range(14)], "Name": GENES, "Description": 1})],
    "GEO": [
        '!Series_title\t"Liver, 2 days"',
        *[["!Sample_channel_count", *[1] * 6]] * 70,
        "!series_matrix_table_begin",
        *table({"ID_REF": GENES}),
        "!series_matrix_table_end",
    ],
    "featureCounts": [
        '# Program:featureCounts v2.0.1; Command:"featureCounts" "-T" "4" "-o" "counts"',
        *table({"Geneid": GENES} | LOCUS),
    ],
    "HTSeq": [HEADER, *ROWS, ["__no_feature", *NUMBERS[:6]], ["__ambiguous", *[0] * 6]],
    "STAR": [HEADER, ["N_unmapped", *NUMBERS[:6]], ["N_noFeature", *NUMBERS[6:12]], *ROWS],
    "cBioPortal": table({"Hugo_Symbol": ["", *GENES[1:]], "Entrez_Gene_Id": ["G0", *NUMBERS[1:]]}),
    "BED": table({"#chr": 1, "start": NUMBERS, "end": NUMBERS, "phenotype_id": GENES}),
    "RSEM": table({"gene_id": GENES, "transcript_id(s)": "T1,T2", "effective_length": 812.5}),
    "QIIME": [
        "# Constructed from biom file",
        *table({"#OTU ID": GENES}, {"taxonomy": "k__Bacteria; p__Firmicutes"}),
    ],
    "ranks": table({"": GENES}, {"Kingdom": "Bacteria", "Genus": ["Bacillus", "NA"] * 7}),
    "a linkage map": table({"marker": GENES, "LG": 2, "cM": 0.5}),
    "rrBLUP": table({"marker": GENES, "chrom": 2, "pos": NUMBERS}),
    "R's row numbers": table({"": [*range(1, 15)], "gene": GENES}),
    "R's short header": ["Counts of reads", SAMPLES, *ROWS],
    "titles": ["Table 2, counts", "Year:\t2021", "", ["", *"aaabbb"], HEADER, *ROWS],
    "ages above": [["Age", *range(30, 36)], HEADER, *ROWS],
    "footnotes": [HEADER, *ROWS, TOTAL, "", "Confidential", "* Source: our lab, 2021"],
    "one footnote": [HEADER, *ROWS, "Counted in two runs"],
    "statistics": [HEADER, *ROWS, ["Mean", *COUNTS.mean(axis=0).round(2)], ["SD", *COUNTS.std(0)]],
    "subtotals": [
        *(HEADER, *ROWS[:5], ["Kinases Total", *COUNTS[:5].sum(axis=0)]),
        *(*ROWS[5:], ["Others Total", *COUNTS[5:].sum(axis=0)], ["Grand Total", *TOTAL[1:]]),
    ],
    "unnamed total": [HEADER, *ROWS, ["", *TOTAL[1:]]],
    "both totals": [
        *table(after={"Total": COUNTS.sum(axis=1).tolist(), "Max": COUNTS.max(axis=1).tolist()}),
        [*TOTAL, COUNTS.sum(), ""],
    ],
    "unnamed totals at the right": table(after={"": COUNTS.sum(axis=1).tolist()}),
    "a margin": ["\tCounts", *table({"": "", "gene": GENES})],
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_only_the_data_are_read(tmp_path, monkeypatch, name):
    for saving in ("\t", False), (",", False), (",", True), (";", True), ("\t", True):
        np.testing.assert_equal(read(save(tmp_path / "x", LAYOUTS[name], *saving)), TRUTH)
    monkeypatch.setattr(text, "_BLOCK_BYTES", 50)
    np.testing.assert_equal(read(tmp_path / "x"), TRUTH)


@pytest.mark.parametrize("title", ["Counts", "Reads of 14 genes in 6 samples", "# a b c d e f g"])
def test_titles_between_spaces(tmp_path, title):
    rows = [title, HEADER, *ROWS, TOTAL, "Made on 3 May 2021"]
    np.testing.assert_equal(read(save(tmp_path / "x", rows, " ")), TRUTH)


def test_a_comment_is_not_a_header_over_numbers(tmp_path):
    for comment, names in ("a b c d e f", [*"abcdef"]), ("my five words of note", None):
        np.savetxt(tmp_path / "x", COUNTS, "%d", header=comment)
        np.testing.assert_equal(read(tmp_path / "x"), (None, names, COUNTS))


@pytest.mark.parametrize("corner", ["ID_REF", "Symbol", "Taxon", "#OTU ID", None])
def test_numbers_as_names(tmp_path, corner):
    samples = list(map(str, NUMBERS[:6]))
    header, *rows = table({corner: GENES if corner is None else NUMBERS}, samples=samples)
    rows = ["A title", header if corner else samples, *rows]
    genes = list(map(str, NUMBERS)) if corner else GENES
    np.testing.assert_equal(read(save(tmp_path / "x", rows)), (genes, samples, COUNTS))


def test_a_locus_names_rows_that_have_no_id(tmp_path):
    rows, *_ = read(save(tmp_path / "x", table({"chrom": 3, "pos": NUMBERS})))
    assert rows == [f"3:{position}" for position in NUMBERS]


@pytest.mark.parametrize(
    "samples",
    [
        ["pos", "neg", "a", "b", "c", "d"],
        ["Start", "a", "b", "c", "d", "End"],
        ["Total", "Nuclear", "Polysome", "David", "Thyroid", "Max"],
        ["TCGA-GC-A3BM", "WT", "KO1", "KO2", "KO3", "KO4"],
    ],
)
def test_samples_with_unlucky_names_stay(tmp_path, samples):
    path = save(tmp_path / "x", table(samples=samples))
    np.testing.assert_equal(read(path), (GENES, samples, COUNTS))


def test_rows_with_unlucky_names_or_no_values_stay(tmp_path):
    names = ["Oleic acid", "MAX", "Total protein", "Mean", "sd", *GENES[5:]]
    rows = [*table({"": names})[1:], ["G14", *[""] * 6]]
    expected = [*names, "G14"], None, np.vstack([COUNTS, [np.nan] * 6])
    np.testing.assert_equal(read(save(tmp_path / "x", rows)), expected)


DOUBTS = {
    "a hint": table({"gene": GENES, "GC": 41}),
    "large numbers": table({"gene": GENES, "GI": NUMBERS}),
    "fractions": table({"gene": GENES, "Tau value": 0.25}),
    "apart": table({"gene": GENES, "x": 3, "strand": "+"}),
    "a row of words": [HEADER, ["tissue", *["liver"] * 6], *ROWS],
    "rows about samples": [HEADER, ["Batch", 1, 1, 1, 2, 2, 2], ["Age", *range(30, 36)], *ROWS],
    "a last sum": [HEADER, *ROWS, ["All genes", *TOTAL[1:]]],
    "a first sum": [HEADER, ["Depth", *TOTAL[1:]], *ROWS],
    "a median": [HEADER, *ROWS, ["Median", *np.median(COUNTS, axis=0)]],
    "a column of sums": table(after={"All": COUNTS.sum(axis=1).tolist()}),
    "a stale total": table(after={"Total": 9999}),
    "percentages": table(after={"share": "5%"}),
}


@pytest.mark.parametrize("name", DOUBTS)
def test_a_doubt_is_settled_as_its_message_says(tmp_path, name):
    path = save(tmp_path / "x", DOUBTS[name])
    np.testing.assert_equal(read(path, ignore=advised(refusal(path))), TRUTH)


def test_what_is_doubted_can_be_kept_as_its_message_says(tmp_path):
    path = save(tmp_path / "x", DOUBTS["apart"])
    assert read(path, ignore=advised(refusal(path), 1))[1] == ["x", *SAMPLES]
    assert read(save(path, table(after={"GI": NUMBERS})))[1] == [*SAMPLES, "GI"]
    assert read(save(path, table(after={"Whole": 9999})))[1] == [*SAMPLES, "Whole"]
    for name in "Batch", "All genes":
        rows = [HEADER, *ROWS[:7], [name, *TOTAL[1:]], *ROWS[7:]]
        assert read(save(path, rows))[0] == [*GENES[:7], name, *GENES[7:]]


def test_numbers_that_may_be_names_are_asked_about(tmp_path):
    days = [0, 2, 4, 6, 8, 10]
    path = save(tmp_path / "x", [["Day", *days], *ROWS])
    assert "write ID in place of 'Day'" in refusal(path)
    np.testing.assert_equal(read(path, ignore=("Day",)), (GENES, None, COUNTS))
    assert read(save(path, [["ID", *days], *ROWS]))[1] == list(map(str, days))
    assert len(read(save(path, [HEADER, *ROWS, ["Day", *days]]))[0]) == 15
    assert "add a header above" in refusal(save(path, [["x", *days], *ROWS]))
    assert len(read(save(path, [HEADER, ["x", *days], *ROWS]))[0]) == 15

    _, *rows = table({"": sorted(NUMBERS)})
    assert "Add a header" in refusal(save(path, rows))
    np.testing.assert_equal(read(save(path, [["ID", *SAMPLES], *rows]))[2], COUNTS)
    assert len(read(save(path, [[f"s{i}" for i in range(7)], *rows]))[1]) == 7


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([HEADER, *ROWS, ROWS[0][:3]], "line 16 has 3 fields"),
        ([HEADER, *ROWS, ROWS[0][:1]], "line 16 has 1 fields"),
        ([HEADER, ROWS[0][:3], *ROWS], "line 2 has 3 fields"),
        ([HEADER, *ROWS, HEADER, *ROWS], "line 16: the row 'gene'"),
        ([HEADER[:-2], *ROWS], "line 1 has 5 fields, and the rows below have 7"),
        (LAYOUTS["GCT 1.2"][:-1], "has 13 rows, but line 2 declares 14"),
        (["#1.2", [14, 6], *table()], "line 2 declares 6 of data after 2"),
        ([["marker", "pos", "a", "b"], *[["m", 5, "AA", "AB"]] * 3], "--genotypes"),
        ([["marker", "a", "b"], *[["m", "A/G", "G/G"]] * 3], "--genotypes"),
        ([HEADER, TOTAL], "no rows"),
    ],
)
def test_damage_is_not_taken_for_a_note(tmp_path, rows, message):
    assert message in refusal(save(tmp_path / "x", rows))


def turned(corner, genes, samples=SAMPLES):
    return [[corner, *genes], *([name, *row] for name, row in zip(samples, COUNTS.T, strict=True))]


def test_names_settle_the_orientation_or_it_is_asked_for(tmp_path):
    markers = [f"rs{i}" for i in range(14)]
    path = save(tmp_path / "x", turned("taxa", markers))
    np.testing.assert_equal(read(path), (markers, SAMPLES, COUNTS))
    for corner, genes in ("sample_id", GENES), ("", markers), ("", GENES):
        assert "--samples-in rows" in refusal(save(path, turned(corner, genes)))
        np.testing.assert_equal(read(path, samples_in="rows"), (genes, SAMPLES, COUNTS))
        np.testing.assert_equal(read(path, samples_in="columns"), (SAMPLES, genes, COUNTS.T))
    np.testing.assert_equal(read(save(path, table({"sample": GENES}))), TRUTH)

    header, *rows = turned("", GENES)
    save(path, [header, ["chrom", *["X"] * 14], ["pos", *NUMBERS], *rows])
    np.testing.assert_equal(read(path, samples_in="rows"), TRUTH)


@pytest.mark.parametrize("values_at_once", [1, 30, 1000])
def test_binary_files_are_transposed(tmp_path, monkeypatch, values_at_once):
    monkeypatch.setattr(arranging, "_VALUES_AT_ONCE", values_at_once)
    monkeypatch.setattr(matrices, "_BLOCK_VALUES", 12)
    np.save(tmp_path / "x.npy", COUNTS)
    np.testing.assert_equal(read(tmp_path / "x.npy", samples_in="rows"), (None, None, COUNTS.T))
    assert [path.name for path in tmp_path.iterdir()] == ["x.npy"]
    assert "no names for --ignore" in refusal(tmp_path / "x.npy", ignore=("1",))


def test_the_options_apply_to_hdf5_and_to_arrays(tmp_path):
    options = {"samples_in": "rows", "ignore": ("G0", "S5")}
    expected = SAMPLES[:5], GENES[1:], COUNTS[1:, :5].T
    path = save(tmp_path / "x", table())
    np.testing.assert_equal(read(path, **options), expected)
    matrices.write(tmp_path / "x.h5", matrices.read(path, Request()))
    np.testing.assert_equal(read(tmp_path / "x.h5", **options), expected)
    with h5py.File(tmp_path / "y.h5", "w") as file:
        file["x"] = COUNTS
    np.testing.assert_equal(read(tmp_path / "y.h5", samples_in="rows")[2], COUNTS.T)

    values = np.column_stack([[*NUMBERS, 0], np.vstack([COUNTS, TOTAL[1:]])])
    frame = MatrixInMemory("data", values, [*GENES, "Total"], ["Length", *SAMPLES])
    found = frame.arranged(ReadingOptions(**options))
    np.testing.assert_equal((found.row_names, found.column_names, found.array), expected)


def test_options_are_never_passed_over(tmp_path):
    path = save(tmp_path / "x", table())
    assert "no column or row 'S9' for --ignore" in refusal(path, ignore=("S1", "S9"))
    for options in {"map": path}, {"codes": ("A", "H", "B")}:
        with pytest.raises(UsageError, match="--genotypes"):
            read(path, **options)


def test_the_log_says_what_was_left_out(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "hpcgen"):
        read(save(tmp_path / "x", [*LAYOUTS["rrBLUP"], ["Total", "", "", *TOTAL[1:]], "* A note"]))
    for words in "named by 'marker'", "'chrom', 'pos'", "'Total'", "'* A note'":
        assert words in caplog.text


def test_a_series_matrix_without_values_says_where_they_are(tmp_path):
    rows = ["!series_matrix_table_begin", ["ID_REF", *SAMPLES], "!series_matrix_table_end"]
    save(tmp_path / "series", rows)
    with pytest.raises(InputError, match=r"line 2: .* no values.* supplementary files"):
        matrices.read(tmp_path / "series", Request())
