"""Runs hpcgen and notes rank 0's collective calls: python -m perf.tracing TRACE.json ARGUMENT..."""

import json
import pickle
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from hpcgen.runtime.comm import MpiCommunicator

# Each of these waits once for all ranks. The other collective calls are made of them.
_COLLECTIVES = "any", "broadcast", "greet", "node", "reduce", "scatter", "split"


class Call(NamedTuple):
    """One collective call, as rank 0 saw it."""

    name: str
    caller: str
    seconds_before: float  # since the end of the previous call
    n_bytes: int  # that it broadcast


def read(path: Path) -> list[Call]:
    return [Call(*call) for call in json.loads(path.read_text())]


def _main(trace: Path) -> None:
    calls: list[Call] = []
    last_end = time.perf_counter()

    def noting(name: str, collective: Callable[..., Any]) -> Callable[..., Any]:
        def call(comm: MpiCommunicator, *arguments: Any) -> Any:
            nonlocal last_end
            seconds = time.perf_counter() - last_end
            value = collective(comm, *arguments)
            if comm.is_root:
                n_bytes = _pickled_bytes(value) if name == "broadcast" else 0
                calls.append(Call(name, _caller(), seconds, n_bytes))
            last_end = time.perf_counter()
            return value

        return call

    for name in _COLLECTIVES:
        setattr(MpiCommunicator, name, noting(name, getattr(MpiCommunicator, name)))
    from hpcgen.__main__ import main

    try:
        main()
    finally:
        from hpcgen.runtime.comm import launcher_rank

        if launcher_rank() == 0:
            trace.write_text(json.dumps(calls))


def _pickled_bytes(value: object) -> int:
    buffers: list[pickle.PickleBuffer] = []
    text = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return len(text) + sum(buffer.raw().nbytes for buffer in buffers)


def _caller() -> str:
    """Return the innermost function on the stack that is outside the communicator."""
    codes = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe(2)))
    return next(code.co_qualname for code in codes if Path(code.co_filename).parent.name != "comm")


if __name__ == "__main__":
    _main(Path(sys.argv.pop(1)))
