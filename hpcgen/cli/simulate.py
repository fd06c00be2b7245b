"""The three commands of hpcgen simulate."""

from typing import Any

import click

from hpcgen.analyses.simulate.options import GenotypeOptions, ImbalancedOptions, MatrixOptions
from hpcgen.api import commands
from hpcgen.cli.declaring import Group, run_options, taking
from hpcgen.run.options import Launch


@click.group(cls=Group, epilog="hpcgen simulate genotypes --out study")
def simulate() -> None:
    """Make seeded data with planted effects."""


@taking(GenotypeOptions, run_options("seed"))
@simulate.command(epilog="hpcgen simulate genotypes --samples 4000 --variants 10000 --out study")
@click.pass_obj
def genotypes(launch: Launch, **keywords: Any) -> None:
    """Write a case-control study with one interaction, as PREFIX.bed, .bim and .fam.

    The log and PREFIX.json name its variants.
    """
    commands.simulate_genotypes(launch, keywords)


@taking(MatrixOptions, run_options("seed"))
@simulate.command(epilog="hpcgen simulate matrix --vectors 5000 --fields 300 --out genes")
@click.pass_obj
def matrix(launch: Launch, **keywords: Any) -> None:
    """Write log-normal abundances with a group of similar vectors, as PREFIX.h5.

    The log and PREFIX.json name the group.
    """
    commands.simulate_matrix(launch, keywords)


@taking(ImbalancedOptions, run_options("seed"))
@simulate.command(epilog="hpcgen simulate imbalanced --rows 1000000 --positives 400 --out synth_1")
@click.pass_obj
def imbalanced(launch: Launch, **keywords: Any) -> None:
    """Write normal features with a rare class, as PREFIX.h5, for `hpcgen smurf`."""
    commands.simulate_imbalanced(launch, keywords)
