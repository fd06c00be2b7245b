"""Reads the input of hpcgen kinship, and checks that its markers and samples can be used.

The input is either genotypes, or KMC's matrices: an additive Z and perhaps a dominance W, each with
a row for each marker and a column for each sample. Usually those only code genotypes. They are then
turned into calls, whose sums are counted exactly. Otherwise they are used as real numbers.
"""

import hashlib
import itertools
import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpcgen.analyses.kinship.markers import CalledMarkers, Inspection, RealMarkers, Runs
from hpcgen.analyses.kinship.matrix_kind import InputKind
from hpcgen.analyses.kinship.options import KinshipOptions
from hpcgen.data.conversion import Conversion, ReadProgress
from hpcgen.data.genotype_file import collect
from hpcgen.data.matrix_source import open_matrix
from hpcgen.data.options import Filters, StudyInputs
from hpcgen.data.qc import QualityControl, filter_by_calls
from hpcgen.data.scan import RowScanner
from hpcgen.data.sources import GenotypeSource, request_for, vouch_for
from hpcgen.errors import InputError
from hpcgen.io import arranging, codes, genotypes, hdf5, matrices, text
from hpcgen.io.genotypes import TEXT, Batch, Genotypes, Samples, Stream, Variants
from hpcgen.io.in_memory import MatrixInMemory
from hpcgen.io.markers.survey import Evidence, shows_genotypes
from hpcgen.io.request import Request
from hpcgen.io.text import quoted
from hpcgen.io.values import Table, Values
from hpcgen.methods.kinship.estimators import Totals
from hpcgen.run.budget import Budget
from hpcgen.run.context import RunContext
from hpcgen.runtime.comm import Rooted
from hpcgen.units import counted

log = logging.getLogger(__name__)

MatrixSource = Path | MatrixInMemory

# What to do about a sample that has no call, for genotypes and for matrices.
_REMOVE_SAMPLES = "Leave such samples out, with --mind or --remove."
_DELETE_COLUMNS = "Z and W are both 0 there throughout: delete such columns."
_LARGEST_VALUE = 1e60  # float64 still holds its fourth power, summed over all pairs of markers


class _ValueSummary(NamedTuple):
    """What the pass over a matrix of real numbers finds in a batch of its rows."""

    n_missing: int
    largest: float  # of the absolute values
    evidence: Evidence  # of whether they are genotypes


@dataclass
class SampleLabels:
    """What only the root needs: how to name the samples, and how to know the input again."""

    path: Path  # of the input, for messages
    samples: Samples  # those that are analysed
    markers: CalledMarkers | RealMarkers
    n_markers: int
    facts: dict[str, object]  # for the summary
    # The pass over the markers sets these.
    digest: str = ""
    homozygous: np.ndarray | None = None  # the indices of the samples with no heterozygous call

    def fingerprints(self) -> dict[str, str]:
        """Return the digests that a resumed run must share with the run that it continues."""
        markers = self.markers
        kept_samples = markers.samples.tobytes() if isinstance(markers, CalledMarkers) else b""
        return {
            "the genotypes": self.digest,
            "the samples' names": genotypes.digest([self.samples.fid, self.samples.iid]),
            "the samples kept": hashlib.sha256(kept_samples).hexdigest(),
        }

    def name(self, indices: np.ndarray) -> str:
        """Return a phrase for some samples, such as: 2 samples ('a', 'b')."""
        names = text.quoted_list(self.samples.iid[indices].tolist())
        return f"{counted(len(indices), 'sample')} ({names})"

    def conclude_calls(
        self, batch_totals: list[Totals], digest: str, seen_by_ranks: list[np.ndarray], cure: str
    ) -> Totals:
        """Take in the results of the pass over the calls, and return the totals of all markers.

        seen_by_ranks has each rank's Inspection.seen. A sample that has no call is refused, with a
        message that ends in `cure`.
        """
        assert isinstance(self.markers, CalledMarkers)
        has_call, has_heterozygous_call = np.bitwise_or.reduce(seen_by_ranks)
        uncalled = self.markers.lacking(has_call)
        if len(uncalled):
            raise InputError(f"{self.path} has no call for {self.name(uncalled)}. {cure}")
        self.homozygous = self.markers.lacking(has_heterozygous_call)
        self.digest = digest
        return Totals(*map(math.fsum, zip(*batch_totals, strict=True)))

    def conclude_values(
        self, name: str, batches: list[_ValueSummary], digest: str, path: Path, kind: InputKind
    ) -> None:
        """Take in the results of the pass over the matrix z or w, and refuse it if unusable."""
        self.digest += digest
        n_missing = sum(batch.n_missing for batch in batches)
        largest = max(batch.largest for batch in batches)
        if kind == InputKind.PIPED_Z and shows_genotypes(batch.evidence for batch in batches):
            raise InputError(
                f"{path} turns out to hold genotypes, but a pipe cannot be read again. To read it "
                "as such, add --estimator gcta, or for further --kinds, --estimator vanraden. "
                "To use its values as KMC's Z, add --estimator kmc."
            )
        if n_missing:
            log.warning("%s lacks %s, taken as 0.", path, counted(n_missing, "value"))
        if not largest:
            raise InputError(f"{path} is 0 throughout, so its kinds are undefined. Leave them out.")
        if largest == 2 and name == "z":
            log.warning(
                f"{path} is used as KMC's Z. If it holds genotypes or dosages from 0 to 2, give "
                "it to --genotypes instead."
            )
        if largest > _LARGEST_VALUE:
            raise InputError(f"{path} has a value of size {largest:g}. Rescale {name.upper()}.")


def load_markers(
    context: RunContext,
    inputs: StudyInputs,
    options: KinshipOptions,
    kind: InputKind,
    budget: Budget,
) -> tuple[CalledMarkers | RealMarkers, Totals, Rooted[SampleLabels]]:
    """All ranks: read the input, and return its markers, their totals and the root's labels.

    The root reads the text, and all ranks share the passes over the markers.
    """
    comm = context.comm
    is_z_and_w = kind != InputKind.GENOTYPES
    scanner = RowScanner(comm, context.stopper, budget.n_cores, budget.memory)
    if is_z_and_w:
        sources = {"z": inputs.main.source}
        if options.dominance_matrix:
            sources["w"] = options.dominance_matrix
        request = request_for(context, inputs)
        labels = Rooted(comm, lambda: _from_matrices(context, sources, request))
    else:
        labels = _from_genotypes(context, inputs, scanner)
    markers, n_markers = labels.share(lambda labels: (labels.markers, labels.n_markers))

    # One pass gives the digest and the totals, and finds samples or values that cannot be used.
    if isinstance(markers, CalledMarkers):
        inspection = Inspection(markers)
        batch_totals, digest = scanner.inspect(markers.source, markers.kept, inspection.look)
        cure = _DELETE_COLUMNS if is_z_and_w else _REMOVE_SAMPLES
        seen_by_ranks = comm.gather(inspection.seen)
        totals = labels.share(
            SampleLabels.conclude_calls, batch_totals, digest, seen_by_ranks, cure
        )
        return markers, totals, labels
    for name, matrix in markers.matrices.items():
        inspect = partial(_inspect_values, matrix)
        batches, digest = scanner.inspect(matrix, _all_rows(n_markers), inspect)
        path = _path_of(sources[name])
        labels.do(SampleLabels.conclude_values, name, batches, digest, path, kind)
    return markers, Totals(n_markers), labels


def _inspect_values(matrix: Values, rows: np.ndarray, _: np.ndarray) -> _ValueSummary:
    values = rows.view(matrix.dtype).astype(np.float64)
    largest = float(np.fmax.reduce(np.abs(values), axis=None, initial=0))
    # The first row of real numbers spares a look at the others.
    evidence = Evidence.of(values[:1])
    if not evidence.is_against:
        evidence = Evidence.of(values)
    return _ValueSummary(int(np.isnan(values).sum()), largest, evidence)


def _from_genotypes(
    context: RunContext, inputs: StudyInputs, scanner: RowScanner
) -> Rooted[SampleLabels]:
    """All ranks: open the genotypes, and keep the autosomal variants that pass the filters."""
    filters = inputs.filters
    # Unless a filter needs the single variants, the file is read in outline: each run of variants
    # on one chromosome is then one entry, and their names are not held in memory.
    in_outline = filters == Filters(filters.keep, filters.remove, autosomes=filters.autosomes)

    def keep_autosomes() -> QualityControl:
        source = GenotypeSource(context, inputs, keeps_conversion=True, in_outline=in_outline)
        qc = QualityControl(source, filters)
        qc.choose_variants()
        is_dropped = qc.is_on("X", "Y", "MT")
        if is_dropped.any():
            why = f"for being on X, Y or MT ({qc.chromosomes.rule})"
            qc.variants.drop("not_autosomal", why, is_dropped, "Kinship is of autosomes.")
        qc.vouch_for_variants()
        return qc

    qc = Rooted(context.comm, keep_autosomes)
    filter_by_calls(qc, filters, scanner)
    return qc.derive(_labels_of_remaining)


def _labels_of_remaining(qc: QualityControl) -> SampleLabels:
    """Return the labels and markers of the samples and variants that quality control has left."""
    numbers = qc.variants.numbers
    run_lengths = qc.genotypes.run_lengths
    if run_lengths is None:
        kept = Runs.of_numbers(numbers)
    else:  # the file was read in outline, so the numbers are those of whole runs
        run_starts = np.cumsum(run_lengths) - run_lengths
        kept = Runs.of(run_starts[numbers], run_lengths[numbers])
    markers = CalledMarkers.of(qc.genotypes.calls, kept, qc.samples.numbers)
    samples = qc.genotypes.samples.take(qc.samples.numbers)
    facts = qc.facts() | {"n_variants": len(kept)}
    return SampleLabels(qc.source.path, samples, markers, len(kept), facts)


class _NotGenotypes(Exception):
    """Z and W do not code genotypes, or cannot be tried as such. They must be read as numbers."""


def _from_matrices(
    context: RunContext, sources: dict[str, MatrixSource], request: Request
) -> SampleLabels:
    """Root: open Z and any W, as calls if they code genotypes, and otherwise as real numbers."""
    try:
        converted = _as_genotypes(context, list(sources.values()), request)
    except _NotGenotypes:
        return _from_reals(context, sources, request)
    vouch_for(context, converted.calls)
    n_samples = len(converted.samples)
    n_markers = converted.calls.n_variants
    markers = CalledMarkers.of(converted.calls, _all_rows(n_markers), np.arange(n_samples))
    facts: dict[str, object] = {"n_samples": n_samples, "n_variants": n_markers}
    return SampleLabels(_path_of(sources["z"]), converted.samples, markers, n_markers, facts)


def _as_genotypes(context: RunContext, sources: list[MatrixSource], request: Request) -> Genotypes:
    """Return the genotypes that Z and any W code, or raise _NotGenotypes."""
    files = [source for source in sources if isinstance(source, Path)]
    for path in files:
        with text.reading(path):  # which gives an absent file its usual message
            path.stat()
    if not all(path.is_file() for path in files):  # a pipe could not be read again as numbers
        raise _NotGenotypes

    # An array has no file by which a kept conversion could be known again.
    if len(files) < len(sources):
        stream = _genotype_stream(context, sources, request)
        return collect(context, stream, stream.batches)

    conversion = Conversion(context, "genotypes.h5", "matrix", files, True, request)
    converted = conversion.kept_path
    if not conversion.is_done(hdf5.FORMAT):
        # Most other matrices give themselves away in the first batch, before a file is begun.
        stream = _genotype_stream(context, sources, request)
        first_batch = next(stream.batches)
        converted = conversion.begin()
        batches = itertools.chain([first_batch], stream.batches)
        hdf5.write(converted, stream, batches, conversion.origin)
    return hdf5.read(converted, in_outline=True)


def _genotype_stream(context: RunContext, sources: list[MatrixSource], request: Request) -> Stream:
    """Return Z and any W as a stream of calls.

    This function or the stream's batches raise _NotGenotypes, as soon as that becomes clear.
    """
    z_path = _path_of(sources[0])
    progress = ReadProgress(context, z_path)

    def open_source(source: MatrixSource) -> matrices.Matrix:
        if isinstance(source, MatrixInMemory):
            arranging.refuse_options_for_genotypes(source, request.options)
            return source.arranged(request.options).in_blocks()
        if source is sources[0]:
            return matrices.read(source, replace(request, report=progress.report))
        return matrices.read(source, request)  # W is read in step with Z

    opened = [open_source(source) for source in sources]
    headers = {(matrix.n_columns, tuple(matrix.column_names or ())) for matrix in opened}
    if len(headers) > 1:
        raise _NotGenotypes
    z_matrix = opened[0]
    block_rows = genotypes.batch_rows(z_matrix.n_columns) // 4 + 1

    def batches() -> Iterator[Batch]:
        name_digests = [hashlib.sha256() for _ in opened]
        blocks_by_matrix = map(partial(_even_blocks, block_rows), opened, name_digests)
        with progress.watching():
            for blocks in itertools.zip_longest(*blocks_by_matrix):
                if any(block is None for block in blocks):  # one matrix has ended first
                    raise _NotGenotypes
                copies = _copies(*blocks)
                blank = np.full(len(copies), "0", TEXT)
                variants = Variants(blank, np.zeros(len(copies), np.int64), blank, blank, blank)
                yield Batch(variants, codes.encode(copies))
        # If both matrices name their rows, but differently, _from_reals will say where.
        no_names = hashlib.sha256().digest()
        if len({digest.digest() for digest in name_digests} - {no_names}) > 1:
            raise _NotGenotypes

    return Stream(_samples(z_matrix.column_names, z_matrix.n_columns), z_path, batches=batches())


def _even_blocks(length: int, matrix: matrices.Matrix, name_digest: Any) -> Iterator[np.ndarray]:
    """Yield a matrix in blocks of `length` rows, and any rest. Its rows' names enter the digest."""
    rest = np.empty((0, matrix.n_columns))
    for names, block in matrix.blocks:
        name_digest.update("".join(f"{name}\n" for name in names or ()).encode())
        rest = np.concatenate([rest, block]) if len(rest) else block
        while len(rest) >= length:
            yield rest[:length]
            rest = rest[length:]
    if len(rest):
        yield rest


def _copies(z: np.ndarray, w: np.ndarray | None = None) -> np.ndarray:
    """Return the int8 copies that a block of Z and W codes, or raise _NotGenotypes.

    (z, w) is (-1, 0) for no copy, (0, 1) for one, (1, 0) for two, and (0, 0) for a missing call.
    Without W, a missing call has the same effect as a heterozygous one, and is taken for that.
    """
    is_zero = z == 0
    if not (is_zero | (np.abs(z) == 1)).all():
        raise _NotGenotypes
    if w is None:
        return z.astype(np.int8) + 1

    if w.shape != z.shape:
        raise _NotGenotypes
    is_heterozygous = is_zero & (w == 1)
    if not (is_heterozygous | (w == 0)).all():
        raise _NotGenotypes
    return np.where(is_zero & ~is_heterozygous, np.int8(codes.MISSING), z.astype(np.int8) + 1)


def _from_reals(
    context: RunContext, sources: dict[str, MatrixSource], request: Request
) -> SampleLabels:
    """Root: open Z and any W as real numbers."""
    paths = {name: _path_of(source) for name, source in sources.items()}
    tables = {
        name: open_matrix(context, source, f"{name}.h5", request)
        for name, source in sources.items()
    }
    rows = {name: table.rows for name, table in tables.items() if isinstance(table.rows, Values)}

    # Z and W must be of the same markers and samples.
    shapes = {name: (table.n_rows, rows[name].n_columns) for name, table in tables.items()}
    if len(set(shapes.values())) > 1:
        clauses = [
            f"{paths[name]} has {n_rows:,} rows of {n_columns:,} values"
            for name, (n_rows, n_columns) in shapes.items()
        ]
        raise InputError(
            f"{', but '.join(clauses)}. Z and W must have the same markers and samples."
        )
    if "w" in tables:
        _check_same_names(tables["z"], tables["w"], paths["z"], paths["w"])
    for matrix in rows.values():
        vouch_for(context, matrix)

    # Either matrix may name the samples.
    headers = [table.column_names for table in tables.values() if table.column_names is not None]
    n_markers, n_samples = shapes["z"]
    samples = _samples(headers[0].tolist() if headers else None, n_samples)
    facts: dict[str, object] = {"n_samples": n_samples, "n_variants": n_markers}
    return SampleLabels(paths["z"], samples, RealMarkers(rows), n_markers, facts)


def _check_same_names(z: Table, w: Table, z_path: Path, w_path: Path) -> None:
    """Raise if Z and W, which have one shape, both name their columns or rows, but differently."""
    both_name_columns = z.column_names is not None and w.column_names is not None
    if both_name_columns and np.any(z.column_names != w.column_names):
        raise InputError(
            f"{z_path} and {w_path} name their columns differently. Give both in one order."
        )
    if z.row_names is None or w.row_names is None:
        return
    differing_rows = np.flatnonzero(z.row_names != w.row_names)
    if len(differing_rows):
        row = differing_rows[0]
        raise InputError(
            f"Row {row + 1:,} is {quoted(z.row_names[row])} in {z_path}, but "
            f"{quoted(w.row_names[row])} in {w_path}. Give both the same markers, in one order."
        )


def _samples(names: list[str] | None, n_samples: int) -> Samples:
    """Return the samples of a matrix: named as its columns are, or else numbered from 0."""
    return Samples.named(names or list(map(str, range(n_samples))))


def _all_rows(n_rows: int) -> Runs:
    """Return the numbers of all the rows of a matrix."""
    return Runs.of(np.array([0]), np.array([n_rows]))


def _path_of(source: MatrixSource) -> Path:
    """Return a matrix's path, or for one in memory, the name that messages give it."""
    return Path(str(source))
