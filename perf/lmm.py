"""Mixed models on mouse_hs1940: the scan beside GEMMA, the adjusted search, and its recall.

python -m perf.lmm [scan] [adjusted] [recall]
"""

import sys

import numpy as np

from perf.harness import (
    CORES,
    WORK,
    hpcgen,
    on_one_core,
    processor_name,
    report,
    rounds,
    seconds,
    unpack_mouse,
)

MOUSE = "--bfile", "mouse", "--maf", 0.01, "--restart"
MODELS = "--kinship k.h5", "--kinship k6.h5", "--covar covariates"
N_HITS = 200, 1000


def best_of(n_rounds: int, *commands: list) -> list[float]:
    one_thread = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    times = [[on_one_core(command, **one_thread) for command in commands] for _ in rounds(n_rounds)]
    return list(np.min(times, axis=0))


def scan() -> None:
    gemma = ["gemma", "-bfile", unpack_mouse(), "-outdir", ".", "-silence"]
    on_one_core([*gemma, "-gk", 1, "-o", "gemma"])
    on_one_core(hpcgen("lmm", *MOUSE, "--chr", 19, "--out", "lmm"))  # compiles the kernels
    on_one_core(hpcgen("lmm", *MOUSE, "--chr", 19, "--kinship", "gemma.cXX.txt", "--out", "lmm"))
    ours, gemma_time = best_of(
        3,
        command := hpcgen("lmm", *MOUSE, "--kinship", "gemma.cXX.txt", "--out", "lmm"),
        [*gemma, "-k", "gemma.cXX.txt", "-lmm", 1, "-o", "gemma_lmm"],
    )
    report(
        "lmm, exact scan",
        f"{gemma_time / ours:.1f}x GEMMA ({ours:.1f} s)",
        "floor 2, goal 5",
        command,
    )


def adjusted() -> None:
    search = "epistasis", *MOUSE, "--p-max", 1e-6
    unpack_mouse()
    on_one_core(hpcgen("kinship", *MOUSE, "--out", "k"))  # these compile the kernels
    on_one_core(hpcgen(*search, "--chr", 19, "--kinship", "k.h5", "--out", "mixed"))
    plain, kinship, mixed = best_of(
        2,
        hpcgen(*search, "--out", "plain"),
        hpcgen("kinship", *MOUSE, "--out", "k"),
        command := hpcgen(*search, "--kinship", "k.h5", "--out", "mixed"),
    )
    figure = f"{(kinship + mixed) / plain:.1f}x the plain search's time ({kinship + mixed:.1f} s)"
    report("kinship and adjusted search", figure, "at most 10, goal 3", command)


def recall(models: tuple[str, ...] = MODELS) -> None:
    """Report how many of the best hits of exact scans of 600 variants the default screen finds.

    The screened search runs at the threshold of those hits.
    """
    fam = np.loadtxt(WORK / f"{unpack_mouse()}.fam", str)
    cd8 = np.where(fam[:, 5] == "NA", "nan", fam[:, 5]).astype(float)
    cases = np.where(np.isnan(cd8), np.nan, cd8 > np.nanquantile(cd8, 0.6))
    rows = np.column_stack([fam[:, [0, 1, 5, 10]], cases])
    np.savetxt(WORK / "traits", rows, "%s", header="FID IID CD8 MCH CASE", comments="")
    seconds((hpcgen("kinship", *MOUSE, "--out", "k"), CORES))
    seconds((hpcgen("kinship", *MOUSE, "--kinds", "a,d,aa,ad,da,dd", "--out", "k6"), CORES))
    _write_components(fam)
    ids = np.loadtxt(WORK / "mouse.bim", str)[:, 1]
    samples = [ids[start::20] for start in (0, 7)] + [ids[10_500:11_100]]
    for model in models:
        for trait in ("CD8", "MCH", "CASE"):
            options = *model.split(), "--pheno", "traits", "--pheno-name", trait
            found = np.sum([_recalled(options, variant_ids) for variant_ids in samples], axis=0)
            shares = (f"{n_found:,} of {n:,}" for n_found, n in found)
            report(f"recall, {trait} {model}", "; ".join(shares), "99%")


def _write_components(fam: np.ndarray) -> None:
    import h5py

    with h5py.File(WORK / "k.h5") as file:
        components = np.linalg.eigh(file["kinship/a"][:])[1][:, -10:]
    np.savetxt(WORK / "covariates", np.column_stack([fam[:, :2], components]), "%s")


def _recalled(options: tuple, ids: np.ndarray) -> list[tuple[int, int]]:
    def p_values(*more: object) -> np.ndarray:
        command = hpcgen("epistasis", *MOUSE, *options, "--extract", "some", *more, "--out", "some")
        seconds((command, CORES))
        return np.genfromtxt(WORK / "some.tsv", names=True, usecols=["P"])["P"]

    np.savetxt(WORK / "some", ids, "%s")
    exact, counts = p_values("--screen-p", 1, "--top", 2 * N_HITS[-1]), []
    for n_hits in N_HITS:
        threshold = exact[n_hits - 1] * (1 + 1e-6)
        counts.append((len(p_values("--p-max", threshold)), int((exact <= threshold).sum())))
    return counts


if __name__ == "__main__":
    print(processor_name())
    for case in sys.argv[1:] or ("scan", "adjusted"):
        globals()[case]()
