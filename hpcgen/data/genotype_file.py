"""On the root: one file of genotypes, which is converted if it cannot be read in any order."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from hpcgen.data.conversion import Conversion, ReadProgress
from hpcgen.io import formats, genotypes, hdf5
from hpcgen.io.genotypes import Batch, Genotypes, Stream
from hpcgen.io.request import Request
from hpcgen.io.text import TextInMemory
from hpcgen.run.context import RunContext
from hpcgen.units import counted

if TYPE_CHECKING:
    from hpcgen.io.in_memory import MatrixInMemory

log = logging.getLogger(__name__)


class GenotypeFile:
    """One source of genotypes: a file, a fileset or an array.

    `opened` has the samples from the start. If it is a Stream, genotypes() converts it.
    """

    def __init__(
        self,
        context: RunContext,
        format: str,
        source: Path | MatrixInMemory | TextInMemory,
        request: Request,
        conversion_name: str,
        keeps_conversion: bool,
    ) -> None:
        self.path = formats.files(format, Path(str(source)))[0]
        self._context = context
        self._in_outline = request.in_outline
        self.ignored_found = request.ignored_found  # which is complete after genotypes()
        self._reading = ReadProgress(context, self.path)
        context.cleanup.enter_context(self._reading.progress)

        self._conversion: Conversion | None = None
        self.opened: Genotypes | Stream
        if not isinstance(source, Path):
            from hpcgen.io import markers  # as in formats.read

            if isinstance(source, TextInMemory):
                self.opened = markers.read(source, request)
            else:
                matrix = source.arranged(request.options).in_blocks()
                self.opened = markers.from_matrix(matrix, request)
        else:
            files = formats.files(format, source)
            if isinstance(request.trait_table, Path) and formats.is_table(format, source):
                files.append(request.trait_table)  # whose IDs may settle how the table is read
            self._conversion = Conversion(
                context, conversion_name, format, files, keeps_conversion, request
            )
            if self._conversion.is_done(hdf5.FORMAT):
                converted = hdf5.read(self._conversion.kept_path, request.in_outline)
                self.opened = replace(converted, sample_file=self.path)
                if self.ignored_found is not None:
                    # A conversion with no record of the names is taken to have found them all.
                    stored = hdf5.read_ignored(self._conversion.kept_path)
                    self.ignored_found.update(request.options.ignore if stored is None else stored)
            else:
                request = replace(request, report=self._reading.report)
                self.opened = formats.read(format, source, request)
        if isinstance(self.opened, Genotypes):
            self._announce(self.opened.calls.n_variants)

    def genotypes(self) -> Genotypes:
        """Return the genotypes with calls that can be read in any order, converting if need be."""
        if isinstance(self.opened, Stream):
            stream = self.opened
            if self._conversion:
                path = self._conversion.begin()
                hdf5.write(
                    path, stream, self.batches(), self._conversion.origin, self.ignored_found
                )
                converted = hdf5.read(path, self._in_outline)
                self.opened = replace(converted, sample_file=stream.sample_file)
            else:
                self.opened = collect(self._context, stream, self.batches())
        return self.opened

    def batches(self) -> Iterator[Batch]:
        """Make the one pass over a stream, and then warn of whatever its reader noted."""
        assert isinstance(self.opened, Stream)
        n_variants = 0
        notes = Counter[str]()
        with self._reading.watching():
            for batch in self.opened.batches:
                n_variants += len(batch.variants)
                genotypes.check_size(self.path, n_variants, 1)
                notes.update(batch.notes)
                yield batch
        genotypes.check_size(self.path, n_variants, 1)
        self._announce(n_variants)
        for note, count in notes.items():
            if count:
                log.warning("%s has %s %s.", self.path, counted(count, "variant"), note)

    def _announce(self, n_variants: int) -> None:
        sizes = counted(n_variants, "variant"), counted(len(self.opened.samples), "sample")
        log.info("%s: %s and %s.", self.path, *sizes)


def collect(context: RunContext, stream: Stream, batches: Iterator[Batch]) -> Genotypes:
    """Return the genotypes of a Python caller's array, which stay in memory on one rank.

    Several ranks read them from a scratch file instead, so that none must hold them all.
    """
    if context.comm.size == 1:
        from hpcgen.io import in_memory  # which brings in the readers of tables

        return in_memory.collect(stream, batches)
    path = context.scratch_file()
    hdf5.write(path, stream, batches)
    return replace(hdf5.read(path), sample_file=stream.sample_file)
