"""hpcgen convert"""

from typing import Any

import click

from hpcgen.analyses.options import Launch
from hpcgen.cli import options


@click.command(epilog="Example: hpcgen convert --bfile study --out study")
@options.genotype_options
@options.output_options
@click.pass_obj
def convert(launch: Launch, **given: Any) -> None:
    """Write genotypes as PREFIX.h5: one checksummed file, which ranks read in slabs."""
    source = options.genotype_input(given)
    from hpcgen.analyses.convert import convert

    convert(launch, source, options.start(launch, given))
