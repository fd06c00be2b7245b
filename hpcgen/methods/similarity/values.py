"""The exact values of tuples in float64, and bounds on triples from their pairs: kernels.

With u for a call's copies less one and z for its presence, allele 1 has z + u copies and allele 0
has z - u. So the tallies of a tuple's alleles are signed sums of its terms (kernels/vectors.py).
"""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.vector import popcount
from hpcgen.kernels.vectors import Context, Hits
from hpcgen.methods.similarity.metrics import BINS_PER_UNIT, MARGIN, UNDEFINED, Kept, Rule

_new_tallies = stack_array(np.float64, 8)


@jit
def _count(histogram: np.ndarray, column: int, value: float) -> None:
    n_bins = histogram.shape[1]
    if n_bins:
        histogram[column, min(int(BINS_PER_UNIT * value), n_bins - 1)] += 1


@jit
def _keep(rule: Rule, i: int, j: int, k: int, alleles: int, value: float, out: Kept, n: int) -> int:
    if value < rule.cutoff:
        return n
    out.scores[n], out.tuples[n, 0], out.tuples[n, 1] = (
        value,
        rule.starts[0] + i,
        rule.starts[1] + j,
    )
    out.tuples[n, rule.way - 1], out.tuples[n, rule.way] = rule.starts[2] + k, alleles
    return n + 1


@jit
def proportions(hits: Hits, j: int, context: Context, rule: Rule, out: Kept) -> int:
    """A pair's sum is of minima, and a triple's of negated maxima."""
    n, scales = 0, context.scales
    for hit in range(len(hits.places)):
        i, k = hits.places[hit, 0], hits.places[hit, 1]
        whole, value = scales[0, 0, i] + scales[1, 0, j] + scales[2, 0, k], UNDEFINED
        if whole:
            share = hits.sums[hit, 0] / whole
            value = min(max(2 * share if rule.way == 2 else 1.5 * (1 + share), 0.0), 1.0)
            _count(out.histogram, 0, value)
        if value > rule.thresholds[0] or rule.thresholds[0] < 0:
            n = _keep(rule, i, j, k, 0, value, out, n)
    return n


@jit
def _to_alleles(tallies: np.ndarray, n_terms: int) -> None:
    stride = 1
    while stride < n_terms:
        for pair in range(n_terms // 2):
            at = pair + (pair & -stride)
            signed, called = tallies[at], tallies[at + stride]
            tallies[at], tallies[at + stride] = called - signed, called + signed
        stride *= 2


@jit
def coefficients(hits: Hits, j: int, context: Context, rule: Rule, out: Kept) -> int:
    """As in CoMet, a value meets its threshold after it is rounded to float32."""
    n, way, values, weights = 0, rule.way, _new_tallies(), context.scales
    last = (1 << way) - 1
    for hit in range(len(hits.places)):
        i, k = hits.places[hit, 0], hits.places[hit, 1]
        for term in range(last + 1):
            steps, is_product = context.strides[term], term < hits.sums.shape[1]
            at = steps[0] + steps[1] * i + steps[2] * j + steps[3] * k
            values[term] = hits.sums[hit, term] if is_product else context.known[at]
        whole = max(values[last], 1.0) * (last + 1)
        _to_alleles(values, last + 1)
        for alleles in range(last + 1):
            weight = weights[0, alleles >> (way - 1), i] * weights[2, alleles & 1, k]
            weight *= weights[1, alleles >> 1 & 1, j] if way == 3 else 1.0
            values[alleles] = rule.multiplier * (values[alleles] / whole) * weight
            _count(out.histogram, popcount(np.uint64(alleles)), values[alleles])
        _count(out.histogram, way + 1, values[0] + values[last])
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
    """Which pairs can be in a triple that reaches `least`, since PS3 <= 3 / (4 - PS2)."""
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
    """Likewise, from terms (4, rows, columns) and weights, for `least` times the multiplier.

    A triple has at least the pair's fields less the third vector's missing calls. That bounds
    its share f of a choice of alleles by the pair's tally, and by `spread` times the third
    allele's frequency F. The most that f (1 - parameter F) can then be is the bound.
    """
    tallies, peak = _new_tallies(), 0.5 / max(parameter, 0.5)
    for j in range(len(out)):
        for i in range(terms.shape[2]):
            for term in range(4):
                tallies[term] = terms[term, j, i]
            spread, best = n_fields / max(tallies[3] - most_missing, 1.0), 0.0
            _to_alleles(tallies, 4)
            for alleles in range(4):
                frequency = min(tallies[alleles] * (0.25 / n_fields), peak)
                weight = rows[alleles >> 1, j] * columns[alleles & 1, i]
                best = max(best, frequency * (1 - parameter * frequency) * weight)
            out[j, i] = best * spread >= least - MARGIN
