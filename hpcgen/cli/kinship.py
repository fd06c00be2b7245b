"""hpcgen kinship"""

from typing import Any

import click

from hpcgen.analyses.options import ESTIMATORS, KINDS, Launch, Relatedness
from hpcgen.cli import options
from hpcgen.cli.help import Command


@click.command(
    cls=Command,
    epilog="Example: hpcgen kinship --bfile study --kinds a,d,aa,ad,da,dd --out kinship",
)
@options.input_options
@click.option(
    "--dominance-matrix", type=options.FILE, metavar="FILE", help="KMC's W, with its Z as --matrix."
)
@options.filter_options
@click.option(
    "--kinds",
    type=options.kinds,
    default="a",
    metavar="LIST",
    help=f"Additive, dominance and epistatic matrices, of {','.join(KINDS)} [default: a].",
)
@click.option(
    "--estimator",
    type=click.Choice(ESTIMATORS),
    help="[default: gcta for the kind a alone of genotypes, else kmc]",
)
@click.option("--raw", is_flag=True, help="Write KMC's sums, not divided by their mean diagonal.")
@click.option(
    "--format",
    type=click.Choice(["h5", "gcta", "plink", "gemma", "csv"]),
    default="h5",
    help="Whose files to write [default: h5].",
)
@options.analysis_options
@click.pass_obj
def kinship(launch: Launch, **given: Any) -> None:
    """Compute relationship matrices between all samples.

    Writes PREFIX.h5, or another program's files, with PREFIX.json and PREFIX.log. If a run is
    stopped or killed, the same command resumes it, on any number of ranks.
    """
    study = options.study_input(given)
    names = "kinds", "estimator", "dominance_matrix", "format", "raw"
    request = Relatedness(**{name: given[name] for name in names})
    from hpcgen.analyses.kinship.command import kinship

    options.show(kinship(launch, study, request, options.start(launch, given)))
