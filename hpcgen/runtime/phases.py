"""PREFIX.phase.h5: what lets the table of one phase be merged with those of the others."""

import contextlib
import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen import storage
from hpcgen.runtime import records
from hpcgen.runtime.parts import Parts

SUFFIX = ".phase.h5"
OPTION = "--phase"  # in a job's identity
FORMAT = storage.Hdf5Format("hpcgen phase", 1, "Run that phase again.")


def table_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Writer:
    file: storage.Hdf5Writer
    phase: tuple[int, int]

    @classmethod
    @contextlib.contextmanager
    def open(cls, path: Path, phase: tuple[int, int]) -> Iterator["Writer"]:
        with FORMAT.create(path) as file:
            yield cls(file, phase)

    def copying(self, chunks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Pass records on to the table, and keep what orders them."""
        for chunk in chunks:
            fields = [(name, chunk.dtype[name]) for name in ("score", "index")]
            keys = np.empty(len(chunk), [*fields, ("phase", "i4")])
            keys["score"], keys["index"], keys["phase"] = (
                chunk["score"],
                chunk["index"],
                self.phase[0],
            )
            records.append(self.file, keys)
            yield chunk

    def keep(self, arrays: dict[str, np.ndarray]) -> None:
        """Whatever else the command needs at the gather."""
        for name, array in arrays.items():
            self.file.create_dataset(f"arrays/{name}", data=array, fletcher32=bool(array.size))

    def finish(
        self, parts: Parts, top: int | None, tally: Counter[str], table: Path, more: dict
    ) -> None:
        job = {name: value for name, value in parts.identity.items() if name != OPTION}
        job |= {"the number of phases": self.phase[1], "the plan": parts.layout}
        about = {"phase": self.phase, "job": job, "top": top, "tally": tally, "more": more}
        text = json.dumps(about | {"table": table_digest(table)})
        self.file.create_dataset("about", data=bytearray(text, "ascii"), fletcher32=True)


@dataclass(frozen=True)
class Phase:
    run: records.StoredRun
    phase: list[int]  # which, of how many
    job: dict[str, Any]  # what all phases of a job share
    top: int | None
    tally: dict[str, int]
    more: dict[str, Any]  # for the command that wrote it
    table: str  # its digest

    @classmethod
    def read(cls, path: Path) -> "Phase":
        with FORMAT.open(path) as file, FORMAT.reading(path):
            run = records.StoredRun(path, len(file.get("records", ())), FORMAT)
            return cls(run, **json.loads(file["about"][:].tobytes()))

    def arrays(self) -> dict[str, np.ndarray]:
        with FORMAT.open(self.run.path) as file, FORMAT.reading(self.run.path):
            return {name: dataset[()] for name, dataset in file.get("arrays", {}).items()}
