"""A rank's peak private memory under --memory: python -m perf.memory (Linux only)."""

import contextlib
import re
import time
from pathlib import Path

from perf.harness import CORES, WORK, hpcgen, on_one_core, report, simulated, start, summary


def peak_private_mib(command: list[object]) -> float:
    """The largest anonymous memory of the command or any descendant, sampled every 5 ms."""
    process, peak = start(command, CORES), 0
    while process.poll() is None:
        family = [process.pid]
        for pid in family:
            with contextlib.suppress(OSError, IndexError):
                family += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
                status = Path(f"/proc/{pid}/status").read_text()
                peak = max(peak, int(re.findall(r"RssAnon:\s*(\d+)", status)[0]))
        time.sleep(0.005)
    if process.returncode not in (0, 75):
        raise SystemExit(f"status {process.returncode}")
    return peak / 1024


def search(prefix: str, *options: object, ranks: int = 1) -> list[object]:
    return hpcgen(
        "epistasis",
        "--bfile",
        prefix,
        *options,
        "--device",
        "cpu",
        "--restart",
        "--out",
        "m",
        ranks=ranks,
    )


if __name__ == "__main__":
    tiny = search(simulated(10, 100))
    on_one_core(tiny)
    report("The interpreter (a tiny run)", f"{peak_private_mib(tiny):.0f} MiB")
    for memory in ("512M", "128M"):
        for ranks in (1, 2):
            options = "--memory", memory, "--time-limit", "30s"
            peak = peak_private_mib(search(simulated(200_000), *options, ranks=ranks))
            report(f"200,000 x 16,003, {memory}, {ranks} ranks", f"{peak:.0f} MiB")
        peak = peak_private_mib(search(simulated(4500, 2000), "--memory", memory, "--p-max", 1))
        facts = summary("m")
        times = f"in {facts['seconds']['total']:.0f} s, {facts['seconds']['write']:.0f} to write"
        report(f"{facts['n_results']:,} hits, {memory}", f"{peak:.0f} MiB, {times}")
        (WORK / "m.tsv").unlink()
