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

from hpcgen.analyses.inputs import Conversion, Input, Reading, open_matrix, vouch_for
from hpcgen.analyses.kinship.markers import CalledMarkers, Inspection, RealMarkers, Runs
from hpcgen.analyses.options import Filters, Relatedness, StudyInput
from hpcgen.analyses.session import Session
from hpcgen.analyses.sieve import Sieve, sift
from hpcgen.analyses.survey import Survey
from hpcgen.errors import InputError
from hpcgen.io import codes, genotypes, hdf5, matrices, text
from hpcgen.io.genotypes import TEXT, Batch, SampleInfo, Samples, Variants
from hpcgen.io.text import quoted
from hpcgen.io.values import Values
from hpcgen.methods.kinship.estimators import Totals
from hpcgen.runtime.comm import Rooted
from hpcgen.units import counted

log = logging.getLogger(__name__)

_DELETE_COLUMNS = "Z and W are both 0 there throughout: delete such columns."
_LARGEST_VALUE = 1e60  # whose fourth power, times pairs of markers, float64 still holds


@dataclass
class Catalogue:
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
    session: Session, given: StudyInput, request: Relatedness, n_threads: int
) -> tuple[CalledMarkers | RealMarkers, Totals, Rooted[Catalogue]]:
    """The root reads the text, and all ranks share the passes over the markers."""
    comm, survey, filters = session.comm, Survey(session, session.comm, n_threads), given.filters
    paths = {"z": given.genotypes.path, "w": request.dominance_matrix}
    if request.as_given:
        catalogue = Rooted(
            comm, lambda: _from_matrices(session, {k: p for k, p in paths.items() if p})
        )
    else:
        in_outline = filters == Filters(filters.keep, filters.remove, autosomes=filters.autosomes)
        source = Rooted(comm, lambda: Input(session, given.genotypes, True, in_outline))
        sieve = source.derive(lambda own: _Autosomes(own, filters))
        if filters.look_at_calls:
            sift(sieve, filters, survey)
        catalogue = sieve.derive(_Autosomes.catalogue)
    markers, n_markers = catalogue.share(lambda own: (own.markers, own.n_markers))
    if isinstance(markers, CalledMarkers):
        slabs, digest = survey.look(markers.source, markers.kept, (own := Inspection(markers)).look)
        cure = (
            _DELETE_COLUMNS
            if request.as_given
            else "Leave such samples out, with --mind or --remove."
        )
        totals = catalogue.share(
            Catalogue.conclude_calls, slabs, digest, comm.gather(own.seen), cure
        )
        return markers, totals, catalogue
    for name, matrix in markers.matrices.items():
        everything = Runs.of(np.array([0]), np.array([n_markers]))
        sizes, digest = survey.look(matrix, everything, partial(_inspect_values, matrix))
        catalogue.do(Catalogue.conclude_values, name, sizes, digest, paths[name] or matrix.path)
    return markers, Totals(n_markers), catalogue


def _inspect_values(matrix: Values, rows: np.ndarray, _: np.ndarray) -> tuple[int, float]:
    sizes = np.abs(rows.view(matrix.dtype).astype(np.float64))
    return int(np.isnan(sizes).sum()), float(np.fmax.reduce(sizes, axis=None, initial=0))


class _Autosomes(Sieve):
    """In outline, a run of a chromosome stands for its variants."""

    def __init__(self, source: Input, filters: Filters) -> None:
        super().__init__(source, filters)
        self.choose_variants()
        why = f"for being on X, Y or MT ({self.chromosomes.rule})"
        self.variants.lengths = self.genotypes.run_lengths
        if (goes := self._on("X", "Y", "MT")).any():
            self.variants.drop("not_autosomal", why, goes, "Kinship is of autosomes.")
        self.vouch_for_variants()

    def catalogue(self) -> Catalogue:
        numbers, lengths = self.variants.numbers, self.genotypes.run_lengths
        if lengths is None:
            kept = Runs.of_numbers(numbers)
        else:
            kept = Runs.of((np.cumsum(lengths) - lengths)[numbers], lengths[numbers])
        markers, samples = (
            CalledMarkers.of(self.genotypes.calls, kept, self.samples.numbers),
            self.genotypes.samples,
        )
        facts = self.facts() | {"n_variants": len(kept)}
        return Catalogue(
            self._source.path, samples.take(self.samples.numbers), markers, len(kept), facts
        )


class _NotGenotypes(Exception):
    pass


def _from_matrices(session: Session, paths: dict[str, Path]) -> Catalogue:
    """Z and W that code genotypes are stored as such, and so are counted exactly."""
    for path in (files := list(paths.values())):
        with text.reading(path):
            path.stat()
    conversion = Conversion(session, "genotypes.h5", "matrix", files, keep=True)
    try:
        if not all(map(Path.is_file, files)):  # a pipe cannot be read again
            raise _NotGenotypes
        converted = conversion.kept
        if not conversion.is_done(hdf5.FORMAT):
            converted = _store_as_genotypes(session, files, conversion)
    except _NotGenotypes:
        return _from_reals(session, paths)
    found = hdf5.read(converted, in_outline=True)
    vouch_for(session, found.calls)
    n_samples, n_markers = len(found.samples), found.calls.n_variants
    markers = CalledMarkers.of(
        found.calls, Runs.of(np.array([0]), np.array([n_markers])), np.arange(n_samples)
    )
    return Catalogue(
        files[0],
        found.samples,
        markers,
        n_markers,
        {"n_samples": n_samples, "n_variants": n_markers},
    )


def _store_as_genotypes(session: Session, files: list[Path], conversion: Conversion) -> Path:
    reading = Reading(session, files[0])
    opened = [
        matrices.read(path, reading.report if path is files[0] else lambda _: None)
        for path in files
    ]
    if len({(own.n_columns, tuple(own.column_names or ())) for own in opened}) > 1:
        raise _NotGenotypes
    length = genotypes.batch_rows(opened[0].n_columns) // 4 + 1

    def batches() -> Iterator[Batch]:
        names = [hashlib.sha256() for _ in opened]
        with reading.watching():
            for z, *others in itertools.zip_longest(
                *map(partial(_even_blocks, length), opened, names)
            ):
                blank = np.full(len(copies := _copies(z, others)), "0", TEXT)
                yield Batch(
                    Variants(blank, np.zeros(len(blank), np.int64), *[blank] * 3),
                    codes.encode(copies),
                )

        if len({own.digest() for own in names} - {hashlib.sha256().digest()}) > 1:
            raise _NotGenotypes

    stream = batches()
    first, path = next(stream), conversion.begin()
    sample_info = SampleInfo(_samples(opened[0].column_names, opened[0].n_columns), files[0])
    hdf5.write(path, sample_info, itertools.chain([first], stream), conversion.origin)
    return path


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


def _from_reals(session: Session, paths: dict[str, Path]) -> Catalogue:
    tables = {name: open_matrix(session, path, f"{name}.h5") for name, path in paths.items()}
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
        vouch_for(session, matrix)
    n_markers, n_samples = shapes["z"]
    samples, facts = (
        _samples(names[0] if names else None, n_samples),
        {"n_samples": n_samples, "n_variants": n_markers},
    )
    return Catalogue(paths["z"], samples, RealMarkers(rows), n_markers, dict(facts))
