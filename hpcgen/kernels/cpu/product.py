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
    LOW_BITS,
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

ONE = np.uint64(1)

_sixteen_vectors = stack_array(np.uint32, 16, LANES)


@jit
def _swap_bits(vectors: np.ndarray, n_vectors: int, distance: int, mask: int) -> None:
    """Exchange blocks of bits between vectors that lie `distance` apart: one step of a transpose.

    mask selects the low `distance` bits of every block of twice as many.
    """
    for pair in range(n_vectors // 2):
        i = pair + (pair & -distance)
        low, high = load(vectors, (i, 0)), load(vectors, (i + distance, 0))
        kept = mask << distance
        store(vectors, (i, 0), (low & mask) | ((high << distance) & kept))
        store(vectors, (i + distance, 0), (high & kept) | ((low >> distance) & mask))


@jit
def _transpose_halves(vectors: np.ndarray) -> None:
    """Transpose a 16 by 16 matrix of bits in each 16-bit half of each lane.

    Bit b of vector i becomes bit i of vector b.
    """
    _swap_bits(vectors, 16, 8, 0x00FF00FF)
    _swap_bits(vectors, 16, 4, 0x0F0F0F0F)
    _swap_bits(vectors, 16, 2, 0x33333333)
    _swap_bits(vectors, 16, 1, 0x55555555)


@jit
def transpose_bits(vectors: np.ndarray) -> None:
    """Transpose a 32 by 32 bit matrix in each lane: bit b of vector i becomes bit i of vector b."""
    _swap_bits(vectors, 32, 16, 0x0000FFFF)
    for half in range(2):
        _transpose_halves(vectors[16 * half :])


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
                # Gather one word of every variant, which covers 32 samples, and transpose them.
                for w in range(2 * (starts[chunk + 1] - starts[chunk])):
                    square = lines[1 + 32 * w :]
                    for v in range(PANEL):
                        word = variants[v, plane, 2 * starts[chunk] + w] if v < len(variants) else 0
                        square[v // LANES, v % LANES] = word
                    transpose_bits(square)


@jit
def _state_word(planes: np.ndarray, state: int, w: int, n_samples: int) -> np.uint64:
    """Return the samples of word w that are in a state. n_samples remain from that word on."""
    if state:
        return planes[state - 1, w]
    present = (ONE << np.uint64(n_samples)) - ONE if n_samples < 64 else ~np.uint64(0)
    for plane in range(len(planes)):
        present &= ~planes[plane, w]
    return present


@jit
def _list_samples(word: np.uint64, w: int, samples: np.ndarray, at: int) -> int:
    """Append the samples of word w of a chunk to the list at `at`, and return its new end.

    Up to seven entries beyond that end are overwritten.
    """
    stop = at + popcount(word)
    while at < stop:  # eight at a time, since a loop's end is mispredicted
        for k in range(8):
            samples[np.uint64(at + k)] = LINE_STEP * (1 + 64 * w + lowest_bit(word))
            word &= word - ONE
        at += 8
    return stop


@jit
def list_rows(planes: np.ndarray, chunks: Chunks, rows: Rows) -> None:
    """Fill rows.samples, which has LOOKAHEAD entries to spare, and rows.offsets."""
    at = 0
    n_states = planes.shape[1] + 1
    for chunk in range(len(chunks.labels)):
        start, stop = chunks.starts[chunk], chunks.starts[chunk + 1]
        for row in range(len(planes)):
            for state in range(n_states):
                offsets = rows.offsets[chunk, row, state]
                occurs = rows.occurs[row]
                is_listed = state != rows.commonest[row] and occurs[chunks.labels[chunk], state]
                for layer in range(len(rows.layers.masks)):
                    offsets[layer] = at
                    mask = rows.layers.masks[layer, start:stop]
                    for w in range(len(mask) if is_listed else 0):
                        n_remaining = chunks.sizes[chunk] - 64 * w
                        word = _state_word(planes[row], state, start + w, n_remaining) & mask[w]
                        at = _list_samples(word, w, rows.samples, at)
                    # Pad the list to whole GROUPs with the index of the line of zeros.
                    while at % GROUP:
                        rows.samples[at] = 0
                        at += 1
                offsets[-1] = at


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
def _sum_lines(counters: np.ndarray, lines: np.ndarray, samples: np.ndarray) -> None:
    """Add to each variant's counter the number of listed lines in which its bit is set."""
    for start in range(0, len(samples), 2**LOW_BITS):
        overflow = words(0)  # which so few samples can cause only once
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
def _double(counters: np.ndarray) -> None:
    """Multiply every counter by two."""
    for bit in range(COUNTER_BITS - 1, 0, -1):
        store(counters, (bit, 0), load(counters, (bit - 1, 0)))
    store(counters, (0, 0), words(0))


@jit
def _clear(counters: np.ndarray) -> None:
    for bit in range(COUNTER_BITS):
        store(counters, (bit, 0), words(0))


@jit
def _read_out(counters: np.ndarray, weight: int, out: np.ndarray, is_first: bool) -> None:
    """Add weight times the counters to out, (PANEL,), or overwrite out if is_first.

    The counters are transposed in place, so they cannot be added to afterwards.
    """
    _transpose_halves(counters)
    kept = 0 if is_first else 0xFFFFFFFF
    for i in range(16):
        both = load(counters, (i, 0))
        low = (i * LANES,)
        high = ((i + 16) * LANES,)
        first, second = both & 0xFFFF, both >> 16
        if weight != 1:
            first, second = first * weight, second * weight
        store(out, low, (load(out, low) & kept) + first)
        store(out, high, (load(out, high) & kept) + second)


@jit
def _sum_layers(
    lines: np.ndarray, rows: Rows, offsets: np.ndarray, layer: int, out: np.ndarray, is_first: bool
) -> int:
    """Sum a run of layers whose weights halve, by Horner's rule, and return the next layer.

    Reading the counters out costs as much as a short list, so a run goes on while they have room.
    It keeps to one class, since the plain layer's weight of 1 has no half.
    """
    counters = _sixteen_vectors()
    weights = rows.layers.weights
    largest_count = 0
    _clear(counters)
    while True:
        _sum_lines(counters, lines, rows.samples[offsets[layer] : offsets[layer + 1]])
        largest_count += offsets[layer + 1] - offsets[layer]
        layer += 1
        # The run ends if the next weight is not half of this one, or if a counter might overflow.
        if layer == len(weights) or weights[layer - 1] != 2 * weights[layer]:
            break
        if 2 * largest_count + offsets[layer + 1] - offsets[layer] >= 2**COUNTER_BITS:
            break
        _double(counters)
        largest_count *= 2
    if largest_count or is_first:
        _read_out(counters, weights[layer - 1], out, is_first)
    return layer


@jit
def count_tile(
    rows: Rows,
    first: int,
    n_rows: int,
    columns: Columns,
    panel: int,
    counts: np.ndarray,
    n_states: int,
) -> None:
    """Multiply the rows first .. first + n_rows by one panel of the columns.

    counts is uint32 (rows, N_CLASSES, n_states, N_PLANES, PANEL). It is set only for the panel's
    planes, and only for the states that occur in a row's class, other than the row's commonest.
    """
    chunks = columns.chunks
    labels = rows.layers.labels
    for chunk in range(len(chunks.labels)):
        chunk_class = chunks.labels[chunk]
        opens_class = chunk == 0 or chunks.labels[chunk - 1] != chunk_class
        for plane in range(columns.n_planes[panel]):
            lines = columns.lines[panel, plane, 64 * chunks.starts[chunk] + chunk :]
            for row in range(first, first + n_rows):
                for state in range(n_states):
                    if state == rows.commonest[row] or not rows.occurs[row, chunk_class, state]:
                        continue
                    offsets = rows.offsets[chunk, row, state]
                    layer = 0
                    while layer < len(labels):
                        out = counts[row - first, chunk_class + labels[layer], state, plane]
                        is_first = opens_class and (not layer or labels[layer - 1] != labels[layer])
                        layer = _sum_layers(lines, rows, offsets, layer, out, is_first)
