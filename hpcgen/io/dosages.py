"""The genotypes that are nearest to dosages, and how well the two agree.

A dosage is the expected number of copies of an allele, from 0 to 2 even for a haploid sample, and
NaN where there is none. Dosages of several ALT alleles have the shape (ALTs, calls).
"""

from dataclasses import dataclass

import numpy as np

from hpcgen.io import codes

LEAST_TOTAL = 0.5  # of a call's probabilities. Below it, the likeliest thing is that it failed.


@dataclass(frozen=True)
class Agreement:
    """Sums over the calls that were taken from dosages, each about the means of its variant."""

    n_calls: int = 0
    call_squares: float = 0
    dosage_squares: float = 0
    products: float = 0
    error_squares: float = 0  # of dosage minus call, about 0

    def __add__(self, other: "Agreement") -> "Agreement":
        both = zip(vars(self).values(), vars(other).values(), strict=True)
        return Agreement(*(first + second for first, second in both))

    @classmethod
    def between(cls, calls: np.ndarray, errors: np.ndarray, n_calls: np.ndarray) -> "Agreement":
        """Return the sums for calls and errors of shape (variants, samples), both 0 where unused.

        An error is a dosage minus its call. n_calls has the number of used calls of each variant.
        """
        ones = np.ones(calls.shape[1], calls.dtype)
        call_sums = (calls @ ones).astype(float)
        error_sums = (errors @ ones).astype(float)
        divisors = np.maximum(n_calls, 1)

        def total(first: np.ndarray, second: np.ndarray) -> float:
            return float(np.vecdot(first, second).sum(dtype=float))

        error_squares = total(errors, errors)
        calls_by_calls = total(calls, calls) - total(call_sums, call_sums / divisors)
        calls_by_errors = total(calls, errors) - total(call_sums, error_sums / divisors)
        errors_by_errors = error_squares - total(error_sums, error_sums / divisors)
        return cls(
            int(n_calls.sum()),
            calls_by_calls,
            calls_by_calls + 2 * calls_by_errors + errors_by_errors,
            calls_by_calls + calls_by_errors,
            error_squares,
        )

    @property
    def r_squared(self) -> float | None:
        """The squared correlation of calls and dosages within variants, if the calls vary."""
        if min(self.call_squares, self.dosage_squares) < 1e-3:
            return None
        return min(1.0, self.products**2 / (self.call_squares * self.dosage_squares))

    @property
    def typical_error(self) -> float:
        """The root mean square of the distance from a dosage to its call."""
        return (self.error_squares / self.n_calls) ** 0.5


def nearest_copies(dosages: np.ndarray) -> tuple[np.ndarray, Agreement]:
    """Return the nearest int8 copies to float32 dosages (variants, samples), overwriting those.

    A dosage of 0.5 or 1.5 goes to the homozygote, so it does not matter which allele is counted.
    """
    missing = np.flatnonzero(np.isnan(dosages))
    dosages.reshape(-1)[missing] = 0
    calls = np.rint(dosages)
    copies = calls.astype(np.int8)
    copies.reshape(-1)[missing] = codes.MISSING

    n_variants, n_samples = dosages.shape
    n_missing = np.diff(np.searchsorted(missing, n_samples * np.arange(n_variants + 1)))
    dosages -= calls
    return copies, Agreement.between(calls, dosages, n_samples - n_missing)


def fill_copies(copies: np.ndarray, dosages: np.ndarray) -> tuple[np.ndarray, Agreement]:
    """Return the copies with each absent call replaced by the one that is nearest to its dosage."""
    is_absent = codes.is_missing(copies)
    nearest, agreement = nearest_copies(np.where(is_absent, dosages, np.float32(np.nan)))
    return np.where(is_absent, nearest, copies), agreement


def fill_pairs(pairs: np.ndarray, alt_dosages: np.ndarray) -> tuple[np.ndarray, Agreement]:
    """Return one site's (samples, 2) alleles, with each absent call taken from its dosages."""
    samples = np.flatnonzero((pairs < 0).any(axis=1) & ~np.isnan(alt_dosages[0]))
    if not len(samples):
        return pairs, Agreement()
    dosages = np.vstack([2 - alt_dosages[:, samples].sum(axis=0), alt_dosages[:, samples]])

    # The nearest genotype has the allele of the highest dosage, and then the highest that is left.
    numbers = np.arange(len(dosages))[:, None]
    is_first = numbers == dosages.argmax(axis=0)
    filled = pairs.copy()
    filled[samples, 0] = is_first.argmax(axis=0)
    filled[samples, 1] = (dosages - is_first).argmax(axis=0)

    # The allele whose dosage varies most stands for the site.
    allele = dosages.var(axis=1).argmax()
    calls = (filled[samples] == allele).sum(axis=1, dtype=dosages.dtype)[None]
    return filled, Agreement.between(calls, dosages[allele] - calls, np.array([len(samples)]))


def n_genotypes(n_alleles: int) -> int:
    """Return the number of diploid genotypes of a site with so many alleles."""
    return n_alleles * (n_alleles + 1) // 2


def from_probabilities(probabilities: np.ndarray, n_alleles: int) -> np.ndarray:
    """Return the ALTs' dosages for probabilities of shape (genotypes, calls), padded with NaN.

    A haploid call has a probability for each allele. A diploid's come in the order of VCF and BGEN,
    which is 0/0, 0/1, 1/1, 0/2, 1/2, 2/2 and so on. A call with any other number gets no dosage.
    """
    n_given = np.count_nonzero(~np.isnan(probabilities), axis=0)
    dosages = np.full((n_alleles - 1, len(n_given)), np.nan, np.float32)
    alts = np.arange(1, n_alleles)[:, None]
    for size in (n_alleles, n_genotypes(n_alleles)):
        calls = np.flatnonzero(n_given == size)
        if not len(calls):
            continue
        is_haploid = size == n_alleles
        first, second = np.diag_indices(n_alleles) if is_haploid else np.tril_indices(n_alleles)
        copies = (first == alts).astype(np.float32) + (second == alts)
        given = probabilities[:size].take(calls, axis=1)
        totals = given.sum(axis=0)
        dosages[:, calls] = copies @ given / np.where(totals < LEAST_TOTAL, np.nan, totals)
    return dosages
