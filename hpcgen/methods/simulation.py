"""Simulated data with a planted effect.

There are three kinds: a case-control study, a matrix of abundances, and examples for a classifier.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

_CALLS_PER_BLOCK = 2**21
_LEVELS = 2**16  # chances are drawn as 16-bit integers
_GENOTYPE_STREAM = 1  # the numbers of a study's independent streams of random draws
_MISSING_STREAM = 2


@dataclass(frozen=True)
class StudyDesign:
    """The size of a simulated case-control study, and the effect that is planted in it."""

    n_samples: int
    n_variants: int
    maf: tuple[float, float]  # frequencies of A1 are uniform between these
    missing: float  # the chance that a call is missing
    prevalence: float  # the chance of being a case, without the interaction
    effect: float  # log odds ratio of the product of the planted variants' centred counts
    seed: int
    order: int = 2  # the number of planted variants
    main_effect: float = 0.0  # the log odds ratio of each one's centred count


class SimulatedStudy:
    """A case-control study of unlinked variants in Hardy-Weinberg equilibrium.

    `planted` holds the ascending indices of the variants that interact, which have the design's
    highest allele frequency. `is_case` holds a boolean for each sample.
    """

    def __init__(self, design: StudyDesign) -> None:
        self._design = design
        random = np.random.default_rng([design.seed, 0])
        self.planted = np.sort(random.choice(design.n_variants, design.order, replace=False))
        self._frequencies = random.uniform(*design.maf, design.n_variants)
        self._frequencies[self.planted] = design.maf[1]
        self._planted_copies = random.binomial(2, design.maf[1], (design.order, design.n_samples))

        # A sample is a case with the chance that a logistic model gives to its planted variants.
        centred = self._planted_copies - 2 * design.maf[1]
        log_odds = np.log(design.prevalence / (1 - design.prevalence))
        log_odds += design.effect * centred.prod(axis=0) + design.main_effect * centred.sum(axis=0)
        self.is_case = random.logistic(size=design.n_samples) < log_odds

    def blocks(self) -> Iterator[np.ndarray]:
        """Yield blocks of calls, as int8 (variants, samples): copies of A1, or -1 if missing."""
        design = self._design
        block_length = max(1, _CALLS_PER_BLOCK // design.n_samples)
        for start in range(0, design.n_variants, block_length):
            p = self._frequencies[start : start + block_length, None]
            n_variants = len(p)

            # One draw decides a call. It has two copies with the chance p², and one or more
            # with the chance 1 - (1 - p)² = p (2 - p).
            draws = self._draw(_GENOTYPE_STREAM, start, n_variants)
            has_two = draws < _to_level(p * p)
            has_any = draws < _to_level(p * (2 - p))
            copies = has_two.view(np.int8) + has_any.view(np.int8)

            for variant, planted in zip(self.planted, self._planted_copies, strict=True):
                if start <= variant < start + n_variants:
                    copies[variant - start] = planted
            if design.missing:
                missing_level = round(_LEVELS * design.missing)
                copies[self._draw(_MISSING_STREAM, start, n_variants) < missing_level] = -1
            yield copies

    def _draw(self, stream: int, start: int, n_variants: int) -> np.ndarray:
        """Return uniform uint16 draws (variants, samples) for the block that begins at `start`."""
        random = np.random.default_rng([self._design.seed, stream, start])
        size = n_variants * self._design.n_samples
        raw = random.bit_generator.random_raw(-(-size // 4))  # 64 bits make four draws
        return raw.view(np.uint16)[:size].reshape(n_variants, -1)


def _to_level(chances: np.ndarray) -> np.ndarray:
    """Return the uint16 values that a uniform 16-bit draw falls below with these chances."""
    return np.minimum(_LEVELS * chances, _LEVELS - 1).astype(np.uint16)


@dataclass(frozen=True)
class SimulatedMatrix:
    """A matrix of independent log-normal values, except that a few vectors share a profile."""

    n_vectors: int
    n_fields: int
    n_planted: int
    noise: float  # the standard deviation of a planted vector's logarithms about the profile
    seed: int

    @property
    def planted(self) -> np.ndarray:
        """The ascending indices of the vectors that share the profile."""
        random = np.random.default_rng([self.seed, 0])
        return np.sort(random.choice(self.n_vectors, self.n_planted, replace=False))

    def blocks(self) -> Iterator[np.ndarray]:
        """Yield the matrix in blocks, as float64 (vectors, fields)."""
        random = np.random.default_rng([self.seed, 1])
        planted = self.planted
        profile = random.normal(size=self.n_fields)
        block_length = max(1, _CALLS_PER_BLOCK // 4 // self.n_fields)
        for start in range(0, self.n_vectors, block_length):
            logs = random.normal(size=(min(block_length, self.n_vectors - start), self.n_fields))
            planted_rows = planted[(planted >= start) & (planted < start + block_length)] - start
            logs[planted_rows] = profile + self.noise * logs[planted_rows]
            yield np.exp(logs)


@dataclass(frozen=True)
class SimulatedExamples:
    """Rows of standard normal features, of which the first few are higher in the positives."""

    n_rows: int
    n_features: int
    n_positives: int
    n_informative: int  # how many features differ between the classes
    shift: float  # by how much their mean is higher in the positives
    seed: int

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield blocks of rows, as boolean labels (rows,) and float32 features (rows, features)."""
        random = np.random.default_rng([self.seed, 0])
        positives = random.choice(self.n_rows, self.n_positives, replace=False)
        length = max(1, _CALLS_PER_BLOCK // self.n_features)
        for start in range(0, self.n_rows, length):
            labels = np.isin(np.arange(start, min(start + length, self.n_rows)), positives)
            features = random.standard_normal((len(labels), self.n_features), np.float32)
            features[labels, : self.n_informative] += self.shift
            yield labels, features
