"""What makes no sense for inbred lines: the filter --hwe, and whatever needs heterozygotes.

Every function takes counts (variants, 3) of the samples with 0, 1 and 2 copies of an allele.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.methods import frequencies

# Shares of the heterozygotes that random mating would give. Each generation of selfing halves them.
_PARTLY_INBRED = 0.6
_INBRED = 0.1

_RAREST_ALLELE = 0.05  # of a variant that can show a lack of heterozygotes
_FEWEST_VARIANTS = 5  # that show the samples to be inbred, and not the variants to be faulty
_ENOUGH_HETEROZYGOTES = 10  # at a typical variant, to estimate dominance however large the study


def check_hardy_weinberg(counts: np.ndarray, fails: np.ndarray, path: Path) -> None:
    """Refuse --hwe on inbred lines. fails says for each variant whether it would be dropped."""
    common = counts[frequencies.minor_frequency(counts) >= _RAREST_ALLELE]
    if len(common) < _FEWEST_VARIANTS or not fails.any():
        return
    share = float(np.median(common[:, 1] / _expected_heterozygotes(common)))
    if share < _PARTLY_INBRED:
        raise InputError(
            f"The samples of {path} are inbred: a typical variant has {share:.0%} of the "
            f"heterozygotes that random mating gives, so --hwe would drop {fails.sum():,} of "
            f"{len(fails):,} variants. Leave out --hwe."
        )


def require_heterozygotes(counts: np.ndarray, path: Path, needing: str, cure: str) -> None:
    """Refuse inbred lines that have no or nearly no heterozygous calls.

    `needing` begins the message, and names the option or model that needs heterozygotes.
    """
    n_heterozygous = int(counts[:, 1].sum())
    is_inbred = n_heterozygous < _INBRED * _expected_heterozygotes(counts).sum()
    if is_inbred and np.median(counts[:, 1]) < _ENOUGH_HETEROZYGOTES:
        how_many = f"only {n_heterozygous / counts.sum():.2%} of the" if n_heterozygous else "no"
        raise InputError(
            f"{needing} needs heterozygotes, but the samples of {path} are inbred lines: "
            f"{how_many} calls are heterozygous. {cure}"
        )


def check_kinds(counts: np.ndarray, path: Path, kinds: Sequence[str]) -> None:
    """Refuse a kinship of dominance on lines with no or nearly no heterozygous calls."""
    with_dominance = [kind for kind in kinds if "d" in kind]
    if with_dominance:
        additive = [kind for kind in kinds if "d" not in kind] or ["a"]
        cure = f"Give --kinds {','.join(additive)}."
        require_heterozygotes(counts, path, f"The kind {with_dominance[0]}", cure)


def _expected_heterozygotes(counts: np.ndarray) -> np.ndarray:
    """Return each variant's number of heterozygotes under random mating."""
    frequency = frequencies.minor_frequency(counts)
    return 2 * frequency * (1 - frequency) * counts.sum(axis=1)
