"""The calls of a .ped file are read in each spelling, and its faults are named."""

import pytest

from hpcgen.errors import InputError
from tests.io.reading import read_all


@pytest.fixture
def read(tmp_path):
    def read(*calls, header=""):
        (tmp_path / "x.map").write_text("1 a 0 5\n1 . 0 9\n")
        lines = (f"f s{i} 0 0 1 2 {text}\n" for i, text in enumerate(calls))
        (tmp_path / "x.ped").write_text(header + "".join(lines))
        return read_all("file", tmp_path / "x.ped")

    return read


@pytest.mark.parametrize(
    "calls",
    [
        ("A A 1 2", "A G 0 0", "A A 2 2"),
        ("AA 12", "GA 00", "AA 22"),
        ("A A 2 1", "G A . .", "A A 2 2"),
    ],
)
def test_spellings_of_calls(read, calls):
    samples, variants, copies = read(*calls, header="FID IID PAT MAT SEX Y a a b b\n")
    assert len(samples) == 3
    assert (variants.a1.tolist(), variants.id.tolist()) == (["G", "1"], ["a", "1:9:2:1"])
    assert copies.tolist() == [[0, 1, 0], [1, -1, 0]]


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        (("A A C C", "A G C"), "line 2 has 9 fields, but the 2 variants .* need 10"),
        (("A A C C", "A G C C", "N N C C"), "line 3: .* 'A' and 'G' has a third, 'N'"),
        (("0 1 1 1", "0 0 1 1"), "line 1 has a call with one allele missing"),
        (("A A C C", ""), "line 2 has 6 fields"),
    ],
)
def test_faults_are_named(read, calls, message):
    with pytest.raises(InputError, match=message):
        read(*calls)
