"""hpcgen smurf as a user runs it: results, launches and resuming."""

import shutil
import signal
import subprocess
import time

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from tests.examples import QUICK, table_of, write
from tests.support import (
    SHARED,
    command,
    ending,
    needs_shared,
    refusal,
    result,
    run,
    same_bytes,
    summary,
)

GRID = ("--parts", "2,3", "--fp", "0-2", "--trees", 3)


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def smurf(mode, table, out, *arguments, **options):
    return run("smurf", mode, "--data", write(table), "--out", out, *arguments, **options)


def test_cross_validation_and_its_metrics():
    table = table_of(3000)
    assert not smurf("cv", table, "x", *QUICK, "--fold", "fold", "--importances").stderr
    found, facts = result("x"), summary("x")
    assert list(found) == ["ID", "LABEL", "FOLD", "SCORE"]
    np.testing.assert_array_equal(found.iloc[:, :3], table.iloc[:, :3])
    for rows, told in [
        (found, facts),
        *((found[int(f["fold"]) == found.FOLD], f) for f in facts["folds"]),
    ]:
        assert told["auroc"] == pytest.approx(roc_auc_score(rows.LABEL, rows.SCORE), abs=1e-12)
        assert told["average_precision"] == pytest.approx(
            average_precision_score(rows.LABEL, rows.SCORE)
        )
    assert facts["auroc"] > 0.85
    shares = result("x.importances")
    assert (set(shares.FEATURE[:3]), shares.IMPORTANCE.sum()) == ({"a", "b", "c"}, pytest.approx(1))
    assert not ending("x", ".parts").exists()


def test_shuffled_labels_score_at_chance_even_when_tuned():
    table = table_of(4000)
    table["label"] = np.random.default_rng(0).permutation(table.label)
    smurf("tune", table, "x", *GRID, "--fold", "fold")
    assert summary("x")["auroc"] == pytest.approx(0.5, abs=0.06)
    assert summary("x")["average_precision"] == pytest.approx(table.label.mean(), abs=0.015)


def test_no_held_out_row_reaches_smote_imputation_or_tuning():
    """All of a fold but a few rows is replaced, and those rows' scores stay."""
    table = table_of(1200)
    other, is_witness = table.copy(), (table.fold == 1) & (table.index < 200)
    is_changed = (table.fold == 1) & ~is_witness
    other.loc[is_changed, "a":] = 50 - 9 * other.loc[is_changed, "a":].fillna(0)
    other.loc[is_changed, "label"] = np.arange(is_changed.sum()) % 3 // 2
    for rows, out in (table, "x"), (other, "y"):
        smurf("tune", rows, out, *GRID, "--k", "1-4", "--evaluations", 8, "--fold", "fold")
    is_same = result("x").SCORE == result("y").SCORE
    assert is_same[is_witness].all()
    assert is_same[table.fold != 1].mean() < 0.5
    trials = result("x.trials"), result("y.trials")
    assert trials[0].query("FOLD == '1'").equals(trials[1].query("FOLD == '1'"))
    assert not trials[0].query("FOLD == '0'").equals(trials[1].query("FOLD == '0'"))


def test_nested_validation_is_plain_validation_in_loops():
    table = table_of(1200)
    log = smurf("tune", table, "x", *GRID, "--search", "grid", "--fold", "fold").stdout
    folds = [rows for _, rows in result("x").groupby("FOLD")]
    n_pairs = [rows.LABEL.value_counts().prod() for rows in folds]
    within = np.average([roc_auc_score(rows.LABEL, rows.SCORE) for rows in folds], weights=n_pairs)
    assert summary("x")["auroc_within_folds"] == pytest.approx(within)
    assert f"AUROC within folds {within:.4f}" in log
    trials = result("x.trials")
    best = trials.loc[trials.groupby("FOLD").AVERAGE_PRECISION.idxmax()].set_index("FOLD")
    assert (len(trials), best.CHOSEN.sum(), trials.CHOSEN.sum()) == (6 * 5, 5, 5)
    for fold in ("2", "all"):
        chosen = "--parts", best.PARTS[fold], "--fp", best.FP[fold], "--trees", 3
        smurf("cv", table, fold, *chosen, "--fold", "fold")
    assert result("x").query("FOLD == 2").equals(result("2").query("FOLD == 2"))
    assert summary("all")["average_precision"] == pytest.approx(best.AVERAGE_PRECISION["all"])
    smurf("train", table, "y", *chosen, "--fold", "fold")
    assert ending("x", ".h5").read_bytes() == ending("y", ".h5").read_bytes()


@pytest.mark.parametrize(("ranks", "threads"), [(2, 2), (5, 1)])
def test_any_launch_gives_the_same_bytes(ranks, threads):
    run(
        "simulate", "imbalanced", "--rows", 70_000, "--features", 5, "--positives", 60, "--out", "s"
    )
    same = "smurf", "tune", "--data", "s.h5", "--parts", "2,3", "--trees", 2, "--folds", 3
    run(*same, "--threads", 1, "--memory", "8M", "--out", "x")
    run(*same, "--threads", threads, "--out", "y", ranks=ranks)
    for suffix in (".tsv", ".trials.tsv", ".h5"):
        assert ending("x", suffix).read_bytes() == ending("y", suffix).read_bytes()
    if ranks == 2:
        run(*same, "--seed", 2, "--out", "y")
        assert not same_bytes("x", "y")


@pytest.mark.slow
def test_a_stopped_search_resumes_from_its_trials():
    same = "smurf", "tune", "--data", write(table_of(3000)), "--fold", "fold", "--threads", 1
    same += "--parts", "2-9", "--fp", "0-3", "--trees", 4, "--evaluations", 12
    run(*same, "--out", "x")
    process = subprocess.Popen(command(*same, "--out", "y", "--quiet"))
    while process.poll() is None and not ending("y", ".parts/notes.json").exists():
        time.sleep(0.01)
    process.send_signal(signal.SIGUSR1)
    assert process.wait() == 75
    assert "--seed" in run(*same, "--out", "y", "--seed", 2, status=1).stderr
    assert "of 12 settings tried." in run(*same, "--out", "y", ranks=2).stdout
    assert same_bytes("x", "y")
    assert same_bytes("x.trials", "y.trials")


@pytest.mark.slow
def test_gpyopt_searches():
    smurf(
        "tune",
        table_of(600),
        "x",
        *GRID,
        "--k",
        "1-3",
        "--evaluations",
        6,
        "--fold",
        "fold",
        "--optimizer",
        "gpyopt",
    )
    assert len(result("x.trials").drop_duplicates(["FOLD", "PARTS", "FP", "K"])) == 5 * 6


def test_a_model_is_plain_arrays_and_matches_columns_by_name():
    smurf("train", table_of(1000), "m", *QUICK, "--ignore", "fold")
    new = table_of(700, seed=1)
    smurf("predict", new, "x", "--model", "m.h5")
    smurf("predict", new.iloc[:, :2:-1].assign(note="a b"), "y", "--model", "m.h5", ranks=2)
    assert result("x").SCORE.equals(result("y").SCORE)
    assert result("y").LABEL.isna().all()
    assert (summary("x")["auroc"] > 0.8, summary("y")["auroc"]) == (True, None)

    with h5py.File("m.h5") as file:
        names = file["feature_names"][:].tobytes().decode().split()
        feature, value, right, goes_right = (
            file[f"nodes/{name}"][:] for name in ("feature", "value", "right", "missing_goes_right")
        )

    def end(node):
        return node + 1 if feature[node] < 0 else end(node + right[node])

    def leaves(row, root=0):
        while (node := root) < len(feature):
            while feature[node] >= 0:
                observed = row[feature[node]]
                node += (
                    right[node]
                    if (goes_right[node] if np.isnan(observed) else observed > value[node])
                    else 1
                )
            yield float(value[node])
            root = end(root)

    expected = [np.mean(list(leaves(row))) for row in np.float32(new[names][:50])]
    np.testing.assert_allclose(result("x").SCORE[:50], expected, 1e-7)


@pytest.mark.parametrize("mode", ["cv", "tune"])
def test_a_dry_run_writes_nothing(mode, tmp_path):
    assert "Time:" in smurf(mode, table_of(500), "x", "--fold", "fold", "--dry-run").stdout
    assert [path.name for path in tmp_path.iterdir()] == ["table.tsv"]


@needs_shared
def test_parsmurfs_example_runs_unchanged(tmp_path):
    shutil.copytree(SHARED / "smurf/data/example", tmp_path, dirs_exist_ok=True)
    tmp_path.chmod(0o755)
    peer_predictions = np.loadtxt("cv_predictions.txt")
    assert "cv_predictions.txt" in refusal("smurf", "cv", "--config", "cv.json", status=2)
    for path in tmp_path.glob("*_predictions.txt"):  # parSMURF's own
        path.unlink()
    run("smurf", "cv", "--config", "cv.json")
    run("smurf", "cv", "--config", "grid.json")
    run("smurf", "--config", "cv.json", "--data", "data.bin", "--out", "bin")
    for name in ("cv_predictions.txt", "grid_predictions.txt"):
        np.testing.assert_allclose(np.loadtxt(name)[:, 0], result(name).SCORE, 1e-5)
        assert np.corrcoef(np.loadtxt(name)[:, 1], peer_predictions[:, 1])[0, 1] > 0.9
    assert summary("grid_predictions.txt")["n_evaluations"] == 4
    assert same_bytes("bin", "cv_predictions.txt")


@pytest.mark.slow
def test_the_default_parts_follow_the_imbalance_and_a_part_is_shared_among_tasks():
    table = table_of(600).drop(columns="fold")
    smurf("train", table, "x")
    assert [summary("x")["settings"][name] for name in ("parts", "trees")] == [2, 500]
    whole_parts = "from hpcgen.analyses.smurf import analysis; analysis.MOST_TASKS_OF_PART = 1"
    program = "-c", f"{whole_parts}; from hpcgen.cli.main import main; main()"
    smurf("train", table, "y", "--parts", 2, "--trees", 500, program=program)
    assert ending("x", ".h5").read_bytes() == ending("y", ".h5").read_bytes()

    line = "smurf", "train", "--data", "table.tsv", "--threads", 1, "--out", "z"
    run(*line, "--parts", 100, "--time-limit", 0, status=75)
    assert "add --parts 100" in refusal(*line)
    smurf("train", table, "few", "--trees", 3)
    assert [summary("few")["settings"][name] for name in ("parts", "trees")] == [2, 150]


@pytest.mark.slow
@needs_shared
def test_the_defaults_suit_ncboost():
    data, bands = (
        SHARED / "smurf/data" / name for name in ("ncboost2.tsv.gz", "cytoBand.hg38.tsv")
    )
    run("smurf", "cv", "--data", data, "--cytobands", bands, "--ignore", "fold", "--out", "x")
    assert summary("x")["average_precision"] > 0.35


@needs_shared
def test_bands_stay_whole_in_ncboost():
    folder = SHARED / "smurf/data"
    data, bands = folder / "ncboost2.tsv.gz", folder / "cytoBand.hg38.tsv"
    run(
        "smurf",
        "cv",
        "--data",
        data,
        "--cytobands",
        bands,
        "--ignore",
        "fold",
        *QUICK,
        "--out",
        "x",
    )
    rows = pd.read_csv(data, sep="\t", usecols=["chrom", "pos"]).join(result("x"))
    rows = rows.merge(pd.read_csv(bands, sep="\t", names=["chrom", "start", "end", "band", "_"]))
    by_band = rows.query("start < pos <= end").groupby(["chrom", "band"]).FOLD.nunique()
    assert (len(by_band), by_band.max()) == (600, 1)
    assert {fold["n_positives"] for fold in summary("x")["folds"]} <= set(range(20, 30))


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize(
    ("settings", "auroc", "precision"),
    [("--parts 10", 0.775, 0.329), ("--parts 2 --fp 1 --trees 100 --mtry 6", 0.801, 0.416)],
)
def test_as_accurate_as_parsmurf_on_ncboost(settings, auroc, precision):
    data = (
        "--data",
        SHARED / "smurf/data/ncboost2.tsv.gz",
        "--fold",
        "fold",
        "--ignore",
        "chrom,pos",
    )
    found = []
    for seed in range(1, 6):
        run("smurf", "cv", *data, *settings.split(), "--seed", seed, "--out", "x")
        found.append([summary("x")[name] for name in ("auroc", "average_precision")])
    print(means := np.mean(found, axis=0))
    assert (means > [auroc - 0.01, precision - 0.02]).all()
