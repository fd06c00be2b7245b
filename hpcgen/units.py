"""Sizes and durations as people type and read them."""

import re

MIB = 2**20

_NUMBER = r"\d+(?:\.\d*)?|\.\d+"
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def parse_size(text: str) -> int:
    """Bytes, from 512M, 4G, 1.5GiB or a bare number of MiB."""
    match = re.fullmatch(rf"({_NUMBER}) ?(?:([kmgt])(?:i?b)?)?", text.strip().lower())
    if not match or float(match[1]) == 0:
        raise ValueError(f"{text!r} is not a size such as 512M or 4G")
    return int(float(match[1]) * 1024 ** (1 + "kmgt".index(match[2] or "m")))


def parse_duration(text: str) -> float:
    """Seconds, from 90s, 1h30m, SLURM's [D-]HH:MM:SS and MM:SS, or a bare number of seconds."""
    typed = text.strip().lower().replace("min", "m")
    if re.fullmatch(_NUMBER, typed):
        return float(typed)
    if re.fullmatch(rf"(?:(?:{_NUMBER}) ?[dhms] ?)+", typed):
        parts = re.findall(rf"({_NUMBER}) ?([dhms])", typed)
        return sum(float(number) * _SECONDS[unit] for number, unit in parts)
    if match := re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):([0-5]?\d)", typed):
        fields = zip(match.groups("0"), _SECONDS.values(), strict=True)
        return sum(int(number) * seconds for number, seconds in fields)
    raise ValueError(f"{text!r} is not a duration such as 90s, 12h or 11:30:00")


def format_size(n_bytes: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if n_bytes < 1024:
            return f"{n_bytes:.{int(n_bytes < 10 and unit != 'bytes')}f} {unit}"
        n_bytes /= 1024
    return f"{n_bytes:,.1f} TiB"


def format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    if seconds < 6000:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 2 * 86400 else f"{seconds / 86400:,.1f} days"


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}" if n == 1 else f"{n:,} {noun}s"
