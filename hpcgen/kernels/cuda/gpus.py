"""Find the GPUs that this process can see, or explain why it sees none."""

import contextlib
import ctypes
import os
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

from hpcgen.errors import HpcgenError
from hpcgen.kernels import native

# Two values of cudaError_t.
_INSUFFICIENT_DRIVER = 35
_NO_DEVICE = 100


class GpuError(HpcgenError):
    """A GPU is absent or does not work."""


class NoGpuVisible(GpuError):
    """CUDA works, but shows this process no GPU."""


@dataclass(frozen=True)
class Gpu:
    """A GPU that this process can see."""

    number: int  # among those that this process sees
    identity: tuple  # the same in every process of the node that sees it
    name: str
    capability: tuple[int, int]  # NVIDIA's number for its generation
    n_multiprocessors: int

    @property
    def has_bit_tensor_cores(self) -> bool:
        """Whether its tensor cores count common bits. Later cards only imitate that, slowly."""
        return (8, 0) <= self.capability <= (9, 0)


def has_driver() -> bool:
    """Return whether the machine has NVIDIA's driver, which is known without importing CuPy."""
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


def may_have_gpu() -> bool:
    """Return whether it is worth asking CuPy for GPUs, which costs little once it is imported."""
    return "cupy" in sys.modules or has_driver()


def visible_gpus() -> list[Gpu]:
    """Return the GPUs that this process can see, or raise a GpuError that says why it has none."""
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
    gpus = []
    for number, properties in enumerate(found):
        # MIG slices share their card's address, and CuPy may cut a UUID short at a zero byte.
        address = properties["pciDomainID"], properties["pciBusID"], properties["pciDeviceID"]
        identity = properties["uuid"][:16], *address
        capability = properties["major"], properties["minor"]
        name = properties["name"].decode()
        gpus.append(Gpu(number, identity, name, capability, properties["multiProcessorCount"]))
    return gpus


def brief(error: BaseException) -> str:
    """Return another library's message as one line of at most 300 characters."""
    text = " ".join(word for word in str(error).split() if word.strip("=")) or repr(error)
    return text if len(text) <= 300 else text[:297] + "..."


def _place_cupys_cache() -> None:
    """Put CuPy's cache beside ours, or in memory if that folder cannot be written.

    Importing CuPy fails if it cannot make its folder.
    """
    folder = native.cache_folder() / "cupy"
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK) and "CUPY_CACHE_DIR" not in os.environ:
        os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
        folder = Path("/")  # exists, and is not written to
    os.environ.setdefault("CUPY_CACHE_DIR", str(folder))


def _driver_problem(version: int) -> str:
    """Return the message for a driver whose CUDA version is too old, or is 0 if it is absent."""
    if not version:
        return "There is no NVIDIA driver on this machine. Run on a node that has a GPU."
    return (
        f"The NVIDIA driver supports CUDA {version // 1000}.{version % 1000 // 10}, which is too "
        "old for this CuPy. Update the driver, or with CUDA 12 install the `cuda12` extra."
    )
