"""The commands around an analysis: inspect, convert, gather, report, serve and doctor."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from hpcgen.analyses.similarity.options import ModuleOptions
from hpcgen.api import commands
from hpcgen.api.console import showing_log
from hpcgen.cli.declaring import Command, run_options, taking
from hpcgen.data.options import Filters, InputFormats, TraitOptions
from hpcgen.errors import HpcgenError, UsageError
from hpcgen.io.options import ReadingOptions
from hpcgen.options import Option, parse_options
from hpcgen.run.options import Launch
from hpcgen.web.options import ServeOptions

_PATH = click.Path(path_type=Path, readable=False)
_REPORT_OUT = replace(run_options()["out"], help="Names the outputs [default: the same].")


@taking(commands.INSPECT_OPTIONS, {"json": Option(None, None, "Print it as JSON.")})
@click.command(cls=Command, epilog="hpcgen inspect --genotypes lines.hmp.txt --pheno traits.csv")
@click.pass_obj
def inspect(launch: Launch, **keywords: Any) -> None:
    """Show the samples, variants and traits that are recognised in some files."""
    from hpcgen.analyses.inspection import as_lines

    found = commands.inspect(launch, keywords)
    click.echo(json.dumps(found) if keywords["json"] else "\n".join(as_lines(found)))


@taking(InputFormats, ReadingOptions, TraitOptions, Filters, run_options())
@click.command(cls=Command, epilog="hpcgen convert --bfile study --out study")
@click.pass_obj
def convert(launch: Launch, **keywords: Any) -> None:
    """Write any input as PREFIX.h5: one checksummed file, which ranks read in any order."""
    commands.convert(launch, keywords)


@taking(ModuleOptions, run_options("seed"))
@click.command(cls=Command, epilog="hpcgen gather run.*.phase.h5 --out run")
@click.argument("prefixes", type=_PATH, nargs=-1, required=True, metavar="PREFIX...")
@click.pass_obj
def gather(launch: Launch, prefixes: tuple[Path, ...], **keywords: Any) -> None:
    """Join the runs of --phase 1/N to N/N into the result of the whole job.

    Name each by its --out, or by one of its files.
    """
    commands.gather(launch, prefixes, keywords)


@taking(run_options() | {"out": _REPORT_OUT})
@click.command(cls=Command, epilog="hpcgen report hits")
@click.argument("prefix", type=_PATH)
@click.pass_obj
def report(launch: Launch, prefix: Path, **keywords: Any) -> None:
    """Write PREFIX.html, and its figures as PNG files, from the results under PREFIX.

    The page is one file, and uses no network.
    """
    commands.report(launch, prefix, keywords)


@taking(ServeOptions)
@click.command(cls=Command, epilog="hpcgen serve --data-dir /data/genotypes --scheduler slurm")
@click.pass_obj
def serve(launch: Launch, **keywords: Any) -> None:
    """Run the analyses from a browser, on this machine or through a cluster's queue.

    It prints the link to open, which has the token: $HPCGEN_TOKEN, or else a random one. All who
    have the link share the same files and jobs.
    """
    if launch.comm.size > 1:
        raise UsageError("The server is one process. Start it alone, with --launcher for its jobs.")
    options = parse_options(ServeOptions, keywords)
    try:
        from hpcgen.web.server import serve
    except ModuleNotFoundError as error:
        raise HpcgenError(
            f"hpcgen serve needs {error.name}. Install the extra, as in pip install '.[web]'."
        ) from None
    with showing_log(is_root=True, is_quiet=False):
        serve(options)


@click.command(cls=Command, epilog="mpiexec -n 4 hpcgen doctor")
@click.pass_obj
def doctor(launch: Launch) -> None:
    """Show the MPI library, cores, vector instructions and GPUs that a launch gets.

    Start it exactly as you would start an analysis. Each GPU is tried on a small case.
    """
    for line in commands.doctor(launch):
        click.echo(line)
