"""The CPU's AND + popcount product, which skips the zeros of its left side.

counts[i, j] = popcount(a[i] & b[j]) is the sum of bit j over the samples set in a[i]. With
the right side transposed, one vector holds that bit for 512 variants, and carry-save adders
sum such vectors at two instructions each, into counters that are sliced by bit and stay in
registers. A dense popcount needs three instructions for as many bits, and visits every
sample for every state; this visits a sample once, or not at all if its state is the
commonest. It needs no popcount instruction, so it is as fit for AVX2 and NEON.
"""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import (
    COUNTER_BITS,
    GROUP,
    LANES,
    LINE_STEP,
    LOOKAHEAD,
    PANEL,
    Chunks,
    Columns,
    Rows,
)
from hpcgen.kernels.cpu.vector import (
    Lanes,
    full_adder,
    load,
    lowest_bit,
    popcount,
    prefetch,
    store,
    words,
)
from hpcgen.kernels.packing import N_STATES

ONE = np.uint64(1)

_sixteen_vectors = stack_array(np.uint32, 16, LANES)


@jit
def _swap_bits(vectors: np.ndarray, n_vectors: int, distance: int, mask: int) -> None:
    for pair in range(n_vectors // 2):
        i = pair + (pair & -distance)
        low, high = load(vectors, (i, 0)), load(vectors, (i + distance, 0))
        kept = mask << distance
        store(vectors, (i, 0), (low & mask) | ((high << distance) & kept))
        store(vectors, (i + distance, 0), (high & kept) | ((low >> distance) & mask))


@jit
def _transpose_halves(vectors: np.ndarray) -> None:
    """In each 16-bit half of each lane, bit b of vector i becomes bit i of vector b."""
    _swap_bits(vectors, 16, 8, 0x00FF00FF)
    _swap_bits(vectors, 16, 4, 0x0F0F0F0F)
    _swap_bits(vectors, 16, 2, 0x33333333)
    _swap_bits(vectors, 16, 1, 0x55555555)


@jit
def transpose_columns(planes: np.ndarray, columns: Columns) -> None:
    """Fill columns.lines from planes, seen as uint32 (variants, N_PLANES, 2 * words)."""
    starts = columns.chunks.starts
    for panel in range(len(columns.lines)):
        variants = planes[panel * PANEL : (panel + 1) * PANEL]
        for plane in range(columns.n_planes[panel]):
            for chunk in range(len(starts) - 1):
                lines = columns.lines[panel, plane, 64 * starts[chunk] + chunk :]
                store(lines, (0, 0), words(0))
                for w in range(2 * (starts[chunk + 1] - starts[chunk])):
                    square = lines[1 + 32 * w :]
                    for v in range(PANEL):
                        word = variants[v, plane, 2 * starts[chunk] + w] if v < len(variants) else 0
                        square[v // LANES, v % LANES] = word
                    _swap_bits(square, 32, 16, 0x0000FFFF)
                    for half in range(2):
                        _transpose_halves(square[16 * half :])


@jit
def _state_word(planes: np.ndarray, state: int, w: int, n_samples: int) -> np.uint64:
    """The samples of word w that are in a state; n_samples is how many remain from there."""
    if state:
        return planes[state - 1, w]
    present = (ONE << np.uint64(n_samples)) - ONE if n_samples < 64 else ~np.uint64(0)
    return present & ~(planes[0, w] | planes[1, w] | planes[2, w])


@jit
def list_rows(planes: np.ndarray, chunks: Chunks, rows: Rows) -> None:
    """Fill rows.samples, which has LOOKAHEAD places to spare, and rows.offsets."""
    at = 0
    for chunk in range(len(chunks.labels)):
        start = chunks.starts[chunk]
        for variant in range(len(planes)):
            for state in range(N_STATES):
                rows.offsets[chunk, variant, state] = at
                if state == rows.commonest[variant]:
                    continue
                for w in range(chunks.starts[chunk + 1] - start):
                    left = chunks.sizes[chunk] - 64 * w
                    word = _state_word(planes[variant], state, start + w, left)
                    stop = at + popcount(word)
                    while at < stop:  # eight at a time, since a loop's end is mispredicted
                        for k in range(8):
                            place = 1 + 64 * w + lowest_bit(word)
                            rows.samples[np.uint64(at + k)] = LINE_STEP * place
                            word &= word - ONE
                        at += 8
                    at = stop
                while at % GROUP:
                    rows.samples[at] = 0
                    at += 1
            rows.offsets[chunk, variant, N_STATES] = at


@jit
def _add(counters: np.ndarray, bit: int, left: Lanes, right: Lanes) -> Lanes:
    """Add two vectors of bits to one bit of the counters, and return the carry."""
    total, carry = full_adder(load(counters, (bit, 0)), left, right)
    store(counters, (bit, 0), total)
    return carry


@jit
def _line(samples: np.ndarray, at: int) -> tuple[int, int]:
    """Where a listed sample's line starts. An unsigned index spares a test for negatives."""
    return 0, samples[np.uint64(at)] * (LANES // LINE_STEP)


@jit
def _add_two(counters: np.ndarray, lines: np.ndarray, samples: np.ndarray, at: int) -> Lanes:
    first, second = load(lines, _line(samples, at)), load(lines, _line(samples, at + 1))
    return _add(counters, 0, first, second)


@jit
def _add_eight(counters: np.ndarray, lines: np.ndarray, samples: np.ndarray, at: int) -> Lanes:
    twos = _add_two(counters, lines, samples, at)
    fours = _add(counters, 1, twos, _add_two(counters, lines, samples, at + 2))
    twos = _add_two(counters, lines, samples, at + 4)
    more_fours = _add(counters, 1, twos, _add_two(counters, lines, samples, at + 6))
    return _add(counters, 2, fours, more_fours)


@jit
def _sum_lines(lines: np.ndarray, samples: np.ndarray, out: np.ndarray, is_first: bool) -> None:
    """Add to out, (PANEL,), each variant's number of set bits in the listed lines."""
    counters = _sixteen_vectors()
    for bit in range(16):
        store(counters, (bit, 0), words(0))
    for at in range(0, len(samples), GROUP):
        # Lists lie end to end, so this also runs ahead into the next one.
        prefetch(samples, (at + 16 * LOOKAHEAD,))
        for k in range(GROUP):
            prefetch(lines, _line(samples, at + LOOKAHEAD + k))
        eights = _add_eight(counters, lines, samples, at)
        carry = _add(counters, 3, eights, _add_eight(counters, lines, samples, at + 8))
        for bit in range(4, COUNTER_BITS):
            old = load(counters, (bit, 0))
            store(counters, (bit, 0), old ^ carry)
            carry = old & carry

    _transpose_halves(counters)
    kept = 0 if is_first else 0xFFFFFFFF
    for i in range(16):
        both, low, high = load(counters, (i, 0)), (i * LANES,), ((i + 16) * LANES,)
        store(out, low, (load(out, low) & kept) + (both & 0xFFFF))
        store(out, high, (load(out, high) & kept) + (both >> 16))


@jit
def count_tile(
    rows: Rows, first: int, n_rows: int, columns: Columns, panel: int, counts: np.ndarray
) -> None:
    """Multiply rows first .. first + n_rows by a panel.

    counts is uint32 (TILE_ROWS, N_CLASSES, N_STATES, N_PLANES, PANEL). It is set only for
    the states that occur in a row's class, less its commonest, and for the panel's planes.
    """
    chunks = columns.chunks
    for chunk in range(len(chunks.labels)):
        label = chunks.labels[chunk]
        is_first = chunk == 0 or chunks.labels[chunk - 1] != label
        for plane in range(columns.n_planes[panel]):
            lines = columns.lines[panel, plane, 64 * chunks.starts[chunk] + chunk :]
            for row in range(n_rows):
                offsets = rows.offsets[chunk, first + row]
                for state in range(N_STATES):
                    occurs = rows.totals[first + row, label, state] > 0
                    if occurs and state != rows.commonest[first + row]:
                        samples = rows.samples[offsets[state] : offsets[state + 1]]
                        _sum_lines(lines, samples, counts[row, label, state, plane], is_first)
