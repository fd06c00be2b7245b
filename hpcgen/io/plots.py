"""PREFIX.plots.h5: what a report needs beyond the result and the summary."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hpcgen import storage

FORMAT = storage.Hdf5Format("hpcgen plots", 1, "Run the analysis again.")
SUFFIX = ".plots.h5"

Plots = Mapping[str, np.ndarray | list[str]]


def encoded(texts: list[str]) -> np.ndarray:
    return np.array([text.encode() for text in texts], "S")


def write(path: Path, contents: Plots) -> None:
    with FORMAT.create(path) as file:
        for name, own in contents.items():
            array = encoded(own) if isinstance(own, list) else own
            file.create_dataset(name, data=array, fletcher32=bool(array.size and array.ndim))


def read(path: Path) -> dict[str, np.ndarray]:
    with FORMAT.open(path) as file, FORMAT.reading(path):
        arrays = {name: file[name][()] for name in file}
    return {n: np.char.decode(own) if own.dtype.kind == "S" else own for n, own in arrays.items()}
