"""The scan for one matrix, which fits the variance ratio again with each marker, as GEMMA does.

In the matrix's eigenvectors each fit is weighted least squares. A marker's likelihood is analytic
in t = ln(ratio), with its singularities at a distance of pi, so a Chebyshev series matches it to
about 1e-9 over the whole range. All markers' values at the series' nodes are two matrix products.
The series only locates the maximum: what is reported is a plain fit there.
"""

import math

import numpy as np
from numpy.polynomial import chebyshev

from hpcgen.methods.lmm.fixed import with_chi_square, with_f
from hpcgen.methods.lmm.least_squares import Factors, Tests, Weighted, imputed

N_NODES = 96
_WIDEST = math.log(1e5)  # GEMMA's range of t, on either side
_NODES, _GRID = chebyshev.chebpts2(N_NODES), np.linspace(-1, 1, 257)
_AT_ONCE = 2**16  # values of a plain fit's arrays, which then stay in the cache


class ExactScan:
    def __init__(
        self, eigenvalues: np.ndarray, vectors: np.ndarray, x: np.ndarray, y: np.ndarray
    ) -> None:
        """x and y are in the basis of the vectors."""
        self._eigenvalues, self._vectors, self._y, self._shared = (
            eigenvalues,
            vectors,
            y,
            Weighted(x),
        )
        self._to_series = np.linalg.inv(chebyshev.chebvander(_NODES, N_NODES - 1))
        self._on_grid = chebyshev.chebvander(_GRID, N_NODES - 1)
        self._weights = weights = self._weights_at(_NODES)
        inner = np.linalg.cholesky((x.T * weights[:, None]) @ x)
        spanned = np.linalg.inv(inner) @ (x.T * weights[:, None])
        projected = weights * y - ((spanned @ y)[:, None] @ spanned)[:, 0]  # P y
        self._probes = np.concatenate([spanned, projected[:, None]], axis=1).reshape(-1, len(y))
        self._residuals, self._log_det = projected @ y, -np.log(weights).sum(axis=1)
        self._log_inner = 2 * np.log(inner.diagonal(0, 1, 2)).sum(axis=1)
        self._null = self._lowest((len(y) * np.log(self._residuals) + self._log_det)[:, None])

    def scan(self, copies: np.ndarray, test: str) -> Tests:
        """From calls (variants, samples). The effects are REML's for every test."""
        rotated, (n, c) = imputed(copies) @ self._vectors, self._shared.shared.shape
        probed = (self._probes @ rotated.T).reshape(N_NODES, c + 1, -1)
        lengths = self._weights @ (rotated * rotated).T - (probed[:, :c] ** 2).sum(axis=1)
        lengths = np.maximum(
            lengths, 1e-200
        )  # a dependent marker gets no result from the plain fit
        residuals = np.maximum(self._residuals[:, None] - probed[:, c] ** 2 / lengths, 1e-200)
        restricted = (n - c - 1) * np.log(residuals) + np.log(lengths)
        places = self._lowest(restricted + (self._log_det + self._log_inner)[:, None])
        wald = self._fit(places, rotated).f_test(1, n)
        if test == "wald":
            return wald
        null = self._fit(np.repeat(self._null, len(rotated)), rotated)
        explained = null.explained(1)
        if test == "score":
            return with_f(wald, n * explained / (explained + null.residual), n - c - 1)
        places = self._lowest(n * np.log(residuals) + self._log_det[:, None])
        gain = n * np.log((explained + null.residual) / self._fit(places, rotated).residual)
        log_dets = (np.log(self._weights_at(own)).sum(axis=1) for own in (places, self._null))
        return with_chi_square(wald, gain + np.subtract(*log_dets))

    def _weights_at(self, places: np.ndarray) -> np.ndarray:
        return 1 / (np.exp(_WIDEST * places)[:, None] * self._eigenvalues + 1)

    def _fit(self, places: np.ndarray, rotated: np.ndarray) -> Factors:
        length = max(8, _AT_ONCE // len(self._y))
        batches = (slice(start, start + length) for start in range(0, len(places), length))
        fits = [
            self._shared.factors(self._weights_at(places[own]), [rotated[own], self._y])
            for own in batches
        ]
        return Factors(np.vstack([f.upper for f in fits]), np.hstack([f.residual for f in fits]))

    def _lowest(self, values: np.ndarray) -> np.ndarray:
        """Where in [-1, 1] each column's series is least, ends included."""
        series = self._to_series @ values
        places, width = _GRID[(self._on_grid @ series).argmin(axis=0)], _GRID[1] - _GRID[0]
        low, high = np.maximum(places - width, -1), np.minimum(places + width, 1)
        slope = chebyshev.chebder(series)
        curve = chebyshev.chebder(slope)
        for _ in range(3):
            terms = chebyshev.chebvander(places, N_NODES - 2).T
            first, second = (terms * slope).sum(axis=0), (terms[:-1] * curve).sum(axis=0)
            places = np.clip(places - first / np.where(second > 0, second, np.inf), low, high)
        return places
