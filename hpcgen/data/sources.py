"""Opens a command's main input on the root, whether that is a fileset, a stream or an array."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcgen import storage
from hpcgen.data.conversion import Conversion, ReadProgress
from hpcgen.data.options import ARRAY, MainInput, StudyInputs
from hpcgen.io import formats, genotypes, hdf5, in_memory, matrices, relationships, values
from hpcgen.io.genotypes import Batch, Genotypes, SampleInfo, Stream
from hpcgen.io.in_memory import MatrixInMemory
from hpcgen.io.numeric_tables import Block
from hpcgen.io.rows import Rows
from hpcgen.run.context import RunContext
from hpcgen.units import counted

log = logging.getLogger(__name__)


def input_paths(inputs: StudyInputs, *others: object) -> list[Path]:
    """Return the files among a study's inputs and among some other options' values."""
    main, filters, adjustment = inputs.main, inputs.filters, inputs.adjustment
    tables = inputs.trait.pheno, adjustment.covar
    lists = filters.keep, filters.remove, filters.extract, filters.exclude
    paths = formats.files(main.format, main.source) if isinstance(main.source, Path) else []
    paths += [relationships.find(path) for path in adjustment.kinship if isinstance(path, Path)]
    return paths + [path for path in (*tables, *lists, *others) if isinstance(path, Path)]


def is_matrix(main: MainInput) -> bool:
    """Return whether the input is a matrix of any numbers, and not a format of genotypes."""
    return main.format != ARRAY and formats.is_matrix(main.format, main.path)


def name_of(main: MainInput) -> Path:
    """Return the name by which messages know the input: of a fileset, its file of calls."""
    return formats.files(main.format, main.path)[0]


class GenotypeSource:
    """An input of genotypes. Its samples are known at once, and its calls when they are asked for.

    A fault in a table of traits therefore shows before a long conversion.
    """

    def __init__(
        self, context: RunContext, main: MainInput, keeps_conversion: bool, in_outline: bool = False
    ) -> None:
        """in_outline spares the memory of the variants' names; see genotypes.outline."""
        self.path = name_of(main)
        self._context = context
        self._in_outline = in_outline
        self._reading = ReadProgress(context, self.path)
        context.cleanup.enter_context(self._reading.progress)

        self._conversion: Conversion | None = None
        self._opened: Genotypes | Stream
        if isinstance(main.source, MatrixInMemory):
            self._opened = matrices.as_genotypes(main.source.in_blocks())
        else:
            files = formats.files(main.format, main.source)
            self._conversion = Conversion(
                context, "genotypes.h5", main.format, files, keeps_conversion
            )
            if self._conversion.is_done(hdf5.FORMAT):
                converted = hdf5.read(self._conversion.kept_path, in_outline)
                self._opened = replace(converted, sample_file=self.path)
            else:
                folder = context.options.out.parent
                self._opened = formats.read(
                    main.format, main.source, folder, self._reading.report, in_outline
                )
        if isinstance(self._opened, Genotypes):
            self._announce(self._opened.calls.n_variants)

    @property
    def sample_info(self) -> SampleInfo:
        return self._opened

    @property
    def is_stream(self) -> bool:
        return isinstance(self._opened, Stream)

    def genotypes(self) -> Genotypes:
        """Return the genotypes with calls that can be read in any order, converting if need be."""
        if isinstance(self._opened, Stream):
            stream = self._opened
            if self._conversion:
                path = self._conversion.begin()
                hdf5.write(path, stream, self.batches(), self._conversion.origin)
                converted = hdf5.read(path, self._in_outline)
                self._opened = replace(converted, sample_file=stream.sample_file)
            else:
                self._opened = collect(self._context, stream, self.batches())
        return self._opened

    def vouch_for(self, variants: np.ndarray) -> None:
        """Let other ranks read these variants' calls; in outline, the calls of these runs."""
        calls = self.genotypes().calls
        lengths = self.genotypes().run_lengths
        if lengths is None:
            vouch_for(self._context, calls, variants)
        else:
            starts = np.cumsum(lengths) - lengths
            vouch_for(self._context, calls, starts[variants], lengths[variants])

    def batches(self) -> Iterator[Batch]:
        """Make the one pass over a stream, and then warn of whatever its reader noted."""
        assert isinstance(self._opened, Stream)
        n_variants = 0
        notes = Counter[str]()
        with self._reading.watching():
            for batch in self._opened.batches:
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
        sizes = counted(n_variants, "variant"), counted(len(self._opened.samples), "sample")
        log.info("%s: %s and %s.", self.path, *sizes)


def vouch_for(
    context: RunContext, rows: Rows, starts: np.ndarray | None = None, lengths: np.ndarray | int = 1
) -> None:
    """Take the checksums that other ranks' reads are held to, of some runs of rows or of all."""
    if context.comm.size > 1:
        if starts is None:
            starts = np.array([0])
            lengths = rows.n_rows
        rows.take_checksums(starts, starts + lengths, context.stopper.check)


def collect(context: RunContext, stream: Stream, batches: Iterator[Batch]) -> Genotypes:
    """Return the genotypes of a Python caller's array, which stay in memory on one rank.

    Several ranks read them from a scratch file instead, so that none must hold them all.
    """
    if context.comm.size == 1:
        return in_memory.collect(stream, batches)
    path = context.scratch_file()
    hdf5.write(path, stream, batches)
    return replace(hdf5.read(path), sample_file=stream.sample_file)


def _shareable(context: RunContext, table: values.Table) -> values.Table:
    """Return a table in memory as it is, or for several ranks, with its rows in a scratch file."""
    if context.comm.size == 1:
        return table
    path = context.scratch_file()
    with storage.writing(path), path.open("wb") as file:
        np.save(file, in_memory.array_of(table))
    stored = values.open_in_place(path)
    assert stored
    return replace(table, rows=stored.rows)


def open_matrix(context: RunContext, source: Path | MatrixInMemory, name: str) -> values.Table:
    """Return a matrix whose rows can be read in any order. A conversion of it gets that name."""
    if isinstance(source, MatrixInMemory):
        return _shareable(context, source.as_table())
    if table := values.open_in_place(source):
        return table

    conversion = Conversion(context, name, "matrix", [source], keep=True)
    if conversion.is_done(matrices.FORMAT):
        return values.open_hdf5(conversion.kept_path)
    reading = ReadProgress(context, source)
    matrix = matrices.read(source, reading.report)

    def blocks() -> Iterator[Block]:
        with reading.watching():
            yield from matrix.blocks

    converted = conversion.begin()
    matrices.write(converted, replace(matrix, blocks=blocks()), conversion.origin)
    return values.open_hdf5(converted)
