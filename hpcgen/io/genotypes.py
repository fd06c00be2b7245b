"""What every genotype format yields: samples, variants, and calls read on request."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io.codes import row_bytes
from hpcgen.io.rows import Rows

TEXT = np.dtypes.StringDType()
MAX_COLUMNS = 2**24  # samples or fields of a binary file; counts are exact in float32 up to here
MAX_VARIANTS = 2**31 - 1
PER_CENTIMORGAN = 10**6  # a genetic map's positions are stored as if a centimorgan were a megabase
BATCH_LINES = 2**14  # a column of text is turned into Python strings this many at a time
BATCH_CALLS = 2**20  # about so many calls are unpacked at a time
_INLINE_TEXT_BYTES = 15  # numpy keeps a longer text outside its array


@dataclass(frozen=True)
class _Columns:
    """A table whose fields are equally long arrays, of TEXT unless said otherwise."""

    def __len__(self) -> int:
        return len(next(iter(self.columns().values())))

    def columns(self) -> dict[str, np.ndarray]:
        """Return the arrays by name, in the order of the fields."""
        return {column.name: getattr(self, column.name) for column in fields(self)}

    def take(self, which: np.ndarray | slice) -> Self:
        """Return the rows that some indices, a mask or a slice select."""
        return type(self)(*(column[which] for column in self.columns().values()))

    @classmethod
    def join(cls, pieces: list[Any]) -> Any:
        """Return the pieces as one table, and empty their list.

        Each column's pieces are freed once they are joined, so the table is never held twice.
        """
        parts = [piece.columns() for piece in pieces]
        pieces.clear()
        names = list(parts[0])
        return cls(*(np.concatenate([part.pop(name) for part in parts]) for name in names))


@dataclass(frozen=True)
class Samples(_Columns):
    """The samples of a genotype file, in its order."""

    fid: np.ndarray  # empty where the format has no families
    iid: np.ndarray
    sex: np.ndarray
    phenotype: np.ndarray  # as written; io/traits.py gives it a meaning

    @classmethod
    def named(cls, iids: list[str]) -> "Samples":
        """Return samples of which nothing is known but their IIDs."""
        blank = np.full(len(iids), "", TEXT)
        return cls(blank, np.array(iids, TEXT), blank, blank)


@dataclass(frozen=True)
class Variants(_Columns):
    """The variants of a genotype file, in its order."""

    chromosome: np.ndarray
    position: np.ndarray  # int64; 0 or less is unplaced
    id: np.ndarray
    a1: np.ndarray  # the counted allele
    a2: np.ndarray

    @classmethod
    def named(cls, chromosome: Any, position: Any, ids: Any, a1: Any, a2: Any) -> "Variants":
        """Return variants from a sequence for each column. The ID "." becomes CHROM:POS:A2:A1."""
        names = np.array(ids, TEXT)
        for i in np.flatnonzero(names == ".").tolist():
            names[i] = f"{chromosome[i]}:{position[i]}:{a2[i]}:{a1[i]}"
        alleles = np.array(a1, TEXT), np.array(a2, TEXT)
        return cls(np.array(chromosome, TEXT), np.array(position, np.int64), names, *alleles)

    def chromosome_runs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the name and the length of each run of variants that share a chromosome."""
        return _runs(self.chromosome)

    def repeated_ids(self, which: np.ndarray) -> list[str]:
        """Return the IDs that occur more than once among the variants at some indices, sorted."""
        return repeated(self.id, which)

    @property
    def nbytes(self) -> int:
        """An estimate of the variants' memory, with the long texts that lie outside the arrays."""
        heap_bytes = 0
        for texts in (self.id, self.a1, self.a2):
            lengths = np.strings.str_len(texts)
            heap_bytes += int(lengths[lengths > _INLINE_TEXT_BYTES].sum())
        return 2 * heap_bytes + sum(column.nbytes for column in self.columns().values())

    def digest(self, *names: str) -> str:
        """Return a hash of the columns of these names, or by default of them all."""
        columns = self.columns()
        return digest([columns[name] for name in names or columns])


def shown_positions(positions: np.ndarray, in_centimorgans: bool) -> np.ndarray:
    """Return positions as results give them: whole bases, or centimorgans with NaN if unplaced."""
    if not in_centimorgans:
        return positions
    return np.where(positions > 0, (positions / PER_CENTIMORGAN).round(5), np.nan)


def python_strings(texts: np.ndarray) -> Iterator[str]:
    """Yield the items of an array of TEXT, which are converted in batches to save memory."""
    starts = range(0, len(texts), BATCH_LINES)
    batches = (texts[start : start + BATCH_LINES].tolist() for start in starts)
    return itertools.chain.from_iterable(batches)


def repeated(names: np.ndarray, which: np.ndarray) -> list[str]:
    """Return the names that occur more than once at the indices `which`, sorted."""
    # The names' hashes take far less memory than a set of the names would.
    hashes = np.fromiter(map(hash, python_strings(names)), np.int64)[which]
    order = np.argsort(hashes)
    is_repeat = np.diff(hashes[order]) == 0
    repeats = which[order[1:][is_repeat]]
    return sorted(set(names[repeats].tolist()))


def digest(columns: list[np.ndarray]) -> str:
    """Return the SHA-256 of the text of some columns, in hexadecimal."""
    hashed = hashlib.sha256()
    for column in columns:
        for start in range(0, len(column), BATCH_LINES):
            cells = column[start : start + BATCH_LINES].tolist()
            hashed.update("\t".join(cells if column.dtype == TEXT else map(str, cells)).encode())
    return hashed.hexdigest()


class Calls(Rows):
    """The calls of a file. A variant is a row of ceil(n_samples / 4) bytes, as in a .bed file."""

    def __init__(self, path: Path, n_variants: int, n_samples: int) -> None:
        super().__init__(path, n_variants, row_bytes(n_samples))
        self.n_variants = n_variants
        self.n_samples = n_samples


class Hints(NamedTuple):
    """What a file says about how to read it."""

    trait: str | None = None  # binary or quantitative; then only NA is missing
    autosomes: int | None = None  # their number
    in_centimorgans: bool = False  # whether a position is in millionths of a centimorgan, not bases
    trait_name: str | None = None  # its heading, unless it is in PLINK's column for a trait


@dataclass(frozen=True)
class SampleInfo:
    """The genotyped samples, and where they were read."""

    samples: Samples
    sample_file: Path  # the file that names them, for messages
    sample_lines: np.ndarray | None = None  # each sample's line in it, if it is text
    hints: Hints = field(default_factory=Hints)


@dataclass(frozen=True)
class Genotypes(SampleInfo):
    """What an analysis reads, whatever the format."""

    _: KW_ONLY
    variants: Variants
    calls: Calls
    run_lengths: np.ndarray | None = None  # given if variants is only an outline; see outline()


@dataclass(frozen=True)
class Batch:
    """Consecutive variants and their calls."""

    variants: Variants
    rows: np.ndarray  # uint8 (variants, ceil(n_samples / 4)), coded as in a .bed file
    # Counts of variants to warn of. A key is the words that follow "12 variants" in the warning.
    notes: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Stream(SampleInfo):
    """A file that is read once, from start to end, to be stored as HDF5."""

    _: KW_ONLY
    batches: Iterator[Batch]


def outline(chromosomes: Iterable[np.ndarray]) -> tuple[Variants, np.ndarray]:
    """Return a nameless variant for each run of one chromosome, and the runs' lengths.

    chromosomes yields the variants' chromosomes in batches, and a run also ends with its batch.
    """
    return outline_of_runs(map(_runs, chromosomes))


def outline_of_runs(
    batches: Iterable[tuple[np.ndarray, np.ndarray]],
) -> tuple[Variants, np.ndarray]:
    """Return the same as outline(), from the chromosomes and the lengths of each batch's runs."""
    names: list[np.ndarray] = [np.empty(0, TEXT)]
    lengths = [np.empty(0, np.int64)]
    for batch_names, batch_lengths in batches:
        names.append(batch_names)
        lengths.append(batch_lengths)
    runs = np.concatenate(names)
    blank = np.full(len(runs), "", TEXT)
    variants = Variants(runs, np.zeros(len(runs), np.int64), blank, blank, blank)
    return variants, np.concatenate(lengths)


def _runs(names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the name of each run of equal names, and its length."""
    starts = np.flatnonzero(np.append(True, names[1:] != names[:-1]))
    return names[starts], np.diff(starts, append=len(names))


def batch_rows(n_samples: int) -> int:
    """Return how many variants of so many samples to unpack at a time."""
    n_fitting = BATCH_CALLS // max(1, n_samples)
    return min(max(1, n_fitting), BATCH_LINES)


def check_size(
    path: Path, n_variants: int, n_samples: int, nouns: tuple[str, str] = ("variant", "sample")
) -> None:
    """Raise if a file has no variants or no samples, or too many. nouns are what to call them."""
    counts = n_variants, n_samples
    for count, limit, noun in zip(counts, (MAX_VARIANTS, MAX_COLUMNS), nouns, strict=True):
        if count == 0:
            raise InputError(f"{path} holds no {noun}s. Check that it was written in full.")
        if count > limit:
            raise InputError(f"{path} holds over {limit:,} {noun}s, which is the limit. Use fewer.")
