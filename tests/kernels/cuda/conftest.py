"""The fixture that gives a test a CUDA device, on the double or on a real GPU."""

import importlib
import sys

import pytest

from hpcgen.kernels.cuda import gpus
from tests.kernels.cuda import double


@pytest.fixture
def new_device(gpu_kind, monkeypatch):
    """Yield a function that makes CudaDevices, on a fresh import of the modules that hold CuPy."""
    names = [
        f"hpcgen.kernels.cuda.{module}" for module in ("stream", "device", "multiplier", "packed")
    ]
    if gpu_kind == "double":
        monkeypatch.setitem(sys.modules, "cupy", None)  # so that it is put back afterwards
        monkeypatch.setitem(sys.modules, "cupyx", None)
        double.install()

    def make(**options):
        module = importlib.import_module("hpcgen.kernels.cuda.device")
        return module.CudaDevice(gpus.visible_gpus()[0], **options)

    yield make
    for name in names:
        sys.modules.pop(name, None)
