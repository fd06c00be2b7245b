"""The variants of a BGEN file, as the library `bgen` reads them. This runs in a process of its own.

BGEN does not say which allele is the reference. The first is counted, as regenie does and as PLINK
writes it, so a site's alleles are listed backwards here, with the last in the place of REF.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import bgen_blocks, dosages, genotypes
from hpcgen.io.sites import NOT_ALLELES, Piece, Sites, Tally

_CALLS_AT_ONCE = 2**17  # whose dosages are rounded together, while they are still in the cache
_NO_ID = ("", ".", "NA", "---")
# Times the three probabilities of BGEN 1.1, these give the first allele's dosage, and their total.
_DOSAGE_AND_TOTAL = np.array([[2, 1, 0], [1, 1, 1]], np.float32)
_OLD_UNIT = np.float32(1 / 32768)  # of those probabilities


def read(path: Path) -> Iterator[Any]:
    """Yield the number of samples and their names, which may be None, and then the pieces.

    Each piece comes with the fraction of the file that it completes.
    """
    from bgen import BgenReader

    size = path.stat().st_size
    with path.open("rb") as file:
        # Under this name the library finds no index, and so touches nothing beside the file.
        reader = BgenReader(f"/dev/fd/{file.fileno()}", delay_parsing=True)
        header = reader.header
        genotypes.check_size(path, 1, header.nsamples)
        yield header.nsamples, reader.samples if header.has_sample_ids else None

        zlib_file = file.fileno() if header.compression == "zlib" else None
        n_read = 0
        while True:
            block = _Block(path, n_read, header.nsamples, header.layout, zlib_file)
            if not block.read(reader):
                return
            n_read += len(block.names)
            yield block.piece(), block.end / size


class _Block:
    """The variants of one batch, of which n_before precede it in the file.

    zlib_file is the descriptor of the open file, if that is compressed with zlib.
    """

    def __init__(
        self, path: Path, n_before: int, n_samples: int, layout: int, zlib_file: int | None
    ) -> None:
        self._path = path
        self._zlib_file = zlib_file
        self._n_before = n_before
        self._n_samples = n_samples
        self._has_ploidy = layout > 1
        self._copies = np.empty((genotypes.batch_rows(n_samples), n_samples), np.int8)
        self._pairs: dict[int, np.ndarray] = {}
        self._tally = Tally()
        self.names: list[tuple] = []  # each variant's chromosome, position, ID, ALT and REF
        self.end = 0  # the offset in the file after the last variant

    def read(self, variants: Iterator[Any]) -> bool:
        """Read variants until the block is full, and return whether there were any."""
        shape = max(1, _CALLS_AT_ONCE // self._n_samples), self._n_samples
        first_dosages = np.empty(shape, np.float32)
        ploidies = np.full(shape, 2, np.uint8)
        for start in range(0, len(self._copies), len(first_dosages)):
            n_wanted = min(len(first_dosages), len(self._copies) - start)
            for row, variant in enumerate(itertools.islice(variants, n_wanted)):
                self._read_variant(variant, first_dosages[row], ploidies[row])
            n_rows = len(self.names) - start
            if n_rows:
                self._round(start, first_dosages[:n_rows], ploidies[:n_rows])
            if n_rows < n_wanted:
                break
        return bool(self.names)

    def piece(self) -> Piece:
        """Return the variants that were read."""
        chromosomes, positions, ids, alts, refs = zip(*self.names, strict=True)
        copies = self._copies[: len(ids)]
        return Sites(chromosomes, positions, ids, alts, refs, copies, self._pairs).piece(
            self._tally
        )

    def _read_variant(self, variant: Any, first_dosages: np.ndarray, ploidies: np.ndarray) -> None:
        """Note a variant's names, and fill in its samples' ploidies and first allele's dosages."""
        index = len(self.names)
        alleles = variant.alleles
        name = variant.rsid
        if name in _NO_ID:
            name = "." if variant.varid in _NO_ID else variant.varid
        alts = ",".join(reversed(alleles[:-1])) or "."
        self.names.append((variant.chrom or "0", variant.pos, name, alts, alleles[-1]))
        self.end = variant.next_variant_offset

        if self._has_ploidy:
            ploidies[:] = variant.ploidy
        data = self._checked_data(variant)
        if len(alleles) != 2 or not NOT_ALLELES.isdisjoint(alleles):
            self._refuse_polyploids(index, ploidies[None])
            self._pairs[index] = self._nearest_pairs(variant, len(alleles), ploidies)
            first_dosages[:] = np.nan
        elif self._has_ploidy:
            try:
                np.subtract(ploidies, variant.alt_dosage, out=first_dosages)
            except ValueError:
                self._refuse_polyploids(index, ploidies[None])
                raise
        else:  # these probabilities need not add up to 1, as the library's dosage assumes
            if data is None:
                probabilities = variant.probabilities
            else:  # which need not be inflated again
                probabilities = np.frombuffer(data, "<u2").reshape(-1, 3) * _OLD_UNIT
            weighted, totals = _DOSAGE_AND_TOTAL @ probabilities.T
            totals[totals < dosages.LEAST_TOTAL] = np.nan
            np.divide(weighted, totals, out=first_dosages)

    def _checked_data(self, variant: Any) -> bytes | None:
        """Return the last variant's inflated block, or None without zlib. Raise if damaged."""
        if self._zlib_file is None:
            return None
        data = bgen_blocks.inflated(self._zlib_file, variant)
        if data is None:
            raise InputError(
                f"{self._path}, variant {self._n_before + len(self.names):,} ({self.names[-1][2]}) "
                "is damaged: its calls do not match their checksum. Copy the file again."
            )
        return data

    def _round(self, start: int, first_dosages: np.ndarray, ploidies: np.ndarray) -> None:
        """Store the nearest genotypes of the variants from the index `start` on."""
        if (ploidies != 2).any():
            self._refuse_polyploids(start, ploidies)
            first_dosages *= np.array([np.nan, 2, 1], np.float32)[ploidies]
        copies, agreement = dosages.nearest_copies(first_dosages)
        self._copies[start : start + len(copies)] = copies
        self._tally.agreement += agreement

    def _nearest_pairs(self, variant: Any, n_alleles: int, ploidies: np.ndarray) -> np.ndarray:
        """Return the nearest genotypes as (samples, 2) alleles, numbered from the last."""
        pairs = np.full((self._n_samples, 2), -1, np.int32)
        if n_alleles == 1 or not ploidies.any():
            return pairs
        probabilities = variant.probabilities
        if variant.is_phased:
            by_haplotype = probabilities.reshape(self._n_samples, -1, n_alleles)
            last = by_haplotype[np.arange(self._n_samples), np.maximum(ploidies, 1) - 1]
            alt_dosages = (by_haplotype[:, 0] + last).T[1:]
        else:
            alt_dosages = dosages.from_probabilities(probabilities.T, n_alleles)
        pairs, agreement = dosages.fill_pairs(pairs, alt_dosages)
        self._tally.agreement += agreement
        return np.where(pairs < 0, -1, n_alleles - 1 - pairs)

    def _refuse_polyploids(self, start: int, ploidies: np.ndarray) -> None:
        """Raise if a sample has over two alleles in the variants from the index `start` on."""
        is_polyploid = (ploidies > 2).any(axis=1)
        if is_polyploid.any():
            index = start + int(is_polyploid.argmax())
            raise InputError(
                f"{self._path}, variant {self._n_before + index + 1:,} ({self.names[index][2]}) "
                "has a call with over two alleles. Polyploids are not supported."
            )
