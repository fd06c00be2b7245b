"""hpcgen similarity"""

import math
from dataclasses import fields
from typing import Any

import click

from hpcgen.analyses.options import DEFAULT_TOP, Comparison, Launch
from hpcgen.cli import options
from hpcgen.cli.help import Command
from hpcgen.cli.options import FILE, FiniteRange, whole_numbers


def _thresholds(text: str) -> tuple[float, ...]:
    try:
        if all(map(math.isfinite, numbers := tuple(map(float, text.split(","))))):
            return numbers
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not a number, or a list of them with commas")


@click.command(
    cls=Command,
    epilog="Example: mpiexec -n 4 hpcgen similarity --bfile study --metric ccc --threshold 0.7 "
    "--out edges",
)
@options.input_options
@click.option("--comet", type=FILE, metavar="FILE", help="CoMet's binary input.")
@click.option(
    "--shape", type=whole_numbers("5000,300"), metavar="N,M", help="Its vectors and fields."
)
@options.filter_options
@click.option(
    "--metric",
    type=click.Choice(["ps", "ccc", "duo"]),
    required=True,
    help="Proportional Similarity, the Custom Correlation Coefficient, or DUO.",
)
@click.option(
    "--way", type=click.IntRange(2, 3), default=2, metavar="W", help="Vectors in a tuple."
)
@click.option(
    "--threshold",
    type=_thresholds,
    metavar="T",
    help="Report values above this; -1 for all. Or CoMet's list, such as LL,LH,HH,LLHH.",
)
@click.option(
    "--top",
    type=click.IntRange(1, 2**62),
    metavar="K",
    help=f"Report the K highest [default, with no threshold: {DEFAULT_TOP}].",
)
@click.option("--histogram", is_flag=True, help="Also count all values, in PREFIX.histogram.tsv.")
@click.option(
    "--multiplier",
    type=FiniteRange(0.001, 100),
    metavar="MU",
    help="[default: 4.5 for CCC, 4 for DUO]",
)
@click.option(
    "--parameter",
    type=FiniteRange(0, 1),
    metavar="P",
    help="The weight against common alleles [default: 2/3].",
)
@click.option(
    "--quantile",
    type=FiniteRange(0, 0.5, min_open=True),
    metavar="Q",
    help="For DUO: this share of each vector is low, and as much is high.",
)
@click.option(
    "--precision",
    type=click.Choice(["single", "double"]),
    help="Of PS's sums, and of the printed values [default: single for PS, else double].",
)
@click.option(
    "--no-prune", is_flag=True, help="Compute even the triples that their pairs rule out."
)
@click.option(
    "--grid",
    type=whole_numbers("4,1,2"),
    metavar="V,F,R",
    help="Ranks along vectors, fields and replicas [default: chosen].",
)
@options.phase_option
@options.analysis_options
@click.pass_obj
def similarity(launch: Launch, **given: Any) -> None:
    """Compare every pair or triple of vectors: the rows of a matrix, or variants.

    Writes the edge list PREFIX.tsv, highest first, with PREFIX.json and PREFIX.log. If a run is
    stopped or killed, the same command resumes it, on any number of ranks.
    """
    study, given["threshold"] = options.study_input(given, ["comet"]), given["threshold"] or ()
    request = Comparison(**{field.name: given[field.name] for field in fields(Comparison)})
    from hpcgen.analyses.similarity.command import similarity

    options.show(similarity(launch, study, request, options.start(launch, given)))
