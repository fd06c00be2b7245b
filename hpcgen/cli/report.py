"""hpcgen report"""

from pathlib import Path

import click

from hpcgen.analyses.options import Launch
from hpcgen.cli import options
from hpcgen.cli.console import show_log
from hpcgen.cli.help import Command


@click.command(cls=Command, epilog="Example: hpcgen report hits")
@click.argument("prefix", type=options.FILE)
@click.option(
    "--out", type=options.prefix, metavar="PREFIX", help="Names the outputs [default: the same]."
)
@options.quiet_option
@click.pass_obj
def report(launch: Launch, prefix: Path, out: Path | None, quiet: bool) -> None:
    """Write PREFIX.html, and its figures as PNG files, from the results under PREFIX.

    The page is one file, and uses no network.
    """
    show_log(launch.comm.is_root, quiet)

    def commit() -> None:
        launch.stopper.check()
        launch.stopper.see_it_through()

    def write() -> None:
        from hpcgen.analyses.report import report

        report(prefix, out, commit)

    launch.comm.on_root(write)
