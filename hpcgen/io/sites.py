"""The sites of a VCF, a BCF, a .pgen or a BGEN file, on their way to being variants of two alleles.

A reader turns each block of its sites into a Piece, which may cross from another process.
io/conclusions.py then judges the file as a whole by the pieces' tallies.
"""

import functools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import NamedTuple

import numpy as np

from hpcgen.io import codes
from hpcgen.io.dosages import Agreement
from hpcgen.io.genotypes import Batch, Variants

# These stand for a deletion that spans the site, or for any allele that was not seen.
NOT_ALLELES = frozenset({"*", "<NON_REF>", "<*>", "<X>"})

# Keys of Batch.notes, which are worded to follow a number of variants in the log.
NO_CALLS = "with neither GT nor dosages, so all their calls are missing"
SEVERAL_ALLELES = "with over two alleles: the two commonest are used, and other calls are missing"
CALLS_OF_NO_ALLELE = "with calls of * or <NON_REF>, which are not alleles: those calls are missing"

# A FILTER that is made of these words alone is no failure. Imputation servers write the last few.
_HARMLESS_WORDS = frozenset(
    ". 0 NA OK PASS PASSED GENOTYPED TYPED IMPUTED IMP PHASED AND ONLY".split()
)
_MOST_FAILURE_NAMES = 100  # that a tally remembers, since a file may have a new one in every line


@functools.lru_cache(maxsize=1024)
def is_failure(verdict: str) -> bool:
    """Return whether a site's FILTER names a failure, unlike PASS or PASS;GENOTYPED_ONLY."""
    return not _HARMLESS_WORDS.issuperset(re.findall(r"[^;,_ +-]+", verdict.upper()))


def needs_choice(alt: str) -> bool:
    """Return whether a site's ALT is anything but one real allele."""
    return "," in alt or alt in NOT_ALLELES


def sites_with_choice(alts: Sequence[str]) -> list[int]:
    """Return the indices of the ALTs that need a choice of alleles."""
    found = set(filter(needs_choice, set(alts)))
    return [site for site, alt in enumerate(alts) if alt in found] if found else []


@dataclass
class Tally:
    """What was seen in some sites of a file. Calls are counted only at the sites that are used."""

    n_sites: int = 0  # that are used
    n_sites_without_calls: int = 0
    failures: Counter[str] = field(default_factory=Counter)  # sites, by their FILTER
    n_failed: int = 0
    agreement: Agreement = field(default_factory=Agreement)
    n_unfit_dosages: int = 0  # absent calls whose DS, GP or HDS could not be used

    n_blocks_with_reference: int = 0  # that have a call of 0/0
    n_missing: int = 0  # calls, in the other blocks

    # The calls of records that give depths: 0/0 and the others, and how many of each are "unread",
    # which means that their depth is 0.
    n_reference: int = 0
    n_reference_unread: int = 0
    n_other: int = 0
    n_other_unread: int = 0

    def add(self, other: "Tally") -> None:
        """Add the counts of further sites."""
        for count in fields(self):
            setattr(self, count.name, getattr(self, count.name) + getattr(other, count.name))
        self.failures = Counter(dict(self.failures.most_common(_MOST_FAILURE_NAMES)))

    def choose_by_filter(self, verdicts: Sequence[str], keep_filtered: bool) -> Sequence[int]:
        """Count the failures among some sites' FILTERs, and return the indices of those to use."""
        failures = {name: n for name, n in Counter(verdicts).items() if is_failure(name)}
        self.failures.update(failures)
        self.n_failed += sum(failures.values())
        if keep_filtered or not failures:
            return range(len(verdicts))
        return [i for i, verdict in enumerate(verdicts) if verdict not in failures]


class Piece(NamedTuple):
    """What a reader has made of a block of sites."""

    batch: Batch | None  # None if every site was left out
    tally: Tally
    # If some calls of 0/0 have no reads: the same sites, with those calls taken as absent.
    without_unread: "Piece | None" = None


@dataclass
class Sites:
    """Consecutive sites with all their alleles, and the samples' calls."""

    chromosomes: Sequence[str]
    positions: Sequence[int] | np.ndarray
    ids: Sequence[str]
    alts: Sequence[str]  # each site's are joined by commas
    refs: Sequence[str]
    copies: np.ndarray  # int8 (sites, samples): of any ALT, or missing as in io/codes.py
    # By its index, the calls of each site that needs a choice of alleles. They are (samples, 2)
    # numbers of alleles, of which 0 is REF. A call with a negative number is missing.
    pairs: dict[int, np.ndarray]

    def alleles(self, site: int) -> list[str]:
        """Return a site's REF and its ALTs."""
        return [self.refs[site], *self.alts[site].split(",")]

    def set_pairs(self, site: int, pairs: np.ndarray) -> None:
        """Store the calls of a site that needs a choice of alleles, and keep `copies` in step."""
        self.pairs[site] = pairs
        first, second = pairs.T
        n_alts = np.minimum(first, 1) + np.minimum(second, 1)
        self.copies[site] = np.where(np.minimum(first, second) < 0, codes.MISSING, n_alts)

    def piece(self, tally: Tally) -> Piece:
        """Return the sites as variants of two alleles, and add to tally. This alters `copies`."""
        tally.n_sites = len(self.ids)
        if (self.copies == 0).any():
            tally.n_blocks_with_reference = 1
        else:
            tally.n_missing = int(np.count_nonzero(codes.is_missing(self.copies)))

        notes = Counter({NO_CALLS: tally.n_sites_without_calls})
        counted = list(self.alts)
        others = list(self.refs)
        for site, pairs in self.pairs.items():
            alleles = self.alleles(site)
            counted[site], others[site], self.copies[site] = _commonest_two(alleles, pairs, notes)
        variants = Variants.named(self.chromosomes, self.positions, self.ids, counted, others)
        return Piece(Batch(variants, codes.encode(self.copies), notes), tally)


def _commonest_two(
    alleles: list[str], pairs: np.ndarray, notes: Counter[str]
) -> tuple[str, str, np.ndarray]:
    """Return a site's two commonest real alleles as A1 and A2, and each sample's copies of A1.

    A2 is the one that is listed first, and the earlier allele also wins a tie. A site with a single
    real allele gets "." for A1. A call with any other allele is missing.
    """
    first, second = pairs.T
    is_complete = np.minimum(first, second) >= 0
    counts = np.bincount(pairs[is_complete].ravel(), minlength=len(alleles))
    real = [number for number, allele in enumerate(alleles) if allele not in NOT_ALLELES]
    notes[SEVERAL_ALLELES] += int(len(real) > 2)
    notes[CALLS_OF_NO_ALLELE] += int(counts[real].sum() < counts.sum())

    chosen = sorted(sorted(real, key=lambda number: -counts[number])[:2])
    # Give each allele its share of a call's copies, so that any but the chosen makes the sum large.
    shares = np.full(len(alleles), codes.MISSING, np.int8)
    shares[chosen] = range(len(chosen))
    copies = shares.take(first, mode="clip") + shares.take(second, mode="clip")
    other, counted, *_ = *(alleles[number] for number in chosen), ".", "."
    return counted, other, np.where(is_complete & (copies <= 2), copies, codes.MISSING)
