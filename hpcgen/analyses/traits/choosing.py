"""On the root: which columns a run of several traits analyses, and their values."""

import contextlib
import logging
from collections import Counter
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from hpcgen.data.options import StudyInputs, TraitOptions
from hpcgen.errors import InputError, UsageError
from hpcgen.io import id_columns, sample_layouts, traits
from hpcgen.io.genotypes import SampleInfo
from hpcgen.io.sample_layouts import TRAIT_ROLES, plain_name
from hpcgen.io.sample_tables import PEDIGREE_COLUMNS, SampleTable
from hpcgen.io.text import TextInMemory, quoted, quoted_list, reading

log = logging.getLogger(__name__)

T = TypeVar("T")

Traits = dict[str, traits.Trait | InputError]


def are_several(wanted: TraitOptions, all_traits: bool) -> bool:
    """Return whether the options ask for several traits.

    This is asked only if --all-traits is given, or --pheno-name has a comma.
    """
    if all_traits and wanted.pheno_name:
        raise UsageError("--all-traits and --pheno-name both choose the traits. Leave one out.")
    if all_traits and not wanted.pheno:
        raise UsageError(
            "--all-traits needs --pheno, the table that has them. That may be a cross, a .psam or "
            "a .sample."
        )
    if not wanted.pheno:
        return False
    if all_traits or _is_pipe(wanted.pheno):
        return True

    # One column's own name may have a comma. The table's faults are reported when it is read.
    with contextlib.suppress(InputError):
        layout = sample_layouts.read(wanted.pheno, id_columns.sample_names(None), False)
        return str(wanted.pheno_name).lower() not in map(str.lower, layout.table.header or ())
    return True


def without_pipes(options: T) -> T:
    """Return some options with the content of each pipe in its place, so it can be read again."""

    def held(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(held, value)) if any(map(_is_pipe, value)) else value
        if not _is_pipe(value):
            return value
        with reading(value):
            return TextInMemory(str(value), value.read_bytes())

    values = {field.name: getattr(options, field.name) for field in fields(options)}  # type: ignore[arg-type]
    return replace(options, **{name: held(value) for name, value in values.items()})  # type: ignore[type-var]


def _is_pipe(source: object) -> bool:
    return isinstance(source, Path) and source.is_fifo()


def read(sample_info: SampleInfo, inputs: StudyInputs, fold_column: str | None) -> Traits:
    """Return by name each trait that the options choose, or else what is wrong with its column."""
    wanted = inputs.trait
    assert wanted.pheno
    table = SampleTable.open(wanted.pheno, n_values=1, sample_info=sample_info)
    if wanted.pheno_name:
        chosen = _split_names(table, wanted.pheno_name)
        columns = list(dict.fromkeys(table.value_column(name, "--pheno-name") for name in chosen))
    else:
        columns = _all_traits(table, inputs, fold_column)
    if not columns:
        raise UsageError(
            f"No column of {wanted.pheno} is left as a trait. If some are covariates, name only "
            "those with --covar-name."
        )

    headings = list(map(table.name, columns))
    heading, n_columns = Counter(headings).most_common(1)[0]
    if n_columns > 1:
        raise InputError(
            f"{wanted.pheno} has {n_columns} columns called {quoted(heading)}. Rename one."
        )
    found = traits.read_columns(table, columns, sample_info, wanted.missing_phenotype, wanted.trait)
    return dict(zip(headings, found, strict=True))


def _split_names(table: SampleTable, text: str) -> list[str]:
    """Return the names in a list, in which a heading such as `Yield, t/ha` keeps its commas."""
    headings = {table.name(column).lower() for column in table.value_columns()}
    most_pieces = 1 + max((heading.count(",") for heading in headings), default=0)
    pieces = text.split(",")
    chosen = []
    while pieces:
        runs = (",".join(pieces[:length]) for length in range(most_pieces, 1, -1))
        name = next((run for run in runs if run.strip().lower() in headings), pieces[0])
        chosen.append(name.strip())
        del pieces[: 1 + name.count(",")]
    return list(filter(None, chosen))


def _all_traits(table: SampleTable, inputs: StudyInputs, fold_column: str | None) -> list[int]:
    """Return the columns that a format calls traits, or else all that have no other use."""
    columns = table.value_columns()
    marked = [column for column in columns if table.roles.get(column) in TRAIT_ROLES]
    adjustment = inputs.adjustment
    if not marked and not adjustment.covar_name and inputs.trait.pheno in adjustment.covar:
        return []

    used = [*adjustment.covar_name, *adjustment.categorical, *adjustment.numeric, fold_column or ""]
    others = {table.find_column(name.removeprefix(f"{table.table.path}:")) for name in used if name}
    design = PEDIGREE_COLUMNS | ({"PGM"} if table.is_cross else set())
    others |= {column for column in columns if plain_name(table.name(column)) in design}
    if passed_over := [table.name(column) for column in columns if column in others]:
        log.info("--all-traits passes over %s.", quoted_list(passed_over, 20))
    return [column for column in marked or columns if column not in others]


def patterns(found: Traits) -> dict[str, int]:
    """Return for each sound trait a number that it shares with those that have the same gaps."""
    numbers: dict[tuple[bool, bytes], int] = {}
    by_name = {}
    for name, trait in found.items():
        if isinstance(trait, traits.Trait):
            gaps = np.packbits(np.isnan((trait.rows or trait).values)).tobytes()
            by_name[name] = numbers.setdefault((bool(trait.rows), gaps), len(numbers))
    return by_name
