"""PLINK 1 binary filesets: .bed, .bim and .fam."""

import contextlib
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from hpcgen import storage
from hpcgen.errors import InputError
from hpcgen.io import codes, genotypes, indexed_bim, limits, transpose
from hpcgen.io.genotypes import TEXT, Batch, Calls, Genotypes, Samples, Stream, Variants
from hpcgen.io.numbers import parse_number
from hpcgen.io.rows import FlatRows
from hpcgen.io.text import (
    COMPRESSED_ENDINGS,
    Lines,
    Report,
    line_batches,
    maybe_compressed,
    quoted,
    reading,
)

log = logging.getLogger(__name__)

SUFFIXES = (".bed", ".bim", ".fam")
PGEN_SUFFIXES = (".pgen", ".pvar", ".psam")
PED_SUFFIXES = (".ped", ".map")
TPED_SUFFIXES = (".tped", ".tfam")
MAGIC = b"\x6c\x1b"
SAMPLE_MAJOR, VARIANT_MAJOR = b"\x00", b"\x01"  # the byte after MAGIC
HEADER_BYTES = 3

_PADDING_CHECKS = 2000  # the most rows of a .bed whose unused bits are looked at
_TAIL_BYTES = 8  # that are read from the end of each of those rows
_BIM_COLUMNS = "chromosome ID position A1 A2"
_FAM_COLUMNS = "FID IID father mother sex phenotype"
_BINARY_SUFFIXES = (".bed", ".pgen")  # of the files that may not be compressed


class BedCalls(FlatRows, Calls):
    """The rows of a .bed file."""

    offset = HEADER_BYTES


def fileset(prefix: Path, suffixes: tuple[str, ...] = SUFFIXES) -> list[Path]:
    """Return a file for each suffix, given a prefix that may have been typed with one of them.

    A text file may be compressed, and end in .gz or the like.
    """
    typed = prefix
    if not os.path.exists(f"{prefix}{suffixes[0]}"):
        endings = (suffix + packed for suffix in suffixes for packed in ("", *COMPRESSED_ENDINGS))
        typed_ending = next(filter(prefix.name.endswith, endings), "")
        prefix = Path(str(prefix).removesuffix(typed_ending))

    paths = []
    for suffix in suffixes:
        path = Path(f"{prefix}{suffix}")
        if path.suffix in _BINARY_SUFFIXES:
            paths.append(path)
        elif typed.stem == path.name:  # x.fam.gz was typed, so it is meant even if x.fam exists
            paths.append(typed)
        else:
            paths.append(maybe_compressed(path))
    return paths


def read(
    prefix: Path, folder: Path = Path(), report: Report = lambda _: None, in_outline: bool = False
) -> Genotypes | Stream:
    """Open a fileset as Genotypes, or if its .bed is sample-major, as a Stream.

    That Stream is transposed in a scratch file in folder. With in_outline, Genotypes have only the
    variants' chromosomes, as genotypes.outline() gives them.
    """
    bed, bim, fam = fileset(prefix)
    with reading(bed), bed.open("rb") as file:
        header = file.read(HEADER_BYTES)
    if header not in (MAGIC + VARIANT_MAJOR, MAGIC + SAMPLE_MAJOR):
        raise InputError(
            f"{bed} is not a PLINK .bed file: its first bytes are {header.hex(' ') or 'absent'}, "
            "not 6c 1b 01. Write one with `plink --make-bed`."
        )
    is_sample_major = header.endswith(SAMPLE_MAJOR)

    # Read the samples, and then the variants, of which the .bed's size allows only so many.
    samples, lines = read_fam(fam)
    n_calls = 4 * (bed.stat().st_size - HEADER_BYTES)
    bim_limits = limits.variants_beside(bed, n_calls // len(samples))
    bim_lines = line_batches(bim, limits=bim_limits)
    if in_outline and not is_sample_major:
        variants, runs = indexed_bim.outline(bim, bim_limits) or _outline(bim, bim_lines)
        n_variants = int(runs.sum())
    else:
        variants = indexed_bim.read(bim, bim_limits.n_lines) or read_bim(bim, bim_lines)
        runs = None
        n_variants = len(variants)
    genotypes.check_size(bim, n_variants, 1)

    # Check that the three files belong together.
    if is_sample_major:
        calls = BedCalls(bed, len(samples), n_variants)
    else:
        calls = BedCalls(bed, n_variants, len(samples))
    expected = HEADER_BYTES + calls.n_rows * calls.row_bytes
    size = bed.stat().st_size
    if size != expected:
        raise InputError(
            f"{bed} has {size:,} bytes, but the {n_variants:,} variants of {bim} and the "
            f"{len(samples):,} samples of {fam} need {expected:,}. One of them is truncated or "
            "belongs to another fileset: copy all three again."
        )
    if is_sample_major:
        _check_padding(calls, "variants", bim)
        return Stream(samples, fam, lines, batches=_transposed(calls, variants, folder, report))
    _check_padding(calls, "samples", fam)
    return Genotypes(samples, fam, lines, variants=variants, calls=calls, run_lengths=runs)


def _transposed(calls: Calls, variants: Variants, folder: Path, report: Report) -> Iterator[Batch]:
    """Yield batches of variants from a .bed that has a row for each sample."""

    def by_sample() -> Iterator[np.ndarray]:
        n_samples = calls.n_rows
        batch_rows = genotypes.batch_rows(len(variants))
        for start in range(0, n_samples, batch_rows):
            rows = calls.read(np.arange(start, min(start + batch_rows, n_samples)))
            yield from codes.decode(rows, len(variants))
            report((start + len(rows)) / n_samples)

    start = 0
    for rows in transpose.by_variant(by_sample(), len(variants), folder):
        yield Batch(variants.take(slice(start, start + len(rows))), rows)
        start += len(rows)


def read_fam(path: Path, batches: Iterable[Lines] | None = None) -> tuple[Samples, np.ndarray]:
    """Return the samples of a .fam, and the number of each one's line.

    Columns after the sixth are ignored. If batches are given, they are read in place of the file.
    """
    batches = batches or line_batches(path, limits=limits.SAMPLES)
    pieces: list[Samples] = []
    lines = []
    for numbers, columns in column_batches(path, _FAM_COLUMNS, batches):
        fids, iids, _, _, sexes, phenotypes = columns[:6]
        has_header = not pieces and iids[0].upper() == "IID"
        first = 1 if has_header else 0
        kept = (np.array(column[first:], TEXT) for column in (fids, iids, sexes, phenotypes))
        pieces.append(Samples(*kept))
        lines.append(np.array(numbers[first:], np.int64))
    genotypes.check_size(path, 1, sum(map(len, lines)))
    return Samples.join(pieces), np.concatenate(lines)


def read_bim(path: Path, batches: Iterable[Lines] | None = None) -> Variants:
    """Return the variants of a .bim. If batches are given, they are read in place of the file."""
    pieces = [Variants.named(*columns) for columns in bim_batches(path, batches)]
    genotypes.check_size(path, sum(map(len, pieces)), 1)
    return Variants.join(pieces)


def _outline(path: Path, batches: Iterable[Lines]) -> tuple[Variants, np.ndarray]:
    """Return the lines of a .bim as genotypes.outline() does."""
    in_columns = column_batches(path, _BIM_COLUMNS, batches)
    return genotypes.outline(np.array(columns[0], TEXT) for _, columns in in_columns)


def bim_batches(path: Path, batches: Iterable[Lines] | None = None) -> Iterator[list]:
    """Yield the chromosomes, positions, IDs, A1 and A2 of a .bim, in batches.

    Its column of centimorgans may be absent.
    """
    for numbers, columns in column_batches(path, _BIM_COLUMNS, batches):
        chromosome, ids, *_, positions, a1, a2 = columns[:6]
        if len(columns) == 5 and set(positions) == {"0"} and _are_positions(a1):
            raise InputError(
                f"{path}, line {numbers[0]} has a position where A1 should be, so it lacks its "
                "last column, A2. Restore the file."
            )
        yield [chromosome, parse_positions(positions, path, numbers), ids, a1, a2]


def _are_positions(alleles: list[str]) -> bool:
    """Return whether a column is whole numbers. Single digits may be alleles, as 1 to 4 are."""
    return all(map(str.isdigit, alleles)) and max(map(len, alleles)) > 1


def parse_positions(texts: Sequence[str], path: Path, numbers: Sequence[int]) -> np.ndarray:
    """Return positions as int64. path and the numbers of the texts' lines are for a message."""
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


def leading_fields(batches: Iterable[Lines], n_fields: int) -> Iterator[Lines]:
    """Yield the batches with each line cut after its first fields. The rest is never split."""
    for numbers, lines in batches:
        yield numbers, [" ".join(line.split(None, n_fields)[:n_fields]) for line in lines]


def column_batches(
    path: Path, names: str, batches: Iterable[Lines] | None = None
) -> Iterator[tuple[Sequence[int], list[list[str]]]]:
    """Yield the lines' numbers and the columns of a file of words, in batches.

    All lines must be equally wide, with at least a field for each of the words in names. If batches
    are given, they are read in place of the file.
    """
    least_width = len(names.split())
    width = 0
    for numbers, lines in batches or line_batches(path):
        widths = list(map(len, map(str.split, lines)))
        if not width:  # three lines vote, since the first may be the odd one
            width = max(least_width, Counter(widths[:3]).most_common(1)[0][0])
        if set(widths) != {width}:
            i = next(i for i, line_width in enumerate(widths) if line_width != width)
            expected = f"{width} ({names})" if width == least_width else f"{width} as on the others"
            raise InputError(
                f"{path}, line {numbers[i]} has {widths[i]} fields, not {expected}. "
                "Correct the line, or restore the file."
            )
        fields = " ".join(lines).split()  # a list for each line would keep the collector busy
        yield numbers, [fields[k::width] for k in range(width)]


def _check_padding(calls: Calls, nouns: str, listing: Path) -> None:
    """Raise or warn if the ends of a .bed's rows do not fit the number of lines in listing.

    A .fam that has lost or gained a line can still fit the .bed's size, with later samples shifted.
    nouns is what a row has a call for: "samples", or in a sample-major file, "variants".
    """
    # Unpack the last bytes of rows from all over the file.
    n_bytes = min(_TAIL_BYTES, calls.row_bytes)
    tails = bytearray()
    with reading(calls.path), calls.path.open("rb", buffering=0) as file:
        for variant in range(0, calls.n_variants, 1 + calls.n_variants // _PADDING_CHECKS):
            file.seek(HEADER_BYTES + (variant + 1) * calls.row_bytes - n_bytes)
            tails += file.read(n_bytes)
    copies = codes.decode(np.frombuffer(tails, np.uint8).reshape(-1, n_bytes), 4 * n_bytes)
    n_unused = 4 * calls.row_bytes - calls.n_samples
    used, unused = np.split(copies, [4 * n_bytes - n_unused], axis=1)

    # If a line was lost, the bits that seem unused hold real calls.
    if (unused != unused[0]).any():
        raise InputError(
            f"{calls.path} holds more {nouns} than the {calls.n_samples:,} of {listing}: the "
            f"unused bits after the last vary. Restore the {listing.suffix}, which has lost a line."
        )

    # If a line was gained, the last sample is unused bits. They read as two copies of A1, which no
    # real sample has throughout if A1 is minor. A last sample that begins a byte must be real.
    others_have_two = used[:, :-1] == 2
    can_tell = len(used) >= 20 and others_have_two.size and calls.n_samples % 4 != 1
    if can_tell and (used[:, -1] == 2).all():
        problem = (
            f"{calls.path} seems to hold fewer {nouns} than the {calls.n_samples:,} of {listing}: "
            f"the last reads as unused bits. Check the {listing.suffix} for a line too many."
        )
        if others_have_two.mean() < 0.25:  # so A1 is indeed minor
            raise InputError(problem)
        log.warning(problem)


def write(prefix: Path, samples: Samples, variants: Variants, rows: Iterable[np.ndarray]) -> None:
    """Write a fileset, given its .bed rows in blocks. No file appears until all are written."""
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
