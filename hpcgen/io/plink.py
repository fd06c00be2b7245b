"""PLINK 1 binary filesets: .bed, .bim and .fam."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from hpcgen import storage
from hpcgen.errors import InputError
from hpcgen.io import genotypes
from hpcgen.io.genotypes import TEXT, Calls, Genotypes, Samples, Variants
from hpcgen.io.numbers import parse_number
from hpcgen.io.text import line_batches, quoted, reading

SUFFIXES = (".bed", ".bim", ".fam")
MAGIC = b"\x6c\x1b"
VARIANT_MAJOR = b"\x01"
HEADER_BYTES = 3

_PADDING_CHECKS = 2000  # variants whose last byte is looked at
_CODES = np.array([0b11, 0b10, 0b00, 0b01], np.uint8)  # by copies of A1; index -1 is missing


class BedCalls(Calls):
    @contextlib.contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        with reading(self.path), self.path.open("rb") as file:
            yield file

    def _read_into(self, file: Any, first: int, rows: np.ndarray) -> None:
        file.seek(HEADER_BYTES + first * self.row_bytes)
        file.readinto(rows)


def fileset(prefix: Path, suffixes: tuple[str, ...] = SUFFIXES) -> list[Path]:
    """The files of a prefix, which may have been typed with one of their endings."""
    if prefix.suffix in suffixes and not Path(f"{prefix}{suffixes[0]}").exists():
        prefix = prefix.with_suffix("")
    return [Path(f"{prefix}{suffix}") for suffix in suffixes]


def read(prefix: Path) -> Genotypes:
    bed, bim, fam = fileset(prefix)
    with reading(bed), bed.open("rb") as file:
        header = file.read(HEADER_BYTES)
    if header != MAGIC + VARIANT_MAJOR:
        raise InputError(
            f"{bed} is not a variant-major PLINK .bed file: its first bytes are "
            f"{header.hex(' ') or 'absent'}, not 6c 1b 01. Write one with `plink --make-bed`."
        )
    (samples, lines), variants = read_fam(fam), read_bim(bim)
    calls = BedCalls(bed, len(variants), len(samples))
    expected, size = HEADER_BYTES + len(variants) * calls.row_bytes, bed.stat().st_size
    if size != expected:
        raise InputError(
            f"{bed} has {size:,} bytes, but the {len(variants):,} variants of {bim} and the "
            f"{len(samples):,} samples of {fam} need {expected:,}. One of them is truncated or "
            "belongs to another fileset: copy all three again."
        )
    _check_padding(calls, fam)
    return Genotypes(samples, variants, calls, fam, lines)


def read_fam(path: Path) -> tuple[Samples, np.ndarray]:
    """The samples, and the line of each. Columns after the sixth are ignored."""
    pieces: list[Samples] = []
    lines = []
    for numbers, columns in _column_batches(path, "FID IID father mother sex phenotype"):
        first = int(not pieces and columns[1][0].upper() == "IID")  # a header
        pieces.append(Samples(*(np.array(columns[i][first:], TEXT) for i in (0, 1, 4, 5))))
        lines.append(np.array(numbers[first:], np.int64))
        genotypes.check_size(path, 1, max(1, sum(map(len, lines))))
    genotypes.check_size(path, 1, sum(map(len, lines)))
    return Samples.join(pieces), np.concatenate(lines)


def read_bim(path: Path) -> Variants:
    pieces = []
    for numbers, columns in _column_batches(path, "chromosome ID cM position A1 A2"):
        chromosome, ids, _, positions, a1, a2 = columns[:6]
        pieces.append(Variants.named(chromosome, _positions(positions, path, numbers), ids, a1, a2))
    genotypes.check_size(path, sum(map(len, pieces)), 1)
    return Variants.join(pieces)


def _positions(texts: Sequence[str], path: Path, numbers: Sequence[int]) -> np.ndarray:
    with contextlib.suppress(ValueError, OverflowError):
        return np.array(list(map(int, texts)), np.int64)
    positions = [parse_number(text) for text in texts]  # R writes 100000 as 1e+05
    for number, text, position in zip(numbers, texts, positions, strict=True):
        if position is None or not position.is_integer() or abs(position) > 2**53:
            raise InputError(
                f"{path}, line {number}: the position {quoted(text)} is not a whole number. "
                "Correct it, or write 0 if it is unknown."
            )
    return np.array(positions).astype(np.int64)


def _column_batches(path: Path, names: str) -> Iterator[tuple[Sequence[int], list[tuple]]]:
    """Line numbers and columns of a file whose lines are equally wide, and no less than names."""
    least, width = len(names.split()), 0
    for numbers, lines in line_batches(path):
        rows = list(map(str.split, lines))
        width = width or max(least, len(rows[0]))
        if set(map(len, rows)) != {width}:
            i = next(i for i, row in enumerate(rows) if len(row) != width)
            expected = f"{width} ({names})" if width == least else f"{width} as on the first"
            raise InputError(
                f"{path}, line {numbers[i]} has {len(rows[i])} fields, not {expected}. "
                "Correct the line, or restore the file."
            )
        yield numbers, list(zip(*rows, strict=True))


def _check_padding(calls: Calls, fam: Path) -> None:
    """A .fam that has lost a line can still fit the .bed, with every later sample shifted."""
    if used := calls.n_samples % 4:
        picks = range(0, calls.n_variants, 1 + calls.n_variants // _PADDING_CHECKS)
        padding = set()
        with reading(calls.path), calls.path.open("rb", buffering=0) as file:
            for variant in picks:
                file.seek(HEADER_BYTES + (variant + 1) * calls.row_bytes - 1)
                padding.add(file.read(1)[0] >> 2 * used)
        if len(padding) > 1:
            raise InputError(
                f"{calls.path} holds more samples than the {calls.n_samples:,} of {fam}: the "
                "unused bits after the last sample vary. Restore the .fam, which has lost a line."
            )


def encode(copies: np.ndarray) -> np.ndarray:
    """Rows of a .bed file from int8 (variants, samples) copies of A1, where -1 is missing."""
    codes = np.zeros((len(copies), 4 * genotypes.row_bytes(copies.shape[1])), np.uint8)
    codes[:, : copies.shape[1]] = _CODES[copies]
    quads = codes.view("<u4")
    return ((quads * np.uint32(0x01041040)) >> 24).astype(np.uint8)  # gathers four 2-bit codes


def write(prefix: Path, samples: Samples, variants: Variants, rows: Iterable[np.ndarray]) -> None:
    """Write all three files before any of them appears."""
    with contextlib.ExitStack() as stack:
        bed, bim, fam = (
            stack.enter_context(storage.publishing(Path(f"{prefix}{suffix}")))
            for suffix in SUFFIXES
        )
        with storage.writing(prefix):
            with fam.open("w", encoding="utf-8") as text:
                for fid, iid, sex, phenotype in zip(*samples.columns().values(), strict=True):
                    text.write(f"{fid} {iid} 0 0 {sex} {phenotype}\n")
            with bim.open("w", encoding="utf-8") as text:
                for chrom, position, name, a1, a2 in zip(*variants.columns().values(), strict=True):
                    text.write(f"{chrom}\t{name}\t0\t{position}\t{a1}\t{a2}\n")
            with bed.open("wb") as file:
                file.write(MAGIC + VARIANT_MAJOR)
                for block in rows:
                    file.write(block.data)
