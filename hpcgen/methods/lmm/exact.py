"""The scan for one matrix, which fits the variance ratio again with each marker, as GEMMA does.

In the matrix's eigenvectors each fit is weighted least squares. A marker's likelihood is analytic
in t = ln(ratio), with its singularities at a distance of pi, so a Chebyshev series matches it to
about 1e-9 over the whole range. All markers' values at the series' nodes are two matrix products.
The series only locates the maximum: what is reported is a plain fit there.

Below, a position is t scaled so that its range is [-1, 1]. X holds the covariates, W is the
diagonal matrix of weights at a position, and P = W - W X (X'WX)^-1 X'W.
"""

import math

import numpy as np
from numpy.polynomial import chebyshev

from hpcgen.methods.lmm.fixed import with_chi_square, with_f
from hpcgen.methods.lmm.least_squares import Factors, Tests, Weighted, imputed

N_NODES = 96
_WIDEST = math.log(1e5)  # GEMMA's range of t, on either side of 0
_NODES = chebyshev.chebpts2(N_NODES)  # the positions at which likelihoods are computed
_GRID = np.linspace(-1, 1, 257)  # the positions at which a series is first searched
_NEWTON_STEPS = 3
_AT_ONCE = 2**16  # values in each array of a plain fit, so that the arrays stay in the cache
_TINY = 1e-200  # a floor that keeps logarithms finite


class ExactScan:
    """Tests of single markers under a mixed model with one relationship matrix.

    The matrix is given by its eigenvalues (samples,) and its eigenvectors, the columns of
    `vectors`. The covariates x (samples, covariates) and the trait y (samples,) are already in the
    basis of those vectors.
    """

    def __init__(
        self, eigenvalues: np.ndarray, vectors: np.ndarray, x: np.ndarray, y: np.ndarray
    ) -> None:
        self._eigenvalues = eigenvalues
        self._vectors = vectors
        self._y = y
        self._covariates = Weighted(x)

        # These take values at the nodes to a series' coefficients, and those to values on the grid.
        self._to_series = np.linalg.inv(chebyshev.chebvander(_NODES, N_NODES - 1))
        self._on_grid = chebyshev.chebvander(_GRID, N_NODES - 1)

        # At each node, factor X'WX = L L'. Then P = W - S'S, where S = L^-1 X'W.
        weights = self._weights_at(_NODES)  # (nodes, samples)
        lower = np.linalg.cholesky((x.T * weights[:, None]) @ x)
        spanned = np.linalg.inv(lower) @ (x.T * weights[:, None])  # S: (nodes, covariates, samples)
        projected = weights * y - ((spanned @ y)[:, None] @ spanned)[:, 0]  # P y: (nodes, samples)
        self._weights = weights

        # One product of these rows with a marker g gives S g and y'P g at every node.
        self._probes = np.concatenate([spanned, projected[:, None]], axis=1).reshape(-1, len(y))

        # The parts of the likelihoods that no marker changes, each of shape (nodes,).
        self._null_residuals = projected @ y  # y'P y
        self._log_det = -np.log(weights).sum(axis=1)  # ln |W^-1|
        self._log_det_covariates = 2 * np.log(lower.diagonal(0, 1, 2)).sum(axis=1)  # ln |X'WX|

        null_deviances = len(y) * np.log(self._null_residuals) + self._log_det
        self._null_position = self._minimise(null_deviances[:, None])

    def adjusted_trait(self) -> np.ndarray:
        """Return P y at the null model's fit, in the samples' own basis."""
        x = self._covariates.shared
        weights = self._weights_at(self._null_position)[0]
        beta = np.linalg.solve((x.T * weights) @ x, (x.T * weights) @ self._y)
        return self._vectors @ (weights * (self._y - x @ beta))

    def scan(self, copies: np.ndarray, test: str) -> Tests:
        """Test each marker of the calls (variants, samples), by "wald", "score" or "lrt".

        Whichever the test, the effects and their standard errors are those of the REML fit.
        """
        n_samples, n_covariates = self._covariates.shared.shape
        residual_df = n_samples - n_covariates - 1
        rotated = imputed(copies) @ self._vectors

        # For each node and marker g: g'P g, and the residual sum of squares with g in the model.
        # A marker that depends on the covariates meets the floor, and gets no result from the
        # plain fit below.
        probed = (self._probes @ rotated.T).reshape(N_NODES, n_covariates + 1, -1)
        lengths = self._weights @ (rotated * rotated).T - (probed[:, :n_covariates] ** 2).sum(
            axis=1
        )
        lengths = np.maximum(lengths, _TINY)
        residuals = self._null_residuals[:, None] - probed[:, n_covariates] ** 2 / lengths
        residuals = np.maximum(residuals, _TINY)

        # The Wald test is made where the restricted likelihood is highest.
        marker_terms = residual_df * np.log(residuals) + np.log(lengths)
        shared_terms = self._log_det + self._log_det_covariates
        reml_positions = self._minimise(marker_terms + shared_terms[:, None])
        wald = self._fit(reml_positions, rotated).f_test(1, n_samples)
        if test == "wald":
            return wald

        # The score test is made where the likelihood without any marker is highest.
        at_null = self._fit(np.repeat(self._null_position, len(rotated)), rotated)
        explained = at_null.explained(1)
        null_residual = explained + at_null.residual
        if test == "score":
            return with_f(wald, n_samples * explained / null_residual, residual_df)

        # The likelihood ratio test compares the highest likelihoods with and without the marker.
        ml_positions = self._minimise(n_samples * np.log(residuals) + self._log_det[:, None])
        gain = n_samples * np.log(null_residual / self._fit(ml_positions, rotated).residual)
        log_weights = np.log(self._weights_at(ml_positions)).sum(axis=1)
        null_log_weights = np.log(self._weights_at(self._null_position)).sum(axis=1)
        return with_chi_square(wald, gain + (log_weights - null_log_weights))

    def _weights_at(self, positions: np.ndarray) -> np.ndarray:
        """Return the diagonal of W, 1 / (ratio * eigenvalue + 1), as (positions, samples)."""
        return 1 / (np.exp(_WIDEST * positions)[:, None] * self._eigenvalues + 1)

    def _fit(self, positions: np.ndarray, rotated: np.ndarray) -> Factors:
        """Fit each marker of rotated (markers, samples) with the weights at its position."""
        batch_length = max(8, _AT_ONCE // len(self._y))
        fits = []
        for start in range(0, len(positions), batch_length):
            batch = slice(start, start + batch_length)
            weights = self._weights_at(positions[batch])
            fits.append(self._covariates.factors(weights, [rotated[batch], self._y]))
        upper = np.vstack([fit.upper for fit in fits])
        residual = np.hstack([fit.residual for fit in fits])
        return Factors(upper, residual, np.hstack([fit.least_residual for fit in fits]))

    def _minimise(self, deviances: np.ndarray) -> np.ndarray:
        """Return the position at which the series through each column is least, ends included.

        deviances is (nodes, markers), and holds -2 ln(likelihood) apart from a constant.
        """
        series = self._to_series @ deviances
        positions = _GRID[(self._on_grid @ series).argmin(axis=0)]

        # Refine the best point of the grid by Newton's method, without passing its neighbours.
        spacing = _GRID[1] - _GRID[0]
        low = np.maximum(positions - spacing, -1)
        high = np.minimum(positions + spacing, 1)
        slope_series = chebyshev.chebder(series)
        curvature_series = chebyshev.chebder(slope_series)
        for _ in range(_NEWTON_STEPS):
            polynomials = chebyshev.chebvander(positions, N_NODES - 2).T
            slope = (polynomials * slope_series).sum(axis=0)
            curvature = (polynomials[:-1] * curvature_series).sum(axis=0)
            step = slope / np.where(curvature > 0, curvature, np.inf)  # 0 where it is not convex
            positions = np.clip(positions - step, low, high)
        return positions
