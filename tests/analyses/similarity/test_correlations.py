"""Pearson's, Spearman's and the cosine, against numpy, scipy and pandas."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import hpcgen
from tests.analyses.similarity.test_ring import SLOWLY
from tests.kernels.cuda.launching import on_gpu
from tests.support import (
    ending,
    exhaustive,
    random_study,
    refusal,
    result,
    run,
    same_bytes,
    slow,
    summary,
    write_fileset,
)

METRICS = "pearson", "spearman", "cosine"


def plainly(metric, x, y):
    least_overlap = min(10, max(len(x) // 2, 3))
    is_common = ~np.isnan(x + y)
    x, y = x[is_common], y[is_common]
    if len(x) < least_overlap:
        return np.nan
    with warnings.catch_warnings(action="ignore"):
        if metric == "cosine":
            return x @ y / np.linalg.norm(x) / np.linalg.norm(y)
        return (stats.pearsonr if metric == "pearson" else stats.spearmanr)(x, y).statistic


def expression(n_vectors, n_fields, seed, missing=0.0):
    """Vectors that share three factors, with signs, skew, ties and uneven gaps."""
    random = np.random.default_rng(seed)
    loadings = random.normal(size=(n_vectors, 3)) * (random.random((n_vectors, 3)) < 0.4)
    values = 2 * loadings @ random.normal(size=(3, n_fields))
    values += random.normal(size=values.shape)
    values[::3] = np.exp(values[::3])
    values[::4] = values[::4].round()
    values[random.random(values.shape) < 2 * missing * random.random((n_vectors, 1))] = np.nan
    return values


def by_pair(table):
    return {(int(i), int(j)): value for i, j, value in table.itertuples(index=False)}


@pytest.mark.parametrize("missing", [0, 0.4])
@pytest.mark.parametrize("metric", METRICS)
def test_every_value_is_scipys(metric, missing):
    values = expression(37, 21, seed=1, missing=missing)
    values[5], values[6], values[8] = 0.1, 0, -values[7]
    if missing:
        values[9] = np.nan
        values[10, :15], values[11, 15:] = 0.3, np.nan  # constant where the other is known
    found = hpcgen.similarity(values, metric=metric, threshold=-1, histogram=True)
    pairs = list(itertools.combinations(range(37), 2))
    expected = np.array([plainly(metric, values[i], values[j]) for i, j in pairs])
    ours = np.array(list(map(by_pair(found.table).pop, pairs)))
    np.testing.assert_allclose(ours, expected, atol=1e-13)
    assert found.table["VALUE"].fillna(-9).is_monotonic_decreasing
    assert 0 < found.summary["n_undefined"] <= np.isnan(expected).sum()
    assert missing or found.summary["n_undefined"] == np.isnan(expected).sum()

    counts = found.histogram.set_index("min")["count"]
    assert (counts.index[0], counts.sum()) == (-1, np.isfinite(expected).sum())
    for edge in -0.437, 0.713:
        assert counts[counts.index > edge - 1e-9].sum() == (expected >= edge).sum()


@settings(max_examples=40)
@given(
    st.sampled_from(METRICS),
    st.sampled_from([4, 17, 64, 300]),
    st.sampled_from([0, 0.003, 0.03, 0.2]),
    st.floats(-0.9, 0.99),
    st.booleans(),
    st.integers(0, 99),
)
def test_the_screen_loses_nothing(metric, n_fields, missing, threshold, absolute, seed):
    values = expression(50, n_fields, seed, missing)
    if missing:  # two vectors that agree but for outliers, each where the other has a gap
        values[1] = values[2]
        values[1, :2], values[2, :2] = (1e4, np.nan), (np.nan, -1e4)
    everything = hpcgen.similarity(values, metric=metric, threshold=-1).table.dropna()
    scores = everything["VALUE"].abs() if absolute else everything["VALUE"]
    kept = hpcgen.similarity(values, metric=metric, threshold=threshold, absolute=absolute)
    assert by_pair(kept.table.dropna()) == by_pair(everything[scores > threshold])
    best = hpcgen.similarity(values, metric=metric, top=30, absolute=absolute).table["VALUE"]
    assert (best.abs() if absolute else best).tolist() == scores.nlargest(30).tolist()


def test_a_threshold_is_exact_to_the_last_digit():
    values = expression(40, 500, seed=2)
    tenth = hpcgen.similarity(values, metric="pearson", top=10).table["VALUE"].iloc[-1]
    for threshold, n_rows in (tenth, 9), (np.nextafter(tenth, 0), 10):
        assert len(hpcgen.similarity(values, metric="pearson", threshold=threshold).table) == n_rows


def test_neither_units_nor_offsets_matter():
    values = expression(20, 30, seed=3).round(2)
    plain = by_pair(hpcgen.similarity(values, metric="pearson").table)
    for changed in values * 1e200, values * 1e-200, values + 1e7:
        found = by_pair(hpcgen.similarity(changed, metric="pearson").table)
        assert found == pytest.approx(plain, abs=1e-7)
    twins = np.vstack([values[0], values[0]])
    assert hpcgen.similarity(twins, metric="pearson").table["VALUE"].tolist() == [1]


@pytest.mark.parametrize(("options", "least"), [((), 10), slow(("--min-overlap", 3), 3)])
def test_pairs_that_share_few_fields(tmp_path, options, least):
    values = expression(30, 24, seed=4, missing=0.4)
    path = tmp_path / "t.csv"
    pd.DataFrame(values).rename(index="g{}".format, columns="s{}".format).to_csv(path)
    search = "similarity", "--matrix", path, "--metric", "spearman", "--out", tmp_path / "x"
    run(*search, *options)
    square = pd.DataFrame(values).T.corr("spearman", min_periods=least).to_numpy()
    expected = square[np.triu_indices(30, 1)]
    expected = np.sort(expected[~np.isnan(expected)])[::-1]
    np.testing.assert_allclose(result(tmp_path / "x")["VALUE"], expected, atol=1e-13)


def test_genotypes_give_the_correlation_of_their_copies(tmp_path):
    copies, status = random_study(20, 90, seed=5, missing=0.03)
    study = write_fileset(tmp_path / "study", copies, status)
    run("similarity", "--bfile", study, "--metric", "pearson", "--out", tmp_path / "x")
    square = pd.DataFrame(copies).mask(copies < 0).rename(index="v{}".format).T.corr()
    table = result(tmp_path / "x")
    assert len(table) == 190
    for first, second, value in table.itertuples(index=False):
        assert value == pytest.approx(square.loc[first, second], abs=1e-13)


@pytest.fixture(scope="module", params=["pearson", slow("spearman")])
def search(request, tmp_path_factory):
    """A search of blocks with and without gaps, and the prefix of its plain run."""
    folder = tmp_path_factory.mktemp("correlations")
    values = expression(300, 70, seed=6)
    values[200:] = expression(300, 70, seed=6, missing=0.05)[200:]
    np.save(folder / "m.npy", values)
    line = "similarity", "--matrix", folder / "m.npy", "--metric", request.param, "--absolute"
    line += "--threshold", 0.6, "--top", 2000
    run(*line, "--threads", 1, "--out", folder / "plain")
    assert len(result(folder / "plain")) == 2000
    return line, folder / "plain"


@pytest.mark.mpi
@pytest.mark.parametrize("grid", [slow((3, 1, 1)), (1, 2, 1), exhaustive((2, 2, 1))])
def test_any_grid_gives_the_same_bytes(search, tmp_path, grid):
    line, plain = search
    run(*line, "--grid", ",".join(map(str, grid)), "--out", tmp_path / "x", ranks=np.prod(grid))
    assert same_bytes(tmp_path / "x", plain)


def test_a_gpu_gives_the_same_bytes(search, gpu_kind, tmp_path):
    line, plain = search
    run(*line, "--device", "cuda", "--out", tmp_path / "x", **on_gpu(gpu_kind))
    assert summary(tmp_path / "x")["device"] == "cuda"
    assert same_bytes(tmp_path / "x", plain)


def test_a_stopped_run_resumes_and_phases_gather(search, tmp_path):
    line, plain = search
    slowly = SLOWLY.format(False).replace("TupleSearch", "CorrelationSearch")
    slowly = slowly.replace("similarity.search", "similarity.correlation_search")
    run(*line, "--time-limit", 0, "--out", tmp_path / "x", status=75, program=("-c", slowly))
    signed = [word for word in line if word != "--absolute"]
    assert "differs in: --absolute" in refusal(*signed, "--out", tmp_path / "x")
    assert "Resuming" in run(*line, "--out", tmp_path / "x").stdout
    assert same_bytes(tmp_path / "x", plain)

    run(*line, "--histogram", "--out", tmp_path / "whole")
    for phase in 1, 2:
        run(*line, "--histogram", "--phase", f"{phase}/2", "--out", tmp_path / f"p{phase}")
    run("gather", tmp_path / "p1", tmp_path / "p2", "--out", tmp_path / "y")
    assert same_bytes(tmp_path / "y", plain)
    ours, whole = (ending(tmp_path / name, ".histogram.tsv") for name in ("y", "whole"))
    assert ours.read_text() == whole.read_text()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"metric": "pearson", "way": 3}, "is of pairs"),
        ({"metric": "cosine", "threshold": 80}, "No correlation is above 1"),
        ({"metric": "ps", "absolute": True}, "does not apply"),
        ({"metric": "pearson", "min_overlap": 5}, "above the 4 fields"),
        ({"metric": "spearman", "data": [[1, 2, np.inf], [1, 2, 3]]}, "column 3.*finite"),
    ],
)
def test_refusals(options, complaint):
    with pytest.raises(hpcgen.HpcgenError, match=complaint):
        hpcgen.similarity(**{"data": np.eye(4)} | options)
