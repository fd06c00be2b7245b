"""PLINK 2 filesets: .pgen through pgenlib, with .pvar and .psam.

PLINK 2 stores no hard call for a dosage that is over 0.1 from any, so there the nearest is taken.
"""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import codes, conclusions, dosages, genotypes, isolated, limits, plink
from hpcgen.io.chromosomes import autosomes_in
from hpcgen.io.genotypes import TEXT, Hints, Samples, Stream
from hpcgen.io.request import Request
from hpcgen.io.sample_tables import PEDIGREE_COLUMNS
from hpcgen.io.sites import Piece, Sites, Tally, sites_with_choice
from hpcgen.io.text import Lines, line_batches, reading

_HEADER_STARTS = ("#", "FID\t", "FID ", "IID\t", "IID ")
_PVAR_COLUMNS = ("CHROM", "POS", "ID", "ALT", "REF")  # in the order that Sites takes


def read(prefix: Path, request: Request) -> Stream:
    """Open a PLINK 2 fileset. Its calls are read in a process of their own."""
    report = request.report
    pgen, pvar, psam = plink.fileset(prefix, plink.PGEN_SUFFIXES)
    with reading(pgen), pgen.open("rb") as file:
        if file.read(len(plink.MAGIC)) != plink.MAGIC:
            raise InputError(
                f"{pgen} is not a PLINK 2 .pgen file: its first bytes are not 6c 1b. "
                "Write one with `plink2 --make-pgen`."
            )
    samples, lines = _read_psam(psam)

    def pieces() -> Iterator[Piece]:
        arguments = pvar, psam, len(samples), request.options.keep_filtered
        for piece, fraction in isolated.run(_read_calls, pgen, *arguments):
            report(fraction)
            yield piece

    hints = Hints(autosomes=_stated_autosomes(pvar))
    batches = conclusions.batches(pgen, pieces(), len(samples), request)
    return Stream(samples, psam, lines, hints, batches=batches)


def _stated_autosomes(pvar: Path) -> int | None:
    """Return the number of autosomes in a .pvar's header, which many contigs may make long."""
    for _, lines in line_batches(pvar):
        n_autosomes = autosomes_in("\n".join(lines))
        if n_autosomes is not None or not lines[-1].startswith("#"):
            return n_autosomes
    return None


def _split_header(
    path: Path, file_limits: limits.Limits
) -> tuple[list[str] | None, Iterator[Lines]]:
    """Return the names of the columns of a .psam or a .pvar, and the lines below its header.

    The header is the first lines that open with #, FID or IID. The last of them has the names,
    unless it opens with ##. The names are None if there is no such line.
    """
    names = None
    batches = line_batches(path, limits=file_limits)
    for numbers, lines in batches:
        header = list(itertools.takewhile(lambda line: line.startswith(_HEADER_STARTS), lines))
        if header and not header[-1].startswith("##"):
            names = header[-1].lstrip("#").split()
        if len(header) < len(lines):
            below = numbers[len(header) :], lines[len(header) :]
            return names, itertools.chain([below], batches)
    return names, iter(())


def _read_psam(path: Path) -> tuple[Samples, np.ndarray]:
    """Return the samples of a .psam, and each one's line. With no header, it is a .fam."""
    header, batches = _split_header(path, limits.SAMPLES)
    if header is None:
        return plink.read_fam(path, batches)
    if "IID" not in header:
        raise InputError(f"The header of {path} has no IID column. Restore the file.")

    trait = next((name for name in header if name.upper() not in PEDIGREE_COLUMNS), "")
    pieces = []
    lines = []
    for numbers, columns in plink.column_batches(path, " ".join(header), batches):
        by_name = dict(zip(header, columns, strict=False))
        blank = [""] * len(numbers)
        texts = [by_name.get(name, blank) for name in ("FID", "IID", "SEX", trait)]
        samples = Samples(*(np.array(column, TEXT) for column in texts))
        samples.phenotype[samples.phenotype == "NONE"] = "NA"  # PLINK 2's missing category
        pieces.append(samples)
        lines.append(np.array(numbers))
    genotypes.check_size(path, 1, sum(map(len, lines)))
    return Samples.join(pieces), np.concatenate(lines)


def _pvar_batches(path: Path, file_limits: limits.Limits = limits.TABLE) -> Iterator[list]:
    """Yield the _PVAR_COLUMNS and FILTER of a .pvar in batches. With no header, it is a .bim."""
    header, batches = _split_header(path, file_limits)
    if header is None:
        for columns in plink.bim_batches(path, batches):
            yield [*columns, ["."] * len(columns[0])]
        return
    absent = [name for name in _PVAR_COLUMNS if name not in header]
    if absent:
        raise InputError(f"The header of {path} has no {absent[0]} column. Restore the file.")

    # Drop the columns after the last that is needed, since INFO may hold spaces.
    indices = [header.index(name) for name in _PVAR_COLUMNS]
    filter_index = header.index("FILTER") if "FILTER" in header else None
    used = header[: 1 + max(*indices, filter_index or 0)]
    batches = plink.leading_fields(batches, len(used))
    for numbers, columns in plink.column_batches(path, " ".join(used), batches):
        chromosomes, positions, ids, alts, refs = (columns[i] for i in indices)
        whole_positions = plink.parse_positions(positions, path, numbers)
        verdicts = ["."] * len(ids) if filter_index is None else columns[filter_index]
        yield [chromosomes, whole_positions, ids, alts, refs, verdicts]


def _read_calls(
    pgen: Path, pvar: Path, psam: Path, n_samples: int, keep_filtered: bool
) -> Iterator[tuple[Piece, float]]:
    """Yield each piece of a fileset, with the fraction of the variants that it completes.

    This runs in a process of its own.
    """
    import pgenlib

    # pgenlib must be told how many alleles each variant has, which takes a pass over the .pvar.
    pvar_limits = limits.variants_beside(pgen, pgen.stat().st_size + limits.MAX_HEADER_LINES)
    allele_counts = _allele_counts(pvar, pvar_limits)
    offsets = np.fromiter(itertools.accumulate(allele_counts, initial=0), np.uintp)
    n_variants = len(offsets) - 1
    genotypes.check_size(pvar, n_variants, n_samples)
    has_several_alts = offsets[-1] > 2 * n_variants
    options = {"allele_idx_offsets": offsets} if has_several_alts else {}
    try:
        reader = pgenlib.PgenReader(os.fsencode(pgen), n_samples, n_variants, **options)
    except RuntimeError as error:
        raise InputError(
            f"{pgen} is damaged, or does not fit the {n_variants:,} variants of {pvar} and the "
            f"{n_samples:,} samples of {psam} ({_reason(error)}). Copy all three again."
        ) from None

    n_read = 0
    batch_rows = genotypes.batch_rows(n_samples)
    for columns in _pvar_batches(pvar):
        for start in range(0, len(columns[0]), batch_rows):
            *site_columns, verdicts = (column[start : start + batch_rows] for column in columns)
            tally = Tally()
            kept = tally.choose_by_filter(verdicts, keep_filtered)
            if len(kept) < len(verdicts):
                site_columns = [[column[i] for i in kept] for column in site_columns]
            piece = Piece(None, tally)
            if kept:
                indices = n_read + np.array(kept, np.uint32)
                piece = _read_sites(reader, indices, site_columns, tally).piece(tally)
            n_read += len(verdicts)
            yield piece, n_read / n_variants


def _allele_counts(pvar: Path, file_limits: limits.Limits) -> Iterator[int]:
    """Yield each variant's number of alleles, with its REF."""
    for _, _, _, alts, _, _ in _pvar_batches(pvar, file_limits):
        for alt in alts:
            yield 2 + alt.count(",")


def _read_sites(reader: Any, indices: np.ndarray, columns: list, tally: Tally) -> Sites:
    """Return the sites at some indices of the file, given their _PVAR_COLUMNS."""
    chromosomes, positions, ids, alts, refs = columns
    n_samples = reader.get_raw_sample_ct()
    copies = np.empty((len(ids), n_samples), np.int8)
    reader.read_list(indices, copies)

    # Look for dosages where calls are absent. PLINK 2 has none for a site with several ALTs.
    is_absent = codes.is_missing(copies)
    rows = [row for row in np.flatnonzero(is_absent.any(axis=1)).tolist() if "," not in alts[row]]
    if rows:
        stored = np.empty((len(rows), n_samples), np.float32)
        reader.read_dosages_list(indices[rows], stored)
        has_none = stored < 0
        if np.count_nonzero(has_none) < np.count_nonzero(is_absent[rows]):
            stored[has_none] = np.nan
            copies[rows], tally.agreement = dosages.fill_copies(copies[rows], stored)

    sites = Sites(chromosomes, positions, ids, alts, refs, copies, {})
    for row in sites_with_choice(alts):
        alleles = np.empty(2 * n_samples, np.int32)
        reader.read_alleles(indices[row], alleles)
        sites.set_pairs(row, alleles.reshape(-1, 2))
    return sites


def _reason(error: RuntimeError) -> str:
    """Return pgenlib's message as a phrase of one line."""
    message = error.args[0]
    text = message.decode(errors="replace") if isinstance(message, bytes) else str(error)
    return " ".join(text.split()).removeprefix("Error: ").rstrip(".")
