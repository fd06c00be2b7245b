"""parSMURF's own files: its configuration, binary data, labels and folds, and predictions."""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import limits, text
from hpcgen.io.examples import BLOCK_VALUES, Block, Source
from hpcgen.io.matrices import Matrix
from hpcgen.kernels.text import number_bytes

# Each of our settings: its key, and the value that parSMURF takes without it.
_PARAMETERS = {
    "parts": ("nParts", 3),
    "fp": ("fp", 1),
    "ratio": ("ratio", 1),
    "k": ("k", 5),
    "trees": ("nTrees", 50),
    "mtry": ("mtry", 0),
}
_FILES = {"data": "dataFile", "label_file": "labelFile", "fold_file": "foldFile"}
_SEARCHES = {"no": None, "grid": "grid", "autogp": "bayes"}  # our search for each optimizer
_KIND_NAMES = {int: "a whole number", str: "text in quotes", bool: "true or false"}
_MOST_CONFIG_BYTES = 2**20
_DIGITS = 6  # of a prediction


@dataclass(frozen=True)
class Config:
    """A configuration of parSMURF, in the terms of our command line."""

    mode: str  # one of our commands
    options: dict[str, str]  # under our options' names, as they would be typed
    out_file: Path


def read_config(path: Path) -> Config:
    """Return the command and the options that parSMURF's JSON configuration asks for."""
    field = partial(_field, path, _read_json(path))

    # Refuse what we do not run.
    mode = field("exec.mode", str, "cv")
    optimizer = field("exec.optimizer", str, "no")
    if mode not in ("cv", "train", "predict") or optimizer not in _SEARCHES:
        raise InputError(
            f"{path}: exec.mode must be cv, train or predict, and exec.optimizer no, grid or "
            f"autogp, not {text.quoted(mode)} and {text.quoted(optimizer)}."
        )
    if field("simulate.simulation", bool, False):
        raise InputError(
            f"{path} asks for simulated data. Write some with `hpcgen simulate imbalanced --out "
            "sim`. Then set simulate.simulation to false and data.dataFile to sim.h5, and remove "
            "any data.labelFile and data.foldFile."
        )
    n_folds = field("folds.nFolds", int, 0)
    starts_late = field("folds.startingFold", int, 0) > 0
    if starts_late or 0 <= field("folds.endingFold", int, -1) < (n_folds or 2**31):
        raise InputError(
            f"{path} asks for some folds only. Remove folds.startingFold and folds.endingFold: a "
            "run that is stopped resumes."
        )

    # Translate the rest. An option that is empty, zero or None counts as not given.
    search = None if mode == "predict" else _SEARCHES[optimizer]
    options = {name: field(f"data.{key}", str, "") for name, key in _FILES.items()}
    options["search"] = search
    options["seed"] = field("exec.seed", int, 0)
    options["folds"] = 0 if options["fold_file"] else n_folds
    folder = field("data.forestDir", str, "")
    if folder and mode != "cv":
        options["model"] = Path(folder, "model.h5")
    for name, (key, default) in _PARAMETERS.items():
        options[name] = _parameter(field, key, default, search)

    given = {name: str(value) for name, value in options.items() if value}
    return Config("tune" if search else mode, given, Path(field("data.outFile", str, "output.txt")))


def _parameter(field: Callable[..., Any], key: str, default: int, search: str | None) -> str:
    """Return a setting as it would be typed: a value, a grid's list, or a range to search."""
    values = field(f"params.{key}", list, None) or [default]
    if search == "grid":
        return ",".join(map(str, values))
    bounds = f"autogp_params.{key.replace('nTrees', 'numTrees')}"
    if search == "bayes" and field(bounds, dict, None):
        low = field(f"{bounds}.min", int, default)
        high = field(f"{bounds}.max", int, default)
        return f"{low}-{high}"
    return str(values[0])


def _read_json(path: Path) -> Any:
    data = b""
    for chunk in text.chunks(path):
        data += chunk.data
        if len(data) > _MOST_CONFIG_BYTES:
            raise InputError(f"{path} is too large for a configuration. Check the path.")
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        line = getattr(error, "lineno", 1)
        what = getattr(error, "msg", "Too deep or too long")
        raise InputError(f"{path}, line {line} is not valid JSON: {what}. Correct it.") from error


def _field(path: Path, config: Any, dotted: str, kind: type, default: Any) -> Any:
    """Return the value at a dotted key such as exec.mode, or default if it is absent or null.

    The value must be of the type `kind`, except that a whole number will do for a list.
    """
    value = config
    for key in dotted.split("."):
        if not isinstance(value, dict):
            raise InputError(f"{path}: {dotted} is not inside braces. Correct it.")
        value = value.get(key)
        if value is None:
            return default
    if kind is list and type(value) is int:
        return [value]
    if type(value) is not kind:
        wanted = _KIND_NAMES.get(kind, f"a {kind.__name__}")
        raise InputError(f"{path}: {dotted} must be {wanted}.")
    return value


def _words(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each word with its line's number. One line may hold the labels of all rows."""
    for number, line in text.numbered_lines(text.line_batches(path, limits=limits.UNSPLIT)):
        is_long = len(line) > limits.MAX_FIELDS  # then a list of its words would be too large
        words = (found[0] for found in re.finditer(r"\S+", line)) if is_long else line.split()
        for word in words:
            yield number, word


class WithColumns:
    """A Source, and more columns from files that have one word for each of its rows."""

    def __init__(self, source: Source, files: dict[str, Path]) -> None:
        self._source = source
        self._files = files  # by the name of the column
        self.path = source.path
        self.names = list(dict.fromkeys([*source.names, *files]))
        self.numeric = source.numeric

    def blocks(self, texts: list[str], features: list[str]) -> Iterator[Block]:
        """Yield the source's blocks, with the files' words added as columns of text."""
        streams = {name: _words(path) for name, path in self._files.items()}
        source_texts = [name for name in texts if name not in streams]
        n_read = 0
        for block in self._source.blocks(source_texts, features):
            n_rows = len(block.features)
            taken = {
                name: list(itertools.islice(stream, n_rows)) for name, stream in streams.items()
            }
            cells = dict(block.texts)
            for name, words in taken.items():
                if len(words) < n_rows:
                    raise self._mismatch(name, f"ends after {n_read + len(words):,} values", "more")
                cells[name] = [word for _, word in words]
            yield Block(cells, block.features, partial(self._locate, block, taken))
            n_read += n_rows
        for name, stream in streams.items():
            if next(stream, None):
                raise self._mismatch(name, "has more values", f"only {n_read:,}")

    def _locate(self, block: Block, taken: dict[str, list], column: str, row: int) -> str:
        """Return the file and the line of a cell, given the words that were taken for its block."""
        if column in taken:
            line, _ = taken[column][row]
            return f"{self._files[column]}, line {line}"
        return block.place(column, row)

    def _mismatch(self, name: str, what: str, how_many: str) -> InputError:
        return InputError(
            f"{self._files[name]} {what}, and {self.path} has {how_many} rows. "
            "Give one value for each row, and no header."
        )


def read_bin(path: Path, label_file: Path | None) -> Matrix:
    """Open a binary file of features, whose size tells which of two layouts it has.

    parSMURF-NG writes the number of features in four bytes, and then float32 row by row. parSMURF
    writes float64 column by column, with no header, so the labels must give the number of rows.
    """
    n_labels = sum(1 for _ in _words(label_file)) if label_file else 0
    with text.reading(path), path.open("rb") as file:
        size = path.stat().st_size
        n_features = int.from_bytes(file.read(4), "little")  # if the layout is parSMURF-NG's
    n_rows = n_labels or (size - 4) // max(1, 4 * n_features)
    if n_rows > 0 and n_features and size == 4 + 4 * n_rows * n_features:
        array = np.memmap(path, "<f4", "r", offset=4, shape=(n_rows, n_features))
    elif label_file and n_rows > 0 and size and size % (8 * n_rows) == 0:
        array = np.memmap(path, "<f8", "r", shape=(n_rows, size // 8 // n_rows), order="F")
    else:
        raise InputError(
            f"{path} has {size:,} bytes, which fits neither of parSMURF's binary layouts. "
            "Check that it is whole, and that --label-file has a label for each of its rows."
        )
    block_rows = max(1, BLOCK_VALUES // array.shape[1])
    starts = range(0, n_rows, block_rows)
    blocks = ((None, np.array(array[start : start + block_rows])) for start in starts)
    return Matrix(path, array.shape[1], None, blocks)


def write_predictions(path: Path, scores: Iterable[np.ndarray]) -> None:
    """Write a line for each row, with its score and one minus that. scores comes in blocks."""
    is_integer = np.zeros(2, bool)
    with path.open("wb") as file:
        for block in scores:
            file.write(number_bytes(np.array([block, 1 - block]), is_integer, _DIGITS))
