"""The variants of the whole genome, from which a kinship is computed whatever --chr tests."""

import hashlib
from dataclasses import dataclass

import numpy as np

from hpcgen.data.qc import QualityControl


@dataclass(frozen=True)
class Genome:
    """The root's record of the variants that all the filters but --chr have left."""

    numbers: np.ndarray  # their rows in the file
    counts: np.ndarray  # (variants, 3), by copies of A1
    chromosomes: np.ndarray  # as in Chromosomes.numbers
    is_autosomal: np.ndarray

    @classmethod
    def of(cls, qc: QualityControl) -> "Genome":
        numbers = qc.variants.numbers
        return cls(numbers, qc.counts, qc.chromosomes.numbers()[numbers], ~qc.is_on("MT"))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in vars(self).values())

    def digest(self) -> str:
        return hashlib.sha256(self.numbers.tobytes()).hexdigest()
