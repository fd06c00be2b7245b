"""From the input options to the vectors that hpcgen similarity compares."""

import hashlib
import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hpcgen.analyses.similarity.options import SimilarityOptions
from hpcgen.data import sources
from hpcgen.data.options import Filters, StudyInputs
from hpcgen.data.qc import QualityControl, Remaining, filter_by_calls
from hpcgen.data.scan import RowScanner
from hpcgen.data.sources import GenotypeSource, open_matrix, vouch_for
from hpcgen.errors import InputError, UsageError
from hpcgen.io import codes, genotypes, lists, values
from hpcgen.io.genotypes import TEXT, Calls
from hpcgen.io.text import quoted
from hpcgen.kernels import packing
from hpcgen.methods.similarity import coding
from hpcgen.run.context import RunContext
from hpcgen.runtime.comm import Rooted
from hpcgen.units import counted

log = logging.getLogger(__name__)

_NAMED_IN_THE_LOG = 5
_CURES = {
    "ps": "Proportional Similarity needs a finite number of at least 0 in every field: correct it, "
    "or leave out that row or column.",
    "ccc": "CCC takes 0, 1 or 2 copies of an allele, or NA.",
    "duo": "DUO takes 0 (low), 1 (high) or NA; or any finite numbers, with --quantile 0.25.",
}


class _Fault(InputError):
    """A row, a column or None, and a value. The root, which has the names, puts it into words."""


class _Seen(NamedTuple):
    n_missing: int
    empty: np.ndarray  # the numbers of the vectors that are all zero, or have no call


@dataclass(frozen=True)
class Vectors:
    """What every rank needs to load blocks."""

    source: Calls | values.Values
    kept: np.ndarray  # the file's numbers of the vectors that are compared
    fields: np.ndarray | None  # likewise, unless all are
    options: SimilarityOptions
    has_missing: bool = False

    @property
    def n_fields(self) -> int:
        if self.fields is not None:
            return len(self.fields)
        return self.source.n_samples if isinstance(self.source, Calls) else self.source.n_columns

    @property
    def row_bytes(self) -> int:
        if not isinstance(self.source, Calls):
            return max(
                self.source.row_bytes, self.n_fields * (4 if self.options.metric == "ps" else 8)
            )
        is_decoded = self.options.metric == "ps" or self.fields is not None
        return self.source.row_bytes * (16 if is_decoded else 1)

    def read(self, places: np.ndarray) -> np.ndarray:
        return self._coded(self.source.read(self.kept[places]))

    def inspect(self, rows: np.ndarray, numbers: np.ndarray) -> _Seen:
        options = self.options
        if options.metric == "ps" or not isinstance(self.source, Calls):
            own = self._values(rows)
            if fault := coding.first_fault(own, options.metric, options.quantile is not None):
                raise _Fault(int(numbers[fault[0]]), fault[1], float(own[fault]))
        if options.metric != "ps":
            classes = packing.Classes.from_labels(np.zeros(self.n_fields))
            n_called = packing.count_calls(self._coded(rows), classes).sum(axis=1)
            return _Seen(int((self.n_fields - n_called).sum()), numbers[n_called == 0])
        with np.errstate(over="ignore"):
            sums = own.sum(axis=1, dtype=np.float64)
        for row in np.flatnonzero(coding.is_out_of_range(sums, options.precision or "")):
            raise _Fault(int(numbers[row]), None, float(sums[row]))
        return _Seen(0, numbers[sums == 0])

    def _values(self, rows: np.ndarray) -> np.ndarray:
        if not isinstance(self.source, Calls):
            return rows.view(self.source.dtype)
        return np.array([0, 1, 2, np.nan], np.float32)[self._copies(rows)]

    def _copies(self, rows: np.ndarray) -> np.ndarray:
        assert isinstance(self.source, Calls)
        copies = codes.decode(rows, self.source.n_samples)
        return copies if self.fields is None else np.take(copies, self.fields, axis=1)

    def _coded(self, rows: np.ndarray) -> np.ndarray:
        """Values for PS, and otherwise .bed rows."""
        metric = self.options.metric
        if metric == "ps":
            return self._values(rows)
        if isinstance(self.source, Calls):
            return rows if self.fields is None else codes.encode(self._copies(rows))
        return codes.encode(coding.copies(self._values(rows), metric, self.options.quantile))


class VectorLabels:
    """What only the root needs: how to name the results, and how to know the input again."""

    def __init__(
        self,
        context: RunContext,
        given: StudyInputs,
        options: SimilarityOptions,
        qc: QualityControl | None,
    ) -> None:
        self._options, self._qc, source = options, qc, given.main
        self.path = sources.name_of(source)
        self.alleles: tuple[np.ndarray, np.ndarray] | None = None  # 0 and 1, of the file's rows
        if qc:
            variants, samples = qc.genotypes.variants, qc.genotypes.samples
            self._table = values.Table(qc.genotypes.calls, len(variants), variants.id, samples.iid)
            self._rows, self.alleles = qc.variants, (variants.a2, variants.a1)
        else:
            self._table = _open_table(context, given, options)
            self._rows = Remaining("row", self._table.n_rows, self.path)
            self._apply_lists(given.filters)
            vouch_for(context, self._table.rows, self.kept)
        if len(self._rows) < options.way:
            raise InputError(
                f"{self.path} gives {counted(len(self._rows), 'vector')}, and --way {options.way} "
                f"needs at least {options.way}. Each row is a vector."
            )

    @property
    def kept(self) -> np.ndarray:
        return self._rows.numbers

    @property
    def nbytes(self) -> int:
        if self._qc:
            return self._qc.genotypes.variants.nbytes + 24 * self._table.n_rows
        return 32 * self._table.n_rows

    def names(self, numbers: np.ndarray) -> np.ndarray:
        """Of the file's rows."""
        return (
            numbers.astype(TEXT)
            if self._table.row_names is None
            else self._table.row_names[numbers]
        )

    def vectors(self) -> Vectors:
        is_whole = not self._qc or self._qc.samples.mask().all()
        fields = self._qc.samples.numbers if self._qc and not is_whole else None
        self._vectors = Vectors(self._table.rows, self.kept, fields, self._options)
        return self._vectors

    def explain(self, row: int, column: int | None, value: float) -> None:
        def place(noun: str, number: int, names: np.ndarray | None) -> str:
            return f"{noun} {number + 1:,}" + (
                "" if names is None else f" ({quoted(names[number])})"
            )

        where = f"{self.path}, {place('row', row, self._table.row_names)}"
        if column is None:
            cure = (
                "Add --precision double, or rescale"
                if self._options.precision == "single"
                else "Rescale"
            )
            raise InputError(f"{where}: its sum, {value:g}, is out of range. {cure} the values.")
        column = column if self._vectors.fields is None else int(self._vectors.fields[column])
        what = "the value is missing" if np.isnan(value) else f"{value:.15g} is not allowed"
        where += f", {place('column', column, self._table.column_names)}"
        raise InputError(f"{where}: {what}. {_CURES[self._options.metric]}")

    def conclude(self, seen: list[_Seen], digest: str) -> bool:
        """Returns whether any call is missing."""
        self._digest, self._n_missing = digest, sum(own.n_missing for own in seen)
        empty, n_fields = np.concatenate([own.empty for own in seen]), self._vectors.n_fields
        self.n_empty, share = len(empty), self._n_missing / (len(self.kept) * n_fields)
        sizes = counted(len(self.kept), "vector"), counted(n_fields, "field")
        gaps = "missing" if self._options.metric == "ccc" else "neither high nor low"
        log.info(
            "Comparing %s of %s%s.", *sizes, f", of which {share:.2%} are {gaps}" * (share > 0)
        )
        if len(empty):
            some = ", ".join(map(quoted, self.names(empty[:_NAMED_IN_THE_LOG]).tolist()))
            what = "all zero" if self._options.metric == "ps" else f"{gaps} in every field"
            more = ", ..." * (len(empty) > _NAMED_IN_THE_LOG)
            verb = "is" if len(empty) == 1 else "are"
            log.warning(f"{counted(len(empty), 'vector')} {verb} {what}: {some}{more}.")
        names = self._table.row_names
        if names is not None and (repeated := genotypes.repeated(names, self.kept)):
            log.warning(
                f"Vectors share {counted(len(repeated), 'ID')}, such as {quoted(repeated[0])}, "
                "which a network would take for one node. Give each its own."
            )
        return self._n_missing > 0

    def fingerprints(self) -> dict[str, str]:
        fields, texts = self._vectors.fields, (self._table.row_names, *(self.alleles or ()))
        return {
            "the values": self._digest,
            "the vectors' names": genotypes.digest([own for own in texts if own is not None]),
            "the vectors kept": hashlib.sha256(self.kept.tobytes()).hexdigest(),
            "the fields kept": hashlib.sha256(
                b"%d" % self._vectors.n_fields if fields is None else fields.tobytes()
            ).hexdigest(),
        }

    def facts(self) -> dict[str, object]:
        return {
            "n_vectors": len(self.kept),
            "n_fields": self._vectors.n_fields,
            "n_vectors_dropped": self._rows.dropped,
            "n_fields_dropped": self._qc.samples.dropped if self._qc else {},
            "n_missing": self._n_missing,
            "n_empty_vectors": self.n_empty,
        }

    def _apply_lists(self, filters: Filters) -> None:
        for key, path in ("extract", filters.extract), ("exclude", filters.exclude):
            if path:
                listed = lists.listed_variants(path, self.names(np.arange(self._table.n_rows)))
                self._rows.apply_list(key, path, listed)


def _open_table(
    context: RunContext, given: StudyInputs, options: SimilarityOptions
) -> values.Table:
    path = given.main.path
    if options.shape:
        return values.open_comet(path, options.metric, *options.shape)
    return open_matrix(context, given.main.source, "matrix.h5")


def _has_genotypes(given: StudyInputs, options: SimilarityOptions) -> bool:
    """A matrix of copies counts as such if a filter needs that."""
    source, filters = given.main, given.filters
    if source.format != "comet" and not sources.is_matrix(source):
        if options.metric == "duo":
            raise UsageError(
                "DUO takes high and low values, not genotypes. Use --matrix or --comet."
            )
        return True
    if filters == Filters(extract=filters.extract, exclude=filters.exclude):
        return False
    if options.metric != "ccc" or source.format == "comet":
        raise UsageError("Of the filters, only --extract and --exclude apply to this input.")
    return True


def _new_sieve(context: RunContext, given: StudyInputs) -> QualityControl:
    qc = QualityControl(GenotypeSource(context, given.main, keeps_conversion=True), given.filters)
    qc.choose_variants()
    qc.vouch_for_variants()
    return qc


def load_vectors(
    context: RunContext, given: StudyInputs, options: SimilarityOptions, n_threads: int
) -> tuple[Vectors, Rooted[VectorLabels]]:
    """The root reads the text, and all ranks share the pass that checks every value."""
    comm, scanner = context.comm, RowScanner(context.comm, context.stopper, n_threads)
    if comm.from_root(lambda: _has_genotypes(given, options)):
        qc = Rooted(comm, lambda: _new_sieve(context, given))
        filter_by_calls(qc, given.filters, scanner)
        labels = qc.derive(lambda own: VectorLabels(context, given, options, own))
    else:
        labels = Rooted(comm, lambda: VectorLabels(context, given, options, None))
    vectors = labels.share(VectorLabels.vectors)
    try:
        seen = scanner.inspect(vectors.source, vectors.kept, vectors.inspect)
    except _Fault as fault:
        labels.do(VectorLabels.explain, *fault.args)
        raise
    return replace(vectors, has_missing=labels.share(VectorLabels.conclude, *seen)), labels
