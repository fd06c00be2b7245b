"""On the root: the variants of --condition, whose terms join the covariates."""

import hashlib
import logging

import numpy as np

from hpcgen.data.qc import Remaining
from hpcgen.errors import InputError
from hpcgen.io import codes
from hpcgen.io.genotypes import Genotypes
from hpcgen.io.text import quoted
from hpcgen.methods.epistasis.adjusted_logistic import Logistic
from hpcgen.methods.lmm.least_squares import DEPENDENT, imputed

log = logging.getLogger(__name__)


class Conditions:
    """The variants of --condition, which may be any in the file, even those that a filter drops."""

    def __init__(self, ids: tuple[str, ...], genotypes: Genotypes) -> None:
        self._ids = list(dict.fromkeys(ids))
        rows = [genotypes.calls.read(_find(name, genotypes)) for name in self._ids]
        self._copies = [codes.decode(row, genotypes.calls.n_samples) for row in rows]

    def drop_uncalled(self, samples: Remaining) -> None:
        """Drop the samples that lack a call at any of these variants.

        With an imputed call, a part of the variant's effect would stay in the trait, where a pair
        of other variants could pick it up.
        """
        if self._ids:
            is_uncalled = (np.vstack(self._copies)[:, samples.numbers] == codes.MISSING).any(axis=0)
            why = "for lack of a call at a variant of --condition"
            samples.drop("no_condition", why, is_uncalled, "Choose a variant that has calls.")

    def terms(self, samples: np.ndarray) -> list[np.ndarray]:
        """Return each variant's two terms in some samples, with its mean for a missing call."""
        return [
            imputed(copies[:, samples], is_dominance)[0]
            for copies in self._copies
            for is_dominance in (False, True)
        ]

    def extend(
        self, basis: np.ndarray, samples: np.ndarray, trait: np.ndarray, is_logistic: bool
    ) -> np.ndarray:
        """Return the covariates' orthonormal basis, with the terms that add anything to it."""
        for name, copies in zip(self._ids, self._copies, strict=True):
            n_before = basis.shape[1]
            for is_dominance in (False, True):
                term = imputed(copies[:, samples], heterozygosity=is_dominance)[0]
                if not _adds_to(basis, term):
                    continue
                extended = np.linalg.qr(np.column_stack([basis, term]))[0]
                if not _adds_to(extended, trait - trait.mean()):
                    raise InputError(
                        f"With {quoted(name)}, nothing is left of the trait to test. "
                        "Leave it out of --condition."
                    )
                if not is_logistic or Logistic(extended, trait).has_converged:
                    basis = extended
                elif is_dominance:  # as when the few homozygotes are all of one class
                    log.warning(
                        f"A genotype of {quoted(name)} has only cases or only controls, so "
                        "--condition takes its additive term alone."
                    )
                else:
                    raise InputError(
                        f"{quoted(name)} separates cases from controls, so the logistic model "
                        "does not converge. Leave it out of --condition, and --remove its carriers."
                    )
            if basis.shape[1] == n_before:
                log.warning("--condition %s adds nothing to the model.", quoted(name))
        if self._ids:
            log.info("Conditioning on %s.", ", ".join(self._ids))
        return basis

    def fingerprints(self) -> dict[str, str]:
        if not self._ids:
            return {}
        return {"--condition": hashlib.sha256(np.vstack(self._copies).tobytes()).hexdigest()}

    def facts(self) -> dict[str, object]:
        return {"condition": self._ids} if self._ids else {}


def _find(name: str, genotypes: Genotypes) -> np.ndarray:
    """Return the number of the one variant that has an ID, in an array."""
    numbers = np.flatnonzero(genotypes.variants.id == name)
    if not len(numbers):
        raise InputError(
            f"--condition names {quoted(name)}, which is no variant's ID. Give IDs as the "
            "genotypes have them, with commas between, and without the :het of CONDITIONED_ON."
        )
    if len(numbers) > 1:
        raise InputError(
            f"--condition names {quoted(name)}, an ID that {len(numbers):,} variants have. "
            "Give them IDs of their own."
        )
    return numbers


def _adds_to(basis: np.ndarray, column: np.ndarray) -> bool:
    remainder = column - basis @ (basis.T @ column)
    return bool(remainder @ remainder > DEPENDENT * (column @ column))
