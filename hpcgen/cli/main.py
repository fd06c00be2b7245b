"""The hpcgen command: starts MPI, runs a subcommand, and turns any failure into one message."""

import contextlib
import gc
import logging
import os
import shlex
import sys
import threading
import time
import traceback
from typing import NoReturn

import click

from hpcgen import __version__, memory
from hpcgen.cli.analyses import epistasis, kinship, lmm, pca, predict, similarity
from hpcgen.cli.declaring import Group
from hpcgen.cli.simulate import simulate
from hpcgen.cli.smurf import smurf
from hpcgen.cli.tools import convert, doctor, gather, inspect, report, serve
from hpcgen.errors import HpcgenError, StoppedEarly
from hpcgen.run.options import Launch
from hpcgen.runtime import comm as communicators
from hpcgen.runtime import stopping
from hpcgen.runtime.agreement import require_same_version
from hpcgen.runtime.comm import Communicator, place
from hpcgen.runtime.watch import Watch

_FINALIZE_SECONDS = 60.0
_THREADS_SECONDS = 0.2


@click.group(
    cls=Group,
    epilog="mpiexec -n 4 hpcgen epistasis --bfile study --out hits && hpcgen report hits",
    commands=[
        epistasis,
        similarity,
        kinship,
        lmm,
        predict,
        pca,
        smurf,
        report,
        serve,
        gather,
        inspect,
        convert,
        simulate,
        doctor,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="hpcgen")
def hpcgen() -> None:
    """Exhaustive genomics computations. Every analysis also runs under mpiexec or srun."""


def main() -> NoReturn:
    started = time.monotonic()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our own threads use the cores
    gc.set_threshold(200_000)  # imports and parsers make many objects, and no cycles
    comm = _connect()
    if not comm.is_root:
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    logging.getLogger("hpcgen").addHandler(logging.NullHandler())
    status = _run(Launch(comm, shlex.join(["hpcgen", *sys.argv[1:]]), started))
    _exit(comm, status)


def _connect() -> Communicator:
    try:
        stopping.hold_signals()
        memory.prepare_for_limit()
        memory.reuse_freed_buffers()
        return communicators.connect()
    except KeyboardInterrupt:
        sys.exit(StoppedEarly.exit_status)
    except HpcgenError as error:
        if (rank := communicators.launcher_rank()) == 0:
            click.echo(f"Error: {error}", err=True)
        else:
            time.sleep(2)  # a launcher ends all processes at the first failure
            if not isinstance(error, communicators.WrongLauncherError):  # which all ranks meet
                click.echo(f"Error: From {place(rank)}: {error}", err=True)
        sys.exit(error.exit_status)


def _run(launch: Launch) -> int:
    """Return the exit status. A failure that may be one rank's alone aborts the job instead."""
    comm = launch.comm
    try:
        require_same_version(comm)
        with Watch(comm, launch.stopper).watching():
            return _invoke(launch)
    except HpcgenError as error:
        return _end(comm, f"Error: {error}", error.exit_status)
    except (click.Abort, KeyboardInterrupt):
        if comm.is_root:
            click.echo("Interrupted. Run the same command again to continue.", err=True)
        comm.abort(StoppedEarly.exit_status)
    except Exception as error:
        if memory.has_run_out(error):
            origin = "" if comm.is_root else f"From {place(comm.rank)}: "
            click.echo(f"Error: {origin}{memory.shortage()}", err=True)
        else:
            where = f"hpcgen {__version__} failed on {place(comm.rank)}"
            bug = f"{traceback.format_exc()}{where}. This is a bug: please report it."
            click.echo(bug, err=True)
        comm.abort()


def _invoke(launch: Launch) -> int:
    """Run the command, and show the usage errors and HpcgenErrors, which every rank meets."""
    comm = launch.comm
    try:
        return hpcgen.main(prog_name="hpcgen", obj=launch, standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        return _end(comm, error.format_message(), error.exit_code)
    except click.ClickException as error:
        return _end(comm, f"Error: {error.format_message()}", error.exit_code)
    except StoppedEarly as error:
        return _end(comm, str(error), error.exit_status)
    except HpcgenError as error:
        return _end(comm, f"Error: {error}", error.exit_status)


def _end(comm: Communicator, message: str, status: int) -> int:
    """Print a last message on the root, and return the status. All ranks call this."""
    if comm.is_root:
        click.echo(message, err=True)
    comm.gather(None)  # no rank may exit, and so end the job, before the root has spoken
    return status


def _exit(comm: Communicator, status: int) -> NoReturn:
    """Leave MPI and end the process with this status, even if a thread or a rank is stuck."""
    stopping.ignore_signals()
    with contextlib.suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    # Libraries may crash if they are torn down under a thread that was left behind.
    skips_teardown = status and (comm.size == 1 or _has_threads_at_work())
    if skips_teardown and comm.size > 1 and communicators.is_hydra():
        # MPICH takes leave of Hydra only in that teardown. Without it, Hydra would kill the other
        # ranks and report their signal in place of this status. It does report an abort's status.
        comm.abort(status)
    if comm.size > 1:  # a rank may freeze even now, and MPI would wait for it for ever
        last_resort = threading.Timer(_FINALIZE_SECONDS, os._exit, [status])
        last_resort.daemon = True
        last_resort.start()
    comm.finalize()
    if skips_teardown:
        os._exit(status)
    gc.freeze()  # spares the interpreter a last collection
    sys.exit(status)


def _has_threads_at_work() -> bool:
    """Return whether any other thread outlasts a short wait."""
    deadline = time.monotonic() + _THREADS_SECONDS
    while threading.active_count() > 1 and time.monotonic() < deadline:
        time.sleep(0.005)
    return threading.active_count() > 1
