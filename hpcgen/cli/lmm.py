"""hpcgen lmm"""

from dataclasses import fields
from typing import Any

import click

from hpcgen.analyses.options import ESTIMATORS, KINDS, Association, Launch
from hpcgen.cli import options
from hpcgen.cli.help import Command


@click.command(
    cls=Command, epilog="Example: hpcgen lmm --bfile study --covar covariates.tsv --loco --out gwas"
)
@options.study_options
@options.covariate_options
@click.option(
    "--kinship",
    type=options.FILE,
    metavar="FILE",
    multiple=True,
    help="Ours, GCTA's or GEMMA's; may be repeated [default: computed].",
)
@click.option(
    "--kinds",
    type=options.kinds,
    metavar="LIST",
    help=f"The matrices, of {','.join(KINDS)} [default: all of --kinship, else a].",
)
@click.option(
    "--estimator",
    type=click.Choice(ESTIMATORS),
    help="Of a computed kinship [default: gemma for the kind a alone, else kmc].",
)
@click.option("--loco", is_flag=True, help="Leave the tested chromosome out of the kinship.")
@click.option("--test", type=click.Choice(["wald", "lrt", "score"]), help="[default: wald]")
@click.option("--df", type=click.Choice([1, 2]), default=1, help="2 adds dominance [default: 1].")
@click.option("--no-scan", is_flag=True, help="Only estimate the variance components.")
@options.analysis_options
@click.pass_obj
def lmm(launch: Launch, **given: Any) -> None:
    """Fit a linear mixed model, and test each variant under it.

    Writes PREFIX.tsv, best first, and PREFIX.variance.tsv, with PREFIX.json and PREFIX.log. If a
    run is stopped or killed, the same command resumes it, on any number of ranks.
    """
    study = options.study_input(given)
    request = Association(**{field.name: given[field.name] for field in fields(Association)})
    from hpcgen.analyses.lmm.command import lmm

    options.show(lmm(launch, study, request, options.start(launch, given)))
