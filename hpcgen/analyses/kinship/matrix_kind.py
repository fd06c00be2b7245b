"""Whether the --matrix of hpcgen kinship is genotypes, or KMC's Z."""

import enum
import logging
from dataclasses import replace
from pathlib import Path

from hpcgen.analyses.kinship.options import KinshipOptions
from hpcgen.data import sources
from hpcgen.data.conversion import ReadProgress
from hpcgen.data.options import StudyInputs
from hpcgen.io.in_memory import MatrixInMemory
from hpcgen.io.markers import survey
from hpcgen.io.markers.symbols import MISSING_NUMBERS
from hpcgen.run.context import RunContext

log = logging.getLogger(__name__)


class InputKind(enum.Enum):
    GENOTYPES = enum.auto()
    Z = enum.auto()
    PIPED_Z = enum.auto()  # a pipe cannot be read twice, so its values are judged once it is stored


def kind_of_input(context: RunContext, inputs: StudyInputs, options: KinshipOptions) -> InputKind:
    """Root: return what the input is. If the options leave that open, its values settle it."""
    kind = _kind_of_input(context, inputs, options)
    source = inputs.main.sources[0]
    if kind == InputKind.Z and isinstance(source, Path):
        survey.check_orientation(source, sources.request_for(context, inputs))
    return kind


def _kind_of_input(context: RunContext, inputs: StudyInputs, options: KinshipOptions) -> InputKind:
    main = inputs.main
    if not sources.is_matrix(main):
        return InputKind.GENOTYPES
    if options.estimator:
        return InputKind.Z if options.estimator == "kmc" else InputKind.GENOTYPES
    if options.dominance_matrix:
        return InputKind.Z
    if main.reading.codes or main.reading.map:
        return InputKind.GENOTYPES

    for source in main.sources:
        sources.format_of(main, source)  # which refuses a file of some other known format
        if isinstance(source, Path) and not source.is_file():
            return InputKind.PIPED_Z
        if not _holds_genotypes(context, inputs, source):
            log.info("%s is not a matrix of 0, 1 and 2, so it is used as KMC's Z.", source)
            return InputKind.Z
    log.info("%s holds genotypes. To use its values as KMC's Z, add --estimator kmc.", main.path)
    return InputKind.GENOTYPES


def with_missing_calls(inputs: StudyInputs) -> StudyInputs:
    """Return inputs in which an array that was given as `matrix` is read as genotypes are."""
    main = inputs.main
    source = main.sources[0]
    if main.option != "matrix" or not isinstance(source, MatrixInMemory):
        return inputs
    calls = replace(source, missing_codes=MISSING_NUMBERS)
    return replace(inputs, main=replace(main, sources=(calls,)))


def _holds_genotypes(
    context: RunContext, inputs: StudyInputs, source: Path | MatrixInMemory
) -> bool:
    if isinstance(source, MatrixInMemory):
        return survey.is_of_genotypes(source.arranged(inputs.main.reading).in_blocks())
    progress = ReadProgress(context, source)
    request = replace(sources.request_for(context, inputs), report=progress.report)
    with progress.watching():
        return survey.holds_genotypes(source, request)
