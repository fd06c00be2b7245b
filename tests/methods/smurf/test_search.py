"""Folds, metrics and searches, on arrays."""

import itertools
from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from hpcgen.kernels import trees
from hpcgen.methods.smurf import folds
from hpcgen.methods.smurf.ranking import Ranking
from hpcgen.methods.smurf.search import OPTIMIZERS, Search, Space
from tests.support import SHARED, needs_shared, slow


@given(st.sampled_from([1, 3, 50, 10**6]), st.integers(0, 99))
def test_metrics_from_counts_are_those_of_all_rows(levels, seed):
    random = np.random.default_rng(seed)
    y = np.arange(300) < 1 + seed
    scores = np.float32(np.round((random.random(300) + 0.3 * y) * levels) * (levels > 1))
    ranking = Ranking(scores[y])
    for piece in np.array_split(scores[~y], 3):
        ranking.add_negatives(piece)
    scores = scores.astype(float)  # scikit-learn may work in the scores' own precision
    expected = roc_auc_score(y, scores), average_precision_score(y, scores)
    assert tuple(ranking.metrics().values()) == pytest.approx(expected, abs=1e-12)


@needs_shared
def test_metrics_of_parsmurfs_own_scores():
    folder = SHARED / "smurf/data/example"
    scores, y = np.loadtxt(folder / "cv_predictions.txt")[:, 0], np.loadtxt(folder / "labels.txt")
    ranking = Ranking(scores[y == 1])
    ranking.add_negatives(scores[y == 0])
    assert tuple(ranking.metrics().values()) == pytest.approx((0.969107, 0.655610), abs=1e-6)


@given(st.integers(2, 12), st.integers(0, 99))
def test_folds_are_even_and_keep_groups_whole(n_folds, seed):
    random = np.random.default_rng(seed)
    y, groups = np.uint8(random.random(2000) < 0.03), random.integers(150, size=2000)
    counts = folds.class_counts(y, folds.stratified(y, n_folds, seed))
    assert max(*np.ptp(counts, axis=0), np.ptp(counts.sum(axis=1))) <= 1
    dealt = folds.grouped(y, groups, n_folds, seed)
    assert len(set(zip(groups, dealt, strict=True))) == len(set(groups))
    counts = folds.class_counts(y, dealt)
    assert len(counts) == n_folds
    assert np.ptp(counts[:, 1]) <= np.bincount(groups, y).max()
    assert np.ptp(counts.sum(axis=1)) <= 2 * np.bincount(groups).max()


def test_negatives_are_found_across_pieces():
    random = np.random.default_rng(0)
    y, dealt = (
        np.uint8(random.integers(2, size=600_000)),
        np.uint8(random.integers(4, size=600_000)),
    )
    expected = np.flatnonzero((y == 0) & (dealt % 2 == 0))
    places = np.arange(0, len(expected), 7)
    np.testing.assert_array_equal(folds.training_negatives(y, dealt, (1, 3), places), expected[::7])


def test_only_whole_trees_are_sound():
    x = np.random.default_rng(0).random((300, 3), np.float32)
    tree = trees.grow(trees.Ranked.of(x, x[:, 0] < x[:, 1], x[0]), np.ones(300), 2, 0, np.zeros(3))
    forest = trees.Tree.join([tree, tree])
    assert forest.is_sound(3)
    assert not forest.is_sound(1)
    assert not trees.Tree(*(array[:-1] for array in forest)).is_sound(3)
    for node in np.flatnonzero(forest.feature >= 0):
        assert not forest._replace(
            right=forest.right + (np.arange(len(forest.right)) == node)
        ).is_sound(3)


@pytest.mark.parametrize("optimizer", ["sklearn", slow("gpyopt")])
def test_a_quarter_of_a_grid_finds_its_top(optimizer):
    space = Space(((2, 8, 32, 128), (0, 1, 3, 7), (1, 3, 9), (5,), (10,), (1, 4, 16)))

    def value(settings):
        return -((space.points(np.array([settings])) - [0.3, 0.7, 0.5, 0.9]) ** 2).sum()

    search, tried = Search(space, 36, OPTIMIZERS[optimizer], seed=1), {}
    while batch := search.propose(tried):
        assert len({*batch} - {*tried}) == 4
        last = dict(tried), batch
        tried |= {setting: value(astuple(setting)) for setting in batch}
    assert len(tried) == space.size // 4
    assert max(tried.values()) == max(map(value, itertools.product(*space.values)))
    assert search.propose(last[0]) == last[1]
