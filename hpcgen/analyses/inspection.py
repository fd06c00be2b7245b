"""hpcgen inspect: what the readers recognise in some files. It writes nothing."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.data import sources
from hpcgen.data.options import StudyInputs
from hpcgen.errors import InputError
from hpcgen.io import formats, matrices, traits
from hpcgen.io.genotypes import Genotypes, SampleInfo, Stream
from hpcgen.io.headings import is_of_design
from hpcgen.io.request import Request
from hpcgen.io.sample_tables import SampleTable
from hpcgen.io.text import TextSource
from hpcgen.units import MIB, counted

_MOST_COUNTED_BYTES = 20 * MIB  # of a file that must be read through to count its rows
_OF_DESIGN = "It says where or when a row was measured, and so is a covariate."


def inspect(inputs: StudyInputs) -> dict[str, Any]:
    """Return the input's samples, variants and traits, and the columns of any covariates."""
    main = inputs.main
    with tempfile.TemporaryDirectory(prefix=".hpcgen-") as scratch:
        request = Request(main.reading, Path(scratch), trait_table=inputs.trait.pheno)
        if sources.is_matrix(main) and not inputs.trait.pheno:
            return _of_matrix(main.path, request)
        paths = [Path(str(source)) for source in main.sources]
        files = [formats.read(sources.format_of(main, path), path, request) for path in paths]
        counts = list(map(_n_variants, files, paths))

    sample_info = files[0]
    tables = [
        SampleTable.open(path, 1, sample_info=sample_info) for path in inputs.adjustment.covar
    ]
    return {
        "n_samples": len(sample_info.samples),
        "n_variants": None if None in counts else sum(filter(None, counts)),
        "first_samples": sample_info.samples.iid[:3].tolist(),
        "traits": _traits(
            sample_info, inputs.trait.pheno, inputs.trait.missing_phenotype, inputs.trait.trait
        ),
        "covariates": [table.name(column) for table in tables for column in table.value_columns()],
    }


def as_lines(found: dict[str, Any]) -> list[str]:
    """Return what inspect() has found, for a terminal."""
    noun, n_rows = (
        ("row", found["n_rows"]) if "n_rows" in found else ("variant", found["n_variants"])
    )
    rows = f"too many {noun}s to count quickly" if n_rows is None else counted(n_rows, noun)
    lines = [f"{counted(found['n_samples'], 'sample')} and {rows}."]
    if found["first_samples"]:
        lines.append(f"The first samples: {', '.join(found['first_samples'])}.")
    for trait in found.get("traits", ()):
        values = f"{trait['kind']}, in {counted(trait['n_samples'], 'sample')}."
        lines.append(
            f"Trait {trait['name'] or 'of the genotype files'}: {trait['problem'] or values}"
        )
    if found.get("covariates"):
        lines.append(f"Covariates: {', '.join(found['covariates'])}.")
    return lines


def _is_small(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= _MOST_COUNTED_BYTES


def _n_variants(file: Genotypes | Stream, path: Path) -> int | None:
    if isinstance(file, Genotypes):
        return len(file.variants)
    return sum(len(batch.variants) for batch in file.batches) if _is_small(path) else None


def _of_matrix(path: Path, request: Request) -> dict[str, Any]:
    matrix = matrices.read(path, request)
    n_rows = sum(len(values) for _, values in matrix.blocks) if _is_small(path) else None
    names = matrix.column_names or []
    return {"n_samples": matrix.n_columns, "n_rows": n_rows, "first_samples": names[:3]}


def _traits(
    sample_info: SampleInfo, path: TextSource | None, missing: str | None, kind: str | None
) -> list[dict[str, Any]]:
    """Describe each column of a table as a trait; or with no table, any that the genotypes have."""
    if not path:
        try:
            return [_described(None, traits.read(sample_info, None, None, missing, kind))]
        except InputError:
            return []
    table = SampleTable.open(path, n_values=1, sample_info=sample_info)
    columns = table.value_columns()

    def read(chosen: list[int]) -> dict[int, traits.Trait | InputError]:
        found = traits.read_columns(table, chosen, sample_info, missing, kind) if chosen else []
        return dict(zip(chosen, found, strict=True))

    # Beside repeated measures, a column that is called like a site or a year is no trait.
    of_design = [column for column in columns if is_of_design(table.name(column))]
    found = read([column for column in columns if column not in of_design])
    if any(isinstance(trait, traits.Trait) and trait.rows for trait in found.values()):
        found |= dict.fromkeys(of_design, InputError(_OF_DESIGN))
    else:
        found |= read(of_design)
    return [_described(table.name(column), found[column]) for column in columns]


def _described(name: str | None, trait: traits.Trait | InputError) -> dict[str, Any]:
    if isinstance(trait, InputError):
        return {"name": name, "kind": None, "n_samples": 0, "problem": str(trait)}
    kind = "repeated measures" if trait.rows else "measured"
    if trait.is_binary:
        kind = "cases and controls"
    n_samples = int(np.count_nonzero(~np.isnan(trait.values)))
    return {"name": name, "kind": kind, "n_samples": n_samples, "problem": None}
