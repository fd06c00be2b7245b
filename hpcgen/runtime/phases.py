"""PREFIX.phase.h5: what lets the table of one phase be merged with the tables of the others."""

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
from hpcgen.runtime.parts import Identity, PartsFolder

SUFFIX = ".phase.h5"
FORMAT = storage.Hdf5Format("hpcgen phase", 1, "Run that phase again.")


def table_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class PhaseWriter:
    """Writes the file while the phase's table is written."""

    file: storage.Hdf5Writer
    phase: tuple[int, int]  # its number, and the number of phases

    @classmethod
    @contextlib.contextmanager
    def open(cls, path: Path, phase: tuple[int, int]) -> Iterator["PhaseWriter"]:
        with FORMAT.create(path) as file:
            yield cls(file, phase)

    def noting_keys(self, chunks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Pass records on to the table, and keep the exact scores and indices that order them."""
        for chunk in chunks:
            fields = [(name, chunk.dtype[name]) for name in ("score", "index")]
            keys = np.empty(len(chunk), [*fields, ("phase", "i4")])
            keys["score"] = chunk["score"]
            keys["index"] = chunk["index"]
            keys["phase"] = self.phase[0]
            records.append(self.file, keys)
            yield chunk

    def keep(self, arrays: dict[str, np.ndarray]) -> None:
        """Store whatever other arrays the analysis needs when its phases are gathered."""
        for name, array in arrays.items():
            self.file.create_dataset(f"arrays/{name}", data=array, fletcher32=bool(array.size))

    def finish(
        self, parts: PartsFolder, top: int | None, counts: Counter[str], table: Path, more: dict
    ) -> None:
        """Store the description that StoredPhase reads, once the table is complete."""
        job = {name: value for name, value in parts.identity.items() if name != "--phase"}
        job |= {"the number of phases": self.phase[1], "the plan": parts.layout}
        about = {"phase": self.phase, "job": job, "top": top, "tally": counts, "more": more}
        text = json.dumps(about | {"table": table_digest(table)})
        self.file.create_dataset("about", data=bytearray(text, "ascii"), fletcher32=True)


@dataclass(frozen=True)
class StoredPhase:
    """The file of one finished phase."""

    keys: records.StoredRun  # one for each row of its table
    number: int  # from 1
    n_phases: int
    job: Identity  # which all phases of one job share
    top: int | None
    counts: dict[str, int]
    more: dict[str, Any]  # for the analysis that wrote it
    table_digest: str

    @classmethod
    def read(cls, path: Path) -> "StoredPhase":
        with FORMAT.open(path) as file, FORMAT.reading(path):
            keys = records.StoredRun(path, len(file.get("records", ())), FORMAT)
            about = json.loads(file["about"][:].tobytes())
            number, n_phases = about["phase"]
            others = (about[name] for name in ("job", "top", "tally", "more", "table"))
            return cls(keys, number, n_phases, *others)

    def arrays(self) -> dict[str, np.ndarray]:
        """Return what PhaseWriter.keep stored."""
        with FORMAT.open(self.keys.path) as file, FORMAT.reading(self.keys.path):
            return {name: dataset[()] for name, dataset in file.get("arrays", {}).items()}
