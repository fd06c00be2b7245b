"""PLINK's column of centimorgans, which places the variants of a file that has no bases.

It is the third field of a .bim, a .map or a .tped, before the position in bases.
"""

import logging
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcgen.io import limits
from hpcgen.io.genotypes import PER_CENTIMORGAN, Variants
from hpcgen.io.numbers import parse_number
from hpcgen.io.text import line_batches

log = logging.getLogger(__name__)

_LONGEST_MAP = 10**9  # centimorgans, beyond which a number is no position


def genetic_positions(path: Path, n_fields: int) -> np.ndarray | None:
    """Return the stored positions by centimorgans, or None unless those are a file's only map.

    A line has that column if it has at least n_fields. Reading ends at the first position in bases.
    """
    if not os.path.isfile(path):  # a pipe can be read only once
        return None
    pieces = [np.empty(0)]
    for _, lines in line_batches(path, limits=limits.UNSPLIT):
        rows = [line.split(None, n_fields)[:n_fields] for line in lines]
        if any(len(row) < n_fields or row[3] != "0" for row in rows):
            return None
        numbers = (None if row[0] == "0" else parse_number(row[2], True) for row in rows)
        pieces.append(np.array(list(numbers), float))  # in which None becomes NaN

    centimorgans = np.concatenate(pieces)
    is_placed = (centimorgans >= 0) & (centimorgans < _LONGEST_MAP)
    if not centimorgans[is_placed].any():
        return None
    log.info("%s has no position in bases, so its column of centimorgans is used.", path)
    # A genetic map begins at 0 cM, but 0 would mean unplaced.
    stored = np.maximum(1, np.round(centimorgans * PER_CENTIMORGAN))
    return np.where(is_placed, stored, 0).astype(np.int64)


def with_any_genetic_map(variants: Variants, path: Path, n_fields: int) -> tuple[Variants, bool]:
    """Return a file's variants, and whether they have now been placed by its centimorgans."""
    positions = None if variants.position.any() else genetic_positions(path, n_fields)
    if positions is None:
        return variants, False
    return replace(variants, position=positions), True
