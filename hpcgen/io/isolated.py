"""Running a reader in a process of its own, since C libraries can crash on a damaged file.

The child is this module, run as a program. Its argument names the reader, and it answers on its
standard output with pickled messages: one for each item, and then one for the end or the failure.
"""

import contextlib
import importlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from hpcgen.errors import HpcgenError, InputError

_ITEM, _FAILURE, _END = range(3)  # the kinds of message


def run(
    reader: Callable[..., Iterator],
    path: Path,
    *arguments: Any,
    feed: Iterator[bytes] | None = None,
) -> Iterator[Any]:
    """Yield what reader(path, *arguments) yields in a child process.

    reader must be a function at the top of a module. The bytes of feed go to its standard input.
    """
    process = _start_child(reader, path, arguments)
    assert process.stdout
    feed_failures: list[BaseException] = []
    feeder = threading.Thread(target=_feed, args=(feed, process.stdin, feed_failures), daemon=True)
    feeder.start()
    try:
        while True:
            kind, value = _receive(process.stdout)
            if kind != _ITEM:
                break
            yield value
    finally:
        process.kill()
        process.stdout.close()
        process.wait()

    if kind == _END:
        feeder.join()
    if feed_failures:  # these come first, since the reader saw them only as an early end
        raise feed_failures[0]
    if kind == _FAILURE:
        raise value or InputError(
            f"{path} crashed the library that reads it, so it is probably damaged. "
            "Check it with the program that wrote it, or copy it again."
        )


def _start_child(reader: Callable[..., Iterator], path: Path, arguments: tuple) -> subprocess.Popen:
    """Start the process that runs a reader, with the same import path as this one."""
    call = pickle.dumps((reader.__module__, reader.__name__, path, arguments)).hex()
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    # Schedulers and terminals signal every process of a job, but it is for this one to decide.
    # A child inherits blocked signals, so that none can end it even while it starts.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1))
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, call],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _receive(pipe: IO[bytes]) -> tuple[int, Any]:
    """Return the kind and the value of the child's next message, or (_FAILURE, None) if it died."""
    try:
        return pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        return _FAILURE, None


def _feed(chunks: Iterator[bytes] | None, pipe: IO[bytes], failures: list[BaseException]) -> None:
    """Write chunks to the child and close the pipe. A failure to get them is added to failures."""
    with contextlib.suppress(BrokenPipeError), pipe:
        try:
            for chunk in chunks or ():
                pipe.write(chunk)
        except BrokenPipeError:
            raise
        except BaseException as error:
            failures.append(error)


def _serve() -> None:
    """Run the reader in the child, and send its items to the parent."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # if the parent is killed, so is this
    # Keep the pipe for messages alone: whatever a library prints goes to standard error.
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def send(kind: int, value: Any) -> None:
        pickle.dump((kind, value), out, pickle.HIGHEST_PROTOCOL)
        out.flush()

    module, name, path, arguments = pickle.loads(bytes.fromhex(sys.argv[1]))
    try:
        reader = getattr(importlib.import_module(module), name)
        for item in reader(path, *arguments):
            send(_ITEM, item)
    except HpcgenError as error:
        send(_FAILURE, error)
    except ImportError as error:
        send(_FAILURE, HpcgenError(f"Cannot read {path}: {error}. Install hpcgen again."))
    except Exception as error:  # these libraries raise bare Exceptions
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        send(_FAILURE, InputError(f"{path} is damaged or cut short ({cause}). Copy it again."))
    else:
        send(_END, None)


if __name__ == "__main__":
    _serve()
