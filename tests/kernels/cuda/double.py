"""A stand-in for the few CuPy calls that hpcgen makes, which runs the real kernels on the CPU.

It is stricter than a GPU. Work on a stream does not start until something waits for it; new
memory holds rubbish; a kernel's arguments must have exactly the types of its parameters; and
copies must be asynchronous, from or to pinned memory. test_cupy.py holds it to CuPy's signatures.
"""

import ctypes
import functools
import hashlib
import os
import subprocess
import sys
import tempfile
import threading
import weakref
from collections import deque
from pathlib import Path
from types import SimpleNamespace

import numpy as np

HEADER = Path(__file__).with_name("cuda_on_cpu.h")
BUILD = Path(__file__).parents[3] / "build" / "cuda_on_cpu"
COMPILER_OPTIONS = "-std=c++20", "-O2", "-fno-strict-aliasing", "-fcf-protection=none", "-w"
RUBBISH = 0x5A  # the byte that fills new and freed memory
FENCE = 256  # bytes of rubbish on either side of an allocation, to catch stray writes
_running = threading.RLock()  # kernels share static memory


class Machine:
    """The simulated machine, which a test may set up before the first call and inspect later."""

    def __init__(self, n_gpus=1, memory=2**30, driver=13000, capability=(9, 0)):
        self.n_gpus = n_gpus
        self.memory = memory
        self.driver = driver
        self.capability = capability
        self.used = self.peak = self.n_launches = 0
        self.current = _Current()
        self.pinned = weakref.WeakValueDictionary()


class _Current(threading.local):
    """The GPU and the stream that each thread is using."""

    gpu = 0
    stream = None


machine = Machine()


class CUDARuntimeError(RuntimeError):
    """An error of the CUDA runtime, whose status is a cudaError_t."""

    def __init__(self, status):
        super().__init__(f"cudaError {status}")
        self.status = status


class OutOfMemoryError(MemoryError):
    """An allocation does not fit in the Machine's memory."""


def getDeviceCount():
    if machine.driver < 13000 or not machine.n_gpus:
        raise CUDARuntimeError(35 if machine.driver < 13000 else 100)
    return machine.n_gpus


def getDeviceProperties(device):
    """All the GPUs are slices of one card, as with MIG."""
    major, minor = machine.capability
    return {
        "name": b"Stand-in GPU",
        "uuid": bytes([1 + device] * 16),
        **dict.fromkeys(("pciDomainID", "pciBusID", "pciDeviceID"), 0),
        "major": major,
        "minor": minor,
        "multiProcessorCount": 132,
    }


def driverGetVersion():
    return machine.driver


def memGetInfo():
    return machine.memory - machine.used, machine.memory


class MemoryPool:
    """CuPy's pool of memory, which here has no limit."""

    def get_limit(self):
        return 0


def get_default_memory_pool():
    return MemoryPool()


class Device:
    """One of the Machine's GPUs."""

    def __init__(self, device=None):
        assert 0 <= device < machine.n_gpus
        self._number = device

    def use(self):
        machine.current.gpu = self._number


class Stream:
    """A queue of work, none of which runs until an Event waits for it."""

    def __init__(self, null=False, non_blocking=False):
        assert non_blocking and not null, "it would wait for the default stream"
        self._gpu = machine.current.gpu
        self._queue = deque()
        self._n_done = 0

    def __enter__(self):
        machine.current.stream = self

    def __exit__(self, *args):
        machine.current.stream = None

    def _defer(self, work, *arrays):
        """Queue some work. Its arrays and this thread must be on the stream's GPU."""
        assert {machine.current.gpu, *(array._gpu for array in arrays)} == {self._gpu}
        self._queue.append(work)

    def _run_to(self, position):
        """Run queued work until so many pieces have been done since the stream was made."""
        while self._n_done < position:
            self._n_done += 1
            self._queue.popleft()()


class Event:
    """A position in a Stream. Waiting for it runs the work that was queued before it."""

    def __init__(self, block=False, disable_timing=False):
        assert block, "waiting for it would spin a core"
        self._stream = None

    def record(self, stream=None):
        self._stream = stream
        self._position = stream._n_done + len(stream._queue)

    def synchronize(self):
        if self._stream:
            self._stream._run_to(self._position)


class _Allocation:
    """Bytes of GPU memory between two fences.

    They turn to rubbish when their last array goes, whatever work is still queued.
    """

    def __init__(self, size):
        with _running:
            if machine.used + size > machine.memory:
                raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
            machine.used += size
            machine.peak = max(machine.peak, machine.used)
        self.fenced = np.full(size + 2 * FENCE, RUBBISH, np.uint8)
        weakref.finalize(self, self._free, machine, self.fenced)

    @staticmethod
    def _free(owner, fenced):
        with _running:
            owner.used -= len(fenced) - 2 * FENCE
        fenced[:] = RUBBISH


class MemoryPointer:
    """The address of an array on the GPU."""

    def __init__(self, array):
        self._array = array

    def memset_async(self, value, size, stream=None):
        assert size <= self._array.nbytes
        address = self._array._values.ctypes.data
        stream._defer(lambda: ctypes.memset(address, value, size), self._array)


class ndarray:
    """An array on the GPU, whose values the host can reach only by a queued copy."""

    def __init__(self, values, allocation, gpu):
        self._values = values
        self._allocation = allocation
        self._gpu = gpu

    @property
    def nbytes(self):
        return self._values.nbytes

    @property
    def size(self):
        return self._values.size

    @property
    def dtype(self):
        return self._values.dtype

    @property
    def data(self):
        return MemoryPointer(self)

    def __getitem__(self, rows):
        assert isinstance(rows, slice)
        return ndarray(self._values[rows], self._allocation, self._gpu)

    def view(self, dtype=None):
        return ndarray(self._values.view(dtype), self._allocation, self._gpu)

    def reshape(self, *shape):
        assert self._values.flags.c_contiguous
        return ndarray(self._values.reshape(*shape), self._allocation, self._gpu)

    @property
    def T(self):
        return ndarray(self._values.T, self._allocation, self._gpu)

    def set(self, arr, stream=None):
        self._copy(self._values, arr, arr, stream)

    def get(self, stream=None, order="C", out=None, blocking=True):
        assert not blocking, "CuPy's own wait would spin a core"
        self._copy(out, self._values, out, stream)
        return out

    def _copy(self, target, source, host, stream):
        assert (host.shape, host.dtype) == (self._values.shape, self._values.dtype)
        assert host.flags.c_contiguous and self._values.flags.c_contiguous
        assert id(host.base) in machine.pinned, "a copy overlaps kernels only if it is pinned"
        stream._defer(lambda: np.copyto(target, source), self)


def empty(shape, dtype=float):
    allocation = _Allocation(int(np.prod(shape)) * np.dtype(dtype).itemsize)
    values = allocation.fenced[FENCE:-FENCE].view(dtype).reshape(shape)
    return ndarray(values, allocation, machine.current.gpu)


def matmul(x1, x2):
    out = empty((*x1._values.shape[:-1], x2._values.shape[-1]), x1._values.dtype)
    work = functools.partial(np.matmul, x1._values, x2._values, out._values)
    machine.current.stream._defer(work, x1, x2, out)
    return out


def empty_pinned(shape, dtype=float):
    space = np.full(np.prod(shape) * np.dtype(dtype).itemsize, RUBBISH, np.uint8)
    machine.pinned[id(space)] = space
    return space.view(dtype).reshape(shape)


class RawModule:
    """CUDA source compiled by g++, with entries for each kernel's signature and launch."""

    def __init__(self, code=None, *, options=(), name_expressions=None):
        self._names = list(name_expressions)
        entries = (
            f'extern "C" const char* signature{i}() {{ return cuda_on_cpu::signature({name}); }}\n'
            f'extern "C" int launch{i}(const unsigned* shapes, void** arguments) '
            f"{{ return cuda_on_cpu::launch<{name}>(shapes, arguments); }}"
            for i, name in enumerate(self._names)
        )
        self._library = _build("\n".join([HEADER.read_text(), code, *entries]))

    def get_function(self, name):
        i = self._names.index(name)
        signature = self._library[f"signature{i}"]
        signature.restype = ctypes.c_char_p
        return RawKernel(self._library[f"launch{i}"], signature().decode().split())


class RawKernel:
    """A compiled kernel. A call checks the arguments, and queues a launch on the current stream."""

    def __init__(self, launch, signature):
        self._launch = launch
        self._signature = signature

    def __call__(self, grid, block, args):
        assert list(map(_type_name, args)) == self._signature
        assert all(type(n) is int and n > 0 for n in grid) and grid[1] < 2**16
        assert len(grid) == 2 and block == (256, 1)
        arrays = [a for a in args if isinstance(a, ndarray)]
        assert all(a._values.flags.aligned and a._values.flags.c_contiguous for a in arrays)
        fenced = [array._allocation.fenced for array in arrays]
        values = [np.array(a._values.ctypes.data if isinstance(a, ndarray) else a) for a in args]

        def run():
            pointers = np.array([value.ctypes.data for value in values])
            with _running:
                machine.n_launches += 1
                is_whole = self._launch(np.uint32([*grid, *block]).ctypes, pointers.ctypes)
            assert is_whole, "some threads of a block missed a barrier"
            for space in fenced:
                fences = space[:FENCE].tobytes() + space[-FENCE:].tobytes()
                assert fences.count(RUBBISH) == 2 * FENCE, "a write out of bounds"

        machine.current.stream._defer(run, *arrays)


def _type_name(argument):
    """Return the name of an argument's type, as type_name in cuda_on_cpu.h spells it.

    A Python number has no such name: CuPy would pass it as 64 bits, whatever the kernel expects.
    """
    if isinstance(argument, ndarray):
        return "*" + argument._values.dtype.str[1:]
    return argument.dtype.str[1:] if isinstance(argument, np.generic) else repr(argument)


def _build(source):
    """Return the shared library of some C++ source, compiling it unless it was built before."""
    library = BUILD / f"{hashlib.sha256(source.encode()).hexdigest()[:20]}.so"
    if not library.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            flags = [*COMPILER_OPTIONS, "-shared", "-fPIC", "-x", "c++", "-", "-o"]
            text = source.replace("#pragma once", "")
            subprocess.run(["g++", *flags, f"{folder}/a.so"], input=text, text=True, check=True)
            os.replace(f"{folder}/a.so", library)
    return ctypes.CDLL(str(library))


cupyx = SimpleNamespace(empty_pinned=empty_pinned)
cupy = SimpleNamespace(
    RawModule=RawModule,
    empty=empty,
    matmul=matmul,
    get_default_memory_pool=get_default_memory_pool,
    cuda=SimpleNamespace(
        Device=Device,
        Event=Event,
        Stream=Stream,
        memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
        runtime=SimpleNamespace(
            CUDARuntimeError=CUDARuntimeError,
            driverGetVersion=driverGetVersion,
            getDeviceCount=getDeviceCount,
            getDeviceProperties=getDeviceProperties,
            memGetInfo=memGetInfo,
        ),
    ),
)


def install(**settings):
    """Stand in for CuPy in this process, and return the new Machine that has these settings."""
    global machine
    machine = Machine(**settings)
    sys.modules.update(cupy=cupy, cupyx=cupyx)
    return machine
