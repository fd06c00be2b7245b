"""What a sample's depth, dosages and probabilities add to its GT, in a VCF and a BCF alike."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import codes, dosages
from hpcgen.io.sites import Piece, Sites, Tally

# A call's dosage is taken from the first of these that has one. HDS and GP also show its ploidy.
DOSAGE_KEYS = ("HDS", "GP", "DS")

_ROUNDING = 0.011  # by which written numbers may be off
_MISSING_DOSAGES = (-1, -9)


class Fields(Protocol):
    """The samples' fields in a block of records. Records are known by their index in it."""

    @property
    def formats(self) -> Sequence[str]:
        """Each record's FORMAT, such as GT:DP."""

    def place(self, record: int) -> str:
        """Return the file and the line or record, for a message."""

    def has_no_reads(self, records: list[int]) -> np.ndarray:
        """Return whether each sample's DP is 0, or failing a DP, all of its AD."""

    def has_one_allele(self, records: list[int]) -> np.ndarray:
        """Return whether each sample's GT is a single allele or a single dot."""

    def numbers(self, key: str, records: list[int], wanted: np.ndarray, most: int) -> np.ndarray:
        """Return a field's first values for the calls where wanted, (records, samples), is true.

        They are float32 (most, calls), and padded with NaN. Text that is no number is infinite.
        """


class _Dosages(NamedTuple):
    """The dosages of the calls of a block that may need them."""

    plain_records: list[int]  # that have one real ALT
    plain: np.ndarray  # (plain_records, samples)
    by_record: dict[int, np.ndarray]  # (ALTs, samples), for each of the others


def interpret(sites: Sites, fields: Fields, tally: Tally) -> Piece:
    """Return a block's variants, given its calls as GT has them. tally has its FILTERs so far."""
    callable_records = _records_with(fields, ("GT", *DOSAGE_KEYS))
    tally.n_sites_without_calls = len(fields.formats) - len(callable_records)
    is_unread = _unread_reference_calls(sites, fields, tally)
    found = _find_dosages(sites, fields, is_unread, tally)

    # Only the whole file shows whether a 0/0 without reads is a call, so prepare for both.
    without_unread = None
    if is_unread is not None:
        copies = np.where(is_unread, np.int8(codes.MISSING), sites.copies)
        pairs = {i: np.where(is_unread[i, :, None], -1, given) for i, given in sites.pairs.items()}
        fewer = dataclasses.replace(sites, copies=copies, pairs=pairs)
        without_unread = _filled(fewer, found, dataclasses.replace(tally))
    return _filled(sites, found, tally)._replace(without_unread=without_unread)


def _records_with(fields: Fields, keys: tuple[str, ...]) -> list[int]:
    """Return the records whose FORMAT has any of some keys."""
    formats = set(fields.formats)
    fitting = {format for format in formats if not set(keys).isdisjoint(format.split(":"))}
    if not fitting:
        return []
    if fitting == formats:
        return list(range(len(fields.formats)))
    return [record for record, format in enumerate(fields.formats) if format in fitting]


def _unread_reference_calls(sites: Sites, fields: Fields, tally: Tally) -> np.ndarray | None:
    """Return which calls are 0/0 with a depth of 0, or None if none is. Count them in tally."""
    records = _records_with(fields, ("DP", "AD"))
    if not records:
        return None
    copies = sites.copies[records]
    has_no_reads = fields.has_no_reads(records)
    is_reference = copies == 0
    is_other = ~is_reference & ~codes.is_missing(copies)
    tally.n_reference = int(np.count_nonzero(is_reference))
    tally.n_reference_unread = int(np.count_nonzero(is_reference & has_no_reads))
    tally.n_other = int(np.count_nonzero(is_other))
    tally.n_other_unread = int(np.count_nonzero(is_other & has_no_reads))
    if not tally.n_reference_unread:
        return None
    is_unread = np.zeros(sites.copies.shape, bool)
    is_unread[records] = is_reference & has_no_reads
    return is_unread


def _filled(sites: Sites, found: _Dosages | None, tally: Tally) -> Piece:
    """Return the sites as a piece, with their absent calls taken from the dosages."""
    if found:
        records = found.plain_records
        sites.copies[records], tally.agreement = dosages.fill_copies(
            sites.copies[records], found.plain
        )
        for record, alt_dosages in found.by_record.items():
            pairs, agreement = dosages.fill_pairs(sites.pairs[record], alt_dosages)
            sites.set_pairs(record, pairs)
            tally.agreement += agreement
    return sites.piece(tally)


def _find_dosages(
    sites: Sites, fields: Fields, is_unread: np.ndarray | None, tally: Tally
) -> _Dosages | None:
    """Return the dosages of the absent and the unread calls, or None if no record has both."""
    records = _records_with(fields, DOSAGE_KEYS)
    if not records:
        return None
    is_wanted = codes.is_missing(sites.copies)
    if is_unread is not None:
        is_wanted |= is_unread
    has_wanted = np.asarray(is_wanted.any(axis=1))
    records = [record for record in records if has_wanted[record]]
    if not records:
        return None

    def read(some: list[int], n_alleles: int) -> np.ndarray:
        """Return (ALTs, records, samples) for some records that have so many alleles."""
        wanted = is_wanted[some]
        alt_dosages = np.full((n_alleles - 1, *wanted.shape), np.nan, np.float32)
        found = _read_dosages(sites, fields, some, wanted, n_alleles, tally)
        for of_one_alt, values in zip(alt_dosages, found, strict=True):
            of_one_alt[wanted] = values
        return alt_dosages

    plain = [record for record in records if record not in sites.pairs]
    others = [record for record in records if record in sites.pairs]
    by_record = {record: read([record], len(sites.alleles(record)))[:, 0] for record in others}
    return _Dosages(plain, read(plain, 2)[0], by_record)


def _read_dosages(
    sites: Sites,
    fields: Fields,
    records: list[int],
    wanted: np.ndarray,
    n_alleles: int,
    tally: Tally,
) -> np.ndarray:
    """Return the dosages, (ALTs, calls), of the wanted calls of records with so many alleles."""
    n_calls = np.count_nonzero(wanted)
    result = np.full((n_alleles - 1, n_calls), np.nan, np.float32)
    is_open = np.ones(n_calls, bool)  # no field has yet given a dosage, or said that there is none
    has_values = np.zeros(n_calls, bool)
    keys = ":".join({fields.formats[record] for record in records}).split(":")
    sizes = {"HDS": 2, "GP": dosages.n_genotypes(n_alleles), "DS": n_alleles - 1}

    for key in DOSAGE_KEYS:
        if key not in keys or not is_open.any():
            continue
        # Ask for one value too many, to see where there are more than the alleles allow.
        values = fields.numbers(key, records, wanted, sizes[key] + 1)
        has_values |= ~np.isnan(values[0])
        with np.errstate(invalid="ignore", over="ignore"):
            if key == "HDS":
                found, is_uncalled = _from_haplotypes(values, n_alleles)
            elif key == "GP":
                found, is_uncalled = _from_probabilities(values, n_alleles)
            else:
                found, is_uncalled = _from_alt_dosages(values)
                _require_diploid(np.where(is_open, found, 0), fields, records, wanted)
                is_haploid = _are_haploid(sites, fields, records)[wanted]
                found[:, is_haploid & (found.sum(axis=0) <= 1 + _ROUNDING)] *= 2
        np.copyto(result, found, where=is_open)
        is_open &= np.isnan(found[0]) & ~is_uncalled

    tally.n_unfit_dosages += int(np.count_nonzero(is_open & has_values))
    return result.clip(0, 2)


# Each of the next three returns dosages, (ALTs, calls), that are NaN where the values are of no
# use, and for each call whether its values say that its genotype is unknown.


def _from_haplotypes(values: np.ndarray, n_alleles: int) -> tuple[np.ndarray, np.ndarray]:
    """Read HDS, which has the dosage of a site's one ALT on each haplotype."""
    first, second, excess = values
    second = np.where(np.isnan(second), first, second)  # a haploid call counts as homozygous
    is_fit = (np.minimum(first, second) >= 0) & (np.maximum(first, second) <= 1 + _ROUNDING)
    found = np.where(is_fit & np.isnan(excess) & (n_alleles == 2), first + second, np.nan)
    return np.tile(found, (n_alleles - 1, 1)), np.zeros(len(found), bool)


def _from_probabilities(values: np.ndarray, n_alleles: int) -> tuple[np.ndarray, np.ndarray]:
    """Read GP, which has probabilities, or before VCF 4.3 may have them on the Phred scale."""
    lowest = np.fmin.reduce(values)
    highest = np.fmax.reduce(values)
    # Programs write equal values, either zeros or thirds, for a sample of which they know nothing.
    is_uncalled = (highest - lowest < _ROUNDING) & ~np.isnan(values[1])

    # The scales cannot be confused: Phred values of at most 1 would add up to far more than 1.
    is_phred = highest > 1 + _ROUNDING
    values[:, is_phred] = 10 ** (values[:, is_phred] / -10)
    is_fit = (lowest >= 0) & np.isfinite(highest) & (np.nansum(values, axis=0) < 1.25)
    found = dosages.from_probabilities(values, n_alleles)
    return np.where(is_fit & ~is_uncalled, found, np.nan), is_uncalled


def _from_alt_dosages(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Read DS, which has the dosage of each ALT."""
    found, excess = values[:-1], values[-1]
    is_uncalled = np.isin(found[0], _MISSING_DOSAGES)
    is_fit = np.isfinite(found).all(axis=0) & np.isnan(excess)
    return np.where(is_fit & ~is_uncalled, found, np.nan), is_uncalled


def _require_diploid(
    found: np.ndarray, fields: Fields, records: list[int], wanted: np.ndarray
) -> None:
    """Raise if some call's DS is nearer to a number of copies that no diploid has."""
    totals = found.sum(axis=0)
    wrong = np.flatnonzero((totals > 2.5) | (totals < -0.5))
    if len(wrong):
        rows, samples = np.nonzero(wanted)
        raise InputError(
            f"{fields.place(records[rows[wrong[0]]])}: sample {samples[wrong[0]] + 1:,} has no "
            f"call and a DS of {totals[wrong[0]]:g}, but a dosage lies between 0 and 2, and "
            "polyploids are not supported. If that number means a missing dosage, write a dot."
        )


def _are_haploid(sites: Sites, fields: Fields, records: list[int]) -> np.ndarray:
    """Return which samples of some records are haploid, and so have a DS from 0 to 1.

    A single dot is also written for a diploid, so it counts only beside calls of a single allele.
    """
    has_one_allele = fields.has_one_allele(records)
    is_haploid_call = has_one_allele & ~codes.is_missing(sites.copies[records])
    return has_one_allele & is_haploid_call.any(axis=1, keepdims=True)
