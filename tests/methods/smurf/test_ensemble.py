"""The hyper-ensemble's trees, resampling and scikit-learn interface behave as defined."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from hpcgen import HyperSMURFClassifier
from hpcgen.kernels import trees
from hpcgen.kernels.forests import Forest
from hpcgen.methods.smurf import ensemble, out_of_bag


def imbalanced(n_rows, seed, n_features=8, share=0.05):
    random = np.random.default_rng(seed)
    y, x = random.random(n_rows) < share, random.normal(size=(n_rows, n_features))
    x[y, :4] += 1
    return np.float32(x), y


def impurity(y, goes_left):
    return sum(side.sum() * (1 - side.mean()) for side in (y[goes_left], y[~goes_left]))


@given(st.sampled_from([1, 11, 60, 200]), st.sampled_from([1, 50]), st.integers(0, 999))
def test_every_split_is_as_pure_as_scikit_learns(n_rows, levels, seed):
    x, y = imbalanced(n_rows, seed, 5, share=0.4)
    x, draws = np.round(x * levels), np.random.default_rng(seed).poisson(1, n_rows)
    draws[0] += 1
    tree = trees.grow(trees.Ranked.of(x, y, x[0]), draws, 5, seed, gains := np.zeros(5))
    forest, decreases = Forest(tree), np.zeros(5)

    def check(node, rows):
        feature, value = tree.feature[node], tree.value[node]
        if len(rows) <= 10 or len(set(y[rows])) == 1 or not np.ptp(x[rows], axis=0).any():
            assert (feature, value) == (trees.LEAF, np.float32(y[rows].mean()))
            assert (forest.totals(x[rows]) == value).all()
            return
        stump, left = (
            DecisionTreeClassifier(max_depth=1).fit(x[rows], y[rows]),
            x[rows, feature] <= value,
        )
        assert impurity(y[rows], left) == pytest.approx(
            impurity(y[rows], stump.apply(x[rows]) == 1)
        )
        assert value == (x[rows[left], feature].max() + x[rows[~left], feature].min()) / 2
        decreases[feature] += y[rows].sum() * (1 - y[rows].mean()) - impurity(y[rows], left)
        check(node + 1, rows[left])
        check(node + tree.right[node], rows[~left])

    check(0, np.repeat(np.arange(n_rows), draws))
    np.testing.assert_allclose(gains, decreases / (decreases.sum() or 1), atol=1e-12)


@pytest.mark.parametrize("by_bits", [False, True])
@pytest.mark.parametrize("levels", [2, 1000])
def test_scores_are_those_of_a_walk_and_missing_is_the_stand_in(by_bits, levels):
    x, y = imbalanced(5000, seed=0, share=0.3)
    x = np.round(x * levels)
    draws = [np.arange(5000) < n for n in (5000, 3, 900)] + [y, ~y, np.ones(5000)]
    ranked = trees.Ranked.of(x, y, x[0])
    forest = [trees.grow(ranked, draw, 2, seed, np.zeros(8)) for seed, draw in enumerate(draws)]
    gaps = np.random.default_rng(0).random(x.shape) < 0.2
    x[1::2] += 0.5  # on the thresholds

    def walk(tree, row, node=0):
        while tree.feature[node] != trees.LEAF:
            node += 1 if row[tree.feature[node]] <= tree.value[node] else tree.right[node]
        return float(tree.value[node])

    expected = [sum(walk(tree, row) for tree in forest) for row in np.where(gaps, x[0], x)]
    found = Forest(trees.Tree.join(forest), by_bits).totals(np.where(gaps, np.nan, x))
    assert found.tolist() == expected


@pytest.mark.parametrize("by_bits", [False, True])
def test_neighbouring_floats_are_told_apart(by_bits):
    x = np.float32(1) + np.repeat([[1], [2]], 6, axis=0) * np.finfo(np.float32).eps
    x, y = np.float32(x), np.arange(12) >= 6
    tree = trees.grow(trees.Ranked.of(x, y, x[0]), np.ones(12), 1, 0, np.zeros(1))
    assert Forest(tree, by_bits).totals(x).tolist() == y.tolist()


def test_new_rows_lie_towards_true_neighbours_whatever_the_units():
    x = imbalanced(1500, seed=0)[0] * np.float32([1e6, 1, 1, 1, 1e-3, 1, 1, 1])
    nearest = ensemble.Positives.of(x, 3).neighbours
    expected = NearestNeighbors(n_neighbors=3).fit(scale(np.float64(x))).kneighbors()[1]
    np.testing.assert_array_equal(nearest, expected)
    new = ensemble.oversample(x, nearest, 2, np.random.default_rng(0)).reshape(1500, 2, 1, -1)
    is_between = (new - x[:, None, None]) * (new - x[nearest][:, None]) <= 0
    assert is_between.all(axis=3).any(axis=2).all()


@pytest.mark.parametrize(("ratio", "sizes"), [(0, {142, 143}), (2, {60}), (9, {142, 143})])
def test_parts_share_no_negative(ratio, sizes):
    parts = ensemble.choose_negatives(1000, 10, ensemble.Settings(parts=7, ratio=ratio), (1,))
    assert (len(parts), set(map(len, parts))) == (7, sizes)
    assert len(np.unique(np.concatenate(parts))) == sum(map(len, parts))


@parametrize_with_checks([HyperSMURFClassifier(parts=3)])
def test_scikit_learns_checks(estimator, check, monkeypatch):
    if check.func.__name__ == "check_classifiers_train":  # which wants the class of higher score
        monkeypatch.setattr(out_of_bag, "threshold", lambda *_: 0.5)
    check(estimator)


def test_in_a_pipeline_and_a_search_it_finds_signal_but_none_in_shuffled_labels():
    x, y = imbalanced(4000, seed=0)
    pipeline = make_pipeline(StandardScaler(), HyperSMURFClassifier(parts=4, random_state=0))
    search = GridSearchCV(pipeline, {"hypersmurfclassifier__fp": [0, 2]}, scoring="roc_auc")
    assert search.fit(x, y).best_score_ > 0.87  # the best possible is 0.92
    assert abs(search.fit(x, np.random.default_rng(0).permutation(y)).best_score_ - 0.5) < 0.06


@pytest.mark.parametrize("settings", [{"parts": 100}, {"parts": 1, "trees": 100}])
@pytest.mark.parametrize("most_scored", [2**19, 1000])
def test_about_as_many_new_rows_are_called_rare_as_are(monkeypatch, settings, most_scored):
    monkeypatch.setattr(out_of_bag, "_MOST_NEGATIVES", most_scored)
    model = HyperSMURFClassifier(**settings, random_state=0).fit(*imbalanced(3000, seed=0))
    x, y = imbalanced(20_000, seed=1)
    called = model.predict(x)
    assert 0.5 < called.sum() / y.sum() < 1.5
    assert y[called].mean() > 0.3  # by chance, 0.05


@pytest.mark.parametrize("n_marked", [110, 150])
def test_rows_that_tie_for_the_best_score_are_called(n_marked):
    y, is_marked = np.arange(1000) < 50, np.arange(1000) < n_marked
    for seed in range(3):
        model = HyperSMURFClassifier(parts=2, random_state=seed).fit(is_marked[:, None], y)
        np.testing.assert_array_equal(model.predict(is_marked[:, None]), is_marked)


def test_the_threshold_is_of_the_trees_that_did_not_draw_each_row():
    x, y = imbalanced(400, seed=0, share=0.1)
    x, numbers = np.float32(x), np.argsort(~y, kind="stable")
    positives, negatives = np.split(x[numbers], [y.sum()])
    bag, scores = out_of_bag.InBag(x, numbers), []

    def observe(tree, is_drawn):
        bag.add(tree, is_drawn)
        scores.append(np.where(is_drawn, np.nan, Forest(tree).totals(x[numbers])))

    settings, near = ensemble.Settings(trees=40), ensemble.Positives.of(positives, 5)
    grown, _ = ensemble.grow_part(near, negatives, settings, (0,), 0, observe=observe)
    expected = np.sort(np.nanmean(scores, axis=0))[::-1][y.sum() - 1 : y.sum() + 1].mean()
    assert out_of_bag.threshold(Forest(grown), x, y, [bag]) == pytest.approx(expected)


def test_only_the_seed_matters_and_either_class_may_be_the_rare_one():
    x, y = imbalanced(3000, seed=0)

    def scores(labels, **options):
        return HyperSMURFClassifier(parts=5, **options).fit(x, labels).predict_proba(x)

    expected = scores(y, random_state=1)
    np.testing.assert_array_equal(scores(~y, random_state=1, n_jobs=3)[:, ::-1], expected)
    assert not np.array_equal(scores(y, random_state=2), expected)


@pytest.mark.parametrize(
    ("n_negatives", "parts", "trees"),
    [(5, 1, 1000), (100, 1, 1000), (900, 10, 100), (360_000, 100, 10)],
)
def test_the_default_parts_follow_the_imbalance(n_negatives, parts, trees):
    found = ensemble.Settings().for_imbalance(10, n_negatives)
    assert found == ensemble.Settings(parts=parts, trees=trees)
