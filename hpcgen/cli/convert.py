"""hpcgen convert"""

from typing import Any

import click

from hpcgen.analyses.options import Launch
from hpcgen.cli import options
from hpcgen.cli.help import Command


@click.command(cls=Command, epilog="Example: hpcgen convert --bfile study --out study")
@options.study_options
@options.output_options
@click.pass_obj
def convert(launch: Launch, **given: Any) -> None:
    """Write any input as PREFIX.h5: one checksummed file, which ranks read in slabs."""
    study = options.study_input(given)
    from hpcgen.analyses.convert import convert

    convert(launch, study, options.start(launch, given))
