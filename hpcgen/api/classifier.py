"""parSMURF's hyper-ensemble as a scikit-learn estimator."""

import numbers
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from hpcgen.kernels.forests import Forest
from hpcgen.kernels.trees import Tree
from hpcgen.methods.smurf import ensemble
from hpcgen.methods.smurf.ensemble import Positives, Settings

_ACCEPTED = {"dtype": np.float32, "ensure_all_finite": "allow-nan"}


class HyperSMURFClassifier(ClassifierMixin, BaseEstimator):
    """Random forests on rebalanced parts, for two classes of which one is rare.

    The common class is split into parts. Each is undersampled, joined with the rare class and
    new examples of it (SMOTE), and given a forest. Scores rank; they are not calibrated.

    Parameters
    ----------
    parts : int
        Parts of the common class; at most one for each of its examples is used.
    fp : int
        New examples for each of the rare class; 0 for none.
    ratio : int
        The most common examples in a part for each rare one, new ones included; 0 for no limit.
    k : int
        Neighbours that a new example may lie towards; at most all the others are used.
    trees : int
        Trees of each part.
    mtry : int
        Features that a node tries; at most all are used.
    n_jobs : int or None
        Threads, with -1 for all cores. The result does not depend on it.
    random_state : int, RandomState or None

    Attributes
    ----------
    classes_ : array of two labels
    feature_importances_ : array
        Each feature's mean share of a tree's decrease in Gini impurity.
    """

    def __init__(
        self,
        *,
        parts: int = Settings.parts,
        fp: int = Settings.fp,
        ratio: int = Settings.ratio,
        k: int = Settings.k,
        trees: int = Settings.trees,
        mtry: int = Settings.mtry,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.parts, self.fp, self.ratio, self.k = parts, fp, ratio, k
        self.trees, self.mtry, self.n_jobs, self.random_state = trees, mtry, n_jobs, random_state

    def fit(self, X: Any, y: Any) -> Self:
        """NaN is a missing value."""
        wanted = {field.name: getattr(self, field.name) for field in fields(Settings)}
        for name, value in wanted.items():
            check_scalar(value, name, numbers.Integral, min_val=int(name not in ("fp", "ratio")))
        X, y = validate_data(self, X, y, **_ACCEPTED)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            found = "one class" if len(self.classes_) == 1 else f"{len(self.classes_)} classes"
            raise ValueError(f"Only binary classification is supported, and y has {found}.")

        self._rare = int(2 * labels.sum() <= len(labels))
        rare, common = X[labels == self._rare], np.flatnonzero(labels != self._rare)
        settings = Settings(**wanted).within(len(rare), len(common), X.shape[1])
        key = (int(check_random_state(self.random_state).randint(2**31)),)
        with threadpool_limits(1):
            positives = Positives.of(rare, settings.k)
        chosen = ensemble.choose_negatives(len(common), len(rare), settings, key)

        def grow(part: int) -> tuple[Tree, np.ndarray]:
            return ensemble.grow_part(positives, X[common[chosen[part]]], settings, key, part)

        with ThreadPoolExecutor(effective_n_jobs(self.n_jobs)) as threads:
            forests, gains = zip(*threads.map(grow, range(settings.parts)), strict=True)
        self._forest = Forest(Tree.join(list(forests)))
        self.feature_importances_ = np.sum(gains, axis=0) / (np.sum(gains) or 1)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """For each of classes_, its mean share in the leaves that a row reaches."""
        check_is_fitted(self)
        X, n_threads = (
            validate_data(self, X, reset=False, **_ACCEPTED),
            effective_n_jobs(self.n_jobs),
        )
        with ThreadPoolExecutor(n_threads) as threads:
            totals = threads.map(self._forest.totals, np.array_split(X, n_threads))
            scores = np.concatenate(list(totals)) / len(self._forest)
        return np.column_stack([1 - scores, scores] if self._rare else [scores, 1 - scores])

    def predict(self, X: Any) -> np.ndarray:
        scores = self.predict_proba(X)
        return self.classes_[scores.argmax(axis=1)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.classifier_tags.multi_class = True, False
        tags.classifier_tags.poor_score = True  # in accuracy, on classes that were already balanced
        return tags
