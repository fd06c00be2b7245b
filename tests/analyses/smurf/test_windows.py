"""Which IDs are taken for loci, and the windows that they give."""

import pytest

from hpcgen.analyses.smurf.windows import windows_of_ids

LOCI = [("1", 500), ("1", 999_999), ("1", 1_000_000), ("X", 500), ("01", 7)]


@pytest.mark.parametrize(
    "form",
    [
        "{}:{}",
        "chr{}:{}:A:G",
        "Chr{}_{}",
        "{}-{}-A-G",
        "{}_{}_AT_A_b38",
        "chr{}:g.{}A>G",
        "{}:{}_A/G",
    ],
)
def test_loci_as_programs_write_them(form):
    ids = [form.format(*locus) for locus in LOCI]
    assert windows_of_ids([ids[:2], ids[2:]]).tolist() == [0, 0, 1, 2, 0]


@pytest.mark.parametrize("form", ["{}_{}", "{}-{}", "{}_{}_control", "s{}:{}", "rs{1}", "{1}"])
def test_other_ids_are_no_loci(form):
    assert windows_of_ids([[form.format(*locus) for locus in LOCI]]) is None


def test_the_wells_of_plates_are_no_loci():
    assert windows_of_ids([["1:1", "1:96", "2:1"]]) is None


def test_a_few_other_ids_are_each_a_window():
    blocks = [["1:5", "rs1", "1:6"], ["rs2"], ["1:2000000"]]
    assert windows_of_ids(blocks).tolist() == [0, 2, 0, 3, 1]
    assert windows_of_ids([*blocks, ["rs3"]]) is None
