import importlib
import sys

import pytest

from hpcgen.kernels.cuda import gpus
from tests.kernels.cuda import double


@pytest.fixture
def new_device(gpu_kind, monkeypatch):
    """Makes CudaDevices in this process, on a fresh import of the modules that hold CuPy."""
    names = "hpcgen.kernels.cuda.stream", "hpcgen.kernels.cuda.device"
    names += ("hpcgen.kernels.cuda.multiplier",)
    if gpu_kind == "double":
        monkeypatch.setitem(sys.modules, "cupy", None)  # so that it is put back afterwards
        monkeypatch.setitem(sys.modules, "cupyx", None)
        double.install()

    def make(**options):
        return importlib.import_module(names[1]).CudaDevice(gpus.visible_gpus()[0], **options)

    yield make
    for name in names:
        sys.modules.pop(name, None)
