"""Principal components: the leading eigenvectors of the kinship of standardised variants."""

import itertools
from typing import NamedTuple

import numpy as np

from hpcgen.jobs import Journal
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.packed import padded
from hpcgen.methods.cohorts.kinship import Kinship
from hpcgen.methods.cohorts.lanczos import Lanczos, NotConverging

ESTIMATOR = "gcta-meanimpute"  # which standardises as PLINK 2 does
# A component is not well defined if another eigenvalue is within this share of its own.
LEAST_GAP = 0.01

_ANGLE = 0.003  # a residual over a gap, which bounds the sine of a component's error
_BLURRED_RESIDUAL = 0.005  # of its eigenvalue, for a component that is not defined
_NO_VARIANCE = 1e-5  # an eigenvalue below this share of the first is mere rounding
_MOST_RESTARTS = 50


class Components(NamedTuple):
    """The leading principal components. Every field is an array, so that it can be stored."""

    vectors: np.ndarray  # (components, samples), each of unit length
    values: np.ndarray  # the eigenvalues of the estimator's matrix
    shares: np.ndarray  # of its trace
    is_defined: np.ndarray


def width(n_components: int) -> int:
    """Return the number of vectors in a Lanczos block, the most equal eigenvalues it can find."""
    return padded(n_components + 1, LANES)


def most_vectors(n_components: int) -> int:
    """Return the size of the basis at which the search restarts."""
    return max(20 * LANES, 6 * width(n_components))


def working_bytes(n_samples: int, n_components: int) -> int:
    """Return about the memory that the root needs for the search."""
    return 4 * n_samples * (3 * most_vectors(n_components) // 2 + 10 * width(n_components))


def find(kinship: Kinship, n_components: int, seed: int, journal: Journal) -> Components:
    """Return the leading components. There are fewer if the genotypes have fewer dimensions."""
    n_samples = kinship.markers.n_samples
    start = np.random.default_rng(seed).standard_normal(
        (width(n_components), n_samples), np.float32
    )
    intercept = np.full((1, n_samples), n_samples**-0.5, np.float32)
    lanczos = Lanczos(kinship, intercept, start, most_vectors(n_components), journal)

    restarts = itertools.count(1)
    while True:
        ritz = lanczos.ritz(max(1, lanczos.n_steps))
        wanted = slice(min(n_components, (ritz.values > _NO_VARIANCE * ritz.values[0]).sum()))
        values, gaps = ritz.values[wanted], ritz.gaps[wanted]
        is_defined = gaps > LEAST_GAP * values
        allowed = np.where(is_defined, _ANGLE * gaps, _BLURRED_RESIDUAL * values)
        if lanczos.is_exhausted or (ritz.residuals[wanted] <= allowed).all():
            break
        if lanczos.is_full:
            if next(restarts) > _MOST_RESTARTS:
                raise NotConverging("The principal components do not converge. Ask for fewer.")
            lanczos.restart(most_vectors(n_components) // 3)
        lanczos.ritz(lanczos.n_steps + 1)

    # An eigenvector has no sign of its own, so its largest entry is made positive.
    vectors = lanczos.leading(ritz, len(values))
    vectors *= np.sign(np.take_along_axis(vectors, abs(vectors).argmax(axis=1)[:, None], axis=1))
    return Components(vectors, values * kinship.markers.scale(), values / n_samples, is_defined)
