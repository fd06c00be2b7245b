"""The variants' main effects under a mixed model, whitened in float32 once for all the tasks."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from hpcgen.methods.caching import SharedCache
from hpcgen.methods.epistasis.adjusted import sample_codings
from hpcgen.methods.lmm.fixed import Columns, Whitened

_BLOCK = 128  # variants
_MOST_BYTES = 2**26


def bytes_to_keep(n_variants: int, n_samples: int, n_terms: int) -> int:
    """Return the memory of a study's main effects, or 0 if they are too many to be kept."""
    n_bytes = 4 * n_variants * n_samples * (1 if n_terms == 1 else 2)
    return n_bytes if n_bytes <= _MOST_BYTES else 0


class _Block(NamedTuple):
    effects: list[Columns]  # for each coding

    @property
    def nbytes(self) -> int:
        return sum(effect.rows.nbytes for effect in self.effects)


class MainEffects:
    """A cache of whitened main effects, which a rank's threads share.

    It whitens fixed blocks of variants, so BLAS rounds alike whichever variants are asked for.
    """

    def __init__(
        self,
        model: Whitened,
        copies: Callable[[np.ndarray], np.ndarray],
        n_variants: int,
        n_terms: int,
    ) -> None:
        self._model = model
        self._copies = copies
        self._n_variants = n_variants
        self._n_terms = n_terms
        self._blocks = SharedCache(_MOST_BYTES)

    def of(self, variants: np.ndarray) -> list[Columns]:
        """Return each coding's whitened values for some ascending variants."""
        pieces = []
        for some in np.split(variants, np.flatnonzero(np.diff(variants // _BLOCK)) + 1):
            start = int(some[0]) // _BLOCK * _BLOCK
            block = self._blocks.get((start,), partial(self._whiten, start))
            pieces.append([effect.take(some - start) for effect in block.effects])
        by_coding = zip(*pieces, strict=True)
        return [Columns(*map(np.concatenate, zip(*parts, strict=True))) for parts in by_coding]

    def _whiten(self, start: int) -> _Block:
        copies = self._copies(np.arange(start, min(start + _BLOCK, self._n_variants)))
        codings = sample_codings(copies, self._n_terms)
        return _Block([self._model.whiten_roughly(coding.astype(np.float32)) for coding in codings])
