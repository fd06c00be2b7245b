"""The null model: a mixed model with no variant, which the root fits once and stores for all."""

import contextlib
import enum
import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits

from hpcgen.data.phenotypes import Phenotypes, Trait
from hpcgen.errors import InputError, TraitError
from hpcgen.jobs import Arrays
from hpcgen.methods.guards.binary import is_binary
from hpcgen.methods.guards.relatives import Relatives, TabledRelatives
from hpcgen.methods.lmm.components import Fitted
from hpcgen.methods.lmm.fixed import Whitened
from hpcgen.methods.lmm.kinships import Kinships
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.comm import Communicator
from hpcgen.units import format_duration

if TYPE_CHECKING:
    from hpcgen.analyses.cohorts.sources import DenseKinship

log = logging.getLogger(__name__)

RESIDUAL = "residual"
_RELATIVES = "relatives"  # the name of their stored array
_APPROXIMATION = "linear approximation for a binary trait"


class Use(enum.Enum):
    """What a fit is for, which decides what is stored beside the variances."""

    VARIANCES_ONLY = enum.auto()
    WHITENED = enum.auto()  # tests under those variances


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
    """A fit's variance components, with an entry for each matrix and a last for the residual.

    The checkpoint stores the arrays under the names of these fields.
    """

    names: list[str]
    theta: np.ndarray  # the variances of the matrices, once centred and with a mean diagonal of 1
    se: np.ndarray
    is_at_bound: np.ndarray
    scales: np.ndarray  # the mean diagonals that the centred matrices had before
    likelihood: np.ndarray  # one value
    share_se: np.ndarray | None = None  # which version 0.1.0 did not store
    # With unbalanced repeated measures, the residual is made of two variances, which are given
    # here: that of a measurement's error, and that of a line's own part.
    of_replicates: np.ndarray | None = None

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

        facts = {
            "model": f"mixed, as a {_APPROXIMATION}" if phenotypes.is_binary else "mixed",
            "variance_components": by_name("VARIANCE"),
            "variance_se": by_name("SE"),
            "variance_shares": by_name("SHARE"),
            "at_boundary": np.array(self.names)[self.is_at_bound].tolist(),
            "pve": float(self.columns["SHARE"][:-1].sum()),
            "pve_se": by_name("SHARE_SE")[RESIDUAL],  # the two shares add up to 1
            "reml_loglik": float(self.likelihood[0]) - phenotypes.log_volume() / 2,
        }
        if self.of_replicates is not None:
            facts["variance_within_lines"], facts["variance_of_lines"] = self.of_replicates.tolist()
        return facts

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

    def fit_once(self, kinship: "DenseKinship", use: Use) -> Variances | None:
        """All ranks: fit the model, unless an earlier attempt has. The root gets its variances."""
        stores = [self._for_tests, self._variances] if use is Use.WHITENED else [self._variances]
        if not self._comm.from_root(lambda: are_stored(stores)):
            kinships = kinship.prepared()

            def fit_and_store() -> None:
                assert kinships
                check = self._checkpoint.stopper.check
                with discarding_on_bad_input(self._checkpoint):
                    variances, for_tests = _fit(kinships, self._trait, use, check)
                check()
                if for_tests:
                    store_alone(self._for_tests, for_tests)
                store_alone(self._variances, variances)

            is_diagonal = kinships and len(kinships.names) == 1 and not self._trait.replicates
            needs_scipy = self._comm.is_root and (use is Use.WHITENED or not is_diagonal)
            with scipy_on_one_thread() if needs_scipy else contextlib.nullcontext():
                self._comm.on_root(fit_and_store)

        def read_variances() -> Variances:
            variances = Variances([*kinship.names, RESIDUAL], **self._variances.read(0))
            if self._number == 0:  # the others each leave out a chromosome
                variances.announce()
            return variances

        return self._comm.on_root(read_variances)

    def whitened(self) -> tuple[Whitened, Relatives | None]:
        """All ranks: read a fit for Use.WHITENED, and the relatives if the trait is binary."""
        arrays, relatives = read_for_tests(self._comm, self._for_tests)
        return Whitened(**arrays), relatives

    def drop_all_but_variances(self) -> None:
        """Root: free the disk of what only tests need."""
        self._for_tests.remove()


def are_stored(stores: list[ArrayStore]) -> bool:
    """Root: return whether an earlier attempt has left a fit in all of some stores."""
    for store in stores:
        store.find_tasks(verify=True)
    are_all_there = all(store.shard_of for store in stores)
    if are_all_there:
        log.info("Resuming from %s, which has a fit.", stores[0].parts.path)
    return are_all_there


def store_alone(store: ArrayStore, *tasks: Arrays) -> None:
    """Root: replace a store's content with these arrays, as the tasks 0, 1 and so on."""
    store.remove()
    store.write(rank=0, results=dict(enumerate(tasks)))
    store.find_tasks(verify=False)


@contextlib.contextmanager
def scipy_on_one_thread() -> Iterator[None]:
    """Import scipy, and limit its BLAS to one thread. The driver has limited only numpy's.

    Only the main thread may call this, since threadpoolctl heeds no other while it holds a limit.
    """
    import scipy.linalg  # noqa: F401

    with threadpool_limits(1):
        yield


def _fit(
    kinships: Kinships, trait: Trait, use: Use, check: Callable[[], None]
) -> tuple[Arrays, Arrays]:
    """Return the arrays of Variances, and those that the tests need."""
    x, y = trait.basis, trait.residuals
    fitted = kinships.fit(x, y, trait.replicates, check)
    variances = variance_arrays(kinships, fitted)
    if use is Use.VARIANCES_ONLY:
        return variances, {}
    matrices = list(kinships.semidefinite(check))
    for_tests = relatives_arrays(kinships, [trait])
    if trait.replicates:
        matrices.append(trait.replicates.matrix())
    return variances, for_tests | vars(Whitened.of(matrices, fitted.theta, x, y))


def variance_arrays(kinships: Kinships, fitted: Fitted) -> Arrays:
    """Return the arrays of a fit's Variances, or raise if it has not converged."""
    found = fitted.components
    if found.is_unsettled.any():
        unsettled = ", ".join(np.array([*kinships.names, RESIDUAL])[found.is_unsettled].tolist())
        raise TraitError(
            f"The mixed model does not converge: the variances of {unsettled} are not settled. "
            "Use fewer --kinds, and check the trait for outliers."
        )
    arrays = {
        "theta": found.theta,
        "se": found.se,
        "share_se": found.share_se,
        "is_at_bound": found.is_at_bound,
        "scales": np.append(kinships.scales, 1),
        "likelihood": np.array([found.likelihood]),
    }
    if len(fitted.theta) > len(found.theta):
        arrays["of_replicates"] = fitted.theta[-2:]
    return arrays


def relatives_arrays(kinships: Kinships, traits: list[Trait]) -> Arrays:
    """Return the table of relatives that a binary trait's guard needs, or else no array."""
    if not kinships.matrices or not any(is_binary(trait.values) for trait in traits):
        return {}
    return {_RELATIVES: TabledRelatives.of(kinships.additive).percents}


def read_for_tests(comm: Communicator, store: ArrayStore) -> tuple[Arrays, Relatives | None]:
    """All ranks: read a store's task 0, and return its arrays and any table of relatives.

    The root must already have called the store's find_tasks().
    """
    store = comm.broadcast(store)
    arrays = comm.everywhere(lambda: store.read(0))
    percents = arrays.pop(_RELATIVES, None)
    return arrays, None if percents is None else TabledRelatives(percents)
