"""Runs commands in this process, for the tests that follow a message's advice."""

import shlex
import time

import pytest

from hpcgen.cli.main import hpcgen
from hpcgen.errors import HpcgenError
from hpcgen.run.options import Launch
from hpcgen.runtime.comm import Communicator


def run(line):
    """Run a command in this process."""
    words = [*shlex.split(line), "--quiet"] + ([] if "--out" in line else ["--out", "x"])
    if words[0] in ("epistasis", "similarity", "kinship", "lmm"):
        words += ["--device", "cpu"]
    launch = Launch(Communicator(), f"hpcgen {line}", time.monotonic())
    hpcgen.main(words, obj=launch, standalone_mode=False)


def refusal(line):
    with pytest.raises(HpcgenError) as caught:
        run(line)
    return str(caught.value)


def follow(line, advice):
    """A line has [old|new] for each change. Without the changes, it must get that advice."""
    pieces = [piece.split("|") for piece in line.replace("]", "[").split("[")]
    assert advice in refusal("".join(piece[0] for piece in pieces))
    run("".join(piece[-1] for piece in pieces))
