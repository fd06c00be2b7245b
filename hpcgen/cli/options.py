"""Options that several commands share, and their conversion to dataclasses."""

import math
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from hpcgen import units
from hpcgen.analyses.options import (
    DEFAULT_SEED,
    KINDS,
    Adjustment,
    Filters,
    GenotypeInput,
    Launch,
    RunOptions,
    StudyInput,
    TraitInput,
)
from hpcgen.cli.console import show_log

Decorator = Callable[[Callable], Callable]

FORECAST = "hpcgen.forecast"  # where a context holds that of a dry run
FILE = click.Path(path_type=Path, readable=False)
_GENOTYPE_FORMATS = {
    "bfile": ("PREFIX", "PLINK's .bed, .bim and .fam."),
    "pfile": ("PREFIX", "PLINK 2's .pgen, .pvar and .psam."),
    "file": ("PREFIX", "PLINK's .ped and .map."),
    "tfile": ("PREFIX", "PLINK's .tped and .tfam."),
    "vcf": ("FILE", "VCF, plain or compressed, or BCF."),
    "h5": ("FILE", "What `hpcgen convert` wrote."),
    "matrix": ("FILE", "Numbers with a row per marker: text, .npy or HDF5."),
}


class FiniteRange(click.FloatRange):
    """click's ranges let NaN through, and take no fraction such as 2/3."""

    def convert(self, value: Any, param: Any, context: Any) -> Any:
        if parts := re.fullmatch(r"(\d{1,15})/([1-9]\d{0,14})", str(value)):
            value = int(parts[1]) / int(parts[2])
        number = super().convert(value, param, context)
        if not math.isfinite(number):
            self.fail(f"{value!r} is not a finite number.", param, context)
        return number


def prefix(text: str) -> Path:
    if os.path.basename(text) in ("", ".", ".."):
        raise ValueError(f"{text!r} is a folder. Add the start of a file name, as in results/run1")
    return Path(text)


def together(*options: Decorator) -> Decorator:
    def decorate(command: Callable) -> Callable:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def whole_numbers(example: str, separator: str = ",") -> Callable[[str], tuple[int, ...]]:
    """A type for as many positive numbers as the example has."""

    def parse(text: str) -> tuple[int, ...]:
        words = [word.strip() for word in text.split(separator)]
        is_sound = all(word.isdecimal() and 0 < int(word[:20]) < 2**31 for word in words)
        if not is_sound or len(words) != len(example.split(separator)):
            raise ValueError(
                f"{text!r} is not of the form {example}, with numbers from 1 to 2**31 - 1"
            )
        return tuple(map(int, words))

    return parse


def _phase(text: str) -> tuple[int, ...]:
    which, of = whole_numbers("1/8", "/")(text)
    if which > of:
        raise ValueError(f"it counts from 1/{of} to {of}/{of}")
    return which, of


def kinds(text: str) -> tuple[str, ...]:
    chosen = set(text.lower().replace(",", " ").split())
    if not chosen or not chosen <= set(KINDS):
        raise ValueError(f"{text!r} is not a list of some of {','.join(KINDS)}")
    return tuple(kind for kind in KINDS if kind in chosen)


def _chromosomes(text: str) -> tuple[str, ...]:
    if not (names := tuple(text.replace(",", " ").split())):
        raise ValueError("give names or ranges, as in 1-22,X")
    return names


def _threshold(name: str, metavar: str, most: float, usual: float | None, text: str) -> Decorator:
    """As in PLINK, the bare option has the usual value."""
    bare: dict[str, Any] = {"is_flag": False, "flag_value": usual} if usual else {}
    text += f" [alone: {usual}]." if usual else "."
    return click.option(name, type=FiniteRange(0, most), metavar=metavar, help=text, **bare)


input_options = together(
    *(
        click.option(f"--{name}", type=FILE, metavar=metavar, help=text)
        for name, (metavar, text) in _GENOTYPE_FORMATS.items()
    ),
)
trait_options = together(
    click.option("--pheno", type=FILE, metavar="FILE", help="A table of traits [default: .fam]."),
    click.option("--pheno-name", metavar="NAME", help="Its column [default: first after the IDs]."),
    click.option("--missing-phenotype", metavar="VALUE", default="-9", show_default=True),
    click.option(
        "--trait",
        type=click.Choice(["binary", "quantitative"]),
        help="How to take the values [default: told from them].",
    ),
)
filter_options = together(
    click.option("--keep", type=FILE, metavar="FILE", help="Use only these samples."),
    click.option("--remove", type=FILE, metavar="FILE", help="Drop these samples."),
    click.option("--extract", type=FILE, metavar="FILE", help="Use only these variants."),
    click.option("--exclude", type=FILE, metavar="FILE", help="Drop these variants."),
    click.option(
        "--chr",
        type=_chromosomes,
        multiple=True,
        metavar="LIST",
        help="Use only these chromosomes, as in 1-4,22.",
    ),
    click.option(
        "--autosomes",
        type=click.IntRange(min=1),
        metavar="N",
        help="The species' number of them; N+1 is then X, and N+2 Y.",
    ),
    _threshold("--mind", "SHARE", 1, 0.1, "Drop samples with more of their calls missing"),
    _threshold("--geno", "SHARE", 1, 0.1, "Drop variants with more of their calls missing"),
    _threshold("--hwe", "P", 1, None, "Drop variants with a lower exact Hardy-Weinberg P"),
    _threshold("--maf", "FREQ", 0.5, 0.01, "Drop variants with a rarer minor allele"),
)
study_options = together(input_options, trait_options, filter_options)
covariate_options = together(
    click.option(
        "--covar", type=FILE, metavar="FILE", help="A table of covariates: numbers or words."
    ),
    click.option("--covar-name", metavar="A,B", multiple=True, help="Its columns [default: all]."),
    click.option(
        "--categorical", metavar="A,B", multiple=True, help="Those whose numbers are categories."
    ),
)
phase_option = click.option(
    "--phase",
    type=_phase,
    metavar="I/N",
    help="Do one of N parts as its own job, for `hpcgen gather`.",
)
seed_option = click.option(
    "--seed",
    type=click.IntRange(min=0),
    metavar="N",
    default=DEFAULT_SEED,
    show_default=True,
    help="For all random choices.",
)
quiet_option = click.option("--quiet", is_flag=True, help="Show only warnings and errors.")
output_options = together(
    click.option("--out", type=prefix, metavar="PREFIX", required=True, help="Names the outputs."),
    quiet_option,
)
run_options = together(
    click.option(
        "--threads",
        type=click.IntRange(1, 4096),
        metavar="N",
        envvar="HPCGEN_THREADS",
        help="Per rank [default: $HPCGEN_THREADS, or the rank's share of its cores].",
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
        envvar="HPCGEN_DEVICE",
        help="auto, the default, takes the NVIDIA GPUs that work; cuda fails without one.",
    ),
    seed_option,
    click.option("--dry-run", is_flag=True, help="Print tests, memory, time and output size."),
    click.option(
        "--time-limit",
        type=units.parse_duration,
        metavar="DURATION",
        envvar="HPCGEN_TIME_LIMIT",
        help="Such as 90s, 12h or 11:30:00; then stop with status 75, ready to resume.",
    ),
    click.option("--restart", is_flag=True, help="Discard unfinished work in PREFIX.parts/."),
)
analysis_options = together(output_options, run_options)


def study_input(given: dict[str, Any], formats: Sequence[str] = ()) -> StudyInput:
    """formats are a command's own, beside those for genotypes."""
    formats = [*_GENOTYPE_FORMATS, *formats]
    chosen = [name for name in formats if given[name] is not None]
    if len(chosen) != 1:
        names = ", ".join(f"--{name}" for name in chosen or formats)
        raise click.UsageError(f"Give the input with exactly one of {names}.")
    filters = {field.name: given[field.name] for field in fields(Filters)}
    filters["chr"] = sum(given["chr"], ())
    trait = _trait_input(given) if "pheno" in given else TraitInput()
    adjustment = _adjustment(given) if "covar" in given else Adjustment()
    return StudyInput(
        GenotypeInput(chosen[0], given[chosen[0]]), trait, Filters(**filters), adjustment
    )


def _adjustment(given: dict[str, Any]) -> Adjustment:
    names, categorical = (
        tuple(name.strip() for text in given[key] for name in text.split(","))
        for key in ("covar_name", "categorical")
    )
    if (names or categorical) and given["covar"] is None:
        option = "--covar-name" if names else "--categorical"
        raise click.UsageError(f"{option} needs --covar, the table that has those columns.")
    return Adjustment(given["covar"], names, categorical, given["kinship"], given["kinds"] or ())


def _trait_input(given: dict[str, Any]) -> TraitInput:
    if given["pheno_name"] is not None and given["pheno"] is None:
        raise click.UsageError(
            "--pheno-name needs --pheno, the table that has that column. That may be a .psam."
        )
    return TraitInput(
        given["pheno"], given["pheno_name"], given["missing_phenotype"], given["trait"]
    )


def start(launch: Launch, given: dict[str, Any]) -> RunOptions:
    """Begin to show the log, and return those of the RunOptions that the command has."""
    show_log(launch.comm.is_root, given["quiet"])
    names = {field.name for field in fields(RunOptions)}
    return RunOptions(**{name: value for name, value in given.items() if name in names})


def show(forecast: dict[str, str] | None) -> None:
    click.get_current_context().meta[FORECAST] = forecast
    for name, value in (forecast or {}).items():
        click.echo(f"{name + ':':8}{value}")
