"""The kernels of kinship's sparse product, which needs no popcount. See kernels/cpu/counting.py.

At each marker, one homozygote is taken as the common one. A row's sample becomes lists of the
markers at which it is in each other state, and a panel of columns becomes a line for each marker
and state. product.py sums the listed lines, which counts the markers in each pair of states.

A line is cut straight from a .bed row, with no transposing. Bit b of its lane l is the panel's
sample 256 * (b % 2) + 16 * l + b // 2.
"""

import numpy as np

from hpcgen.kernels.cpu.bits import transpose_words
from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.counting import CHUNK_MARKERS, N_STATES, SURVEYED_WORDS, Lists
from hpcgen.kernels.cpu.layout import COUNTER_BITS, GROUP, LANES, LINE_STEP, PANEL
from hpcgen.kernels.cpu.product import read_out, sum_lines
from hpcgen.kernels.cpu.vector import choose, load, popcount, store, words
from hpcgen.kernels.samples import CALLED, HETEROZYGOUS, HOMOZYGOUS, NEGATIVE

_LOW_BITS = 0x55555555  # of the calls in a word of a .bed row
_CHUNK_BYTES = CHUNK_MARKERS // 8
# For each byte, the entries that its set bits would have in a list if it began a chunk.
_SET_BITS = [[bit for bit in range(8) if byte >> bit & 1] for byte in range(256)]
_ENTRIES = np.array(
    [[LINE_STEP * (1 + bit) for bit in bits] + [0] * (LANES - len(bits)) for bits in _SET_BITS],
    np.uint16,
)

_new_bytes = stack_array(np.uint8, _CHUNK_BYTES)
_new_counters = stack_array(np.uint32, COUNTER_BITS, LANES)
_new_square = stack_array(np.uint32, LANES, LANES)
_new_table = stack_array(np.uint32, 1 + N_STATES, 1 + N_STATES, PANEL)


@jit
def find_missing(bed: np.ndarray, seen: np.ndarray) -> None:
    """Set a sample's low bit in `seen` if it misses a call. Both are .bed rows, as uint32."""
    for marker in range(len(bed)):
        calls = bed[marker]
        for w in range(len(calls)):
            seen[w] |= calls[w] & ~(calls[w] >> 1)


@jit
def orient(bed: np.ndarray, is_negative: np.ndarray) -> int:
    """Note whether each marker's common homozygote has no copy of A1, in SURVEYED_WORDS of its row.

    Return how many of the surveyed calls are that homozygote. bed is uint32 (markers, words).
    """
    n_common = 0
    for marker in range(len(bed)):
        n_negative = n_positive = 0
        for k in range(SURVEYED_WORDS):
            calls = np.int64(bed[marker, k * bed.shape[1] // SURVEYED_WORDS])
            n_negative += popcount(calls & calls >> 1 & _LOW_BITS)
            n_positive += popcount(~(calls | calls >> 1) & _LOW_BITS)
        is_negative[marker] = n_negative > n_positive
        n_common += max(n_negative, n_positive)
    return n_common


@jit
def fill_lines(bed: np.ndarray, is_negative: np.ndarray, lines: np.ndarray) -> None:
    """Fill lines, (chunks, panels, states, 1 + markers, LANES), from whole panels of .bed rows.

    Each chunk opens with a line of zeros, which is what the padding of a list points to.
    """
    for marker in range(len(is_negative)):
        flip = words(0xFFFFFFFF if is_negative[marker] else 0)
        at = marker % CHUNK_MARKERS
        for panel in range(lines.shape[1]):
            first = load(bed, (marker, 2 * LANES * panel))
            second = load(bed, (marker, 2 * LANES * panel + LANES))
            low = choose(words(_LOW_BITS), first, second << 1)
            high = choose(words(_LOW_BITS), first >> 1, second)
            out = lines[marker // CHUNK_MARKERS, panel]
            store(out, (0, 1 + at, 0), high & ~low)
            store(out, (1, 1 + at, 0), (high ^ flip) & (low ^ flip))
            if len(out) == N_STATES:
                store(out, (2, 1 + at, 0), low & ~high)
            for state in range(0 if at else len(out)):
                store(out, (state, 0, 0), words(0))


@jit
def _state_bytes(
    planes: np.ndarray, negatives: np.ndarray, row: int, state: int, start: int, out: np.ndarray
) -> None:
    """Fill out with a bit for each marker at which a row is in a state, from the byte `start`."""
    if state == 1:
        homozygous = planes[HOMOZYGOUS, row, start:]
        negative = planes[NEGATIVE, row, start:]
        common = negatives[start:]
        for at in range(len(out)):
            out[at] = homozygous[at] & (negative[at] ^ common[at])
    else:
        plane = planes[CALLED if state else HETEROZYGOUS, row, start:]
        for at in range(len(out)):
            out[at] = plane[at] ^ (0xFF if state else 0)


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
def list_rows(
    planes: np.ndarray, negatives: np.ndarray, n_markers: int, first: int, chunk: int, lists: Lists
) -> None:
    """List a chunk's markers for the rows from `first` on, and add to lists.totals.

    planes are those of a Strip, as uint8, and negatives has a bit for each marker; see orient.
    """
    n_in_chunk = min(CHUNK_MARKERS, n_markers - chunk * CHUNK_MARKERS)
    bits = _new_bytes()[: (n_in_chunk + 7) // 8]
    end = 0
    for row in range(len(lists.spans)):
        for state in range(lists.spans.shape[1]):
            _state_bytes(planes, negatives, first + row, state, chunk * _CHUNK_BYTES, bits)
            bits[len(bits) - 1] &= 0xFF >> (-n_in_chunk & 7)  # the padding counts as missing
            start = end
            end = _list_bits(bits, lists.markers, start)
            lists.totals[row, state] += end - start
            for k in range(GROUP):
                lists.markers[np.uint64(end + k)] = 0
            end += -end & (GROUP - 1)
            lists.spans[row, state, 0] = start
            lists.spans[row, state, 1] = end


@jit
def add_lines(lines: np.ndarray, lists: Lists, counts: np.ndarray) -> None:
    """Add a chunk's listed lines to sliced counts, (panels, states, rows, states, bits, LANES).

    lines is (panels, states, markers, LANES). One state of one panel stays in L2 for all the rows.
    """
    counters = _new_counters()
    for panel in range(len(lines)):
        for column_state in range(lines.shape[1]):
            for row in range(len(lists.spans)):
                for state in range(lists.spans.shape[1]):
                    number = counts[panel, column_state, row, state]
                    for bit in range(COUNTER_BITS):
                        store(counters, (bit, 0), load(number, (bit, 0)))
                    listed = lists.markers[lists.spans[row, state, 0] : lists.spans[row, state, 1]]
                    sum_lines(counters, lines[panel, column_state], listed)
                    for bit in range(COUNTER_BITS):
                        store(number, (bit, 0), load(counters, (bit, 0)))


@jit
def _store_weighted(table: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Fill out, of up to PANEL columns, with a weighted sum of a table's cells."""
    square = _new_square()
    for half in range(2):
        for k in range(LANES):
            store(square, (k, 0), words(0))
        for i in range(len(weights)):
            for j in range(weights.shape[1]):
                if weights[i, j]:
                    for k in range(LANES):
                        cell = load(table, (i, j, (2 * k + half) * LANES))
                        store(square, (k, 0), load(square, (k, 0)) + cell * weights[i, j])
        transpose_words(square)  # which puts the samples back in their order
        for k in range(min(LANES, len(out) // LANES - half * LANES)):
            store(out, ((half * LANES + k) * LANES,), load(square, (k, 0)))


@jit
def weigh_tables(
    counts: np.ndarray,
    row_totals: np.ndarray,
    column_totals: np.ndarray,
    n_markers: int,
    weights: np.ndarray,
    corner: tuple[int, int],
    out: np.ndarray,
) -> None:
    """Turn the counts of add_lines into sums, in out (sums, rows, columns) from a corner on.

    weights is (sums, 1 + row states, 1 + column states). It applies to a table whose first row and
    column are the margins. column_totals is sliced, as (panels, states, bits, LANES).
    """
    table = _new_table()
    for panel in range(len(counts)):
        for row in range(-1, len(row_totals)):  # the columns' margin comes first, and stays
            for state in range(1 if row < 0 else row_totals.shape[1]):
                cells = table[0 if row < 0 else 1 + state]
                total = n_markers if row < 0 else row_totals[row, state]
                for at in range(0, PANEL, LANES):
                    store(cells, (0, at), words(total))
                for j in range(counts.shape[1]):
                    number = column_totals[panel, j] if row < 0 else counts[panel, j, row, state]
                    read_out(number, cells[1 + j])
            for which in range(0 if row < 0 else len(weights)):
                columns = out[which, corner[0] + row, corner[1] + panel * PANEL :]
                _store_weighted(table, weights[which], columns)
