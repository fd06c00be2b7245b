"""hpcgen simulate: seeded genotypes, abundances or examples, with a planted effect."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np

from hpcgen import storage
from hpcgen.analyses.options import Launch, RunOptions
from hpcgen.analyses.session import Session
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
from hpcgen.runtime.progress import Progress

log = logging.getLogger(__name__)

_N_CHROMOSOMES = 22
_SPACING = 10_000  # bases between variants
_SAMPLE_PREFIX = "sim"
_ORIGIN = "simulated"


def simulate_genotypes(launch: Launch, design: StudyDesign, options: RunOptions) -> None:
    session = Session(launch, options)
    with session.claim(plink.SUFFIXES, inputs=[]):
        launch.comm.on_root(lambda: _simulate(session, design))


def _simulate(session: Session, design: StudyDesign) -> None:
    row_bytes = codes.row_bytes(design.n_samples)
    session.require_space(design.n_variants * (row_bytes + 30) + 30 * design.n_samples)
    session.start_log_afresh()
    study = SimulatedStudy(design)
    variants = _variants(design.n_variants)

    def rows() -> Iterator[np.ndarray]:
        with Progress("variants", design.n_variants, session.options.quiet) as progress:
            for copies in study.blocks():
                yield codes.encode(copies)
                progress.advance(len(copies))
                session.stopper.check()

    with session.timing("write"):
        plink.write(
            session.options.out, _samples(study.is_case), variants, session.then_commit(rows())
        )
    planted, n_cases = variants.id[study.planted].tolist(), int(study.is_case.sum())
    log.info(
        f"Wrote {session.path('.bed')}, .bim and .fam: {design.n_variants:,} variants in "
        f"{n_cases:,} cases and {design.n_samples - n_cases:,} controls."
    )
    log.info("Planted: %s, with a log odds ratio of %g.", " x ".join(planted), design.effect)
    sizes = {"n_samples": design.n_samples, "n_cases": n_cases, "n_variants": design.n_variants}
    session.write_summary(
        sizes | {"planted": planted, "effect": design.effect, "seed": design.seed}
    )


def _samples(is_case: np.ndarray) -> Samples:
    numbers = np.arange(len(is_case))
    names = _SAMPLE_PREFIX + numbers.astype(TEXT)
    return Samples(names, names, (1 + numbers % 2).astype(TEXT), (1 + is_case).astype(TEXT))


def _variants(n_variants: int) -> Variants:
    numbers = np.arange(n_variants)
    chromosome, place = np.divmod(numbers, -(-n_variants // _N_CHROMOSOMES))
    alleles = np.full(n_variants, "A", TEXT), np.full(n_variants, "G", TEXT)
    names = "snp" + numbers.astype(TEXT)
    return Variants((chromosome + 1).astype(TEXT), (place + 1) * _SPACING, names, *alleles)


def simulate_matrix(launch: Launch, design: SimulatedMatrix, options: RunOptions) -> None:
    session = Session(launch, options)
    with session.claim([".h5"], inputs=[]):
        launch.comm.on_root(lambda: _simulate_matrix(session, design))


def _simulate_matrix(session: Session, design: SimulatedMatrix) -> None:
    path = _free_path(session, matrices.FORMAT)
    session.require_space(design.n_vectors * (8 * design.n_fields + 10))
    session.start_log_afresh()

    def blocks() -> Iterator[tuple[list[str], np.ndarray]]:
        with Progress("vectors", design.n_vectors, session.options.quiet) as progress:
            for values in design.blocks():
                yield [f"v{int(progress.done) + i}" for i in range(len(values))], values
                progress.advance(len(values))
                session.stopper.check()

    with session.timing("write"):
        matrix = matrices.Matrix(path, design.n_fields, None, session.then_commit(blocks()))
        matrices.write(path, matrix, _ORIGIN)
    planted = [f"v{number}" for number in design.planted]
    log.info(f"Wrote {path}: {design.n_vectors:,} vectors of {design.n_fields:,} fields.")
    log.info("Planted: %s.", ", ".join(planted[:20]) + "..." * (len(planted) > 20) or "none")
    sizes = {"n_vectors": design.n_vectors, "n_fields": design.n_fields}
    session.write_summary(sizes | {"planted": planted, "seed": design.seed})


def simulate_imbalanced(launch: Launch, design: SimulatedExamples, options: RunOptions) -> None:
    session = Session(launch, options)
    with session.claim([".h5"], inputs=[]):
        launch.comm.on_root(lambda: _simulate_imbalanced(session, design))


def _simulate_imbalanced(session: Session, design: SimulatedExamples) -> None:
    path, names = _free_path(session, examples.FORMAT), numbered(design.n_features)
    session.require_space(design.n_rows * 4 * design.n_features)
    session.start_log_afresh()

    def blocks() -> Iterator[examples.Block]:
        with Progress("rows", design.n_rows, session.options.quiet) as progress:
            for labels, features in design.blocks():
                texts = {"label": np.where(labels, "1", "0").tolist()}
                yield examples.Block(texts, features, examples.by_row(path, int(progress.done)))
                progress.advance(len(labels))
                session.stopper.check()

    with session.timing("write"):
        examples.write(path, ["label"], names, session.then_commit(blocks()), _ORIGIN)
    log.info(
        f"Wrote {path}: {design.n_rows:,} rows of {design.n_features:,} features, of which the "
        f"first {design.n_informative:,} are shifted in {design.n_positives:,} positives."
    )
    session.write_summary(asdict(design) | {"planted": names[: design.n_informative]})


def _free_path(session: Session, kind: storage.Hdf5Format) -> Path:
    path, origin = session.path(".h5"), None
    with contextlib.suppress(InputError):
        origin = hdf5.read_origin(path, kind)
    if storage.format_name(path, even_if_damaged=True) and origin != _ORIGIN:
        raise UsageError(f"--out would overwrite {path}, which is not simulated. Choose another.")
    return path
