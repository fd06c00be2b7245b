"""Test the cache of compiled kernels, and that the processor does not change a result."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest

from hpcgen.kernels.native import Kernel
from tests.support import exhaustive, run, same_bytes

SCRIPT = """
import sys, numpy as np
from hpcgen.kernels import packing
classes = packing.Classes.from_labels(np.array([0, 1, 1, 0]))
assert packing.count_calls(np.array([[0b11_11_10_00]], np.uint8), classes).tolist() == [[2, 1, 1]]
print("compiled" if "numba" in sys.modules else "loaded")
"""


def use_kernel(cache, **env):
    """Call a kernel in a new process, which prints whether it compiled or loaded it."""
    return run(program=("-c", SCRIPT), env={"HPCGEN_CACHE_DIR": str(cache)} | env)


@pytest.mark.slow
def test_one_of_several_processes_compiles_and_a_damaged_file_is_replaced(tmp_path):
    env = os.environ | {"HPCGEN_CACHE_DIR": str(tmp_path)}
    together = [
        subprocess.Popen([sys.executable, "-c", SCRIPT], env=env, stdout=subprocess.PIPE, text=True)
        for _ in range(3)
    ]
    assert sorted(p.communicate()[0].strip() for p in together) == ["compiled", "loaded", "loaded"]

    # A truncated file is compiled again once, and another processor gets a file of its own.
    (stored,) = tmp_path.glob("*.o")
    stored.write_bytes(stored.read_bytes()[:-100])
    assert [use_kernel(tmp_path).stdout.strip() for _ in range(2)] == ["compiled", "loaded"]
    assert use_kernel(tmp_path, NUMBA_CPU_NAME="generic").stdout.strip() == "compiled"


def test_an_unwritable_cache_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    assert "HPCGEN_CACHE_DIR" in use_kernel(tmp_path / "file" / "cache").stderr


def test_strided_arrays_are_refused():
    with pytest.raises(TypeError, match="contiguous"):
        Kernel("hpcgen.kernels.cpu.bed", "count_calls")(np.zeros((4, 4), np.uint8)[:, ::2])


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
@pytest.mark.parametrize(
    "options",
    [
        exhaustive("epistasis --test k2"),
        "epistasis --order 3 --test k2",
        "similarity --metric ccc --way 3 --no-prune",
    ],
)
def test_kernels_for_a_processor_without_avx512_give_the_same(small, options):
    search = *options.split(), "--bfile", small, "--top", 20, "--out"
    run(*search, small.with_name("own"))
    run(*search, small.with_name("old"), env={"NUMBA_CPU_NAME": "nehalem"})
    assert same_bytes(small.with_name("own"), small.with_name("old"))
