"""Similarity beside scipy, numpy and CoMet: python -m perf.similarity [SECTION...] [PATH_OF_COMET]

The path is of CoMet's genomics_metric, built for the CPU in single precision. The mouse data need
Debian's gemma-doc. Each figure is of whole commands, in unique tuples x fields a second.
"""

import math
import sys
import time
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist

from perf import limits
from perf.harness import (
    CORES,
    WORK,
    hpcgen,
    on_one_core,
    processor_name,
    report,
    rounds,
    seconds,
    simulated,
    summary,
    unpack_mouse,
)

PS_FIELDS, CCC_FIELDS = 2000, 20_000
OUR_VECTORS, COMET_VECTORS = {2: 24_000, 3: 1200}, {2: 2000, 3: 240}  # by way
COMET: str | None = None  # its path, if that is given


def search(*options: object, out: str = "ours", ranks: int = 1) -> list[object]:
    return hpcgen("similarity", *options, "--device", "cpu", "--restart", "--out", out, ranks=ranks)


def abundances(n_vectors: int) -> tuple[object, ...]:
    if not (path := WORK / f"abundances_{n_vectors}.npy").exists():
        WORK.mkdir(exist_ok=True)
        np.save(path, np.random.default_rng(0).random((n_vectors, PS_FIELDS), np.float32))
    return "--matrix", path, "--metric", "ps"


def genotypes(n_vectors: int, missing: float = 0.0) -> tuple[object, ...]:
    return "--bfile", simulated(n_vectors, CCC_FIELDS, missing), "--metric", "ccc"


def rate(make, way: int, **options: float) -> tuple[float, list]:
    """Return our tuples x fields a second, and the command that was timed."""
    more: list[object] = ["--way", way]
    if way == 3:
        more.append("--no-prune")
    on_one_core(search(*make(100, **options), *more))  # compiles the kernels
    command = search(*make(OUR_VECTORS[way], **options), *more)
    elapsed, facts = min(on_one_core(command) for _ in rounds(2)), summary("ours")
    return facts["n_tests"] * facts["n_fields"] / elapsed, command


def against_comet(ours: float, metric: str, way: int, n_fields: int) -> str:
    """It makes its own input, and writes nothing."""
    if not COMET:
        return ""
    sizes = "--num_way", way, "--num_vector", COMET_VECTORS[way], "--num_field", n_fields
    options = "--all2all", "yes", "--compute_method", "CPU", "--checksum", "no"
    elapsed = on_one_core([COMET, "--metric_type", metric, *sizes, *options], OMP_NUM_THREADS="1")
    return f", {ours * elapsed / math.comb(COMET_VECTORS[way], way) / n_fields:,.0f}x CoMet"


def pdist_rate() -> float:
    """Return scipy's pairs x fields a second, timing the call of pdist alone."""
    values, start = np.random.default_rng(0).random((1500, PS_FIELDS)), time.perf_counter()
    return len(pdist(values, "braycurtis")) * PS_FIELDS / (time.perf_counter() - start)


def one_core() -> None:
    for way in (2, 3):
        ours, command = rate(abundances, way)
        figure = f"{ours / limits.of_minima():.0%} of the limit ({ours / 1e9:.1f} G/s)"
        figure += f", {ours / pdist_rate():.0f}x pdist" if way == 2 else ""
        figure += against_comet(ours, "czekanowski", way, PS_FIELDS)
        report(f"PS, float32, {way}-way", figure, "floor 60%, goal 90%", command)
    for way in (2, 3):
        ours, command = rate(genotypes, way)
        figure = f"{2 * ours / limits.of_bits():.0%} of half the limit ({ours / 1e9:.0f} G/s)"
        figure += against_comet(ours, "ccc", way, CCC_FIELDS)
        report(f"Dense CCC, {way}-way", figure, "floor 50%, goal 80%", command)
        if way == 2:
            slower, command = rate(genotypes, way, missing=0.01)
            figure = f"1/{ours / slower:.2f} of that"
            report("  with 1% missing calls", figure, "floor 1/4, goal 1/2.5", command)


def two_ranks() -> None:
    given = *genotypes(40_000), "--threads", 1
    on_one_core(search(*genotypes(100)))
    on_ring = search(*given, "--grid", "2,1,1", ranks=2)
    launches = (
        [(search(*given, out=f"ours{core}"), [core]) for core in CORES[:2]],
        [(on_ring, CORES[:2])],
    )
    apart, ring = np.median([[seconds(*jobs) for jobs in launches] for _ in rounds(3)], axis=0)
    figure = f"{apart / ring / 2:.0%} ({ring:.1f} s against {apart:.1f})"
    figure += f", {summary('ours')['waiting_share']:.1%} of it waiting"
    report("A ring of two, against two separate runs", figure, "floor 90%, goal 97%", on_ring, 2)
    fields = seconds((search(*given, "--grid", "1,2,1", ranks=2), CORES[:2]))
    report("Two ranks along the fields", f"{apart / fields / 2:.0%}")


def pruning() -> None:
    given = "--bfile", unpack_mouse(), "--chr", "1-4", "--metric", "ccc", "--way", 3
    on_one_core(search(*genotypes(100), "--way", 3, "--threshold", 0.2))
    whole = on_one_core(search(*given, "--threshold", 0.45, "--no-prune"))
    for selection in ("--threshold", 0.45), ("--top", 1000):
        pruned, facts = on_one_core(search(*given, *selection)), summary("ours")
        figure = f"{whole / pruned:.1f}x ({pruned:.1f} s against {whole:.1f}); "
        figure += f"{facts['pruned_share']:.2%} skipped, {facts['n_results']:,} rows"
        report("{:,} mouse variants, {} {}".format(facts["n_vectors"], *selection), figure)


WITH_NUMPY = """
import resource, sys
import numpy as np
square = np.corrcoef(np.load(sys.argv[1]))
first, second = np.nonzero(square > 0.7)
with open("numpy.json", "w") as file:
    print([int((first < second).sum()), 1024 * resource.getrusage(0).ru_maxrss], file=file)
"""


def expression(n_vectors: int, missing: float = 0.0) -> Path:
    """Genes in 500 samples, of which a fifth lie in modules of 60."""
    path = WORK / f"expression_{n_vectors}_{missing}.npy"
    if not path.exists():
        random = np.random.default_rng(0)
        values = random.normal(size=(n_vectors, 500))
        values[::5] += 1.7 * random.normal(size=(100, 500))[np.arange(n_vectors // 5) % 100]
        values[random.random(values.shape) < missing] = np.nan
        np.save(path, values)
    return path


def correlations() -> None:
    def ours(metric: str, missing: float, *more: object) -> tuple[float, list]:
        options = "--metric", metric, "--threshold", 0.7, *more
        on_one_core(search("--matrix", expression(100, missing), *options))
        command = search("--matrix", expression(30_000, missing), *options)
        return min(on_one_core(command) for _ in rounds(2)), command

    peer = [sys.executable, "-c", WITH_NUMPY, expression(30_000)]
    theirs = min(on_one_core(peer, OPENBLAS_NUM_THREADS="1") for _ in rounds(2))
    n_edges, peer_memory = summary("numpy")
    pearson, command = ours("pearson", 0)
    facts = summary("ours")
    if facts["n_results"] != n_edges:
        sys.exit(f"numpy finds {n_edges:,} edges, and hpcgen {facts['n_results']:,}")
    figure = f"{theirs / pearson:.1f}x ({pearson:.1f} s against {theirs:.1f}), in "
    figure += f"1/{peer_memory / facts['peak_memory']:.0f} of the memory"
    report(
        "Pearson, 30,000 x 500, against corrcoef", figure, "floor 1.5x and 1/10, goal 3x", command
    )
    for what, (elapsed, command) in {
        "with --modules": ours("pearson", 0, "--modules"),
        "with 2% missing": ours("pearson", 0.02),
        "with 10% missing": ours("pearson", 0.1),
        "Spearman": ours("spearman", 0),
        "Spearman with 2% missing": ours("spearman", 0.02),
    }.items():
        report(f"  {what}", f"{elapsed / pearson:.1f} times as long", of=command)


SECTIONS = {f.__name__: f for f in (one_core, two_ranks, pruning, correlations)}

if __name__ == "__main__":
    COMET = next((word for word in sys.argv[1:] if "/" in word), None)
    print(processor_name())
    for name in [word for word in sys.argv[1:] if word != COMET] or SECTIONS:
        SECTIONS[name]()
