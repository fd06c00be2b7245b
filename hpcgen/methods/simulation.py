"""Simulated data with a planted effect: a case-control study, and a matrix of abundances."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

_CALLS_PER_BLOCK = 2**21
_LEVELS = 2**16  # chances are drawn as 16-bit integers


@dataclass(frozen=True)
class StudyDesign:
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
    """Unlinked variants in Hardy-Weinberg equilibrium. The planted ones have the highest MAF."""

    def __init__(self, design: StudyDesign) -> None:
        self._design = design
        random = np.random.default_rng([design.seed, 0])
        self.planted = np.sort(random.choice(design.n_variants, design.order, replace=False))
        self._frequencies = random.uniform(*design.maf, design.n_variants)
        self._frequencies[self.planted] = design.maf[1]
        self._planted_copies = random.binomial(2, design.maf[1], (design.order, design.n_samples))

        centred = self._planted_copies - 2 * design.maf[1]
        log_odds = np.log(design.prevalence / (1 - design.prevalence))
        log_odds += design.effect * centred.prod(axis=0) + design.main_effect * centred.sum(axis=0)
        self.is_case = random.logistic(size=design.n_samples) < log_odds

    def blocks(self) -> Iterator[np.ndarray]:
        """Copies of A1, or -1 if missing, as int8 (variants, samples)."""
        design = self._design
        length = max(1, _CALLS_PER_BLOCK // design.n_samples)
        for start in range(0, design.n_variants, length):
            p = self._frequencies[start : start + length, None]
            draws = self._draw(1, start, len(p))
            limits = (np.minimum(_LEVELS * q, _LEVELS - 1) for q in (p * p, p * (2 - p)))
            two, some = (draws < limit.astype(np.uint16) for limit in limits)
            copies = two.view(np.int8) + some.view(np.int8)
            for variant, planted in zip(self.planted, self._planted_copies, strict=True):
                if start <= variant < start + len(p):
                    copies[variant - start] = planted
            if design.missing:
                copies[self._draw(2, start, len(p)) < round(_LEVELS * design.missing)] = -1
            yield copies

    def _draw(self, stream: int, start: int, n_variants: int) -> np.ndarray:
        random = np.random.default_rng([self._design.seed, stream, start])
        size = n_variants * self._design.n_samples
        raw = random.bit_generator.random_raw(-(-size // 4))
        return raw.view(np.uint16)[:size].reshape(n_variants, -1)


@dataclass(frozen=True)
class SimulatedMatrix:
    """Independent log-normal values, but for some vectors that share a profile."""

    n_vectors: int
    n_fields: int
    n_planted: int
    noise: float
    seed: int

    @property
    def planted(self) -> np.ndarray:
        random = np.random.default_rng([self.seed, 0])
        return np.sort(random.choice(self.n_vectors, self.n_planted, replace=False))

    def blocks(self) -> Iterator[np.ndarray]:
        random, planted = np.random.default_rng([self.seed, 1]), self.planted
        profile = random.normal(size=self.n_fields)
        length = max(1, _CALLS_PER_BLOCK // 4 // self.n_fields)
        for start in range(0, self.n_vectors, length):
            logs = random.normal(size=(min(length, self.n_vectors - start), self.n_fields))
            own = planted[(planted >= start) & (planted < start + length)] - start
            logs[own] = profile + self.noise * logs[own]
            yield np.exp(logs)


@dataclass(frozen=True)
class SimulatedExamples:
    """Standard normal features, of which the first few have a higher mean in the positives."""

    n_rows: int
    n_features: int
    n_positives: int
    n_informative: int
    shift: float
    seed: int

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Labels and features."""
        random = np.random.default_rng([self.seed, 0])
        positives = random.choice(self.n_rows, self.n_positives, replace=False)
        length = max(1, _CALLS_PER_BLOCK // self.n_features)
        for start in range(0, self.n_rows, length):
            labels = np.isin(np.arange(start, min(start + length, self.n_rows)), positives)
            features = random.standard_normal((len(labels), self.n_features), np.float32)
            features[labels, : self.n_informative] += self.shift
            yield labels, features
