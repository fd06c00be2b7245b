"""PLINK 2 filesets: .pgen through pgenlib, with .pvar and .psam. Hard calls are used."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import codes, genotypes, isolated, limits, plink
from hpcgen.io.chromosomes import autosomes_in
from hpcgen.io.genotypes import TEXT, Batch, Hints, Samples, Stream, Variants
from hpcgen.io.sample_tables import PEDIGREE_COLUMNS
from hpcgen.io.text import Lines, Report, line_batches, reading

SUFFIXES = (".pgen", ".pvar", ".psam")

_HEADER_STARTS = ("#", "FID\t", "FID ", "IID\t", "IID ")
_PVAR_COLUMNS = ("CHROM", "POS", "ID", "ALT", "REF")


def read(prefix: Path, report: Report) -> Stream:
    pgen, pvar, psam = plink.fileset(prefix, SUFFIXES)
    with reading(pgen), pgen.open("rb") as file:
        if file.read(len(plink.MAGIC)) != plink.MAGIC:
            raise InputError(
                f"{pgen} is not a PLINK 2 .pgen file: its first bytes are not 6c 1b. "
                "Write one with `plink2 --make-pgen`."
            )
    samples, lines = _read_psam(psam)

    def batches() -> Iterator[Batch]:
        for batch, share in isolated.run(_read_calls, pgen, pvar, psam, len(samples)):
            report(share)
            yield batch

    _, header = next(line_batches(pvar), ((), []))
    hints = Hints(autosomes=autosomes_in("\n".join(header)))
    return Stream(samples, psam, lines, hints, batches=batches())


def _after_header(path: Path, most: limits.Limits) -> tuple[list[str] | None, Iterator[Lines]]:
    """The names in the last of the lines that open with #, and the lines below."""
    header, batches = None, line_batches(path, limits=most)
    for numbers, lines in batches:
        n_above = sum(
            1 for _ in itertools.takewhile(lambda line: line.startswith(_HEADER_STARTS), lines)
        )
        if n_above and not lines[n_above - 1].startswith("##"):
            header = lines[n_above - 1].lstrip("#").split()
        if n_above < len(lines):
            return header, itertools.chain([(numbers[n_above:], lines[n_above:])], batches)
    return header, iter(())


def _read_psam(path: Path) -> tuple[Samples, np.ndarray]:
    header, batches = _after_header(path, limits.SAMPLES)
    if header is None:
        return plink.read_fam(path, batches)
    if "IID" not in header:
        raise InputError(f"The header of {path} has no IID column. Restore the file.")
    trait = next((name for name in header if name.upper() not in PEDIGREE_COLUMNS), None)
    pieces, lines = [], []
    for numbers, columns in plink.column_batches(path, " ".join(header), batches):
        by_name = dict(zip(header, columns, strict=False))
        texts = (
            by_name.get(name or "", [""] * len(numbers)) for name in ("FID", "IID", "SEX", trait)
        )
        pieces.append(Samples(*(np.array(text, TEXT) for text in texts)))
        pieces[-1].phenotype[pieces[-1].phenotype == "NONE"] = "NA"  # a missing category
        lines.append(np.array(numbers))
    genotypes.check_size(path, 1, sum(map(len, lines)))
    return Samples.join(pieces), np.concatenate(lines)


def _pvar_batches(path: Path, most: limits.Limits = limits.TABLE) -> Iterator[list]:
    """The columns of _PVAR_COLUMNS."""
    header, batches = _after_header(path, most)
    if header is None:
        yield from plink.bim_batches(path, batches)
        return
    if absent := [name for name in _PVAR_COLUMNS if name not in header]:
        raise InputError(f"The header of {path} has no {absent[0]} column. Restore the file.")
    used = header[: 1 + max(map(header.index, _PVAR_COLUMNS))]
    starts = (  # INFO may hold spaces
        (numbers, [" ".join(line.split(None, len(used))[: len(used)]) for line in lines])
        for numbers, lines in batches
    )
    for numbers, columns in plink.column_batches(path, " ".join(used), starts):
        chromosome, positions, *names = (columns[header.index(name)] for name in _PVAR_COLUMNS)
        yield [chromosome, plink.parse_positions(positions, path, numbers), *names]


def _read_calls(
    pgen: Path, pvar: Path, psam: Path, n_samples: int
) -> Iterator[tuple[Batch, float]]:
    """Runs isolated. Each batch comes with the share of the variants that it completes."""
    import pgenlib

    most = limits.variants_beside(pgen, pgen.stat().st_size + limits.MAX_HEADER_LINES)
    counts = (2 + alt.count(",") for columns in _pvar_batches(pvar, most) for alt in columns[3])
    offsets = np.fromiter(itertools.accumulate(counts, initial=0), np.uintp)
    n_variants = len(offsets) - 1
    genotypes.check_size(pvar, n_variants, n_samples)
    several = {"allele_idx_offsets": offsets} if offsets[-1] > 2 * n_variants else {}
    try:
        reader = pgenlib.PgenReader(os.fsencode(pgen), n_samples, n_variants, **several)
    except RuntimeError as error:
        raise InputError(
            f"{pgen} is damaged, or does not fit the {n_variants:,} variants of {pvar} and the "
            f"{n_samples:,} samples of {psam} ({_reason(error)}). Copy all three again."
        ) from None

    start, length = 0, genotypes.batch_rows(n_samples)
    for columns in _pvar_batches(pvar):
        for at in range(0, len(columns[0]), length):
            chromosome, position, ids, alts, refs = (column[at : at + length] for column in columns)
            copies, alts = np.empty((len(ids), n_samples), np.int8), list(alts)
            reader.read_range(start, start + len(ids), copies)
            multiallelic = [i for i, alt in enumerate(alts) if "," in alt]
            for i in multiallelic:
                names, alleles = [refs[i], *alts[i].split(",")], np.empty(2 * n_samples, np.int32)
                reader.read_alleles(start + i, alleles)
                chosen, copies[i] = codes.count_commonest(alleles.reshape(-1, 2), len(names))
                alts[i] = names[chosen]
            start += len(ids)
            variants = Variants.named(chromosome, position, ids, alts, refs)
            notes = {genotypes.SEVERAL_ALTS: len(multiallelic)}
            yield Batch(variants, codes.encode(copies), notes), start / n_variants


def _reason(error: RuntimeError) -> str:
    text = (
        error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
    )
    return " ".join(text.split()).removeprefix("Error: ").rstrip(".")
