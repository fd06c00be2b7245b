"""Kernels that turn rows into the lists of samples that the sparse product sums.

Linked variants differ in far fewer samples than they carry. So a row may have a parent in its tile,
whose counts it starts from, and then lists only the samples that join or leave each of its states.
The parents are those of a minimum spanning tree, by distances that a few samples estimate. They
decide only how much work the counts take, and not their values.
"""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import (
    CHUNK_WORDS,
    GROUP,
    LINE_STEP,
    MOST_TILE_ROWS,
    NO_PARENT,
    SKETCH_WORDS,
    Chunks,
    Links,
    Rows,
)
from hpcgen.kernels.cpu.vector import lowest_bit, popcount
from hpcgen.kernels.packing import MISSING, N_STATES

_ONE = np.uint64(1)
_PLACED = -1  # in place of the cost of a row that is already in the tree

_new_words = stack_array(np.uint64, CHUNK_WORDS)
_new_costs = stack_array(np.int64, MOST_TILE_ROWS)
_new_flips = stack_array(np.bool_, MOST_TILE_ROWS)


@jit
def _source(state: int, is_flipped: bool) -> int:
    """Return the parent's state from which a row's state starts. A flip swaps the homozygotes."""
    return 2 - state if is_flipped and state != MISSING else state


@jit
def _sketched_cost(row: np.ndarray, parent: np.ndarray, is_flipped: bool) -> int:
    """Return how many samples a row would list, given its sketch and a parent's (states, words)."""
    total = largest = 0
    for state in range(len(row)):
        source = _source(state, is_flipped)
        n_different = 0
        for w in range(SKETCH_WORDS):
            n_different += popcount(row[state, w] ^ parent[source, w])
        total += n_different
        largest = max(largest, n_different)
    return total - largest


@jit
def _grow_tree(
    sketches: np.ndarray, first: int, stop: int, reach: int, links: Links, flips: np.ndarray
) -> None:
    """Fill the order and parents of a tile, and whether each link flips, by Prim's algorithm."""
    costs = _new_costs()
    for row in range(first, stop):
        total = largest = 0
        for state in range(sketches.shape[1]):
            size = 0
            for w in range(SKETCH_WORDS):
                size += popcount(sketches[row, state, w])
            total += size
            largest = max(largest, size)
        costs[row - first] = total - largest
        links.parents[row] = NO_PARENT

    # Only a variant has homozygotes to swap. The states of a prefix are cells.
    n_orientations = 2 if sketches.shape[1] == N_STATES else 1
    for position in range(first, stop):
        best = NO_PARENT
        for row in range(first, stop):
            cost = costs[row - first]
            if cost != _PLACED and (best == NO_PARENT or cost < costs[best - first]):
                best = row
        links.order[position] = best
        costs[best - first] = _PLACED
        for row in range(max(first, best - reach), min(stop, best + reach + 1)):
            for orientation in range(n_orientations if costs[row - first] > 0 else 0):
                cost = _sketched_cost(sketches[row], sketches[best], orientation == 1)
                if cost < costs[row - first]:
                    costs[row - first] = cost
                    links.parents[row] = best
                    flips[row - first] = orientation == 1


@jit
def _state_words(
    planes: np.ndarray, state: int, present: np.ndarray, start: int, stop: int, out: np.ndarray
) -> None:
    """Fill out with the words start .. stop of a row's state, or with zeros for NO_PARENT."""
    n_words = np.uint64(stop - start)
    if state == NO_PARENT:
        for w in range(n_words):
            out[w] = 0
        return
    source = planes[state - 1, start:stop] if state else present[start:stop]
    for w in range(n_words):
        out[w] = source[w]
    for plane in range(0 if state else len(planes)):
        taken = planes[plane, start:stop]
        for w in range(n_words):
            out[w] &= ~taken[w]


@jit
def _count_differences(
    row: np.ndarray, state: int, parent: np.ndarray, source: int, present: np.ndarray
) -> int:
    """Return how many samples are in a row's state or in its parent's source, but not in both."""
    now = _new_words()
    before = _new_words()
    n_different = 0
    for start in range(0, len(present), CHUNK_WORDS):
        stop = min(start + CHUNK_WORDS, len(present))
        _state_words(row, state, present, start, stop, now)
        _state_words(parent, source, present, start, stop, before)
        for w in range(np.uint64(stop - start)):
            n_different += popcount(now[w] ^ before[w])
    return n_different


@jit
def _keep_link_if_it_pays(
    planes: np.ndarray, present: np.ndarray, row: int, is_flipped: bool, toll: int, links: Links
) -> None:
    """Count what a row would list with its parent, and fill in the rest of its links."""
    parent = links.parents[row]
    total = largest = derived = 0
    for state in range(planes.shape[1] + 1):
        source = _source(state, is_flipped)
        if links.occurs[row, state]:
            links.sources[row, state] = source if links.occurs[parent, source] else NO_PARENT
            n_listed = _count_differences(planes[row], state, planes[parent], source, present)
            total += n_listed + toll
            if n_listed + toll > largest:
                largest = n_listed + toll
                derived = state
    if total - largest < links.n_listed[row]:
        links.n_listed[row] = total - largest
        links.derived[row] = derived
        links.is_parent[parent] = True
    else:
        links.parents[row] = NO_PARENT
        for state in range(planes.shape[1] + 1):
            links.sources[row, state] = NO_PARENT


@jit
def link_rows(
    planes: np.ndarray,
    present: np.ndarray,
    sketches: np.ndarray,
    reach: int,
    toll: int,
    links: Links,
) -> None:
    """Give a parent to each row that then lists fewer samples, and update links to match.

    On entry, links must describe rows that have no parent.

    sketches is (rows, states, SKETCH_WORDS), and has some of the samples of every state. A parent
    is at most `reach` rows away. Listing a state's leavers costs as much as `toll` samples more.
    """
    flips = _new_flips()
    for tile in range(-(-len(planes) // links.height)):
        first = tile * links.height
        stop = min(first + links.height, len(planes))
        _grow_tree(sketches, first, stop, reach, links, flips)
        for row in range(first, stop):
            if links.parents[row] != NO_PARENT:
                _keep_link_if_it_pays(planes, present, row, flips[row - first], toll, links)


@jit
def _list_lowest(word: np.uint64, w: int, samples: np.ndarray, at: int, n_bits: int) -> np.uint64:
    """Write the samples of a word's lowest n_bits set bits at `at`, and return the other bits."""
    for k in range(n_bits):
        samples[np.uint64(at + k)] = LINE_STEP * (1 + 64 * w + lowest_bit(word))
        word &= word - _ONE
    return word


@jit
def _list_samples(word: np.uint64, w: int, samples: np.ndarray, at: int) -> int:
    """Append the samples of word w of a chunk to the list at `at`, and return its new end.

    Several go at a time, since a loop's end is mispredicted. So up to seven entries beyond the
    list's end are overwritten.
    """
    stop = at + popcount(word)
    word = _list_lowest(word, w, samples, at, 4)
    for rest in range(at + 4, stop, 8):
        word = _list_lowest(word, w, samples, rest, 8)
    return stop


@jit
def _list_piece(
    rows: Rows, piece: int, origin: int, joined: np.ndarray, left: np.ndarray, at: int
) -> int:
    """List a piece's samples that are in `joined` but not in `left`, and return the list's end.

    Those two begin at the word `origin`, with their chunk.
    """
    pieces = rows.pieces
    mask = rows.layers.masks[pieces.layers[piece], origin:]
    start, stop = pieces.spans[piece, 0] - origin, pieces.spans[piece, 1] - origin
    for w in range(np.uint64(start), np.uint64(stop)):
        at = _list_samples(joined[w] & ~left[w] & mask[w], np.int64(w), rows.samples, at)
    # Pad the list to whole GROUPs with the index of the line of zeros.
    for k in range(GROUP):
        rows.samples[np.uint64(at + k)] = 0
    return at + (-at & (GROUP - 1))


@jit
def list_rows(planes: np.ndarray, present: np.ndarray, chunks: Chunks, rows: Rows) -> None:
    """Fill the samples, lengths and starts of rows, in the order that the product reads."""
    links = rows.links
    now = _new_words()
    before = _new_words()
    at = n_lists = 0
    for tile in range(len(rows.starts)):
        for chunk in range(len(chunks.labels)):
            start, stop = chunks.starts[chunk], chunks.starts[chunk + 1]
            rows.starts[tile, chunk, 0], rows.starts[tile, chunk, 1] = at, n_lists
            for row in range(tile * links.height, min((tile + 1) * links.height, len(planes))):
                parent = links.parents[row]
                for state in range(planes.shape[1] + 1):
                    if state == links.derived[row] or not links.occurs[row, state]:
                        continue
                    source = links.sources[row, state]
                    _state_words(planes[row], state, present, start, stop, now)
                    _state_words(planes[max(parent, 0)], source, present, start, stop, before)
                    for piece in range(rows.pieces.starts[chunk], rows.pieces.starts[chunk + 1]):
                        for sign in range(1 if source == NO_PARENT else 2):
                            joined, left = (before, now) if sign else (now, before)
                            end = _list_piece(rows, piece, start, joined, left, at)
                            rows.lengths[n_lists] = end - at
                            n_lists += 1
                            at = end
