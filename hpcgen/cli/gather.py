"""hpcgen gather"""

from pathlib import Path
from typing import Any

import click

from hpcgen.analyses.options import Launch
from hpcgen.cli import options
from hpcgen.cli.help import Command


@click.command(cls=Command, epilog="Example: hpcgen gather run.*.phase.h5 --out run")
@click.argument("prefixes", type=options.FILE, nargs=-1, required=True, metavar="PREFIX...")
@options.output_options
@click.pass_obj
def gather(launch: Launch, prefixes: tuple[Path, ...], **given: Any) -> None:
    """Join the runs of --phase 1/N to N/N into the result of the whole job.

    Name each by its --out, or by one of its files.
    """
    from hpcgen.analyses.gather import gather

    gather(launch, prefixes, options.start(launch, given))
