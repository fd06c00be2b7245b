"""The Gram matrices of the score test of pairs, whose weights are the same for every pair.

So most products are summed only once, for all the pairs or for each variant. They are summed over
all samples, and each pair then takes out those that lack one of its calls.
"""

import numpy as np

from hpcgen.kernels.packing import MISSING
from hpcgen.methods.lmm.sample_fits import PairTerms

# The terms of so many samples and pairs are held at once, in the cache.
_SPAN = 512
_AT_ONCE = 32


def grams(shared: np.ndarray, scales: np.ndarray, terms: PairTerms) -> np.ndarray:
    """Return each pair's Gram matrix of the covariates, its three terms and the response.

    shared (samples, columns) has the covariates and then the response. They are already multiplied
    by `scales`, which are the roots of the samples' weights.
    """
    sums = _over_all_samples(shared, scales, terms)
    is_missing = terms.copies == MISSING
    for gram, pair in zip(sums, terms.pairs, strict=True):
        left_out = np.flatnonzero(is_missing[pair[0]] | is_missing[pair[1]])
        first, second = (terms.copies[end].take(left_out) - terms.means[end] for end in pair)
        columns = np.empty((len(gram), len(left_out)))
        columns[:-3] = shared.take(left_out, axis=0).T
        columns[-3:] = first, second, first * second
        columns[-3:] *= scales.take(left_out)
        gram -= columns @ columns.T

    response = shared.shape[1] - 1
    order = np.r_[:response, response + 1 : response + 4, response]
    return np.ascontiguousarray(sums[:, order][:, :, order])


def _over_all_samples(shared: np.ndarray, scales: np.ndarray, terms: PairTerms) -> np.ndarray:
    """Return the Gram matrices with each pair's terms last. A missing call counts as its code."""
    firsts, seconds = terms.pairs.T
    n_shared = shared.shape[1]
    sums = np.zeros((len(firsts), n_shared + 3, n_shared + 3))
    main_by_shared = np.zeros((len(terms.copies), n_shared))
    main_squares = np.zeros(len(terms.copies))
    for start in range(0, len(scales), _SPAN):
        span = slice(start, start + _SPAN)
        centred = terms.copies[:, span] - terms.means
        main_effects = centred * scales[span]
        main_by_shared += main_effects @ shared[span]
        main_squares += np.vecdot(main_effects, main_effects)
        for top in range(0, len(firsts), _AT_ONCE):
            batch = slice(top, top + _AT_ONCE)
            first, second = main_effects[firsts[batch]], main_effects[seconds[batch]]
            product = first * centred[seconds[batch]]
            sums[batch, :-3, -1] += product @ shared[span]
            sums[batch, -3, -2] += np.vecdot(first, second)
            for row, column in zip((-3, -2, -1), (first, second, product), strict=True):
                sums[batch, row, -1] += np.vecdot(column, product)

    sums[:, :-3, :-3] = shared.T @ shared
    for column, variants in (-3, firsts), (-2, seconds):
        sums[:, :-3, column] = main_by_shared[variants]
        sums[:, column, column] = main_squares[variants]
    return np.triu(sums) + np.triu(sums, 1).mT
