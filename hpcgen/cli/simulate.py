"""hpcgen simulate"""

from typing import Any

import click

from hpcgen.analyses.options import Launch
from hpcgen.cli import options
from hpcgen.cli.help import Group
from hpcgen.cli.options import FiniteRange


@click.group(cls=Group, epilog="Example: hpcgen simulate genotypes --out study")
def simulate() -> None:
    """Make seeded data with planted effects."""


@simulate.command(
    epilog="Example: hpcgen simulate genotypes --samples 4000 --variants 10000 --out study",
    context_settings={"show_default": True},
)
@click.option("--samples", type=click.IntRange(4, 2**22), metavar="N", default=2000)
@click.option("--variants", type=click.IntRange(2, 2**27), metavar="N", default=1000)
@click.option(
    "--maf-range",
    type=FiniteRange(0, 0.5, min_open=True),
    nargs=2,
    metavar="LOW HIGH",
    default=(0.05, 0.5),
    help="Frequencies of A1 are uniform in this range; the planted variants have the highest.",
)
@click.option(
    "--missing",
    type=FiniteRange(0, 0.99),
    metavar="RATE",
    default=0.0,
    help="The share of calls that are missing.",
)
@click.option(
    "--prevalence",
    type=FiniteRange(0, 1, min_open=True, max_open=True),
    metavar="RATE",
    default=0.5,
    help="The share of cases, without the interaction.",
)
@click.option(
    "--effect",
    type=FiniteRange(-50, 50),
    metavar="BETA",
    default=1.0,
    help="The log odds ratio of the planted variants' product; 0 plants nothing.",
)
@click.option(
    "--order", type=click.IntRange(2, 4), metavar="K", default=2, help="Planted variants."
)
@click.option(
    "--main-effect",
    type=FiniteRange(-50, 50),
    metavar="BETA",
    default=0.0,
    help="The log odds ratio of each planted variant alone.",
)
@options.seed_option
@options.output_options
@click.pass_obj
def genotypes(launch: Launch, **given: Any) -> None:
    """Write a case-control study with one interaction, as PREFIX.bed, .bim and .fam.

    The log and PREFIX.json name its variants.
    """
    if given["maf_range"][0] > given["maf_range"][1]:
        raise click.UsageError("--maf-range takes the lower frequency first.")
    if given["variants"] < given["order"]:
        raise click.UsageError("--variants must be at least --order.")
    from hpcgen.analyses.simulate import simulate_genotypes
    from hpcgen.methods.simulation import StudyDesign

    names = (
        "samples",
        "variants",
        "maf_range",
        "missing",
        "prevalence",
        "effect",
        "seed",
        "order",
        "main_effect",
    )
    design = StudyDesign(*(given[name] for name in names))
    simulate_genotypes(launch, design, options.start(launch, given))


@simulate.command(
    epilog="Example: hpcgen simulate matrix --vectors 5000 --fields 300 --out genes",
    context_settings={"show_default": True},
)
@click.option("--vectors", type=click.IntRange(2, 2**31 - 1), metavar="N", default=1000)
@click.option("--fields", type=click.IntRange(1, 2**24), metavar="M", default=200)
@click.option(
    "--planted", type=click.IntRange(0, 2**20), metavar="K", default=2, help="Similar vectors."
)
@click.option(
    "--noise",
    type=FiniteRange(0, 10),
    metavar="SD",
    default=0.1,
    help="Of each one's logarithms, around the profile that they share.",
)
@options.seed_option
@options.output_options
@click.pass_obj
def matrix(launch: Launch, **given: Any) -> None:
    """Write log-normal abundances with a group of similar vectors, as PREFIX.h5.

    The log and PREFIX.json name the group.
    """
    if given["vectors"] < given["planted"]:
        raise click.UsageError("--vectors must be at least --planted.")
    from hpcgen.analyses.simulate import simulate_matrix
    from hpcgen.methods.simulation import SimulatedMatrix

    design = (given[name] for name in ("vectors", "fields", "planted", "noise", "seed"))
    simulate_matrix(launch, SimulatedMatrix(*design), options.start(launch, given))


@simulate.command(
    epilog="Example: hpcgen simulate imbalanced --rows 1000000 --positives 400 --out synth_1",
    context_settings={"show_default": True},
)
@click.option("--rows", type=click.IntRange(2, 2**31 - 1), metavar="N", default=100_000)
@click.option("--features", type=click.IntRange(1, 2**16), metavar="M", default=30)
@click.option("--positives", type=click.IntRange(1, 2**24), metavar="P", default=400)
@click.option(
    "--informative",
    type=click.IntRange(min=0),
    metavar="K",
    default=4,
    help="Features that differ between the classes; at most all.",
)
@click.option(
    "--shift",
    type=FiniteRange(-100, 100),
    metavar="SD",
    default=1.0,
    help="Their mean among the positives.",
)
@options.seed_option
@options.output_options
@click.pass_obj
def imbalanced(launch: Launch, **given: Any) -> None:
    """Write normal features with a rare class, as PREFIX.h5, for `hpcgen smurf`."""
    if given["rows"] <= given["positives"]:
        raise click.UsageError("--rows must be more than --positives.")
    from hpcgen.analyses.simulate import simulate_imbalanced
    from hpcgen.methods.simulation import SimulatedExamples

    given["informative"] = min(given["informative"], given["features"])
    names = "rows", "features", "positives", "informative", "shift", "seed"
    design = SimulatedExamples(*(given[name] for name in names))
    simulate_imbalanced(launch, design, options.start(launch, given))
