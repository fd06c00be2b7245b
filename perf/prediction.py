"""Prediction beside rrBLUP, and many traits beside many runs.

python -m perf.prediction [predict] [traits]

rrBLUP is taken from the R that $RSCRIPT names, or else from the Rscript on the path. Without it,
only our time is given. conda-forge has it as r-rrblup, with OpenBLAS.
"""

import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd

from hpcgen.io import codes
from perf.harness import WORK, hpcgen, on_one_core, processor_name, report, rounds, simulated

N_LINES, N_MARKERS, N_TRAITS = 2000, 20_000, 20

# It reads the calls as raw bytes, which is the quickest way that R has.
WITH_RRBLUP = f"""
library(rrBLUP)
markers <- matrix(readBin("lines.bytes", "integer", {N_LINES * N_MARKERS}, size = 1), {N_LINES})
ours <- read.delim("ours.tsv")
kinship <- A.mat(markers - 1)
whole <- mixed.solve(ours$OBSERVED, K = kinship, SE = TRUE)
held_out <- ours$OBSERVED
for (fold in unique(ours$FOLD)) {{
    is_out <- ours$FOLD == fold
    fit <- mixed.solve(replace(ours$OBSERVED, is_out, NA), K = kinship)
    held_out[is_out] <- fit$u[is_out] + c(fit$beta)
}}
write.csv(data.frame(GEBV = whole$u, SE = whole$u.SE, CV_PREDICTED = held_out), "rrblup.csv")
"""


def lines() -> list[object]:
    """Return the options of a study whose traits each have a heritability of one half."""
    prefix = simulated(N_MARKERS, N_LINES)
    if not (WORK / "traits.tsv").exists():
        rows = np.fromfile(WORK / f"{prefix}.bed", np.uint8, offset=3).reshape(N_MARKERS, -1)
        copies = codes.decode(rows, N_LINES)
        copies.tofile(WORK / "lines.bytes")
        random = np.random.default_rng(0)
        genetic = copies[::10].T @ random.normal(size=(N_MARKERS // 10, N_TRAITS))
        values = genetic / genetic.std(axis=0) + random.normal(size=genetic.shape)
        names = pd.read_csv(WORK / f"{prefix}.fam", sep=" ", header=None)[1].rename("IID")
        pd.DataFrame(values, names).add_prefix("y").to_csv(WORK / "traits.tsv", sep="\t")
    return ["--bfile", prefix, "--pheno", "traits.tsv", "--device", "cpu", "--restart"]


def rscript_with_rrblup() -> str | None:
    rscript = os.environ.get("RSCRIPT") or shutil.which("Rscript")
    if (
        rscript
        and not subprocess.run([rscript, "-e", "library(rrBLUP)"], capture_output=True).returncode
    ):
        return rscript
    return None


def predict() -> None:
    what = "predict, 10 folds, 2,000 x 20,000"
    command = hpcgen("predict", *lines(), "--folds", 10, "--out", "ours")
    on_one_core(command)  # compiles the kernels
    ours = min(on_one_core(command) for _ in rounds(3))
    if not (rscript := rscript_with_rrblup()):
        report(what, f"{ours:.1f} s; there is no rrBLUP to compare", "floor 5x, goal 20x", command)
        return
    (WORK / "rrblup.R").write_text(WITH_RRBLUP)
    theirs = on_one_core([rscript, "rrblup.R"], OPENBLAS_NUM_THREADS="1")
    figure = f"{theirs / ours:.1f}x rrBLUP ({ours:.1f} s against {theirs:.1f})"
    report(what, figure, "floor 5x, goal 20x", command)

    table = pd.read_csv(WORK / "ours.tsv", sep="\t")
    peer = pd.read_csv(WORK / "rrblup.csv")[["GEBV", "SE", "CV_PREDICTED"]]
    gaps = (table[peer.columns] - peer).abs().max() / table["OBSERVED"].std()
    figure = ", ".join(f"{name} {gap:.0e}" for name, gap in gaps.items())
    report("  largest difference, in standard deviations", figure, "at most 1e-4")


def traits() -> None:
    command = hpcgen("lmm", *lines(), "--all-traits", "--out", "ours")
    singles = [
        hpcgen("lmm", *lines(), "--pheno-name", f"y{k}", "--out", "one") for k in range(N_TRAITS)
    ]
    on_one_core(singles[0])  # compiles the kernels
    together = min(on_one_core(command) for _ in rounds(2))
    apart = sum(map(on_one_core, singles))
    figure = f"{apart / together:.1f}x 20 runs ({together:.1f} s against {apart:.0f})"
    report("lmm, 20 traits, 2,000 x 20,000", figure, "floor 3x, goal 10x", command)


SECTIONS = {f.__name__: f for f in (predict, traits)}

if __name__ == "__main__":
    print(processor_name())
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()
