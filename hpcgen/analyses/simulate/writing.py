"""Writes what methods/simulation.py makes, a block at a time."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen import storage
from hpcgen.analyses.simulate.options import GenotypeOptions, ImbalancedOptions, MatrixOptions
from hpcgen.errors import InputError, UsageError
from hpcgen.io import codes, examples, hdf5, matrices, plink
from hpcgen.io.example_sources import numbered
from hpcgen.io.genotypes import TEXT, Samples, Variants
from hpcgen.methods.simulation import (
    SimulatedExamples,
    SimulatedMatrix,
    SimulatedStudy,
    StudyDesign,
)
from hpcgen.run.context import RunContext
from hpcgen.run.on_root import run_on_root
from hpcgen.run.results import Outcome
from hpcgen.runtime.progress import Progress

log = logging.getLogger(__name__)

_N_CHROMOSOMES = 22
_SPACING = 10_000  # bases between variants
_SAMPLE_PREFIX = "sim"
_ORIGIN = "simulated"  # in an HDF5 file, by which a later simulation may replace it
_MOST_NAMED = 20  # planted vectors in the log


def simulate_genotypes(context: RunContext, options: GenotypeOptions) -> Outcome:
    design = StudyDesign(
        options.samples,
        options.variants,
        options.maf_range,
        options.missing,
        options.prevalence,
        options.effect,
        context.options.seed,
        options.order,
        options.main_effect,
    )
    outputs = [context.path(suffix) for suffix in plink.SUFFIXES]
    return run_on_root(context, lambda: outputs, list, lambda: _write_genotypes(context, design))


def simulate_matrix(context: RunContext, options: MatrixOptions) -> Outcome:
    seed = context.options.seed
    design = SimulatedMatrix(options.vectors, options.fields, options.planted, options.noise, seed)
    outputs = [context.path(".h5")]
    return run_on_root(context, lambda: outputs, list, lambda: _write_matrix(context, design))


def simulate_imbalanced(context: RunContext, options: ImbalancedOptions) -> Outcome:
    design = SimulatedExamples(
        options.rows,
        options.features,
        options.positives,
        min(options.informative, options.features),
        options.shift,
        context.options.seed,
    )
    outputs = [context.path(".h5")]
    return run_on_root(context, lambda: outputs, list, lambda: _write_examples(context, design))


def _write_genotypes(context: RunContext, design: StudyDesign) -> dict[str, Any]:
    row_bytes = codes.row_bytes(design.n_samples)
    context.require_space(design.n_variants * (row_bytes + 30) + 30 * design.n_samples)
    study = SimulatedStudy(design)
    variants = _variants(design.n_variants)

    def rows() -> Iterator[np.ndarray]:
        with Progress("variants", design.n_variants, context.options.quiet) as progress:
            for copies in context.until_stopped(study.blocks()):
                yield codes.encode(copies)
                progress.advance(len(copies))

    with context.stopwatch.timing("write"):
        samples = _samples(study.is_case)
        plink.write(context.options.out, samples, variants, context.then_commit(rows()))

    planted = variants.id[study.planted].tolist()
    n_cases = int(study.is_case.sum())
    log.info(
        f"Wrote {context.path('.bed')}, .bim and .fam: {design.n_variants:,} variants in "
        f"{n_cases:,} cases and {design.n_samples - n_cases:,} controls."
    )
    log.info("Planted: %s, with a log odds ratio of %g.", " x ".join(planted), design.effect)
    sizes = {"n_samples": design.n_samples, "n_cases": n_cases, "n_variants": design.n_variants}
    return sizes | {"planted": planted, "effect": design.effect, "seed": design.seed}


def _samples(is_case: np.ndarray) -> Samples:
    numbers = np.arange(len(is_case))
    names = _SAMPLE_PREFIX + numbers.astype(TEXT)
    sexes = (1 + numbers % 2).astype(TEXT)
    return Samples(names, names, sexes, phenotype=(1 + is_case).astype(TEXT))


def _variants(n_variants: int) -> Variants:
    numbers = np.arange(n_variants)
    chromosome, index = np.divmod(numbers, -(-n_variants // _N_CHROMOSOMES))
    alleles = np.full(n_variants, "A", TEXT), np.full(n_variants, "G", TEXT)
    names = "snp" + numbers.astype(TEXT)
    return Variants((chromosome + 1).astype(TEXT), (index + 1) * _SPACING, names, *alleles)


def _write_matrix(context: RunContext, design: SimulatedMatrix) -> dict[str, Any]:
    path = _free_path(context, matrices.FORMAT)
    context.require_space(design.n_vectors * (8 * design.n_fields + 10))

    def blocks() -> Iterator[tuple[list[str], np.ndarray]]:
        with Progress("vectors", design.n_vectors, context.options.quiet) as progress:
            for values in context.until_stopped(design.blocks()):
                first = int(progress.done)
                yield [f"v{number}" for number in range(first, first + len(values))], values
                progress.advance(len(values))

    with context.stopwatch.timing("write"):
        matrix = matrices.Matrix(path, design.n_fields, None, context.then_commit(blocks()))
        matrices.write(path, matrix, _ORIGIN)

    planted = [f"v{number}" for number in design.planted]
    named = ", ".join(planted[:_MOST_NAMED]) or "none"
    if len(planted) > _MOST_NAMED:
        named += "..."
    log.info(f"Wrote {path}: {design.n_vectors:,} vectors of {design.n_fields:,} fields.")
    log.info("Planted: %s.", named)
    sizes = {"n_vectors": design.n_vectors, "n_fields": design.n_fields}
    return sizes | {"planted": planted, "seed": design.seed}


def _write_examples(context: RunContext, design: SimulatedExamples) -> dict[str, Any]:
    path = _free_path(context, examples.FORMAT)
    names = numbered(design.n_features)
    context.require_space(design.n_rows * 4 * design.n_features)

    def blocks() -> Iterator[examples.Block]:
        with Progress("rows", design.n_rows, context.options.quiet) as progress:
            for labels, features in context.until_stopped(design.blocks()):
                texts = {"label": np.where(labels, "1", "0").tolist()}
                yield examples.Block(texts, features, examples.by_row(path, int(progress.done)))
                progress.advance(len(labels))

    with context.stopwatch.timing("write"):
        examples.write(path, ["label"], names, context.then_commit(blocks()), _ORIGIN)
    log.info(
        f"Wrote {path}: {design.n_rows:,} rows of {design.n_features:,} features, of which the "
        f"first {design.n_informative:,} are shifted in {design.n_positives:,} positives."
    )
    return asdict(design) | {"planted": names[: design.n_informative]}


def _free_path(context: RunContext, kind: storage.Hdf5Format) -> Path:
    """Return PREFIX.h5, unless it holds anything but an earlier simulation of this kind."""
    path = context.path(".h5")
    origin = None
    with contextlib.suppress(InputError):
        origin = hdf5.read_origin(path, kind)
    if storage.format_name(path, even_if_damaged=True) and origin != _ORIGIN:
        raise UsageError(f"--out would overwrite {path}, which is not simulated. Choose another.")
    return path
