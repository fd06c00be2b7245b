"""A trained hyper-ensemble, as plain arrays. docs/formats.md describes the file."""

import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen import storage
from hpcgen.io import hdf5
from hpcgen.io.rows import differing_copy
from hpcgen.kernels import trees
from hpcgen.kernels.trees import Tree

FORMAT = storage.Hdf5Format("hpcgen forests", 1, "Give a file that `hpcgen smurf train` wrote.")


@dataclass(frozen=True)
class Model:
    """A stored model without its trees, so that it is small enough to send to every rank."""

    path: Path
    feature_names: list[str]
    about: dict[str, Any]  # the settings, the seed and the sizes of the classes
    n_nodes: int
    checksums: list[int]  # of the nodes' arrays, which every rank reads for itself

    @classmethod
    def open(cls, path: Path) -> "Model":
        """Read what a file says about its model, and take the checksums of its nodes."""
        with FORMAT.open(path) as file, FORMAT.reading(path):
            return cls(
                path,
                feature_names=hdf5.read_text(file["feature_names"]).tolist(),
                about=json.loads(hdf5.read_text(file["about"])[0]),
                n_nodes=len(file["nodes/feature"]),
                checksums=[zlib.crc32(array.data) for array in _read_nodes(file)],
            )

    def trees(self) -> Tree:
        """Return the nodes of all trees, or raise if the file is not the one that was opened."""
        with FORMAT.open(self.path) as file, FORMAT.reading(self.path):
            nodes = Tree(*_read_nodes(file))
            if [zlib.crc32(array.data) for array in nodes] != self.checksums:
                raise differing_copy(self.path)
            if not nodes.is_sound(len(self.feature_names)):
                raise ValueError("not whole trees")
        return nodes


def _read_nodes(file: Any) -> Iterator[np.ndarray]:
    """Yield the array of each field of Tree."""
    for name, kind in zip(Tree._fields, trees.KINDS, strict=True):
        yield file[f"nodes/{name}"][:].astype(kind, copy=False)


def write(path: Path, feature_names: list[str], about: dict, parts: Iterable[Tree]) -> None:
    """Write a model, whose trees are those of all the parts in order."""
    with FORMAT.create(path) as file:
        hdf5.append_text(file, "feature_names", feature_names)
        hdf5.append_text(file, "about", [json.dumps(about)])
        columns = [
            hdf5.Appender(file, f"nodes/{name}", np.dtype(kind).type)
            for name, kind in zip(Tree._fields, trees.KINDS, strict=True)
        ]
        for part in parts:
            for column, array in zip(columns, part, strict=True):
                column.append(array)
            file.check()
        for column in columns:
            column.flush()
