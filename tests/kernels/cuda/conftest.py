"""The fixture that gives a test a CUDA device, on the double or on a real GPU."""

import importlib
import sys

import pytest

from hpcgen.kernels.cuda import gpus
from tests.kernels.cuda import double

# The modules that import CuPy, or another of these.
CUDA_MODULES = "stream device hits tables slices multiplier resident samples packed".split()
NAMES = [
    *(f"hpcgen.kernels.cuda.{name}" for name in CUDA_MODULES),
    "hpcgen.methods.kinship.gpu_job",
]


@pytest.fixture
def new_device(gpu_kind, monkeypatch):
    """Yield a function that makes CudaDevices, on a fresh import of the modules that hold CuPy."""
    if gpu_kind == "double":
        monkeypatch.setitem(sys.modules, "cupy", None)  # so that it is put back afterwards
        monkeypatch.setitem(sys.modules, "cupyx", None)
        double.install()

    def make(uses_tensor_cores=True, **options):
        module = importlib.import_module("hpcgen.kernels.cuda.device")
        gpu = gpus.visible_gpus()[0]
        return module.CudaDevice(gpu, uses_tensor_cores and gpu.has_bit_tensor_cores, **options)

    yield make
    for name in NAMES:
        package, _, attribute = name.rpartition(".")
        if sys.modules.pop(name, None):
            delattr(sys.modules[package], attribute)


@pytest.fixture(params=["tensor cores", "plain"])
def device(new_device, request):
    """A CudaDevice with each of the two tiles."""
    return new_device(request.param == "tensor cores")
