"""Exact tests of a few pairs under an iterative fit, which solve for each of their terms."""

import numpy as np

from hpcgen.methods.cohorts import solver
from hpcgen.methods.cohorts.markers import NONE
from hpcgen.methods.cohorts.model import COARSER, CellModel
from hpcgen.methods.epistasis.adjusted import sample_codings
from hpcgen.methods.lmm.least_squares import Factors

MOST_PAIRS = 32  # since each costs several solves


def pair_terms(copies: np.ndarray, covariates: np.ndarray, n_terms: int) -> np.ndarray:
    """Return as rows some further covariates, then a pair's main effects, and then its products."""
    codings = sample_codings(copies, n_terms)
    main_effects = [coding[end] for end in range(2) for coding in codings]
    products = [a[0] * b[1] for a in codings for b in codings]
    return np.vstack([covariates, *main_effects, *products], dtype=np.float32)


def scores(
    equations: solver.Equations, model: CellModel, name: str, pairs: list[np.ndarray], n_terms: int
) -> np.ndarray:
    """Return the nominal -log10 P of each pair, without and with its further covariates.

    Each of `pairs` is what pair_terms() returns, and the result is (pairs, 2). The solves are saved
    in the journal under `name`.
    """
    rows = np.vstack(pairs)
    solutions = equations.solve(name, rows, np.full(len(rows), NONE), solver.FOR_VECTORS)
    edges = np.cumsum([len(terms) for terms in pairs])[:-1]
    n_own = n_terms + (2 if n_terms == 1 else 4)
    return np.array(
        [
            [_score(model, terms[first:], solved[first:], n_terms) for first in (-n_own, 0)]
            for terms, solved in zip(pairs, np.split(solutions, edges), strict=True)
        ]
    )


def _score(model: CellModel, rows: np.ndarray, solutions: np.ndarray, n_terms: int) -> float:
    terms = rows.astype(float)
    products = terms @ solutions.T
    gram = np.zeros((len(terms) + 1, len(terms) + 1))
    gram[:-1, :-1] = (products + products.T) / 2
    gram[:-1, -1] = terms @ model.adjusted_trait
    gram[-1, -1] = model.total
    lengths = np.append(COARSER * model.inverse.constant * np.vecdot(terms, terms), model.total)
    tests = Factors.of(gram[None], lengths[None]).f_test(n_terms, model.n_free)
    return float(np.nan_to_num(tests.score[0]))
