"""The file PREFIX.plots.h5, which holds what a report needs beyond the result and the summary."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hpcgen import storage

FORMAT = storage.Hdf5Format("hpcgen plots", 1, "Run the analysis again.")
SUFFIX = ".plots.h5"

Plots = Mapping[str, np.ndarray | list[str]]


def encoded(texts: list[str]) -> np.ndarray:
    """Return texts as an array of UTF-8 strings of a fixed length, which HDF5 can checksum."""
    return np.array([text.encode() for text in texts], "S")


def as_stored(contents: Plots) -> dict[str, np.ndarray]:
    return {name: encoded(it) if isinstance(it, list) else it for name, it in contents.items()}


def decoded(stored: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: np.char.decode(it) if it.dtype.kind == "S" else it for name, it in stored.items()}


def write(path: Path, contents: Plots) -> None:
    """Write each array or list of texts as a dataset of that name."""
    with FORMAT.create(path) as file:
        for name, array in as_stored(contents).items():
            # A checksum needs chunks, which a scalar or an empty dataset cannot have.
            file.create_dataset(name, data=array, fletcher32=bool(array.size and array.ndim))


def read_stored(path: Path) -> dict[str, np.ndarray]:
    """Return the file's datasets by name, as write() would take them."""
    with FORMAT.open(path) as file, FORMAT.reading(path):
        return {name: file[name][()] for name in file}


def read(path: Path) -> dict[str, np.ndarray]:
    """Return the file's datasets by name, with texts decoded."""
    return decoded(read_stored(path))
