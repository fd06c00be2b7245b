"""Test the kernels and the double against the installed NVRTC and CuPy. This needs no GPU."""

import inspect
import re
from operator import attrgetter
from types import SimpleNamespace

import pytest

from hpcgen.kernels.cuda import program
from hpcgen.kernels.screens import Screen
from tests.kernels.cuda import double
from tests.support import exhaustive

cupy = pytest.importorskip("cupy", reason="needs the cuda12 or cuda13 extra")
cupyx = pytest.importorskip("cupyx")

REGISTERS_PER_MULTIPROCESSOR = 2**16


def all_kernels():
    """Return the name of every kernel that a command can ask for."""
    names = []
    for screen, (_, sizes) in program.SCREENS.items():
        for n_cells in sizes:
            is_plain = n_cells == 9 and screen is not Screen.LINEAR
            names += program.kernel_names(screen, n_cells, is_plain)
    for step in program.SCREENED_STEPS | program.PLAIN_STEPS:
        names += program.vector_kernel_names(step)
    names += program.PACKED_KERNELS
    return names


def compile_for(architecture):
    """Compile every kernel, and return NVRTC's report and each kernel's name in that report.

    This calls NVRTC directly, since RawModule would ask for a GPU.
    """
    nvrtc = cupy.cuda.nvrtc
    names = all_kernels()
    handle = nvrtc.createProgram(program.source(), "hpcgen.cu", (), ())
    try:
        for name in names:
            nvrtc.addNameExpression(handle, name)
        added = "-ftz=true", "--device-as-default-execution-space"  # by CuPy
        options = *program.OPTIONS, *added, f"-arch={architecture}", "--ptxas-options=-v"
        try:
            nvrtc.compileProgram(handle, options)
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(handle))
        return nvrtc.getProgramLog(handle), [nvrtc.getLoweredName(handle, name) for name in names]
    finally:
        nvrtc.destroyProgram(handle)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["sm_75", exhaustive("sm_80"), "sm_90"])
def test_every_kernel_compiles_without_spills(architecture):
    report, names = compile_for(architecture)
    assert "warning" not in report
    for name in names:
        about = report.partition(f"Function properties for {name}")[2].lstrip()
        stack, spilled = map(
            int, re.findall(r"(\d+) bytes (?:stack frame|spill stores)", about)[:2]
        )
        # Firth's screen spills a few words rather than halve the blocks on a multiprocessor.
        allowed = 64 if "screen_pairsI5FirthLi2ELi2E" in name else 0
        assert spilled <= allowed, name
        # The kernels other than screen_pairs keep their sums in local memory.
        assert stack <= allowed or "screen_pairs" not in name, name
        n_registers = int(re.findall(r"Used (\d+) registers", about)[0])
        assert n_registers * program.SIDE**2 <= REGISTERS_PER_MULTIPROCESSOR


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
