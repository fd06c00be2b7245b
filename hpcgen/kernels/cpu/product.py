"""The CPU's AND + popcount product, which skips the zeros of its left side.

counts[i, j] = popcount(a[i] & b[j]) is the sum of bit j over the samples set in a[i]. With
the right side transposed, one vector holds that bit for 512 variants, and carry-save adders
sum such vectors at two instructions each, into counters that are sliced by bit and stay in
registers. A dense popcount needs three instructions for as many bits, and visits every
sample for every state; this visits a sample once, or not at all if its state is the
commonest. It needs no popcount instruction, so it is as fit for AVX2 and NEON.

A row that has a parent visits only the samples in which the two differ; see listing.py.

A sliced number is an array (bits, LANES), whose vector b has bit b of the 512 values of a panel.
All are in two's complement.
"""

import numpy as np

from hpcgen.kernels.cpu.bits import transpose_halves
from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import (
    COUNTER_BITS,
    GROUP,
    LANES,
    LINE_STEP,
    LOOKAHEAD,
    LOW_BITS,
    NO_PARENT,
    Columns,
    Links,
    Rows,
)
from hpcgen.kernels.cpu.vector import Lanes, full_adder, load, prefetch, store, words
from hpcgen.kernels.packing import N_CLASSES

_ALL_BITS = 0xFFFFFFFF

_new_counters = stack_array(np.uint32, COUNTER_BITS, LANES)


@jit
def _add(counters: np.ndarray, bit: int, left: Lanes, right: Lanes) -> Lanes:
    """Add two vectors of bits to one bit of the counters, and return the carry."""
    total, carry = full_adder(load(counters, (bit, 0)), left, right)
    store(counters, (bit, 0), total)
    return carry


@jit
def _line(samples: np.ndarray, at: int) -> tuple[int, int]:
    """Return where a listed sample's line starts. An unsigned index spares a test for negatives."""
    return 0, samples[np.uint64(at)] * (LANES // LINE_STEP)


@jit
def _add_two(counters: np.ndarray, lines: np.ndarray, samples: np.ndarray, at: int) -> Lanes:
    """Add the lines of two listed samples to the counters, and return the carry out of bit 0."""
    first, second = load(lines, _line(samples, at)), load(lines, _line(samples, at + 1))
    return _add(counters, 0, first, second)


@jit
def _add_eight(counters: np.ndarray, lines: np.ndarray, samples: np.ndarray, at: int) -> Lanes:
    """Add the lines of eight listed samples to the counters, and return the carry out of bit 2."""
    twos = _add_two(counters, lines, samples, at)
    fours = _add(counters, 1, twos, _add_two(counters, lines, samples, at + 2))
    twos = _add_two(counters, lines, samples, at + 4)
    more_fours = _add(counters, 1, twos, _add_two(counters, lines, samples, at + 6))
    return _add(counters, 2, fours, more_fours)


@jit
def _ripple(counters: np.ndarray, start: int, stop: int, carry: Lanes) -> Lanes:
    """Add a carry to the bits start .. stop of the counters, and return the carry out of them."""
    for bit in range(start, stop):
        old = load(counters, (bit, 0))
        store(counters, (bit, 0), old ^ carry)
        carry = old & carry
    return carry


@jit
def sum_lines(counters: np.ndarray, lines: np.ndarray, samples: np.ndarray) -> None:
    """Add to each variant's counter the number of listed lines in which its bit is set."""
    for start in range(0, len(samples), 2**LOW_BITS):
        overflow = words(0)  # a run is so short that no counter carries out of LOW_BITS twice
        for at in range(start, min(start + 2**LOW_BITS, len(samples)), GROUP):
            # Lists lie end to end, so this also runs ahead into the next one.
            prefetch(samples, (at + 16 * LOOKAHEAD,))
            for k in range(GROUP):
                prefetch(lines, _line(samples, at + LOOKAHEAD + k))
            eights = _add_eight(counters, lines, samples, at)
            carry = _add(counters, 3, eights, _add_eight(counters, lines, samples, at + 8))
            overflow = overflow | _ripple(counters, 4, LOW_BITS, carry)
        _ripple(counters, LOW_BITS, COUNTER_BITS, overflow)


@jit
def _clear(number: np.ndarray) -> None:
    for bit in range(len(number)):
        store(number, (bit, 0), words(0))


@jit
def _add_counters(number: np.ndarray, counters: np.ndarray, subtracts: bool) -> None:
    """Add the counters to a sliced number of at least as many bits, or subtract them from it."""
    flip = carry = addend = words(_ALL_BITS if subtracts else 0)
    for bit in range(COUNTER_BITS):
        addend = load(counters, (bit, 0)) ^ flip
        carry = _add(number, bit, addend, carry)
    for bit in range(COUNTER_BITS, len(number)):  # where the sign is repeated
        carry = _add(number, bit, addend, carry)


@jit
def _add_multiple(number: np.ndarray, counters: np.ndarray, factor: int) -> None:
    """Add a multiple of the counters to a sliced number, by the factor's signed binary digits."""
    shift = 0
    while factor:
        if factor & 1:
            digit = 2 - (factor & 3)
            _add_counters(number[shift:], counters, digit < 0)
            factor -= digit
        factor >>= 1
        shift += 1


@jit
def _add_sliced(number: np.ndarray, other: np.ndarray, subtracts: bool) -> None:
    """Add another sliced number to one, or subtract it."""
    flip = carry = words(_ALL_BITS if subtracts else 0)
    for bit in range(len(number)):
        carry = _add(number, bit, load(other, (bit, 0)) ^ flip, carry)


@jit
def _sum_state(
    lines: np.ndarray,
    rows: Rows,
    chunk: int,
    has_leavers: bool,
    place: tuple[int, int],
    counts: np.ndarray,
    weights: np.ndarray,
) -> tuple[int, int]:
    """Add one state's lists in a chunk to its sliced counts and sums of weights.

    place is where the lists start in rows.samples and rows.lengths. Return where they end.
    """
    at, n_lists = place
    pieces = rows.pieces
    counters = _new_counters()
    _clear(counters)
    for piece in range(pieces.starts[chunk], pieces.starts[chunk + 1]):
        # Add the joiners, and then subtract the leavers, since ~(~a + b) is a - b.
        for _ in range(1 + has_leavers):
            stop = at + rows.lengths[np.uint64(n_lists)]
            sum_lines(counters, lines, rows.samples[at:stop])
            at = stop
            n_lists += 1
            if has_leavers:
                for bit in range(COUNTER_BITS):
                    store(counters, (bit, 0), ~load(counters, (bit, 0)))
        if pieces.ends_plain[piece]:
            _add_counters(counts, counters, False)
        _add_multiple(weights, counters, pieces.falls[piece])
    return at, n_lists


@jit
def is_listed(links: Links, row: int, state: int) -> bool:
    """Return whether a row's state is counted from lists."""
    return (state != links.derived[row]) & (links.occurs[row, state] > 0)


@jit
def _add_parents(
    links: Links, first: int, stop: int, totals: np.ndarray, sums: np.ndarray, n_bits: int
) -> None:
    """Turn a tile's differences into whole sums, for one class and plane of the columns.

    sums is (rows, states, bits, LANES), and totals has the columns' sums over all the states.
    """
    for row in links.order[first:stop]:
        rest = sums[row - first, links.derived[row], :n_bits]
        for bit in range(n_bits if links.is_parent[row] else 0):
            store(rest, (bit, 0), load(totals, (bit, 0)))
        for state in range(sums.shape[1]):
            if is_listed(links, row, state):
                number = sums[row - first, state, :n_bits]
                source = links.sources[row, state]
                if source != NO_PARENT:
                    _add_sliced(number, sums[links.parents[row] - first, source], False)
                if links.is_parent[row]:
                    _add_sliced(rest, number, True)


@jit
def count_tile(rows: Rows, tile: int, columns: Columns, panel: int, sums: np.ndarray) -> None:
    """Multiply a tile of the rows by a panel of the columns.

    sums is uint32 (N_PLANES, N_CLASSES, rows, states, bits, LANES). It gets sliced numbers of
    rows.n_bits, for the panel's planes and the states that are listed.
    """
    chunks = columns.chunks
    links = rows.links
    first = tile * links.height
    stop = min(first + links.height, len(links.parents))
    for plane in range(columns.n_planes[panel]):
        for chunk in range(len(chunks.labels)):
            label = chunks.labels[chunk]
            opens_class = chunk == 0 or chunks.labels[chunk - 1] != label
            lines = columns.lines[panel, plane, 64 * chunks.starts[chunk] + chunk :]
            place = rows.starts[tile, chunk, 0], rows.starts[tile, chunk, 1]
            for row in range(first, stop):
                for state in range(sums.shape[3]):
                    if not is_listed(links, row, state):
                        continue
                    counts = sums[plane, label, row - first, state, : rows.n_bits[label]]
                    weights = sums[plane, 1, row - first, state, : rows.n_bits[1]]
                    for bit in range(len(counts)):
                        prefetch(counts, (bit, 0))
                    if opens_class:
                        _clear(counts)
                    if opens_class and chunks.labels[-1] == 0:  # so class 1 is for the weights
                        _clear(weights)
                    has_leavers = links.sources[row, state] != NO_PARENT
                    place = _sum_state(lines, rows, chunk, has_leavers, place, counts, weights)
        for label in range(N_CLASSES):
            totals = columns.sliced_totals[panel, label, plane]
            _add_parents(links, first, stop, totals, sums[plane, label], rows.n_bits[label])


@jit
def read_out(number: np.ndarray, out: np.ndarray) -> None:
    """Fill out, (PANEL,), with the values of a sliced number.

    A number that has only COUNTER_BITS bits is read as unsigned.
    """
    counters = _new_counters()
    for shift in range(0, len(number), COUNTER_BITS):
        for bit in range(COUNTER_BITS):
            store(counters, (bit, 0), load(number, (min(shift + bit, len(number) - 1), 0)))
        transpose_halves(counters)
        for i in range(COUNTER_BITS):
            both = load(counters, (i, 0))
            low = (i * LANES,)
            high = ((i + COUNTER_BITS) * LANES,)
            if shift:
                store(out, low, load(out, low) | both << 16)
                store(out, high, load(out, high) | both & 0xFFFF0000)
            else:
                store(out, low, both & 0xFFFF)
                store(out, high, both >> 16)
