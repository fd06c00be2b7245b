"""The kernels of kinship's sparse product, which needs no popcount. See kernels/cpu/counting.py.

A row's sample becomes a list of the markers at which it is in some state, and a panel of columns
becomes a line for each marker, of the samples that are in some state. product.py sums the listed
lines, which counts the markers at which both are so.

A line is cut straight from a .bed row, with no transposing. Bit b of its lane l is the panel's
sample 256 * (b % 2) + 16 * l + b // 2.
"""

import numpy as np

from hpcgen.kernels.cpu.bits import transpose_words
from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.counting import CHUNK_MARKERS, SURVEYED_WORDS, Band
from hpcgen.kernels.cpu.layout import COUNTER_BITS, GROUP, LANES, LINE_STEP, PANEL
from hpcgen.kernels.cpu.product import read_out, sum_lines
from hpcgen.kernels.cpu.vector import choose, load, popcount, store, words

_LOW_BITS = 0x55555555  # of the calls in a word of a .bed row
_CHUNK_BYTES = CHUNK_MARKERS // 8
# For each byte, the entries that its set bits would have in a list if it began a chunk.
_SET_BITS = [[bit for bit in range(8) if byte >> bit & 1] for byte in range(256)]
_ENTRIES = np.array(
    [[LINE_STEP * (1 + bit) for bit in bits] + [0] * (LANES - len(bits)) for bits in _SET_BITS],
    np.uint16,
)

_new_counters = stack_array(np.uint32, COUNTER_BITS, LANES)
_new_square = stack_array(np.uint32, LANES, LANES)
_new_values = stack_array(np.uint32, PANEL)


@jit
def find_missing(bed: np.ndarray, seen: np.ndarray) -> None:
    """Set a sample's low bit in `seen` if it misses a call. Both are .bed rows, as uint32."""
    for marker in range(len(bed)):
        calls = bed[marker]
        for w in range(len(calls)):
            seen[w] |= calls[w] & ~(calls[w] >> 1)


@jit
def survey(bed: np.ndarray, counts: np.ndarray) -> None:
    """Fill counts, (4, markers), with the calls of each code in SURVEYED_WORDS of a .bed row."""
    for marker in range(len(bed)):
        n_low = n_high = n_both = 0
        for k in range(SURVEYED_WORDS):
            calls = np.int64(bed[marker, k * bed.shape[1] // SURVEYED_WORDS])
            n_low += popcount(calls & _LOW_BITS)
            n_high += popcount(calls >> 1 & _LOW_BITS)
            n_both += popcount(calls & calls >> 1 & _LOW_BITS)
        counts[0, marker] = 16 * SURVEYED_WORDS - n_low - n_high + n_both
        counts[1, marker] = n_low - n_both
        counts[2, marker] = n_high - n_both
        counts[3, marker] = n_both


@jit
def fill_lines(bed: np.ndarray, codes: np.ndarray, lines: np.ndarray) -> None:
    """Fill lines with the samples whose call has each marker's code, from whole panels of a .bed.

    lines is (chunks, panels, 1 + markers, LANES). Each chunk opens with a line of zeros, which is
    what the padding of a list points to.
    """
    for marker in range(len(codes)):
        opposite = words((3 - codes[marker]) * _LOW_BITS)
        at = marker % CHUNK_MARKERS
        for panel in range(lines.shape[1]):
            # This sets both bits of the calls that have the code.
            first = load(bed, (marker, 2 * LANES * panel)) ^ opposite
            second = load(bed, (marker, 2 * LANES * panel + LANES)) ^ opposite
            line = choose(words(_LOW_BITS), first & first >> 1, second & second << 1)
            out = lines[marker // CHUNK_MARKERS, panel]
            store(out, (1 + at, 0), line)
            if at == 0:
                store(out, (0, 0), words(0))


@jit
def _list_bits(bits: np.ndarray, markers: np.ndarray, end: int) -> int:
    """Append the set bits to the list that ends at `end`, and return its new end.

    Up to LANES entries beyond that are overwritten, which spares a branch for each bit.
    """
    for at in range(len(bits)):
        store(markers, (np.uint64(end),), load(_ENTRIES, (bits[at], 0)) + 8 * LINE_STEP * at)
        end += popcount(np.int64(bits[at]))
    return end


@jit
def _list_rows(bits: np.ndarray, chunk: int, band: Band) -> None:
    """List the set bits of each row in a chunk of the markers."""
    end = 0
    for row in range(len(bits)):
        band.starts[row] = end
        chunk_bits = bits[row, chunk * _CHUNK_BYTES : (chunk + 1) * _CHUNK_BYTES]
        end = _list_bits(chunk_bits, band.markers, end)
        for k in range(GROUP):
            band.markers[np.uint64(end + k)] = 0
        end += -end & (GROUP - 1)
    band.starts[len(bits)] = end


@jit
def _add_lines(number: np.ndarray, lines: np.ndarray, listed: np.ndarray, is_first: bool) -> None:
    """Add the listed lines to a sliced number, which begins at 0 if they are its first."""
    counters = _new_counters()
    for bit in range(COUNTER_BITS):
        store(counters, (bit, 0), words(0) if is_first else load(number, (bit, 0)))
    sum_lines(counters, lines, listed)
    for bit in range(COUNTER_BITS):
        store(number, (bit, 0), load(counters, (bit, 0)))


@jit
def _store_in_order(number: np.ndarray, out: np.ndarray) -> None:
    """Fill out, or its first PANEL columns, with a sliced number's values by sample."""
    values = _new_values()
    square = _new_square()
    read_out(number, values)
    for half in range(2):
        for k in range(LANES):
            store(square, (k, 0), load(values, ((2 * k + half) * LANES,)))
        transpose_words(square)
        for k in range(min(LANES, len(out) // LANES - half * LANES)):
            store(out, ((half * LANES + k) * LANES,), load(square, (k, 0)))


@jit
def count_band(
    bits: np.ndarray, lines: np.ndarray, first_panel: int, band: Band, out: np.ndarray
) -> None:
    """Fill out, (rows, columns), from a panel on, with the sums of the lines that each row names.

    bits is uint8 (rows, bytes), with a bit for each marker. A chunk of one panel stays in L2 while
    all the rows read it.
    """
    for chunk in range(len(lines)):
        _list_rows(bits, chunk, band)
        for panel in range(first_panel, lines.shape[1]):
            for row in range(len(bits)):
                listed = band.markers[band.starts[row] : band.starts[row + 1]]
                _add_lines(band.counts[panel, row], lines[chunk, panel], listed, chunk == 0)
    for row in range(len(bits)):
        for panel in range(first_panel, lines.shape[1]):
            _store_in_order(band.counts[panel, row], out[row, panel * PANEL :])


@jit
def add_weighted(counts: np.ndarray, weights: np.ndarray, first: int, out: np.ndarray) -> None:
    """Add a band's counts times each weight to out, (weights, rows, columns), from a row on."""
    for which in range(len(weights)):
        for row in range(len(counts) if weights[which] else 0):
            for column in range(0, counts.shape[1], LANES):
                at = which, first + row, column
                store(out, at, load(out, at) + load(counts, (row, column)) * weights[which])


@jit
def add_transposed(counts: np.ndarray, weights: np.ndarray, first: int, out: np.ndarray) -> None:
    """Do the work of add_weighted with the transpose of the counts, from a column of out on."""
    square = _new_square()
    for column in range(0, counts.shape[1], LANES):
        for row in range(0, len(counts), LANES):
            for k in range(LANES):
                store(square, (k, 0), load(counts, (row + k, column)))
            transpose_words(square)
            for which in range(len(weights)):
                for k in range(LANES if weights[which] else 0):
                    at = which, column + k, first + row
                    store(out, at, load(out, at) + load(square, (k, 0)) * weights[which])
