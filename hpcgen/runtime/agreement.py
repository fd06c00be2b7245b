"""Checks that all ranks run the same code with the same options, before they share any work."""

import functools
import hashlib
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from hpcgen import __version__
from hpcgen.errors import HpcgenError, UsageError
from hpcgen.runtime.comm import Communicator, place

T = TypeVar("T")

_PACKAGE = Path(__file__).parents[1]
_GREETING_SECONDS = 120.0  # ranks start MPI together, so they greet within moments
_SAME_VERSION = "Install the same hpcgen on every host."


def require_same_version(comm: Communicator, may_be_late: bool = False) -> None:
    """Raise on every rank unless all run the same code. This must be their first exchange.

    may_be_late is for the ranks of a Python program, which may each have had other work to do.
    """
    if comm.size == 1:
        return
    if not comm.greet(None if may_be_late else _GREETING_SECONDS):
        # That rank would misread any further message, so there can be no orderly end.
        print(
            f"Error: Some rank runs another version of hpcgen than {place(comm.rank)}, which has "
            f"{_describe_code()}, or it does not answer. {_SAME_VERSION}",
            file=sys.stderr,
        )
        comm.abort()
    root_digest, root_code = comm.broadcast((_code_digest(), _describe_code()))

    def compare() -> None:
        if _code_digest() != root_digest:
            raise HpcgenError(
                f"This rank runs another version of hpcgen, {_describe_code()}, than rank 0, "
                f"which has {root_code}. {_SAME_VERSION}"
            )

    comm.everywhere(compare)


def require_same_options(
    comm: Communicator, options: Mapping[str, object], then: Callable[[], T]
) -> T:
    """Raise on every rank unless all have the same values, which are named as users know them.

    Return the value of then(), whose failure is also raised on every rank.
    """
    root_options = comm.broadcast(options)

    def compare() -> T:
        for name, value in options.items():
            if root_options.get(name) != value:
                raise UsageError(
                    f"This rank differs from rank 0 in {name}. Give all ranks the same command."
                )
        return then()

    return comm.everywhere(compare)


def _describe_code() -> str:
    return f"{__version__} (code {_code_digest()[:8]}) in {_PACKAGE}"


@functools.cache
def _code_digest() -> str:
    """Return a digest of the package's source, which tells apart two commits of one version."""
    digest = hashlib.sha256(__version__.encode())
    for path in sorted(_PACKAGE.rglob("*")):
        if path.suffix in (".py", ".cu") and not path.name.startswith("."):
            digest.update(path.read_bytes())
    return digest.hexdigest()
