"""BCF, which cyvcf2 reads in a process of its own, from the decompressed bytes that it is fed."""

import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import codes, genotypes, isolated, limits
from hpcgen.io.chromosomes import autosomes_in
from hpcgen.io.genotypes import NO_GT, SEVERAL_ALTS, Batch, Variants

MAGIC = b"BCF"

_TEXT_START = 9  # of the header, after the magic, the version and the text's length
_NO_ALLELE = -2  # cyvcf2's padding of a call with fewer alleles than the others


def read(path: Path, unpacked: Iterator[bytes]) -> tuple[list[str], int | None, Iterator[Batch]]:
    """Return the samples' names, the number of autosomes if it is stated, and the records.

    unpacked yields the decompressed file in pieces.
    """
    head = _read_header(path, unpacked)
    items = isolated.run(_parse, path, feed=itertools.chain([head], unpacked))
    names = next(items)
    # htslib drops the line with the number of autosomes, so it is looked for in the raw header.
    return names, autosomes_in(head.decode("latin-1")), items


def _read_header(path: Path, unpacked: Iterator[bytes]) -> bytes:
    """Return the first pieces of the file, which hold all its header, if that is within limits."""
    pieces = [next(unpacked)]
    end = _TEXT_START + int.from_bytes(pieces[0][_TEXT_START - 4 : _TEXT_START], "little")
    if end > limits.MAX_LINE:
        raise InputError(
            f"{path} has a header of {end:,} bytes, and the limit is {limits.MAX_LINE:,}. "
            "Check that it is the right file, and not damaged."
        )
    while sum(map(len, pieces)) < end:
        piece = next(unpacked, b"")
        if not piece:
            break
        pieces.append(piece)
    head = b"".join(pieces)
    if head.count(b"\t", 0, end) >= limits.VCF.n_fields:
        raise InputError(
            f"{path} has over {limits.MAX_SAMPLES:,} samples, which is the limit. Split it."
        )
    return head


def _parse(path: Path) -> Iterator[list[str] | Batch]:
    """Yield the samples' names, and then batches of records, of the BCF on standard input."""
    import cyvcf2

    # With these options, gt_types is the copies of ALT, and 3 if any allele of a call is missing.
    reader = cyvcf2.VCF(0, gts012=True, strict_gt=True)
    names = reader.samples
    yield names

    copies = np.empty((genotypes.batch_rows(len(names)), len(names)), np.int8)
    for start in itertools.count(0, len(copies)):
        sites: list[tuple] = []
        notes = Counter[str]()
        try:
            for row, record in zip(copies, reader, strict=False):
                sites.append(_read_record(record, row, notes))
        except Exception as error:  # cyvcf2 raises bare Exceptions
            if isinstance(error, InputError):
                problem = str(error)
            else:
                problem = "is damaged or cut short. Copy the file again."
            raise InputError(f"{path}, record {start + len(sites) + 1} {problem}") from None
        if not sites:
            return
        variants = Variants.named(*zip(*sites, strict=True))
        yield Batch(variants, codes.encode(copies[: len(sites)]), notes)


def _read_record(record: Any, copies: np.ndarray, notes: Counter[str]) -> tuple:
    """Return a record's chromosome, position, ID, A1 and A2, and fill copies with its calls."""
    alts = record.ALT or ["."]
    counted_allele = 1  # 0 is REF
    if "GT" not in record.FORMAT:
        copies[:] = codes.MISSING
        notes[NO_GT] += 1
    elif len(alts) == 1 and record.ploidy <= 2:
        copies[:] = record.gt_types
    else:
        alleles = record.genotype.array(_NO_ALLELE)[:, :-1]  # the last column is the phasing
        if (alleles[:, 2:] != _NO_ALLELE).any():
            raise InputError("has a call with over two alleles. Polyploids are not supported.")
        # A haploid call counts as homozygous. If all calls are haploid, there is a single column.
        first = alleles[:, 0]
        second = alleles[:, 1] if alleles.shape[1] > 1 else first
        pairs = np.column_stack([first, np.where(second == _NO_ALLELE, first, second)])
        counted_allele, copies[:] = codes.count_commonest(pairs, 1 + len(alts))
        notes[SEVERAL_ALTS] += int(len(alts) > 1)
    return record.CHROM, record.POS, record.ID or ".", alts[counted_allele - 1], record.REF
