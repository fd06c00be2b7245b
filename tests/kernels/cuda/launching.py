"""Every test of the CUDA path runs twice: through the double, and on a real GPU if there is one."""

import functools
import shutil
import subprocess
import sys

import pytest

needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="the double needs g++")

KINDS = [pytest.param("double", marks=needs_compiler), pytest.param("real", marks=pytest.mark.gpu)]

_EAGER = """
from hpcgen.run import auto_device, devices
devices.SHORTEST_SECONDS = 0
auto_device.race = lambda budget, *_: budget
"""


@functools.cache
def why_no_real_gpu():
    """Return the reason why a new process sees no GPU, or 0 if it sees one."""
    probe = "from hpcgen.kernels.cuda.gpus import visible_gpus; visible_gpus()"
    done = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True)
    return done.returncode and done.stderr.splitlines()[-1].partition("GpuError: ")[2]


def on_gpu(kind="double", then="", memory=None, is_choosy=False, **machine):
    """Return options for support.run that start the real command on that kind of GPU.

    `then` is Python that runs just before the command. memory limits the GPU's bytes, and the other
    keywords set up the double's Machine. Unless is_choosy, --device auto always takes the GPU.
    """
    lines = ["from hpcgen.cli.main import main", "" if is_choosy else _EAGER, then, "main()"]
    if kind == "real":
        env = {"CUPY_GPU_MEMORY_LIMIT": str(memory)} if memory else {}
        return {"default_device": True, "program": ("-c", "\n".join(lines)), "env": env}
    if memory:
        machine["memory"] = memory
    lines.insert(0, f"from tests.kernels.cuda import double; double.install(**{machine})")
    return {"default_device": True, "program": ("-c", "\n".join(lines))}
