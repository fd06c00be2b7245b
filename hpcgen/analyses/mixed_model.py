"""The null model: a mixed model with no variant, which the root fits once and stores for all."""

import contextlib
import enum
import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from threadpoolctl import ThreadpoolController

from hpcgen.data.study import Phenotypes, Study, Trait
from hpcgen.errors import InputError
from hpcgen.jobs import Arrays
from hpcgen.methods.guards.binary import is_binary
from hpcgen.methods.guards.relatives import Relatives, TabledRelatives
from hpcgen.methods.lmm import matrices as algebra
from hpcgen.methods.lmm import reml, starts
from hpcgen.methods.lmm.exact import ExactScan
from hpcgen.methods.lmm.fixed import Whitened
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.units import format_duration

log = logging.getLogger(__name__)

Matrices = dict[str, np.ndarray]

RESIDUAL = "residual"
_RELATIVES = "relatives"  # the name of their stored array
_APPROXIMATION = "linear approximation for a binary trait"
_MOST_NEGATIVE = 0.05  # of a matrix's trace, that may be set to 0
_STARTING_SHARES = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])  # of a single matrix


class Use(enum.Enum):
    """What a fit is for, which decides what is stored beside the variances."""

    VARIANCES_ONLY = enum.auto()
    EXACT_SCAN = enum.auto()  # the variances are fitted again with each variant
    WHITENED = enum.auto()  # they stay fixed


def fit_seconds(n_samples: int, n_matrices: int) -> float:
    """Return about how long a fit takes, for a forecast."""
    return n_samples**3 * (2e-10 if n_matrices == 1 else 4e-10)


def time_note(seconds: float) -> str:
    """Return the clause of a forecast that says how long its fits take."""
    return f", of which {format_duration(seconds)} for the model's fit" if seconds >= 1 else ""


@contextlib.contextmanager
def discarding_on_bad_input(checkpoint: Checkpoint) -> Iterator[None]:
    """Root: remove the checkpoint on an InputError, or it would refuse the mended input."""
    try:
        yield
    except InputError:
        checkpoint.parts.remove()
        raise


def describe_if_binary(phenotypes: Phenotypes, is_guarded: bool) -> None:
    if not phenotypes.is_binary:
        return
    meaning = f"The mixed model is a {_APPROXIMATION}: BETA is a change in risk"
    if is_guarded:
        log.info("%s, and Firth's logistic test guards P.", meaning)
    else:
        log.warning("%s, and P is too small where cases or carriers are few.", meaning)


@dataclass(frozen=True)
class Variances:
    """A fit's variance components. The residual is the last of each. The arrays are stored."""

    names: list[str]
    theta: np.ndarray  # the variances of the matrices, once centred and with a mean diagonal of 1
    se: np.ndarray
    is_at_bound: np.ndarray
    scales: np.ndarray  # the mean diagonals that the centred matrices had before
    likelihood: np.ndarray  # one value
    share_se: np.ndarray | None = None  # which version 0.1.0 did not store

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """The numbers of PREFIX.variance.tsv."""
        return {
            "VARIANCE": self.theta / self.scales,
            "SE": self.se / self.scales,
            "SHARE": self.theta / self.theta.sum(),
            "AT_BOUNDARY": self.is_at_bound.astype(int),
            "SHARE_SE": self.se * np.nan if self.share_se is None else self.share_se,
        }

    def facts(self, phenotypes: Phenotypes) -> dict[str, Any]:
        """Return what a summary says of the model."""

        def by_name(column: str) -> dict[str, float | None]:
            values = self.columns[column].tolist()
            return {
                name: None if math.isnan(value) else value
                for name, value in zip(self.names, values, strict=True)
            }

        return {
            "model": f"mixed, as a {_APPROXIMATION}" if phenotypes.is_binary else "mixed",
            "variance_components": by_name("VARIANCE"),
            "variance_se": by_name("SE"),
            "variance_shares": by_name("SHARE"),
            "at_boundary": np.array(self.names)[self.is_at_bound].tolist(),
            "pve": float(self.columns["SHARE"][:-1].sum()),
            "pve_se": by_name("SHARE_SE")[RESIDUAL],  # the two shares add up to 1
            "reml_loglik": float(self.likelihood[0]) - phenotypes.covariates.log_volume() / 2,
        }

    def announce(self) -> None:
        """Log the shares of the variance, and warn of any that cannot be trusted."""
        components = zip(self.names, self.columns["SHARE"], self.is_at_bound, strict=True)
        described = [
            f"{name} {share:.1%}" + (" (at its boundary)" if is_at_bound else "")
            for name, share, is_at_bound in components
        ]
        log.info("Shares of the variance: %s.", ", ".join(described))
        is_confounded = np.isnan(self.se) & ~self.is_at_bound
        if is_confounded.any():
            names = " and ".join(np.array(self.names)[is_confounded].tolist())
            log.warning("The variances of %s cannot be told apart: only their sum is known.", names)
        if self.is_at_bound[-1]:
            log.warning(
                "The matrices leave no residual variance. Distrust the shares, or use fewer."
            )


class KinshipSource(Protocol):
    """Where a fit's matrices come from. All ranks call the methods."""

    @property
    def names(self) -> list[str]:
        """What the results call the matrices."""

    @property
    def sources(self) -> list[str]:
        """What messages call them."""

    def matrices(self) -> Matrices:
        """Return them on the root, and none elsewhere."""

    def release(self) -> None:
        """Free whatever holds them, once the fit is stored."""


class GivenKinship:
    """The matrices of --kinship, which only the root has."""

    def __init__(self, study: Study) -> None:
        given = study.phenotypes.kinships if study.phenotypes else None
        self.names = given.names if given else []
        self.sources = given.sources if given else []
        self._matrices = given.matrices if given else {}

    def matrices(self) -> Matrices:
        return self._matrices

    def release(self) -> None:
        self._matrices.clear()


class NullModel:
    """One fit's place in the checkpoint. A run with several fits gives each a number."""

    def __init__(self, checkpoint: Checkpoint, trait: Trait, number: int = 0) -> None:
        self._checkpoint = checkpoint
        self._comm = checkpoint.comm
        self._trait = trait
        self._number = number
        # Each store has a single task, 0. The second is as large as a kinship.
        self._variances = checkpoint.arrays(f"variances{number}")
        self._for_tests = checkpoint.arrays(f"model{number}")

    def fit_once(
        self, kinship: KinshipSource, use: Use, needs_tests: bool = True
    ) -> Variances | None:
        """All ranks: fit the model, unless an earlier attempt has. The root gets its variances.

        Without needs_tests, stored variances are enough, since the tests have been made.
        """
        stores = [self._variances, self._for_tests] if needs_tests else [self._variances]
        if not self._comm.from_root(lambda: self._are_stored(stores)):
            matrices = kinship.matrices()
            self._comm.on_root(lambda: self._fit_and_store(matrices, kinship.sources, use))
        kinship.release()

        def read_variances() -> Variances:
            variances = Variances([*kinship.names, RESIDUAL], **self._variances.read(0))
            if self._number == 0:  # the others each leave out a chromosome
                variances.announce()
            return variances

        return self._comm.on_root(read_variances)

    def whitened(self) -> tuple[Whitened, Relatives | None]:
        """All ranks: read a fit for Use.WHITENED, and the relatives if the trait is binary."""
        arrays, relatives = self._read_for_tests()
        return Whitened(**arrays), relatives

    def exact_scan(self) -> tuple[ExactScan, Relatives | None]:
        """All ranks: read a fit for Use.EXACT_SCAN, and the relatives if the trait is binary."""
        arrays, relatives = self._read_for_tests()
        return ExactScan(**arrays), relatives

    def drop_all_but_variances(self) -> None:
        """Root: free the disk of what only tests need."""
        self._for_tests.remove()

    def _are_stored(self, stores: list[ArrayStore]) -> bool:
        for store in stores:
            store.find_tasks(verify=True)
        are_stored = all(store.shard_of for store in stores)
        if are_stored:
            log.info("Resuming from %s, which has a fit.", self._checkpoint.parts.path)
        return are_stored

    def _fit_and_store(self, matrices: Matrices, sources: list[str], use: Use) -> None:
        """Fit on the root. This empties `matrices`, so that their memory can be used again."""
        if use is Use.WHITENED or len(matrices) > 1:
            import scipy.linalg  # noqa: F401  It has a BLAS of its own, which must be limited too.
        check = self._checkpoint.stopper.check
        try:
            with discarding_on_bad_input(self._checkpoint), _limiting_new_libraries():
                variances, for_tests = _fit(matrices, sources, self._trait, use, check)
        finally:
            matrices.clear()
        check()
        for store, arrays in (self._for_tests, for_tests), (self._variances, variances):
            store.remove()
            store.write(rank=0, results={0: arrays})
            store.find_tasks(verify=False)

    def _read_for_tests(self) -> tuple[Arrays, Relatives | None]:
        store = self._comm.broadcast(self._for_tests)
        arrays = self._comm.everywhere(lambda: store.read(0))
        percents = arrays.pop(_RELATIVES, None)
        return arrays, None if percents is None else TabledRelatives(percents)


def _limiting_new_libraries() -> Any:
    """Return a context that holds to one thread each BLAS that the command does not yet hold so.

    A fit that a stop has left behind may end after the command, and must then restore no others.
    """
    libraries = ThreadpoolController()
    unlimited = [library["filepath"] for library in libraries.info() if library["num_threads"] > 1]
    return libraries.select(filepath=unlimited).limit(limits=1)


def _fit(
    named: Matrices, sources: list[str], trait: Trait, use: Use, check: Callable[[], None]
) -> tuple[Arrays, Arrays]:
    """Return the arrays of Variances, and those that the tests need."""
    names = [*named, RESIDUAL]
    matrices = [named.pop(name) for name in list(named)]  # so that each can be freed early
    x = trait.basis
    y = trait.residuals
    total_variance = y @ y / (len(y) - x.shape[1])

    # Centre each matrix in place, and scale it to a mean diagonal of 1.
    scales = [algebra.normalise(matrix) for matrix in matrices]
    for scale, source in zip(scales, sources, strict=True):
        if not scale:
            raise InputError(
                f"{source} is no kinship: it has no variance among the analysed samples. "
                "If it holds distances, give similarities."
            )

    for_tests: Arrays = {}
    if use is not Use.VARIANCES_ONLY and is_binary(trait.values):
        additive = matrices[names.index("a") if "a" in names else 0]
        for_tests[_RELATIVES] = TabledRelatives.of(additive).percents
        del additive  # which may be replaced below, and should then be freed

    # A single matrix's eigenvectors make the covariance diagonal. Several have no such basis.
    if len(matrices) == 1:
        eigenvalues, vectors = _eigen(matrices[0], sources[0])
        rotated = {"x": vectors.T @ x, "y": y @ vectors}
        surface = reml.diagonal(eigenvalues, **rotated)
        rough = np.column_stack([_STARTING_SHARES, 1 - _STARTING_SHARES]) * total_variance
        first_start = max(rough, key=lambda theta: surface(theta).likelihood)
        more_starts = starts.peaks(eigenvalues, **rotated)
        if use is Use.EXACT_SCAN:  # GEMMA's range of ratios is for the matrix as it is given
            given_scale = scales[0] if 0.01 < scales[0] < 100 else 1
            for_tests |= {"eigenvalues": eigenvalues * given_scale, "vectors": vectors, **rotated}
        elif use is Use.WHITENED and not algebra.is_semidefinite(matrices[0]):
            matrices[0] = algebra.without_negatives(eigenvalues, vectors)
    else:
        for index, source in enumerate(sources):
            check()
            if not algebra.is_semidefinite(matrices[index]):
                matrices[index] = algebra.without_negatives(*_eigen(matrices[index], source))
        surface = reml.dense(matrices, x, y)
        first_start = np.full(len(names), 1 / len(names)) * total_variance
        more_starts = starts.of_several(matrices, x, y, check)

    found = reml.maximise(surface, np.vstack([first_start, more_starts]), total_variance, check)
    if found.is_unsettled.any():
        unsettled = ", ".join(np.array(names)[found.is_unsettled].tolist())
        raise InputError(
            f"The mixed model does not converge: the variances of {unsettled} are not settled. "
            "Use fewer --kinds, and check the trait for outliers."
        )

    if use is Use.WHITENED:
        for_tests |= vars(Whitened.of(matrices, found.theta, x, y))
    variances = {
        "theta": found.theta,
        "se": found.se,
        "share_se": found.share_se,
        "is_at_bound": found.is_at_bound,
        "scales": np.append(scales, 1),
        "likelihood": np.array([found.likelihood]),
    }
    return variances, for_tests


def _eigen(matrix: np.ndarray, source: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues and eigenvectors. A few small negative values become 0."""
    eigenvalues, vectors = np.linalg.eigh(matrix)
    negative_share = algebra.negative_share(eigenvalues)
    problem = (
        f"{source} is not positive semidefinite: its negative eigenvalues are "
        f"{100 * negative_share:.2g}% of its trace"
    )
    if negative_share > _MOST_NEGATIVE:
        raise InputError(
            f"{problem}. Compute it with --estimator vanraden, which always is: `hpcgen kinship` "
            "and `hpcgen lmm` both take that option."
        )
    if negative_share:
        log.warning("%s, and are taken as 0.", problem)
    return np.maximum(eigenvalues, 0), vectors
