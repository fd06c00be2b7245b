"""Run a reader in a process of its own, since C libraries can crash on a damaged file."""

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

_ITEM, _FAILURE, _END = range(3)


def run(
    reader: Callable[..., Iterator],
    path: Path,
    *arguments: Any,
    feed: Iterator[bytes] | None = None,
) -> Iterator[Any]:
    """Yield what reader(path, *arguments) yields. feed goes to its standard input."""
    call = pickle.dumps((reader.__module__, reader.__name__, path, arguments)).hex()
    command = [sys.executable, "-P", "-m", __name__, call]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    failures: list[BaseException] = []
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    # Schedulers and terminals signal every process of a job, but it is for this one to decide.
    # A child inherits blocked signals, so that none can end it even while it starts.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1))
    try:
        process = subprocess.Popen(command, env=environment, **pipes)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    assert process.stdout
    feeder = threading.Thread(target=_feed, args=(feed, process.stdin, failures), daemon=True)
    feeder.start()
    try:
        while (message := _receive(process.stdout))[0] == _ITEM:
            yield message[1]
    finally:
        process.kill()
        process.stdout.close()
        process.wait()
    if message[0] == _END:
        feeder.join()
    if failures:  # which the reader saw only as an early end
        raise failures[0]
    if message[0] == _FAILURE:
        raise message[1] or InputError(
            f"{path} crashed the library that reads it, so it is probably damaged. "
            "Check it with the program that wrote it, or copy it again."
        )


def _receive(pipe: IO[bytes]) -> tuple[int, Any]:
    try:
        return pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        return _FAILURE, None


def _feed(chunks: Iterator[bytes] | None, pipe: IO[bytes], failures: list[BaseException]) -> None:
    with contextlib.suppress(BrokenPipeError), pipe:
        try:
            for chunk in chunks or ():
                pipe.write(chunk)
        except BrokenPipeError:
            raise
        except BaseException as error:
            failures.append(error)


def _serve() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # if the parent is killed, so is this
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def send(kind: int, value: Any) -> None:
        pickle.dump((kind, value), out, pickle.HIGHEST_PROTOCOL)
        out.flush()

    module, name, path, arguments = pickle.loads(bytes.fromhex(sys.argv[1]))
    try:
        for item in getattr(importlib.import_module(module), name)(path, *arguments):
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
