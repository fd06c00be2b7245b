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


def write(path: Path, contents: Plots) -> None:
    """Write each array or list of texts as a dataset of that name."""
    with FORMAT.create(path) as file:
        for name, content in contents.items():
            array = encoded(content) if isinstance(content, list) else content
            # A checksum needs chunks, which a scalar or an empty dataset cannot have.
            file.create_dataset(name, data=array, fletcher32=bool(array.size and array.ndim))


def read_stored(path: Path) -> dict[str, np.ndarray]:
    """Return the file's datasets by name, as write() would take them."""
    with FORMAT.open(path) as file, FORMAT.reading(path):
        return {name: file[name][()] for name in file}


def read(path: Path) -> dict[str, np.ndarray]:
    """Return the file's datasets by name, with texts decoded."""
    arrays = read_stored(path)
    return {
        name: np.char.decode(array) if array.dtype.kind == "S" else array
        for name, array in arrays.items()
    }
