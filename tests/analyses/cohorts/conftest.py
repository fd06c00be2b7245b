"""A study of siblings on twelve chromosomes, in which v250 and v850 interact."""

import numpy as np
import pytest

from tests.relatives import families, write_study, write_table


@pytest.fixture(scope="session")
def siblings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("siblings")
    copies, null, deme = families(1200, 200, 4, seed=7, missing=0.005)
    first, second = (row - row.mean() for row in copies[[250, 850]].clip(0))
    trait = null + 0.6 * first * second
    case = 1 + (trait > np.quantile(trait, 0.7))
    write_table(folder / "traits", NULL=null + deme, CASE=case)
    write_table(folder / "covariates", AGE=np.random.default_rng(0).normal(size=len(null)))
    return write_study(folder, copies, trait)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
