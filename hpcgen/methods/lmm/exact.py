"""The scan for one matrix, which fits the variance ratio again with each marker, as GEMMA does.

In the matrix's eigenvectors each fit is weighted least squares. A marker's likelihood is analytic
in t = ln(ratio), with its singularities at a distance of pi, so a Chebyshev series matches it to
about 1e-9 over the whole range. All markers' values at the series' nodes are two matrix products.
The series only locates the maximum: what is reported is a plain fit there.

Below, a position is t scaled so that its range is [-1, 1]. X holds the covariates, W is the
diagonal matrix of weights at a position, and P = W - W X (X'WX)^-1 X'W.
"""

import math
from typing import NamedTuple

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


class Rotated(NamedTuple):
    """Some markers in the basis of the eigenvectors, as all traits take them."""

    rows: np.ndarray  # (markers, samples)
    lengths: np.ndarray  # (nodes, markers): each one's g'P g


class Spectrum:
    """What the scans of all traits share, if they have the same matrix and covariates.

    The matrix is given by its eigenvalues (samples,) and its eigenvectors, the columns of
    `vectors`. The covariates are (samples, covariates).
    """

    def __init__(
        self, eigenvalues: np.ndarray, vectors: np.ndarray, covariates: np.ndarray
    ) -> None:
        self.eigenvalues = eigenvalues
        self.vectors = vectors
        x = vectors.T @ covariates
        self.covariates = Weighted(x)

        # These take values at the nodes to a series' coefficients, and those to values on the grid.
        self._to_series = np.linalg.inv(chebyshev.chebvander(_NODES, N_NODES - 1))
        self._on_grid = chebyshev.chebvander(_GRID, N_NODES - 1)

        # At each node, factor X'WX = L L'. Then P = W - S'S, where S = L^-1 X'W.
        self._weights = weights = self.weights_at(_NODES)  # (nodes, samples)
        lower = np.linalg.cholesky((x.T * weights[:, None]) @ x)
        self._spanned = np.linalg.inv(lower) @ (x.T * weights[:, None])  # (nodes, columns, samples)

        # The parts of the likelihoods that no marker or trait changes, each of shape (nodes,).
        self.log_det = -np.log(weights).sum(axis=1)  # ln |W^-1|
        self.log_det_covariates = 2 * np.log(lower.diagonal(0, 1, 2)).sum(axis=1)  # ln |X'WX|

    def weights_at(self, positions: np.ndarray) -> np.ndarray:
        """Return the diagonal of W, 1 / (ratio * eigenvalue + 1), as (positions, samples)."""
        return 1 / (np.exp(_WIDEST * positions)[:, None] * self.eigenvalues + 1)

    def projected(self, y: np.ndarray) -> np.ndarray:
        """Return P y at each node, as (nodes, samples). Both are in the eigenvectors' basis."""
        return self._weights * y - ((self._spanned @ y)[:, None] @ self._spanned)[:, 0]

    def rotate(self, copies: np.ndarray) -> Rotated:
        """Return the markers of the calls (variants, samples).

        One that depends on the covariates meets the floor of the lengths, and gets no result.
        """
        rows = imputed(copies) @ self.vectors
        spanned = self._spanned.reshape(-1, rows.shape[1]) @ rows.T
        in_covariates = (spanned.reshape(N_NODES, -1, len(rows)) ** 2).sum(axis=1)
        return Rotated(rows, np.maximum(self._weights @ (rows * rows).T - in_covariates, _TINY))

    def minimise(self, deviances: np.ndarray) -> np.ndarray:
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


class ExactScan:
    """Tests of single markers for one trait, under a mixed model with one relationship matrix."""

    def __init__(self, spectrum: Spectrum, residuals: np.ndarray) -> None:
        """residuals is what the covariates leave of the trait."""
        self._spectrum = spectrum
        self._y = y = residuals @ spectrum.vectors
        self._projected = spectrum.projected(y)
        self._null_residuals = self._projected @ y  # y'P y at each node
        null_deviances = len(y) * np.log(self._null_residuals) + spectrum.log_det
        self._null_position = spectrum.minimise(null_deviances[:, None])

    def adjusted_trait(self) -> np.ndarray:
        """Return P y at the null model's fit, in the samples' own basis."""
        x = self._spectrum.covariates.shared
        weights = self._spectrum.weights_at(self._null_position)[0]
        beta = np.linalg.solve((x.T * weights) @ x, (x.T * weights) @ self._y)
        return self._spectrum.vectors @ (weights * (self._y - x @ beta))

    def scan(self, markers: Rotated, test: str) -> Tests:
        """Test each marker by "wald", "score" or "lrt".

        Whichever the test, the effects and their standard errors are those of the REML fit.
        """
        spectrum = self._spectrum
        n_samples, n_covariates = spectrum.covariates.shared.shape
        residual_df = n_samples - n_covariates - 1
        rotated, lengths = markers

        # For each node and marker, the residual sum of squares with that marker in the model.
        residuals = self._null_residuals[:, None] - (self._projected @ rotated.T) ** 2 / lengths
        residuals = np.maximum(residuals, _TINY)

        # The Wald test is made where the restricted likelihood is highest.
        marker_terms = residual_df * np.log(residuals) + np.log(lengths)
        shared_terms = spectrum.log_det + spectrum.log_det_covariates
        reml_positions = spectrum.minimise(marker_terms + shared_terms[:, None])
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
        ml_positions = spectrum.minimise(n_samples * np.log(residuals) + spectrum.log_det[:, None])
        gain = n_samples * np.log(null_residual / self._fit(ml_positions, rotated).residual)
        log_weights = np.log(spectrum.weights_at(ml_positions)).sum(axis=1)
        null_log_weights = np.log(spectrum.weights_at(self._null_position)).sum(axis=1)
        return with_chi_square(wald, gain + (log_weights - null_log_weights))

    def _fit(self, positions: np.ndarray, rotated: np.ndarray) -> Factors:
        """Fit each marker of rotated (markers, samples) with the weights at its position."""
        batch_length = max(8, _AT_ONCE // len(self._y))
        fits = []
        for start in range(0, len(positions), batch_length):
            batch = slice(start, start + batch_length)
            weights = self._spectrum.weights_at(positions[batch])
            fits.append(self._spectrum.covariates.factors(weights, [rotated[batch], self._y]))
        upper = np.vstack([fit.upper for fit in fits])
        residual = np.hstack([fit.residual for fit in fits])
        return Factors(upper, residual, np.hstack([fit.least_residual for fit in fits]))
