"""Calls that are written as nucleotides, so that each marker has alleles of its own."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from hpcgen.io.codes import MISSING
from hpcgen.io.markers.codings import Coding, Value
from hpcgen.io.markers.symbols import Vocabulary, alleles_in, is_no_call
from hpcgen.kernels.markers import KindsOfCall

# A key of Batch.notes.
THIRD_ALLELE = "with over two alleles: the two commonest are used, and other calls are missing"

_NO_ALLELE = "0"  # as PLINK names one that does not occur
_IUPAC = {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC"}
_ALLELE = re.compile(r"[ACGT]+|[-+ID]|INS|DEL")
_UNKNOWN_ALLELES = frozenset("N?.0")
_PARTLY_KNOWN = frozenset("BV")  # IUPAC's codes for three bases, but for D and H, which are in use
# A dash is also a missing call, and D is also IUPAC's "not C". Either is a deletion only at a
# marker whose alleles are said to include it, or that has the insertion that goes with it.
_INSERTION_OF = {"-": "+", "D": "I"}


def _alleles(value: Value) -> tuple[str, ...] | None:
    """Return a call's two alleles, () if it is missing, or None if it is not of nucleotides."""
    if isinstance(value, float):
        return ("+", "-") if value == 0 else None  # as TASSEL writes that heterozygote
    word = value.upper()
    alleles = alleles_in(_IUPAC.get(word, word))
    if alleles == ("-", "-"):
        return alleles
    if is_no_call(word) or word in _PARTLY_KNOWN:
        return ()
    is_mixed_case = value not in (word, value.lower())  # as Aa is, whose alleles differ
    if not alleles or is_mixed_case:
        return None
    known = [allele for allele in alleles if allele not in _UNKNOWN_ALLELES]
    if not all(map(_ALLELE.fullmatch, known)):
        return None
    return alleles if len(known) == 2 else ()


class Nucleotides(Coding):
    """Pairs such as AG, A/G and A:G, or single letters with IUPAC's codes for heterozygotes."""

    name = "nucleotides"

    def copies(self, value: Value) -> int | None:
        """Return 0 for any call, since its copies depend on its marker; see decode()."""
        alleles = _alleles(value)
        if alleles is None:
            return None
        return 0 if alleles and isinstance(value, str) and not is_no_call(value) else MISSING

    def is_shown_by(self, values: Collection[Value]) -> bool:
        words = (value for value in values if isinstance(value, str))
        return any(set(_alleles(word) or ()).intersection("GT+I") for word in words)

    def describe(self) -> str:
        return "nucleotides, counting each marker's minor allele"


class Decoded(NamedTuple):
    copies: np.ndarray  # int8 (markers, samples)
    counted: np.ndarray  # each marker's minor allele
    other: np.ndarray
    n_with_third_allele: int


def decode(symbols: np.ndarray, vocabulary: Vocabulary, declared: list[str] | None) -> Decoded:
    """Return the copies of each marker's minor allele. Of two as common, the first by name counts.

    symbols has the shape (markers, samples). declared has each marker's alleles, as in A/G.
    """
    # Number the kinds of call that occur, and count each marker's calls of each kind.
    kinds = KindsOfCall(symbols)
    n_calls = kinds.counts()

    # The copies of each allele in each kind of call. Two columns of zeros are for absent alleles.
    values = [vocabulary.value(symbol) for symbol in kinds.symbols.tolist()]
    pairs = [_alleles(value) or () for value in values]
    names = [*sorted({allele for pair in pairs for allele in pair}), _NO_ALLELE, _NO_ALLELE]
    content = np.array([[pair.count(name) for name in names] for pair in pairs])

    def has(allele: str) -> np.ndarray:
        """Return whether each marker is said to have an allele, or has a call that spells it."""
        is_spelled = (content[:, names.index(allele)] > 0) & ~is_zero if allele in names else []
        found = n_calls[:, is_spelled].sum(axis=1) > 0
        return found | _is_declared(allele, declared)

    is_zero = np.array([value == 0 for value in values])
    is_call = np.ones(n_calls.shape, bool)
    for deletion, insertion in _INSERTION_OF.items():
        if deletion in names:
            is_indel = has(insertion) | _is_declared(deletion, declared)
            is_call[np.ix_(~is_indel, content[:, names.index(deletion)] > 0)] = False
    if is_zero.any():  # 0 is a heterozygote only beside +, and otherwise a missing call
        is_call[np.ix_(~has("+"), is_zero)] = False

    # Take the two commonest alleles. Among equals the last by name comes first, as the major.
    n_copies = (n_calls * is_call) @ content
    order = np.argsort(n_copies, axis=1, kind="stable")
    major, minor = order[:, -1], order[:, -2]
    is_call &= content.T[major] + content.T[minor] == 2
    copies_by_kind = np.where(is_call, content.T[minor], MISSING)

    n_alleles = np.count_nonzero(n_copies, axis=1)
    alleles = np.array(names, object)
    return Decoded(
        kinds.translated(copies_by_kind),
        counted=np.where(n_alleles > 1, alleles[minor], _NO_ALLELE),
        other=np.where(n_alleles > 0, alleles[major], _NO_ALLELE),
        n_with_third_allele=int(np.count_nonzero(n_alleles > 2)),
    )


def _is_declared(allele: str, declared: list[str] | None) -> np.ndarray:
    """Return whether each cell such as A/- lists an allele. A dash alone lists none."""
    return np.array([len(cell) > 1 and allele in cell.upper() for cell in declared or [""]])
