"""On the root: the rows of a table of repeated measures that an analysis can use."""

import itertools
import logging

import numpy as np

from hpcgen.data.qc import Remaining
from hpcgen.errors import InputError
from hpcgen.io.text import quoted
from hpcgen.io.traits import Rows
from hpcgen.methods.lmm.replicates import LineMeans, is_biased_without
from hpcgen.units import counted

log = logging.getLogger(__name__)

_FEW_REPEATED = 0.05  # of the samples; so few may be mistakes in the IDs
_MOST_LEVELS = 200  # of a column that could be a covariate


class Measurements:
    """The usable rows of a trait with repeated measures, whose samples have not been dropped.

    It has `numbers` and drop() as Remaining does, so that Covariates can work on either.
    """

    def __init__(self, rows: Rows, samples: Remaining) -> None:
        self._rows = rows
        self._samples = samples
        self._is_usable = ~np.isnan(rows.values)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def numbers(self) -> np.ndarray:
        """The usable rows of the samples that remain."""
        return np.flatnonzero(self._is_usable & self._samples.mask()[self._rows.samples])

    @property
    def lines(self) -> np.ndarray:
        """For each row in `numbers`, its sample's index among the samples that remain."""
        return np.searchsorted(self._samples.numbers, self._rows.samples[self.numbers])

    def drop(self, key: str, why: str, is_dropped: np.ndarray, cure: str) -> None:
        """Drop some rows, given a bool for each usable one, and then any sample that has none."""
        self._is_usable[self.numbers[is_dropped]] = False
        log.info("%s dropped %s.", counted(int(is_dropped.sum()), "measurement"), why)
        n_left = np.bincount(self.lines, minlength=len(self._samples))
        self._samples.drop(key, why, n_left == 0, cure)

    def check_design(self, basis: np.ndarray, covariates: list[str], source: str) -> None:
        """Raise if the table has a year, a site or the like that the means must be corrected for.

        basis spans the intercept and the covariates, which have these names.
        """
        numbers, lines = self.numbers, self.lines
        factors = {
            name: np.unique(np.array(cells)[numbers], return_inverse=True)[1]
            for name, cells in self._rows.design.items()
        }

        def biases(levels: np.ndarray) -> bool:
            is_factor = len(np.unique(levels)) <= _MOST_LEVELS
            return is_factor and is_biased_without(levels, lines, self._rows.values[numbers], basis)

        problem = "and the samples did not all meet the same ones, so their means are biased"
        for name, levels in factors.items():
            if name not in covariates and biases(levels):
                raise InputError(
                    f"The values in {source} differ by {quoted(name)}, {problem}. Give that table "
                    f"to --covar, and name {quoted(name)} in --covar-name and --categorical. If it "
                    "must not be corrected for, delete that column."
                )

        # Blocks are often numbered anew in each site, and a site differs from year to year.
        for (first, outer), (second, inner) in itertools.combinations(factors.items(), 2):
            if biases(outer * (inner.max() + 1) + inner):
                raise InputError(
                    f"The values in {source} differ by each combination of {quoted(first)} and "
                    f"{quoted(second)}, {problem}. Replace those two columns by one that joins "
                    "them, as in north-1, and name that in --covar-name."
                )

    def describe(self, means: LineMeans, n_columns: int, source: str) -> None:
        """Log how the rows are modelled. n_columns is the width of their covariates' basis."""
        counts = np.bincount(self.lines)
        low, high = counts.min(), counts.max()
        each = f"{low:,} to {high:,}" if low < high else f"{low:,}"
        how = "each sample's mean is weighted by its precision"
        if not means.replicates:
            how = "the trait is each sample's mean"
        log.info(f"Repeated measures: {len(self):,} rows, {each} for a sample. So {how}.")

        n_repeated = int((counts > 1).sum())
        if 0 < n_repeated < _FEW_REPEATED * len(counts):
            log.warning(
                f"Only {n_repeated:,} of {len(counts):,} samples have several values in {source}. "
                "They are taken as repeated measures, so check that no ID is mistyped."
            )
        if n_columns == 1 and not self._rows.design:  # or else check_design() knows better
            log.warning(
                f"The samples have {each} values in {source}, and the model has no covariate. "
                "If they are of several years or sites, name those in --covar-name."
            )
