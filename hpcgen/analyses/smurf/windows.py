"""The windows of the genome within which rows count as neighbours, and so share a fold."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from hpcgen.io.chromosomes import plain_name

WINDOW_BASES = 10**6

# An ID that begins with a locus. 1_500 could name anything, so it needs `chr` or an allele.
_LOCUS = re.compile(
    r"""
    (?= chr | \w+: | \w+[_-]\d+[_-][ACGT]+(?![a-z]) )
    (?P<chromosome> chr[a-z\d]+ | \d{1,2}[a-z]? | [XYZW] | MT? )
    [:_-] (?:g\.)?
    (?P<position> \d{1,12} )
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


def windows_of_ids(blocks: Iterable[Sequence[str]]) -> np.ndarray | None:
    """Return each row's window as int32, if the IDs are loci such as chr1:500:A:G, or else None.

    They are loci if most of them are, and if some position is beyond the first window, as a number
    of a plate's well would not be. A row with any other ID has a window to itself.
    """
    windows = Windows()
    pieces: list[np.ndarray] = []
    last_position = 0
    for ids in blocks:
        matches = list(map(_LOCUS.match, ids))
        loci = [match.groups() for match in matches if match]
        if not pieces and not loci:  # which spares reading the rest
            return None
        positions = np.array([int(position) for _, position in loci], np.int64)
        last_position = positions.max(initial=last_position)
        numbers = np.full(len(ids), -1, np.int32)
        numbers[list(map(bool, matches))] = windows.of([name for name, _ in loci], positions)
        pieces.append(numbers)

    numbers = np.concatenate(pieces)
    others = np.flatnonzero(numbers < 0)
    if 2 * len(others) >= len(numbers) or last_position < WINDOW_BASES:
        return None
    numbers[others] = len(windows) + np.arange(len(others))
    return numbers
