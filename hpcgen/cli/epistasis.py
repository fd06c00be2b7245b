"""hpcgen epistasis"""

from dataclasses import fields
from typing import Any

import click

from hpcgen.analyses.options import DEFAULT_EPI2, DEFAULT_P_MAX, DEFAULT_TOP, Launch, Request
from hpcgen.cli import options
from hpcgen.cli.options import FILE, FiniteRange
from hpcgen.methods.epistasis import scores

_P_VALUE = FiniteRange(1e-300, 1)


@click.command(epilog="Example: mpiexec -n 4 hpcgen epistasis --bfile study --top 1000 --out hits")
@options.study_options
@click.option(
    "--order", type=click.IntRange(2, 4), default=2, metavar="K", help="Variants in a combination."
)
@click.option(
    "--test",
    type=click.Choice(scores.NAMES),
    help="[default: for pairs logistic, or linear if the trait is quantitative; else k2]",
)
@click.option(
    "--p-max",
    "--epi1",
    type=_P_VALUE,
    metavar="P",
    help=f"Report those with P at most this [default: {DEFAULT_P_MAX:g}, or 1 with --top].",
)
@click.option(
    "--top",
    type=click.IntRange(1, 2**62),
    metavar="K",
    help=f"Report the K best [default for a test with no P value: {DEFAULT_TOP}].",
)
@click.option(
    "--set1", type=FILE, metavar="FILE", help="Pair these variants with all, or with --set2."
)
@click.option("--set2", type=FILE, metavar="FILE", help="The other side of those pairs.")
@click.option(
    "--min-distance",
    type=FiniteRange(0),
    metavar="KB",
    help="Leave out variants closer than this [default: 1000 for case-only, else 0].",
)
@click.option(
    "--max-r2",
    type=FiniteRange(0, 1),
    metavar="R2",
    help="Leave out variants more linked than this.",
)
@click.option(
    "--min-cell",
    type=click.IntRange(0, 2**30),
    default=0,
    metavar="N",
    help="Leave out tables with an occupied genotype cell smaller than this.",
)
@click.option("--plink-output", is_flag=True, help="Also write PLINK 1.9's .epi.* and .summary.")
@click.option(
    "--epi2",
    type=_P_VALUE,
    metavar="P",
    help=f"For that summary's N_SIG [default: {DEFAULT_EPI2}].",
)
@click.option(
    "--je-cellmin",
    type=click.IntRange(0, 2**30),
    metavar="N",
    help="The fewest cases and controls in a cell of joint-effects [default: 5].",
)
@options.analysis_options
@click.pass_obj
def epistasis(launch: Launch, **given: Any) -> None:
    """Test every pair, triple or quadruple of variants for interaction.

    Writes PREFIX.tsv, best first, with PREFIX.json and PREFIX.log. If a run is stopped or
    killed, the same command resumes it, on any number of ranks.
    """
    study = options.study_input(given)
    request = Request(**{field.name: given[field.name] for field in fields(Request)})
    from hpcgen.analyses.epistasis import epistasis

    options.show(epistasis(launch, study, request, options.start(launch, given)))
