"""Dates and times in a column of a table, as numbers of days."""

import contextlib
import re
from collections.abc import Collection, Iterable
from datetime import MAXYEAR, MINYEAR, datetime

_EPOCH = datetime(1970, 1, 1)
_SECONDS_IN_DAY = 86400
_N_TRIED = 40  # texts on which every format is tried
_LONGEST_SHORT_SPAN = 20 * 366  # days over which years of two digits are taken to share a century

_TIME = re.compile(
    r"(?:^|[ t])(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?"
    r" ?(?:[a-z]{1,4}|[+-]\d\d:?(?:\d\d)?)?$",  # the zone is ignored, so times are local
    re.ASCII,
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_NEEDLESS_LETTERS = re.compile(r"(?<=\d)(st|nd|rd|th)\b|(?<=\bsep)t\b")  # of 3rd and Sept
_PUNCTUATION = re.compile(r"[-/., ]+")
_UNPUNCTUATED = re.compile(r"(19\d\d|20\d\d)(\d\d)(\d\d)|(\d\d?)([a-z]{3})(\d\d|\d{4})", re.ASCII)

# The formats have "-" for any punctuation. The empty one is for a time of day alone.
_FORMATS = (
    "",
    *"%Y-%m-%d %d-%m-%Y %m-%d-%Y %d-%m-%y %m-%d-%y %y-%m-%d".split(),
    *"%d-%b-%Y %d-%B-%Y %b-%d-%Y %B-%d-%Y %Y-%b-%d %d-%b-%y %d-%B-%y %b-%d-%y".split(),
)
_PARTIAL_FORMATS = "%Y-%m %m-%Y %b-%Y %B-%Y %b-%y %d-%b-%Y %d-%B-%Y %B-%d-%Y".split()


class UnclearDateError(ValueError):
    """A column has dates, but one cannot be read. The message is worded to follow its text."""

    def __init__(self, text: str, problem: str) -> None:
        super().__init__(problem)
        self.text = text


def as_days(texts: Collection[str]) -> dict[str, float] | None:
    """Return the days since 1970 for each distinct text of a column, or None if it has no dates.

    The whole column has one format, so a 13 anywhere tells the day from the month.
    """
    ordered = sorted(texts)
    tried = ordered[:: max(1, len(ordered) // _N_TRIED)]
    formats = [
        format for format in _FORMATS if _most_succeeded(_days(text, format) for text in tried)
    ]
    if not formats:
        if _most_succeeded(_is_partial(text) or None for text in tried):
            raise UnclearDateError(next(filter(_is_partial, tried)), "is only a part of a date")
        return None

    readings = []
    misfits: list[list[str]] = []
    for format in formats:
        days = {text: day for text in ordered if (day := _days(text, format)) is not None}
        if len(days) < len(ordered):
            misfits.append([text for text in ordered if text not in days])
        elif "%y" not in format or max(days.values()) - min(days.values()) < _LONGEST_SHORT_SPAN:
            readings.append(days)
    if not readings and len(misfits) < len(formats):
        raise UnclearDateError(ordered[0], "is a date whose century is not clear")
    if not readings:
        raise UnclearDateError(min(misfits, key=len)[0], "is not a date like the other values")
    for text in ordered:
        if len({days[text] for days in readings}) > 1:
            raise UnclearDateError(text, "is a date whose day and month could be either way round")
    return readings[0]


def _most_succeeded(results: Iterable[object]) -> bool:
    """Return whether most of some results are not None."""
    succeeded = [result is not None for result in results]
    return sum(succeeded) > len(succeeded) / 2


def _days(text: str, format: str) -> float | None:
    """Return the days since 1970 of a date that may have a time, or None if it has another form."""
    text = _NEEDLESS_LETTERS.sub("", _WEEKDAY.sub("", text.lower()))
    seconds = 0.0
    if time := _TIME.search(text):
        hour, minute, second, half = time.groups()
        hours = int(hour) % 12 + (12 if half == "pm" else 0) if half else int(hour)
        seconds = 3600 * hours + 60 * int(minute) + float(second or 0)
        text = text[: time.start()]
    if not format:
        return None if text else seconds / _SECONDS_IN_DAY
    if parts := _UNPUNCTUATED.fullmatch(text):
        text = "-".join(filter(None, parts.groups()))
    try:
        date = datetime.strptime(_PUNCTUATION.sub("-", text.strip(", ")), format)
    except ValueError:
        return None
    if date.year in (MINYEAR, MAXYEAR):  # which databases write for a missing date
        return None
    return (date - _EPOCH).days + seconds / _SECONDS_IN_DAY


def _is_partial(text: str) -> bool:
    """Return whether a text is a date without its day, as 2021-03, or its year, as 1-Mar."""
    text = _PUNCTUATION.sub("-", text)
    for format in _PARTIAL_FORMATS:
        with contextlib.suppress(ValueError):
            date = datetime.strptime(f"{text}-2000" if "%d" in format else text, format)
            return 1900 <= date.year < 2100
    return False
