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
from hpcgen.methods.smurf import ensemble, out_of_bag
from hpcgen.methods.smurf.ensemble import Positives, Settings

# How scikit-learn checks the features: they become float32, and may be NaN but not infinite.
_FEATURE_RULES = {"dtype": np.float32, "ensure_all_finite": "allow-nan"}
_MAY_BE_ZERO = ("fp", "ratio")  # every other setting is at least 1


class HyperSMURFClassifier(ClassifierMixin, BaseEstimator):
    """An ensemble of random forests on rebalanced parts, for two classes of which one is rare.

    This is parSMURF's hyper-ensemble (Petrini et al. 2020), which docs/smurf.md describes. The rows
    of the rarer class are the positives, whatever their label; of two equal classes, those are the
    second in `classes_`. The negatives are split at random into parts. Each part is undersampled,
    joined with all the positives and with new ones made from them (SMOTE), and given a forest.
    The scores rank the rows, and are not calibrated probabilities.

    Parameters
    ----------
    parts : int or None, default None
        The number of parts that the negatives are split into. It is lowered to the number of
        negatives if there are fewer. None is a ninth of the negatives per positive, but from 1
        to 100.
    fp : int, default 2
        The new positives that each part makes for each real one. 0 makes none.
    ratio : int, default 3
        The most negatives that a part keeps for each of its positives, new ones included. 0 keeps
        all.
    k : int, default 5
        A new positive lies between a real one and one of its `k` nearest other positives. It is
        lowered to the number of other positives if there are fewer.
    trees : int, default 10
        The number of trees in each part's forest. If `parts` is None, 100 times this number are
        shared among the parts.
    mtry : int, default 5
        The number of random features that a node tries. It is lowered to the number of features if
        there are fewer.
    n_jobs : int or None, default None
        The number of threads, as joblib counts them: -1 is all cores, and None is 1 outside a
        ``joblib.parallel_config``. The result does not depend on it.
    random_state : int, numpy.random.RandomState or None, default None
        The source of all random choices. An int gives the same forests in every fit, and None
        draws from NumPy's global state.

    Attributes
    ----------
    classes_ : array of shape (2,)
        The two labels, sorted.
    feature_importances_ : float64 array of shape (n_features,)
        Each feature's mean share of a tree's decrease in Gini impurity. They add up to 1, or are
        all 0 if no tree lowered the impurity.
    threshold_ : float
        The score of the rarer class above which predict() gives that class. About as many training
        rows are above it as are of that class, when each is scored by the trees that did not draw
        it. Fewer new rows may pass it, above all with many features and a weak signal.
    n_features_in_ : int
        The number of features that fit() saw.
    feature_names_in_ : array of shape (n_features,)
        Their names. It exists only if fit() was given a table whose column names are all text.

    Examples
    --------
    One row in twenty is rare, and is higher in both features:

    >>> import numpy as np
    >>> from hpcgen import HyperSMURFClassifier
    >>> y = np.array(["common"] * 380 + ["rare"] * 20)
    >>> X = np.random.default_rng(0).normal(size=(400, 2))
    >>> X[y == "rare"] += 5
    >>> model = HyperSMURFClassifier(parts=4, random_state=0).fit(X, y)
    >>> model.predict([[0, 0], [5, 5]]).tolist()
    ['common', 'rare']
    """

    def __init__(
        self,
        *,
        parts: int | None = None,
        fp: int = Settings.fp,
        ratio: int = Settings.ratio,
        k: int = Settings.k,
        trees: int = Settings.trees,
        mtry: int = Settings.mtry,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        # As scikit-learn requires, the parameters are only stored here, and fit() checks them.
        self.parts = parts
        self.fp = fp
        self.ratio = ratio
        self.k = k
        self.trees = trees
        self.mtry = mtry
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Grow the forests on some labelled rows, and return this estimator.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The features, which are held as float32. NaN is a missing value: each part replaces it
            by that feature's median among its real rows, or by 0 if they have none.
        y : array-like of shape (n_rows,)
            The labels, of exactly two classes.

        Returns
        -------
        HyperSMURFClassifier
            This estimator, fitted.

        Raises
        ------
        ValueError
            If a setting is too low, `X` has an infinite value, or `y` does not have two classes.
        TypeError
            If a setting is not a whole number.

        Examples
        --------
        >>> from hpcgen import HyperSMURFClassifier
        >>> X = [[0.0, 1.0]] * 90 + [[1.0, 1.0]] * 10  # only the first feature tells the class
        >>> y = [0] * 90 + [1] * 10
        >>> model = HyperSMURFClassifier(parts=2, random_state=0).fit(X, y)
        >>> model.feature_importances_
        array([1., 0.])
        """
        wanted = self._checked_settings()
        X, y = validate_data(self, X, y, **_FEATURE_RULES)
        check_classification_targets(y)
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            found = "one class" if len(self.classes_) == 1 else f"{len(self.classes_)} classes"
            raise ValueError(f"Only binary classification is supported, and y has {found}.")

        # The positives are the rarer class, whose index in classes_ is _rare.
        n_of_second_class = class_indices.sum()
        self._rare = 1 if 2 * n_of_second_class <= len(class_indices) else 0
        is_positive = class_indices == self._rare
        positive_indices = np.flatnonzero(is_positive)
        negative_indices = np.flatnonzero(~is_positive)
        positive_rows = X[positive_indices]
        n_positives = len(positive_rows)
        n_negatives = len(negative_indices)
        if self.parts is None:
            wanted = wanted.for_imbalance(n_positives, n_negatives)
        settings = wanted.within(n_positives, n_negatives, X.shape[1])

        # Find the positives' neighbours. BLAS gets one thread, so that they cannot depend on how
        # many it would take.
        with threadpool_limits(1):
            positives = Positives.of(positive_rows, settings.k)

        # Deal out the negatives. Every random choice follows from this key and a part's number, so
        # the parts may be grown in any order.
        key = (int(check_random_state(self.random_state).randint(2**31)),)
        negatives_of_parts = ensemble.choose_negatives(n_negatives, n_positives, settings, key)

        def grow(part: int) -> tuple[Tree, np.ndarray, out_of_bag.InBag]:
            negatives = negative_indices[negatives_of_parts[part]]
            bag = out_of_bag.InBag(X, np.concatenate([positive_indices, negatives]))
            trees, gains = ensemble.grow_part(
                positives, X[negatives], settings, key, part, observe=bag.add
            )
            return trees, gains, bag

        # Grow each part's forest, and join them all into one.
        with ThreadPoolExecutor(effective_n_jobs(self.n_jobs)) as threads:
            forests, gains, bags = zip(*threads.map(grow, range(settings.parts)), strict=True)
        self._forest = Forest(Tree.join(list(forests)))
        self.feature_importances_ = np.sum(gains, axis=0) / (np.sum(gains) or 1)
        self.threshold_ = out_of_bag.threshold(self._forest, X, is_positive, list(bags))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's score for each of the two classes.

        A class's score is its mean share in the leaves that the row reaches, over all trees. The
        trees grew on rebalanced parts, so it ranks the rows and is not a calibrated probability.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The same features as in fit(). A NaN meets the medians that were found there.

        Returns
        -------
        float64 array of shape (n_rows, 2)
            A column for each of `classes_`, in that order. Each row adds up to 1.

        Examples
        --------
        >>> from hpcgen import HyperSMURFClassifier
        >>> X = [[0.0]] * 90 + [[1.0]] * 10
        >>> y = [0] * 90 + [1] * 10
        >>> model = HyperSMURFClassifier(parts=2, random_state=0).fit(X, y)
        >>> model.predict_proba([[0.0], [1.0]])
        array([[1., 0.],
               [0., 1.]])
        """
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **_FEATURE_RULES)
        n_threads = effective_n_jobs(self.n_jobs)
        with ThreadPoolExecutor(n_threads) as threads:
            totals = threads.map(self._forest.totals, np.array_split(X, n_threads))
            rare_scores = np.concatenate(list(totals)) / len(self._forest)
        if self._rare == 1:
            return np.column_stack([1 - rare_scores, rare_scores])
        return np.column_stack([rare_scores, 1 - rare_scores])

    def predict(self, X: Any) -> np.ndarray:
        """Return the rarer class for each row whose score is above `threshold_`, else the other.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The same features as in fit().

        Returns
        -------
        array of shape (n_rows,)
            Labels from `classes_`.

        Examples
        --------
        >>> from hpcgen import HyperSMURFClassifier
        >>> X = [[0.0]] * 90 + [[1.0]] * 10
        >>> y = ["benign"] * 90 + ["pathogenic"] * 10
        >>> model = HyperSMURFClassifier(parts=2, random_state=0).fit(X, y)
        >>> model.predict([[1.0], [0.0]]).tolist()
        ['pathogenic', 'benign']
        """
        is_rare = self.predict_proba(X)[:, self._rare] > self.threshold_
        return self.classes_[np.where(is_rare, self._rare, 1 - self._rare)]

    def __sklearn_tags__(self) -> Any:
        """Return what scikit-learn's tools and checks may expect of this estimator."""
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.poor_score = True  # in accuracy, on classes that were already balanced
        return tags

    def _checked_settings(self) -> Settings:
        """Return the forests' settings, and refuse any that is too low or not a whole number."""
        values = {field.name: getattr(self, field.name) for field in fields(Settings)}
        if self.parts is None:
            del values["parts"]
        for name, value in values.items():
            least = 0 if name in _MAY_BE_ZERO else 1
            check_scalar(value, name, numbers.Integral, min_val=least)
        return Settings(**values)
