"""hpcgen convert: genotypes to our HDF5 format."""

import logging
from collections.abc import Iterator

import numpy as np

from hpcgen.analyses.options import GenotypeInput, Launch, RunOptions
from hpcgen.analyses.session import Session
from hpcgen.analyses.study import input_files, read_genotypes
from hpcgen.io import hdf5
from hpcgen.io.genotypes import Calls
from hpcgen.runtime.progress import Progress

log = logging.getLogger(__name__)

_PAGES_AT_ONCE = 16


def convert(launch: Launch, source: GenotypeInput, options: RunOptions) -> None:
    """The root does the work, which the disk bounds; other ranks sleep."""
    session = Session(launch, options)
    with session.claim([".h5"], input_files(source)):
        launch.comm.on_root(lambda: _convert(session, source))


def _convert(session: Session, source: GenotypeInput) -> None:
    with session.timing("read"):
        genotypes = read_genotypes(source)
    calls, path = genotypes.calls, session.path(".h5")
    session.require_space(calls.n_variants * calls.row_bytes)
    session.start_log_afresh()
    progress = Progress("variants", calls.n_variants, session.options.quiet)
    with session.timing("write"), progress:
        hdf5.write(path, genotypes.samples, genotypes.variants, _blocks(calls, progress))
    log.info("Wrote %s.", path)
    session.write_summary({"n_samples": calls.n_samples, "n_variants": calls.n_variants})


def _blocks(calls: Calls, progress: Progress) -> Iterator[np.ndarray]:
    length = _PAGES_AT_ONCE * calls.page_rows
    for start in range(0, calls.n_variants, length):
        rows = calls.read(np.arange(start, min(start + length, calls.n_variants)))
        yield rows
        progress.advance(len(rows))
