"""A small search whose outcome a GPU must share with the CPU before it is trusted."""

import math
from collections import Counter
from functools import partial

import numpy as np

from hpcgen.kernels import packing
from hpcgen.kernels.device import Device
from hpcgen.methods.epistasis import combinations, scores
from hpcgen.methods.epistasis.interaction import Setup
from hpcgen.methods.epistasis.scoring import Scorer

_N_SAMPLES = 2500  # each class takes more than one step of any device's product
_N_ROWS = 35


def outcome(device: Device, test_name: str = "logistic", order: int = 2) -> list:
    """The records and failures of every kernel: with and without missing calls on each side."""
    random, kind = np.random.default_rng(0), scores.find(test_name)
    labels = random.integers(0, 1 + kind.needs_classes, _N_SAMPLES)
    scorer = Scorer(kind(Setup(order, _N_SAMPLES, random.normal(size=_N_SAMPLES))), device)
    classes, bed = (
        packing.Classes.from_labels(labels),
        np.vstack([_bed(random, 0), _bed(random, 0.05)]),
    )

    def load(places: np.ndarray) -> packing.Block:
        return packing.pack(bed[places], classes)

    ranked = combinations.starting_at(0, order - 1)
    prefixes = np.array([next(ranked) for _ in range(_N_ROWS)])
    seen: list = []
    for start in (0, _N_ROWS + 3):
        rows = scorer.rows(load, start + prefixes, prefixes[:, -1])
        for first in (0, _N_ROWS + 3):
            columns, cutoff = scorer.columns(load, first + np.arange(_N_ROWS + 3)), -math.inf
            for _ in range(2):  # every table, and then the screen
                tally = Counter[str]()
                batches = scorer.records(rows, columns, 0, partial(float, cutoff), tally)
                records = np.concatenate([np.empty(0, scorer.record_type), *batches])
                seen += sorted(map(np.void.tobytes, records)), +tally
                cutoff = np.sort(records["score"])[len(records) * 4 // 5] if len(records) else 0
    return seen


def _bed(random: np.random.Generator, missing: float) -> np.ndarray:
    frequencies = random.permutation(np.geomspace(0.002, 0.6, _N_ROWS + 3))[:, None]
    copies = random.binomial(2, frequencies, (len(frequencies), _N_SAMPLES))
    codes = np.where(random.random(copies.shape) < missing, 1, np.array([3, 2, 0])[copies])
    return (codes.reshape(len(codes), -1, 4) << [0, 2, 4, 6]).sum(axis=2).astype(np.uint8)
