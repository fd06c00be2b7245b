"""The variants of a long, plain .bim, kept as the file's text with an index of its cells.

Making strings of a million variants' names takes seconds, for which all other ranks would wait,
and a search prints only a few of them. So a kernel checks and indexes the lines, and a column
becomes an array of strings only if it is asked for. A kinship may need only the chromosomes,
and then no text is kept: see outline().

A plain line has six cells of printable ASCII with one tab or space between them, a position in
plain digits, and an ID other than ".". Any other file is left to io/plink.py, which defines what a
.bim means, and words the errors.
"""

import hashlib
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.io import genotypes
from hpcgen.io.genotypes import BATCH_LINES, TEXT, Variants
from hpcgen.io.limits import Limits
from hpcgen.io.text import chunks, reading
from hpcgen.kernels.native import Kernel

LEAST_BYTES = 2**20  # a shorter file is not worth loading the kernels for
_MOST_BYTES = 2**28  # since a command that wants all the strings holds the text as well
_LONGEST_LINE = 2**20  # bytes, which is well within io/limits.py
_N_CELLS = 6
_CELL_OF = {"chromosome": 0, "position": 3, "id": 1, "a1": 4, "a2": 5}  # in the order of Variants

_index_lines = Kernel("hpcgen.kernels.cpu.bim", "index_lines")
_copy_cells = Kernel("hpcgen.kernels.cpu.bim", "copy_cells")


def read(path: Path, most_lines: float) -> Variants | None:
    """Return the variants of a .bim, or None unless it is long and plain, with some positions."""
    if not _is_long(path) or os.path.getsize(path) > _MOST_BYTES:
        return None
    with reading(path):
        text = np.fromfile(path, np.uint8)
    variants = _indexed(text, most_lines)
    return variants if variants and variants.position.any() else None


def outline(path: Path, limits: Limits) -> tuple[Variants, np.ndarray] | None:
    """Return a .bim as genotypes.outline() does, or None unless it is long with plain lines.

    Only a chunk of its text is held at a time. That is decoded as any text is, so unlike in read(),
    the file may be compressed or have other line ends.
    """
    if not _is_long(path):
        return None
    runs = []
    for chunk in chunks(path, limits=limits):
        variants = _indexed(np.frombuffer(chunk.data, np.uint8), limits.n_lines)
        if not variants:
            return None
        runs.append(variants.chromosome_runs())
    return genotypes.outline_of_runs(runs)


def _is_long(path: Path) -> bool:
    """Return whether a path is of a long file. A pipe is not, since it could not be read again."""
    return os.path.isfile(path) and os.path.getsize(path) >= LEAST_BYTES


def _indexed(text: np.ndarray, most_lines: float) -> Variants | None:
    """Return the variants in the bytes of some lines, or None unless all of those are plain."""
    pieces = np.split(text, range(2**18, len(text), 2**18))  # which stay in the cache
    n_lines = sum(int(np.count_nonzero(piece == ord("\n"))) for piece in pieces)
    # A line has at least two bytes for each cell, which bounds the arrays of a damaged file.
    if text[-1:].tobytes() != b"\n" or n_lines > min(most_lines, len(text) / (2 * _N_CELLS)):
        return None

    edges = np.empty(_N_CELLS * n_lines + 1, np.uint32)
    positions = np.empty(n_lines, np.int64)
    id_hashes = np.empty(n_lines, np.uint64)
    begins_run = np.empty(n_lines, np.uint8)
    if not _index_lines(text, edges, positions, id_hashes, begins_run):
        return None
    longest_line = int(np.diff(edges[::_N_CELLS]).max())
    if longest_line > _LONGEST_LINE:
        return None
    run_starts = np.flatnonzero(begins_run.view(bool))
    return IndexedVariants(text, edges, positions, id_hashes, run_starts)


class IndexedVariants(Variants):
    """Variants whose columns of text are made when they are first used."""

    def __init__(
        self,
        text: np.ndarray,
        edges: np.ndarray,
        positions: np.ndarray,
        id_hashes: np.ndarray,
        run_starts: np.ndarray,
    ) -> None:
        self._text = text
        self._edges = edges  # as in kernels/cpu/bim.py
        self._id_hashes = id_hashes
        self._run_starts = run_starts  # the first line of each run of one chromosome
        object.__setattr__(self, "position", positions)  # which is a frozen field

    def __len__(self) -> int:
        return len(self.position)

    @cached_property
    def chromosome(self) -> np.ndarray:
        return np.repeat(*self.chromosome_runs())

    @cached_property
    def id(self) -> np.ndarray:
        return self._strings("id", np.arange(len(self)))

    @cached_property
    def a1(self) -> np.ndarray:
        return self._strings("a1", np.arange(len(self)))

    @cached_property
    def a2(self) -> np.ndarray:
        return self._strings("a2", np.arange(len(self)))

    def chromosome_runs(self) -> tuple[np.ndarray, np.ndarray]:
        lengths = np.diff(self._run_starts, append=len(self))
        return self._strings("chromosome", self._run_starts), lengths

    def take(self, which: np.ndarray | slice) -> Any:
        if isinstance(which, slice):
            lines = np.arange(*which.indices(len(self)))
        else:
            lines = np.flatnonzero(which) if which.dtype == bool else which.astype(np.int64)
        position = self.position[lines]  # which also refuses an index that is out of range
        lines = lines % len(self)
        texts = {name: self._strings(name, lines) for name in _CELL_OF if name != "position"}
        return Variants(position=position, **texts)

    def repeated_ids(self, which: np.ndarray) -> list[str]:
        hashes = self._id_hashes[which]
        ordered = np.sort(hashes)
        shared_hashes = ordered[1:][ordered[1:] == ordered[:-1]]
        if not len(shared_hashes):
            return []
        suspects = self._strings("id", which[np.isin(hashes, shared_hashes)])
        return genotypes.repeated(suspects, np.arange(len(suspects)))

    @property
    def nbytes(self) -> int:
        arrays = [value for value in vars(self).values() if isinstance(value, np.ndarray)]
        # A column that has been made also holds its long strings, which are shorter than the text.
        has_strings = not {"id", "a1", "a2"}.isdisjoint(vars(self))
        return sum(array.nbytes for array in arrays) + (int(self._edges[-1]) if has_strings else 0)

    def digest(self, *names: str) -> str:
        """Return the same hash as genotypes.digest gives for the columns."""
        hashed = hashlib.sha256()
        for cell in [_CELL_OF[name] for name in names or _CELL_OF]:
            for start in range(0, len(self), BATCH_LINES):
                first, stop = _N_CELLS * start, _N_CELLS * min(start + BATCH_LINES, len(self))
                most_bytes = int(self._edges[stop] - self._edges[first])
                text = self._copy(np.arange(first + cell, stop, _N_CELLS), most_bytes)
                hashed.update(text[:-1].data)
        return hashed.hexdigest()

    def as_text(self, which: np.ndarray, is_swapped: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return some variants' five columns as uint8 text, and each variant's number of bytes.

        A tab follows every cell. is_swapped says which variants have A2 before A1.
        """
        cells: np.ndarray = _N_CELLS * which.astype(np.int64)[:, None] + np.array(
            list(_CELL_OF.values())
        )
        cells[is_swapped, -2:] = cells[is_swapped, :-3:-1]
        lengths = (self._edges[cells + 1] - self._edges[cells]).sum(axis=1, dtype=np.int64)
        return self._copy(cells.ravel(), int(lengths.sum())), lengths

    def _strings(self, name: str, lines: np.ndarray) -> np.ndarray:
        """Return some lines' cells of one column, as an array of TEXT."""
        strings = np.empty(len(lines), TEXT)
        for start in range(0, len(lines), BATCH_LINES):
            batch = slice(start, start + BATCH_LINES)
            cells = _N_CELLS * lines[batch].astype(np.int64) + _CELL_OF[name]
            text = self._copy(cells, int((self._edges[cells + 1] - self._edges[cells]).sum()))
            strings[batch] = str(text[:-1].data, "ascii").split("\t")
        return strings

    def _copy(self, cells: np.ndarray, most_bytes: int) -> np.ndarray:
        """Return the text of some cells, each with a tab after it."""
        out = np.empty(most_bytes, np.uint8)
        return out[: _copy_cells(self._text, self._edges, cells, out)]
