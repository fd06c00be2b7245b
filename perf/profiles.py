"""Where a command's time goes, from py-spy's samples of its working threads on every rank."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

_FRAME = re.compile(r"(?:\S*\.)?(\S+) \(.*/hpcgen/(?!.*site-packages)(\S+)\.py\)$")
_SLEEPS = "Condition.wait ", "Thread._wait_for_tstate_lock ", "_worker "
_LONGEST_SECONDS = 40  # of a longer command, only the beginning is sampled
_LEAST_SHARE = 0.04


def sampler(program: Path, samples: Path) -> list[object]:
    """The words to put before a command."""
    options = "--format raw --subprocesses --nolineno --full-filenames --rate 50 --duration"
    return [program, "record", *options.split(), _LONGEST_SECONDS, "--output", samples, "--"]


def shares(stacks: Iterable[str]) -> list[tuple[str, float]]:
    """The largest first. A line is frames joined by semicolons, and their number of samples."""
    counts: Counter[str] = Counter()
    for line in stacks:
        stack, _, n_samples = line.rpartition(" ")
        if not (frames := stack.split(";"))[-1].startswith(_SLEEPS):
            counts[_place(frames)] += int(n_samples)
    ranked = [(place, n / counts.total()) for place, n in counts.most_common()]
    return [(place, share) for place, share in ranked if share >= _LEAST_SHARE]


def _place(frames: list[str]) -> str:
    """Our innermost function, which stands for the kernels and libraries that it calls."""
    if any(frame.startswith("_find_and_load ") for frame in frames):
        return "imports"
    for ours in filter(None, map(_FRAME.match, reversed(frames))):
        if ours.groups() != ("__call__", "kernels/native"):
            return f"{ours[2]}:{ours[1]}"
    return "the interpreter"
