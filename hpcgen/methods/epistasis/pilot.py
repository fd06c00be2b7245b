"""A pilot: exact fits of all pairs among a few variants, which foretell the whole search."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from hpcgen.kernels.device import Device
from hpcgen.kernels.packing import Block
from hpcgen.methods.epistasis import chi_square, logistic

N_VARIANTS = 200
_FEWEST_TO_TRUST = 20  # hits among the pilot's pairs


@dataclass(frozen=True)
class Pilot:
    statistics: np.ndarray  # of the fits that converged
    n_pairs: int

    @classmethod
    def run(cls, block: Block, device: Device) -> "Pilot":
        sides = device.rows(block), device.columns(block)
        statistics = [
            logistic.score(pairs, tables, 0.0, Counter())["score"]
            for pairs, tables in device.screen_pairs(*sides, True, "logistic", lambda: 0.0)
        ]
        return cls(np.concatenate([[], *statistics]), len(block) * (len(block) - 1) // 2)

    @property
    def inflation(self) -> float | None:
        """The median statistic over that of the null distribution."""
        if not len(self.statistics):
            return None
        ordered = np.sort(self.statistics)
        median = (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
        return float(median) / chi_square.threshold(0.5)

    def share_passing(self, p_max: float) -> float:
        """As seen in the pilot, if enough pass there; otherwise as expected by chance."""
        n_passing = int(np.count_nonzero(self.statistics >= chi_square.threshold(p_max)))
        if n_passing >= _FEWEST_TO_TRUST:
            return n_passing / self.n_pairs
        return p_max * len(self.statistics) / self.n_pairs


def choose_variants(n_variants: int, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    return np.sort(random.choice(n_variants, min(N_VARIANTS, n_variants), replace=False))
