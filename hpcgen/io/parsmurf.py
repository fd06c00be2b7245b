"""parSMURF's own files: its configuration, binary data, labels and folds, and predictions."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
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
_SEARCHES = {"no": None, "grid": "grid", "autogp": "bayes"}
_MOST_BYTES = 2**20
_DIGITS = 6


@dataclass(frozen=True)
class Config:
    mode: str  # one of our commands
    options: dict[str, str]  # under our options' names, as they would be typed
    out_file: Path


def read_config(path: Path) -> Config:
    field = partial(_field, path, _read_json(path))
    mode, optimizer = field("exec.mode", str, "cv"), field("exec.optimizer", str, "no")
    if mode not in ("cv", "train", "predict") or optimizer not in _SEARCHES:
        raise InputError(
            f"{path}: exec.mode must be cv, train or predict, and exec.optimizer no, grid or "
            f"autogp, not {text.quoted(mode)} and {text.quoted(optimizer)}."
        )
    if field("simulate.simulation", bool, False):
        raise InputError(f"{path} asks for simulated data. Run `hpcgen simulate imbalanced` first.")
    n_folds = field("folds.nFolds", int, 0)
    if field("folds.startingFold", int, 0) > 0 or 0 <= field("folds.endingFold", int, -1) < (
        n_folds or 2**31
    ):
        raise InputError(f"{path} asks for some folds only. Remove that: a stopped run resumes.")

    search = None if mode == "predict" else _SEARCHES[optimizer]
    options = {name: field(f"data.{key}", str, "") for name, key in _FILES.items()}
    options |= {"search": search, "seed": field("exec.seed", int, 0)}
    options["folds"] = 0 if options["fold_file"] else n_folds
    if (folder := field("data.forestDir", str, "")) and mode != "cv":
        options["model"] = Path(folder, "model.h5")
    for name, (key, usual) in _PARAMETERS.items():
        values = field(f"params.{key}", list, None) or [usual]
        options[name] = ",".join(map(str, values if search == "grid" else values[:1]))
        box = f"autogp_params.{key.replace('nTrees', 'numTrees')}"
        if search == "bayes" and field(box, dict, None):
            options[name] = "-".join(
                str(field(f"{box}.{end}", int, usual)) for end in ("min", "max")
            )
    given = {name: str(value) for name, value in options.items() if value}
    return Config("tune" if search else mode, given, Path(field("data.outFile", str, "output.txt")))


def _read_json(path: Path) -> Any:
    data = b""
    for chunk in text.chunks(path):
        if len(data := data + chunk.data) > _MOST_BYTES:
            raise InputError(f"{path} is too large for a configuration. Check the path.")
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        line, what = getattr(error, "lineno", 1), getattr(error, "msg", "Too deep or too long")
        raise InputError(f"{path}, line {line} is not valid JSON: {what}. Correct it.") from error


def _field(path: Path, tree: Any, dotted: str, kind: type, usual: Any) -> Any:
    for key in dotted.split("."):
        if not isinstance(tree, dict):
            raise InputError(f"{path}: {dotted} is not inside braces. Correct it.")
        if (tree := tree.get(key)) is None:
            return usual
    if type(tree := [tree] if kind is list and type(tree) is int else tree) is not kind:
        wanted = {int: "a whole number", str: "text in quotes", bool: "true or false"}
        raise InputError(f"{path}: {dotted} must be {wanted.get(kind, f'a {kind.__name__}')}.")
    return tree


def _words(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each word with its line's number. One line may hold the labels of all rows."""
    for number, line in text.each_line(text.line_batches(path, limits=limits.UNSPLIT)):
        is_long = len(line) > limits.MAX_FIELDS
        words = (found[0] for found in re.finditer(r"\S+", line)) if is_long else line.split()
        for word in words:
            yield number, word


class WithColumns:
    """A Source, and more columns from files that have one word for each of its rows."""

    def __init__(self, source: Source, files: dict[str, Path]) -> None:
        self._source, self._files, self.path = source, files, source.path
        self.names, self.numeric = [*dict.fromkeys([*source.names, *files])], source.numeric

    def blocks(self, texts: list[str], features: list[str]) -> Iterator[Block]:
        streams, n_rows = {name: _words(path) for name, path in self._files.items()}, 0
        for block in self._source.blocks([own for own in texts if own not in streams], features):
            n = len(block.features)
            taken = {name: list(itertools.islice(own, n)) for name, own in streams.items()}
            for name in (name for name, own in taken.items() if len(own) < n):
                raise self._mismatch(
                    name, f"ends after {n_rows + len(taken[name]):,} values", "more"
                )
            cells = block.texts | {name: [word for _, word in own] for name, own in taken.items()}
            yield Block(cells, block.features, partial(self._place, block, taken))
            n_rows += n
        for name in (name for name, own in streams.items() if next(own, None)):
            raise self._mismatch(name, "has more values", f"only {n_rows:,}")

    def _place(self, block: Block, taken: dict[str, list], column: str, row: int) -> str:
        if column in taken:
            return f"{self._files[column]}, line {taken[column][row][0]}"
        return block.place(column, row)

    def _mismatch(self, name: str, what: str, how_many: str) -> InputError:
        return InputError(
            f"{self._files[name]} {what}, and {self.path} has {how_many} rows. "
            "Give one value for each row, and no header."
        )


def read_bin(path: Path, label_file: Path | None) -> Matrix:
    """The size tells parSMURF's float64 columns from parSMURF-NG's count and float32 rows."""
    n_rows = sum(1 for _ in _words(label_file)) if label_file else 0
    with text.reading(path), path.open("rb") as file:
        size, count = path.stat().st_size, int.from_bytes(file.read(4), "little")
    n_rows = n_rows or (size - 4) // max(1, 4 * count)
    if n_rows > 0 and count and size == 4 + 4 * n_rows * count:
        array = np.memmap(path, "<f4", "r", 4, (n_rows, count))
    elif label_file and n_rows > 0 and size and not size % (8 * n_rows):
        array = np.memmap(path, "<f8", "r", 0, (n_rows, size // 8 // n_rows), "F")
    else:
        raise InputError(
            f"{path} has {size:,} bytes, which fits neither of parSMURF's binary layouts. "
            "Check that it is whole, and that --label-file has a label for each of its rows."
        )
    length = max(1, BLOCK_VALUES // array.shape[1])
    blocks = ((None, np.array(array[at : at + length])) for at in range(0, n_rows, length))
    return Matrix(path, array.shape[1], None, blocks)


def write_predictions(path: Path, scores: Iterable[np.ndarray]) -> None:
    with path.open("wb") as file:
        for own in scores:
            file.write(number_bytes(np.array([own, 1 - own]), np.zeros(2, bool), _DIGITS))
