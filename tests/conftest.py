"""The fixtures and Hypothesis settings that all tests share."""

from collections import Counter

import pytest
from hypothesis import HealthCheck, settings

from tests.kernels.cuda.launching import KINDS, why_no_real_gpu
from tests.support import random_study, run, write_fileset

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Leave to `make test-long` all but every nth case of a test that is marked one_in(n)."""
    n_seen = Counter()
    for item in items:
        if mark := item.get_closest_marker("one_in"):
            if n_seen[item.function] % mark.args[0]:
                item.add_marker(pytest.mark.slow)
            n_seen[item.function] += 1


@pytest.fixture
def small(tmp_path):
    """A fileset of 12 variants and 101 samples, in the test's own folder."""
    return write_fileset(tmp_path / "study", *random_study(12, 101, seed=1, missing=0.02))


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """Several blocks of variants: rare, duplicated, constant, flipped and incomplete ones."""
    copies, status = random_study(1300, 403, seed=2, missing=0.0, maf=(0.005, 0.5))
    copies[600:] = random_study(700, 403, seed=3, missing=0.03, maf=(0.005, 0.5))[0]
    copies[20:30] = copies[700:710] = copies[1200:1210] = copies[10:20]
    copies[40] = copies[41]
    copies[40, :3] = 1
    copies[50], copies[51] = 0, -1
    status[:7] = -9
    return write_fileset(tmp_path_factory.mktemp("awkward") / "study", copies, status)


@pytest.fixture(scope="session")
def awkward_result(awkward):
    """The prefix of a plain run on it, with --p-max 0.01."""
    out = awkward.with_name("plain")
    run("epistasis", "--bfile", awkward, "--p-max", 0.01, "--threads", 1, "--out", out)
    return out


@pytest.fixture(params=KINDS)
def gpu_kind(request):
    if request.param == "real" and (reason := why_no_real_gpu()):
        (pytest.fail if request.config.option.markexpr == "gpu" else pytest.skip)(reason)
    return request.param
