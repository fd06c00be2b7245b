"""BCF, through cyvcf2."""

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
    """The samples' names, the number of autosomes if it is stated, and the records."""
    head = _read_header(path, unpacked)  # htslib drops the line that has that number
    items = isolated.run(_parse, path, feed=itertools.chain([head], unpacked))
    return next(items), autosomes_in(head.decode("latin-1")), items


def _read_header(path: Path, unpacked: Iterator[bytes]) -> bytes:
    """Return the first pieces of the file, which hold all its header, if that is within limits."""
    pieces = [next(unpacked)]
    end = _TEXT_START + int.from_bytes(pieces[0][_TEXT_START - 4 : _TEXT_START], "little")
    if end > limits.MAX_LINE:
        raise InputError(
            f"{path} has a header of {end:,} bytes, and the limit is {limits.MAX_LINE:,}. "
            "Check that it is the right file, and not damaged."
        )
    while sum(map(len, pieces)) < end and (piece := next(unpacked, b"")):
        pieces.append(piece)
    head = b"".join(pieces)
    if head.count(b"\t", 0, end) >= limits.VCF.n_fields:
        raise InputError(
            f"{path} has over {limits.MAX_SAMPLES:,} samples, which is the limit. Split it."
        )
    return head


def _parse(path: Path) -> Iterator[list[str] | Batch]:
    import cyvcf2

    reader = cyvcf2.VCF(0, gts012=True, strict_gt=True)
    yield (names := reader.samples)
    copies = np.empty((genotypes.batch_rows(len(names)), len(names)), np.int8)
    for start in itertools.count(0, len(copies)):
        sites: list[tuple] = []
        notes = Counter[str]()
        try:
            for row, record in zip(copies, reader, strict=False):
                sites.append(_read_record(record, row, notes))
        except Exception as error:  # cyvcf2 raises bare Exceptions
            problem = "is damaged or cut short. Copy the file again."
            problem = str(error) if isinstance(error, InputError) else problem
            raise InputError(f"{path}, record {start + len(sites) + 1} {problem}") from None
        if not sites:
            return
        variants = Variants.named(*zip(*sites, strict=True))
        yield Batch(variants, codes.encode(copies[: len(sites)]), notes)


def _read_record(record: Any, copies: np.ndarray, notes: Counter[str]) -> tuple:
    """Fill copies, and return the arguments of Variants.named."""
    alts, chosen = record.ALT or ["."], 1
    if "GT" not in record.FORMAT:
        copies[:] = codes.MISSING
        notes[NO_GT] += 1
    elif len(alts) == 1 and record.ploidy <= 2:
        copies[:] = record.gt_types
    else:
        alleles = record.genotype.array(_NO_ALLELE)[:, :-1]
        if (alleles[:, 2:] != _NO_ALLELE).any():
            raise InputError("has a call with over two alleles. Polyploids are not supported.")
        first, second = alleles[:, 0], alleles[:, :2][:, -1]
        pairs = np.column_stack([first, np.where(second == _NO_ALLELE, first, second)])
        chosen, copies[:] = codes.count_commonest(pairs, 1 + len(alts))
        notes[SEVERAL_ALTS] += len(alts) > 1
    return record.CHROM, record.POS, record.ID or ".", alts[chosen - 1], record.REF
