"""CoMet's own outputs, from each kind of input."""

import numpy as np
import pandas as pd
import pytest

from tests.kernels.cuda.launching import on_gpu
from tests.support import SHARED, ending, needs_shared, result, run, summary

pytestmark = needs_shared

DATA, EXPECTED = SHARED / "similarity" / "data", SHARED / "similarity" / "expected"
INPUTS = {  # by the start of an expected file's name
    "ps": ("ps", "abundance", "abundance.f64", 131),
    "ccc_dense": ("ccc", "mouse", "mouse", 333),
    "ccc_sparse": ("ccc", "mouse_missing", "mouse_missing", 333),
    "duo": ("duo", "duo", "duo", 131),
}
CASES = {  # the input, the vectors used and the threshold
    "ps2": ("ps", 67, -1),
    "ps3": ("ps", 19, -1),
    "ccc2_dense": ("ccc_dense", 67, -1),
    "ccc2_sparse": ("ccc_sparse", 67, -1),
    "duo2": ("duo", 67, -1),
    "ccc3_dense": ("ccc_dense", 19, -1),
    "ccc3_sparse": ("ccc_sparse", 19, -1),
    "duo3": ("duo", 19, -1),
    "ps3_threshold": ("ps", 67, 0.85),
    "ccc3_dense_threshold": ("ccc_dense", 67, 0.38),
    "ccc3_sparse_threshold": ("ccc_sparse", 67, 0.38),
    "ccc2_sparse_multi": ("ccc_sparse", 67, "0.74,0.7,0.72,1.3"),
    "duo3_multi": ("duo", 67, "0.7,0.5,0.55,0.61,1.17"),
}


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    kind = request.param == "cuda" and (
        "real" if request.config.option.markexpr == "gpu" else "double"
    )
    return {"device": request.param, "launch": on_gpu(kind) if kind else {}}


def similarity(out, name, source, n_vectors, *options, device="cpu", launch=None, text=False):
    """Returns the table with numbers for names."""
    metric, table, binary, n_fields = INPUTS[source]
    given = "--comet", DATA / f"{binary}.comet.bin", "--shape", f"67,{n_fields}"
    names = pd.read_csv(DATA / f"{table}.tsv", sep="\t").iloc[:, 0].tolist() if text else range(67)
    ending(out, ".list").write_text("\n".join(map(str, names[:n_vectors])))
    given = (
        *(("--matrix", DATA / f"{table}.tsv") if text else given),
        "--extract",
        ending(out, ".list"),
    )
    options += "--metric", metric, "--way", 3 if "3" in name else 2, "--device", device
    run("similarity", *given, *options, "--out", out, **launch or {})
    numbers = {name: i for i, name in enumerate(names)} | {"L": 0, "H": 1, 0: 0, 1: 1}
    found = result(out)
    found[found.columns[:-1]] = found[found.columns[:-1]].map(numbers.get)
    return found


def assert_same(found, expected, tolerance):
    assert found["VALUE"].dropna().is_monotonic_decreasing
    found = found.sort_values(list(found.columns[:-1])).to_numpy(float)
    np.testing.assert_allclose(found, expected, 0, tolerance)


@pytest.mark.one_in(3)
@pytest.mark.parametrize("name", CASES)
def test_values(tmp_path, name, device):
    *source, threshold = CASES[name]
    options = "--threshold", threshold, "--precision", "double"
    text = device["device"] == "cpu"
    found = similarity(tmp_path / "x", name, *source, *options, **device, text=text)
    assert_same(found, pd.read_csv(EXPECTED / f"{name}.tsv.gz", sep="\t"), 1e-13)
    assert summary(tmp_path / "x")["device"] == device["device"]


@pytest.mark.parametrize("name", ["ps2", "ps3"])
def test_single_precision(tmp_path, name, device):
    found = similarity(tmp_path / "x", name, *CASES[name][:2], "--threshold", -1, **device)
    assert_same(found, pd.read_csv(EXPECTED / f"{name}.tsv.gz", sep="\t"), 2e-6)
    facts = summary(tmp_path / "x")
    assert (facts["n_empty_vectors"], facts["n_undefined"]) == (3, found["VALUE"].isna().sum())


@pytest.mark.parametrize(
    ("name", "source"), [("ccc2_sparse", ("ccc_sparse", 67)), ("duo3", ("duo", 19))]
)
def test_histograms(tmp_path, name, source, device):
    similarity(tmp_path / "x", name, *source, "--histogram", **device)
    found = pd.read_csv(tmp_path / "x.histogram.tsv", sep="\t")
    expected = pd.read_csv(EXPECTED / f"{name}_histogram.tsv.gz", sep="\t")
    pd.testing.assert_frame_equal(found, expected)


def test_a_binary_output(tmp_path, device):
    records = np.fromfile(EXPECTED / "ccc2_dense_threshold_0.bin", "2<u4,<f4")
    nodes = np.sort(records["f0"], axis=1)
    expected = sorted(np.column_stack([nodes // 2, nodes % 2, records["f1"]]).tolist())
    found = similarity(tmp_path / "x", "ccc2", "ccc_dense", 67, "--threshold", 0.7, **device)
    assert_same(found, expected, 1e-7)


def test_a_fileset_names_its_alleles(tmp_path):
    options = "--metric", "ccc", "--threshold", -1, "--out", tmp_path / "x"
    run("similarity", "--bfile", DATA / "mouse_missing", *options)
    bim = pd.read_csv(DATA / "mouse_missing.bim", sep=r"\s+", header=None, dtype=str)
    found = pd.read_csv(tmp_path / "x.tsv", sep="\t", dtype={"ALLELE1": str, "ALLELE2": str})
    for k in "12":
        found[f"ID{k}"] = found[f"ID{k}"].map(dict(zip(bim[1], bim.index, strict=True)))
        found[f"ALLELE{k}"] = found[f"ALLELE{k}"] == bim[4].to_numpy()[found[f"ID{k}"]]
    assert_same(found, pd.read_csv(EXPECTED / "ccc2_sparse.tsv.gz", sep="\t"), 1e-13)
