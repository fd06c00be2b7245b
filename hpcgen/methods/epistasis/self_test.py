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
_N_VARIANTS = _N_ROWS + 3  # with no missing call; as many again have some


def outcomes(device: Device, test_names: list[str], order: int, is_guarded: bool) -> list:
    """Return the outcome of each test that a search scans with."""
    return [outcome(device, name, order, is_guarded) for name in test_names]


def outcome(
    device: Device, test_name: str = "logistic", order: int = 2, is_guarded: bool = False
) -> list:
    """Return the records and the counts of failures of a few small products on a device.

    To reach every kernel, the rows and the columns are each tried with and without missing calls.
    """
    random = np.random.default_rng(0)
    test_class = scores.find(test_name)
    n_classes = 2 if test_class.needs_classes else 1
    classes = packing.Classes.from_labels(random.integers(0, n_classes, _N_SAMPLES))
    trait = random.normal(size=_N_SAMPLES)
    scorer = Scorer(test_class(Setup(order, _N_SAMPLES, trait, None, is_guarded)), device)
    bed = np.vstack([_random_bed(random, missing=0), _random_bed(random, missing=0.05)])

    def load(variants: np.ndarray) -> packing.Block:
        return packing.pack(bed[variants], classes)

    ranked = combinations.starting_at(0, order - 1)
    prefixes = np.array([next(ranked) for _ in range(_N_ROWS)])
    seen: list = []
    for first_row in (0, _N_VARIANTS):
        rows = scorer.rows(load, first_row + prefixes, prefixes[:, -1])
        for first_column in (0, _N_VARIANTS):
            columns = scorer.columns(load, first_column + np.arange(_N_VARIANTS))
            # The first pass scores every table. The second screens for the best fifth of them.
            cutoff = -math.inf
            for _ in range(2):
                tally = Counter[str]()
                batches = scorer.records(rows, columns, 0, partial(float, cutoff), tally)
                records = np.concatenate([np.empty(0, scorer.record_type), *batches])
                seen.append(sorted(record.tobytes() for record in records))
                seen.append(+tally)  # the plus drops the counts that are 0
                cutoff = np.sort(records["score"])[len(records) * 4 // 5] if len(records) else 0
    return seen


def _random_bed(random: np.random.Generator, missing: float) -> np.ndarray:
    """Return .bed rows of rare and common variants, with this fraction of the calls missing."""
    frequencies = random.permutation(np.geomspace(0.002, 0.6, _N_VARIANTS))[:, None]
    copies = random.binomial(2, frequencies, (len(frequencies), _N_SAMPLES))
    codes = np.where(random.random(copies.shape) < missing, 1, np.array([3, 2, 0])[copies])
    return (codes.reshape(len(codes), -1, 4) << [0, 2, 4, 6]).sum(axis=2).astype(np.uint8)
