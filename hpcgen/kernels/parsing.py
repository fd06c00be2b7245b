"""The two kinds of text that are too large to read with Python or its libraries alone."""

import enum
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.native import Kernel

MAX_ALLELES = 2**15 - 1

_read_cells = Kernel("hpcgen.kernels.cpu.parsing", "read_cells")
_read_calls = Kernel("hpcgen.kernels.cpu.parsing", "read_calls")


class Marks(NamedTuple):
    separator: int  # a space stands for any run of spaces and tabs
    decimal: int


class Cells(NamedTuple):
    values: np.ndarray  # float64; not set at other_places
    names: np.ndarray  # bytes: each cell of text, as a line
    others: np.ndarray  # bytes: each cell that is not a plain decimal of up to 15 digits, as a line
    other_places: np.ndarray  # in the flat values
    sizes: np.ndarray  # of the last three


def split_cells(lines: bytes, marks: Marks, is_text: np.ndarray) -> Cells | None:
    """None unless each line that is not blank has a cell for each column."""
    text, most = np.frombuffer(lines, np.uint8), len(lines) + 1
    n_cells = (int(np.count_nonzero(text == ord("\n"))) + 1) * len(is_text)
    values, places = (np.empty(min(most, n_cells), kind) for kind in (np.float64, np.int32))
    names, others = np.empty((2, most), np.uint8)
    out = Cells(values, names, others, places, sizes := np.zeros(3, np.int64))
    if (n_rows := _read_cells(text, marks, is_text.view(np.uint8), out)) < 0:
        return None
    n_columns = len(is_text) - int(is_text.sum())
    matrix = values[: n_rows * n_columns].reshape(n_rows, n_columns)
    return Cells(matrix, names[: sizes[0]], others[: sizes[1]], places[: sizes[2]], sizes)


class CallFault(enum.Enum):
    NONE, WIDTH, MALFORMED, POLYPLOID, UNKNOWN_ALLELE = range(5)


def vcf_alleles(
    lines: bytes, gt_places: list[int], n_alleles: list[int], n_samples: int
) -> tuple[np.ndarray, CallFault, list[int]]:
    """Read the samples' columns of some VCF records, given where each has GT (-1: nowhere).

    Returns int16 (2, records, samples) allele numbers, and any fault with its record and sample.
    A haploid call is doubled, and one with any allele missing is -1 and 0.
    """
    out, where = np.empty((2, len(gt_places), n_samples), np.int16), np.zeros(2, np.int64)
    limits = np.minimum(n_alleles, MAX_ALLELES)
    fault = _read_calls(np.frombuffer(lines, np.uint8), np.array(gt_places), limits, out, where)
    return out, CallFault(fault), where.tolist()
