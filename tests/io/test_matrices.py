"""Text and binary matrices are read as they were written, and their faults are named."""

import h5py
import numpy as np
import pandas as pd
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgen.errors import InputError
from hpcgen.io import matrices, text
from hpcgen.io.request import Request
from hpcgen.io.text_matrices import TextMatrix

NAN = np.nan


def read(path):
    matrix = matrices.read(path, Request())
    names, blocks = zip(*matrix.blocks, strict=True)
    rows = None if names[0] is None else [name for block in names for name in block]
    return rows, matrix.column_names, np.concatenate(blocks)


@given(
    st.integers(1, 90),
    st.integers(2, 9),
    st.sampled_from([(",", "."), ("\t", "."), (" ", "."), (";", ","), (";", ".")]),
    st.booleans(),
    st.booleans(),
    st.integers(0, 999),
)
def test_what_pandas_writes_comes_back(
    tmp_path, monkeypatch, n_rows, n_columns, marks, index, header, seed
):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 300)
    random = np.random.default_rng(seed)
    values = random.normal(size=(n_rows, n_columns)) * 10.0 ** random.integers(-30, 30, n_columns)
    values[1:, 1:][random.random((n_rows - 1, n_columns - 1)) < 0.1] = NAN
    rows, columns = [f"gene{i}" for i in range(n_rows)], [f"s {j}" for j in range(n_columns)]
    pd.DataFrame(values, rows, columns).to_csv(
        path := tmp_path / ["x.csv", "x.gz"][seed % 2],
        sep=marks[0],
        decimal=marks[1],
        index=index,
        header=header,
        na_rep="NA" if marks[0] == " " else random.choice(["", "NA", "nan", "Na"]),
    )
    found = read(path)
    assert found[:2] == (rows if index else None, columns if header else None)
    np.testing.assert_array_equal(found[2], values)


ODD_CELLS = st.one_of(
    st.sampled_from(["1", "-2.5", "NA", "", "inf", "nan", "-nan", "1e999", "0x1p3", '"3"', "1,5"]),
    st.text('0123456789.,+-eE _\t\x1f\0|"é', max_size=4),
    st.from_regex(r"-?[0-9]{0,9}[.,]?[0-9]{0,9}", fullmatch=True),
    st.integers(-99, 99).map(str),
)


@settings(max_examples=300)
@given(
    st.lists(ODD_CELLS, min_size=2, max_size=5),
    st.sampled_from([",", ";", "\t", " "]),
    st.booleans(),
)
def test_the_quick_path_agrees_with_the_plain_one(tmp_path, cells, separator, has_names):
    names = ["a"] if has_names else []
    (tmp_path / "x").write_text(separator.join([*names, "1", "2", "3"]))
    table, line = TextMatrix(tmp_path / "x", Request()).parser, separator.join(cells)
    assert table.parse_by_kernel(text.Chunk(1, separator.join([*names, "4", "5.5", "NA"]).encode()))
    if quick := table.parse_by_kernel(chunk := text.Chunk(1, line.encode())):
        np.testing.assert_equal(quick, table.parse_plainly(chunk))


@pytest.mark.parametrize(
    ("table", "rows", "columns"),
    [
        ('"a" "b"|"1" 1 2|"2" 3 4', ["1", "2"], ["a", "b"]),
        (",0,1|0,1,2|1,3,4", ["0", "1"], ["0", "1"]),
        ("snp_id,101,102|7,1,2|8,3,4", ["7", "8"], ["101", "102"]),
        ("SNP,101,102|rs1,1,2|rs2,3,4", ["rs1", "rs2"], ["101", "102"]),
        ('"x,y",1,2|z,3,4|,,', ["x,y", "z"], None),
        ("  1   2|\t3 4  ", None, None),
        ("1,2,|3,4,", None, None),
    ],
)
def test_names_are_told_from_numbers(tmp_path, table, rows, columns):
    (tmp_path / "x").write_text(table.replace("|", "\n"))
    np.testing.assert_equal(read(tmp_path / "x"), (rows, columns, [[1, 2], [3, 4]]))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("1,2|" * 100 + "3,x", "line 101, column 2: 'x' is not a finite number"),
        ("1,2|" * 100 + "3|4,5,6", "line 101 has 1 fields"),
        ("1,2|oops,3|4,5", "line 2, column 1"),
        ("1,2|a,b|3,4|5,6", "line 2, column 1"),
        ("a,b", "no rows"),
    ],
)
def test_faults_are_named(tmp_path, table, message):
    (tmp_path / "x").write_text(table.replace("|", "\n"))
    with pytest.raises(InputError, match=message):
        read(tmp_path / "x")


def test_binary_matrices_zstd_and_our_own_file(tmp_path):
    values = np.asfortranarray([[1, NAN, 3], [4, 5, 6]], ">f4")
    np.save(tmp_path / "x.npy", values)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["group/x"], file["labels"] = values, [1, 2]
    (tmp_path / "x.zst").write_bytes(pyarrow.compress(b"id,a,b,c\nr,1,,3\ns,4,5,6", "zstd"))
    for name in ("x.npy", "x.h5", "x.zst"):
        np.testing.assert_array_equal(read(tmp_path / name)[2], values)
        matrices.write(tmp_path / "ours.h5", matrices.read(tmp_path / name, Request()))
        np.testing.assert_equal(read(tmp_path / "ours.h5"), read(tmp_path / name))

    np.save(tmp_path / "x.npy", [[1, np.inf]])
    with pytest.raises(InputError, match="row 1, column 2 is infinite"):
        read(tmp_path / "x.npy")
    with h5py.File(tmp_path / "x.h5", "r+") as file:
        file["y"] = values
    with pytest.raises(InputError, match="2 two-dimensional datasets of numbers: group/x, y"):
        read(tmp_path / "x.h5")
