"""Sizes and durations as people type and read them."""

import re

MIB = 2**20

_NUMBER = r"\d+(?:\.\d*)?|\.\d+"
_BYTES = {"k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def parse_size(text: str) -> int:
    """Return the bytes in a size such as 512M, 4G or 1.5GiB. A bare number is in MiB."""
    match = re.fullmatch(rf"({_NUMBER}) ?(?:([kmgt])(?:i?b)?)?", text.strip().lower())
    if not match or float(match[1]) == 0:
        raise ValueError(f"{text!r} is not a size such as 512M or 4G")
    number, unit = match.groups("m")
    return int(float(number) * _BYTES[unit])


def parse_duration(text: str) -> float:
    """Return the seconds in a duration such as 90s or 1h30m, or SLURM's [D-]HH:MM:SS or MM:SS.

    A bare number is in seconds.
    """
    typed = text.strip().lower().replace("min", "m")
    if re.fullmatch(_NUMBER, typed):
        return float(typed)
    if re.fullmatch(rf"(?:(?:{_NUMBER}) ?[dhms] ?)+", typed):
        parts = re.findall(rf"({_NUMBER}) ?([dhms])", typed)
        return sum(float(number) * _SECONDS[unit] for number, unit in parts)
    if match := re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):([0-5]?\d)", typed):
        days, hours, minutes, seconds = map(int, match.groups("0"))
        return days * _SECONDS["d"] + hours * _SECONDS["h"] + minutes * _SECONDS["m"] + seconds
    raise ValueError(f"{text!r} is not a duration such as 90s, 12h or 11:30:00")


def format_size(n_bytes: float) -> str:
    """Return a size for a message, such as "512 bytes", "1.5 GiB" or "40 GiB"."""
    size = n_bytes
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if size < 1024:
            n_decimals = 1 if size < 10 and unit != "bytes" else 0
            return f"{size:.{n_decimals}f} {unit}"
        size /= 1024
    return f"{size:,.1f} TiB"


def format_duration(seconds: float) -> str:
    """Return a duration for a message, such as "2.5 s", "40 min", "1.7 h" or "3.0 days"."""
    if seconds < 100:
        return f"{seconds:.1f} s"
    if seconds < 100 * _SECONDS["m"]:
        return f"{seconds / _SECONDS['m']:.0f} min"
    if seconds < 2 * _SECONDS["d"]:
        return f"{seconds / _SECONDS['h']:.1f} h"
    return f"{seconds / _SECONDS['d']:,.1f} days"


def counted(n: int, noun: str) -> str:
    """Return a count with its noun, such as "1 variant" or "2,000 variants"."""
    return f"{n:,} {noun}" if n == 1 else f"{n:,} {noun}s"


def is_stricter(p_max: float, threshold: float) -> bool:
    """Return whether a limit on P is below a threshold by more than the rounding of its print.

    A user may copy the threshold from the log, where it has two digits.
    """
    return p_max < 0.95 * threshold
