"""hpcgen epistasis"""

from typing import Any

import click

from hpcgen.analyses.options import DEFAULT_P_MAX, Launch, Selection
from hpcgen.cli import options


@click.command(epilog="Example: mpiexec -n 4 hpcgen epistasis --bfile study --top 1000 --out hits")
@options.study_options
@click.option("--order", type=click.Choice(["2"]), default="2", help="Variants in a combination.")
@click.option(
    "--test",
    type=click.Choice(["logistic", "linear"]),
    help="[default: logistic for a two-valued trait, else linear]",
)
@click.option(
    "--p-max",
    "--epi1",
    type=options.FiniteRange(1e-300, 1),
    metavar="P",
    help=f"Report pairs with P at most this [default: {DEFAULT_P_MAX:g}, or 1 with --top].",
)
@click.option("--top", type=click.IntRange(1, 2**62), metavar="K", help="Report the K best pairs.")
@options.analysis_options
@click.pass_obj
def epistasis(launch: Launch, p_max: float | None, top: int | None, **given: Any) -> None:
    """Test every pair of variants for interaction.

    Writes PREFIX.tsv, best pair first, with PREFIX.json and PREFIX.log. If a run is stopped
    or killed, the same command resumes it, on any number of ranks.
    """
    study = options.study_input(given)
    selection = Selection(p_max or (1.0 if top else DEFAULT_P_MAX), top)
    from hpcgen.analyses.epistasis import epistasis

    forecast = epistasis(launch, study, given["test"], selection, options.start(launch, given))
    for name, value in (forecast or {}).items():
        click.echo(f"{name + ':':8}{value}")
