"""Reads the input of hpcgen similarity, and checks every value of the vectors that it compares.

A vector is a row of the input, and a field is a column. For genotypes, those are a variant and a
sample. A vector's *number* is its row in the file, and its *index* is its place among those kept.
"""

import hashlib
import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hpcgen.analyses.similarity.options import CORRELATIONS, SimilarityOptions
from hpcgen.data import sources
from hpcgen.data.matrix_source import open_matrix
from hpcgen.data.options import Filters, StudyInputs
from hpcgen.data.qc import QualityControl, Remaining, filter_by_calls
from hpcgen.data.scan import RowScanner
from hpcgen.data.sources import GenotypeSource, vouch_for
from hpcgen.errors import InputError, UsageError
from hpcgen.io import codes, genotypes, headings, lists
from hpcgen.io.genotypes import TEXT, Calls
from hpcgen.io.options import ReadingOptions
from hpcgen.io.text import quoted
from hpcgen.io.values import Table, Values, open_comet
from hpcgen.kernels import packing
from hpcgen.methods.similarity import coding
from hpcgen.run.budget import Budget
from hpcgen.run.context import RunContext
from hpcgen.runtime.comm import Rooted
from hpcgen.units import counted

log = logging.getLogger(__name__)

_NAMED_IN_THE_LOG = 5  # the most empty vectors that a warning names
_VALUE_OF_COPIES = np.array([0, 1, 2, np.nan], np.float32)  # the last is for codes.MISSING
# By metric, what to do about a value that it cannot take.
_CURES = {
    "ps": "Proportional Similarity needs a finite number of at least 0 in every field.",
    "ccc": "CCC takes 0, 1 or 2 copies of an allele, or NA. If the table has genotypes in other "
    "codes, give it to --genotypes.",
    "duo": "DUO takes 0 (low), 1 (high) or NA; or any finite numbers, with --quantile 0.25.",
    **dict.fromkeys(CORRELATIONS, "A correlation takes finite numbers, or NA for a missing one."),
}
# By metric, how a warning describes an empty vector, which has no value with others.
_EMPTY = {
    "ps": "all zero",
    "pearson": "constant, with no correlation",
    "spearman": "constant, with no correlation",
    "cosine": "all zero or missing",
}


class _Fault(InputError):
    """A value or a vector's sum that the metric cannot take.

    Any rank may find one, but only the root has the names to put it into words. So the arguments
    are those of VectorLabels.explain.
    """


class _Inspected(NamedTuple):
    """What was found in one batch of vectors."""

    n_missing: int
    empty: np.ndarray  # the numbers of the vectors that are all zero, have no call, or are constant


@dataclass(frozen=True)
class Vectors:
    """What every rank needs to read the vectors, in the form that the metric takes."""

    source: Calls | Values
    kept: np.ndarray  # the numbers of the vectors that are compared, ascending
    fields: np.ndarray | None  # the numbers of the fields that are used, or None if all are
    options: SimilarityOptions
    has_missing: bool = False

    @property
    def n_fields(self) -> int:
        if self.fields is not None:
            return len(self.fields)
        return self.source.n_samples if isinstance(self.source, Calls) else self.source.n_columns

    @property
    def row_bytes(self) -> int:
        """The bytes of a vector, in the widest form that it has while it is read."""
        is_ps = self.options.metric == "ps"
        if not isinstance(self.source, Calls):
            field_bytes = 4 if is_ps else 8
            return max(self.source.row_bytes, self.n_fields * field_bytes)
        if self.options.is_correlation:
            return 32 * self.source.row_bytes
        if is_ps or self.fields is not None:  # a decoded call takes up to 32 bits, instead of 2
            return 16 * self.source.row_bytes
        return self.source.row_bytes

    def read(self, indices: np.ndarray) -> np.ndarray:
        """Return the vectors of some ascending indices: .bed rows for CCC and DUO, or values."""
        return self._coded(self.source.read(self.kept[indices]))

    def inspect(self, rows: np.ndarray, numbers: np.ndarray) -> _Inspected:
        """Check a batch of the source's rows, which have these numbers, or raise _Fault."""
        if self.options.metric == "ps":
            return self._inspect_values(rows, numbers)
        if self.options.is_correlation:
            return self._inspect_measurements(rows, numbers)
        if not isinstance(self.source, Calls):
            self._check_values(self._values(rows), numbers)
        n_called = packing.count_calls(self._coded(rows), self._all_fields).sum(axis=1)
        return _Inspected(int((self.n_fields - n_called).sum()), numbers[n_called == 0])

    @cached_property
    def _all_fields(self) -> packing.Classes:
        return packing.Classes.from_labels(np.zeros(self.n_fields))

    def _inspect_values(self, rows: np.ndarray, numbers: np.ndarray) -> _Inspected:
        """Check a batch for PS, which allows no missing value and limits each vector's sum."""
        values = self._values(rows)
        self._check_values(values, numbers)
        with np.errstate(over="ignore"):
            sums = values.sum(axis=1, dtype=np.float64)
        is_out_of_range = coding.is_out_of_range(sums, self.options.precision or "")
        if is_out_of_range.any():
            row = is_out_of_range.argmax()
            raise _Fault(int(numbers[row]), None, float(sums[row]))
        return _Inspected(0, numbers[sums == 0])

    def _inspect_measurements(self, rows: np.ndarray, numbers: np.ndarray) -> _Inspected:
        """Check a batch for a correlation, and find the vectors whose correlation is undefined."""
        values = self._values(rows)
        self._check_values(values, numbers)
        lowest, highest = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        has_direction = lowest < highest
        if self.options.metric == "cosine":
            has_direction |= abs(highest) > 0
        return _Inspected(int(np.count_nonzero(np.isnan(values))), numbers[~has_direction])

    def _check_values(self, values: np.ndarray, numbers: np.ndarray) -> None:
        """Raise _Fault for the first value that the metric cannot take, if there is one."""
        is_cut = self.options.quantile is not None
        if fault := coding.first_fault(values, self.options.metric, is_cut):
            row, field = fault
            raise _Fault(int(numbers[row]), field, float(values[row, field]))

    def _values(self, rows: np.ndarray) -> np.ndarray:
        """Return the source's rows as numbers (vectors, fields), with NaN for a missing one."""
        if isinstance(self.source, Calls):
            return _VALUE_OF_COPIES[self._copies(rows)]
        return rows.view(self.source.dtype)

    def _copies(self, rows: np.ndarray) -> np.ndarray:
        """Return the source's .bed rows as int8 copies (vectors, fields)."""
        assert isinstance(self.source, Calls)
        copies = codes.decode(rows, self.source.n_samples)
        return copies if self.fields is None else np.take(copies, self.fields, axis=1)

    def _coded(self, rows: np.ndarray) -> np.ndarray:
        """Return the source's rows as .bed rows of the fields for CCC and DUO, or as values."""
        metric = self.options.metric
        if not self.options.takes_calls:
            return self._values(rows)
        if isinstance(self.source, Calls):
            return rows if self.fields is None else codes.encode(self._copies(rows))
        return codes.encode(coding.copies(self._values(rows), metric, self.options.quantile))


class VectorLabels:
    """What only the root needs: how to name the results, and how to know the input again.

    qc is the finished quality control of genotypes. If it is None, the input is opened as a matrix.
    The counts and digests are known only after conclude().
    """

    def __init__(
        self,
        context: RunContext,
        inputs: StudyInputs,
        options: SimilarityOptions,
        qc: QualityControl | None,
    ) -> None:
        self._options = options
        self._qc = qc
        # What a vector and a field are in the file.
        is_transposed = inputs.main.reading.samples_in == "rows"
        self._vector_noun = "column" if is_transposed else "row"
        self._field_noun = "row" if is_transposed else "column"
        self.path = sources.name_of(inputs.main)
        # For genotypes, the names of allele 0 and of allele 1, each by the variant's number.
        self.alleles: tuple[np.ndarray, np.ndarray] | None = None
        if qc:
            variants = qc.genotypes.variants
            sample_names = qc.genotypes.samples.iid
            self._table = Table(qc.genotypes.calls, len(variants), variants.id, sample_names)
            self._remaining = qc.variants
            self.alleles = variants.a2, variants.a1
        else:
            self._table = _open_table(context, inputs, options)
            self._remaining = Remaining("row", self._table.n_rows, self.path)
            self._apply_lists(inputs.filters)
            vouch_for(context, self._table.rows, self.kept)

        n_vectors = len(self._remaining)
        if n_vectors < options.way:
            raise InputError(
                f"{self.path} gives {counted(n_vectors, 'vector')}, and --way {options.way} "
                f"needs at least {options.way}. Each {self._vector_noun} is a vector."
            )

        # Only quality control drops fields, which are then samples.
        fields = qc.samples.numbers if qc and not qc.samples.mask().all() else None
        self.vectors = Vectors(self._table.rows, self.kept, fields, options)

    @property
    def kept(self) -> np.ndarray:
        """The numbers of the vectors that are compared, ascending."""
        return self._remaining.numbers

    @property
    def nbytes(self) -> int:
        """About the memory that these labels take."""
        if self._qc:
            return self._qc.genotypes.variants.nbytes + 24 * self._table.n_rows
        return 32 * self._table.n_rows

    def names(self, numbers: np.ndarray) -> np.ndarray:
        """Return the names of the vectors of these numbers, or the numbers as text if unnamed."""
        if self._table.row_names is None:
            return numbers.astype(TEXT)
        return self._table.row_names[numbers]

    def explain(self, number: int, field: int | None, value: float) -> None:
        """Raise the InputError for a value in the vector of this number.

        field is an index among the fields that are used. If it is None, value is the vector's sum.
        """
        where = f"{self.path}, {_describe_line(self._vector_noun, number, self._table.row_names)}"
        if field is None:
            is_single = self._options.precision == "single"
            cure = "Add --precision double, or rescale" if is_single else "Rescale"
            raise InputError(f"{where}: its sum, {value:g}, is out of range. {cure} the values.")

        column = field if self.vectors.fields is None else int(self.vectors.fields[field])
        where += f", {_describe_line(self._field_noun, column, self._table.column_names)}"
        what = "the value is missing" if np.isnan(value) else f"{value:.15g} is not allowed"
        cure = _CURES[self._options.metric]
        if self._options.metric == "ps":
            cure += f" {self._how_to_leave_out(number, column)}"
        raise InputError(f"{where}: {what}. {cure}")

    def _how_to_leave_out(self, number: int, column: int) -> str:
        """Return the advice for a value that PS cannot take, in this vector and column."""
        if self._qc:
            return "Add --geno 0 to leave out the variants with a missing call."
        (name,) = self.names(np.array([number])).tolist()
        if self._table.row_names is None:
            cure = f"list {name} in a file for --exclude"
        else:
            cure = headings.how_to_leave_out([name])
        advice = f"Correct it, or to leave out that {self._vector_noun}, {cure}."
        if self._table.column_names is not None:
            cure = headings.how_to_leave_out([self._table.column_names[column]])
            advice += f" To leave out that {self._field_noun}, {cure}."
        return advice

    def conclude(self, batches: list[_Inspected], digest: str) -> bool:
        """Take in and log the inspection's results. Return whether any call is missing."""
        empty = np.concatenate([batch.empty for batch in batches])
        self.n_empty = len(empty)
        self._n_missing = sum(batch.n_missing for batch in batches)
        self._digest = digest

        n_vectors = len(self.kept)
        n_fields = self.vectors.n_fields
        missing_words = "neither high nor low" if self._options.metric == "duo" else "missing"
        sizes = f"{counted(n_vectors, 'vector')} of {counted(n_fields, 'field')}"
        if self._n_missing:
            fraction = self._n_missing / (n_vectors * n_fields)
            sizes += f", of which {fraction:.2%} are {missing_words}"
        log.info("Comparing %s.", sizes)

        if len(empty):
            description = f"{missing_words} in every field"
            self._warn_of_empty(empty, _EMPTY.get(self._options.metric, description))
        self._warn_of_repeated_names()
        return self._n_missing > 0

    def fingerprints(self) -> dict[str, str]:
        """Return the digests that a resumed run must share with the run that it continues."""
        if self._qc:
            names_digest = self._qc.genotypes.variants.digest("id", "a2", "a1")
        else:
            row_names = self._table.row_names
            names_digest = genotypes.digest([] if row_names is None else [row_names])
        fields = self.vectors.fields
        kept_fields = b"%d" % self.vectors.n_fields if fields is None else fields.tobytes()
        return {
            "the values": self._digest,
            "the vectors' names": names_digest,
            "the vectors kept": hashlib.sha256(self.kept.tobytes()).hexdigest(),
            "the fields kept": hashlib.sha256(kept_fields).hexdigest(),
        }

    def facts(self) -> dict[str, object]:
        """Return what the summary says of the input."""
        return {
            "n_vectors": len(self.kept),
            "n_fields": self.vectors.n_fields,
            "n_vectors_dropped": self._remaining.dropped,
            "n_fields_dropped": self._qc.samples.dropped if self._qc else {},
            "n_missing": self._n_missing,
            "n_empty_vectors": self.n_empty,
        }

    def _apply_lists(self, filters: Filters) -> None:
        """Apply --extract and --exclude to the rows of a matrix."""
        for option, path in ("extract", filters.extract), ("exclude", filters.exclude):
            if path:
                listed = lists.listed_variants(path, self.names(np.arange(self._table.n_rows)))
                self._remaining.apply_list(option, path, listed)

    def _warn_of_empty(self, numbers: np.ndarray, description: str) -> None:
        names = ", ".join(map(quoted, self.names(numbers[:_NAMED_IN_THE_LOG]).tolist()))
        if len(numbers) > _NAMED_IN_THE_LOG:
            names += ", ..."
        verb = "is" if len(numbers) == 1 else "are"
        log.warning(f"{counted(len(numbers), 'vector')} {verb} {description}: {names}.")

    def _warn_of_repeated_names(self) -> None:
        repeated = []
        if self._qc:
            repeated = self._qc.genotypes.variants.repeated_ids(self.kept)
        elif self._table.row_names is not None:
            repeated = genotypes.repeated(self._table.row_names, self.kept)
        if repeated:
            log.warning(
                f"Vectors share {counted(len(repeated), 'ID')}, such as {quoted(repeated[0])}, "
                "which a network would take for one node. Give each its own."
            )


def load_vectors(
    context: RunContext, inputs: StudyInputs, options: SimilarityOptions, budget: Budget
) -> tuple[Vectors, Rooted[VectorLabels]]:
    """All ranks: read the input, and return its vectors and the root's labels.

    The root reads the text, and all ranks share the pass that checks every value.
    """
    comm = context.comm
    scanner = RowScanner(comm, context.stopper, budget.n_cores, budget.memory)

    # Open the input and apply the filters.
    if comm.from_root(lambda: _is_read_as_genotypes(inputs, options)):
        qc = Rooted(comm, lambda: _open_genotypes(context, inputs))
        filter_by_calls(qc, inputs.filters, scanner)
        labels = qc.derive(lambda qc: VectorLabels(context, inputs, options, qc))
    else:
        labels = Rooted(comm, lambda: VectorLabels(context, inputs, options, None))
    vectors = labels.share(lambda labels: labels.vectors)

    # One pass checks the values, counts the missing ones and gives the digest.
    try:
        batches, digest = scanner.inspect(vectors.source, vectors.kept, vectors.inspect)
    except _Fault as fault:
        labels.do(VectorLabels.explain, *fault.args)  # which raises on all ranks
        raise
    has_missing = labels.share(VectorLabels.conclude, batches, digest)
    return replace(vectors, has_missing=has_missing), labels


def _is_read_as_genotypes(inputs: StudyInputs, options: SimilarityOptions) -> bool:
    """Return whether the input is read as genotypes, or raise if it does not suit the options.

    For CCC, a matrix of copies is read as genotypes too if a filter needs that.
    """
    is_comet = inputs.main.option == "comet"
    if not is_comet and not sources.is_matrix(inputs.main):
        if options.metric == "duo":
            raise UsageError(
                "DUO takes high and low values, not genotypes. Use --matrix or --comet."
            )
        return True

    filters = inputs.filters
    if filters == Filters(extract=filters.extract, exclude=filters.exclude):
        return False
    if options.metric != "ccc" or is_comet:
        raise UsageError("Of the filters, only --extract and --exclude apply to this input.")
    return True


def _open_genotypes(context: RunContext, inputs: StudyInputs) -> QualityControl:
    """Root: open the genotypes, and apply the filters that need no pass over the calls."""
    source = GenotypeSource(context, inputs, keeps_conversion=True)
    qc = QualityControl(source, inputs.filters)
    qc.choose_variants()
    qc.vouch_for_variants()
    return qc


def _open_table(context: RunContext, inputs: StudyInputs, options: SimilarityOptions) -> Table:
    """Root: open a matrix, or CoMet's binary file, which is the only input that has a --shape."""
    if options.shape:
        if inputs.main.reading != ReadingOptions():
            raise UsageError(
                "CoMet's input is read as it is. Leave out any --samples-in, --ignore, --codes, "
                "--map and --keep-filtered."
            )
        layout = options.metric if options.takes_calls else "ps"
        return open_comet(inputs.main.path, layout, *options.shape)
    request = sources.request_for(context, inputs)
    return open_matrix(context, inputs.main.source, "matrix.h5", request)


def _describe_line(noun: str, number: int, names: np.ndarray | None) -> str:
    """Return a phrase for a row or a column, counted from 1, such as: row 3 ('rs17')."""
    phrase = f"{noun} {number + 1:,}"
    return phrase if names is None else f"{phrase} ({quoted(names[number])})"
