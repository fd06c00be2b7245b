"""Pairwise logistic epistasis on a GPU, against its popcount limit: python -m perf.gpu

The limit is what the card could count if it did nothing but one popcount for each 32 samples of
each product: 4 products to a class with no missing call, and 9 otherwise.

It first simulates two filesets of 1.6 GB in perf/work, which takes some minutes.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from hpcgen.api import commands
from hpcgen.errors import HpcgenError
from hpcgen.io import plink
from hpcgen.kernels import packing
from hpcgen.kernels.cuda import gpus
from hpcgen.kernels.screens import Screen
from hpcgen.methods.epistasis import chi_square
from hpcgen.run.options import Launch
from hpcgen.runtime.comm import Communicator
from perf.harness import WORK, report, simulated, summary

POPCOUNTS_PER_CYCLE = 16  # of a multiprocessor, from compute capability 7.0 to 9.0
P_MAX = 1e-8
N_STREAMS, N_PRODUCTS = 2, 20


def bits_per_second(gpu: gpus.Gpu) -> float:
    import cupy

    about = cupy.cuda.Device(gpu.number).attributes
    return about["MultiProcessorCount"] * about["ClockRate"] * 1e3 * POPCOUNTS_PER_CYCLE * 32


def resident_pairs_per_second(gpu: gpus.Gpu, bfile: Path, block: int) -> float:
    """The kernel and its launcher, on two blocks that are already on the card."""
    from hpcgen.kernels.cuda.device import CudaDevice

    device, cutoff = CudaDevice(gpu), chi_square.threshold(P_MAX)
    study = plink.read(bfile)
    classes = packing.Classes.from_labels(study.samples.phenotype == "2")
    last = np.arange(len(study.variants))[-block:]
    left, right = (packing.pack(study.calls.read(v), classes) for v in (np.arange(block), last))
    sides = device.rows(left, np.arange(block)), device.columns(right)

    def multiply(_: int) -> None:
        for _batch in device.screen_pairs(*sides, block, Screen.LOGISTIC, lambda: cutoff):
            pass

    with ThreadPoolExecutor(N_STREAMS) as threads:
        for _ in range(2):  # the first round warms the card up
            start = time.perf_counter()
            list(threads.map(multiply, range(N_PRODUCTS)))
    return N_PRODUCTS * block**2 / (time.perf_counter() - start)


def search_pairs_per_second(bfile: Path) -> float:
    """A whole search, from opening the input to writing the result."""
    launch = Launch(Communicator(), "hpcgen epistasis", time.monotonic())
    keywords = {"bfile": bfile, "p_max": P_MAX, "device": "cuda", "out": WORK / "gpu"}
    commands.epistasis(launch, keywords | {"quiet": True, "restart": True})
    return summary("gpu")["n_tests"] / summary("gpu")["seconds"]["total"]


def main(n_variants: int = 400_000, block: int = 4096, n_samples: int = 16_003) -> None:
    gpu = gpus.visible_gpus()[0]
    limit = bits_per_second(gpu)
    report(gpu.name, f"limit: {limit:.2e} bits/s")
    for missing, n_products in (0.0, 4), (0.01, 9):
        source = WORK / simulated(n_variants, n_samples, missing)
        rates = resident_pairs_per_second(gpu, source, block), search_pairs_per_second(source)
        for what, rate in zip(("kernel", "whole search"), rates, strict=True):
            share = rate * n_samples * n_products / limit
            figure = f"{rate * n_samples:.2e} pairs x samples/s, {share:.1%} of the limit"
            report(f"{missing:.0%} missing calls, {what}", figure, "floor 70%")


if __name__ == "__main__":
    try:
        main()
    except HpcgenError as error:
        raise SystemExit(f"Error: {error}") from None
