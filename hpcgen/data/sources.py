"""Opens a command's main input on the root, whether that is files, a stream or an array."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcgen.data.genotype_file import GenotypeFile
from hpcgen.data.options import ARRAY, MainInput, StudyInputs
from hpcgen.errors import InputError, UsageError
from hpcgen.io import formats, joined, recognition
from hpcgen.io.genotypes import Batch, Genotypes, SampleInfo, Stream
from hpcgen.io.request import Request
from hpcgen.io.rows import Rows
from hpcgen.io.text import quoted
from hpcgen.options import InMemory, flag_of
from hpcgen.run.context import RunContext
from hpcgen.units import counted

log = logging.getLogger(__name__)

_TABLES = formats.TABLE, "matrix", ARRAY


def input_paths(inputs: StudyInputs, *others: object) -> list[Path]:
    """Return the files among a study's inputs and among some other options' values."""
    main, filters, adjustment = inputs.main, inputs.filters, inputs.adjustment
    tables = main.reading.map, inputs.trait.pheno, *adjustment.covar
    lists = filters.keep, filters.remove, filters.extract, filters.exclude
    paths = []
    for source in main.sources:
        if isinstance(source, Path):
            paths += formats.files(format_of(main, source), source)
    if adjustment.kinship:
        from hpcgen.io import relationships  # which is large, and most runs have no kinship

        paths += [relationships.find(path) for path in adjustment.kinship if isinstance(path, Path)]
    return paths + [path for path in (*tables, *lists, *others) if isinstance(path, Path)]


def format_of(main: MainInput, source: Path | InMemory) -> str:
    """Return the format of one of the input's sources. Raise if its option is the wrong one."""
    if not isinstance(source, Path) or main.option == "comet":
        return main.option
    if main.option == "genotypes":
        format = recognition.format_of(source)
        return formats.TABLE if formats.is_matrix(format, source) else format
    recognition.require_format(main.option, source)
    return main.option


def is_matrix(main: MainInput) -> bool:
    """Return whether the input is a matrix of any numbers, and not a format of genotypes."""
    return main.option != ARRAY and formats.is_matrix(main.option, main.path)


def name_of(main: MainInput) -> Path:
    """Return the name by which messages know the input: of a fileset, its file of calls."""
    return formats.files(format_of(main, main.sources[0]), main.path)[0]


def request_for(context: RunContext, inputs: StudyInputs, in_outline: bool = False) -> Request:
    """Return what the readers of a study's main input are told."""
    trait = inputs.trait
    trait_name = None if trait.pheno else trait.pheno_name
    folder = context.options.out.parent
    return Request(
        inputs.main.reading,
        folder,
        in_outline=in_outline,
        trait_table=trait.pheno,
        trait_name=trait_name,
    )


def _check_reading_options(main: MainInput, request: Request, file_formats: list[str]) -> None:
    """Refuse an option that only the reader of a table would look at, if there is none."""
    if any(format in _TABLES for format in file_formats) or is_matrix(main):
        return
    for keyword in "map", "samples_in", "codes", "ignore":
        if getattr(main.reading, keyword):
            raise UsageError(f"{flag_of(keyword)} is for a table of genotypes. Leave it out.")
    if request.trait_name is not None:
        raise UsageError(
            "--pheno-name needs --pheno, the table that has that column. That may be a .psam, "
            "a .sample or a .fam."
        )


class GenotypeSource:
    """A study's genotypes. Its samples are known at once, and its calls when they are asked for.

    A fault in a table of traits therefore shows before a long conversion.
    """

    def __init__(
        self,
        context: RunContext,
        inputs: StudyInputs,
        keeps_conversion: bool,
        in_outline: bool = False,
    ) -> None:
        """in_outline spares the memory of the variants' names; see genotypes.outline."""
        main = inputs.main
        self.path = name_of(main)
        self._context = context
        request = request_for(context, inputs, in_outline)
        file_formats = [format_of(main, source) for source in main.sources]
        _check_reading_options(main, request, file_formats)

        self._ignored = main.reading.ignore
        self._files: list[GenotypeFile] = []
        for format, source in zip(file_formats, main.sources, strict=True):
            number = len(self._files) + 1
            name = "genotypes.h5" if number == 1 else f"genotypes{number}.h5"
            if self._ignored and len(main.sources) > 1:
                request = replace(request, ignored_found=set())
            file = GenotypeFile(context, format, source, request, name, keeps_conversion)
            if any(file.path.resolve() == other.path.resolve() for other in self._files):
                raise UsageError(f"{file.path} is given twice. Give each file once.")
            self._files.append(file)

        self._common: joined.CommonSamples | None = None
        self._joined: Genotypes | None = None
        self.sample_info: SampleInfo = self._files[0].opened
        if len(self._files) > 1:
            self._common = joined.CommonSamples([file.opened for file in self._files])
            if not inputs.filters.keep:
                self._common.require_all()
            self.sample_info = self._common.sample_info()
            n_common = counted(len(self.sample_info.samples), "sample")
            log.info("The %d files are joined, with the %s in all.", len(self._files), n_common)

    @property
    def is_stream(self) -> bool:
        """Whether batches() can give all the calls."""
        return len(self._files) == 1 and isinstance(self._files[0].opened, Stream)

    def batches(self) -> Iterator[Batch]:
        return self._files[0].batches()

    def genotypes(self) -> Genotypes:
        """Return the genotypes with calls that can be read in any order, converting if need be."""
        if not self._common:
            return self._files[0].genotypes()
        if not self._joined:
            parts = [file.genotypes() for file in self._files]
            self._require_ignored_found()
            self._joined = joined.join(parts, self._common)
            self._files.clear()  # which frees their own lists of variants
        return self._joined

    def _require_ignored_found(self) -> None:
        """Raise if a name in --ignore is in none of the joined files, which have all been read."""
        found = {name for file in self._files for name in file.ignored_found or ()}
        if absent := [name for name in self._ignored if name and name not in found]:
            raise InputError(
                f"None of the {len(self._files)} files has a column or row {quoted(absent[0])} for "
                "--ignore. Spell the name as its table does, or leave it out."
            )

    def vouch_for(self, variants: np.ndarray) -> None:
        """Take the checksums that other ranks need to read these variants' calls.

        If the genotypes were opened in outline, each number stands for a run of variants.
        """
        calls = self.genotypes().calls
        lengths = self.genotypes().run_lengths
        if lengths is None:
            vouch_for(self._context, calls, variants)
        else:
            starts = np.cumsum(lengths) - lengths
            vouch_for(self._context, calls, starts[variants], lengths[variants])


def vouch_for(
    context: RunContext, rows: Rows, starts: np.ndarray | None = None, lengths: np.ndarray | int = 1
) -> None:
    """On the root: take the checksums against which other ranks check the rows that they read.

    They cover the runs of rows with these starts and lengths, or by default all the rows.
    """
    if context.comm.size > 1:
        if starts is None:
            starts = np.array([0])
            lengths = rows.n_rows
        rows.take_checksums(starts, starts + lengths, context.stopper.check)
