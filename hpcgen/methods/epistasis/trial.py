"""A small search whose outcome a GPU must share with the CPU before it is trusted."""

import itertools
from collections import Counter
from functools import partial

import numpy as np

from hpcgen.kernels import packing
from hpcgen.kernels.device import Device
from hpcgen.methods.epistasis import logistic

_N_SAMPLES = 2500  # each class takes more than one step of any device's product
_CUTOFFS = (0.0, 3.0)  # the first shows every table, and the second tries the screen


def outcome(device: Device) -> tuple[list[bytes], Counter[str]]:
    """The records and failed fits of every kernel: with and without missing calls on each side."""
    random = np.random.default_rng(0)
    classes = packing.Classes.from_labels(random.integers(0, 2, _N_SAMPLES))
    blocks = [packing.pack(_bed(random, n, lost), classes) for n, lost in ((35, 0), (38, 0.05))]
    records: list[bytes] = []
    tally = Counter[str]()
    for left, right in itertools.product(blocks, repeat=2):
        sides = device.rows(left), device.columns(right)
        for cutoff in _CUTOFFS:
            batches = device.screen_pairs(*sides, left is right, "logistic", partial(float, cutoff))
            for pairs, tables in batches:
                records += map(np.void.tobytes, logistic.score(pairs, tables, cutoff, tally))
    return sorted(records), tally


def _bed(random: np.random.Generator, n_variants: int, missing: float) -> np.ndarray:
    frequencies = np.geomspace(0.002, 0.6, n_variants)[:, None]
    codes = np.array([3, 2, 0], np.uint8)[random.binomial(2, frequencies, (n_variants, _N_SAMPLES))]
    codes[random.random(codes.shape) < missing] = 1
    return codes[:, 0::4] | codes[:, 1::4] << 2 | codes[:, 2::4] << 4 | codes[:, 3::4] << 6
