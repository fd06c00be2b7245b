"""Blocks of vectors, each in one buffer that can travel between ranks.

A buffer holds first the facts, float64 (facts, width), and then the terms (planes, vectors, words).
kernels/vectors.py describes the terms.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.vectors import GROUP, pack_calls

_FIELDS_PER_WORD = 16  # if the fields are calls, two words hold 32 of them


@dataclass(frozen=True)
class Block:
    """Consecutive vectors, packed and ready to be multiplied.

    The facts describe the whole vectors, even on a rank that has only a part of the fields.
    """

    vectors: range
    buffer: np.ndarray
    facts: np.ndarray  # float64 (facts, width). The second is the number of missing fields
    operand: Any  # the terms, on a device

    @property
    def is_complete(self) -> bool:
        """Whether the block has no missing field."""
        return not self.facts[1].any()


@dataclass(frozen=True)
class Packing:
    """How a rank packs its part of the fields. A vector's first fact is the sum of plane 0."""

    term_type: np.dtype  # uint32 for calls, or a float type for values
    n_fields: int
    n_planes: int = 1  # 2 if calls may be missing
    sign: int = 1  # -1 negates values, so that the product's minimum gives their maximum
    part: int = 0  # which part of the fields this rank has
    n_parts: int = 1

    n_facts: ClassVar[int] = 2

    @property
    def has_calls(self) -> bool:
        """Whether the fields are calls, as for CCC and DUO, and not real values."""
        return self.term_type.kind == "u"

    @property
    def n_words(self) -> int:
        """The number of words in one plane of a vector's part, padded to a multiple of GROUP."""
        n_whole = -(-self.n_fields // _FIELDS_PER_WORD) if self.has_calls else self.n_fields
        return GROUP * -(-n_whole // (GROUP * self.n_parts))

    @property
    def vector_bytes(self) -> int:
        """The bytes that a vector takes in a buffer, with its facts."""
        return self.n_planes * self.n_words * self.term_type.itemsize + 8 * self.n_facts

    def new_buffer(self, width: int) -> np.ndarray:
        """Return a buffer with room for `width` vectors."""
        return aligned((width * self.vector_bytes,), np.uint8)

    def views(self, buffer: np.ndarray, n_vectors: int) -> tuple[np.ndarray, np.ndarray]:
        """Return views of a buffer's facts and of its terms (planes, n_vectors, words)."""
        start = 8 * self.n_facts * (len(buffer) // self.vector_bytes)
        terms = buffer[start:].view(self.term_type)[: self.n_planes * n_vectors * self.n_words]
        facts = buffer[:start].view(np.float64).reshape(self.n_facts, -1)
        return facts, terms.reshape(self.n_planes, n_vectors, -1)

    def pack(self, rows: np.ndarray, facts: np.ndarray, terms: np.ndarray) -> None:
        """Fill the views of some vectors from their .bed rows, or from their values."""
        part_words = slice(self.part * self.n_words, (self.part + 1) * self.n_words)
        if self.has_calls:
            all_parts = np.empty((*terms.shape[:2], self.n_parts * self.n_words), np.uint32)
            n_none, n_one, n_two = pack_calls(rows, self.n_fields, all_parts)
            terms[...] = all_parts[..., part_words]
            facts[0] = n_two - n_none
            facts[1] = self.n_fields - n_none - n_one - n_two
        else:
            values = rows.astype(self.term_type, copy=False)
            part_values = values[:, part_words]
            n_filled = part_values.shape[1]
            np.multiply(part_values, self.sign, out=terms[0, :, :n_filled])
            terms[0, :, n_filled:] = 0
            facts[0] = values.sum(axis=1, dtype=np.float64)
            facts[1] = 0
