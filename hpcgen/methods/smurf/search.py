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

# Given the points tried, their values, the untried points, how many are wanted and a seed,
# an optimiser returns the places of some untried ones. Points lie in the unit cube.
Optimizer = Callable[[np.ndarray, np.ndarray, np.ndarray, int, int], list[int]]


@dataclass(frozen=True)
class Space:
    values: tuple[tuple[int, ...], ...]  # for each of the Settings

    @property
    def size(self) -> int:
        return math.prod(map(len, self.values))

    def points(self, settings: np.ndarray) -> np.ndarray:
        """Those settings that vary, on a logarithmic scale."""
        low, high = (np.log1p([end(own) for own in self.values]) for end in (min, max))
        return (np.log1p(settings) - low)[:, high > low] / (high - low)[high > low]

    def pool(self, random: np.random.Generator) -> np.ndarray:
        if self.size <= _POOL:
            return np.array(list(itertools.product(*self.values)))
        return np.unique([random.choice(own, _POOL) for own in self.values], axis=1).T


@dataclass(frozen=True)
class Search:
    space: Space
    n_trials: int
    optimizer: Optimizer | None  # None tries the whole grid, in its order
    seed: int

    def propose(self, tried: dict[Settings, float]) -> list[Settings]:
        """Nothing once the search is over."""
        n = min(BATCH, self.n_trials - len(tried))
        if not self.optimizer or self.n_trials == self.space.size:
            grid = itertools.islice(itertools.product(*self.space.values), len(tried), None)
            return list(itertools.starmap(Settings, itertools.islice(grid, n)))
        if not n:
            return []
        n_scattered = BATCH * (1 + (self.n_trials >= 4 * BATCH))
        if len(tried) < n_scattered:
            return self._scattered(min(n_scattered, self.n_trials))[len(tried) :][:n]
        random = np.random.default_rng([self.seed, 2**21, len(tried)])
        known, pool = np.array(list(map(astuple, tried))), self.space.pool(random)
        pool = pool[~(pool[:, None] == known).all(axis=2).any(axis=1)]
        seen, unseen, values = self.space.points(known), self.space.points(pool), [*tried.values()]
        chosen = self.optimizer(seen, np.array(values), unseen, n, int(random.integers(2**31)))
        return [Settings(*pool[at].tolist()) for at in chosen]

    def _scattered(self, n: int) -> list[Settings]:
        """Near a Latin hypercube."""
        random = np.random.default_rng([self.seed, 2**21])
        points = self.space.points(pool := self.space.pool(random))
        strata = random.permuted(np.tile(np.linspace(0, 1, n), (points.shape[1], 1)), axis=1)
        return [Settings(*pool[at].tolist()) for at in _nearest(points, strata.T)]


def by_scikit_learn(
    seen: np.ndarray, values: np.ndarray, unseen: np.ndarray, n: int, seed: int
) -> list[int]:
    """Expected improvement under a Gaussian process, which believes its own picks in a batch."""
    from scipy.stats import norm
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

    values = (values - values.mean()) / (values.std() or 1)
    smooth = ConstantKernel(1, (0.1, 10)) * Matern(np.ones(seen.shape[1]), (0.2, 10), nu=2.5)
    kernel, chosen = smooth + WhiteKernel(0.05, (1e-3, 1)), list[int]()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a scale ended at its bound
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
            chosen.append(best := int(improvement.argmax()))
            seen, values = np.vstack([seen, unseen[best]]), np.append(values, mean[best])
    return chosen


def by_gpyopt(
    seen: np.ndarray, values: np.ndarray, unseen: np.ndarray, n: int, seed: int
) -> list[int]:
    """Its batches by local penalisation fail with today's scipy, so these are Thompson's."""
    state = np.random.get_state()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from GPyOpt.methods import BayesianOptimization

        box = [
            {"name": f"x{i}", "type": "continuous", "domain": (0, 1)} for i in range(len(seen.T))
        ]
        np.random.seed(seed)  # it has no generator of its own
        try:
            wishes = BayesianOptimization(
                None,
                box,
                X=seen,
                Y=-values[:, None],
                batch_size=n,
                evaluator_type="thompson_sampling",
            ).suggest_next_locations()
        finally:
            np.random.set_state(state)
    return _nearest(unseen, wishes)


def _nearest(points: np.ndarray, wishes: np.ndarray) -> list[int]:
    """Another point for each."""
    chosen: list[int] = []
    for wish in wishes:
        distances = ((points - wish) ** 2).sum(axis=1)
        distances[chosen] = np.inf
        chosen.append(int(distances.argmin()))
    return chosen


OPTIMIZERS: dict[str, Optimizer] = {"sklearn": by_scikit_learn, "gpyopt": by_gpyopt}
