"""What hpcgen smurf reads, refuses and adjusts."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.examples import QUICK, table_of, write
from tests.support import refusal, result, run, summary

TABLE = table_of(400)
X = TABLE.loc[:, "a":].to_numpy()
CV = "smurf", "cv", *QUICK, "--out", "x"
SIDE_FILES = "--label-file", "labels", "--fold-file", "folds"


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("labels", TABLE.label, "%d")
    np.savetxt("folds", TABLE.fold, "%d", newline=" ")


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    run(*CV, "--data", write(TABLE, folder / "t"), "--fold", "fold", cwd=folder)
    return result(folder / "x")


def as_hdf5(**datasets):
    with h5py.File("t.h5", "w") as file:
        file.update(datasets)
    return "t.h5"


def as_bytes(name, data):
    Path(name).write_bytes(data)
    return name


def converted():
    run("convert", "--matrix", write(TABLE), "--out", "t")
    return "t.h5"


SAVINGS = {
    "excel": lambda: write(TABLE, sep=";", decimal=",", na_rep="", encoding="utf-8-sig"),
    "quoted": lambda: write(TABLE, "t.csv.gz", sep=",", quoting=2, lineterminator="\r\n"),
    "row names": lambda: write(TABLE.set_index("id"), sep=" ", index=True, index_label=False),
    "text last": lambda: write(
        TABLE[[*"abc", "fold", *"def", "id", "label"]].astype({"label": bool})
    ),
    "columns": lambda: as_hdf5(**{name: column.tolist() for name, column in TABLE.items()}),
    "matrix": lambda: as_hdf5(X=X, label=TABLE.label * 1.0, fold=TABLE.fold, id=TABLE.index),
    "converted": converted,
    "parsmurf": lambda: write(TABLE.loc[:, "a":], sep=" ", header=False),
    "parsmurf npy": lambda: np.save("t.npy", X) or "t.npy",
    "parsmurf bin": lambda: as_bytes("t.bin", X.tobytes("F")),
    "parsmurf-ng": lambda: as_bytes("t.bin", b"\6\0\0\0" + np.float32(X).tobytes()),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.one_in(3)
def test_every_saving_gives_the_same_scores(saving, expected):
    roles = SIDE_FILES if "parsmurf" in saving else ("--fold", "fold")
    assert not run(*CV, "--data", SAVINGS[saving](), *roles).stderr
    assert result("x").iloc[:, 1:].equals(expected.iloc[:, 1:])
    assert result("x").ID.tolist() in (expected.ID.tolist(), list(range(400)))


def with_cell(column, value):
    table = TABLE.astype(object)
    table.loc[300, column] = value
    return table


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE.assign(label=0), "", "one class only: every label is 0"),
        (with_cell("label", 2), "", "line 302, column 'label': '2' is not a label"),
        (with_cell("label", None), "", "line 302, column 'label'"),
        (with_cell("c", "high"), "", "line 302, column 'c': 'high' is not a finite number"),
        (with_cell("c", 1e39), "", "line 302, column 'c': features are held as float32"),
        (with_cell("fold", None), "--fold fold", "line 302, column 'fold': 'NA' is missing"),
        (TABLE, "--fold id", "line 102, column 'id': 'v100' is a fold beyond the limit"),
        (TABLE, "--label lable", "no column 'lable' for --label. Did you mean 'label'?"),
        (TABLE, "--group fold", "4 groups, too few for 10 folds"),
        (
            TABLE.assign(fold=TABLE.label * 5 + TABLE.fold * (1 - TABLE.label)),
            "--fold fold",
            "Every positive of table.tsv is in fold 5",
        ),
        (TABLE.rename(columns={"b": "a"}), "", "several columns called 'a'"),
        (TABLE[:0], "", "has no rows"),
        (TABLE[1:], "--label-file labels", "labels has more values, and table.tsv has only 399"),
        (
            TABLE.assign(chr=1, pos=TABLE.index + 1),
            "--cytobands bands",
            "line 302, column 'pos': '301' is in no band",
        ),
    ],
)
def test_bad_data(table, options, message):
    Path("bands").write_text("chr1\t0\t100\tp1\nchr1\t100\t300\tq1\n")
    assert message in refusal(*CV, "--data", write(table), *options.split())
    assert [path.name for path in Path().glob("*x.*")] == ["x.log"]


@pytest.mark.parametrize(
    "options",
    [
        "--parts 0",
        "--k 0",
        "--fp 1,2",
        "--device cuda",
        "--fold fold --folds 3",
        "--pos a --fold fold",
    ],
)
def test_bad_usage(options):
    assert options.split()[0] in refusal(*CV, "--data", write(TABLE), *options.split(), status=2)


def test_adjustments_and_suspect_features_are_stated():
    table = TABLE[:90].assign(label=np.isin(range(90), [0, 1, 2]) * 1, locus=range(5, 905, 10))
    table = table.assign(copy=3 - table.label, block=table.fold * 2)
    said = run(*CV, "--data", write(table), "--fold", "fold", "--parts", 500, "--mtry", 20).stderr
    for part in (
        "'copy' looks like the label",
        "'block' looks like the fold",
        "'locus' looks like a position",
        "No positive is in fold 3",
        "--parts is lowered",
        "--k is lowered to 1",
        "only 9 features",
    ):
        assert said.count(part) == 1
    assert len(said.splitlines()) == 7
    assert summary("x")["folds"][3]["auroc"] is None


def test_a_model_needs_its_features_and_must_be_whole():
    run("smurf", "train", *QUICK, "--data", write(TABLE), "--ignore", "fold", "--model", "m.h5")
    predict = "smurf", "predict", "--model", "m.h5", "--out", "x", "--data"
    message = refusal(*predict, write(TABLE.drop(columns=["b", "e"])))
    assert "lacks 2 of the model's 6 features: 'b', 'e'" in message
    with h5py.File("m.h5", "r+") as file:
        file["nodes/right"][0] += 10**6
    assert "m.h5 is damaged" in refusal(*predict, write(TABLE))
    as_bytes("y.h5", b"precious")
    assert "overwrite" in refusal("smurf", "train", "--data", "table.tsv", "--out", "y", status=2)


def test_configurations_train_search_and_predict():
    files = {"dataFile": SAVINGS["parsmurf"](), "labelFile": "labels", "forestDir": "."}
    config = {"data": files, "params": {"nTrees": [3]}, "folds": {"nFolds": 3}}
    config["autogp_params"] = {"nParts": {"min": 2, "max": 3}}
    for mode in ("train", "predict"):
        config["exec"] = {"mode": mode, "optimizer": "autogp"}
        run("smurf", "--config", as_bytes("c.json", json.dumps(config).encode()))
    assert summary("output.txt")["settings"]["mtry"] == 2
    assert np.loadtxt("output.txt").shape == (400, 2)
    assert "c.json, line 2" in refusal("smurf", "--config", as_bytes("c.json", b'{\n"a" 1}'))


def test_features_that_would_mislead_are_pointed_out():
    stars = np.where(TABLE.label, TABLE.index % 3 + 1, 0).astype(float)
    stars[5] = np.nan
    more = {"p": 10.0 ** -(TABLE.index % 90), "stars": stars, "hg38_pos": TABLE.index * 7919 % 1000}
    table = TABLE.assign(**more, coding=TABLE.a > 0)
    warnings = run(*CV, "--data", write(table), "--fold", "fold").stderr
    assert "In 'p', 176 values below 1e-45 became 0" in warnings
    assert "'stars' looks like the label" in warnings
    assert "'hg38_pos' looks like a position" in warnings
    assert summary("x")["n_features"] == 10


def test_columns_are_not_lost_in_silence():
    columns = {"label": TABLE[["label"]], "data/X": X}
    warnings = run(*CV, "--data", as_hdf5(**columns, cadd=TABLE.a)).stderr
    assert "are its matrix, and not 'cadd'" in warnings
    for more, message in ({"data/feature_names": ["a"]}, "1 names for 6"), ({"b": X[1:, 0]}, "399"):
        assert message in refusal(*CV, "--data", as_hdf5(**columns, **more))

    np.save("narrow.npy", X[:, 1:])
    run("smurf", "train", *QUICK, "--data", "narrow.npy", "--label-file", "labels", "--out", "m")
    np.save("wide.npy", X)
    predict = "smurf", "predict", "--model", "m.h5", "--data", "wide.npy", "--out"
    assert "'f6' would not be used" in refusal(*predict, "x")
    assert "has its results under this --out" in refusal(*predict, "m", status=2)
