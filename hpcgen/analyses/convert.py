"""hpcgen convert: any input to our HDF5 formats."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcgen.analyses.inputs import Input, Reading
from hpcgen.analyses.options import Filters, Launch, RunOptions, StudyInput, TraitInput
from hpcgen.analyses.session import Session
from hpcgen.analyses.sieve import Sieve, sift
from hpcgen.analyses.survey import Survey
from hpcgen.errors import UsageError
from hpcgen.io import codes, formats, hdf5, matrices, traits
from hpcgen.io.genotypes import Batch, SampleInfo
from hpcgen.runtime.comm import Communicator, Rooted
from hpcgen.units import counted

log = logging.getLogger(__name__)

_PAGES_AT_ONCE = 8


def convert(launch: Launch, given: StudyInput, options: RunOptions) -> None:
    """The root does the work, which the disk or one parser bounds; other ranks sleep."""
    session, source = Session(launch, options), given.genotypes
    with session.claim([".h5"], [*formats.files(source.format, source.path), *given.tables]):
        launch.comm.on_root(lambda: _convert(session, given))


def _convert(session: Session, given: StudyInput) -> None:
    session.start_log_afresh()
    is_matrix, path = (
        formats.is_matrix(given.genotypes.format, given.genotypes.path),
        session.path(".h5"),
    )
    facts = (_convert_matrix if is_matrix else _convert_genotypes)(session, given, path)
    log.info("Wrote %s.", path)
    session.write_summary(facts)


def _convert_matrix(session: Session, given: StudyInput, path: Path) -> dict[str, object]:
    source = given.genotypes.path
    if given != StudyInput(given.genotypes):
        raise UsageError(
            f"{source} is a matrix, which is converted whole. Give filters and traits to the "
            "analysis instead."
        )
    reading = Reading(session, source)

    def blocks() -> Iterator:
        with reading.watching():
            yield from matrix.blocks

    with session.timing("write"):
        matrix = matrices.read(source, reading.report)
        n_rows = matrices.write(path, replace(matrix, blocks=session.then_commit(blocks())))
    log.info("%s: %s and %s.", source, counted(n_rows, "row"), counted(matrix.n_columns, "column"))
    return {"n_rows": n_rows, "n_columns": matrix.n_columns}


def _convert_genotypes(session: Session, given: StudyInput, path: Path) -> dict[str, object]:
    filters = given.filters
    with session.timing("read"):
        source = Input(session, given.genotypes, keeps_conversion=False)
        sample_info = _with_trait(source.sample_info, given.trait)
    if source.is_stream and filters == Filters():
        with session.timing("write"):
            n_variants = hdf5.write(path, sample_info, session.then_commit(source.batches()))
        return {"n_samples": len(sample_info.samples), "n_variants": n_variants}

    with session.timing("read"):
        sieve, alone = Sieve(source, filters), Communicator()
        sieve.choose_variants()
        if filters.look_at_calls:
            sift(Rooted(alone, lambda: sieve), filters, Survey(session, alone, n_threads=1))
    if filters != Filters():
        log.info(
            "Keeping %s in %s.",
            counted(len(sieve.variants), "variant"),
            counted(len(sieve.samples), "sample"),
        )
    session.require_space(len(sieve.variants) * codes.row_bytes(len(sieve.samples)))
    hints = sample_info.hints._replace(autosomes=sieve.chromosomes.n_autosomes)
    sample_info = SampleInfo(
        sample_info.samples.take(sieve.samples.numbers), sample_info.sample_file, hints=hints
    )
    with session.timing("write"):
        hdf5.write(path, sample_info, session.then_commit(_sifted_batches(session, sieve)))
    return sieve.facts()


def _with_trait(sample_info: SampleInfo, wanted: TraitInput) -> SampleInfo:
    """The input's own trait is stored as it was written, unless options say how to read one."""
    if wanted == TraitInput():
        return sample_info
    trait = traits.read(sample_info, wanted.path, wanted.name, wanted.missing, wanted.kind)
    log.info("Trait: %s; %s.", trait.source, trait.coding or "quantitative")
    hints = sample_info.hints._replace(trait="binary" if trait.is_binary else "quantitative")
    return SampleInfo(
        replace(sample_info.samples, phenotype=trait.as_text()),
        sample_info.sample_file,
        hints=hints,
    )


def _sifted_batches(session: Session, sieve: Sieve) -> Iterator[Batch]:
    calls, samples, numbers = sieve.genotypes.calls, sieve.samples.numbers, sieve.variants.numbers
    length, reading = _PAGES_AT_ONCE * calls.page_rows, Reading(session, calls.path)
    with reading.progress:
        for start in range(0, len(numbers), length):
            rows = calls.read(which := numbers[start : start + length])
            if len(samples) < calls.n_samples:
                rows = codes.encode(np.take(codes.decode(rows, calls.n_samples), samples, axis=1))
            yield Batch(sieve.genotypes.variants.take(which), rows)
            reading.report((start + len(which)) / len(numbers))
