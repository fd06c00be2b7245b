"""How well each method's launches would feed an H100, counted without one: python -m perf.gpu

Each command runs up to its job, whose tasks then go to a card that does nothing. That needs CuPy,
but no GPU. The host's time is therefore ours alone, without that of CuPy and the driver. With a
card, perf.gpu_check measures the real thing.

The studies take 5 GB in perf/work.
"""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import hpcgen
from hpcgen.jobs import BatchJob, TaskContext
from hpcgen.kernels.cuda.device import CudaDevice
from hpcgen.kernels.cuda.gpus import Gpu
from hpcgen.kernels.cuda.stream import CudaStream
from hpcgen.run import devices
from hpcgen.runtime.checkpoint import Checkpoint
from perf.gpu_check import studies
from perf.harness import WORK, report

H100 = Gpu(0, (), "an idle H100", (9, 0), n_multiprocessors=132)
_CYCLES = H100.n_multiprocessors * 1.83e9  # a second, at the clock of NVIDIA's data sheet
# The card's limits, in products a second. A multiprocessor does 16 popcounts in a cycle, and behind
# the carry-save adder each serves 64 bits. Its tensor cores do 8 bits for each of 4,096 bytes.
PLAIN_BITS = _CYCLES * 16 * 64
TENSOR_BITS = _CYCLES * 4096 * 8
FLOATS = _CYCLES * 128
MINIMA = _CYCLES * 64

_SCREEN_STEPS = 600  # instructions; the shortest way through the default screen has a few more
_BATCH_SECONDS = 0.01  # of the card's, at its limit. The pool's batches are longer


class Case(NamedTuple):
    command: str
    options: dict[str, Any]
    n_variants: int
    n_samples: int
    rate: float  # at the card's limit, of tests x samples, or of a kinship's pairs x markers


_CCC = {"metric": "ccc", "threshold": 0.9}
_KMC = {"estimator": "kmc", "kinds": "a,d,aa,ad,da,dd"}
# The studies of pairs, CCC and KMC are as long as their papers'. CCC's is a part of its 28 million.
CASES = {
    "Pairs": Case("epistasis", {}, 130_052, 48_726, TENSOR_BITS / 4),
    "Pairs, few samples": Case("epistasis", {}, 130_052, 3500, 3500 * FLOATS / _SCREEN_STEPS),
    "Triples": Case("epistasis", {"order": 3}, 4096, 16_003, TENSOR_BITS / 18),
    "CCC": Case("similarity", _CCC, 100_000, 44_100, TENSOR_BITS / 3),
    "CCC, long vectors": Case("similarity", _CCC, 10_000, 400_000, TENSOR_BITS / 3),
    "CCC triples": Case(
        "similarity", _CCC | {"way": 3, "no_prune": True}, 3000, 44_100, TENSOR_BITS / 3
    ),
    "PS": Case("similarity", {"metric": "ps", "threshold": 0.9}, 20_000, 10_000, MINIMA),
    "GCTA's kinship": Case("kinship", {}, 809_500, 1390, FLOATS),
    # T takes three popcounts for 32 markers, and each of those is as long as 64 products of bits.
    "KMC's six kinships": Case("kinship", _KMC, 809_500, 1390, PLAIN_BITS / 6),
}


class Figures(NamedTuple):
    n_blocks: int  # half of all blocks of tiles are in launches of at least so many
    upload_ratio: float  # bytes, over those of the input
    host_ratio: float  # the host's time once the input is on the card, over the card's at its limit


class _IdleStream(CudaStream):
    """A stream that counts its work and does none. Its arrays all lie in untouched memory."""

    def __init__(self) -> None:
        self._space = np.empty(2**32, np.uint8)
        self.n_uploaded_bytes = 0
        self.n_blocks: list[int] = []  # of each launch of tiles

    def empty(self, length: int, kind: Any) -> np.ndarray:
        return self._space.view(kind)[:length]

    zeros = empty

    def upload(self, array: np.ndarray, target: Any = None) -> np.ndarray:
        self.n_uploaded_bytes += array.nbytes
        return self.empty(array.size, array.dtype) if target is None else target

    def download(self, array: np.ndarray) -> np.ndarray:
        return np.zeros(array.size, array.dtype)

    def launch(self, kernel: str, grid: tuple[int, int], *arguments: object) -> None:
        if kernel.startswith(("screen_", "multiply_")):
            self.n_blocks.append(grid[0] * grid[1])

    def matmul(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        n_slices, n_rows, n_columns = *left.shape[:2], right.shape[2]
        self.n_blocks.append(n_slices * -(-n_rows // 128) * -(-n_columns // 128))  # as is usual
        return self.empty(n_slices * n_rows * n_columns, left.dtype)

    def wait(self) -> None:
        pass


class _IdleCard(CudaDevice):
    def __init__(self) -> None:
        super().__init__(H100, uses_tensor_cores=True)
        self.only_stream = _IdleStream()

    def _free_bytes(self) -> int:
        return 78 * 2**30

    @contextlib.contextmanager
    def stream(self) -> Iterator[CudaStream]:
        yield self.only_stream


class _Counted(Exception):
    """Ends a command whose job has been counted, and carries the Figures."""


def count(case: Case, folder: Any = WORK) -> Figures:
    """Return the figures of a case, whose study is written to a folder unless it is there."""
    prefix = folder / f"random_{case.n_variants}_{case.n_samples}"
    if case.options.get("metric") == "ps":
        path = prefix.with_suffix(".npy")
        source = {"matrix": path}
        if not path.exists():
            studies.write_abundances(path, case.n_variants, case.n_samples)
    else:
        path = prefix.with_suffix(".bed")
        source = {"bfile": prefix}
        if not path.exists():
            studies.write_fileset(prefix, case.n_variants, case.n_samples, 0)
    card = _IdleCard()
    stream = card.only_stream

    def count_job(_: Checkpoint, job: Any, extent: Any, *others: object) -> None:
        card_seconds = extent.n_units * (1 if case.command == "kinship" else case.n_samples)
        card_seconds /= case.rate
        if isinstance(job, BatchJob):
            run, length = job.run_batch, 1 + int(extent.tasks.stop * _BATCH_SECONDS / card_seconds)
        else:
            run, length = job.run_group, job.plan.n_ranges

        def seconds_for_all() -> float:
            start = time.thread_time()
            for first in extent.tasks[::length]:
                run(extent.tasks[first : first + length], TaskContext())
            return time.thread_time() - start

        stream.n_uploaded_bytes = 0
        stream.n_blocks.clear()
        seconds_for_all()
        upload_ratio = stream.n_uploaded_bytes / path.stat().st_size
        n_blocks = np.sort(stream.n_blocks)
        typical = n_blocks[np.searchsorted(np.cumsum(n_blocks), n_blocks.sum() / 2)]
        raise _Counted(Figures(int(typical), upload_ratio, seconds_for_all() / card_seconds))

    options = source | case.options | {"out": folder / "idle", "restart": True, "quiet": True}
    with (
        mock.patch.object(devices, "may_use_gpu", return_value=True),
        mock.patch.object(devices, "choose", return_value=card),
        mock.patch.object(Checkpoint, "_run", count_job),
    ):
        try:
            getattr(hpcgen, case.command)(**options, device="cpu", memory="16G")
        except _Counted as counted:
            return counted.args[0]
    raise AssertionError("the command ran no job")


def main(names: list[str]) -> None:
    floors = f"floors {2 * H100.n_multiprocessors}, 2 and 0.2"
    for name in names or CASES:
        case = CASES[name]
        n_blocks, upload_ratio, host_ratio = count(case)
        figure = f"{n_blocks:,} blocks, {upload_ratio:.2f} of the input, host {host_ratio:.2f}"
        report(f"{name}, {case.n_variants:,} x {case.n_samples:,}", figure, floors)


if __name__ == "__main__":
    main(sys.argv[1:])
