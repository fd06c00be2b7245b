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
BATCH_LINES = 2**14  # a column of text is turned into Python strings this many at a time
BATCH_CALLS = 2**20  # are unpacked at a time
NO_GT = "with no GT field, so all their calls are missing"
SEVERAL_ALTS = "with several ALT alleles: the commonest is counted, and calls with another missing"


@dataclass(frozen=True)
class _Columns:
    """Equally long arrays, of TEXT unless said otherwise."""

    def __len__(self) -> int:
        return len(next(iter(self.columns().values())))

    def columns(self) -> dict[str, np.ndarray]:
        return {column.name: getattr(self, column.name) for column in fields(self)}

    def take(self, which: np.ndarray | slice) -> Self:
        return type(self)(*(column[which] for column in self.columns().values()))

    @classmethod
    def join(cls, pieces: list[Any]) -> Any:
        """Concatenate a column at a time, and empty the list, so as never to hold all twice."""
        parts = [piece.columns() for piece in pieces]
        pieces.clear()
        names = list(parts[0])
        return cls(*(np.concatenate([part.pop(name) for part in parts]) for name in names))


@dataclass(frozen=True)
class Samples(_Columns):
    fid: np.ndarray  # empty where the format has no families
    iid: np.ndarray
    sex: np.ndarray
    phenotype: np.ndarray  # as written; io/traits.py gives it a meaning

    @classmethod
    def named(cls, iids: list[str]) -> "Samples":
        blank = np.full(len(iids), "", TEXT)
        return cls(blank, np.array(iids, TEXT), blank, blank)


@dataclass(frozen=True)
class Variants(_Columns):
    chromosome: np.ndarray
    position: np.ndarray  # int64; 0 or less is unplaced
    id: np.ndarray
    a1: np.ndarray  # the counted allele
    a2: np.ndarray

    @classmethod
    def named(cls, chromosome: Any, position: Any, ids: Any, a1: Any, a2: Any) -> "Variants":
        """From sequences, calling a variant that has no ID CHROM:POS:A2:A1."""
        names = np.array(ids, TEXT)
        for i in np.flatnonzero(names == ".").tolist():
            names[i] = f"{chromosome[i]}:{position[i]}:{a2[i]}:{a1[i]}"
        alleles = np.array(a1, TEXT), np.array(a2, TEXT)
        return cls(np.array(chromosome, TEXT), np.array(position, np.int64), names, *alleles)

    @property
    def nbytes(self) -> int:
        """Short texts lie in the arrays, and long ones on a heap beside them."""
        lengths = (np.strings.str_len(texts) for texts in (self.id, self.a1, self.a2))
        heap = sum(int(length[length > 15].sum()) for length in lengths)
        return 2 * heap + sum(column.nbytes for column in self.columns().values())

    def digest(self) -> str:
        return digest(list(self.columns().values()))


def repeated(names: np.ndarray, which: np.ndarray) -> list[str]:
    """Among some of the names. Their hashes take far less memory than a set would."""
    batches = (names[at : at + BATCH_LINES].tolist() for at in range(0, len(names), BATCH_LINES))
    hashes = np.fromiter(map(hash, itertools.chain.from_iterable(batches)), np.int64)[which]
    order = np.argsort(hashes)
    is_repeat = np.diff(hashes[order]) == 0
    return sorted(set(names[which[order[1:][is_repeat]]].tolist()))


def digest(columns: list[np.ndarray]) -> str:
    hashed = hashlib.sha256()
    for column in columns:
        for start in range(0, len(column), BATCH_LINES):
            cells = column[start : start + BATCH_LINES].tolist()
            hashed.update("\t".join(cells if column.dtype == TEXT else map(str, cells)).encode())
    return hashed.hexdigest()


class Calls(Rows):
    """A variant is a row of ceil(n_samples / 4) bytes, coded as in a .bed file."""

    def __init__(self, path: Path, n_variants: int, n_samples: int) -> None:
        super().__init__(path, n_variants, row_bytes(n_samples))
        self.n_variants, self.n_samples = n_variants, n_samples


class Hints(NamedTuple):
    """What a file says about how to read it."""

    trait: str | None = None  # binary or quantitative; then only NA is missing
    autosomes: int | None = None


@dataclass(frozen=True)
class SampleInfo:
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
    run_lengths: np.ndarray | None = None  # if it was read in outline; see that function


@dataclass(frozen=True)
class Batch:
    """Consecutive variants, with their calls as in Calls."""

    variants: Variants
    rows: np.ndarray
    notes: Mapping[str, int] = field(default_factory=dict)  # variants with something to mention


@dataclass(frozen=True)
class Stream(SampleInfo):
    """A file that is read once, from start to end, to be stored as HDF5."""

    _: KW_ONLY
    batches: Iterator[Batch]


def outline(chromosomes: Iterable[np.ndarray]) -> tuple[Variants, np.ndarray]:
    """A nameless variant for each run of one chromosome, and the runs' lengths."""
    names: list[np.ndarray] = [np.empty(0, TEXT)]
    lengths = [np.empty(0, np.int64)]
    for batch in chromosomes:
        starts = np.flatnonzero(np.append(True, batch[1:] != batch[:-1]))
        names.append(batch[starts])
        lengths.append(np.diff(starts, append=len(batch)))
    runs = np.concatenate(names)
    blank = np.full(len(runs), "", TEXT)
    return Variants(runs, np.zeros(len(runs), np.int64), blank, blank, blank), np.concatenate(
        lengths
    )


def batch_rows(n_samples: int) -> int:
    return min(max(1, BATCH_CALLS // max(1, n_samples)), BATCH_LINES)


def check_size(
    path: Path, n_variants: int, n_samples: int, nouns: tuple[str, str] = ("variant", "sample")
) -> None:
    for count, limit, noun in zip(
        (n_variants, n_samples), (MAX_VARIANTS, MAX_COLUMNS), nouns, strict=True
    ):
        if count == 0:
            raise InputError(f"{path} holds no {noun}s. Check that it was written in full.")
        if count > limit:
            raise InputError(f"{path} holds over {limit:,} {noun}s, which is the limit. Split it.")
