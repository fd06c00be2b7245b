"""PLINK 1 binary filesets: .bed, .bim and .fam."""

import contextlib
import logging
import os
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from hpcgen import storage
from hpcgen.errors import InputError
from hpcgen.io import codes, genotypes, limits, transpose
from hpcgen.io.genotypes import TEXT, Batch, Calls, Genotypes, Samples, Stream, Variants
from hpcgen.io.numbers import parse_number
from hpcgen.io.text import Lines, Report, line_batches, maybe_compressed, quoted, reading

log = logging.getLogger(__name__)

SUFFIXES = (".bed", ".bim", ".fam")
MAGIC = b"\x6c\x1b"
SAMPLE_MAJOR, VARIANT_MAJOR = b"\x00", b"\x01"
HEADER_BYTES = 3

_PADDING_CHECKS, _TAIL_BYTES = 2000, 8  # variants whose last bytes are looked at
_BIM = "chromosome ID position A1 A2"
_BINARY = (".bed", ".pgen")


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
    typed = prefix
    if not os.path.exists(f"{prefix}{suffixes[0]}"):
        endings = (suffix + packed for suffix in suffixes for packed in ("", ".gz", ".zst"))
        prefix = Path(str(prefix).removesuffix(next(filter(prefix.name.endswith, endings), "")))
    paths = (Path(f"{prefix}{suffix}") for suffix in suffixes)
    return [
        path
        if path.suffix in _BINARY
        else typed
        if typed.stem == path.name
        else maybe_compressed(path)
        for path in paths
    ]


def read(
    prefix: Path, folder: Path = Path(), report: Report = lambda _: None, in_outline: bool = False
) -> Genotypes | Stream:
    """A Stream if the file is sample-major."""
    bed, bim, fam = fileset(prefix)
    with reading(bed), bed.open("rb") as file:
        header = file.read(HEADER_BYTES)
    if header not in (MAGIC + VARIANT_MAJOR, MAGIC + SAMPLE_MAJOR):
        raise InputError(
            f"{bed} is not a PLINK .bed file: its first bytes are {header.hex(' ') or 'absent'}, "
            "not 6c 1b 01. Write one with `plink --make-bed`."
        )
    (samples, lines), by_sample, runs = read_fam(fam), header.endswith(SAMPLE_MAJOR), None
    n_calls = 4 * (bed.stat().st_size - HEADER_BYTES)
    bim_lines = line_batches(bim, limits=limits.variants_beside(bed, n_calls // len(samples)))
    if in_outline and not by_sample:
        variants, runs = genotypes.outline(
            np.array(own[0], TEXT) for _, own in column_batches(bim, _BIM, bim_lines)
        )
    else:
        variants = read_bim(bim, bim_lines)
    n_variants = len(variants) if runs is None else int(runs.sum())
    genotypes.check_size(bim, n_variants, 1)
    sides = [(n_variants, "variants", bim), (len(samples), "samples", fam)]
    (n_rows, *_), across = sides[::-1] if by_sample else sides
    calls = BedCalls(bed, n_rows, across[0])
    expected, size = HEADER_BYTES + n_rows * calls.row_bytes, bed.stat().st_size
    if size != expected:
        raise InputError(
            f"{bed} has {size:,} bytes, but the {n_variants:,} variants of {bim} and the "
            f"{len(samples):,} samples of {fam} need {expected:,}. One of them is truncated or "
            "belongs to another fileset: copy all three again."
        )
    _check_padding(calls, *across[1:])
    if by_sample:
        return Stream(samples, fam, lines, batches=_transposed(calls, variants, folder, report))
    return Genotypes(samples, fam, lines, variants=variants, calls=calls, run_lengths=runs)


def _transposed(calls: Calls, variants: Variants, folder: Path, report: Report) -> Iterator[Batch]:
    """calls has a row per sample."""

    def each_sample() -> Iterator[np.ndarray]:
        n_samples, length = calls.n_variants, genotypes.batch_rows(len(variants))
        for start in range(0, n_samples, length):
            rows = calls.read(np.arange(start, min(start + length, n_samples)))
            yield from codes.decode(rows, len(variants))
            report((start + len(rows)) / n_samples)

    start = 0
    for rows in transpose.by_variant(each_sample(), len(variants), folder):
        yield Batch(variants.take(slice(start, start := start + len(rows))), rows)


def read_fam(path: Path, batches: Iterable[Lines] | None = None) -> tuple[Samples, np.ndarray]:
    """The samples, and the line of each. Columns after the sixth are ignored."""
    pieces: list[Samples] = []
    lines, batches = [], batches or line_batches(path, limits=limits.SAMPLES)
    for numbers, columns in column_batches(path, "FID IID father mother sex phenotype", batches):
        first = int(not pieces and columns[1][0].upper() == "IID")  # a header
        pieces.append(Samples(*(np.array(columns[i][first:], TEXT) for i in (0, 1, 4, 5))))
        lines.append(np.array(numbers[first:], np.int64))
    genotypes.check_size(path, 1, sum(map(len, lines)))
    return Samples.join(pieces), np.concatenate(lines)


def read_bim(path: Path, batches: Iterable[Lines] | None = None) -> Variants:
    pieces = [Variants.named(*columns) for columns in bim_batches(path, batches)]
    genotypes.check_size(path, sum(map(len, pieces)), 1)
    return Variants.join(pieces)


def bim_batches(path: Path, batches: Iterable[Lines] | None = None) -> Iterator[list]:
    """The arguments of Variants.named. The column of centimorgans may be absent."""
    for numbers, columns in column_batches(path, _BIM, batches):
        chromosome, ids, *_, positions, a1, a2 = columns[:6]
        if len(columns) == 5 and set(positions) == {"0"} and _are_positions(a1):
            raise InputError(
                f"{path}, line {numbers[0]} has a position where A1 should be, so it lacks its "
                "last column, A2. Restore the file."
            )
        yield [chromosome, parse_positions(positions, path, numbers), ids, a1, a2]


def _are_positions(alleles: list[str]) -> bool:
    """Single digits alone may be names of alleles, as 1 to 4 are."""
    return all(map(str.isdigit, alleles)) and max(map(len, alleles)) > 1


def parse_positions(texts: Sequence[str], path: Path, numbers: Sequence[int]) -> np.ndarray:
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


def column_batches(
    path: Path, names: str, batches: Iterable[Lines] | None = None
) -> Iterator[tuple[Sequence[int], list[list[str]]]]:
    """Line numbers and columns of a file whose lines are equally wide, and no less than names."""
    least, width = len(names.split()), 0
    for numbers, lines in batches or line_batches(path):
        widths = list(map(len, map(str.split, lines)))
        width = width or max(least, statistics.mode(widths[:3]))  # the first may be the odd one
        if set(widths) != {width}:
            i = next(i for i, own in enumerate(widths) if own != width)
            expected = f"{width} ({names})" if width == least else f"{width} as on the others"
            raise InputError(
                f"{path}, line {numbers[i]} has {widths[i]} fields, not {expected}. "
                "Correct the line, or restore the file."
            )
        fields = " ".join(lines).split()  # a list for each line would keep the collector busy
        yield numbers, [fields[k::width] for k in range(width)]


def _check_padding(calls: Calls, nouns: str, listing: Path) -> None:
    """A .fam that has lost or gained a line can still fit the .bed, with later samples shifted."""
    n_bytes = min(_TAIL_BYTES, calls.row_bytes)
    tails = bytearray()
    with reading(calls.path), calls.path.open("rb", buffering=0) as file:
        for variant in range(0, calls.n_variants, 1 + calls.n_variants // _PADDING_CHECKS):
            file.seek(HEADER_BYTES + (variant + 1) * calls.row_bytes - n_bytes)
            tails += file.read(n_bytes)
    copies = codes.decode(np.frombuffer(tails, np.uint8).reshape(-1, n_bytes), 4 * n_bytes)
    n_unused = 4 * calls.row_bytes - calls.n_samples
    used, unused = np.split(copies, [4 * n_bytes - n_unused], axis=1)
    if (unused != unused[0]).any():
        raise InputError(
            f"{calls.path} holds more {nouns} than the {calls.n_samples:,} of {listing}: the "
            f"unused bits after the last vary. Restore the {listing.suffix}, which has lost a line."
        )
    # Unused bits read as two copies of A1, which no real sample has throughout if A1 is minor.
    others = used[:, :-1] == 2
    if len(used) >= 20 and others.size and calls.n_samples % 4 != 1 and (used[:, -1] == 2).all():
        problem = (
            f"{calls.path} seems to hold fewer {nouns} than the {calls.n_samples:,} of {listing}: "
            f"the last reads as unused bits. Check the {listing.suffix} for a line too many."
        )
        if others.mean() < 0.25:
            raise InputError(problem)
        log.warning(problem)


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
