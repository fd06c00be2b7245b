"""How the cells of a table become copies of an allele."""

import logging

import numpy as np
import pytest

from hpcgen.io import text, transpose
from tests.io.markers.studies import (
    COPIES,
    INBRED,
    advice,
    assert_is_the_study,
    by_marker,
    read,
    refusal,
    transposed,
    write,
)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 300)
    monkeypatch.setattr(transpose, "CALLS_AT_ONCE", 900)


@pytest.fixture(params=["columns", "rows"])
def table(request, tmp_path):
    """Writes the rows of by_marker() with the samples in columns, or in rows."""

    def written(rows):
        if request.param == "rows":
            rows = transposed([["taxa", *rows[0][1:]], *rows[1:]])
        return write(tmp_path / "table", rows)

    return written


@pytest.mark.parametrize(
    "codes",
    [
        "0 1 2 NA",
        "0 1 2 9",
        "0.0 1.0 2.0 -9",
        "0 1 2 -2147483648",
        "0,1 0,9 1,8 -",
        "-1 0 1 NA",
        "-0.9 0.3 0.7 .",
        "0 0.5 1 NA",
        "AA AB BB NC",
        "A H B -",
        "a h b u",
        "A H B C",
        "A B/A B D",
        "aa Aa AA ?",
        "0/0 1|0 1/1 ./.",
    ],
)
def test_codings_are_told_from_their_cells(table, codes):
    assert_is_the_study(read(table(by_marker(codes=codes.split()))))


@pytest.mark.parametrize(
    "codes", ["GG AG AA NN", "G/G G/A A/A ./.", "G:G A:G A:A --", "G R A N", "g r a -", "G A/G A 0"]
)
def test_nucleotides_count_the_minor_allele(table, codes):
    copies = COPIES.copy()
    copies[3] = np.where(copies[3] < 0, -1, 2 - copies[3])
    copies[4] = [0, 2] * 10 + [1]  # a tie, in which the first by name is counted
    is_g_minor = (copies == 2).sum(axis=1) > (copies == 0).sum(axis=1)

    found = read(table(by_marker(codes=codes.split(), copies=copies)))

    assert is_g_minor[3]
    assert found.variants.a1.tolist() == np.where(is_g_minor, "G", "A").tolist()
    assert_is_the_study(found, np.where(is_g_minor[:, None] & (copies >= 0), 2 - copies, copies))


@pytest.mark.parametrize(
    ("alleles", "calls", "copies", "counted"),
    [
        ("+/-", "N 0 - + +", [-1, 1, 2, 0, 0], "-"),
        ("A/-", "AA AA -- A- NN", [0, 0, 2, 1, -1], "-"),
        ("A/T", "AA AA -- AT A-", [0, 0, -1, 1, -1], "T"),
        ("I/D", "DD DD II ID NN", [0, 0, 2, 1, -1], "I"),
        ("A/AT", "A/A A/A AT/AT AT/A N/A", [0, 0, 2, 1, -1], "AT"),
        ("A/C/T", "TT TT CC CT AT", [0, 0, 2, 1, -1], "C"),
        ("T", "T T T - D", [0, 0, 0, -1, -1], "0"),
    ],
)
def test_indels_and_third_alleles(tmp_path, alleles, calls, copies, counted):
    rows = [["rs", "alleles", *(f"s{i}" for i in range(5))], ["m", alleles, *calls.split()]]
    found = read(write(tmp_path / "table", rows))
    assert found.copies.tolist() == [copies]
    assert found.variants.a1.tolist() == [counted]
    assert found.notes == (alleles == "A/C/T")


@pytest.mark.parametrize("codes", ["0 1 NA", "1 2 NA", "-1 0 NA"])
def test_two_numbers_need_codes_and_both_cures_work(table, codes):
    low, high, missing = codes.split()
    path = table(by_marker(codes=[low, "", high, missing], copies=INBRED))
    inbred, backcross = advice(refusal(path), "--codes")
    assert_is_the_study(read(path, codes=inbred), INBRED)
    assert_is_the_study(read(path, codes=backcross), np.minimum(INBRED, 1))


@pytest.mark.parametrize("codes", ["0 1 2 -1", "0.1 0.45 1 NA", "1 1.45 2 NA"])
def test_other_doubtful_numbers_are_settled_by_the_advised_codes(table, codes):
    path = table(by_marker(codes=codes.split()))
    assert_is_the_study(read(path, codes=advice(refusal(path), "--codes")[0]))


@pytest.mark.parametrize(
    "codes", ["SS SB BB -", "1 2 3 0", "11 12 22 00", "0 2 1 -", "ref het alt NA"]
)
def test_any_codes_can_be_given(table, codes):
    path = table(by_marker(codes=codes.split()))
    assert_is_the_study(read(path, codes=tuple(codes.split()[:3])))
    if codes != "0 2 1 -":
        assert "--codes" in refusal(path)


@pytest.mark.parametrize(("codes", "lowest"), [("0 1 2 NA", 0), ("-1 0 1 NA", 1)])
def test_the_last_cell_may_settle_the_coding(table, codes, lowest):
    copies = np.where(COPIES < 0, -1, lowest + COPIES % 2)
    copies[-1, -1] = 2 - 2 * lowest
    assert_is_the_study(read(table(by_marker(codes=codes.split(), copies=copies))), copies)


@pytest.mark.parametrize(
    ("codes", "stray"),
    [("0 1 2 NA", "3"), ("-1 0 1 NA", "2"), ("A H B -", "G"), ("G R A N", "H"), ("0 1 2 NA", "AA")],
)
def test_the_last_cell_is_held_to_the_coding(table, codes, stray):
    rows = by_marker(codes=codes.split())
    rows[-1][-1] = stray
    path = table(rows)
    assert f"line {len(path.read_text().splitlines())}, column" in refusal(path)
    rows[-1][-1] = "NA"
    assert read(table(rows)).copies[-1, -1] == -1


def test_given_codes_leave_no_other_call_unnoticed(table):
    assert "2 is not a genotype: it is none of --codes" in refusal(
        table(by_marker()), codes=("0", "", "1")
    )
    path = table(by_marker(codes=["AA", "AG", "CC", "NN"]))
    assert "'CC' is not a genotype: it is none of --codes" in refusal(
        path, codes=("AA", "AG", "GG")
    )


def test_dosages_become_the_nearest_genotype_and_the_loss_is_logged(table, caplog):
    noise = np.random.default_rng(1).uniform(-0.49, 0.49, COPIES.shape)
    dosages = np.where(COPIES < 0, np.nan, (COPIES + noise).clip(0, 2))
    rows = by_marker()
    for row, values in zip(rows[1:], dosages.tolist(), strict=True):
        row[1:] = values
    logger = logging.getLogger("hpcgen.io.markers")
    logger.addHandler(caplog.handler)
    with caplog.at_level(logging.INFO, logger.name):
        assert_is_the_study(read(table(rows)))
    logger.removeHandler(caplog.handler)
    r = np.corrcoef(dosages[COPIES >= 0], COPIES[COPIES >= 0])[0, 1]
    assert float(caplog.text.split("r2 of ")[1][:5]) == pytest.approx(r**2, abs=0.002)
