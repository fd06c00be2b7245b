"""Options that several commands share, and their conversion to dataclasses."""

import math
import os
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from hpcgen import units
from hpcgen.analyses.options import DEFAULT_SEED, GenotypeInput, Launch, RunOptions, TraitInput
from hpcgen.cli.console import show_log

Decorator = Callable[[Callable], Callable]

FILE = click.Path(path_type=Path, readable=False)
_GENOTYPE_FORMATS = {
    "bfile": ("PREFIX", "PLINK's .bed, .bim and .fam."),
    "h5": ("FILE", "What `hpcgen convert` wrote."),
}


class FiniteRange(click.FloatRange):
    """click's ranges let NaN through."""

    def convert(self, value: Any, param: Any, context: Any) -> Any:
        number = super().convert(value, param, context)
        if not math.isfinite(number):
            self.fail(f"{value!r} is not a finite number.", param, context)
        return number


def _prefix(text: str) -> Path:
    if os.path.basename(text) in ("", ".", ".."):
        raise ValueError(f"{text!r} is a folder. Add the start of a file name, as in results/run1")
    return Path(text)


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Callable) -> Callable:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


genotype_options = _together(
    *(
        click.option(f"--{name}", type=FILE, metavar=metavar, help=text)
        for name, (metavar, text) in _GENOTYPE_FORMATS.items()
    )
)
trait_options = _together(
    click.option("--pheno", type=FILE, metavar="FILE", help="A table of traits [default: .fam]."),
    click.option("--pheno-name", metavar="NAME", help="Its column [default: first after the IDs]."),
    click.option("--missing-phenotype", metavar="VALUE", default="-9", show_default=True),
)
seed_option = click.option(
    "--seed",
    type=click.IntRange(min=0),
    metavar="N",
    default=DEFAULT_SEED,
    show_default=True,
    help="For all random choices.",
)
output_options = _together(
    click.option("--out", type=_prefix, metavar="PREFIX", required=True, help="Names the outputs."),
    click.option("--quiet", is_flag=True, help="Show only warnings and errors."),
)
analysis_options = _together(
    output_options,
    click.option(
        "--threads",
        type=click.IntRange(1, 4096),
        metavar="N",
        help="Per rank [default: the rank's share of its cores].",
    ),
    click.option(
        "--memory",
        type=units.parse_size,
        metavar="SIZE",
        help="Per rank, such as 4G; a bare number is MiB [default: half of the rank's share].",
    ),
    click.option(
        "--device",
        type=click.Choice(["auto", "cpu", "cuda"]),
        default="auto",
        help="auto, the default, takes the NVIDIA GPUs that work; cuda fails without one.",
    ),
    seed_option,
    click.option("--dry-run", is_flag=True, help="Print tests, memory, time and output size."),
    click.option(
        "--time-limit",
        type=units.parse_duration,
        metavar="DURATION",
        help="Such as 90s, 12h or 11:30:00; then stop with status 75, ready to resume.",
    ),
    click.option("--restart", is_flag=True, help="Discard unfinished work in PREFIX.parts/."),
)


def genotype_input(given: dict[str, Any]) -> GenotypeInput:
    chosen = [name for name in _GENOTYPE_FORMATS if given[name] is not None]
    if len(chosen) != 1:
        names = ", ".join(f"--{name}" for name in chosen or _GENOTYPE_FORMATS)
        raise click.UsageError(f"Give the genotypes with exactly one of {names}.")
    return GenotypeInput(chosen[0], given[chosen[0]])


def trait_input(given: dict[str, Any]) -> TraitInput:
    if given["pheno_name"] is not None and given["pheno"] is None:
        raise click.UsageError("--pheno-name needs --pheno, the table that has that column.")
    return TraitInput(given["pheno"], given["pheno_name"], given["missing_phenotype"])


def start(launch: Launch, given: dict[str, Any]) -> RunOptions:
    """Begin to show the log, and return those of the RunOptions that the command has."""
    show_log(launch.comm.is_root, given["quiet"])
    names = {field.name for field in fields(RunOptions)}
    return RunOptions(**{name: value for name, value in given.items() if name in names})
