"""Numbers such as -9, -999 and 9999, which stand for a missing value unless they are real ones.

A code is judged by the other numbers of its column. Far from them it is missing, and among them it
is a value. In between, only the user can tell.
"""

import enum
import re
from collections import Counter

import numpy as np

_NINES = re.compile(r"-?(9|99+(\.9+)?)")
# Surveys and instruments have further codes, such as -888 and 9998. They are never assumed.
_RARER_CODES = frozenset(
    {-77, -88, -97, -98, -9.9, -9.99, -9.999, -32767, -32768, -1e9, -1e10, -1e30, 1e30}
    | {
        sign * int(digits)
        for sign in (1, -1)
        for n in range(2, 7)
        for digits in ("6" * n + "6", "7" * n + "7", "8" * n + "8", "9" * n + "7", "9" * n + "8")
    }
)
_INTEGER_NA = -(2.0**31)  # R's missing integer, as other programs see it
_FEW = 0.25  # the largest share of a column that a few 9s may be
_NEAR_MINUS_NINE = 2  # values this close to -9 are near it, however little they vary
_LONG_TAIL = 3  # times the range of the other values, by which a real one may lie beyond them
_HEAP_FACTOR = 3  # by which a code must outnumber every other value to stand out among them


class Verdict(enum.Enum):
    MISSING = enum.auto()
    VALUE = enum.auto()
    DOUBTFUL = enum.auto()


def judge(counts: Counter[float], n_words: int) -> dict[float, Verdict]:
    """Return a verdict on each number of a column that could be a code.

    counts has the frequencies of the column's numbers, and n_words is that of its distinct words.
    """
    codes = sorted(filter(could_be_code, counts))
    rarer_codes = _far_rarer_codes(counts, codes)
    if not codes:
        return dict.fromkeys(rarer_codes, Verdict.DOUBTFUL)
    others = np.array(sorted(set(counts) - {*codes, *rarer_codes}))
    if not len(others):
        # The codes are the only numbers. A 9 is then missing only beside the two words of a status.
        return {
            code: Verdict.MISSING if code != 9 or n_words == 2 else Verdict.VALUE for code in codes
        }

    frequencies = np.array([counts[number] for number in others.tolist()])
    with np.errstate(over="ignore", invalid="ignore"):  # absurd numbers are refused later
        mean = np.average(others, weights=frequencies)
        deviation = float(np.sqrt(np.average((others - mean) ** 2, weights=frequencies)))

    verdicts = dict.fromkeys(rarer_codes, Verdict.DOUBTFUL)
    for code in codes:
        if code == -9:
            verdicts[code] = _judge_minus_nine(others, deviation)
        elif code == 9:
            verdicts[code] = _judge_nine(others, counts[9] / (counts[9] + frequencies.sum()))
        else:
            is_heap = counts[code] >= _HEAP_FACTOR * frequencies.max()
            verdict = _judge_long_code(code, others, deviation, is_heap)
            # The tail of a skewed trait may well reach a single 99.
            is_in_tail = others[-1] < code < min(100, others[-1] + _LONG_TAIL * np.ptp(others))
            is_lone = verdict is Verdict.MISSING and counts[code] == 1 and is_in_tail
            verdicts[code] = Verdict.DOUBTFUL if is_lone else verdict
    return verdicts


def _far_rarer_codes(counts: Counter[float], codes: list[float]) -> list[float]:
    """Return the rarer codes that lie far beyond all the other numbers of a column."""
    found = sorted(float(code) for code in _RARER_CODES if code in counts)
    others = set(counts) - {*codes, *found} if found else set()
    if len(others) < 2:
        return []
    low, high = min(others), max(others)
    reach = _LONG_TAIL * (high - low)
    return [
        code
        for code in found
        if max(low - code, code - high) > max(reach, abs(code) / 4) or code < 0 <= low
    ]


def has_any_code(numbers: np.ndarray) -> bool:
    """Return whether judge() might have a verdict on any of some numbers."""
    large = numbers[abs(numbers) >= 9].tolist()
    return not _RARER_CODES.isdisjoint(large) or any(map(could_be_code, large))


def could_be_code(number: float) -> bool:
    """Return whether a number is one of those that are used for missing values."""
    if abs(number) < 99 and abs(number) != 9:
        return False
    return number == _INTEGER_NA or bool(_NINES.fullmatch(repr(number).removesuffix(".0")))


def _judge_minus_nine(others: np.ndarray, deviation: float) -> Verdict:
    """PLINK's code is missing unless other negative values are near it."""
    is_near = abs(others[others < 0] + 9) <= max(_NEAR_MINUS_NINE, deviation)
    return Verdict.DOUBTFUL if is_near.any() else Verdict.MISSING


def _judge_nine(others: np.ndarray, share: float) -> Verdict:
    """9 is an ordinary number, except beside a status or beyond the end of a short scale."""
    if others.tolist() in ([0, 1], [1, 2]):
        return Verdict.MISSING if share <= _FEW else Verdict.DOUBTFUL
    if len(others) < 2 or share > _FEW:
        return Verdict.VALUE
    gap = 9 - others[-1]
    is_apart = gap >= np.ptp(others) and gap > 2 * np.diff(others).max() and others[0] <= 1
    return Verdict.DOUBTFUL if is_apart else Verdict.VALUE


def _judge_long_code(code: float, others: np.ndarray, deviation: float, is_heap: bool) -> Verdict:
    """Judge a code like -99 or 9999. is_heap says that it is far commoner than any other value."""
    gap = abs(others - code).min()
    if gap > max(np.ptp(others), abs(code) / 10) or code < 0 <= others[0]:
        return Verdict.MISSING
    # The most extreme value is seldom exactly 999 by chance, though it often is 99.
    is_extreme = not others[0] < code < others[-1]
    is_apart = abs(code) >= 999 or gap > max(deviation, 2 * np.diff(others).max(initial=1))
    return Verdict.DOUBTFUL if is_heap or (is_extreme and is_apart) else Verdict.VALUE
