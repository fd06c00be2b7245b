"""Kernels for the exact values of tuples in float64, and for bounds on triples from their pairs.

With u for a call's copies less one and z for its presence, allele 1 has z + u copies and allele 0
has z - u. The tally of a choice of alleles is the sum over the fields of the product of their
copies. So the tallies are signed sums of the tuple's terms (kernels/vectors.py).

A tuple's row, pivot and column are i, j and k, each counted within its block. metrics.py has the
formulas of the values.
"""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.vector import popcount
from hpcgen.kernels.vectors import Context, Hits
from hpcgen.methods.similarity.metrics import BINS_PER_UNIT, MARGIN, UNDEFINED, Kept, Rule

_new_tallies = stack_array(np.float64, 8)


@jit
def _count(histogram: np.ndarray, column: int, value: float) -> None:
    """Count a value in a column of the histogram, unless the histogram has no bins."""
    n_bins = histogram.shape[1]
    if n_bins:
        histogram[column, min(int(BINS_PER_UNIT * value), n_bins - 1)] += 1


@jit
def _keep(rule: Rule, i: int, j: int, k: int, alleles: int, value: float, out: Kept, n: int) -> int:
    """Store a value as entry n of out, unless it is below the cutoff. Return the new n."""
    if value < rule.cutoff:
        return n
    out.scores[n] = value
    out.tuples[n, 0] = rule.starts[0] + i
    out.tuples[n, 1] = rule.starts[1] + j  # for a pair, the next line overwrites this
    out.tuples[n, rule.way - 1] = rule.starts[2] + k
    out.tuples[n, rule.way] = alleles
    return n + 1


@jit
def proportions(hits: Hits, pivots: np.ndarray, context: Context, rule: Rule, out: Kept) -> int:
    """Write to out the hits whose Proportional Similarity passes, and return how many there are.

    A pair's sum is of minima, and a triple's is of negated maxima.
    """
    n = 0
    scales = context.scales
    for hit in range(len(hits.places)):
        i, j, k = hits.places[hit, 0], pivots[hit], hits.places[hit, 1]
        total = scales[0, 0, i] + scales[1, 0, j] + scales[2, 0, k]  # a pair's middle scale is 0
        value = UNDEFINED
        if total:
            share = hits.sums[hit, 0] / total
            value = min(max(2 * share if rule.way == 2 else 1.5 * (1 + share), 0.0), 1.0)
            _count(out.histogram, 0, value)
        if value > rule.thresholds[0] or rule.thresholds[0] < 0:
            n = _keep(rule, i, j, k, 0, value, out, n)
    return n


@jit
def _to_alleles(tallies: np.ndarray, n_terms: int) -> None:
    """Turn a tuple's terms into the tallies of its choices of alleles, in place.

    Each pass takes one vector from (u, z) to (z - u, z + u), as in a Walsh-Hadamard transform.
    """
    stride = 1
    while stride < n_terms:
        for pair in range(n_terms // 2):
            at = pair + (pair & -stride)  # the pair's number, with a 0 put in at the stride's bit
            signed, called = tallies[at], tallies[at + stride]
            tallies[at], tallies[at + stride] = called - signed, called + signed
        stride *= 2


@jit
def coefficients(hits: Hits, pivots: np.ndarray, context: Context, rule: Rule, out: Kept) -> int:
    """Write to out the hits' values of CCC or DUO that pass, and return how many there are.

    A choice of alleles has a bit for each vector, with the first vector's highest. As in CoMet, a
    value is rounded to float32 before it is compared with its threshold.
    """
    n = 0
    way = rule.way
    values = _new_tallies()  # holds in turn a tuple's terms, its tallies and its values
    weights = context.scales
    last = (1 << way) - 1
    for hit in range(len(hits.places)):
        i, j, k = hits.places[hit, 0], pivots[hit], hits.places[hit, 1]

        # Gather the terms, from the product or from those that are known without one.
        for term in range(last + 1):
            steps = context.strides[term]
            is_product = term < hits.sums.shape[1]
            at = steps[0] + steps[1] * i + steps[2] * j + steps[3] * k
            values[term] = hits.sums[hit, term] if is_product else context.known[at]

        # The last term counts the fields that all have called. Each adds 2**way to the tallies.
        total = max(values[last], 1.0) * (last + 1)
        _to_alleles(values, last + 1)
        for alleles in range(last + 1):
            weight = weights[0, alleles >> (way - 1), i] * weights[2, alleles & 1, k]
            weight *= weights[1, alleles >> 1 & 1, j] if way == 3 else 1.0
            values[alleles] = rule.multiplier * (values[alleles] / total) * weight
            _count(out.histogram, popcount(np.uint64(alleles)), values[alleles])
        _count(out.histogram, way + 1, values[0] + values[last])

        # A value is kept if it passes alone. The first and last may also pass by their sum.
        low, high = np.float32(values[0]), np.float32(values[last])
        both_pass = min(low, high) > 0 and low + high > rule.thresholds[last + 1]
        for alleles in range(last + 1):
            passes = np.float32(values[alleles]) > rule.thresholds[alleles]
            if passes or (both_pass and (alleles == 0 or alleles == last)):
                n = _keep(rule, i, j, k, alleles, values[alleles], out, n)
    return n


@jit
def close_proportions(
    sums: np.ndarray, rows: np.ndarray, columns: np.ndarray, least: float, out: np.ndarray
) -> None:
    """Mark in out (rows, columns) the pairs that can be in a triple whose PS reaches `least`.

    The bound is PS3 <= 3 / (4 - PS2). sums has each pair's negated sum of maxima, and `rows` and
    `columns` have the sums of the single vectors.
    """
    share = 1.5 / (least - MARGIN) - 1  # the most that the maxima may make of the two sums
    for j in range(len(out)):
        for i in range(len(columns)):
            out[j, i] = -sums[j, i] <= share * (rows[j] + columns[i])


@jit
def close_coefficients(
    terms: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    n_fields: float,
    most_missing: float,
    parameter: float,
    least: float,
    out: np.ndarray,
) -> None:
    """Mark in out (rows, columns) the pairs that can be in a triple with a high CCC or DUO.

    The triple must have a value of `least` times the multiplier. terms is (4, rows, columns), and
    `rows` and `columns` have the weights (2, vectors) of the alleles.

    A triple has at least the pair's fields less the third vector's missing calls. That bounds its
    share f of a choice of alleles by the pair's tally, and by `spread` times the third allele's
    frequency F. The most that f (1 - parameter F) can then be is the bound.
    """
    tallies = _new_tallies()
    peak = 0.5 / max(parameter, 0.5)  # the F in [0, 1] at which F (1 - parameter F) is highest
    for j in range(len(out)):
        for i in range(terms.shape[2]):
            for term in range(4):
                tallies[term] = terms[term, j, i]
            spread = n_fields / max(tallies[3] - most_missing, 1.0)
            best = 0.0
            _to_alleles(tallies, 4)
            for alleles in range(4):
                frequency = min(tallies[alleles] * (0.25 / n_fields), peak)
                weight = rows[alleles >> 1, j] * columns[alleles & 1, i]
                best = max(best, frequency * (1 - parameter * frequency) * weight)
            out[j, i] = best * spread >= least - MARGIN
