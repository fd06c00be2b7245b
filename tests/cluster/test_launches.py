"""Every method on more ranks than cores or tasks, under either MPI library."""

import os

import pytest

from tests.cluster import methods
from tests.support import run, summary

pytestmark = pytest.mark.mpi


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    methods.simulate(folder := tmp_path_factory.mktemp("launches"), n_variants=600)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("method", methods.COMMANDS)
def test_eight_ranks_give_the_bytes_of_one(inputs, method):
    (folder := inputs / f"{method}8").mkdir()
    run(*methods.arguments(method), ranks=8, cwd=folder)
    assert methods.outputs(folder) == methods.undisturbed(inputs, method) != {}
    facts = summary(folder / "x")
    for rank in range(8):
        parts = [seconds[rank] for seconds in facts["rank_seconds"].values()]
        assert min(parts) >= 0
        assert sum(parts) == pytest.approx(facts["seconds"]["total"], abs=2)


def test_the_library_is_the_one_that_is_meant():
    name = "Open MPI" if os.environ.get("HPCGEN_TEST_MPI") == "openmpi" else "MPICH"
    assert f"MPI library:  {name}" in run("doctor", ranks=2).stdout
