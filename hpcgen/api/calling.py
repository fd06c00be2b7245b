"""A call runs the command itself, and reads back the files that it wrote."""

import contextlib
import json
import os
import shlex
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import click
import numpy as np
import pandas as pd

from hpcgen import storage
from hpcgen.analyses.options import Launch
from hpcgen.api.naming import IN_MEMORY, naming_arguments
from hpcgen.api.staging import Stage
from hpcgen.api.types import KinshipResult, Result
from hpcgen.cli.main import hpcgen
from hpcgen.cli.options import FORECAST
from hpcgen.errors import HpcgenError, UsageError
from hpcgen.io import kinship, result_tables
from hpcgen.runtime.agreement import require_same_version
from hpcgen.runtime.comm import Communicator, MpiCommunicator, Rooted
from hpcgen.runtime.watch import Watch

T = TypeVar("T")

_NEED_OUT = "phase", "plink_output", "format", "time_limit"


def call(name: str, arguments: dict[str, Any], read: Callable[[str | None, dict], T]) -> T:
    """arguments are the function's, with its further keywords as `options`."""
    command, given = hpcgen.commands[name], {"quiet": True} | arguments | arguments["options"]
    known = {option.name for option in command.params} | {"data", "comm", "options"}
    for keyword in given.keys() - known:
        raise TypeError(f"{name}() got an unexpected keyword argument {keyword!r}")
    given = {key: own for key, own in given.items() if own is not None and key != "options"}

    with _communicator(given.pop("comm", None)) as comm, contextlib.ExitStack() as cleanup:
        require_same_version(comm, may_be_late=True)
        line = Rooted(comm, lambda: _words(command, given, comm, cleanup))
        words, folder = line.share(lambda own: own)
        typed = shlex.join(["hpcgen", name, *words]).replace(f"{folder}{os.sep}", IN_MEMORY)
        cleanup.enter_context(naming_arguments(folder))
        launch = Launch(comm, typed, time.monotonic())
        with Watch(comm, launch.stopper).watching():
            try:
                with command.make_context(name, words, obj=launch) as context:
                    command.invoke(context)
            except click.ClickException as error:
                raise UsageError(error.format_message()) from None
        if context.params["dry_run"]:
            return read(None, comm.broadcast(context.meta[FORECAST]))
        prefix = str(context.params["out"])
        return comm.everywhere(lambda: read(prefix, json.loads(Path(f"{prefix}.json").read_text())))


def table_result(prefix: str | None, summary: dict) -> Result:
    def table(infix: str, is_wanted: object) -> pd.DataFrame | None:
        path = Path(f"{prefix}{infix}.tsv")
        return result_tables.read(path) if prefix and is_wanted and path.exists() else None

    analysis = summary.get("analysis")
    main = table("", analysis != "lmm" or summary["n_tests"])
    others = zip(
        (".clumps", ".variance", ".histogram"), ("epistasis", "lmm", "similarity"), strict=True
    )
    return Result(
        pd.DataFrame() if main is None else main,
        summary,
        *(table(infix, analysis == own) for infix, own in others),
    )


def kinship_result(prefix: str | None, summary: dict) -> KinshipResult:
    if summary.get("format") != "h5":
        return KinshipResult({}, pd.DataFrame(columns=["FID", "IID"]), summary)
    with kinship.FORMAT.open(path := Path(f"{prefix}.h5")) as file, kinship.FORMAT.reading(path):
        samples = {name: file[f"samples/{name.lower()}"].asstr()[:] for name in ("FID", "IID")}
        matrices = {kind: file[f"kinship/{kind}"][:] for kind in summary["kinds"]}
    return KinshipResult(matrices, pd.DataFrame(samples), summary)


@contextlib.contextmanager
def _communicator(theirs: Any) -> Iterator[Communicator]:
    """An unforeseen failure is one rank's alone, so it must end the others, which would wait."""
    if theirs is None or theirs.size == 1:
        yield Communicator()
        return
    comm = MpiCommunicator(theirs.Dup())
    try:
        yield comm
    except HpcgenError:
        raise
    except BaseException:
        traceback.print_exc()
        comm.abort()
    finally:
        comm.free()


def _words(
    command: click.Command, given: dict[str, Any], comm: Communicator, cleanup: contextlib.ExitStack
) -> tuple[list[str], Path]:
    """The command line, and the temporary folder of its arrays, which all ranks must reach."""
    for keyword in () if "out" in given else _NEED_OUT:
        if given.get(keyword, "h5") is not False and given.get(keyword, "h5") != "h5":
            raise UsageError(f"{keyword} is for files that are kept. Name them with out.")
    parent = Path(given.get("out", "x")).absolute().parent
    with storage.writing(parent):
        where = parent if "out" in given or comm.size > 1 else None
        folder = Path(
            cleanup.enter_context(tempfile.TemporaryDirectory(prefix=".hpcgen-", dir=where))
        )
        with naming_arguments(folder):
            files = Stage(folder, command.name or "").files({"out": folder / "result"} | given)
    words = []
    for key, value in files.items():
        option = f"--{key.replace('_', '-')}"
        if isinstance(value, bool | np.bool_):
            words += [option] * bool(value)
        elif isinstance(value, float) and value.is_integer():
            words.append(f"{option}={value:.0f}")
        elif key == "kinship":
            words += (f"{option}={os.fspath(path)}" for path in value)
        elif isinstance(value, Iterable) and not isinstance(value, str):
            words.append(f"{option}={('/' if key == 'phase' else ',').join(map(str, value))}")
        else:
            words.append(
                f"{option}={os.fspath(value) if isinstance(value, os.PathLike) else value}"
            )
    return words, folder
