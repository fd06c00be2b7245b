"""Which settings to try next. A proposal follows from the seed and the trials so far alone."""

import itertools
import math
import warnings
from collections.abc import Callable
from dataclasses import astuple, dataclass

import numpy as np

from hpcgen.methods.smurf.ensemble import Settings

BATCH = 4  # settings proposed at once, whatever the number of ranks
_POOL = 20_000  # the most settings that a proposal is chosen from
_STREAM = 2**21  # sets the random draws of a search apart from others that have the same seed

# An optimiser is given the points tried (tried, dimensions), their values (tried,), the untried
# points (untried, dimensions), how many are wanted and a seed. It returns the indices of that many
# untried points. Points lie in the unit cube, and a higher value is better.
Optimizer = Callable[[np.ndarray, np.ndarray, np.ndarray, int, int], list[int]]


@dataclass(frozen=True)
class Space:
    """The grid of the settings that a search may try."""

    values: tuple[tuple[int, ...], ...]  # the values to try for each field of Settings, in order

    @property
    def size(self) -> int:
        return math.prod(map(len, self.values))

    def points(self, settings: np.ndarray) -> np.ndarray:
        """Return settings (n, fields) as points of the unit cube, on a logarithmic scale.

        The cube has a dimension for each field that varies.
        """
        low = np.log1p([min(values) for values in self.values])
        high = np.log1p([max(values) for values in self.values])
        varies = high > low
        return (np.log1p(settings) - low)[:, varies] / (high - low)[varies]

    def pool(self, random: np.random.Generator) -> np.ndarray:
        """Return settings (n, fields) to choose from: the grid, or a sample if it is large."""
        if self.size <= _POOL:
            return np.array(list(itertools.product(*self.values)))
        draws = [random.choice(values, _POOL) for values in self.values]
        return np.unique(draws, axis=1).T


@dataclass(frozen=True)
class Search:
    """A search for good settings, which ends after n_trials of them have been tried."""

    space: Space
    n_trials: int
    optimizer: Optimizer | None  # None tries the whole grid, in its order
    seed: int

    def propose(self, tried: dict[Settings, float]) -> list[Settings]:
        """Return the next batch of settings, which is empty once the search is over.

        `tried` has the value that each earlier trial reached.
        """
        n = min(BATCH, self.n_trials - len(tried))
        if not self.optimizer or self.n_trials == self.space.size:
            untried = itertools.islice(itertools.product(*self.space.values), len(tried), None)
            return [Settings(*values) for values in itertools.islice(untried, n)]
        if not n:
            return []

        # The first batch or two are spread over the space, so that there is something to model.
        n_scattered = 2 * BATCH if self.n_trials >= 4 * BATCH else BATCH
        if len(tried) < n_scattered:
            return self._scattered(min(n_scattered, self.n_trials))[len(tried) :][:n]

        # After that, the optimiser chooses among the settings that have not been tried.
        random = np.random.default_rng([self.seed, _STREAM, len(tried)])
        known = np.array([astuple(settings) for settings in tried])
        pool = self.space.pool(random)
        is_tried = (pool[:, None] == known).all(axis=2).any(axis=1)
        pool = pool[~is_tried]
        seen = self.space.points(known)
        unseen = self.space.points(pool)
        values = np.array(list(tried.values()))
        chosen = self.optimizer(seen, values, unseen, n, int(random.integers(2**31)))
        return [Settings(*pool[index].tolist()) for index in chosen]

    def _scattered(self, n: int) -> list[Settings]:
        """Return the n settings that lie nearest to the points of a random Latin hypercube."""
        random = np.random.default_rng([self.seed, _STREAM])
        pool = self.space.pool(random)
        points = self.space.points(pool)
        strata = random.permuted(np.tile(np.linspace(0, 1, n), (points.shape[1], 1)), axis=1)
        return [Settings(*pool[index].tolist()) for index in _nearest(points, strata.T)]


def by_scikit_learn(
    seen: np.ndarray, values: np.ndarray, unseen: np.ndarray, n: int, seed: int
) -> list[int]:
    """Choose n points by their expected improvement under a Gaussian process. See Optimizer.

    Within a batch, the process takes its prediction at each chosen point for a result, so that the
    next choice lies elsewhere.
    """
    from scipy.stats import norm
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

    values = (values - values.mean()) / (values.std() or 1)
    smooth = ConstantKernel(1, (0.1, 10)) * Matern(np.ones(seen.shape[1]), (0.2, 10), nu=2.5)
    kernel = smooth + WhiteKernel(0.05, (1e-3, 1))
    chosen: list[int] = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it warns when a scale ends at its bound

        # The kernel's scales and noise are fitted once, to the real trials.
        fitted = GaussianProcessRegressor(kernel, n_restarts_optimizer=1, random_state=seed)
        kernel = fitted.fit(seen, values).kernel_
        for _ in range(n):
            process = GaussianProcessRegressor(
                kernel.k1, alpha=kernel.k2.noise_level, optimizer=None
            )
            mean, spread = process.fit(seen, values).predict(unseen, return_std=True)
            z = (mean - process.predict(seen).max()) / np.maximum(spread, 1e-9)
            improvement = spread * (z * norm.cdf(z) + norm.pdf(z))
            improvement[chosen] = -1
            best = int(improvement.argmax())
            chosen.append(best)
            seen = np.vstack([seen, unseen[best]])
            values = np.append(values, mean[best])
    return chosen


def by_gpyopt(
    seen: np.ndarray, values: np.ndarray, unseen: np.ndarray, n: int, seed: int
) -> list[int]:
    """Choose the n untried points that are nearest to GPyOpt's suggestions. See Optimizer.

    The batch is made by Thompson sampling, because GPyOpt's local penalisation fails with current
    versions of scipy.
    """
    state = np.random.get_state()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from GPyOpt.methods import BayesianOptimization

        box = [
            {"name": f"x{i}", "type": "continuous", "domain": (0, 1)} for i in range(len(seen.T))
        ]
        np.random.seed(seed)  # GPyOpt draws from numpy's global generator
        try:
            targets = BayesianOptimization(
                None,
                box,
                X=seen,
                Y=-values[:, None],  # it minimises
                batch_size=n,
                evaluator_type="thompson_sampling",
            ).suggest_next_locations()
        finally:
            np.random.set_state(state)
    return _nearest(unseen, targets)


def _nearest(points: np.ndarray, targets: np.ndarray) -> list[int]:
    """Return, for each target in turn, the index of the nearest point that is not yet taken."""
    chosen: list[int] = []
    for target in targets:
        distances = ((points - target) ** 2).sum(axis=1)
        distances[chosen] = np.inf
        chosen.append(int(distances.argmin()))
    return chosen


OPTIMIZERS: dict[str, Optimizer] = {"sklearn": by_scikit_learn, "gpyopt": by_gpyopt}
