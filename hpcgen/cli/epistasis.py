"""hpcgen epistasis"""

from dataclasses import fields
from typing import Any

import click

from hpcgen.analyses.options import (
    DEFAULT_CLUMP_KB,
    DEFAULT_CLUMP_R2,
    DEFAULT_CLUMP_TOP,
    DEFAULT_EPI2,
    DEFAULT_P_MAX,
    DEFAULT_TOP,
    Launch,
    Request,
)
from hpcgen.cli import options
from hpcgen.cli.help import Command
from hpcgen.cli.options import FILE, FiniteRange
from hpcgen.methods.epistasis import scores

_P_VALUE = FiniteRange(1e-300, 1)


@click.command(
    cls=Command, epilog="Example: mpiexec -n 4 hpcgen epistasis --bfile study --top 1000 --out hits"
)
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
    "--pairs", type=FILE, metavar="FILE", help="Test only these, such as an earlier result."
)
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
@options.covariate_options
@click.option(
    "--kinship",
    type=FILE,
    metavar="FILE",
    multiple=True,
    help="Fit a mixed model with its matrices. May be repeated.",
)
@click.option(
    "--kinds",
    type=options.kinds,
    metavar="LIST",
    help="Which matrices of --kinship [default: all].",
)
@click.option(
    "--screen-p",
    type=_P_VALUE,
    metavar="P",
    help="With --covar or --kinship, refit the pairs that a screen gives this P; 1 fits all "
    "[default: from --p-max].",
)
@click.option(
    "--df",
    type=click.Choice([1, 4]),
    default=1,
    help="4 adds dominance to the linear test [default: 1].",
)
@click.option(
    "--permutations",
    type=click.IntRange(1, 10**6),
    metavar="N",
    help="Search N more times with the trait shuffled, for family-wise P values.",
)
@click.option(
    "--clump-kb",
    type=FiniteRange(0),
    default=DEFAULT_CLUMP_KB,
    metavar="KB",
    show_default=True,
    help="How near the ends of a clump's hits are to its best hit's.",
)
@click.option(
    "--clump-r2",
    type=FiniteRange(0, 1),
    default=DEFAULT_CLUMP_R2,
    metavar="R2",
    show_default=True,
    help="And how linked.",
)
@click.option(
    "--clump-top",
    type=click.IntRange(1, 10**6),
    default=DEFAULT_CLUMP_TOP,
    metavar="K",
    show_default=True,
    help="Clump so many of the best rows.",
)
@options.phase_option
@options.analysis_options
@click.pass_obj
def epistasis(launch: Launch, **given: Any) -> None:
    """Test every pair, triple or quadruple of variants for interaction.

    Writes PREFIX.tsv, best first, and PREFIX.clumps.tsv, with PREFIX.json and PREFIX.log. If a
    run is stopped or killed, the same command resumes it, on any number of ranks.
    """
    study = options.study_input(given)
    request = Request(**{field.name: given[field.name] for field in fields(Request)})
    from hpcgen.analyses.epistasis.command import epistasis

    options.show(epistasis(launch, study, request, options.start(launch, given)))
