"""IDs that differ only as spreadsheets, R and typists change them.

Those changes are of case, punctuation and leading zeros, and the X that R puts before a name that
does not begin with a letter. Such IDs are never matched, since 007 and 7 may be two samples.
"""

import re
from collections.abc import Iterable

_PARTS = re.compile(r"[0-9]+|[^\W0-9_]+")
_ADDED_X = re.compile(r"(?<!\S)x(?![^\W0-9_])")  # at the start of an FID or of an IID


def first_pair(ids: Iterable[str], other_ids: Iterable[str]) -> tuple[str, str] | None:
    """Return one of ids and one of other_ids that are similar but not equal, if there are any."""
    by_outline: dict[str, list[str]] = {}
    for other in other_ids:
        for outline in _outlines(other):
            by_outline.setdefault(outline, []).append(other)
    if not by_outline:
        return None
    for name in ids:
        for outline in _outlines(name):
            for other in by_outline.get(outline, ()):
                if name != other and not _have_other_numbers(name, other):
                    return name, other
    return None


def _parts(name: str) -> list[str]:
    """Return an ID's runs of digits and of letters. The .0 of a float is no part of it."""
    return _PARTS.findall(_ADDED_X.sub("", name.casefold().removesuffix(".0")))


def _outlines(name: str) -> list[str]:
    """Return an ID's letters and digits, with and without the leading zeros of its numbers."""
    parts = _parts(name)
    if not parts:
        return []
    return list(dict.fromkeys(["".join(parts), "".join(map(_without_zeros, parts))]))


def _without_zeros(part: str) -> str:
    return part.lstrip("0") or "0"


def _have_other_numbers(name: str, other: str) -> bool:
    """Return whether two IDs divide their digits into equally many numbers, as 1-11 and 11-1 do."""
    numbers, other_numbers = (
        [_without_zeros(part) for part in _parts(text) if part.isdigit()] for text in (name, other)
    )
    return len(numbers) == len(other_numbers) and numbers != other_numbers
