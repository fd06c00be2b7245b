"""A small search whose outcome a GPU must share with the CPU before it is trusted."""

import math
from collections import Counter

import numpy as np

from hpcgen.jobs import collect_records
from hpcgen.kernels import packing
from hpcgen.kernels.device import Device
from hpcgen.methods.epistasis import scores
from hpcgen.methods.epistasis.interaction import Setup
from hpcgen.methods.epistasis.plans import Scope
from hpcgen.methods.epistasis.scoring import Scorer
from hpcgen.methods.epistasis.search import search_for

_N_SAMPLES = 2500  # each class takes more than one step of any device's product
# By order, the variants in a slab, and the share of missing calls in each slab. A GPU has a kernel
# for each kind of rows with each kind of columns.
_SLABS = {2: (24, (0, 0.05, 0)), 3: (8, (0, 0.05)), 4: (4, (0, 0.05))}


def outcomes(device: Device, test_names: list[str], order: int, is_guarded: bool) -> list:
    """Return the outcome of each test that a search scans with."""
    return [outcome(device, name, order, is_guarded) for name in test_names]


def outcome(
    device: Device, test_name: str = "logistic", order: int = 2, is_guarded: bool = False
) -> list:
    """Return the records and the counts of a small search on a device."""
    random = np.random.default_rng(0)
    test_class = scores.find(test_name)
    n_classes = 2 if test_class.needs_classes else 1
    classes = packing.Classes.from_labels(random.integers(0, n_classes, _N_SAMPLES))
    trait = random.normal(size=_N_SAMPLES)
    scorer = Scorer(test_class(Setup(order, _N_SAMPLES, trait, None, is_guarded)), device)
    slab, shares_missing = _SLABS[order]
    bed = np.vstack([_random_bed(random, slab, missing) for missing in shares_missing])

    def load(variants: np.ndarray) -> packing.Block:
        return packing.pack(bed[variants], classes)

    plan = Scope.whole(order, len(bed)).plan(slab)
    search = search_for(scorer)(plan, load, np.arange(len(bed)), scorer, slab, cache_bytes=2**20)

    # The first pass scores every table. The second screens for the best fifth of them.
    seen: list = []
    cutoff = -math.inf
    for _ in range(2):
        tally = Counter[str]()
        tasks = (collect_records(search, task, cutoff, tally) for task in range(plan.n_tasks))
        batches = [batch for task_batches in tasks for batch in task_batches]
        records = np.concatenate([np.empty(0, scorer.record_type), *batches])
        seen.append(sorted(record.tobytes() for record in records))
        seen.append(+tally)  # the plus drops the counts that are 0
        cutoff = np.sort(records["score"])[len(records) * 4 // 5] if len(records) else 0
    return seen


def _random_bed(random: np.random.Generator, n_variants: int, missing: float) -> np.ndarray:
    """Return .bed rows of rare and common variants, with this fraction of the calls missing."""
    frequencies = random.permutation(np.geomspace(0.002, 0.6, n_variants))[:, None]
    copies = random.binomial(2, frequencies, (n_variants, _N_SAMPLES))
    codes = np.where(random.random(copies.shape) < missing, 1, np.array([3, 2, 0])[copies])
    return (codes.reshape(len(codes), -1, 4) << [0, 2, 4, 6]).sum(axis=2).astype(np.uint8)
