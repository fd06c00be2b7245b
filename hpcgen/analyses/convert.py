"""hpcgen convert: any input, as one of our HDF5 formats."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.data import sources
from hpcgen.data.conversion import ReadProgress
from hpcgen.data.options import Filters, StudyInputs, TraitOptions
from hpcgen.data.qc import QualityControl, filter_by_calls
from hpcgen.data.scan import RowScanner
from hpcgen.errors import InputError, UsageError
from hpcgen.io import codes, hdf5, matrices, traits
from hpcgen.io.genotypes import Batch, SampleInfo
from hpcgen.io.numeric_tables import Block
from hpcgen.run.context import RunContext
from hpcgen.run.on_root import run_on_root
from hpcgen.run.results import Outcome
from hpcgen.runtime.comm import Communicator, Rooted
from hpcgen.units import counted

log = logging.getLogger(__name__)

_PAGES_AT_ONCE = 8


def convert(context: RunContext, inputs: StudyInputs) -> Outcome:
    path = context.path(".h5")

    def work() -> dict[str, Any]:
        convert_kind = _convert_matrix if sources.is_matrix(inputs.main) else _convert_genotypes
        facts = convert_kind(context, inputs)
        log.info("Wrote %s.", path)
        return facts

    return run_on_root(context, lambda: [path], lambda: sources.input_paths(inputs), work)


def _convert_matrix(context: RunContext, inputs: StudyInputs) -> dict[str, Any]:
    source = Path(str(inputs.main.source))
    if inputs != StudyInputs(inputs.main):
        raise UsageError(
            f"{source} is a matrix, which is converted whole. Give filters and traits to the "
            "analysis instead."
        )
    reading = ReadProgress(context, source)

    def blocks() -> Iterator[Block]:
        with reading.watching():
            yield from matrix.blocks

    with context.stopwatch.timing("write"):
        request = replace(sources.request_for(context, inputs), report=reading.report)
        matrix = matrices.read(source, request)
        watched = replace(matrix, blocks=context.then_commit(blocks()))
        n_rows = matrices.write(context.path(".h5"), watched)
    log.info("%s: %s and %s.", source, counted(n_rows, "row"), counted(matrix.n_columns, "column"))
    return {"n_rows": n_rows, "n_columns": matrix.n_columns}


def _convert_genotypes(context: RunContext, inputs: StudyInputs) -> dict[str, Any]:
    path = context.path(".h5")
    timing = context.stopwatch.timing
    has_filters = inputs.filters != Filters()
    with timing("read"):
        source = sources.GenotypeSource(context, inputs, keeps_conversion=False)
        sample_info = _with_trait(source.sample_info, inputs.trait)

    # A stream that no filter applies to goes straight into the output.
    if source.is_stream and not has_filters:
        with timing("write"):
            n_variants = hdf5.write(path, sample_info, context.then_commit(source.batches()))
        return {"n_samples": len(sample_info.samples), "n_variants": n_variants}

    # The filters need to read in any order, so a stream is first converted to a scratch file.
    with timing("read"):
        alone = Communicator()
        qc = QualityControl(source, inputs.filters)
        qc.choose_variants()
        scanner = RowScanner(alone, context.stopper, n_threads=1)
        filter_by_calls(Rooted(alone, lambda: qc), inputs.filters, scanner)
    if has_filters:
        sizes = counted(len(qc.variants), "variant"), counted(len(qc.samples), "sample")
        log.info("Keeping %s in %s.", *sizes)

    context.require_space(len(qc.variants) * codes.row_bytes(len(qc.samples)))
    kept_samples = SampleInfo(
        sample_info.samples.take(qc.samples.numbers),
        sample_info.sample_file,
        hints=sample_info.hints._replace(autosomes=qc.chromosomes.n_autosomes),
    )
    with timing("write"):
        hdf5.write(path, kept_samples, context.then_commit(_remaining_batches(context, qc)))
    return qc.facts()


def _with_trait(sample_info: SampleInfo, wanted: TraitOptions) -> SampleInfo:
    """Return the samples with the trait that the options choose. With none, the input's stays."""
    if wanted == TraitOptions():
        return sample_info
    trait = traits.read(
        sample_info, wanted.pheno, wanted.pheno_name, wanted.missing_phenotype, wanted.trait
    )
    if trait.rows:
        raise InputError(
            f"{trait.source} has repeated measures, and a converted file holds one value for each "
            "sample. Leave out --pheno here, and give it to the analysis."
        )
    log.info("Trait: %s; %s.", trait.source, trait.coding or "quantitative")
    kind = "binary" if trait.is_binary else "quantitative"
    hints = sample_info.hints._replace(trait=kind, trait_name=trait.name)
    samples = replace(sample_info.samples, phenotype=trait.as_text())
    return SampleInfo(samples, sample_info.sample_file, hints=hints)


def _remaining_batches(context: RunContext, qc: QualityControl) -> Iterator[Batch]:
    """Yield the variants that the filters have left, with the calls of the remaining samples."""
    calls = qc.genotypes.calls
    samples = qc.samples.numbers
    variants = qc.variants.numbers
    length = _PAGES_AT_ONCE * calls.page_rows
    reading = ReadProgress(context, calls.path)
    with reading.progress:
        for start in range(0, len(variants), length):
            numbers = variants[start : start + length]
            rows = calls.read(numbers, is_last_read=True)
            if len(samples) < calls.n_samples:
                rows = codes.encode(np.take(codes.decode(rows, calls.n_samples), samples, axis=1))
            yield Batch(qc.genotypes.variants.take(numbers), rows)
            reading.report((start + len(numbers)) / len(variants))
