"""Seeded studies of related samples with no interaction, and plain fits to check results by."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import optimize

from tests.support import write_fileset


def families(n_variants, n_families, size, seed, missing=0.0):
    """Full siblings from two diverged populations; and a trait of 60% polygenes, and the deme."""
    random = np.random.default_rng(seed)
    common = random.uniform(0.2, 0.8, (n_variants, 1))
    demes, family = np.arange(n_families) % 2, np.repeat(np.arange(n_families), size)
    frequency = random.beta(common * 9, (1 - common) * 9, (n_variants, 2))[:, demes]
    parents = random.random((2, 2, n_variants, n_families)) < frequency
    picks = random.integers(0, 2, (2, n_variants, len(family)))
    copies = np.where(picks, parents[:, 0][..., family], parents[:, 1][..., family]).sum(axis=0)
    genes = random.normal(size=n_variants) @ copies
    trait = 0.6**0.5 * genes / genes.std() + 0.4**0.5 * random.normal(size=len(family))
    copies[random.random(copies.shape) < missing] = -1
    return copies.astype(np.int8), trait, demes[family]


def write_table(path, **columns):
    table = pd.DataFrame(columns)
    table.insert(0, "IID", [f"s{i}" for i in range(len(table))])
    table.to_csv(path, sep="\t", index=False, na_rep="NA")
    return path


def write_study(folder, copies, trait):
    return write_fileset(folder / "study", copies, [repr(float(value)) for value in trait])


def imputed(values, is_called):
    return np.where(is_called, values, values[is_called].mean())


def centred_kinship(copies):
    rows = np.array([imputed(row, row >= 0) for row in copies])
    rows -= rows.mean(axis=1, keepdims=True)
    return rows.T @ rows / len(rows)


def likelihood(theta, matrices, x, y):
    """The restricted one."""
    covariance = sum(matrix * weight for matrix, weight in zip(matrices, theta, strict=False))
    inverse = np.linalg.inv(covariance := covariance + theta[-1] * np.eye(len(y)))
    inner = x.T @ inverse @ x
    projector = inverse - inverse @ x @ np.linalg.solve(inner, x.T @ inverse)
    terms = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(inner)[1] + y @ projector @ y
    return -((len(y) - x.shape[1]) * np.log(2 * np.pi) + terms) / 2


def best_components(matrices, x, y):
    found = optimize.minimize(
        lambda theta: -likelihood(theta, matrices, x, y),
        np.full(len(matrices) + 1, y.var() / 2),
        bounds=[(0, None)] * len(matrices) + [(1e-6, None)],
        jac="3-point",
        options={"ftol": 1e-14, "gtol": 1e-8},
    )
    return found.x, -found.fun


def last_term(y, columns, covariance=None):
    """Its coefficient, standard error and P, by generalised least squares."""
    fit = sm.GLS(y, np.column_stack(columns), covariance).fit()
    return fit.params[-1], fit.bse[-1], fit.pvalues[-1]


def vanraden(copies):
    frequencies = copies.mean(axis=1, keepdims=True) / 2
    centred = copies - 2 * frequencies
    return centred.T @ centred / (2 * frequencies * (1 - frequencies)).sum()


def henderson(y, x, lines, covariances, residual):
    """Solve the mixed model equations, with an effect of each line for each covariance.

    Return the fixed effects, the random ones, and the error variances of the first of those.
    """
    roots = []
    for covariance in covariances:  # which may be singular, and so is taken by a root
        values, vectors = np.linalg.eigh(covariance)
        roots.append(vectors * np.sqrt(values.clip(0)))
    design = np.hstack([x, *(root[lines] for root in roots)])
    penalty = np.repeat([0, residual], [x.shape[1], design.shape[1] - x.shape[1]])
    inverse = np.linalg.inv(design.T @ design + np.diag(penalty))
    effects = inverse @ design.T @ y
    fixed, *parts = np.split(effects, x.shape[1] + len(roots[0]) * np.arange(len(roots)))
    first = slice(x.shape[1], x.shape[1] + len(roots[0]))
    errors = residual * np.diag(roots[0] @ inverse[first, first] @ roots[0].T)
    return fixed, [root @ part for root, part in zip(roots, parts, strict=True)], errors


def trial(trait, seed, kept=1.0):
    """Plots of each line in three sites, of which a share is kept; and the lines' heights."""
    random = np.random.default_rng(seed)
    plots = pd.DataFrame({"line": np.tile(np.arange(len(trait)), 3)})
    plots["IID"] = plots["line"].map("s{}".format)
    plots["site"] = np.repeat(["north", "south", "west"], len(trait))
    plots["height"] = random.normal(size=len(trait)).round(3)[plots["line"]]
    plots["y"] = trait[plots["line"]] + np.repeat([0, 3, -2], len(trait)) + plots["height"] / 2
    plots["y"] += 1.5 * random.normal(size=len(plots))
    return plots[random.random(len(plots)) < kept].sample(frac=1, random_state=seed)


def trial_design(plots):
    sites = pd.get_dummies(plots["site"], drop_first=True)
    return np.column_stack([np.ones(len(plots)), plots["height"], sites]).astype(float)
