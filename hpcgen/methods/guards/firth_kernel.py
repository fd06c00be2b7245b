"""Firth's test of a table of counts, in float64. firth.py has the method and its plain form.

A table is (2, cells): the numbers of controls and of cases. is_free (terms,) says which terms the
occupied cells can estimate, and the others keep a coefficient of 0.
"""

import math
from typing import Any

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.methods.guards.designs import Design
from hpcgen.methods.guards.firth import (
    HIGHER,
    LONGEST_STEP,
    LOOSE,
    MOST_STEPS,
    POLISHED,
    ROUGH,
    ROUGH_FACTOR,
    ROUGH_MARGIN,
    ROUNDING,
    SHIFTS,
)

_DEPENDENT = 1e-7  # the pivots of the occupied cells' unweighted products are 0, or far above this
_BOUND_TRIES = 3  # each at a better fit of the null model than the last
_BOUND_SHARE = 0.999  # of the cutoff, which allows for rounding


def _make_kernel(design: Design) -> Any:
    """Return the kernel for a design, with its sizes fixed at compile time."""
    x = design.x
    n_cells, n_terms = x.shape
    n_null = n_terms - design.n_tested
    new_cells = stack_array(np.float64, n_cells)
    new_vector = stack_array(np.float64, n_terms)
    new_matrix = stack_array(np.float64, n_terms, n_terms)
    new_flags = stack_array(np.bool_, n_terms)
    new_rows = stack_array(np.float64, n_terms, n_cells)
    is_unscreened = design is Design.TRIPLE  # so that most of its tables are far below the cutoff
    x_by_term = np.ascontiguousarray(x.T)

    # Many of the products of two terms are the same, so only the distinct ones are summed.
    all_products = (x[:, :, None] * x[:, None]).reshape(n_cells, -1)
    distinct, places = np.unique(all_products, axis=1, return_inverse=True)
    products_by_cell = np.ascontiguousarray(distinct)
    place_of_product = places.reshape(n_terms, n_terms)
    n_products = distinct.shape[1]
    new_products = stack_array(np.float64, n_products)

    @jit
    def fill_information(weights: np.ndarray, matrix: np.ndarray) -> None:
        """Fill a matrix with X'WX."""
        sums = new_products()
        for place in range(n_products):
            sums[place] = 0.0
        for cell in range(n_cells):
            for place in range(n_products):
                sums[place] += weights[cell] * products_by_cell[cell, place]
        for i in range(n_terms):
            for j in range(n_terms):
                matrix[i, j] = sums[place_of_product[i, j]]

    @jit
    def factorise(weights: np.ndarray, is_free: np.ndarray, factors: np.ndarray) -> float:
        """Factor X'WX as L D L', and return its determinant. A term that is not free is left out.

        factors gets L below its diagonal and 1 / D on it, with 0 for a term that is left out.
        """
        fill_information(weights, factors)
        determinant = 1.0
        for k in range(n_terms):
            inverse = 1 / factors[k, k] if is_free[k] else 0.0
            determinant *= factors[k, k] if is_free[k] else 1.0
            factors[k, k] = inverse
            for i in range(n_terms - 1, k, -1):
                ratio = factors[i, k] * inverse
                for j in range(k + 1, i + 1):
                    factors[i, j] -= ratio * factors[j, k]
                factors[i, k] = ratio
        return determinant

    @jit
    def find_free_terms(table: np.ndarray, is_free: np.ndarray) -> None:
        """Fill is_free, by elimination on the unweighted products of the occupied cells."""
        is_occupied = new_cells()
        for cell in range(n_cells):
            is_occupied[cell] = table[0, cell] + table[1, cell] > 0
        products = new_matrix()
        fill_information(is_occupied, products)
        for k in range(n_terms):
            is_free[k] = products[k, k] > _DEPENDENT
            inverse = 1 / products[k, k] if is_free[k] else 0.0
            for i in range(k + 1, n_terms):
                for j in range(k + 1, n_terms):
                    products[i, j] -= products[i, k] * products[k, j] * inverse

    @jit
    def forward(factors: np.ndarray, vector: np.ndarray, n_leading: int) -> float:
        """Replace a vector v by L^-1 v. Return v' M^-1 v in the leading block M of the matrix."""
        square = 0.0
        for i in range(n_terms):
            for j in range(i):
                vector[i] -= factors[i, j] * vector[j]
            square += vector[i] * vector[i] * factors[i, i] if i < n_leading else 0.0
        return square

    @jit
    def backward(factors: np.ndarray, vector: np.ndarray, n_leading: int) -> None:
        """Turn what forward() left of v into M^-1 v, followed by zeros."""
        for i in range(n_terms - 1, -1, -1):
            vector[i] *= factors[i, i] if i < n_leading else 0.0
            for j in range(i + 1, n_terms):
                vector[i] -= factors[j, i] * vector[j]

    @jit
    def find_variances(factors: np.ndarray, variances: np.ndarray) -> None:
        """Fill in what forward() would return for each cell's terms, for all cells side by side."""
        rows = new_rows()
        for cell in range(n_cells):
            variances[cell] = 0.0
        for i in range(n_terms):
            for cell in range(n_cells):
                rows[i, cell] = x_by_term[i, cell]
            for j in range(i):
                for cell in range(n_cells):
                    rows[i, cell] -= factors[i, j] * rows[j, cell]
            for cell in range(n_cells):
                variances[cell] += rows[i, cell] * rows[i, cell] * factors[i, i]

    @jit
    def combine(coefficients: np.ndarray, sums: np.ndarray) -> None:
        """Fill in each cell's sum of its terms times some coefficients."""
        for cell in range(n_cells):
            sums[cell] = 0.0
        for i in range(n_terms):
            for cell in range(n_cells):
                sums[cell] += coefficients[i] * x_by_term[i, cell]

    @jit
    def weigh(
        table: np.ndarray, beta: np.ndarray, chances: np.ndarray, weights: np.ndarray
    ) -> float:
        """Return the log likelihood at beta. Fill in each cell's chance of a case, and weight."""
        all_log_odds = new_cells()
        combine(beta, all_log_odds)
        likelihood = 0.0
        for cell in range(n_cells):
            size = table[0, cell] + table[1, cell]
            chances[cell] = weights[cell] = 0.0
            if size:
                log_odds = all_log_odds[cell]
                small = math.exp(-abs(log_odds))  # the smaller of the odds and their inverse
                likelier = 1 / (1 + small)
                chances[cell] = likelier if log_odds > 0 else small * likelier
                weights[cell] = size * small * likelier * likelier
                n_unlikely = table[0, cell] if log_odds > 0 else table[1, cell]
                likelihood += size * math.log(likelier) - n_unlikely * abs(log_odds)
        return likelihood

    @jit
    def evaluate(
        table: np.ndarray,
        is_free: np.ndarray,
        beta: np.ndarray,
        gradient: np.ndarray,
        curvatures: np.ndarray,
    ) -> tuple[float, float, float]:
        """Return the fields value, se and loosest of firth._Point, at beta.

        Also fill the gradient (terms,), and each cell's weight in the curvature (cells,).
        """
        chances = new_cells()
        weights = new_cells()
        likelihood = weigh(table, beta, chances, weights)
        factors = new_matrix()
        determinant = factorise(weights, is_free, factors)
        variances = new_cells()
        find_variances(factors, variances)
        loosest = 0.0
        for i in range(n_terms):
            gradient[i] = 0.0
        for cell in range(n_cells):
            size = table[0, cell] + table[1, cell]
            curvatures[cell] = 0.0
            if size:
                loosest = max(loosest, variances[cell])
                leverage = weights[cell] * variances[cell]
                residual = table[1, cell] + leverage / 2 - (size + leverage) * chances[cell]
                curvatures[cell] = weights[cell] * (1 + leverage / size)
                for i in range(n_terms):
                    gradient[i] += residual * x[cell, i]
        se = math.sqrt(factors[n_terms - 1, n_terms - 1])
        return likelihood + math.log(determinant) / 2, se, loosest

    @jit
    def solve(
        curvatures: np.ndarray, is_free: np.ndarray, n_moving: int, step: np.ndarray
    ) -> float:
        """Turn a gradient into the step of the first n_moving terms. Return what it promises."""
        factors = new_matrix()
        factorise(curvatures, is_free, factors)
        promise = forward(factors, step, n_moving)
        backward(factors, step, n_moving)

        moves = new_cells()
        combine(step, moves)
        longest = LONGEST_STEP
        for cell in range(n_cells):
            longest = max(longest, abs(moves[cell]) if curvatures[cell] else 0.0)
        for i in range(n_terms):
            step[i] *= LONGEST_STEP / longest
        return promise

    @jit
    def climb(
        table: np.ndarray, is_free: np.ndarray, beta: np.ndarray, n_moving: int, tolerance: float
    ) -> tuple[float, float, float]:
        """Move the first n_moving terms of beta to a maximum. Return what evaluate() gave there."""
        trial = new_vector()
        gradient = new_vector()
        step = new_vector()
        curvatures = new_cells()
        for i in range(n_terms):
            step[i] = 0.0
        best = -math.inf, math.nan, math.nan
        for _ in range(MOST_STEPS):
            for i in range(n_terms):
                trial[i] = beta[i] + step[i]
            point = evaluate(table, is_free, trial, gradient, curvatures)
            if point[0] >= best[0] - ROUNDING * abs(best[0]):
                best = point
                for i in range(n_terms):
                    beta[i] = trial[i]
                    step[i] = gradient[i]
                if not solve(curvatures, is_free, n_moving, step) >= tolerance:
                    break
            else:
                for i in range(n_terms):
                    step[i] /= 2
        return best

    @jit
    def loosest_direction(
        table: np.ndarray, is_free: np.ndarray, beta: np.ndarray, direction: np.ndarray
    ) -> float:
        """Find the cell whose log odds have the largest variance under the null model.

        Fill direction with the cheapest change of the coefficients that raises those log odds by 1,
        and return that variance.
        """
        weights = new_cells()
        factors = new_matrix()
        row = new_vector()
        weigh(table, beta, new_cells(), weights)
        factorise(weights, is_free, factors)
        loosest = 0.0
        for cell in range(n_cells):
            for i in range(n_terms):
                row[i] = x[cell, i]
            variance = forward(factors, row, n_null)
            if weights[cell] and variance > loosest:
                loosest = variance
                for i in range(n_terms):
                    direction[i] = row[i] / variance
        backward(factors, direction, n_null)
        return loosest

    @jit
    def highest_null(table: np.ndarray, is_free: np.ndarray, rough: np.ndarray) -> float:
        """Return the null model's highest maximum, given the coefficients of a rough fit."""
        direction = new_vector()
        beta = new_vector()
        is_loose = loosest_direction(table, is_free, rough, direction) > LOOSE
        highest = -math.inf
        for k in range(len(SHIFTS) if is_loose else 1):
            for i in range(n_terms):
                beta[i] = rough[i] + SHIFTS[k] * direction[i]
            value = climb(table, is_free, beta, n_null, POLISHED)[0]
            if value > highest + HIGHER:
                highest = value
        return highest

    @jit
    def bound(table: np.ndarray, is_free: np.ndarray, beta: np.ndarray) -> float:
        """Return a bound on the statistic, or infinity, from a point beta of the null model.

        It is the bound of Firth's screen, which docs/architecture.md derives. beta then takes a
        step towards the null model's maximum.
        """
        chances = new_cells()
        weights = new_cells()
        weigh(table, beta, chances, weights)
        factors = new_matrix()
        factorise(weights, is_free, factors)
        variances = new_cells()
        find_variances(factors, variances)

        loosest = 0.0
        step = new_vector()
        for i in range(n_terms):
            step[i] = 0.0
        for cell in range(n_cells):
            size = table[0, cell] + table[1, cell]
            loosest = max(loosest, variances[cell] if size else 0.0)
            leverage = weights[cell] * variances[cell]
            residual = table[1, cell] + leverage / 2 - (size + leverage) * chances[cell]
            for i in range(n_terms):
                step[i] += residual * x[cell, i]
        forward(factors, step, n_terms)
        null_step = new_vector()
        for i in range(n_terms):
            null_step[i] = step[i]
        backward(factors, step, n_terms)
        backward(factors, null_step, n_null)
        for i in range(n_terms):
            beta[i] += null_step[i]

        moves = new_cells()
        combine(step, moves)
        kept = 1 - loosest / 2  # the least share of its curvature that the penalty leaves a cell
        total = 0.0
        for cell in range(n_cells):
            if table[0, cell] + table[1, cell]:
                reach = max(chances[cell] * moves[cell], (chances[cell] - 1) * moves[cell])
                if not reach < kept:
                    return math.inf
                total += weights[cell] * moves[cell] * moves[cell] * (1 + reach / kept)
        return total / kept

    @jit
    def test(
        table: np.ndarray, is_free: np.ndarray, log_odds: float, cutoff: float
    ) -> tuple[float, float, float]:
        """Return the statistic, the last coefficient and its standard error."""
        null_beta = new_vector()
        beta = new_vector()
        if is_unscreened and cutoff > 0:
            for i in range(n_terms):
                beta[i] = log_odds if i == 0 else 0.0
            for _ in range(_BOUND_TRIES):
                highest = bound(table, is_free, beta)
                if highest < _BOUND_SHARE * cutoff:
                    return highest, math.nan, math.nan

        # Fit the null model roughly, and from there the full one.
        for i in range(n_terms):
            beta[i] = log_odds if i == 0 else 0.0
        null_value = value = se = loosest = 0.0
        for n_moving in (n_null, n_terms):
            null_value = value
            for i in range(n_terms):
                null_beta[i] = beta[i]
            value, se, loosest = climb(table, is_free, beta, n_moving, ROUGH)

        if loosest > LOOSE or ROUGH_FACTOR * 2 * (value - null_value) + ROUGH_MARGIN >= cutoff:
            null_value = highest_null(table, is_free, null_beta)
            value, se, _ = climb(table, is_free, beta, n_terms, POLISHED)
        return max(0.0, 2 * (value - null_value)), beta[n_terms - 1], se

    @jit
    def test_tables(tables: np.ndarray, cutoff: float, results: np.ndarray) -> None:
        """Test tables (n, 2, cells), and fill results (5, n) with the fields of FirthFits."""
        is_free = new_flags()
        for k in range(len(tables)):
            table = tables[k]
            find_free_terms(table, is_free)
            rank = df = controls = cases = 0
            for i in range(n_terms):
                rank += is_free[i]
                df += is_free[i] and i >= n_null
            for cell in range(n_cells):
                controls += table[0, cell]
                cases += table[1, cell]

            fit = 0.0, math.nan, math.nan
            if df and controls and cases:
                fit = test(table, is_free, math.log(cases / controls), cutoff)
            else:
                df = 0
            results[0, k], results[1, k], results[2, k] = fit
            results[3, k] = df
            results[4, k] = min(rank, controls + cases - 1)

    return test_tables


def __getattr__(name: str) -> Any:
    """Build a kernel when the compiler asks this module for it by the name of its Design."""
    if name not in Design.__members__:
        raise AttributeError(name)
    return _make_kernel(Design[name])
