"""An iterative fit gives the same bytes on any launch, and after any stop."""

import signal
from pathlib import Path

import pytest

from tests.cluster.running import Job
from tests.support import run, slow

pytestmark = pytest.mark.mpi

LINES = {
    "lmm": "lmm --loco --solver iterative --pcs 2",
    "epistasis": "epistasis --mixed --solver iterative --chr 3,9",
    "pca": "pca --components 20",
}

# The root saves at every step, and lingers in its eighth product.
LINGER = """
from hpcgen.runtime import journal, parts
from hpcgen.methods.cohorts.kinship import Kinship
parts.FIRST_CHECKPOINT_SECONDS = journal._WORK_PER_SAVE = {interval}
times, products = Kinship.times, []
def counted(*arguments):
    products.append(None)
    if len(products) == 8:
        open("job.reached0", "w").close()
        time.sleep(1.5)
    return times(*arguments)
Kinship.times = counted
"""


def outputs(prefix):
    paths = (
        Path(prefix + ending) for ending in (".tsv", ".clumps.tsv", ".variance.tsv", ".eigenvec")
    )
    return [path.read_bytes() for path in paths if path.exists()]


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("epistasis", signal.SIGKILL),
        ("lmm", signal.SIGTERM),
        slow("pca", signal.SIGKILL),
        slow("lmm", signal.SIGKILL),
        slow("epistasis", signal.SIGINT),
    ],
)
@pytest.mark.slow
def test_a_fit_that_is_ended_on_two_ranks_is_finished_on_three(siblings, name, number):
    line = f"{LINES[name]} --bfile {siblings} --device cpu"
    run(*line.split(), "--threads", 2, "--out", "whole")

    patch = LINGER.format(interval=0 if number == signal.SIGKILL else 1000)
    with Job(f"{line} --out x", patch, ranks=2) as job:
        job.until_slowed()
        job.signal(number, rank=1)
        status = job.status()
    if number != signal.SIGKILL:
        assert status == 75
        assert "with part of the" in job.messages
    resumed = run(*line.split(), "--out", "x", ranks=3)

    assert "which has part of the" in resumed.stdout
    assert outputs("x") == outputs("whole") != []
    assert not Path("x.parts").exists()
