"""Test the kernels and the double against the installed NVRTC and CuPy. This needs no GPU."""

import inspect
import itertools
import re
from operator import attrgetter
from types import SimpleNamespace

import pytest

from hpcgen.kernels.cuda import program
from hpcgen.kernels.screens import Screen
from hpcgen.kernels.vectors import Step
from tests.kernels.cuda import double
from tests.support import exhaustive

cupy = pytest.importorskip("cupy", reason="needs the cuda12 or cuda13 extra")
cupyx = pytest.importorskip("cupyx")

HIGHEST_ORDERS = {Screen.IG: 3} | dict.fromkeys(
    (Screen.LOGISTIC, Screen.FIRTH, Screen.LINEAR, Screen.BOOST), 2
)
OTHER_KERNELS = [
    *"sum_by_variant add_by_sample pack_calls transpose_calls take_plane close_pairs".split(),
    *(f"combine_prefixes<{size}>" for size in (2, 3)),
    *(f"decode_by_{axis}<{real}>" for axis in ("sample", "marker") for real in ("float", "double")),
    "add_slices<int, long long>",
    "add_across_slices<double, double>",
]


def tiled_kernels(kernels):
    """Return every kernel of a Program that makes tiles, and that a command can ask for."""
    found = []
    for screen, order, column_planes in itertools.product(Screen, (2, 3, 4), (2, 3)):
        if order <= HIGHEST_ORDERS.get(screen, 4):
            for row_planes in (2, 3) if order == 2 else [3 ** (order - 1)]:
                found.append(kernels.screen_tables(screen, order, row_planes, column_planes))
    found += map(kernels.multiply_slices, Step)
    for step in Step.SIGNS, Step.MINIMA, Step.DOUBLE_MINIMA:
        found += (
            kernels.multiply_slices(step, has_pivot=True),
            *(kernels.screen_panes(step, way) for way in (2, 3)),
        )
    return [kernel.name for kernel in found]


def compile_for(architecture, kernels):
    """Compile a Program, and return NVRTC's report on each kernel.

    This calls NVRTC directly, since RawModule would ask for a GPU.
    """
    nvrtc = cupy.cuda.nvrtc
    names = tiled_kernels(kernels) + OTHER_KERNELS
    handle = nvrtc.createProgram(kernels.source(), "hpcgen.cu", (), ())
    try:
        for name in names:
            nvrtc.addNameExpression(handle, name)
        added = "-ftz=true", "--device-as-default-execution-space"  # by CuPy
        options = *program.OPTIONS, *added, f"-arch={architecture}", "--ptxas-options=-v"
        try:
            nvrtc.compileProgram(handle, options)
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(handle))
        report = nvrtc.getProgramLog(handle)
        assert "warning" not in report
        return {
            name: report.partition(f"properties for {nvrtc.getLoweredName(handle, name)}\n")[2]
            for name in names
        }
    finally:
        nvrtc.destroyProgram(handle)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "uses_tensor_cores"),
    [exhaustive("sm_75", False), exhaustive("sm_80", True), ("sm_90", True)],
)
def test_every_kernel_compiles_without_spills(architecture, uses_tensor_cores):
    reports = compile_for(architecture, program.Program(uses_tensor_cores))
    spills = {
        name: int(re.findall(r"(\d+) bytes spill stores", report)[0])
        for name, report in reports.items()
    }
    assert {name: n_bytes for name, n_bytes in spills.items() if n_bytes} == {}


def calls_of(stand_in, path):
    """Yield everything public in a part of the double, as its name in CuPy and the thing itself."""
    for name, member in vars(stand_in).items():
        if not name.startswith("_") or name == "__call__":
            if not isinstance(member, SimpleNamespace):
                yield f"{path}.{name}", member
            if isinstance(member, SimpleNamespace | type):
                yield from calls_of(member, f"{path}.{name}")


CALLS = {
    **dict(calls_of(double.cupy, "cupy")),
    **dict(calls_of(double.cupyx, "cupyx")),
    **dict(calls_of(double.ndarray, "cupy.ndarray")),
    **dict(calls_of(double.RawKernel, "cupy.RawKernel")),
    **dict(calls_of(double.MemoryPointer, "cupy.cuda.MemoryPointer")),
    **dict(calls_of(double.MemoryPool, "cupy.cuda.MemoryPool")),
}


def parameters(function):
    """Return the names of a function's parameters, with their defaults as text.

    A compiled function has its signature only in its docstring.
    """
    try:
        text = str(inspect.signature(function))
    except ValueError:
        text = None
    if text is None or "*args" in text:
        text = function.__doc__.splitlines()[0]
    # Drop the type of the result, and any default of (), before looking for the brackets.
    text = re.sub(r"\) ->.*", ")", text.replace("=()", ""))
    items = re.search(r"\((.*)\)", text)
    found = {}
    for item in filter(None, items[1].split(", ")):
        name, _, default = item.partition("=")
        found[name.split(":")[0].split()[-1]] = default.strip()
    return {name: default for name, default in found.items() if name not in ("self", "/")}


@pytest.mark.parametrize("name", CALLS)
def test_the_double_has_cupys_own_signatures(name):
    real = attrgetter(name)(SimpleNamespace(cupy=cupy, cupyx=cupyx))
    ours = CALLS[name]
    if isinstance(ours, property):
        assert inspect.isdatadescriptor(real)
    elif isinstance(ours, type) and issubclass(ours, Exception):
        assert issubclass(real, ours.__base__)
    else:
        expected = parameters(real)
        found = parameters(ours)
        positional = list(found)[: [*found, "*"].index("*")]
        assert list(expected)[: len(positional)] == positional
        assert found.items() <= expected.items()
