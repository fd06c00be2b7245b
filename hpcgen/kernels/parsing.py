"""Parse tables of decimals and the calls of a VCF, which are too large for Python's libraries."""

import enum
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.native import Kernel

MAX_ALLELES = 2**15 - 1

_read_cells = Kernel("hpcgen.kernels.cpu.parsing", "read_cells")
_read_calls = Kernel("hpcgen.kernels.cpu.parsing", "read_calls")
_read_field = Kernel("hpcgen.kernels.cpu.parsing", "read_field")


class Marks(NamedTuple):
    """The bytes that separate a table's cells and that serve as its decimal point."""

    separator: int  # a space stands for any run of spaces and tabs
    decimal: int


class Cells(NamedTuple):
    """The cells of some lines of a table: plain decimals as numbers, and the rest still as text."""

    values: np.ndarray  # float64; not set at other_places
    names: np.ndarray  # bytes: each cell of text, as a line
    others: np.ndarray  # bytes: each cell that is not a plain decimal of up to 15 digits, as a line
    other_places: np.ndarray  # int32: the index of each of the others in the flattened values
    sizes: np.ndarray  # int64: the used lengths of names, others and other_places


def split_cells(lines: bytes, most_lines: int, marks: Marks, is_text: np.ndarray) -> Cells | None:
    """Return the cells of some lines, or None unless each has one cell for each column.

    Blank lines are skipped, and the last line must be ended. is_text says which columns hold text;
    the values have the shape (rows, the other columns).
    """
    text = np.frombuffer(lines, np.uint8)
    most_bytes = len(lines) + 1
    n_cells = most_lines * len(is_text)
    values = np.empty(min(most_bytes, n_cells), np.float64)
    other_indices = np.empty(min(most_bytes, n_cells), np.int32)
    names, others = np.empty((2, most_bytes), np.uint8)
    sizes = np.zeros(3, np.int64)
    out = Cells(values, names, others, other_indices, sizes)
    n_rows = _read_cells(text, marks, is_text.view(np.uint8), out)
    if n_rows < 0:
        return None

    # Cut each array down to the part that the kernel filled.
    n_columns = len(is_text) - int(is_text.sum())
    matrix = values[: n_rows * n_columns].reshape(n_rows, n_columns)
    return Cells(matrix, names[: sizes[0]], others[: sizes[1]], other_indices[: sizes[2]], sizes)


class CallFault(enum.Enum):
    """What is wrong with the calls of a VCF record, if anything."""

    NONE = 0
    WIDTH = 1  # the record has too few or too many samples
    MALFORMED = 2
    POLYPLOID = 3
    UNKNOWN_ALLELE = 4


class VcfCalls(NamedTuple):
    """The calls of some VCF records."""

    # int16 (2, records, samples). A haploid call is doubled. One that lacks an allele is -1 and 0.
    alleles: np.ndarray
    has_one_allele: np.ndarray  # uint8 (records, samples): GT is a single allele or a single dot
    has_no_reads: np.ndarray  # uint8 (records, samples): DP is 0, or failing a DP, all of AD


def vcf_calls(
    lines: bytes, places: np.ndarray, n_alleles: np.ndarray, n_samples: int
) -> tuple[VcfCalls, CallFault, list[int]]:
    """Return the calls in the samples' columns of some VCF records, each of which ends its line.

    places is int64 (records, 3): the positions of GT, DP and AD among a record's fields, or -1.
    With the calls come the first fault if there is one, and that fault's record and sample.
    """
    shape = len(places), n_samples
    out = VcfCalls(np.empty((2, *shape), np.int16), *np.zeros((2, *shape), np.uint8))
    where = np.zeros(2, np.int64)
    limits = np.minimum(n_alleles, MAX_ALLELES)
    fault = _read_calls(np.frombuffer(lines, np.uint8), places, limits, out, where)
    return out, CallFault(fault), where.tolist()


def vcf_numbers(lines: bytes, places: np.ndarray, wanted: np.ndarray, most: int) -> np.ndarray:
    """Return the first numbers in one field of some calls, as float32 (most, wanted calls).

    lines are samples' columns in which vcf_calls found no fault. places has the field's position in
    each record, or -1, and wanted is bool (records, samples). A number that is absent, a dot or NA
    is NaN, and any other text is infinite.
    """
    out = np.full((most, np.count_nonzero(wanted)), np.nan, np.float32)
    _read_field(np.frombuffer(lines, np.uint8), places, wanted.view(np.uint8), out)
    return out
