"""Asks about a table whose calls, once they are decoded, do not behave as genotypes do.

Every cell may be valid, and yet the table may lie the other way round, or -1 may be a missing call.
The frequencies of the first markers' calls show either.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io.codes import MISSING
from hpcgen.io.markers import samples
from hpcgen.io.markers.batches import Markers
from hpcgen.io.markers.census import Census
from hpcgen.io.markers.headings import Field
from hpcgen.io.markers.nucleotides import Nucleotides

_MOST_MARKERS = 2000  # that are looked at
_MOST_SAMPLES = 500
_FEWEST_FOR_ORIENTATION = 20  # rows, and columns
_LEAST_SHARE = 0.04  # of the calls' variance, that allele frequencies explain in a population
_TIGHT_LINKAGE = 0.6  # as a correlation of neighbouring rows, which samples seldom have
_CHANCE_MISFIT = 20  # a difference in deviance that a small table may have by chance


def checked(
    path: Path,
    markers: Iterator[Markers],
    census: Census,
    trait_ids: samples.TraitIds,
    column_names: list[str] | None,
    is_oriented: bool,
) -> Iterator[Markers]:
    """Yield the blocks of markers, and after the last, raise if they seem to have been misread.

    is_oriented says that an option or the table's format has settled which way round it lies.
    """
    pieces = []
    row_names: list[str] = []  # of the first block
    n_markers = n_samples = 0
    for labels, symbols in markers:
        if n_markers < _MOST_MARKERS:
            pieces.append(symbols[: _MOST_MARKERS - n_markers, :_MOST_SAMPLES].copy())
        row_names = row_names or labels.get(Field.NAME, [])
        n_markers += len(symbols)
        n_samples = symbols.shape[1]
        yield labels, symbols
    if not pieces or isinstance(census.coding, Nucleotides):
        return
    copies = census.copies.take(np.concatenate(pieces))

    if not is_oriented and not samples.are_in_columns(row_names, column_names or [], trait_ids):
        if n_markers != n_samples and trait_ids.has_consecutive_ids(n_markers):
            cause = f"{trait_ids.table} numbers {n_markers:,} samples, and it has so many rows"
            raise samples.in_doubt(path, cause)
        if columns_are_like_markers(copies):
            cause = "the frequency of the allele differs among its columns, and not among its rows"
            raise samples.in_doubt(path, cause)

    place = census.place_of_doubtful_minus_one()
    if place and lowest_call_is_like_missing(copies):
        raise InputError(
            f"{place}: -1 is spread over the markers as missing calls would be. If it is missing, "
            "give --codes 0,,1 for inbred lines, or --codes 0,1,2 if 1 is heterozygous. If it is a "
            "homozygote, give --codes -1,0,1."
        )


def columns_are_like_markers(copies: np.ndarray) -> bool:
    """Return whether the columns of some copies differ in their means, and the rows hardly do.

    Markers differ in allele frequency, whereas samples all carry about as many copies. In a cross
    it can be the other way round, but then the linkage of neighbouring rows shows what they are.
    """
    is_called = copies != MISSING
    if min(copies.shape) < _FEWEST_FOR_ORIENTATION or not is_called.any():
        return False
    values = np.where(is_called, copies - copies[is_called].mean(), 0)

    # Split the variance among rows, columns and the rest.
    row_means = values.mean(axis=1, keepdims=True)
    column_means = values.mean(axis=0, keepdims=True)
    residuals = values - row_means - column_means
    noise = residuals.var()
    linkage = max(0, (residuals[1:] * residuals[:-1]).mean() / (noise or 1))
    if linkage > _TIGHT_LINKAGE:
        return False

    # Linked rows count as fewer, so that the columns' means differ more by chance.
    chance_of_columns = noise / len(values) * (1 + linkage) / (1 - linkage)
    of_columns = column_means.var() - chance_of_columns
    of_rows = row_means.var() - noise / values.shape[1]
    return bool(of_columns > max(_LEAST_SHARE * values.var(), 3 * chance_of_columns, 5 * of_rows))


def lowest_call_is_like_missing(copies: np.ndarray) -> bool:
    """Return whether what is taken for no copies could be missing calls, among inbred lines.

    copies is (markers, samples), with no MISSING. Two models are fitted, each with a frequency for
    every marker. In one, the calls are genotypes, in Hardy-Weinberg proportions or with some
    inbreeding. In the other, the lowest call has the same share at every marker.
    """
    counts = np.column_stack([(copies == n).sum(axis=1) for n in range(3)])
    shares = counts / copies.shape[1]
    n_lowest, n_middle, n_highest = counts.sum(axis=0)

    p = shares[:, 2] + shares[:, 1] / 2
    heterozygous = 2 * p * (1 - p)
    heterozygous *= min(1, shares[:, 1].sum() / (heterozygous.sum() or 1))
    as_genotypes = np.column_stack([1 - p - heterozygous / 2, heterozygous, p - heterozygous / 2])

    missing = n_lowest / counts.sum()
    called = counts[:, 1:] / counts[:, 1:].sum(axis=1, keepdims=True).clip(min=1)
    as_missing = np.column_stack([np.full(len(counts), missing), (1 - missing) * called])

    occurs = counts > 0
    misfit_as_genotypes, misfit_as_missing = (
        2 * (counts[occurs] * np.log(shares[occurs] / model[occurs])).sum()
        for model in (as_genotypes, as_missing)
    )
    # Both fit where all markers have one frequency, as in a cross. The rarest call is then in
    # doubt, but not one that is as common as the other homozygote.
    if 0 < n_lowest < min(n_middle, 0.8 * n_highest):
        return bool(misfit_as_missing < 1.5 * misfit_as_genotypes)
    return bool(2 * misfit_as_missing + _CHANCE_MISFIT < misfit_as_genotypes)
