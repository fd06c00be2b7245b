"""The scaling campaigns and the projection of perf/."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from hpcgen.methods.epistasis.plans import Scope
from perf import projection
from perf.costs import SearchCosts
from tests.support import run


@pytest.mark.slow
def test_a_campaign_resumes_and_is_reported(tmp_path):
    def campaign(ranks):
        options = "--ranks", ranks, "--work", 0.003, "--folder", tmp_path
        run("similarity", "weak", *options, program=("-m", "perf.scaling"), default_device=True)
        return (tmp_path / "ranks1.json").stat().st_mtime_ns

    assert campaign("1") == campaign("1,2")
    assert (
        "| similarity | weak | 2 |" in run(tmp_path, program=("-m", "perf.scaling_report")).stdout
    )
    table = pd.read_csv(tmp_path / "scaling.tsv", sep="\t")
    assert table["rank"].tolist() == [0, 0, 1]
    assert table["efficiency"][1] == pytest.approx(table["seconds"][0] / table["seconds"][1])
    assert (tmp_path / "scaling.png").exists()


def test_the_projection_shows_a_master_that_cannot_keep_up():
    free = SearchCosts(*[0] * len(dataclasses.fields(SearchCosts)))
    costs = dataclasses.replace(free, block=64, task=1.0)
    plan = Scope.whole(2, 100 * 64).plan(64)
    assert projection.pool_schedule(plan, np.ones(100), 0, costs)[0] == pytest.approx(50, abs=1.1)
    assert projection.pool_schedule(plan, np.ones(100), 0.2, costs)[0] > 100
