"""The windows of the genome within which rows count as neighbours, and so share a fold."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hpcgen.io.chromosomes import plain_name

WINDOW_BASES = 10**6

# An ID that begins with a locus. Before a colon, any name may be a chromosome's. But 1_500 could
# mean anything, so it needs `chr` or TASSEL's `S` before it, or an allele after it.
_LOCUS = re.compile(
    r"""
    (?P<chromosome>
        [\w.]++ (?=:)
        | (?:chr|S) (?:\d+[a-z]?|[XYZW]|MT?)
        | (?:\d{1,2}[a-z]?|[XYZW]|MT?) (?= [_-]\d+[_-][-ACGTID]+ (?![a-z\d]) )
    )
    [:_-] (?:g\.)?
    (?P<position> \d{1,3}(?:,\d{3}){1,3} | \d{1,12} )
    """,
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)


class Windows:
    """Gives the windows numbers, in the order in which they first occur."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[str, float], int] = {}

    def __len__(self) -> int:
        return len(self._numbers)

    def of(self, chromosomes: Sequence[str], positions: np.ndarray) -> np.ndarray:
        """Return the number of each locus's window, as int32."""
        loci = list(zip(chromosomes, (positions // WINDOW_BASES).tolist(), strict=True))
        number_of = {
            (name, window): self._numbers.setdefault((plain_name(name), window), len(self))
            for name, window in dict.fromkeys(loci)
        }
        return np.fromiter(map(number_of.__getitem__, loci), np.int32, len(loci))


class WindowsOfIds(NamedTuple):
    """The windows that the rows' IDs give."""

    numbers: np.ndarray  # int32 (rows,). A row whose ID is no locus has a window to itself.
    is_placed: np.ndarray  # bool (rows,): whether the ID is a locus


def windows_of_ids(blocks: Iterable[Sequence[str]], labels: np.ndarray) -> WindowsOfIds | None:
    """Return the rows' windows if their IDs are loci, such as chr1:500:A:G, and otherwise None.

    They count as loci if most of one class's are, and if some position is beyond the first window,
    as the number of a plate's well would not be.
    """
    windows = Windows()
    pieces = []
    last_position = 0
    for ids in blocks:
        matches = list(map(_LOCUS.match, ids))
        loci = [match.groups() for match in matches if match]
        positions = np.array([int(digits.replace(",", "")) for _, digits in loci], np.int64)
        last_position = positions.max(initial=last_position)
        numbers = np.full(len(ids), -1, np.int32)
        numbers[list(map(bool, matches))] = windows.of([name for name, _ in loci], positions)
        pieces.append(numbers)

    numbers = np.concatenate(pieces)
    is_placed = numbers >= 0
    share_placed = max(is_placed[labels == label].mean() for label in (0, 1))
    if share_placed <= 0.5 or last_position < WINDOW_BASES:
        return None
    numbers[~is_placed] = len(windows) + np.arange(np.count_nonzero(~is_placed))
    return WindowsOfIds(numbers, is_placed)
