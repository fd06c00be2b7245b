"""Text comes back however it was compressed and encoded, and from memory as from a file."""

import bz2
import gzip
import lzma
import os
from pathlib import Path

import numpy as np
import pyarrow
import pytest

from hpcgen.errors import InputError
from hpcgen.io import covariates, lists, plink, text, traits
from hpcgen.io.genotypes import TEXT
from hpcgen.io.text import TextInMemory
from tests.io.writers import bgzip

CONTENT = b"".join(b"s%d %d\n" % (i, i * i) for i in range(1000))
IDS = np.array(["a", "b", "c"], TEXT)


def zstd(data):
    return pyarrow.compress(data, "zstd", asbytes=True)


def read(path, report=None):
    return b"".join(chunk.data for chunk in text.chunks(path, report))


def read_from_pipe(data):
    """The data must fit in the pipe's buffer."""
    reader, writer = os.pipe()
    with open(writer, "wb") as file:
        file.write(data)
    with open(reader, "rb"):
        return read(Path(f"/dev/fd/{reader}"))


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bgzip, zstd, lzma.compress, bz2.compress])
def test_compression_is_told_by_content(tmp_path, monkeypatch, pack):
    monkeypatch.setenv("PATH", "")  # no other program is needed
    for name in ("x", "x.gz", "x.zst"):
        (tmp_path / name).write_bytes(pack(CONTENT))
        fractions = []
        assert read(tmp_path / name, fractions.append) == CONTENT
        assert fractions[-1] == 1
    assert read_from_pipe(pack(CONTENT)) == CONTENT


@pytest.mark.parametrize(
    "data",
    [gzip.compress(CONTENT)[:-9], zstd(CONTENT)[:-9], bgzip(CONTENT)[:-28]],
    ids=["gzip", "zstd", "bgzip between blocks"],
)
def test_a_compressed_file_that_is_cut_is_refused(tmp_path, data):
    (tmp_path / "x").write_bytes(data)
    with pytest.raises(InputError, match="cut short"):
        read(tmp_path / "x")
    with pytest.raises(InputError, match="cut short"):
        read_from_pipe(data)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_the_first_odd_character_may_come_late(tmp_path, monkeypatch, encoding, line_end):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 101)
    content = CONTENT.decode() + "ÄÖÜ1 5€\n"
    (tmp_path / "x").write_bytes(content.replace("\n", line_end).encode(encoding))
    assert read(tmp_path / "x").decode() == content


# Each reader, with a table and what it holds, and a table that the reader refuses.
READERS = {
    "trait": (
        lambda source, study: traits.read(study, source, None, "-9").values[:3],
        ("IID y|s2 7|s0 5|s1 6", [5, 6, 7]),
        "IID y|s0 5|s1 x|s2 7",
    ),
    "covariates": (
        lambda source, study: covariates.read(study, source, (), (), "-9").values[:2],
        ("IID,age,site|s0,30,b|s1,40,a", [[30, 1], [40, 0]]),
        "IID,age|s0,30|s0,40",
    ),
    "samples": (
        lambda source, study: np.flatnonzero(lists.listed_samples(source, study, True)),
        ("s3|s1", [1, 3]),
        "nobody",
    ),
    "variants": (
        lambda source, study: lists.listed_variants(source, IDS, is_one_set=True),
        ("c|a", [True, False, True]),
        "one a END|two b END",
    ),
    "pairs": (
        lambda source, study: lists.listed_pairs(source, IDS)[0],
        ("c a", [[0, 2]]),
        "a a",
    ),
}


@pytest.mark.parametrize("name", READERS)
def test_text_in_memory_is_read_like_a_file(small, name):
    reader, (table, expected), faulty_table = READERS[name]
    study = plink.read(small)

    def in_memory(table):
        return TextInMemory("my_keyword", table.replace("|", "\r\n").encode())

    assert reader(in_memory(table), study).tolist() == expected
    with pytest.raises(InputError, match="my_keyword") as refusal:
        reader(in_memory(faulty_table), study)
    assert "TextInMemory" not in str(refusal.value)
