"""The kernels of sample_fits.py, in float64 with a sample in each lane.

Each takes a BLOCK of samples at a time. It writes their columns into scratch space, followed by the
response, and scales them by the roots of the samples' weights. Their plain products are then the
weighted ones.
"""

import math

import numpy as np

from hpcgen.kernels import native
from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.cpu.vector import (
    Lanes,
    absolute,
    doubles,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    to_double,
)
from hpcgen.kernels.packing import MISSING
from hpcgen.methods.lmm.sample_fits import (
    BLOCK,
    SIDE_STEP,
    SPAN,
    WIDEST_LOG_ODDS,
    PairTerms,
    Scratch,
    Sums,
)

_N_SQUARINGS = 7
_SERIES = np.array([1 / math.factorial(k) for k in range(13, -1, -1)])

# The products that are summed in registers at once.
_HEIGHT, _WIDTH = (2, SIDE_STEP) if native.has_feature("avx512f") else (1, 2)

_new_tile = stack_array(np.float64, _HEIGHT, _WIDTH, LANES)
_new_block = stack_array(np.float64, BLOCK)
_new_calls = stack_array(np.int8, BLOCK)
_new_lanes = stack_array(np.float64, LANES)


@jit
def _chances(log_odds: Lanes) -> tuple[Lanes, Lanes]:
    """Return the chances of a case and of a control, to 1e-13 of each."""
    small = minimum(maximum(log_odds, -WIDEST_LOG_ODDS), WIDEST_LOG_ODDS) * 0.5**_N_SQUARINGS
    odds = doubles(_SERIES[0])
    for k in range(1, len(_SERIES)):
        odds = odds * small + _SERIES[k]
    for _ in range(_N_SQUARINGS):
        odds = odds * odds
    control = 1.0 / (1.0 + odds)
    return odds * control, control


@jit
def _copy_block(values: np.ndarray, start: int, padding: int, out: np.ndarray) -> None:
    """Fill out with the BLOCK values from `start`, and with padding beyond the last."""
    if start + BLOCK <= len(values):
        for at in range(0, BLOCK, LANES):
            store(out, (at,), load(values, (start + at,)))
    else:
        rest = values[start:]
        for at in range(BLOCK):
            out[at] = padding
        for at in range(len(rest)):
            out[at] = rest[at]


@jit
def _sum_of_lanes(values: Lanes) -> float:
    lanes = _new_lanes()
    store(lanes, (0,), values)
    total = 0.0
    for lane in range(LANES):
        total += lanes[lane]
    return total


@jit
def _fill_columns(
    shared: np.ndarray,
    terms: PairTerms,
    fit: int,
    start: int,
    columns: np.ndarray,
    used: np.ndarray,
) -> Lanes:
    """Fill a fit's columns for a block, and set `used` to 1 for its samples and 0 for the others.

    Return the number of its samples in each lane.
    """
    for k in range(len(shared)):
        _copy_block(shared[k], start, 0, columns[k])
    first, second = terms.pairs[fit, 0], terms.pairs[fit, 1]
    first_calls, second_calls = _new_calls(), _new_calls()
    _copy_block(terms.copies[first], start, MISSING, first_calls)
    _copy_block(terms.copies[second], start, MISSING, second_calls)

    n_codings = terms.means.shape[1]
    out = columns[len(shared) :]
    n_used = doubles(0.0)
    for at in range(0, BLOCK, LANES):
        a, b = to_double(load(first_calls, (at,))), to_double(load(second_calls, (at,)))
        is_used = minimum(MISSING - maximum(a, b), 1.0)
        store(used, (at,), is_used)
        n_used += is_used
        for k in range(n_codings):  # the copies, and then the heterozygosity
            store(out, (k, at), (a * (2.0 - a) if k else a) - terms.means[first, k])
            store(out, (n_codings + k, at), (b * (2.0 - b) if k else b) - terms.means[second, k])
    for i in range(n_codings):
        for j in range(n_codings):
            for at in range(0, BLOCK, LANES):
                product = load(out, (i, at)) * load(out, (n_codings + j, at))
                store(out, ((2 + i) * n_codings + j, at), product)
    return n_used


@jit
def _combination(coefficients: np.ndarray, columns: np.ndarray, at: int) -> Lanes:
    """Return the sum of the first columns times their coefficients, for LANES samples."""
    total = doubles(0.0)
    for k in range(len(coefficients)):
        total += coefficients[k] * load(columns, (k, at))
    return total


@jit
def _weigh(columns: np.ndarray, n_columns: int, at: int, root: Lanes, response: Lanes) -> None:
    """Scale LANES samples' columns by the roots of their weights, and append a scaled response."""
    for k in range(n_columns):
        store(columns, (k, at), load(columns, (k, at)) * root)
    store(columns, (n_columns, at), response)


@jit
def _add_products(scratch: Scratch) -> None:
    """Add the products of the block's columns to the upper triangle of scratch.products."""
    columns, products = scratch
    tile = _new_tile()
    for top in range(0, len(columns), _HEIGHT):
        for left in range(top - top % _WIDTH, len(columns), _WIDTH):
            for i in range(_HEIGHT):
                for j in range(_WIDTH):
                    store(tile, (i, j, 0), load(products, (top + i, left + j, 0)))
            for at in range(0, BLOCK, LANES):
                for i in range(_HEIGHT):
                    for j in range(_WIDTH):
                        product = load(columns, (top + i, at)) * load(columns, (left + j, at))
                        store(tile, (i, j, 0), load(tile, (i, j, 0)) + product)
            for i in range(_HEIGHT):
                for j in range(_WIDTH):
                    store(products, (top + i, left + j, 0), load(tile, (i, j, 0)))


@jit
def _clear_products(products: np.ndarray) -> None:
    for i in range(len(products)):
        for j in range(len(products)):
            store(products, (i, j, 0), doubles(0.0))


@jit
def _add_lanes(products: np.ndarray, gram: np.ndarray) -> None:
    """Add the lanes of each product to the upper triangle of a Gram matrix."""
    for i in range(len(gram)):
        for j in range(i, len(gram)):
            gram[i, j] += _sum_of_lanes(load(products, (i, j, 0)))


@jit
def _weigh_logistic(
    columns: np.ndarray, beta: np.ndarray, start: np.ndarray, is_case: np.ndarray, used: np.ndarray
) -> float:
    """Weigh a block for a Newton step, and return its log likelihood."""
    linear_part = doubles(0.0)
    likelier_chances = doubles(1.0)  # their product, which spares a logarithm for each sample
    for at in range(0, BLOCK, LANES):
        y, is_used = load(is_case, (at,)), load(used, (at,))
        log_odds = load(start, (at,)) + _combination(beta, columns, at)
        case, control = _chances(log_odds)
        root = sqrt(case * control)
        residual = y * control - (1.0 - y) * case
        _weigh(columns, len(beta), at, is_used * root, is_used * residual / root)
        linear_part += is_used * (y * log_odds - maximum(log_odds, 0.0))
        likelier_chances = likelier_chances * maximum(maximum(case, control), 1.0 - is_used)

    chances = _new_lanes()
    store(chances, (0,), likelier_chances)
    product = 1.0
    for lane in range(LANES):
        product *= chances[lane]
    return _sum_of_lanes(linear_part) + math.log(product)


@jit
def sum_grams(
    shared: np.ndarray,
    response: np.ndarray,
    terms: PairTerms,
    log_odds: np.ndarray,
    beta: np.ndarray,
    scratch: Scratch,
    sums: Sums,
) -> None:
    """Add each fit's sums to `sums`. With no log odds to start from, the fits are linear."""
    used, responses, starts = _new_block(), _new_block(), _new_block()
    n_columns = sums.grams.shape[1] - 1
    for span in range(0, len(response), SPAN):
        for fit in range(len(terms.pairs)):
            _clear_products(scratch.products)
            n_used = doubles(0.0)
            for start in range(span, min(span + SPAN, len(response)), BLOCK):
                n_used += _fill_columns(shared, terms, fit, start, scratch.columns, used)
                _copy_block(response, start, 0, responses)
                if len(log_odds):
                    _copy_block(log_odds, start, 0, starts)
                    likelihood = _weigh_logistic(
                        scratch.columns, beta[fit], starts, responses, used
                    )
                    sums.likelihoods[fit] += likelihood
                else:
                    for at in range(0, BLOCK, LANES):
                        root = load(used, (at,))
                        _weigh(scratch.columns, n_columns, at, root, root * load(responses, (at,)))
                _add_products(scratch)
            _add_lanes(scratch.products, sums.grams[fit])
            sums.n_samples[fit] += int(_sum_of_lanes(n_used))


@jit
def largest_moves(
    shared: np.ndarray, terms: PairTerms, steps: np.ndarray, scratch: Scratch, moves: np.ndarray
) -> None:
    """Raise each of moves to the most that its fit's step moves the log odds of a sample."""
    used = _new_block()
    lanes = _new_lanes()
    for span in range(0, shared.shape[1], SPAN):
        for fit in range(len(steps)):
            largest = doubles(moves[fit])
            for start in range(span, min(span + SPAN, shared.shape[1]), BLOCK):
                _fill_columns(shared, terms, fit, start, scratch.columns, used)
                for at in range(0, BLOCK, LANES):
                    move = _combination(steps[fit], scratch.columns, at) * load(used, (at,))
                    largest = maximum(absolute(move), largest)
            store(lanes, (0,), largest)
            for lane in range(LANES):
                moves[fit] = max(moves[fit], lanes[lane])


@jit
def sum_penalised_slopes(
    x: np.ndarray,
    is_case: np.ndarray,
    beta: np.ndarray,
    inverse: np.ndarray,
    scratch: Scratch,
    gram: np.ndarray,
    loosest: np.ndarray,
) -> None:
    """Fill gram with Firth's curvature, and its last column with the gradient.

    loosest (LANES,) gets each lane's largest variance of the fitted log odds.
    """
    columns = scratch.columns
    responses = _new_block()
    _clear_products(scratch.products)
    for start in range(0, len(is_case), BLOCK):
        for k in range(len(x)):
            _copy_block(x[k], start, 0, columns[k])
        _copy_block(is_case, start, 0, responses)
        for at in range(0, BLOCK, LANES):
            looseness = doubles(0.0)
            for k in range(len(x)):
                standardised = _combination(inverse[k, : k + 1], columns, at)
                looseness += standardised * standardised
            store(loosest, (0,), maximum(looseness, load(loosest, (0,))))

            # Half a case and half a control are added for each unit of a sample's leverage.
            y = load(responses, (at,))
            case, control = _chances(_combination(beta, columns, at))
            leverage = case * control * looseness
            root = sqrt(case * control * (1.0 + leverage))
            residual = y * control - (1.0 - y) * case + leverage * (0.5 - case)
            _weigh(columns, len(x), at, root, residual / root)
        _add_products(scratch)
    _add_lanes(scratch.products, gram)
