"""Repeated rows share a fold, so that no forest scores a row that it has learnt from."""

import numpy as np
import pandas as pd
import pytest

from hpcgen.methods.smurf.copies import Copies, can_be_told, joined_groups
from tests.examples import QUICK, table_of, write
from tests.support import refusal, result, run, summary


@pytest.fixture
def noise(tmp_path, monkeypatch):
    """A table whose labels have nothing to do with its features, with each positive thrice."""
    monkeypatch.chdir(tmp_path)
    table = table_of(3000).drop(columns="fold")
    table["label"] = np.random.default_rng(0).permutation(table.label)
    positives = table[table.label == 1]
    return pd.concat([table, positives, positives], ignore_index=True)


def cv(table, *options, **launch):
    return run("smurf", "cv", "--data", write(table), *QUICK, "--out", "x", *options, **launch)


def test_noise_with_repeated_positives_scores_at_chance(noise):
    assert f"Keeping {len(noise) - 3000} repeated rows" in cv(noise).stdout
    assert result("x").groupby("ID").FOLD.nunique().max() == 1
    assert summary("x")["auroc"] == pytest.approx(0.5, abs=0.07)
    assert np.ptp([fold["n_positives"] for fold in summary("x")["folds"]]) <= 3
    cv(noise, "--split-copies")
    assert summary("x")["auroc"] > 0.8


def test_groups_that_share_a_positive_share_a_fold(noise):
    noise["gene"] = np.arange(len(noise)) // 2
    assert "groups are joined into" in cv(noise, "--group", "gene").stdout
    for alike in noise.id, noise.gene:
        assert result("x").FOLD.groupby(alike).nunique().max() == 1


@pytest.mark.slow
def test_groups_stay_apart_with_a_warning_if_joining_would_leave_too_few(noise):
    noise["gene"] = np.arange(len(noise)) % 10
    assert "identical to one in another fold" in cv(noise, "--group", "gene").stderr
    assert result("x").FOLD.groupby(noise.gene).first().nunique() == 10


@pytest.mark.slow
def test_positives_that_are_all_one_row_are_refused(noise):
    table = pd.concat([noise[noise.label == 0], *[noise[noise.label == 1][:1]] * 150])
    line = "smurf", "cv", "--data", write(table), *QUICK, "--out", "x"
    assert "add --split-copies" in refusal(*line)
    run(*line, "--split-copies")


@pytest.mark.slow
def test_given_folds_that_part_copies_are_kept_with_a_warning(noise):
    noise["fold"] = (noise.index >= 3000) * 1
    noise.loc[:99, "fold"] = 1
    original = 1 + noise[100:].label.idxmax()
    assert f"such as rows {original} and " in cv(noise, "--fold", "fold").stderr
    np.testing.assert_array_equal(result("x").FOLD, noise.fold)


@pytest.mark.slow
def test_work_that_began_with_split_copies_is_finished_with_them(noise):
    cv(noise, "--split-copies", "--threads", 1, "--time-limit", 0, status=75)
    assert "add --split-copies" in refusal(
        "smurf", "cv", "--data", "table.tsv", *QUICK, "--out", "x"
    )
    assert "Resuming" in cv(noise, "--split-copies").stdout


@pytest.mark.parametrize("seed", range(3))
def test_the_copies_are_those_that_pandas_finds(seed):
    random = np.random.default_rng(seed)
    rows = random.choice(np.float32([0, -0.0, np.nan, -np.nan, 1, 2, 3]), (3000, 5))
    rows[random.random(3000) < 0.1] = 9  # a common pattern
    rows[:20] = np.nan
    labels = random.integers(0, 2, 3000, np.uint8)
    table = pd.DataFrame(rows).fillna(-1).assign(label=labels)
    numbers = table.index.to_series().groupby([table[column] for column in table])
    firsts = numbers.transform("min")
    is_copy = table.duplicated() & ((numbers.transform("size") <= 100) | (labels == 1))
    is_copy &= ~np.isnan(rows).all(axis=1)
    copies = Copies.among(np.array_split(rows, 7), labels)
    assert 300 < is_copy.sum() < table.duplicated().sum() - 100
    np.testing.assert_array_equal(copies.rows, table.index[is_copy])
    np.testing.assert_array_equal(copies.originals, firsts[is_copy])


def test_coarse_features_cannot_tell_copies():
    flags = np.random.default_rng(0).integers(0, 2, (400, 30)).astype(np.float32)
    assert not can_be_told(flags[:, :12], 20_000)
    assert can_be_told(flags, 20_000)


def test_groups_are_joined_through_a_chain_of_copies():
    groups = np.array([0, 1, 2, 3, 3, 2, 4])
    copies = Copies(np.array([4, 5]), np.array([2, 0]))
    assert joined_groups(groups, copies).tolist() == [0, 1, 0, 0, 0, 0, 4]
