"""BGEN files."""

from pathlib import Path

from hpcgen.errors import InputError
from hpcgen.io.genotypes import Stream
from hpcgen.io.request import Request


def files(path: Path) -> list[Path]:
    """Return the .bgen file, and its .sample file if it has one."""
    return [path]


def read(path: Path, request: Request) -> Stream:
    raise InputError(f"{path} is BGEN. Convert it with `plink2 --make-bed`.")
