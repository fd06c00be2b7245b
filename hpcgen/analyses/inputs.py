"""The input, on the root. A format without random access is converted to HDF5 once."""

import contextlib
import json
import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcgen import storage
from hpcgen.analyses.options import GenotypeInput
from hpcgen.analyses.session import Session
from hpcgen.errors import InputError, StoppedEarly
from hpcgen.io import formats, genotypes, hdf5, matrices, values
from hpcgen.io.genotypes import Batch, Genotypes, SampleInfo, Stream
from hpcgen.io.numeric_tables import Block
from hpcgen.io.rows import Rows
from hpcgen.runtime.parts import has_plan
from hpcgen.runtime.progress import Progress
from hpcgen.units import MIB, counted

log = logging.getLogger(__name__)

_WORTH_KEEPING = 16 * MIB  # a converted file that a failed command leaves for the corrected one


class Reading:
    """Shows the progress of one pass over some files, and ends it if the run must stop."""

    def __init__(self, session: Session, path: Path) -> None:
        self._session = session
        self._megabytes = max(1, path.stat().st_size if path.is_file() else 0) / 1e6
        self.progress = Progress("MB", self._megabytes, session.options.quiet)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Ctrl-C also ends whatever feeds a pipe, which then must not be taken for whole."""
        with self.progress:
            yield
        self._session.stopper.check()

    def report(self, share: float) -> None:
        self.progress.advance(share * self._megabytes - self.progress.done)
        self._session.stopper.check()


class Conversion:
    """Where an input is converted to. If it is to be kept, that is PREFIX.parts/, until the end."""

    def __init__(
        self, session: Session, name: str, option: str, files: list[Path], keep: bool
    ) -> None:
        self.kept, self.origin = session.path(".parts") / name, _origin(option, files)
        self._session, self._source = session, files[0]
        # A pipe's conversion could never be used again, and the kept file may itself be the input.
        keep = keep and all(map(Path.is_file, files))
        keep = keep and self.kept.resolve() not in map(Path.resolve, files)
        self._keeps = keep and not session.options.dry_run
        self._may_reuse = keep and not session.options.restart
        if self._keeps:
            session.cleanup.push(self._tidy)

    def is_done(self, kind: storage.Hdf5Format) -> bool:
        """By an earlier run."""
        try:
            if not self._may_reuse or hdf5.read_origin(self.kept, kind) != self.origin:
                return False
        except storage.NewerFormatError:
            raise
        except InputError:
            return False
        log.info("Reading %s, which an earlier run converted from %s.", self.kept, self._source)
        return True

    def begin(self) -> Path:
        path = self.kept if self._keeps else self._session.scratch_file()
        with storage.writing(path.parent):
            path.parent.mkdir(exist_ok=True)
        storage.remove_drafts(path)
        self._session.cleanup.callback(self._remove_drafts, path)  # if a stop leaves one behind
        log.info("Converting %s to HDF5%s.", self._source, f", as {path}" * self._keeps)
        return path

    def _remove_drafts(self, path: Path) -> None:
        if not self._session.has_lost_lock():
            storage.remove_drafts(path)

    def _tidy(self, failure: type | None, *_: object) -> None:
        with contextlib.suppress(OSError):
            if not has_plan(self.kept.parent) and not self._session.has_lost_lock():
                with contextlib.suppress(FileNotFoundError):
                    is_small = self.kept.stat().st_size < _WORTH_KEEPING
                    if not failure or (is_small and not issubclass(failure, StoppedEarly)):
                        self.kept.unlink()
                self.kept.parent.rmdir()


class Input:
    """The samples are known at once, so that a fault in a table shows before a long conversion."""

    def __init__(
        self,
        session: Session,
        source: GenotypeInput,
        keeps_conversion: bool,
        in_outline: bool = False,
    ) -> None:
        """in_outline spares the memory of the variants' names; see genotypes.outline."""
        self._session, self._in_outline = session, in_outline
        self._files = formats.files(source.format, source.path)
        self._reading = Reading(session, self.path)
        session.cleanup.enter_context(self._reading.progress)
        self._conversion = Conversion(
            session, "genotypes.h5", source.format, self._files, keeps_conversion
        )
        if self._conversion.is_done(hdf5.FORMAT):
            converted = hdf5.read(self._conversion.kept, in_outline)
            self._opened: Genotypes | Stream = replace(converted, sample_file=self.path)
        else:
            folder = session.options.out.parent
            self._opened = formats.read(
                source.format, source.path, folder, self._reading.report, in_outline
            )
        if isinstance(self._opened, Genotypes):
            self._announce(self._opened.calls.n_variants)

    @property
    def path(self) -> Path:
        return self._files[0]

    @property
    def sample_info(self) -> SampleInfo:
        return self._opened

    @property
    def is_stream(self) -> bool:
        return isinstance(self._opened, Stream)

    def genotypes(self) -> Genotypes:
        if isinstance(self._opened, Stream):
            path = self._conversion.begin()
            hdf5.write(path, self._opened, self.batches(), self._conversion.origin)
            self._opened = replace(
                hdf5.read(path, self._in_outline), sample_file=self._opened.sample_file
            )
        return self._opened

    def vouch_for(self, variants: np.ndarray) -> None:
        """Let other ranks read these variants' calls; in outline, those of these runs."""
        calls, lengths = self.genotypes().calls, self.genotypes().run_lengths
        if lengths is None:
            vouch_for(self._session, calls, variants)
        else:
            starts = np.cumsum(lengths) - lengths
            vouch_for(self._session, calls, starts[variants], lengths[variants])

    def batches(self) -> Iterator[Batch]:
        """The one pass over a stream."""
        assert isinstance(self._opened, Stream)
        n_variants, notes = 0, Counter[str]()
        with self._reading.watching():
            for batch in self._opened.batches:
                n_variants += len(batch.variants)
                genotypes.check_size(self.path, n_variants, 1)
                notes.update(batch.notes)
                yield batch
        genotypes.check_size(self.path, n_variants, 1)
        self._announce(n_variants)
        for note, count in (+notes).items():
            log.warning("%s has %s %s.", self.path, counted(count, "variant"), note)

    def _announce(self, n_variants: int) -> None:
        sizes = counted(n_variants, "variant"), counted(len(self._opened.samples), "sample")
        log.info("%s: %s and %s.", self.path, *sizes)


def vouch_for(
    session: Session, rows: Rows, starts: np.ndarray | None = None, lengths: np.ndarray | int = 1
) -> None:
    """Take the checksums that other ranks' reads are held to, of some runs of rows or of all."""
    if session.comm.size > 1:
        if starts is None:
            starts, lengths = np.array([0]), rows.n_rows
        rows.take_checksums(starts, starts + lengths, session.stopper.check)


def open_matrix(session: Session, path: Path, name: str) -> values.Table:
    """In place, or converted under that name."""
    if table := values.open_in_place(path):
        return table
    conversion = Conversion(session, name, "matrix", [path], keep=True)
    converted = conversion.kept
    if not conversion.is_done(matrices.FORMAT):
        reading = Reading(session, path)
        matrix = matrices.read(path, reading.report)

        def blocks() -> Iterator[Block]:
            with reading.watching():
                yield from matrix.blocks

        converted = conversion.begin()
        matrices.write(converted, replace(matrix, blocks=blocks()), conversion.origin)
    return values.open_hdf5(converted)


def _origin(option: str, files: list[Path]) -> str:
    """Tells whether files have changed, without reading them."""
    if not all(map(Path.is_file, files)):
        return "a pipe"
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return json.dumps([option, [str(path.resolve()) for path in files], stamps])
