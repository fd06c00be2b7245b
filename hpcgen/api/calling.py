"""What every Python function does around its command: ranks, arguments, messages and results."""

import contextlib
import os
import shlex
import tempfile
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen import storage
from hpcgen.api import commands
from hpcgen.api.arguments import Arguments
from hpcgen.api.wording import Rewording
from hpcgen.data.options import ARRAY
from hpcgen.errors import HpcgenError, UsageError
from hpcgen.options import InMemory, as_text, files, flag_of
from hpcgen.run.options import Launch
from hpcgen.run.results import Outcome
from hpcgen.runtime.agreement import require_same_version
from hpcgen.runtime.comm import Communicator, MpiCommunicator
from hpcgen.runtime.watch import Watch

_NEED_OUT = ("phase", "plink_output", "format", "time_limit")


def call(command: str, arguments: dict[str, Any]) -> Outcome:
    """Run a command for a public function, and return the root's outcome on every rank.

    `arguments` is that function's locals(), which has its further keywords under "options".
    """
    given = arguments | arguments["options"]
    del given["options"]
    for keyword in given:
        if keyword not in (*commands.OPTIONS[command], "data", "comm"):
            raise TypeError(f"{command}() got an unexpected keyword argument {keyword!r}")
    given = {
        keyword: bool(value) if isinstance(value, np.bool_) else value
        for keyword, value in given.items()
        if value is not None
    }
    given.setdefault("quiet", True)

    with _communicator(given.pop("comm", None)) as comm, contextlib.ExitStack() as cleanup:
        require_same_version(comm, may_be_late=True)

        # Without `out`, the checkpoint still needs a folder that all ranks can reach.
        keeps_files = comm.broadcast("out" in given)
        scratch = None
        if not keeps_files:
            scratch = comm.from_root(lambda: _temporary_folder(given, comm, cleanup))
            given["out"] = scratch / "result"

        # Only rank 0's arguments count. The others need to know only that an array was given.
        cleanup.enter_context(Rewording(commands.OPTIONS[command], scratch).applied())
        folder = Path(given.get("out", ".")).absolute().parent
        converted = comm.on_root(lambda: Arguments(command, given, folder).keywords()) or {}
        # All ranks parse the same text, and a generator is read only once.
        shared = comm.from_root(lambda: _without_arrays(command, converted))
        arrays = {key: value for key, value in converted.items() if isinstance(value, InMemory)}
        typed = _command_line(command, shared, keeps_files)

        launch = Launch(
            comm, typed, time.monotonic(), returns_results=True, keeps_files=keeps_files
        )
        with Watch(comm, launch.stopper).watching():
            outcome = getattr(commands, command)(launch, shared | arrays)
        return comm.broadcast(outcome)


@contextlib.contextmanager
def _communicator(callers: Any) -> Iterator[Communicator]:
    """Yield our own copy of the caller's communicator, and abort on an unforeseen failure.

    Such a failure is one rank's alone, and the others would wait for it for ever.
    """
    if callers is None or callers.size == 1:
        yield Communicator()
        return
    comm = MpiCommunicator(callers.Dup())
    try:
        yield comm
    except HpcgenError:
        raise
    except BaseException:
        traceback.print_exc()
        comm.abort()
    finally:
        comm.free()


def _temporary_folder(
    given: dict[str, Any], comm: Communicator, cleanup: contextlib.ExitStack
) -> Path:
    """Make the folder that stands in for `out`, or refuse a keyword that needs a real `out`."""
    for keyword in _NEED_OUT:
        value = given.get(keyword, False)
        if value is not False and value != "h5":  # which is the default `format`
            raise UsageError(f"{keyword} is for files that are kept. Name them with out.")
    parent = Path.cwd() if comm.size > 1 else Path(tempfile.gettempdir())
    with storage.writing(parent):
        # A step that a stop has left behind may still be writing there.
        folder = tempfile.TemporaryDirectory(
            prefix=".hpcgen-", dir=parent, ignore_cleanup_errors=True
        )
    return Path(cleanup.enter_context(folder))


def _without_arrays(command: str, keywords: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords as text, with the name of each thing in memory in its place."""
    options = commands.OPTIONS[command]
    shared: dict[str, Any] = {}
    for keyword, value in keywords.items():
        if isinstance(value, InMemory):
            shared[keyword] = f"python:{value}"
        elif value is None or isinstance(value, bool) or keyword not in options:
            shared[keyword] = value
        elif options[keyword].parse is files and not isinstance(value, str | os.PathLike):
            shared[keyword] = list(map(os.fspath, value))
        else:
            shared[keyword] = as_text(value, options[keyword].separator)
    return shared


def _command_line(command: str, shared: dict[str, Any], keeps_files: bool) -> str:
    """Return the call as the log and the summary record it."""
    words = ["hpcgen", command]
    for keyword, value in shared.items():
        if keyword == ARRAY:  # which the command line would be given as a matrix of copies
            words.append(f"--matrix={value}")
        elif value is True:
            words.append(flag_of(keyword))
        elif value and (keeps_files or keyword != "out"):
            texts = value if isinstance(value, list) else [value]
            words += [f"{flag_of(keyword)}={text}" for text in texts]
    return shlex.join(words)
