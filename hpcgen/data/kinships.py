"""On the root: the relationship matrices of --kinship, matched to the samples."""

from __future__ import annotations

import hashlib
import logging
import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hpcgen.data import inbreeding, relatedness
from hpcgen.data.options import KINDS, Adjustment
from hpcgen.data.qc import QualityControl, Remaining
from hpcgen.errors import InputError, UsageError
from hpcgen.io.genotypes import SampleInfo
from hpcgen.io.text import quoted_list
from hpcgen.units import MIB, counted, format_size

if TYPE_CHECKING:
    from hpcgen.io.relationships import Relationship

log = logging.getLogger(__name__)


def fit_bytes(n_samples: int, n_matrices: int) -> int:
    """Return the memory of a mixed model's fit: its matrices, and four more for eigenvectors."""
    return 8 * n_samples**2 * (n_matrices + 4)


class KinshipMatrices:
    """The matrices of --kinship. Their files are opened at once, but only read() loads them.

    That is called when no more samples can be dropped.
    """

    def __init__(
        self, sample_info: SampleInfo, wanted: Adjustment, samples: Remaining, memory: int
    ) -> None:
        """Drop the samples that some matrix lacks, and refuse a fit that the memory cannot hold."""
        self._samples = samples
        self._files = _open(wanted, sample_info)
        self.names = list(self._files)  # as the results call them
        self.sources = [_describe(matrix) for matrix in self._files.values()]  # for messages
        self.matrices: dict[str, np.ndarray] = {}  # from read() until a fit takes them
        self.fingerprints: dict[str, str] = {}
        if self._files:
            self._drop_absent_samples(sample_info)
            cure = "Without --kinship, lmm and epistasis --mixed need far less."
            check_memory(len(samples), len(self._files), memory, cure)

    def __len__(self) -> int:
        return len(self._files)

    def read(self) -> None:
        digest = hashlib.sha256()
        for name, matrix in self._files.items():
            self.matrices[name] = matrix.read(self._samples.numbers)
            digest.update(self.matrices[name].data)
        if self._files:
            self.fingerprints = {"the kinship": digest.hexdigest()}

    def compare_with_genotypes(self, qc: QualityControl) -> None:
        """After read(), refuse any matrix that the genotypes contradict."""
        files = self._files.values()
        stated_kinds = [kind for kind in KINDS if any(kind == matrix.kind for matrix in files)]
        if any("d" not in kind for kind in stated_kinds):  # so that --kinds can choose those
            inbreeding.check_kinds(qc.counts, qc.source.path, stated_kinds)
        for name, matrix in self._files.items():
            if matrix.wanted_listing:
                kinds = [name] if name in KINDS else ["a", "d", "aa"]
                relatedness.check_order(qc, matrix, self.matrices[name], kinds)

    def _drop_absent_samples(self, sample_info: SampleInfo) -> None:
        samples = self._samples
        files = list(self._files.values())
        is_lacking = np.array([matrix.places[samples.numbers] < 0 for matrix in files])
        is_absent = np.asarray(is_lacking.any(axis=0))
        path = files[is_lacking.sum(axis=1).argmax()].path
        absent_ids = sample_info.samples.iid[samples.numbers[is_absent]].tolist()
        cure = "Compute the kinship of these samples."
        samples.drop("no_kinship", f"for lack of a row in {path}", is_absent, cure)
        if absent_ids:
            how_many = counted(len(absent_ids), "sample")
            log.warning(f"{path} lacks {how_many}, left out: {quoted_list(absent_ids)}.")


def _describe(matrix: Relationship) -> str:
    return f"{matrix.path} ({matrix.kind})" if matrix.kind else str(matrix.path)


def _open(wanted: Adjustment, sample_info: SampleInfo) -> dict[str, Relationship]:
    """Return the matrices that --kinship and --kinds choose, by their names in the results."""
    found: list[Relationship] = []
    for source in wanted.kinship:
        if isinstance(source, Path):
            from hpcgen.io import relationships  # which is large, and most runs have no kinship

            found += relationships.open_matrices(source, sample_info)
        else:
            found += source.open_matrices(sample_info)
    kinds = [matrix.kind for matrix in found if matrix.kind]

    # Other programs' files do not say their kind, so --kinds may name them in their order.
    wanted_kinds = wanted.kinds or ("a",)
    if not kinds and len(found) == len(wanted_kinds):
        return dict(zip(wanted_kinds, found, strict=True))

    absent = [kind for kind in wanted.kinds if kind not in kinds]
    if found and absent:
        raise InputError(
            f"{found[0].path} has no kind {absent[0]}. Leave out --kinds, or compute it with "
            f"`hpcgen kinship --kinds {','.join(wanted.kinds)}`."
        )
    if wanted.kinds:
        found = [matrix for matrix in found if matrix.kind in (None, *wanted.kinds)]

    def name_of(matrix: Relationship) -> str:
        if matrix.kind and kinds.count(matrix.kind) == 1:
            return matrix.kind
        return f"{matrix.kind or ''} {matrix.path}".strip()

    named = {name_of(matrix): matrix for matrix in found}
    if len(named) < len(found):
        raise UsageError("--kinship names one file twice. Leave one out.")
    if len(named) > len(KINDS):
        raise UsageError(
            f"--kinship gives {len(named)} matrices, and {len(KINDS)} is the limit. Use --kinds."
        )
    return named


def check_memory(n_samples: int, n_matrices: int, memory: int, other_cure: str) -> None:
    """Refuse a dense fit that the memory cannot hold. other_cure is a sentence."""
    limit = math.isqrt(memory // fit_bytes(1, n_matrices))
    model = f"a mixed model with {n_matrices} {'matrices' if n_matrices > 1 else 'matrix'}"
    if n_samples > limit:
        raise UsageError(
            f"{format_size(memory)} of memory allows {limit:,} samples in {model}, and there are "
            f"{n_samples:,}. Give --memory {fit_bytes(n_samples, n_matrices) // MIB + 1}M or more, "
            f"or fewer samples with --keep. {other_cure}"
        )
    log.info("The memory allows up to %s in %s.", counted(limit, "sample"), model)
