"""A mixed model with no markers: the root fits it once, and stores it for all ranks."""

import hashlib
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from hpcgen.analyses.session import Session
from hpcgen.analyses.study import Catalogue, Study
from hpcgen.errors import InputError
from hpcgen.methods.lmm import matrices as algebra
from hpcgen.methods.lmm import reml
from hpcgen.methods.lmm.exact import ExactScan
from hpcgen.methods.lmm.fixed import Whitened
from hpcgen.runtime.arrays import Arrays, ArrayStore
from hpcgen.runtime.parts import Parts

log = logging.getLogger(__name__)

Matrices = dict[str, np.ndarray]
RESIDUAL = "residual"
APPROXIMATION = "linear approximation for a binary trait"

_MOST_NEGATIVE = 0.05  # of a matrix's trace, that may be set to 0
_SHARES = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])  # where the fit of one matrix may start


def fit_seconds(n_samples: int, n_matrices: int) -> float:
    """For a forecast."""
    return n_samples**3 * (2e-10 if n_matrices == 1 else 4e-10)


@dataclass
class Given:
    """On the root: the matrices of --kinship, until the fit takes them."""

    matrices: Matrices
    sources: list[str]
    fingerprints: dict[str, str]

    @classmethod
    def read(cls, catalogue: Catalogue) -> "Given":
        files, digest = catalogue.design.relationships, hashlib.sha256()
        matrices = {name: own.read(catalogue.samples.numbers) for name, own in files.items()}
        for matrix in matrices.values():
            digest.update(matrix.data)
        sources = [f"{own.path}{f' ({own.kind})' * bool(own.kind)}" for own in files.values()]
        return cls(matrices, sources, {"the kinship": digest.hexdigest()} if files else {})


@dataclass(frozen=True)
class Variances:
    """Each array has the residual last."""

    names: list[str]
    theta: np.ndarray  # of the matrices once they are centred, with a mean diagonal of 1
    se: np.ndarray
    is_at_bound: np.ndarray
    scales: np.ndarray  # that mean diagonal, as they were given
    likelihood: np.ndarray

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return {
            "VARIANCE": self.theta / self.scales,
            "SE": self.se / self.scales,
            "SHARE": self.theta / self.theta.sum(),
            "AT_BOUNDARY": self.is_at_bound.astype(int),
        }

    def facts(self, catalogue: Catalogue) -> dict[str, Any]:
        def by_name(column: str) -> dict[str, float | None]:
            values = (None if math.isnan(v) else v for v in self.columns[column].tolist())
            return dict(zip(self.names, values, strict=True))

        volume = catalogue.design.log_volume(catalogue.samples.numbers)
        return {
            "model": f"mixed, as a {APPROXIMATION}" if catalogue.is_binary else "mixed",
            "variance_components": by_name("VARIANCE"),
            "variance_se": by_name("SE"),
            "variance_shares": by_name("SHARE"),
            "at_boundary": np.array(self.names)[self.is_at_bound].tolist(),
            "pve": float(self.columns["SHARE"][:-1].sum()),
            "reml_loglik": float(self.likelihood[0]) - volume / 2,
        }

    def announce(self) -> None:
        shares = zip(self.names, self.columns["SHARE"], self.is_at_bound, strict=True)
        words = (
            f"{name} {share:.1%}{' (at its boundary)' * int(at)}" for name, share, at in shares
        )
        log.info("Shares of the variance: %s.", ", ".join(words))
        if (is_alike := np.isnan(self.se) & ~self.is_at_bound).any():
            names = " and ".join(np.array(self.names)[is_alike].tolist())
            log.warning("The variances of %s cannot be told apart: only their sum is known.", names)
        if self.is_at_bound[-1]:
            log.warning(
                "The matrices leave no residual variance. Distrust the shares, or use fewer."
            )


def warn_if_binary(catalogue: Catalogue) -> None:
    if catalogue.is_binary:
        log.warning(
            f"The mixed model is a {APPROXIMATION}: BETA is a change in risk, and P is too small "
            "where cases or carriers are few."
        )


class Model:
    """Every rank makes the same calls, but for those that say otherwise."""

    def __init__(self, session: Session, parts: Parts, study: Study, number: int = 0) -> None:
        self._session, self._study = session, study
        self._small, self._large = (
            ArrayStore(parts, f"{job}{number}") for job in ("variances", "model")
        )

    def is_stored(self, in_full: bool = True) -> bool:
        def look() -> bool:
            for store in (stores := (self._small, self._large)[: 1 + in_full]):
                store.survey(verify=True)
            if is_stored := all(store.homes for store in stores):
                log.info("Resuming from %s, which has a fit.", self._small.parts.folder)
            return is_stored

        return bool(self._session.comm.broadcast(self._session.comm.on_root(look)))

    def fit(self, matrices: Matrices, sources: list[str], use: str | None) -> None:
        """On the root. It takes the matrices. use is `exact` or `whitened`, if there is a scan."""
        if use == "whitened" or len(matrices) > 1:
            import scipy.linalg  # noqa: F401  It has a BLAS of its own, which must be limited too.
        check = self._session.stopper.check
        try:
            with self._session.timing("compute"), _limiting_new_libraries():
                small, large = _fit(matrices, sources, self._study, use, check)
        except InputError:
            self._small.parts.remove()  # they would only stand in the way of the mended input
            raise
        finally:
            matrices.clear()
        check()
        for store, arrays in (self._large, large), (self._small, small):
            store.remove()
            store.write(0, {0: arrays})
            store.survey(verify=False)

    def variances(self, names: list[str]) -> Variances:
        """On the root."""
        return Variances([*names, RESIDUAL], **self._small.read(0))

    def whitened(self) -> Whitened:
        return Whitened(**self._read())

    def exact(self) -> ExactScan:
        return ExactScan(**self._read())

    def forget(self) -> None:
        """On the root: all but the variances."""
        self._large.remove()

    def _read(self) -> Arrays:
        store = self._session.comm.broadcast(self._large)
        return self._session.comm.everywhere(lambda: store.read(0))


def _limiting_new_libraries() -> Any:
    """Return a context that holds to one thread each BLAS that the command does not yet hold so.

    A fit that a stop has left behind may end after the command, and must then restore no others.
    """
    libraries = ThreadpoolController()
    unlimited = [library["filepath"] for library in libraries.info() if library["num_threads"] > 1]
    return libraries.select(filepath=unlimited).limit(limits=1)


def _fit(
    named: Matrices, sources: list[str], study: Study, use: str | None, check: Callable[[], None]
) -> tuple[Arrays, Arrays]:
    """The fields of Variances, and what the scan needs."""
    names, matrices = [*named, RESIDUAL], [named.pop(name) for name in list(named)]
    x, y, scales = study.basis, study.residuals, list(map(algebra.normalise, matrices))
    for scale, source in zip(scales, sources, strict=True):
        if not scale:
            raise InputError(
                f"{source} is no kinship: it has no variance among the analysed samples. "
                "If it holds distances, give similarities."
            )
    large: Arrays = {}
    if len(matrices) == 1:
        eigenvalues, vectors = _eigen(matrices[0], sources[0])
        rotated = {"x": vectors.T @ x, "y": y @ vectors}
        surface, starts = (
            reml.diagonal(eigenvalues, **rotated),
            np.column_stack([_SHARES, 1 - _SHARES]),
        )
        if use == "exact":  # GEMMA's range of ratios is for the matrix as it is given
            own_scale = scales[0] if 0.01 < scales[0] < 100 else 1
            large = {"eigenvalues": eigenvalues * own_scale, "vectors": vectors, **rotated}
        elif use and not algebra.is_semidefinite(matrices[0]):
            matrices[0] = algebra.without_negatives(eigenvalues, vectors)
    else:
        for k, source in enumerate(sources):
            check()
            if not algebra.is_semidefinite(matrices[k]):
                matrices[k] = algebra.without_negatives(*_eigen(matrices[k], source))
        surface, starts = reml.dense(matrices, x, y), np.full((1, len(names)), 1 / len(names))

    found = reml.maximise(surface, starts, y @ y / (len(y) - x.shape[1]), check)
    if found.is_moving.any():
        raise InputError(
            f"The mixed model does not converge: the variances of "
            f"{', '.join(np.array(names)[found.is_moving].tolist())} are not settled. "
            "Use fewer --kinds, and check the trait for outliers."
        )
    if use == "whitened":
        large = vars(Whitened.of(matrices, found.theta, x, y))
    small = {"theta": found.theta, "se": found.se, "is_at_bound": found.is_at_bound}
    return small | {
        "scales": np.append(scales, 1),
        "likelihood": np.array([found.likelihood]),
    }, large


def _eigen(matrix: np.ndarray, source: str) -> tuple[np.ndarray, np.ndarray]:
    """With no negative eigenvalue."""
    eigenvalues, vectors = np.linalg.eigh(matrix)
    share = algebra.negative_share(eigenvalues)
    problem = f"{source} is not positive semidefinite: its negative eigenvalues"
    problem += f" are {100 * share:.2g}% of its trace"
    if share > _MOST_NEGATIVE:
        raise InputError(
            f"{problem}. Compute it with `hpcgen kinship --estimator gemma`, which always is."
        )
    if share:
        log.warning("%s, and are taken as 0.", problem)
    return np.maximum(eigenvalues, 0), vectors
