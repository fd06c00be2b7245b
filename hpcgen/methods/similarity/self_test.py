"""A small search whose outcome a GPU must share with the CPU before it is trusted."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from hpcgen.kernels.device import Device
from hpcgen.kernels.vectors import multiplier_of
from hpcgen.methods.similarity.blocks import Packing
from hpcgen.methods.similarity.metrics import Metric
from hpcgen.methods.similarity.plans import Plan
from hpcgen.methods.similarity.search import TupleSearch

_N_VECTORS, _N_FIELDS = 21, 700


@dataclass(frozen=True)
class _Vectors:
    rows: np.ndarray
    row_bytes: int = _N_FIELDS

    def read(self, places: np.ndarray) -> np.ndarray:
        return self.rows[places]


def outcome(device: Device, metric: Metric, packing: Packing) -> list:
    """The best tenth of the values. Those of whole numbers are the same in any order of sums."""
    rows = np.random.default_rng(0).integers(0, 256, (_N_VECTORS, _N_FIELDS), np.uint8)
    if packing.has_calls:  # the first block has no missing call, which is 01
        n_complete = 16 if packing.n_planes > 1 else _N_VECTORS
        rows[:n_complete] |= (rows[:n_complete] & 0x55) << 1
    n_fields = _N_FIELDS * (4 if packing.has_calls else 1)
    metric = replace(metric, n_fields=n_fields, given=())
    packing = replace(packing, n_fields=n_fields, part=0, n_parts=1)
    plan = Plan(metric.way, _N_VECTORS, n_blocks=2)
    search = TupleSearch(plan, _Vectors(rows), packing, metric, multiplier_of(device))

    def found(task: int, cutoff: float) -> np.ndarray:
        return np.concatenate([*search.run_alone(task, lambda: cutoff, Counter())])

    tasks = (0, plan.n_blocks)
    cutoffs = (float(np.quantile(found(task, -np.inf)["score"], 0.9)) for task in tasks)
    return [sorted(map(np.void.tobytes, found(*case))) for case in zip(tasks, cutoffs, strict=True)]
