"""The variants that a trait model largely explains, such as markers of ancestry.

The model may explain nearly all of the product of two such variants, and the screen then underrates
that pair by far. If they are few, no random pair shows it. So their pairs are always fitted.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from hpcgen.methods.lmm.fixed import Whitened
from hpcgen.methods.lmm.least_squares import imputed

_AT_ONCE = 64  # variants
_MOST_SAMPLES = 2000  # in which the covariates are tried
_N_DIRECTIONS = 64  # which give a squared length to about 18%
# At most this share of a block's variants count as explained, or this number if it is more. Where
# explained variants are commoner than that, it is left to the random pairs to widen the screen.
_MOST_SHARE = 1 / 8
_ALWAYS_ALLOWED = 32

# Takes calls (variants, samples), and returns how much of each variant's variance a model leaves.
# Only the ratios of those numbers matter.
Unexplained = Callable[[np.ndarray], np.ndarray]


def _share_left(centred: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Return each row's squared length in residuals over that in centred; infinite if that is 0."""
    squares = np.vecdot(centred, centred)
    shares = np.full(len(squares), np.inf)
    return np.divide(np.vecdot(residuals, residuals), squares, out=shares, where=squares > 0)


def unexplained_by_covariates(basis: np.ndarray) -> Unexplained:
    """Return the measure for covariates (samples, covariates), which include the intercept."""
    samples = np.sort(np.random.default_rng(0).permutation(len(basis))[:_MOST_SAMPLES])
    sampled_basis = np.linalg.qr(basis[samples])[0]

    def unexplained(copies: np.ndarray) -> np.ndarray:
        centred = imputed(copies[:, samples])
        return _share_left(centred, centred - (centred @ sampled_basis) @ sampled_basis.T)

    return unexplained


def unexplained_by_mixed_model(model: Whitened) -> Unexplained:
    """Return the measure for a mixed model: a whitened variant's length, in random directions."""
    directions = np.random.default_rng(0).normal(size=(_N_DIRECTIONS, len(model.trait)))
    directions = model.unwhiten(directions - (directions @ model.basis) @ model.basis.T)

    def unexplained(copies: np.ndarray) -> np.ndarray:
        centred = imputed(copies)
        return _share_left(centred, centred @ directions.T)

    return unexplained


class ExplainedVariants:
    """Finds the variants that keep less than `fraction` of what a typical one keeps.

    A plan's variant i is the variant of index indices[i], and copies gives the calls of indices.
    """

    def __init__(
        self,
        copies: Callable[[np.ndarray], np.ndarray],
        indices: np.ndarray,
        unexplained: Unexplained,
        fraction: float,
    ) -> None:
        self._copies = copies
        self._indices = indices
        self._unexplained = unexplained
        self._fraction = fraction
        self._of_block: dict[range, np.ndarray] = {}

    def among(self, block: range) -> np.ndarray:
        """Return those of a block of the plan's variants that are explained."""
        if block not in self._of_block:
            batches = (block[start : start + _AT_ONCE] for start in range(0, len(block), _AT_ONCE))
            shares = np.concatenate([self._shares(batch) for batch in batches])
            n_allowed = max(_ALWAYS_ALLOWED, int(_MOST_SHARE * len(block)))
            lowest = np.argsort(shares, kind="stable")[:n_allowed]
            self._of_block[block] = block.start + lowest[shares[lowest] < self._limit]
        return self._of_block[block]

    @cached_property
    def _limit(self) -> float:
        n_variants = len(self._indices)
        shares = self._shares(range(0, n_variants, -(-n_variants // _AT_ONCE)))
        shares = shares[np.isfinite(shares)]
        return self._fraction * float(np.median(shares)) if len(shares) else 0.0

    def _shares(self, variants: range) -> np.ndarray:
        return self._unexplained(self._copies(self._indices[np.array(variants)]))
