"""Tables of genotypes."""

from pathlib import Path

from hpcgen.io import matrices
from hpcgen.io.genotypes import Stream
from hpcgen.io.request import Request


def read(path: Path, request: Request) -> Stream:
    """Open a table of genotypes, or a binary matrix of them."""
    return matrices.as_genotypes(matrices.read(path, request))
