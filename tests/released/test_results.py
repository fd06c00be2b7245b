"""Today's code gives the results of version 0.1.0, and reads the files that it stored.

The recorded results include commands that read each sample in samples/: all of the genotypes, the
matrix, the kinship, the examples and the forests, and the phases of a search and of a ring.
"""

from pathlib import Path

import pytest

from tests.released.record import figure_count
from tests.released.recording import RECORDING, assert_as_recorded, copy_files, run_recorded
from tests.support import run

pytestmark = pytest.mark.usefixtures("recorded_inputs")


@pytest.mark.parametrize("name", RECORDING["results"])
@pytest.mark.one_in(2)
def test_a_command_gives_the_released_result(name):
    run_recorded("results", name)
    assert_as_recorded("results", name)


@pytest.mark.parametrize("name", RECORDING["samples"])
def test_a_format_is_written_as_the_release_wrote_it(name):
    run_recorded("samples", name)
    assert_as_recorded("samples", name)


@pytest.mark.parametrize(("whole", "phase"), [("search", "search1"), ("ring", "ring2")])
def test_a_released_phase_is_gathered_with_a_new_one(whole, phase):
    # Today's phase takes the place of one of the release's two.
    run_recorded("samples", phase)
    for path in list(Path().glob(f"{phase}.*")):
        path.replace(Path("samples", path.name))

    run_recorded("results", whole)
    assert_as_recorded("results", whole)


@pytest.mark.parametrize(("name", "n_figures"), RECORDING["figures"].items())
@pytest.mark.slow
def test_a_released_result_is_reported_with_all_its_figures(name, n_figures):
    copy_files("results", name)
    assert not run("report", name).stderr
    assert figure_count(Path(f"{name}.html")) == n_figures
