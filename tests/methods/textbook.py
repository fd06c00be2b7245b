"""The guards as their papers define them, on the samples, with scipy and statsmodels alone."""

import numpy as np
import statsmodels.api as sm
from scipy import optimize, special, stats


def firth(x, y, n_tested=1):
    """Return the penalised likelihood ratio, and the last coefficient with its standard error.

    x is (samples, terms). The maxima are found with numerical derivatives.
    """
    rows, which = np.unique(x, axis=0, return_inverse=True)
    sizes = np.bincount(which.ravel())
    cases = np.bincount(which.ravel(), y)

    def information(beta):
        p = special.expit(rows @ beta)
        return (rows.T * sizes * p * (1 - p)) @ rows

    def cost(free):
        beta = np.pad(free, (0, x.shape[1] - len(free)))
        likelihood = cases @ (rows @ beta) - sizes @ np.logaddexp(0, rows @ beta)
        return -likelihood - np.linalg.slogdet(information(beta))[1] / 2

    null = optimize.minimize(cost, np.zeros(x.shape[1] - n_tested), jac="3-point", tol=1e-7)
    full = optimize.minimize(cost, np.pad(null.x, (0, n_tested)), jac="3-point", tol=1e-7)
    se = np.sqrt(np.linalg.inv(information(full.x))[-1, -1])
    return 2 * (null.fun - full.fun), full.x[-1], se


def normal_scores(y):
    return stats.norm.ppf((stats.rankdata(y) - 0.5) / len(y))


def rank_p(x, genotypes, scores):
    """Return the P of the last term on some normal scores, with a variance for each genotype."""
    fit = sm.OLS(scores, x).fit()
    leverage = fit.get_influence().hat_matrix_diag
    factors = np.ones(len(scores))
    for copies in genotypes:
        for k in range(3):
            has = copies == k
            squares = (fit.resid[has] ** 2).sum() / fit.scale
            factors[has] *= (squares + 10) / ((1 - leverage[has]).sum() + 10)
    tested = sm.OLS(x[:, -1], x[:, :-1]).fit().resid
    inflation = max(1, tested**2 @ factors / (tested @ tested))
    return stats.f.sf(fit.tvalues[-1] ** 2 / inflation, 1, fit.df_resid)


def robust_p(x, y):
    """Return the P of the last term with HC2 errors and Bell and McCaffrey's degrees of freedom."""
    residual_maker = np.eye(len(y)) - x @ np.linalg.pinv(x)
    if residual_maker.diagonal().min() < 1e-9:
        return 1.0
    weighted = residual_maker * (np.linalg.pinv(x)[-1] / np.sqrt(residual_maker.diagonal()))
    eigenvalues = np.linalg.eigvalsh(weighted.T @ weighted)
    df = eigenvalues.sum() ** 2 / (eigenvalues**2).sum()
    return stats.f.sf(sm.OLS(y, x).fit(cov_type="HC2").tvalues[-1] ** 2, 1, df)


def pair_design(a, b):
    return np.column_stack([np.ones(len(a)), a, b, a * b]).astype(float)
