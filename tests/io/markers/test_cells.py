"""The kernel that reads a table's cells, held to the plain reader."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgen.errors import InputError
from hpcgen.io import tables
from hpcgen.io.markers.cells import CellReader
from hpcgen.io.markers.headings import Field
from hpcgen.io.markers.symbols import Vocabulary
from hpcgen.io.text import Chunk

USUAL = [
    "0",
    "1",
    "-1",
    "AG",
    "A/G",
    "NA",
    "",
    '"AA"',
    " 2",
    "2 ",
    "1.0",
    "0,5",
    "é",
    "-2147483648",
]
CELLS = st.one_of(
    st.sampled_from(USUAL),
    st.sampled_from(USUAL),
    st.floats(-3, 6).map(repr),
    st.floats(0, 2).map("{:.3f}".format),
    st.sampled_from(["0.99999999999999999", "1.00000000000000022", "5.0", "-2.0", "-0.0"]),
    st.text('01.-A" \t,;', max_size=4),
)


def reader(separator, width, n_leading):
    table = tables.Table("table", separator, None, width, [], iter(()))
    labels = {Field.NAME: 0} if n_leading else {}
    return CellReader(table, np.arange(n_leading, width), labels, Vocabulary())


def assert_alike(fast, plain):
    assert fast.labels == plain.labels
    for name in ("lines", "symbols", "counts"):
        np.testing.assert_array_equal(getattr(fast, name), getattr(plain, name))


@settings(max_examples=300, deadline=None)
@given(st.data(), st.sampled_from(tables.SEPARATORS), st.integers(0, 2), st.integers(1, 3))
def test_the_kernel_agrees_with_the_plain_reader_or_gives_way(data, separator, n_leading, n_calls):
    width = n_leading + n_calls
    row = st.lists(CELLS, min_size=width, max_size=width).map(separator.join)
    ending = st.sampled_from(["\n", "\n", "\n\n", f"{separator}\n", f"{separator}1\n", ""])
    text = "".join(data.draw(st.lists(st.tuples(row, ending).map("".join), max_size=3)))
    chunk = Chunk(7, text.encode())
    cells = reader(separator, width, n_leading)

    fast = cells.read_by_kernel(chunk)

    try:
        plain = cells.read_plainly(chunk)
    except InputError:
        assert fast is None
    else:
        if fast:
            assert_alike(fast, plain)


def test_the_kernel_takes_regular_lines_itself():
    chunk = Chunk(1, b'"a b",x,0,-1,"A/G",\n\nc,,0.123456789012345678,,NA,')
    cells = reader(",", 5, 2)
    assert_alike(cells.read_by_kernel(chunk), cells.read_plainly(chunk))


def test_the_kernel_recovers_from_more_spellings_than_it_holds():
    cells = reader(",", 1, 0)
    many = "".join(f"{i}e-5\n" for i in range(40_000))
    assert cells.read_by_kernel(Chunk(1, many.encode())) is None
    chunk = Chunk(1, b"1e-5\n39999e-5\n")
    assert_alike(cells.read_by_kernel(chunk), cells.read_plainly(chunk))
