"""All five methods on three hosts, each with its own network, processes and /tmp."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from hpcgen.kernels import native
from tests.cluster import methods
from tests.support import ROOT, exhaustive

pytestmark = pytest.mark.slow

WITH_HOSTS = Path(__file__).with_name("with-hosts.sh")


def on_three_hosts(*words, env=None):
    """The hosts hide /tmp but for the current folder, so that is the one with this Python."""
    line = ["bash", WITH_HOSTS, "3", *words]
    options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL, "timeout": 400}
    return subprocess.run(line, cwd=ROOT, env=os.environ | (env or {}), **options)


@pytest.fixture(scope="module")
def inputs():
    if (done := on_three_hosts("on", "h3", "true")).returncode:
        reason = done.stderr.strip().rpartition("\n")[2]
        pytest.skip(f"the hosts need root, iproute2 and network namespaces: {reason}")
    (ROOT / "build").mkdir(exist_ok=True)
    methods.simulate(folder := Path(tempfile.mkdtemp(dir=ROOT / "build")))
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("trial", "method"),
    [
        *(exhaustive("undisturbed", method) for method in methods.COMMANDS),
        *(("killed_host", method) for method in methods.COMMANDS),
        ("cut_link", "epistasis"),
        pytest.param("stale_disk", "kinship", marks=pytest.mark.mpi),
    ],
)
def test_three_hosts_give_the_bytes_of_one_rank(inputs, trial, method):
    if not (inputs / method).exists():
        methods.undisturbed(inputs, method)
    (folder := inputs / f"{trial}-{method}").mkdir()
    program = sys.executable, "-m", "tests.cluster.hosts", trial, method
    env = {"PYTHONPATH": str(ROOT), "SEED_CACHE": str(native.cache_folder())}
    done = on_three_hosts("env", "-C", folder, *program, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    assert methods.outputs(folder) == methods.outputs(inputs / method) != {}
