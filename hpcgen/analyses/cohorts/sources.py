"""Where a dense fit's matrices come from, and how long they are kept for further traits."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hpcgen.analyses.mixed_model import discarding_on_bad_input
from hpcgen.analyses.traits.turns import Shared
from hpcgen.data.study import Study
from hpcgen.methods.lmm.kinships import Kinships
from hpcgen.runtime.checkpoint import Checkpoint

Matrices = dict[str, np.ndarray]

_KEPT = "kinships"


class KinshipSource(Protocol):
    """The matrices as they are read or computed. All ranks call the methods."""

    @property
    def names(self) -> list[str]:
        """What the results call the matrices."""

    @property
    def sources(self) -> list[str]:
        """What messages call them."""

    def matrices(self) -> Matrices:
        """Return them on the root, and none elsewhere."""

    def release(self, has_more_traits: bool) -> None:
        """Free whatever holds them and is no longer needed, once a fit is stored."""


class GivenKinship:
    """The matrices of --kinship, which only the root has."""

    def __init__(self, study: Study) -> None:
        given = study.phenotypes.kinships if study.phenotypes else None
        self.names = given.names if given else []
        self.sources = given.sources if given else []
        self._matrices = given.matrices if given else {}

    def matrices(self) -> Matrices:
        return self._matrices

    def release(self, has_more_traits: bool) -> None:
        if not has_more_traits:
            self._matrices.clear()


@dataclass(frozen=True)
class DenseKinship:
    """The matrices of one numbered fit, which serve all traits of the same samples."""

    source: KinshipSource
    checkpoint: Checkpoint
    shared: Shared
    number: int

    @property
    def names(self) -> list[str]:
        return self.source.names

    def prepared(self) -> Kinships | None:
        """All ranks: give the root the matrices as a fit takes them."""

        def prepare() -> Kinships | None:
            matrices = self.source.matrices()

            def normalise() -> Kinships:
                with discarding_on_bad_input(self.checkpoint):
                    return Kinships(matrices, self.source.sources)

            return self.checkpoint.comm.on_root(normalise)

        return self.shared.once(_KEPT, prepare, key=self.number)

    def release(self) -> None:
        """All ranks: free the matrices' disk, and their memory unless further traits need it."""
        has_more_traits = self.shared.n_traits > 1
        self.source.release(has_more_traits)
        if not has_more_traits:
            self.shared.forget(_KEPT)
