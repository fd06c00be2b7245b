"""Chooses the solver of a mixed model, and the variants of a kinship that is never formed."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hpcgen.data.dataset import Dataset
from hpcgen.data.genome import Genome
from hpcgen.errors import InputError, UsageError
from hpcgen.methods.cohorts import thinning
from hpcgen.methods.cohorts.markers import WEIGHTINGS, Markers
from hpcgen.run.context import RunContext
from hpcgen.units import counted

log = logging.getLogger(__name__)

MOST_DENSE_SAMPLES = 5000  # that --solver auto fits exactly, although the other solver could
FEWEST_VARIANTS = 100  # of a kinship

# The dense fits of all pairs take time as the square of the calls, and an hour or more at so many.
_MOST_DENSE_CALLS = 10**8
_FEW_SAMPLES = 1000  # up to which the iterative solver's tests are hardly faster


def is_large(n_samples: int, n_variants: int, searches_pairs: bool) -> bool:
    """Return whether --solver auto prefers the iterative solver. The variants are the genome's."""
    if searches_pairs and n_samples > _FEW_SAMPLES and n_samples * n_variants > _MOST_DENSE_CALLS:
        return True
    return n_samples > MOST_DENSE_SAMPLES


def obstacle_to_iterating(estimator: str, kinds: Sequence[str]) -> str | None:
    """Return a sentence on why a computed kinship needs the dense solver, if it does."""
    if tuple(kinds) != ("a",):
        return "The iterative solver has the additive kinship alone: leave out --kinds."
    if estimator not in WEIGHTINGS:
        return f"The iterative solver needs an --estimator among {', '.join(WEIGHTINGS)}."
    return None


def require_iterable(estimator: str, kinds: Sequence[str]) -> None:
    """Refuse --solver iterative for a kinship that needs the dense solver."""
    if obstacle := obstacle_to_iterating(estimator, kinds):
        raise UsageError(f"{obstacle} Or use --solver dense.")


def fewest_in_a_kinship(genome: Genome, leaves_one_out: bool) -> int:
    """Return the number of variants in the smallest kinship that a run needs."""
    sizes = np.bincount(genome.chromosomes[genome.is_autosomal], minlength=1)
    return int(sizes.sum() - (sizes.max() if leaves_one_out else 0))


def too_few_variants(n_variants: int, cure: str) -> InputError:
    return InputError(
        f"A kinship of {counted(n_variants, 'autosomal variant')} cannot tell who is related: it "
        f"needs at least {FEWEST_VARIANTS}, and thousands are better. Give the whole genome's "
        f"genotypes, with looser filters; or {cure}."
    )


def markers_of(genome: Genome, chosen: np.ndarray, n_samples: int, estimator: str) -> Markers:
    """Return the variants that a mask or some indices choose."""
    arrays = genome.numbers[chosen], genome.counts[chosen], genome.chromosomes[chosen]
    return Markers(*arrays, n_samples, estimator)


def thinned_markers(
    context: RunContext, dataset: Dataset, genome: Genome | None, estimator: str
) -> Markers:
    """All ranks: return the autosomal variants, or a subset if there are far more than enough.

    Only the root has the genome.
    """
    comm = context.comm

    def choose() -> tuple[Markers, int]:
        assert genome
        chosen = autosomal = np.flatnonzero(genome.is_autosomal)
        if len(autosomal) > thinning.MOST_VARIANTS:
            chosen = autosomal[thinning.candidates(genome.counts[autosomal], thinning.THINNED)]
        return markers_of(genome, chosen, dataset.n_samples, estimator), len(autosomal)

    markers, n_autosomal = comm.from_root(choose)
    if len(markers) == n_autosomal:
        return markers

    some_samples = thinning.evenly_spaced(dataset.samples, thinning.MOST_SAMPLES)
    read = replace(dataset, samples=some_samples).copies_in_file

    def prune(starts: Sequence[int]) -> list[np.ndarray]:
        runs = (markers.numbers[start : start + thinning.RUN] for start in starts)
        return [thinning.is_unlinked(read(run)) for run in context.until_stopped(runs)]

    by_rank = comm.allgather(comm.share_out(range(0, len(markers), thinning.RUN), prune))
    markers = markers.take(np.concatenate([mask for masks in by_rank for mask in masks]))
    log.info(
        f"The kinship is of an even subset with little linkage: {len(markers):,} of "
        f"{n_autosomal:,} variants."
    )
    return markers
