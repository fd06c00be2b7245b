"""The records of a VCF or BCF on standard input, through cyvcf2. This runs isolated."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import codes, genotypes, isolated
from hpcgen.io.genotypes import Batch, Variants

_ERRORS_ONLY = 1  # of htslib's log levels
_NO_ALLELE = -2  # cyvcf2's padding of a call with fewer alleles than the others
_NO_GT = "with no GT field, so all their calls are missing"


class RecordError(InputError):
    """Its arguments are the record's number from 0, and what is wrong with it."""


def parse(path: Path) -> Iterator[list[str] | Batch]:
    """The samples' names, and then batches."""
    import cyvcf2

    cyvcf2.cyvcf2.set_htslib_log_level(_ERRORS_ONLY)
    reader = cyvcf2.VCF(0, gts012=True, strict_gt=True, lazy=True)
    yield (names := reader.samples)
    if not reader.contains("GT"):
        raise _no_gt(path)
    copies = np.empty((genotypes.batch_rows(len(names)), len(names)), np.int8)
    n_read, has_gt = 0, False
    while True:
        sites: list[tuple] = []
        notes = Counter[str]()
        try:
            for row, record in zip(copies, reader, strict=False):
                sites.append(_read_record(record, row, notes))
        except Exception as error:  # cyvcf2 raises bare Exceptions
            raise RecordError(n_read + len(sites), _problem(error)) from None
        if not sites:
            return
        n_read, has_gt = n_read + len(sites), has_gt or notes[_NO_GT] < len(sites)
        if not has_gt:
            raise _no_gt(path)
        variants = Variants.named(*zip(*sites, strict=True))
        yield Batch(variants, codes.encode(copies[: len(sites)]), notes)


def _no_gt(path: Path) -> InputError:
    return InputError(
        f"{path} has no GT field, and dosages are not read. Make hard calls first, as with "
        "`plink2 --vcf FILE dosage=DS --make-pgen`."
    )


def _read_record(record: Any, copies: np.ndarray, notes: Counter[str]) -> tuple:
    """Fill copies, and return the arguments of Variants.named."""
    # cyvcf2 hands over a chromosome's first record even if it failed, and would crash on it.
    if isolated.library_messages():
        raise ValueError
    alts, chosen = record.ALT or ["."], 1
    try:
        ploidy = record.ploidy
    except Exception:
        if not record.FORMAT:
            raise ValueError("it has no calls") from None
        ploidy = 0
    if not ploidy:
        copies[:] = codes.MISSING
        notes[_NO_GT] += 1
    elif len(alts) == 1 and ploidy <= 2:
        copies[:] = record.gt_types
    else:
        alleles = record.genotype.array(_NO_ALLELE)[:, :-1]
        if (alleles[:, 2:] != _NO_ALLELE).any():
            raise ValueError("a call has over two alleles, and polyploids are not supported")
        first, second = alleles[:, 0], alleles[:, :2][:, -1]
        pairs = np.column_stack([first, np.where(second == _NO_ALLELE, first, second)])
        chosen, copies[:] = codes.count_commonest(pairs, 1 + len(alts))
        notes[genotypes.SEVERAL_ALTS] += len(alts) > 1
    return record.CHROM, record.POS, record.ID or ".", alts[chosen - 1], record.REF


def _problem(error: Exception) -> str:
    said = re.findall(r"\[E::\w+\] (.*)", isolated.library_messages())
    cause = said[0] if said else str(error) if isinstance(error, ValueError) else "cut short"
    return f"cannot be read ({cause[:200]}). Correct it, or if the file is damaged, copy it again."
