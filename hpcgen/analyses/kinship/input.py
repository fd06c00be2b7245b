"""From the input options to the markers of hpcgen kinship."""

import hashlib
import itertools
import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.analyses.kinship.markers import CalledMarkers, Inspection, RealMarkers, Runs
from hpcgen.analyses.kinship.options import KinshipOptions
from hpcgen.data.conversion import Conversion, ReadProgress
from hpcgen.data.options import Filters, StudyInputs
from hpcgen.data.qc import QualityControl, filter_by_calls
from hpcgen.data.scan import RowScanner
from hpcgen.data.sources import GenotypeSource, open_matrix, vouch_for
from hpcgen.errors import InputError
from hpcgen.io import codes, genotypes, hdf5, in_memory, matrices, text
from hpcgen.io.genotypes import TEXT, Batch, Genotypes, Samples, Stream, Variants
from hpcgen.io.in_memory import MatrixInMemory
from hpcgen.io.text import quoted
from hpcgen.io.values import Values
from hpcgen.methods.kinship.estimators import Totals
from hpcgen.run.context import RunContext
from hpcgen.runtime.comm import Rooted
from hpcgen.units import counted

log = logging.getLogger(__name__)

MatrixSource = Path | MatrixInMemory

_DELETE_COLUMNS = "Z and W are both 0 there throughout: delete such columns."
_LARGEST_VALUE = 1e60  # whose fourth power, times pairs of markers, float64 still holds


@dataclass
class SampleLabels:
    """What only the root needs: how to name the samples, and how to know the input again."""

    path: Path
    samples: Samples
    markers: CalledMarkers | RealMarkers
    n_markers: int
    facts: dict[str, object]
    digest: str = ""
    homozygous: np.ndarray | None = None  # the places of the samples with no heterozygous call

    def fingerprints(self) -> dict[str, str]:
        calls = self.markers if isinstance(self.markers, CalledMarkers) else None
        return {
            "the genotypes": self.digest,
            "the samples' names": genotypes.digest([self.samples.fid, self.samples.iid]),
            "the samples kept": hashlib.sha256(
                calls.samples.tobytes() if calls else b""
            ).hexdigest(),
        }

    def name(self, places: np.ndarray) -> str:
        """As in: 2 samples ('a', 'b')."""
        return (
            f"{counted(len(places), 'sample')} ({text.some_of(self.samples.iid[places].tolist())})"
        )

    def conclude_calls(
        self, slabs: list[Totals], digest: str, seen: list[np.ndarray], cure: str
    ) -> Totals:
        """seen has each rank's Inspection.seen."""
        assert isinstance(self.markers, CalledMarkers)
        uncalled, self.homozygous = map(self.markers.lacking, np.bitwise_or.reduce(seen))
        if len(uncalled):
            raise InputError(f"{self.path} has no call for {self.name(uncalled)}. {cure}")
        self.digest = digest
        return Totals(*map(math.fsum, zip(*slabs, strict=True)))

    def conclude_values(
        self, name: str, seen: list[tuple[int, float]], digest: str, path: Path
    ) -> None:
        self.digest += digest
        if n_missing := sum(n for n, _ in seen):
            log.warning("%s lacks %s, taken as 0.", path, counted(n_missing, "value"))
        if not (largest := max(size for _, size in seen)):
            raise InputError(f"{path} is 0 throughout, so its kinds are undefined. Leave them out.")
        if largest == 2 and name == "z":
            log.warning(
                f"{path} is used as KMC's Z. For genotypes 0, 1 and 2, add --estimator gcta."
            )
        if largest > _LARGEST_VALUE:
            raise InputError(f"{path} has a value of size {largest:g}. Rescale {name.upper()}.")


def load_markers(
    context: RunContext,
    inputs: StudyInputs,
    options: KinshipOptions,
    is_z_and_w: bool,
    n_threads: int,
) -> tuple[CalledMarkers | RealMarkers, Totals, Rooted[SampleLabels]]:
    """Read the input. The root reads the text, and all ranks share the passes over the markers."""
    comm = context.comm
    scanner = RowScanner(comm, context.stopper, n_threads)
    sources = {"z": inputs.main.source}
    if options.dominance_matrix:
        sources["w"] = options.dominance_matrix

    if is_z_and_w:
        labels = Rooted(comm, lambda: _from_matrices(context, sources))
    else:
        labels = _from_genotypes(context, inputs, scanner)
    markers, n_markers = labels.share(lambda labels: (labels.markers, labels.n_markers))

    # One pass gives the digest and the totals, and finds samples or values that cannot be used.
    if isinstance(markers, CalledMarkers):
        inspection = Inspection(markers)
        batch_totals, digest = scanner.inspect(markers.source, markers.kept, inspection.look)
        cure = _DELETE_COLUMNS if is_z_and_w else "Leave such samples out, with --mind or --remove."
        seen_by_ranks = comm.gather(inspection.seen)
        totals = labels.share(
            SampleLabels.conclude_calls, batch_totals, digest, seen_by_ranks, cure
        )
        return markers, totals, labels
    all_rows = Runs.of(np.array([0]), np.array([n_markers]))
    for name, matrix in markers.matrices.items():
        sizes, digest = scanner.inspect(matrix, all_rows, partial(_inspect_values, matrix))
        labels.do(SampleLabels.conclude_values, name, sizes, digest, Path(str(sources[name])))
    return markers, Totals(n_markers), labels


def _inspect_values(matrix: Values, rows: np.ndarray, _: np.ndarray) -> tuple[int, float]:
    sizes = np.abs(rows.view(matrix.dtype).astype(np.float64))
    return int(np.isnan(sizes).sum()), float(np.fmax.reduce(sizes, axis=None, initial=0))


def _from_genotypes(
    context: RunContext, inputs: StudyInputs, scanner: RowScanner
) -> Rooted[SampleLabels]:
    filters = inputs.filters
    # Unless a filter needs the variants' names, a run of one chromosome stands for its variants.
    in_outline = filters == Filters(filters.keep, filters.remove, autosomes=filters.autosomes)

    def keep_autosomes() -> QualityControl:
        source = GenotypeSource(context, inputs.main, keeps_conversion=True, in_outline=in_outline)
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
    numbers = qc.variants.numbers
    lengths = qc.genotypes.run_lengths
    if lengths is None:
        kept = Runs.of_numbers(numbers)
    else:
        kept = Runs.of((np.cumsum(lengths) - lengths)[numbers], lengths[numbers])
    markers = CalledMarkers.of(qc.genotypes.calls, kept, qc.samples.numbers)
    samples = qc.genotypes.samples.take(qc.samples.numbers)
    facts = qc.facts() | {"n_variants": len(kept)}
    return SampleLabels(qc.source.path, samples, markers, len(kept), facts)


class _NotGenotypes(Exception):
    """Z and W turn out not to be the coding of any genotypes."""


def _from_matrices(context: RunContext, sources: dict[str, MatrixSource]) -> SampleLabels:
    """Open Z and any W. If they code genotypes, they become such, and so are counted exactly."""
    try:
        found = _as_genotypes(context, list(sources.values()))
    except _NotGenotypes:
        return _from_reals(context, sources)
    vouch_for(context, found.calls)
    n_samples = len(found.samples)
    n_markers = found.calls.n_variants
    all_rows = Runs.of(np.array([0]), np.array([n_markers]))
    markers = CalledMarkers.of(found.calls, all_rows, np.arange(n_samples))
    facts: dict[str, object] = {"n_samples": n_samples, "n_variants": n_markers}
    return SampleLabels(Path(str(sources["z"])), found.samples, markers, n_markers, facts)


def _as_genotypes(context: RunContext, sources: list[MatrixSource]) -> Genotypes:
    files = [source for source in sources if isinstance(source, Path)]
    for path in files:
        with text.reading(path):
            path.stat()
    if not all(map(Path.is_file, files)):  # a pipe could not be read again as numbers
        raise _NotGenotypes
    if len(files) < len(sources):
        stream = _genotype_stream(context, sources)
        return in_memory.collect(stream, stream.batches)

    conversion = Conversion(context, "genotypes.h5", "matrix", files, keep=True)
    converted = conversion.kept_path
    if not conversion.is_done(hdf5.FORMAT):
        stream = _genotype_stream(context, sources)
        first_batch = next(stream.batches)  # most other matrices show themselves here
        converted = conversion.begin()
        batches = itertools.chain([first_batch], stream.batches)
        hdf5.write(converted, stream, batches, conversion.origin)
    return hdf5.read(converted, in_outline=True)


def _genotype_stream(context: RunContext, sources: list[MatrixSource]) -> Stream:
    """Return Z and W as calls. Its batches raise _NotGenotypes as soon as they are no calls."""
    z_path = Path(str(sources[0]))
    reading = ReadProgress(context, z_path)

    def open_source(source: MatrixSource) -> matrices.Matrix:
        if isinstance(source, MatrixInMemory):
            return source.in_blocks()
        return matrices.read(source, reading.report if source is sources[0] else lambda _: None)

    opened = list(map(open_source, sources))
    if len({(matrix.n_columns, tuple(matrix.column_names or ())) for matrix in opened}) > 1:
        raise _NotGenotypes
    length = genotypes.batch_rows(opened[0].n_columns) // 4 + 1

    def batches() -> Iterator[Batch]:
        name_digests = [hashlib.sha256() for _ in opened]
        blocks_of_each = map(partial(_even_blocks, length), opened, name_digests)
        with reading.watching():
            for z, *others in itertools.zip_longest(*blocks_of_each):
                copies = _copies(z, others)
                blank = np.full(len(copies), "0", TEXT)
                variants = Variants(blank, np.zeros(len(copies), np.int64), blank, blank, blank)
                yield Batch(variants, codes.encode(copies))
        # If both name their rows, and differently, _from_reals says where.
        no_names = hashlib.sha256().digest()
        if len({digest.digest() for digest in name_digests} - {no_names}) > 1:
            raise _NotGenotypes

    return Stream(_samples(opened[0].column_names, opened[0].n_columns), z_path, batches=batches())


def _even_blocks(length: int, matrix: matrices.Matrix, digest: Any) -> Iterator[np.ndarray]:
    """The rows' names go into the digest."""
    rest = np.empty((0, matrix.n_columns))
    for names, block in matrix.blocks:
        digest.update("".join(f"{name}\n" for name in names or ()).encode())
        rest = np.concatenate([rest, block]) if len(rest) else block
        while len(rest) >= length:
            yield rest[:length]
            rest = rest[length:]
    yield from [rest] if len(rest) else []


def _copies(z: np.ndarray | None, others: list[np.ndarray | None]) -> np.ndarray:
    """Where both are 0, the call is missing. With no W, a 0 in Z may as well be a heterozygote."""
    if z is None or any(w is None or w.shape != z.shape for w in others):
        raise _NotGenotypes
    is_zero = z == 0
    is_one = others[0] == 1 if others else is_zero
    is_sound = (is_zero | (np.abs(z) == 1)) & (is_zero | ~is_one)
    if not is_sound.all() or any(np.any(~is_one & (w != 0)) for w in others):
        raise _NotGenotypes
    return np.where(is_zero & ~is_one, np.int8(codes.MISSING), z.astype(np.int8) + 1)


def _samples(names: list[str] | None, n_samples: int) -> Samples:
    return Samples.named(names or list(map(str, range(n_samples))))


def _from_reals(context: RunContext, sources: dict[str, MatrixSource]) -> SampleLabels:
    paths = {name: Path(str(source)) for name, source in sources.items()}
    tables = {name: open_matrix(context, source, f"{name}.h5") for name, source in sources.items()}
    rows = {name: table.rows for name, table in tables.items() if isinstance(table.rows, Values)}
    shapes = {name: (table.n_rows, rows[name].n_columns) for name, table in tables.items()}
    if len(set(shapes.values())) > 1:
        both = (f"{paths[name]} has {m:,} rows of {n:,} values" for name, (m, n) in shapes.items())
        raise InputError(f"{', but '.join(both)}. Z and W must have the same markers and samples.")
    names = [
        table.column_names.tolist() for table in tables.values() if table.column_names is not None
    ]
    if names and names[0] != names[-1]:
        raise InputError(
            f"{paths['z']} and {paths['w']} name their columns differently. Give both in one order."
        )
    ids = [table.row_names for table in tables.values() if table.row_names is not None]
    for row in np.flatnonzero(ids[0] != ids[-1]) if ids else ():
        raise InputError(
            f"Row {row + 1:,} is {quoted(ids[0][row])} in {paths['z']}, but {quoted(ids[-1][row])} "
            f"in {paths['w']}. Give both the same markers, in one order."
        )
    for matrix in rows.values():
        vouch_for(context, matrix)
    n_markers, n_samples = shapes["z"]
    samples, facts = (
        _samples(names[0] if names else None, n_samples),
        {"n_samples": n_samples, "n_variants": n_markers},
    )
    return SampleLabels(paths["z"], samples, RealMarkers(rows), n_markers, dict(facts))
