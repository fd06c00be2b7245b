"""Which GPUs this process can see, or why it sees none."""

import contextlib
import ctypes
import os
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

from hpcgen.errors import HpcgenError
from hpcgen.kernels import native

_INSUFFICIENT_DRIVER, _NO_DEVICE = 35, 100  # of cudaError_t


class GpuError(HpcgenError):
    """A GPU is absent or does not work."""


class NoGpuVisible(GpuError):
    """CUDA works, but shows this process no GPU."""


@dataclass(frozen=True)
class Gpu:
    number: int  # among those that this process sees
    identity: tuple  # the same in every process of the node that sees it
    name: str


def may_have_gpu() -> bool:
    """False if the machine has no NVIDIA driver, which is known without importing CuPy."""
    try:
        return "cupy" in sys.modules or bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


def visible_gpus() -> list[Gpu]:
    """At least one, or a GpuError."""
    _place_cupys_cache()
    try:
        with warnings.catch_warnings(action="ignore"):  # about what our own message says better
            import cupy
    except Exception as error:
        is_absent = isinstance(error, ImportError) and error.name == "cupy"
        state = "is not installed" if is_absent else f"fails to load ({brief(error)})"
        raise GpuError(
            f"CuPy {state}. Install hpcgen with its `cuda12` or `cuda13` extra, to suit the CUDA "
            "version that nvidia-smi shows."
        ) from error
    runtime = cupy.cuda.runtime
    try:
        found = [runtime.getDeviceProperties(i) for i in range(runtime.getDeviceCount())]
    except runtime.CUDARuntimeError as error:
        if error.status == _INSUFFICIENT_DRIVER:
            raise GpuError(_driver_problem(runtime.driverGetVersion())) from error
        if error.status != _NO_DEVICE:
            raise GpuError(f"CUDA cannot start ({brief(error)}). Check nvidia-smi.") from error
        found = []
    shown = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not found:
        hidden = "" if shown is None else f" (CUDA_VISIBLE_DEVICES is {shown!r})"
        raise NoGpuVisible(f"No GPU is visible{hidden}. Ask the scheduler for one.")
    partition = shown if "MIG" in (shown or "") else None  # partitions share their card's address
    return [
        Gpu(i, (p["pciDomainID"], p["pciBusID"], p["pciDeviceID"], partition), p["name"].decode())
        for i, p in enumerate(found)
    ]


def brief(error: BaseException) -> str:
    """Another library's message, on one line."""
    text = " ".join(word for word in str(error).split() if word.strip("=")) or repr(error)
    return text if len(text) <= 300 else text[:297] + "..."


def _place_cupys_cache() -> None:
    """Beside ours, since importing CuPy fails if it cannot make its folder."""
    folder = native.cache_folder() / "cupy"
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK) and "CUPY_CACHE_DIR" not in os.environ:
        os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
        folder = Path("/")  # exists, and is not written to
    os.environ.setdefault("CUPY_CACHE_DIR", str(folder))


def _driver_problem(version: int) -> str:
    if not version:
        return "There is no NVIDIA driver on this machine. Run on a node that has a GPU."
    return (
        f"The NVIDIA driver supports CUDA {version // 1000}.{version % 1000 // 10}, which is too "
        "old for this CuPy. Update the driver, or with CUDA 12 install the `cuda12` extra."
    )
