"""PLINK's centimorgans place the variants of a file that has no bases."""

import pytest

from hpcgen.io import formats
from hpcgen.io.request import Request
from tests.io.reading import read_all


def write(folder, sites):
    """Write a .bed, a .ped and a .tped of one sample, given each variant's first four fields."""
    for suffix, rest in (".bim", " A G"), (".map", ""), (".tped", " A G"):
        (folder / f"x{suffix}").write_text("".join(f"{site}{rest}\n" for site in sites))
    for suffix, rest in (".fam", ""), (".tfam", ""), (".ped", " A G" * len(sites)):
        (folder / f"x{suffix}").write_text(f"f s 0 0 1 1{rest}\n")
    (folder / "x.bed").write_bytes(b"\x6c\x1b\x01" + b"\x02" * len(sites))
    return folder / "x"


@pytest.mark.parametrize("option", ["bfile", "file", "tfile"])
@pytest.mark.parametrize(
    ("sites", "positions", "in_centimorgans"),
    [
        (["1 a 0 0", "1 b 2.5 0", "0 c 0 0", "2 d NA 0"], [1, 2_500_000, 0, 0], True),
        (["1 a 1 0", "1 b 2.5 700"], [0, 700], False),
        (["1 a 0 0", "1 b 0 0"], [0, 0], False),
    ],
)
def test_centimorgans(tmp_path, option, sites, positions, in_centimorgans):
    prefix = write(tmp_path, sites)
    assert read_all(option, prefix)[1].position.tolist() == positions
    opened = formats.read(option, prefix, Request(folder=tmp_path))
    assert opened.hints.in_centimorgans == in_centimorgans
