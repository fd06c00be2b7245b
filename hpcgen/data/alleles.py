"""Aligns the counted alleles of a study with those that a list of earlier findings gives."""

import logging
from collections import Counter

import numpy as np

from hpcgen.data.dataset import VariantLabels
from hpcgen.io.text import TextSource, quoted
from hpcgen.units import counted

log = logging.getLogger(__name__)

_OTHER_STRAND = {"A": "T", "C": "G", "G": "C", "T": "A"}

Alleles = tuple[str, str]  # the counted one, and the other


def align(labels: VariantLabels, listed: dict[int, Alleles], listing: TextSource) -> list[int]:
    """Make the labels count the alleles that a list counts, which it gives by variant's index.

    Return the indices of the variants whose alleles do not match.
    """
    variants = labels.file_variants
    n_found = Counter[str]()
    unmatched = []
    is_swapped = np.zeros(len(labels), bool)
    for index, (a1, a2) in listed.items():
        number = labels.numbers[index]
        theirs = a1.upper(), a2.upper()
        ours = variants.a1[number].upper(), variants.a2[number].upper()
        on_other_strand = tuple(_OTHER_STRAND.get(allele) for allele in ours)
        n_found["ambiguous"] += on_other_strand == ours[::-1]
        if theirs in (ours, ours[::-1]):
            is_swapped[index] = theirs != ours
        elif theirs in (on_other_strand, on_other_strand[::-1]):
            is_swapped[index] = theirs != on_other_strand
            n_found["on the other strand"] += 1
        else:
            unmatched.append(index)
    labels.is_swapped = is_swapped

    if is_swapped.any():
        swapped = counted(int(is_swapped.sum()), "variant")
        log.info("A1 and A2 are swapped for %s, so that BETA is as in %s.", swapped, listing)
    if n_flipped := n_found["on the other strand"]:
        log.info("%s has %s on the other strand.", listing, counted(n_flipped, "variant"))
        if n_found["ambiguous"]:
            log.warning(
                f"{listing} has some variants on the other strand, which cannot be told for the "
                f"{n_found['ambiguous']:,} that are A/T or C/G. Check their FREQ against the "
                "list's before you compare the sign of BETA."
            )
    if unmatched:
        example = variants.id[labels.numbers[unmatched[0]]]
        log.warning(
            f"{listing} has other alleles for {counted(len(unmatched), 'variant')}, such as "
            f"{quoted(example)}. The sign of their BETA cannot be compared with the list's."
        )
    return unmatched
