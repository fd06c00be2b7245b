"""hpcgen doctor"""

import click

from hpcgen.analyses.options import Launch
from hpcgen.cli.help import Command


@click.command(cls=Command, epilog="Example: mpiexec -n 4 hpcgen doctor")
@click.pass_obj
def doctor(launch: Launch) -> None:
    """Show the MPI library, cores, vector instructions and GPUs that a launch gets.

    Start it exactly as you would start an analysis. Each GPU is tried on a small case.
    """
    from hpcgen.analyses.doctor import doctor

    lines = doctor(launch.comm)
    launch.comm.everywhere(launch.stopper.check)
    for line in lines:
        click.echo(line)
