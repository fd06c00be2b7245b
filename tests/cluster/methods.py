"""A small run of each of the five methods, which takes a second or so."""

from pathlib import Path

from tests.support import run

COMMANDS = {
    "epistasis": "epistasis --bfile ../study --p-max 0.004 --top 60000 --chr 1-6",
    "similarity": "similarity --bfile ../study --metric ccc --top 50000",
    "kinship": "kinship --bfile ../study --kinds a,ad",
    "lmm": "lmm --bfile ../study",
    "smurf": "smurf cv --data ../rare.h5 --parts 12 --folds 3",
}
INPUTS = {name: "rare.h5" if name == "smurf" else "study.bed" for name in COMMANDS}


def simulate(folder, n_variants=16_000):
    """The commands run in folders within this one."""
    sizes = "--variants", n_variants, "--samples", 700, "--missing", 0.01
    run("simulate", "genotypes", *sizes, "--out", "study", cwd=folder)
    run("simulate", "imbalanced", "--rows", 4 * n_variants, "--out", "rare", cwd=folder)


def arguments(method):
    return *COMMANDS[method].split(), "--out", "x"


def outputs(folder):
    """The bytes of each result."""
    names = "x.tsv", "x.h5", "x.clumps.tsv", "x.variance.tsv"
    return {name: path.read_bytes() for name in names if (path := Path(folder, name)).exists()}


def undisturbed(folder, method):
    (method_folder := folder / method).mkdir()
    run(*arguments(method), "--threads", 1, cwd=method_folder, env={})
    return outputs(method_folder)
