"""Small tables for hpcgen smurf."""

import numpy as np
import pandas as pd

QUICK = "--parts", 4, "--trees", 5


def table_of(n_rows, seed=0):
    """Four folds, 6% positives whose a, b and c are shifted, and some missing values."""
    random = np.random.default_rng(seed)
    labels, x = random.random(n_rows) < 0.06, random.normal(size=(n_rows, 6)).round(3)
    x[labels, :3] += 1.25
    x[random.random(x.shape) < 0.05] = np.nan
    columns = {"id": [f"v{i}" for i in range(n_rows)], "label": labels * 1}
    columns["fold"] = np.arange(n_rows) % 4
    return pd.DataFrame(columns | dict(zip("abcdef", x.T.round(3), strict=True)))


def write(table, path="table.tsv", **options):
    table.to_csv(path, **{"sep": "\t", "index": False, "na_rep": "NA"} | options)
    return path
