"""The hpcgen command: starts MPI, shows the log, and turns any failure into one message."""

import gc
import logging
import os
import shlex
import sys
import time
import traceback
from typing import NoReturn

import click

from hpcgen import __version__
from hpcgen.analyses.options import Launch
from hpcgen.cli.convert import convert
from hpcgen.cli.doctor import doctor
from hpcgen.cli.epistasis import epistasis
from hpcgen.cli.gather import gather
from hpcgen.cli.help import Group
from hpcgen.cli.kinship import kinship
from hpcgen.cli.lmm import lmm
from hpcgen.cli.report import report
from hpcgen.cli.similarity import similarity
from hpcgen.cli.simulate import simulate
from hpcgen.cli.smurf import smurf
from hpcgen.errors import HpcgenError, StoppedEarly
from hpcgen.runtime import comm as communicators
from hpcgen.runtime import stopping
from hpcgen.runtime.comm import Communicator


@click.group(
    cls=Group,
    epilog="Example: mpiexec -n 4 hpcgen epistasis --bfile study --out hits && hpcgen report hits",
    commands=[
        epistasis,
        similarity,
        kinship,
        lmm,
        smurf,
        report,
        gather,
        convert,
        simulate,
        doctor,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="hpcgen")
def hpcgen() -> None:
    """Exhaustive genomics computations. Any command also runs under mpiexec or srun."""


def main() -> NoReturn:
    started = time.monotonic()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our own threads use the cores
    gc.set_threshold(50_000)  # imports and parsers make many objects, and no cycles
    try:
        stopping.hold_signals()
        comm = communicators.connect()
    except KeyboardInterrupt:
        sys.exit(1)
    except HpcgenError as error:
        if communicators.launcher_rank() == 0:
            click.echo(f"Error: {error}", err=True)
        else:
            time.sleep(2)  # a launcher ends all processes at the first failure
        sys.exit(error.exit_status)
    if not comm.is_root:
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    logging.getLogger("hpcgen").addHandler(logging.NullHandler())
    launch = Launch(comm, shlex.join(["hpcgen", *sys.argv[1:]]), started)
    status = _run(launch)
    gc.freeze()  # spares the interpreter a last collection
    sys.exit(status)


def _run(launch: Launch) -> int:
    """Every rank meets the same usage errors and HpcgenErrors; any other is one rank's alone."""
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
    except (click.Abort, KeyboardInterrupt):
        if comm.is_root:
            click.echo("Interrupted. Run the same command again to continue.", err=True)
    except MemoryError:
        click.echo(f"Error: rank {comm.rank} ran out of memory. Give a lower --memory.", err=True)
    except Exception:
        where = f"hpcgen {__version__} failed on rank {comm.rank}"
        click.echo(f"{traceback.format_exc()}{where}. This is a bug: please report it.", err=True)
    comm.abort()


def _end(comm: Communicator, message: str, status: int) -> int:
    if comm.is_root:
        click.echo(message, err=True)
    comm.gather(None)  # no rank may exit, and so end the job, before the root has spoken
    return status
