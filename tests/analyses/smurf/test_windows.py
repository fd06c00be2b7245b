"""Which IDs are taken for loci, and the windows that they give."""

import numpy as np
import pytest

from hpcgen.analyses.smurf.windows import windows_of_ids

LOCI = [("1", 500), ("1", 999_999), ("1", 1_000_000), ("2", 500), ("1", 7)]
LABELS = np.array([0, 1, 0, 1, 0])


@pytest.mark.parametrize(
    "form",
    [
        "{}:{}",
        "chr{}:{}:A:G",
        "Chr{}_{}",
        "{}-{}-A-G",
        "{}_{}_AT_A_b38",
        "{}_{}_-/G",
        "S{}_{}",
        "NC_00000{}.11:g.{}A>G",
        "scaffold_{}:{}",
        "chr{}:{:,}",
    ],
)
def test_loci_as_programs_write_them(form):
    ids = [form.format(*locus) for locus in LOCI]
    assert windows_of_ids([ids[:2], ids[2:]], LABELS).numbers.tolist() == [0, 0, 1, 2, 0]


@pytest.mark.parametrize(
    "form", ["{}_{}", "{}-{}", "{}_{}_control", "{}_{}_T1", "CHRNA{}_{}", "rs{1}", "{1}"]
)
def test_other_ids_are_no_loci(form):
    assert windows_of_ids([[form.format(*locus) for locus in LOCI]], LABELS) is None


def test_the_wells_of_plates_are_no_loci():
    assert windows_of_ids([["1:1", "1:96", "2:1"]], LABELS[:3]) is None


def test_most_ids_of_one_class_must_be_loci_and_the_others_are_each_a_window():
    blocks = [["rs1", "rs2"], ["1:5", "1:6", "rs3"], ["1:2000000"]]
    windows = windows_of_ids(blocks, np.array([0, 0, 1, 1, 0, 0]))
    assert windows.numbers.tolist() == [2, 3, 0, 0, 4, 1]
    assert windows.is_placed.tolist() == [False, False, True, True, False, True]
    assert windows_of_ids(blocks, np.array([0, 1, 1, 0, 0, 0])) is None
