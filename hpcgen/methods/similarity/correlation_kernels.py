"""Kernels for correlations: ranks, a screen of rough products, and exact values in float64.

A pair's correlation is over the fields that both vectors have. The product that is screened is of
whole vectors of unit length, with 0 for a missing value. Its sum is right for the common fields,
but the lengths, the means and any ranks are those of more fields. _highest() bounds the difference.
"""

import math

import numpy as np

from hpcgen.kernels.cpu.compiler import jit
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.cpu.vector import (
    Lanes,
    absolute,
    doubles,
    floats,
    load,
    lowest_bit,
    maximum,
    minimum,
    sqrt,
    sum_of_floats,
)
from hpcgen.methods.similarity.correlations import Definition, GapFacts, Scratch, ScreenRule

_ALL_LANES = 2**LANES - 1
_TINY = 1e-15  # a floor that keeps quotients finite in float32
_ROUNDING = 1e-5  # of the bound's own arithmetic
# Sums of one pass are trusted only if centring leaves more than this share of their squares.
_LEAST_LEFT = 0.01


@jit
def centred_ranks(values: np.ndarray, order: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with twice each value's rank in its row, less their mean, or with NaN if missing.

    `order` sorts each row, with NaN last. Ties share their mean rank, which doubling keeps whole.
    """
    for row in range(len(values)):
        n_known = values.shape[1]
        while n_known and math.isnan(values[row, order[row, n_known - 1]]):
            n_known -= 1
            out[row, order[row, n_known]] = np.nan
        start = 0
        while start < n_known:
            stop = start + 1
            while (
                stop < n_known and values[row, order[row, stop]] == values[row, order[row, start]]
            ):
                stop += 1
            for place in range(start, stop):
                out[row, order[row, place]] = start + stop - n_known
            start = stop


@jit
def _highest(
    product: Lanes, rule: ScreenRule, rows: GapFacts, i: int, columns: GapFacts, j: int
) -> Lanes:
    """Return the most that the correlations of row i with the columns from j on can be.

    If a unit vector loses k fields, their squares add up to at most its peak times the root of k,
    and their values to at most the root of k times that sum. Both follow from Cauchy and Schwarz.
    They bound what the pair's lengths lose, and how far centring again moves its product.
    """
    row_gaps, column_gaps = floats(rows.n_missing[0, i]), load(columns.n_missing, (0, j))
    per_field = 1.0 / maximum(rule.n_fields - row_gaps - column_gaps, 1.0)
    row_loss = rows.peaks[0, i] * sqrt(column_gaps)
    column_loss = load(columns.peaks, (0, j)) * sqrt(row_gaps)
    row_left = maximum(1 - _ROUNDING - row_loss * (1.0 + column_gaps * per_field), _TINY)
    column_left = maximum(1 - _ROUNDING - column_loss * (1.0 + row_gaps * per_field), _TINY)

    product += sqrt(row_gaps * column_gaps * row_loss * column_loss) * per_field
    highest = maximum(product, product / sqrt(row_left * column_left))
    if rule.is_ranked:
        highest += _reranking_angle(column_gaps, floats(rows.rank_steps[0, i]), row_left)
        highest += _reranking_angle(row_gaps, load(columns.rank_steps, (0, j)), column_left)
    return highest + _ROUNDING


@jit
def _reranking_angle(n_lost: Lanes, rank_step: Lanes, left: Lanes) -> Lanes:
    """Return a bound on the angle by which a vector of ranks turns when it is ranked again.

    Losing n_lost fields lowers each doubled rank by 0 to 2 n_lost, and so after centring moves it
    by no more than n_lost on average. A cosine changes by less than its angle, and that is less
    than its tangent.
    """
    squared_sine = n_lost * n_lost * rank_step / left
    return sqrt(squared_sine / maximum(1.0 - squared_sine, _TINY))


@jit
def screen(
    products: np.ndarray,
    chosen: np.ndarray,
    rows: GapFacts,
    columns: GapFacts,
    rule: ScreenRule,
    cursor: np.ndarray,
    out: np.ndarray,
) -> int:
    """List in `out` the pairs that may reach rule.least, and return how many there are.

    products is (chosen, columns padded to LANES). The search begins at the row cursor[0], and
    leaves there the first row for which `out` might have had no room.
    """
    n_hits = 0
    while cursor[0] < len(chosen) and n_hits + rule.n_columns <= len(out):
        at = cursor[0]
        i = chosen[at]
        first = i + 1 if rule.is_diagonal else 0
        for start in range(first - first % LANES, rule.n_columns, LANES):
            product = load(products, (at, start))
            reach = (absolute(product) if rule.is_absolute else product) + rule.margin
            if rule.has_gaps:
                reach = _highest(reach, rule, rows, i, columns, start)
            passing = ~(reach < rule.least) & _ALL_LANES
            while passing:
                j = start + lowest_bit(passing)
                passing &= passing - 1
                if first <= j < rule.n_columns:
                    out[n_hits, 0], out[n_hits, 1] = i, j
                    n_hits += 1
        cursor[0] += 1
    return n_hits


@jit
def _dot(left: np.ndarray, i: int, right: np.ndarray, j: int) -> float:
    """Return the product of two rows, whose lengths are a multiple of LANES."""
    total = doubles(0)
    for start in range(0, left.shape[1], LANES):
        total += load(left, (i, start)) * load(right, (j, start))
    return sum_of_floats(total)


@jit
def squares(vectors: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with each row's product with itself, rounded as that with a copy would be."""
    for row in range(len(vectors)):
        out[row] = _dot(vectors, row, vectors, row)


@jit
def _cosine(product: float, left_squares: float, right_squares: float) -> float:
    """Return the cosine of two vectors, or NaN if either is all zero."""
    both = left_squares * right_squares
    return min(max(product / math.sqrt(both), -1.0), 1.0) if both > 0 else np.nan


@jit
def _in_one_pass(
    rows: np.ndarray, i: int, columns: np.ndarray, j: int, definition: Definition
) -> tuple[float, int]:
    """Return a pair's correlation, or NaN if rounding spoils it, and its number of fields."""
    count = left_sum = right_sum = left_squares = right_squares = product = doubles(0)
    for start in range(0, rows.shape[1], LANES):
        left, right = load(rows, (i, start)), load(columns, (j, start))
        # maximum() and minimum() turn NaN into their second argument.
        is_common = maximum(left * right * 0.0 + 1.0, 0.0)
        left = (maximum(left, 0.0) + minimum(left, 0.0)) * is_common
        right = (maximum(right, 0.0) + minimum(right, 0.0)) * is_common
        count += is_common
        left_sum += left
        right_sum += right
        left_squares += left * left
        right_squares += right * right
        product += left * right

    n_common = int(sum_of_floats(count)) - (rows.shape[1] - definition.n_fields)  # less the padding
    weight = 1 / max(n_common, 1) if definition.is_centred else 0.0
    x, y = sum_of_floats(left_sum), sum_of_floats(right_sum)
    xx, yy = sum_of_floats(left_squares), sum_of_floats(right_squares)
    centred_xx, centred_yy = xx - weight * x * x, yy - weight * y * y
    if centred_xx < _LEAST_LEFT * xx or centred_yy < _LEAST_LEFT * yy:
        return np.nan, n_common
    return _cosine(sum_of_floats(product) - weight * x * y, centred_xx, centred_yy), n_common


@jit
def _centre(values: np.ndarray, n: int) -> None:
    """Take their mean from the first n values. Equal ones become exactly 0."""
    first = values[0]
    total = 0.0
    for k in range(n):
        values[k] -= first
        total += values[k]
    for k in range(n):
        values[k] -= total / n


@jit
def _rank_again(ranks: np.ndarray, n: int, tallies: np.ndarray) -> None:
    """Replace the first n centred ranks by those among themselves, by a counting sort."""
    middle = len(tallies) // 2
    for key in range(len(tallies)):
        tallies[key] = 0
    for k in range(n):
        tallies[middle + int(ranks[k])] += 1
    n_below = 0
    for key in range(len(tallies)):
        n_tied = tallies[key]
        tallies[key] = 2 * n_below + n_tied - n
        n_below += n_tied
    for k in range(n):
        ranks[k] = tallies[middle + int(ranks[k])]


@jit
def _of_common_fields(
    rows: np.ndarray, i: int, columns: np.ndarray, j: int, definition: Definition, scratch: Scratch
) -> tuple[float, int]:
    """Return a pair's correlation and its number of fields, from a copy of those fields."""
    pair = scratch.pair
    n_common = 0
    for field in range(definition.n_fields):
        left, right = rows[i, field], columns[j, field]
        pair[0, n_common], pair[1, n_common] = left, right
        n_common += not math.isnan(left + right)

    for side in range(2):
        for field in range(n_common, pair.shape[1]):
            pair[side, field] = 0
        if definition.is_ranked:
            _rank_again(pair[side], n_common, scratch.tallies)
        elif definition.is_centred:
            _centre(pair[side], n_common)
    return _cosine(_dot(pair, 0, pair, 1), _dot(pair, 0, pair, 0), _dot(pair, 1, pair, 1)), n_common


@jit
def exact_values(
    rows: np.ndarray,
    row_facts: np.ndarray,
    columns: np.ndarray,
    column_facts: np.ndarray,
    pairs: np.ndarray,
    definition: Definition,
    scratch: Scratch,
    values: np.ndarray,
) -> None:
    """Fill in the correlation of each pair of a row and a column, or NaN if it has none.

    The vectors and their facts are as CorrelationPacking leaves them, with all the fields.
    """
    for hit in range(len(pairs)):
        i, j = pairs[hit, 0], pairs[hit, 1]
        value, n_common = np.nan, definition.n_fields
        if not (row_facts[1, i] or column_facts[1, j]):
            value = _cosine(_dot(rows, i, columns, j), row_facts[0, i], column_facts[0, j])
        elif row_facts[0, i] and column_facts[0, j]:
            if not definition.is_ranked:
                value, n_common = _in_one_pass(rows, i, columns, j, definition)
            if math.isnan(value):
                value, n_common = _of_common_fields(rows, i, columns, j, definition, scratch)
        values[hit] = value if n_common >= definition.least_overlap else np.nan
