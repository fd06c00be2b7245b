"""The regressions of a trait on the genotypes of one, two or three variants."""

import enum
import functools
import itertools

import numpy as np

from hpcgen.kernels.packing import MISSING


class Design(enum.Enum):
    """A regression, by its number of variants and by whether it has their dominance terms.

    A cell is one genotype of each variant, and the first variant's changes slowest. The tested
    terms are those that involve every variant.
    """

    SINGLE = 1, False
    SINGLE_WITH_DOMINANCE = 1, True
    PAIR = 2, False
    PAIR_WITH_DOMINANCE = 2, True
    TRIPLE = 3, False

    def __init__(self, order: int, has_dominance: bool) -> None:
        self.order = order
        self.has_dominance = has_dominance
        self.n_cells = 3**order
        self.n_tested = 2**order if has_dominance else 1

    @functools.cached_property
    def genotypes(self) -> np.ndarray:
        """int64 (cells, order): each variant's copies in each cell."""
        return np.array(list(itertools.product(range(3), repeat=self.order)))

    @functools.cached_property
    def x(self) -> np.ndarray:
        """The design matrix (cells, terms), with the intercept first and the tested terms last."""
        # Each term takes one of these codes from each variant: none, its copies, or heterozygosity.
        codes = np.array([[1.0, 1.0, 1.0], [0.0, 1.0, 2.0], [0.0, 1.0, 0.0]])
        choices = itertools.product(range(3 if self.has_dominance else 2), repeat=self.order)
        terms = sorted(choices, key=np.count_nonzero)
        columns = [codes[term, self.genotypes].prod(axis=1) for term in terms]
        return np.ascontiguousarray(np.transpose(columns))

    def cells_of(self, copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return which samples have all the calls of copies (order, samples), and their cells."""
        is_called = (copies != MISSING).all(axis=0)
        cells = 3 ** np.arange(self.order - 1, -1, -1) @ copies
        return is_called, cells[is_called]
