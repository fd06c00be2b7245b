"""A small search whose outcome a GPU must share with the CPU before it is trusted."""

from dataclasses import dataclass, replace

import numpy as np

from hpcgen.jobs import Job, collect_records
from hpcgen.kernels.device import Device
from hpcgen.kernels.vectors import multiplier_of
from hpcgen.methods.similarity.plans import Plan
from hpcgen.methods.similarity.resident import ResidentSearch
from hpcgen.methods.similarity.search import Search, TupleSearch

_N_VECTORS = 21  # two blocks: a whole group of 16 vectors, and part of another
_ROW_BYTES = 700  # a byte is one value, or four calls


@dataclass(frozen=True)
class _Vectors:
    """Vectors that are held in memory, as uint8 (vectors, bytes)."""

    rows: np.ndarray
    row_bytes: int = _ROW_BYTES

    def read(self, indices: np.ndarray) -> np.ndarray:
        return self.rows[indices]


def outcome(device: Device, like: Search) -> list:
    """Return the best tenth of the records of two small tasks, as sorted lists of their bytes.

    They have the metric and the packing of another search. A GPU does them in each way that it has:
    with all the vectors on the card, and block by block.
    The input is whole numbers, so the values are the same in whatever order a device sums them.
    """
    metric, packing = like.metric, like.packing
    rows = np.random.default_rng(0).integers(0, 256, (_N_VECTORS, _ROW_BYTES), np.uint8)
    if packing.has_calls:
        # Turn the missing calls (01) into 11: those of the first block, or all of them if the
        # packing has no plane for them.
        n_complete = 16 if packing.n_planes > 1 else _N_VECTORS
        rows[:n_complete] |= (rows[:n_complete] & 0x55) << 1
    n_fields = 4 * _ROW_BYTES if packing.has_calls else _ROW_BYTES
    metric = replace(metric, n_fields=n_fields, given=())
    packing = replace(packing, n_fields=n_fields, part=0, n_parts=1)
    plan = Plan(metric.way, _N_VECTORS, n_blocks=2)
    search = type(like)(plan, _Vectors(rows), packing, metric, multiplier_of(device))
    resident: Job = search
    if device.memory and isinstance(search, TupleSearch):
        resident = ResidentSearch(search, device, 1)

    def found(job: Job, task: int, cutoff: float) -> np.ndarray:
        return np.concatenate(
            [np.empty(0, search.record_type), *collect_records(job, task, cutoff)]
        )

    results = []
    for task in (0, plan.n_blocks):  # a block with itself, and the two blocks together
        scores = found(resident, task, -np.inf)["score"]
        cutoff = float(np.quantile(scores, 0.9)) if len(scores) else 0
        results.append(sorted(record.tobytes() for record in found(resident, task, cutoff)))
    results.append(sorted(record.tobytes() for record in found(search, task, cutoff)))
    return results
