"""A segment: one closed file with all the kept results of some finished tasks."""

import json
import secrets
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcgen import storage
from hpcgen.errors import InputError
from hpcgen.runtime import records

PATTERN = "rank*-*.h5"


def writer_of(path: Path) -> tuple[int, str]:
    """Sorts by the rank's number."""
    rank = path.name.partition("-")[0]
    return len(rank), rank


@dataclass(frozen=True)
class Segment:
    run: records.StoredRun
    tasks: list[range]
    tally: Counter[str]  # whatever the tasks counted, summed
    cutoff: float

    @classmethod
    def write(
        cls,
        folder: Path,
        rank: int,
        plan: str,
        chunks: Iterable[np.ndarray],
        tasks: list[range],
        tally: Counter[str],
        cutoff: float,
    ) -> "Segment":
        path = folder / f"rank{rank}-{secrets.token_hex(6)}.h5"
        with storage.publishing(path) as draft, records.FORMAT.create(draft) as file:
            length = records.write_run(file, chunks)
            about = {"plan": plan, "length": length, "tally": tally, "cutoff": cutoff}
            # Datasets, since attributes have no checksum.
            file.create_dataset(
                "about", data=bytearray(json.dumps(about), "ascii"), fletcher32=True
            )
            bounds = np.array([(span.start, span.stop) for span in tasks], np.int64)
            file.create_dataset("tasks", data=bounds, fletcher32=True)
        return cls(records.StoredRun(path, length), tasks, tally, cutoff)

    @classmethod
    def read(cls, path: Path, plan: str, verify: bool) -> "Segment":
        """Raises InputError if it is damaged or of another plan. verify reads every record."""
        with records.FORMAT.open(path) as file, records.FORMAT.reading(path):
            about = json.loads(file["about"][:].tobytes())
            tasks = [range(*bounds) for bounds in file["tasks"][:].tolist()]
            if about["plan"] != plan:
                raise InputError(f"{path} belongs to another run.")
            if about["length"] != len(file.get("records", ())):
                raise InputError(f"{path} is damaged.")
            for start in range(0, about["length"] if verify else 0, 2**16):
                file["records"][start : start + 2**16]
        run = records.StoredRun(path, about["length"])
        return cls(run, tasks, Counter(about["tally"]), about["cutoff"])
