"""Blocks of vectors, each in one buffer that can travel between ranks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.vectors import GROUP, pack_calls

_FIELDS_PER_WORD = 16  # of calls: two words hold 32


@dataclass(frozen=True)
class Block:
    """See kernels/vectors.py for the terms. The facts are of whole vectors, on any field rank."""

    vectors: range
    buffer: np.ndarray
    facts: np.ndarray  # float64 (2, width): the sum of plane 0, and the number of missing calls
    operand: Any  # the terms, on a device

    @property
    def is_complete(self) -> bool:
        return not self.facts[1].any()


@dataclass(frozen=True)
class Packing:
    """How a rank packs its part of the fields."""

    term_type: np.dtype
    n_fields: int
    n_planes: int = 1
    sign: int = 1  # of values: the minimum of their negatives gives their maximum
    part: int = 0
    n_parts: int = 1

    @property
    def has_calls(self) -> bool:
        return self.term_type.kind == "u"

    @property
    def n_words(self) -> int:
        """Of a plane of one part."""
        n_whole = -(-self.n_fields // _FIELDS_PER_WORD) if self.has_calls else self.n_fields
        return GROUP * -(-n_whole // (GROUP * self.n_parts))

    @property
    def vector_bytes(self) -> int:
        return self.n_planes * self.n_words * self.term_type.itemsize + 16

    def new_buffer(self, width: int) -> np.ndarray:
        return aligned((width * self.vector_bytes,), np.uint8)

    def views(self, buffer: np.ndarray, n_vectors: int) -> tuple[np.ndarray, np.ndarray]:
        """The facts and the terms."""
        start = 16 * (len(buffer) // self.vector_bytes)
        terms = buffer[start:].view(self.term_type)[: self.n_planes * n_vectors * self.n_words]
        facts = buffer[:start].view(np.float64).reshape(2, -1)
        return facts, terms.reshape(self.n_planes, n_vectors, -1)

    def pack(self, rows: np.ndarray, facts: np.ndarray, terms: np.ndarray) -> None:
        """Fill the views of some vectors from their .bed rows, or from their values."""
        mine = slice(self.part * self.n_words, (self.part + 1) * self.n_words)
        if self.has_calls:
            whole = np.empty((*terms.shape[:2], self.n_parts * self.n_words), np.uint32)
            none, one, two = pack_calls(rows, self.n_fields, whole)
            facts[0], facts[1], terms[...] = (
                two - none,
                self.n_fields - none - one - two,
                whole[..., mine],
            )
        else:
            values = rows.astype(self.term_type, copy=False)
            n_mine = values[:, mine].shape[1]
            np.multiply(values[:, mine], self.sign, out=terms[0, :, :n_mine])
            terms[0, :, n_mine:] = 0
            facts[0], facts[1] = values.sum(axis=1, dtype=np.float64), 0
