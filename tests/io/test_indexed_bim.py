"""An indexed .bim gives what the plain reader gives, and any odd file is left to that reader."""

import math

import numpy as np
import pytest

from hpcgen.io import indexed_bim, limits, plink, text
from hpcgen.io.genotypes import BATCH_LINES, digest

N_LINES = 2 * BATCH_LINES + 5


@pytest.fixture(autouse=True)
def index_short_files(monkeypatch):
    monkeypatch.setattr(indexed_bim, "LEAST_BYTES", 1)


def test_the_index_agrees_with_the_plain_reader(tmp_path):
    path = tmp_path / "x.bim"
    names = [f"rs{i % (N_LINES - 2)}" for i in range(N_LINES)]  # the last two are repeats
    lines = (
        f"{('1', '10', 'X', '1')[4 * i // N_LINES]}\t{name} 0.5\t{i**2}\t{'ACGT' * (i % 7)}A\tG\n"
        for i, name in enumerate(names)
    )
    path.write_text("".join(lines))
    indexed = indexed_bim.read(path, math.inf)
    plain = plink.read_bim(path)

    assert indexed.digest() == plain.digest()
    assert indexed.digest("id", "a2") == plain.digest("id", "a2") == digest([plain.id, plain.a2])
    for which in np.arange(N_LINES), np.arange(1, N_LINES), np.arange(2, N_LINES):
        assert indexed.repeated_ids(which) == plain.repeated_ids(which)
    np.testing.assert_equal(indexed.chromosome_runs(), plain.chromosome_runs())
    for which in np.array([7, -1, 7]), np.arange(0), slice(5, 99, 3), plain.position % 2 == 0:
        np.testing.assert_equal(indexed.take(which).columns(), plain.take(which).columns())
    np.testing.assert_equal(indexed.columns(), plain.columns())


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_an_outline_has_each_variant_s_chromosome(tmp_path, monkeypatch, line_end):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 100)  # so that runs span chunks
    path = tmp_path / "x.bim"
    chromosomes = np.repeat(["1", "10", "X", "1", "MT"], [30, 1, 17, 40, 1]).tolist()
    lines = (f"{name} rs{i} 0 0 A G{line_end}" for i, name in enumerate(chromosomes))
    path.write_bytes("".join(lines).encode())

    runs, lengths = indexed_bim.outline(path, limits.TABLE)

    assert np.repeat(runs.chromosome, lengths).tolist() == chromosomes

    # A line that is not plain, however late, leaves the whole file to the plain reader.
    path.write_bytes(path.read_bytes() + b"1 rs 0 0 A\n")
    assert indexed_bim.outline(path, limits.TABLE) is None


@pytest.mark.parametrize(
    "line",
    [
        "1 b 0 2 A G",
        "1 b 0 2 A G\r\n",
        "1 b 0 2 A G \n",
        "1  b 0 2 A G\n",
        "1 b 2 A G\n",
        "1 b 0 2 A G T\n",
        "1 . 0 2 A G\n",
        "1 é 0 2 A G\n",
        "1 b 0 02 A G\n",
        "1 b 0 -2 A G\n",
        "1 b 0 1e+05 A G\n",
        f"1 b 0 {10**15} A G\n",
        "\n",
    ],
)
def test_an_odd_line_is_left_to_the_plain_reader(tmp_path, line):
    path = tmp_path / "x.bim"
    first = "1 a_long_enough_name 0 1 A G\n"
    path.write_text(first)
    assert indexed_bim.read(path, math.inf)
    path.write_bytes((first + line).encode())
    assert indexed_bim.read(path, math.inf) is None
