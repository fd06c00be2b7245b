"""A kinship in text is read as other programs write it, and matched by the names that it has."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest

from hpcgen.errors import InputError
from hpcgen.io import relationships
from hpcgen.io.genotypes import SampleInfo, Samples

N = 12
KINSHIP = np.cov(np.random.default_rng(0).normal(size=(N, 30))).round(6)
ORDER = np.random.default_rng(1).permutation(N)
IDS = {
    "words": [f"{i}-{i % 3}" if i % 2 else f"B{i}" for i in range(N)],
    "numbers": [str(101 + 7 * i) for i in range(N)],
    "spaced": [f"Line {i}" for i in range(N)],
}
QUOTED = {"quoting": csv.QUOTE_NONNUMERIC}


def as_r_names(names):
    return [("X" + name if name[0].isdigit() else name).replace("-", ".") for name in names]


def pairs(frame, is_kept=np.greater_equal):
    rows, columns = np.nonzero(is_kept(*np.indices(frame.shape)))
    names = frame.index.to_numpy()
    return pd.DataFrame({"a": names[rows], "b": names[columns], "K": frame.values[rows, columns]})


FORMS = {
    "pandas": lambda frame: frame.to_csv(),
    "write.csv": lambda frame: frame.to_csv(**QUOTED),
    "write.table": lambda frame: frame.to_csv(sep=" ", index_label=False, **QUOTED),
    "write.csv2": lambda frame: frame.to_csv(sep=";", decimal=",", **QUOTED),
    "names altered by R": lambda frame: frame.to_csv(header=as_r_names(frame.columns)),
    "V1 over the columns": lambda frame: frame.to_csv(header=[f"V{i + 1}" for i in range(N)]),
    "header alone": lambda frame: frame.to_csv(index=False, sep="\t"),
    "numbered rows": lambda frame: frame.reset_index(drop=True).to_csv(),
    "numbers and names": lambda frame: frame.reset_index(names="Taxa").to_csv(),
    "columns in another order": lambda frame: frame.iloc[:, ::-1].to_csv(index_label="Taxa"),
    "GAPIT": lambda frame: frame.to_csv(header=False),
    "GAPIT with tabs": lambda frame: frame.to_csv(header=False, sep="\t"),
    "TASSEL 3": lambda frame: f"{N}\n" + frame.to_csv(header=False, sep="\t"),
    "TASSEL 5": lambda frame: (
        f"##Centered_IBS.SumPk=0.5\n##Matrix_Type=Centered_IBS\n{N}\n"
        + frame.to_csv(header=False, sep="\t")
    ),
    "spreadsheet": lambda frame: f"Kinship{',' * N}\n{',' * N}\n{frame.to_csv()}{',' * N}\n",
    "an empty half": lambda frame: frame.where(np.tri(N, dtype=bool)).to_csv(),
    "stacked by pandas": lambda frame: frame.stack().to_csv(),
    "lower pairs": lambda frame: pairs(frame).to_csv(header=False, index=False),
    "upper pairs": lambda frame: pairs(frame, np.less_equal).to_csv(index=False),
    "all pairs from R": lambda frame: pairs(frame, lambda i, j: i >= 0).to_csv(**QUOTED),
}


def read(path, iids):
    (found,) = relationships.open_matrices(path, SampleInfo(Samples.named(iids), path.parent))
    return found.read(np.arange(len(iids))), found.wanted_listing


def shuffled(iids):
    return pd.DataFrame(KINSHIP, iids, iids).iloc[ORDER, ORDER]


@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize("form", FORMS)
def test_a_matrix_with_names_is_matched_by_them(tmp_path, form, ids):
    text = FORMS[form](shuffled(IDS[ids])).replace("\n", "\r\n")
    (path := tmp_path / "k.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    matrix, wanted_listing = read(path, IDS[ids][:-1])
    np.testing.assert_allclose(matrix, KINSHIP[:-1, :-1])
    assert wanted_listing is None


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("form", ["pandas", "V1 over the columns", "lower pairs"])
def test_the_numbers_of_rows_are_no_names(tmp_path, form, first):
    numbers = np.arange(first, first + N)
    (path := tmp_path / "k.csv").write_text(FORMS[form](pd.DataFrame(KINSHIP, numbers, numbers)))
    matrix, wanted_listing = read(path, IDS["words"])
    np.testing.assert_allclose(matrix, KINSHIP)
    assert wanted_listing == tmp_path / "k.csv.id"


@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize("heading", ["", "Taxa\n"])
def test_the_advised_file_of_ids_settles_the_rows(tmp_path, ids, heading):
    frame = shuffled(IDS[ids])
    np.savetxt(path := tmp_path / "k.txt", frame)
    with pytest.raises(InputError, match=r"List the sample of each row in .*k\.id, one to a line"):
        read(path, IDS[ids][:5])
    (tmp_path / "k.id").write_text(heading + "\n".join(frame.index))
    np.testing.assert_allclose(read(path, IDS[ids][:5])[0], KINSHIP[:5, :5])


def test_a_sparse_list_leaves_out_unrelated_pairs(tmp_path):
    families = np.kron(np.eye(3), np.full((4, 4), 0.5)) + np.eye(N) / 2
    listed = pairs(pd.DataFrame(families, IDS["words"]))
    listed[listed["K"] > 0].to_csv(path := tmp_path / "k", sep=" ", index=False)
    np.testing.assert_allclose(read(path, IDS["words"])[0], families)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda frame: pairs(frame)[:-1].to_csv(), "with itself"),
        (lambda frame: pairs(frame).drop(3).to_csv(), "lacks 1 pair"),
        (lambda frame: pd.concat([pairs(frame), pairs(2 * frame)]).to_csv(), "two values"),
        (lambda frame: frame[:-1].to_csv(), "no square"),
        (lambda frame: frame[:-1].to_csv(index=False, header=False), "no square"),
        (lambda frame: frame.rename(columns={"B0": "other"}).to_csv(), "'B0' and 'other'"),
    ],
)
def test_a_damaged_matrix_is_refused(tmp_path, write, message):
    (path := tmp_path / "k").write_text(write(shuffled(IDS["words"])))
    with pytest.raises(InputError, match=message):
        read(path, IDS["words"])
