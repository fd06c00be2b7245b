"""The two guards of a measured trait, from each genotype cell's count, sum and sum of squares.

`cells` is (cells, 3), and holds those three. `basis` holds the terms of the regression as rows of
one value for each cell, made orthonormal over the samples. Its first `rank` rows are in use, and
the last `df` of those are tested. A term's effect is its product with the trait.
"""

import math

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.cpu.vector import absolute, doubles, load, maximum, sum_of_floats, to_double
from hpcgen.kernels.packing import MISSING
from hpcgen.methods.lmm.least_squares import NO_RESIDUAL

_DEPENDENT = 1e-12  # a term of which the earlier ones leave less than this fraction is left out
_ALONE = 1e-9  # a sample whose leverage is this near to 1 has no residual to show its variance
_PRIOR_SAMPLES = 10  # by which a genotype's variance is drawn towards that of all samples

_new_basis = stack_array(np.float64, 9, 9)
_new_vector = stack_array(np.float64, 9)
_new_square = stack_array(np.float64, 4, 5)


@jit
def sum_cells(copies: np.ndarray, members: np.ndarray, traits: np.ndarray, out: np.ndarray) -> None:
    """Add to out (tests, traits, cells, 3) the samples that have all of a test's calls.

    members (tests, order) holds indices into copies (variants, samples), and traits is (traits,
    samples).
    """
    for test in range(len(members)):
        for sample in range(copies.shape[1]):
            cell = 0
            is_called = True
            for variant in members[test]:
                cell = 3 * cell + copies[variant, sample]
                is_called &= copies[variant, sample] != MISSING
            if is_called:
                for k in range(len(traits)):
                    value = traits[k, sample]
                    out[test, k, cell, 0] += 1
                    out[test, k, cell, 1] += value
                    out[test, k, cell, 2] += value * value


@jit
def sum_genotypes(
    copies: np.ndarray, members: np.ndarray, traits: np.ndarray, out: np.ndarray
) -> None:
    """Add the same sums as sum_cells, for single variants, with a vector pass for each cell."""
    n_whole = copies.shape[1] - copies.shape[1] % LANES
    for test in range(len(members)):
        calls = copies[members[test, 0]]
        for k in range(len(traits)):
            for cell in range(3):
                count = total = squares = doubles(0)
                for start in range(0, n_whole, LANES):
                    is_in = maximum(1.0 - absolute(to_double(load(calls, (start,))) - cell), 0.0)
                    values = load(traits, (k, start)) * is_in
                    count += is_in
                    total += values
                    squares += values * values
                out[test, k, cell, 0] += sum_of_floats(count)
                out[test, k, cell, 1] += sum_of_floats(total)
                out[test, k, cell, 2] += sum_of_floats(squares)
            for sample in range(n_whole, len(calls)):
                if calls[sample] != MISSING:
                    out[test, k, calls[sample], 0] += 1
                    out[test, k, calls[sample], 1] += traits[k, sample]
                    out[test, k, calls[sample], 2] += traits[k, sample] ** 2


@jit
def _product(cells: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Return the sum over the samples of the product of two terms."""
    total = 0.0
    for cell in range(len(cells)):
        total += cells[cell, 0] * first[cell] * second[cell]
    return total


@jit
def _orthonormalise(
    x: np.ndarray, n_tested: int, cells: np.ndarray, basis: np.ndarray
) -> tuple[int, int]:
    """Fill basis from the design matrix x (cells, terms), and return its rank and df."""
    rank = df = 0
    for term in range(x.shape[1]):
        row = basis[rank]
        for cell in range(len(cells)):
            row[cell] = x[cell, term]
        length = _product(cells, row, row)
        for earlier in range(rank):
            overlap = _product(cells, row, basis[earlier])
            for cell in range(len(cells)):
                row[cell] -= overlap * basis[earlier, cell]
        remaining = _product(cells, row, row)
        if remaining > _DEPENDENT * length:
            scale = 1 / math.sqrt(remaining)
            for cell in range(len(cells)):
                row[cell] *= scale
            rank += 1
            df += term >= x.shape[1] - n_tested
    return rank, df


@jit
def _overlap(basis: np.ndarray, start: int, stop: int, cell: int, other: int) -> float:
    """Return the entry for two cells' samples in the projection on some rows of the basis."""
    total = 0.0
    for k in range(start, stop):
        total += basis[k, cell] * basis[k, other]
    return total


@jit
def _fit(
    cells: np.ndarray, basis: np.ndarray, rank: int, effects: np.ndarray, residuals: np.ndarray
) -> float:
    """Fill in each term's effect and each cell's residual sum of squares. Return the variance."""
    n = squares = 0.0
    for cell in range(len(cells)):
        n += cells[cell, 0]
        squares += cells[cell, 2]
    for k in range(rank):
        effects[k] = 0.0
        for cell in range(len(cells)):
            effects[k] += basis[k, cell] * cells[cell, 1]

    total = 0.0
    for cell in range(len(cells)):
        fitted = 0.0
        for k in range(rank):
            fitted += effects[k] * basis[k, cell]
        residual = cells[cell, 2] - fitted * (2 * cells[cell, 1] - cells[cell, 0] * fitted)
        # An exact fit keeps the least residual that rounding cannot be blamed for.
        residuals[cell] = max(residual, NO_RESIDUAL * squares * cells[cell, 0] / n)
        total += residuals[cell]
    return total / (n - rank)


@jit
def _squared_effects(effects: np.ndarray, rank: int, df: int) -> float:
    """Return the sum of squares that the tested terms explain."""
    total = 0.0
    for k in range(rank - df, rank):
        total += effects[k] * effects[k]
    return total


@jit
def _wald(
    basis: np.ndarray, rank: int, df: int, effects: np.ndarray, variances: np.ndarray
) -> float:
    """Return the Wald statistic of the tested terms, given each cell's sum of variances."""
    # Each row of the system is that of the effects' covariance, and then the effect.
    first = rank - df
    system = _new_square()
    for i in range(df):
        system[i, df] = effects[first + i]
        for j in range(df):
            system[i, j] = 0.0
    for cell in range(len(variances)):
        for i in range(df):
            for j in range(df):
                system[i, j] += variances[cell] * basis[first + i, cell] * basis[first + j, cell]

    statistic = 0.0
    for k in range(df):
        statistic += system[k, df] * system[k, df] / system[k, k]
        for i in range(k + 1, df):
            for j in range(k + 1, df + 1):
                system[i, j] -= system[i, k] * system[k, j] / system[k, k]
    return statistic


@jit
def _rank_statistic(
    cells: np.ndarray,
    genotypes: np.ndarray,
    basis: np.ndarray,
    rank: int,
    df: int,
    lost_variance: float,
) -> float:
    """Return the statistic of the normal scores, allowing for variances that go by genotype.

    The variance that ties have taken from the scores is added back to that of the residuals.
    """
    effects = _new_vector()
    residuals = _new_vector()
    variance = _fit(cells, basis, rank, effects, residuals)

    variances = _new_vector()[: len(cells)]
    for cell in range(len(cells)):
        variances[cell] = cells[cell, 0] * variance

    # Each genotype of each variant multiplies the variance by a factor of its own.
    for variant in range(genotypes.shape[1]):
        for genotype in range(3):
            squares = n_free = float(_PRIOR_SAMPLES)
            for cell in range(len(cells)):
                if genotypes[cell, variant] == genotype:
                    squares += residuals[cell] / variance
                    n_free += cells[cell, 0] * (1 - _overlap(basis, 0, rank, cell, cell))
            for cell in range(len(cells)):
                if genotypes[cell, variant] == genotype:
                    variances[cell] *= squares / n_free
    plain = _squared_effects(effects, rank, df) / variance
    statistic = min(plain, _wald(basis, rank, df, effects, variances))
    return statistic * (variance / (variance + lost_variance))


@jit
def _robust_statistic(
    cells: np.ndarray, basis: np.ndarray, rank: int, df: int
) -> tuple[float, float, float]:
    """Return the usual statistic, the one with HC2 errors, and the latter's degrees of freedom.

    Those are Bell and McCaffrey's (2002), as Tipton (2015) extends them to several terms.
    """
    effects = _new_vector()
    variances = _new_vector()[: len(cells)]
    variance = _fit(cells, basis, rank, effects, variances)
    plain = _squared_effects(effects, rank, df) / variance

    # HC2 divides each squared residual by 1 less its leverage.
    boosts = _new_vector()
    spread = 0.0  # the sum of the variances of the entries of the estimated covariance, over 2
    fewest_df = math.inf  # that any one cell leaves to the terms that rest on it
    for cell in range(len(cells)):
        size = cells[cell, 0]
        leverage = _overlap(basis, 0, rank, cell, cell)
        share = _overlap(basis, rank - df, rank, cell, cell)
        if size and leverage > 1 - _ALONE and share > _ALONE:
            return plain, 0.0, 1.0
        boosts[cell] = 1 / (1 - leverage) if size and leverage <= 1 - _ALONE else 0.0
        variances[cell] *= boosts[cell]
        spread += size * (share * boosts[cell]) ** 2 * (1 - 2 * leverage)
        if boosts[cell] and df > 1:
            fewest_df = min(fewest_df, (1 - leverage) / (size * share * share))
    for cell in range(len(cells)):
        for other in range(len(cells)):
            both = _overlap(basis, 0, rank, cell, other)
            both *= _overlap(basis, rank - df, rank, cell, other)
            spread += cells[cell, 0] * cells[other, 0] * boosts[cell] * boosts[other] * both * both

    # Hotelling's T² with that many degrees of freedom is a multiple of F.
    hotelling_df = min(df * (df + 1) / (2 * spread), fewest_df)
    residual_df = hotelling_df - df + 1
    if residual_df <= 0:
        return plain, 0.0, 1.0
    robust = _wald(basis, rank, df, effects, variances)
    return plain, robust * residual_df / hotelling_df, residual_df


@jit
def test_cells(
    sums: np.ndarray,
    x: np.ndarray,
    genotypes: np.ndarray,
    n_tested: int,
    lost_variance: float,
    results: np.ndarray,
) -> None:
    """Fill results (6, tests) with the fields of measured.CellTests.

    sums (tests, 2, cells, 3) are of the trait and of its normal scores. x, genotypes and n_tested
    are those of a Design. A test that the cells cannot make keeps its zeros.
    """
    basis = _new_basis()
    for test in range(len(sums)):
        cells = sums[test, 0]
        rank, df = _orthonormalise(x, n_tested, cells, basis)
        residual_df = float(-rank)
        for cell in range(len(cells)):
            residual_df += cells[cell, 0]
        if df and residual_df > 0:
            plain, robust, robust_df = _robust_statistic(cells, basis, rank, df)
            results[0, test] = plain
            results[1, test] = _rank_statistic(
                sums[test, 1], genotypes, basis, rank, df, lost_variance
            )
            results[2, test] = robust
            results[3, test] = df
            results[4, test] = residual_df
            results[5, test] = robust_df
