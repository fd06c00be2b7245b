"""Record what a release of hpcgen computes and stores, for the tests beside this script.

    git worktree add ../release 047ac7f
    python tests/released/record.py ../release

This replaces tests/data/VERSION. Only a release is ever recorded: a test that fails against a
recording has found a change that users would see, and recording again would hide it.

    recording.json  the commands, and the processor and libraries that ran them
    manual.json     the `sh` and `python` blocks of each page of the release's manual
    inputs/         small simulated inputs
    samples/        a sample of each stored format, which later commands read
    results/        the files of each finished command
    unfinished/     PREFIX.parts/ and the log of each run that was stopped
    resumed/        the files that the release gave when it finished those runs

Every command runs in a folder that holds inputs/ and samples/, so all stored paths are relative.
No unfinished run has a converted input, since that names its source by an absolute path.
"""

import argparse
import itertools
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.linalg  # noqa: F401  This loads scipy's own BLAS, so that threadpoolctl lists it.
from threadpoolctl import threadpool_info

DATA = Path(__file__).parents[1] / "data"
STOPPED_STATUS = 75

# How the numbers of a result can differ on another processor.
EXACT = "exact"  # not at all
FLOAT64 = "float64"  # by the rounding of BLAS, LAPACK or numpy's exp, in float64
FLOAT32 = "float32"  # by the rounding of a kinship's sums, which BLAS makes in float32
CHOICES = "choices"  # in any way, since LAPACK's rounding can change which settings are tried


class Command(NamedTuple):
    """A command to record. Its name is also its --out, and so has no dot."""

    name: str
    line: str
    rounding: str = EXACT


class Stop(NamedTuple):
    """A command to stop once it has saved n_tasks tasks, counted over all of its jobs.

    block, if given, is the side of a task of epistasis, in place of the one that the release would
    choose, so that a small input has several tasks. The plan stores it, and whoever resumes the run
    must follow the plan.
    """

    command: Command
    n_tasks: int
    block: int | None = None


STUDY = "--bfile inputs/study"  # 48 variants on three chromosomes, and 80 samples
WIDE = "--bfile inputs/wide"  # 600 variants of those samples: two blocks, and so three tasks
FEW = f"{STUDY} --keep inputs/few.txt"  # 16 samples, for small matrices
HEIGHT = "--pheno inputs/traits.tsv"
COVARIATES = "--covar inputs/covariates.tsv"
KINSHIP = "--kinship samples/kinship.h5"
PS = "--matrix inputs/abundances.tsv --metric ps"
DUO = "--matrix samples/matrix.h5 --metric duo --quantile 0.3"
EXAMPLES = "--data samples/examples.h5"
PHASED_SEARCH = f"epistasis {WIDE} --set1 inputs/two.txt --top 20"  # a set keeps the plots small
PHASED_RING = f"similarity {STUDY} --metric ccc --top 20"

SAMPLES = [
    Command("genotypes", f"convert {STUDY}"),
    Command("matrix", "convert --matrix inputs/expression.tsv"),
    Command("kinship", f"kinship {STUDY} --kinds a,d"),
    Command("examples", "simulate imbalanced --rows 240 --features 6 --positives 24"),
    Command("forests", f"smurf train {EXAMPLES} --parts 3 --trees 2 --importances"),
    Command("search1", f"{PHASED_SEARCH} --phase 1/2"),
    Command("search2", f"{PHASED_SEARCH} --phase 2/2"),
    Command("ring1", f"{PHASED_RING} --phase 1/2"),
    Command("ring2", f"{PHASED_RING} --phase 2/2"),
]

RESULTS = [
    # Epistasis: every test and order.
    Command("logistic", "epistasis --h5 samples/genotypes.h5 --p-max 0.05"),
    Command("linear", f"epistasis {STUDY} {HEIGHT} --top 20"),
    Command("boost", f"epistasis {STUDY} --test boost --top 20"),
    Command("allelic", f"epistasis {STUDY} --test allelic --p-max 0.02 --plink-output"),
    Command("case-only", f"epistasis {STUDY} --test case-only --top 20"),
    Command(
        "joint-effects", f"epistasis {STUDY} --test joint-effects --je-cellmin 0 --top 20", FLOAT64
    ),
    Command("ig", f"epistasis {STUDY} --test ig --top 20"),
    Command("k2-triples", f"epistasis {STUDY} --order 3 --top 20"),
    Command("mi-triples", f"epistasis {STUDY} --order 3 --test mi --top 20"),
    Command("alpha-triples", f"epistasis {STUDY} --order 3 --test bitepi-alpha --top 20"),
    Command("beta-quadruples", f"epistasis {STUDY} --chr 1 --order 4 --test bitepi-beta --top 20"),
    # Epistasis: adjustments, and choices of pairs.
    Command("covariates", f"epistasis {STUDY} {COVARIATES} --top 20", FLOAT64),
    Command("mixed", f"epistasis {STUDY} {HEIGHT} {COVARIATES} {KINSHIP} --top 20", FLOAT64),
    Command("df4", f"epistasis {STUDY} {HEIGHT} {COVARIATES} --df 4 --top 20", FLOAT64),
    Command("listed", f"epistasis {STUDY} --pairs inputs/pairs.txt --p-max 0.02"),
    Command("sets", f"epistasis {STUDY} --set1 inputs/set1.txt --set2 inputs/set2.txt --top 20"),
    Command("limits", f"epistasis {STUDY} --maf 0.25 --geno 0.03 --max-r2 0.02 --top 20"),
    Command("permutations", f"epistasis {STUDY} --permutations 19 --seed 5 --top 20"),
    Command("search", "gather samples/search1 samples/search2"),
    # Similarity.
    Command("ps", f"similarity {PS} --top 20 --histogram"),
    Command("ps-triples", f"similarity {PS} --way 3 --top 20 --histogram"),
    Command("edges", f"similarity {STUDY} --metric ccc --top 20 --histogram"),
    Command("ccc-triples", f"similarity {STUDY} --metric ccc --way 3 --top 20"),
    Command("duo", f"similarity {DUO} --top 20 --histogram"),
    Command("duo-triples", f"similarity {DUO} --way 3 --threshold 0.7"),
    Command("ring", "gather samples/ring1 samples/ring2"),
    # Kinship: estimators, kinds and exports.
    Command("kmc", f"kinship {FEW} --kinds a,d,aa,ad,da,dd"),
    Command(
        "z-and-w",
        "kinship --matrix inputs/z.csv --dominance-matrix inputs/w.csv --kinds a,d,ad --raw",
        FLOAT64,
    ),
    Command("vanraden", f"kinship {FEW} --estimator vanraden --kinds a,aa", FLOAT64),
    Command("su", f"kinship {FEW} --estimator su --kinds a,d", FLOAT32),
    Command("gcta", f"kinship {FEW} --format gcta", FLOAT32),
    Command("gemma", f"kinship {FEW} --estimator gemma --format gemma", FLOAT32),
    Command("meanimpute", f"kinship {FEW} --estimator gcta-meanimpute", FLOAT32),
    Command("ibc3", f"kinship {FEW} --estimator gcta-ibc3", FLOAT32),
    Command("standardized", f"kinship {FEW} --estimator gemma-standardized", FLOAT32),
    Command("ibs-weighted", f"kinship {FEW} --estimator ibs-weighted", FLOAT32),
    Command("king", f"kinship {FEW} --estimator king --format plink"),
    Command("csv", f"kinship {FEW} --estimator ibs --format csv"),
    # Mixed models.
    Command("scan", f"lmm {STUDY} {HEIGHT} {COVARIATES}", FLOAT32),
    Command("lrt", f"lmm {STUDY} {HEIGHT} {KINSHIP} --kinds a --test lrt", FLOAT64),
    Command("loco", f"lmm {STUDY} {HEIGHT} --loco --test score", FLOAT32),
    Command("df2", f"lmm {STUDY} {HEIGHT} {KINSHIP} --df 2", FLOAT64),
    Command("no-scan", f"lmm {STUDY} {HEIGHT} --kinds a,aa --no-scan", FLOAT64),
    # Forests. BLAS only ranks the neighbours of a positive row, and these inputs have no near ties.
    Command("cv", "smurf cv --data inputs/variants.tsv --fold fold --parts 3 --trees 2"),
    Command("predicted", f"smurf predict {EXAMPLES} --model samples/forests.h5"),
    Command(
        "grid", f"smurf tune {EXAMPLES} --folds 3 --search grid --parts 2 --trees 2 --fp 1,2 --k 3"
    ),
    Command(
        "bayes",
        f"smurf tune {EXAMPLES} --folds 3 --evaluations 6 --parts 2 --trees 2 --fp 1-4 --k 2-5",
        CHOICES,
    ),
    # Conversions, which read every value of a sample, and simulations.
    Command("genotypes-again", "convert --h5 samples/genotypes.h5"),
    Command("matrix-again", "convert --matrix samples/matrix.h5"),
    Command("simulated", "simulate genotypes --samples 60 --variants 20 --missing 0.05 --seed 3"),
    Command("simulated-matrix", "simulate matrix --vectors 20 --fields 10", FLOAT64),
]

STOPS = [
    Stop(Command("pairs", f"epistasis {WIDE} --top 20"), 1),
    Stop(Command("triples", f"epistasis {STUDY} --order 3 --top 20"), 1),
    Stop(Command("plink", f"epistasis {STUDY} --p-max 0.02 --plink-output"), 3, block=16),
    Stop(Command("listed", f"epistasis {STUDY} --pairs inputs/pairs.txt --top 20"), 1),
    # The fit, the notes and half of the six tasks.
    Stop(Command("mixed", f"epistasis {STUDY} {HEIGHT} {KINSHIP} --top 20", FLOAT64), 3, block=16),
    # The search itself, and 9 permutations.
    Stop(Command("permutations", f"epistasis {STUDY} --permutations 19 --top 20"), 10),
    Stop(Command("ring", f"similarity {STUDY} --metric ccc --way 3 --top 20 --histogram"), 10),
    Stop(Command("tiles", f"kinship {STUDY} --keep inputs/most.txt --kinds ad"), 2),
    # The fit to all chromosomes (three tiles), the first one's fit and scan, and one more tile.
    Stop(Command("loco", f"lmm {STUDY} {HEIGHT} --loco", FLOAT32), 8),
    # The fit, and one of the scan's two tasks.
    Stop(Command("scan", f"lmm {WIDE} {HEIGHT} {KINSHIP} --kinds a", FLOAT64), 1),
    Stop(Command("cv", f"smurf cv {EXAMPLES} --folds 3 --parts 3 --trees 2"), 4),
    # The notes on the first batch of four settings, and the second's trees and half its scores.
    Stop(
        Command(
            "tune", f"smurf tune {EXAMPLES} --folds 3 --search grid --parts 2 --trees 2 --fp 1-6"
        ),
        102,
    ),
]

# Its kinship lacks chromosome 3, as no later version's would, so it is kept without a result.
PARTIAL_KINSHIP = Stop(Command("two-chromosomes", f"lmm {STUDY} {HEIGHT} --loco --chr 1,2"), 8)

# One result of each analysis, whose report is drawn from the stored plots.
REPORTS = ["logistic", "edges", "kmc", "scan", "grid"]

# The release, patched to reach its time limit after a given number of tasks. --time-limit itself
# stops after the first task or so, and never in a later job of the run. Only this program knows
# the release's modules, so it must follow them when a later release is recorded.
STOPPING_PROGRAM = """
import sys

from hpcgen.__main__ import main
from hpcgen.analyses.epistasis.jobs import Jobs
from hpcgen.runtime.arrays import ArrayWriter
from hpcgen.runtime.parts import PartWriter
from hpcgen.runtime.stopping import Stopper

n_tasks = int(sys.argv.pop(1))
block = int(sys.argv.pop(1))
kept_tasks = []


def limited(keep):
    def keep_until_the_limit(writer, task, *results):
        if len(kept_tasks) < n_tasks:
            kept_tasks.append(task)
            keep(writer, task, *results)

    return keep_until_the_limit


ArrayWriter.keep = limited(ArrayWriter.keep)
PartWriter.keep = limited(PartWriter.keep)
Stopper.reason = lambda stopper: "--time-limit" if len(kept_tasks) >= n_tasks else None
if block:
    Jobs.block = lambda jobs: block
main()
"""


def arithmetic():
    """Describe all that decides how this machine rounds: its instructions and its libraries."""
    kernels = {
        f"{library['internal_api']} {library['version']} for {library.get('architecture')}"
        for library in threadpool_info()
        if library["user_api"] == "blas"
    }
    return {
        "machine": platform.machine(),
        "instructions": np.show_config("dicts")["SIMD Extensions"].get("found", []),
        "blas": sorted(kernels),
        "libc": " ".join(platform.libc_ver()),
        "packages": {name: metadata.version(name) for name in ("numpy", "scipy", "scikit-learn")},
    }


def resuming_lines(log):
    """Return the lines of a run's log that say which saved work it took up."""
    return [line for line in log.splitlines() if line.startswith("Resuming")]


def figure_count(page):
    """Return the number of figures in a report."""
    return page.read_text().count("<figure")


class Release:
    """The hpcgen of a checkout, which runs in a scratch folder."""

    def __init__(self, checkout, folder):
        self.checkout = checkout
        self.folder = folder

    def run(self, arguments, program=("-m", "hpcgen"), status=0):
        """Run a command, and return its standard output."""
        print("hpcgen", *arguments, flush=True)
        done = subprocess.run(
            [sys.executable, *program, *arguments],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(self.checkout)},
            capture_output=True,
            text=True,
        )
        if done.returncode != status:
            sys.exit(f"{done.stdout}{done.stderr}The status is {done.returncode}, not {status}.")
        return done.stdout

    def outputs(self, name):
        """Return the files and folders that a run with this --out has left."""
        return sorted(self.folder.glob(f"{name}.*"))

    def move_outputs(self, name, subfolder):
        (self.folder / subfolder).mkdir(exist_ok=True)
        for path in self.outputs(name):
            shutil.move(path, self.folder / subfolder)


def arguments_of(command):
    """Return a command's whole list of arguments, which keeps it off any GPU."""
    arguments = [*command.line.split(), "--out", command.name]
    if arguments[0] in ("epistasis", "similarity", "kinship", "lmm"):
        arguments += ["--device", "cpu"]
    return arguments


def entry_of(command):
    """Return what recording.json says of a command."""
    return {"line": " ".join(arguments_of(command)), "rounding": command.rounding}


def write_rows(path, rows, separator="\t"):
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))


def read_rows(path):
    return [line.split() for line in path.read_text().splitlines()]


def write_filesets(release, inputs):
    """Simulate `study` and `wide`, which have the same samples and three chromosomes."""
    for name, n_variants in [("study", 48), ("wide", 600)]:
        options = f"--samples 80 --variants {n_variants} --missing 0.02 --maf-range 0.15 0.5"
        release.run(f"simulate genotypes {options} --out inputs/{name}".split())
        (inputs / f"{name}.json").unlink()
        (inputs / f"{name}.log").unlink()
        variants = read_rows(inputs / f"{name}.bim")
        for index, variant in enumerate(variants):
            variant[0] = 1 + 3 * index // n_variants
        write_rows(inputs / f"{name}.bim", variants)


def write_lists(inputs):
    """Write lists of samples, of variants and of pairs."""
    samples = [row[:2] for row in read_rows(inputs / "study.fam")]
    write_rows(inputs / "few.txt", samples[:16])
    write_rows(inputs / "most.txt", samples[:66])  # a tile has 64, so these make three tiles

    variants = [row[1:2] for row in read_rows(inputs / "study.bim")]
    write_rows(inputs / "set1.txt", variants[5:15])
    write_rows(inputs / "set2.txt", variants[12:40])
    write_rows(inputs / "two.txt", variants[:2])

    # A task has 1,024 listed pairs, so these make two.
    pairs = [first + second for first, second in itertools.combinations(variants, 2)]
    write_rows(inputs / "pairs.txt", pairs[:1100])


def write_traits(inputs, random):
    """Write covariates, and a height with additive and dominance variance for lmm to find."""
    samples = [row[:2] for row in read_rows(inputs / "study.fam")]
    n_samples = len(samples)

    # A .bed has two bits for each call. A missing call counts as a heterozygous one here.
    packed = np.fromfile(inputs / "study.bed", np.uint8, offset=3)
    bits = np.unpackbits(packed, bitorder="little").reshape(-1, n_samples, 2)
    copies = bits.sum(axis=2)

    ages = random.integers(20, 70, n_samples)
    sites = random.choice(["north", "south", "west"], n_samples)
    additive = random.normal(0, 0.3, len(copies)) @ copies
    dominance = random.normal(0, 0.3, len(copies)) @ (copies == 1)
    heights = 170 + additive + dominance + 0.02 * ages + random.normal(size=n_samples)

    traits = [["FID", "IID", "height"]]
    covariates = [["FID", "IID", "age", "site"]]
    for sample, height, age, site in zip(samples, heights, ages, sites, strict=True):
        traits.append([*sample, f"{height:.3f}"])
        covariates.append([*sample, age, site])
    write_rows(inputs / "traits.tsv", traits)
    write_rows(inputs / "covariates.tsv", covariates)


def write_named_matrix(path, values):
    rows = [["gene", *(f"tissue{column}" for column in range(values.shape[1]))]]
    for index, row in enumerate(values):
        rows.append([f"gene{index}", *("NA" if np.isnan(value) else value for value in row)])
    write_rows(path, rows)


def write_matrices(inputs, random):
    """Write a complete matrix for PS, one with missing values for DUO, and KMC's Z and W."""
    write_named_matrix(inputs / "abundances.tsv", random.lognormal(size=(36, 30)).round(2))

    expression = random.normal(size=(36, 40)).round(2)
    expression[random.random(expression.shape) < 0.03] = np.nan
    write_named_matrix(inputs / "expression.tsv", expression)

    z = random.integers(-1, 2, (30, 12))
    write_rows(inputs / "z.csv", z, ",")
    write_rows(inputs / "w.csv", 1 - abs(z), ",")


def write_examples(inputs, random):
    """Write a table for smurf, with 10% positives, three folds and some missing values."""
    rows = [["id", "label", "fold", *"abcde"]]
    for index in range(200):
        label = int(index % 10 == 0)
        features = (random.normal(size=5) + label).round(3).tolist()
        if index % 7 == 0:
            features[index % 5] = "NA"
        rows.append([f"v{index}", label, index % 3, *features])
    write_rows(inputs / "variants.tsv", rows)


def write_inputs(release):
    inputs = release.folder / "inputs"
    inputs.mkdir()
    random = np.random.default_rng(1)
    write_filesets(release, inputs)
    write_lists(inputs)
    write_traits(inputs, random)
    write_matrices(inputs, random)
    write_examples(inputs, random)


def record_finished(release, commands, subfolder):
    """Run commands to their end, and return their entries by name."""
    for command in commands:
        release.run(arguments_of(command))
        release.move_outputs(command.name, subfolder)
    return {command.name: entry_of(command) for command in commands}


def record_unfinished(release, stop):
    """Stop a command, and keep a copy of what it left."""
    name = stop.command.name
    arguments = arguments_of(stop.command)
    program = ("-c", STOPPING_PROGRAM, str(stop.n_tasks), str(stop.block or 0))
    release.run([*arguments, "--threads", "1"], program, STOPPED_STATUS)

    unfinished = release.folder / "unfinished"
    shutil.copytree(release.folder / f"{name}.parts", unfinished / f"{name}.parts")
    shutil.copy(release.folder / f"{name}.log", unfinished)


def record_stop(release, stop):
    """Record a command as unfinished, let the release finish it, and return its entry."""
    name = stop.command.name
    record_unfinished(release, stop)
    resuming = resuming_lines(release.run(arguments_of(stop.command)))
    if not resuming:
        sys.exit(f"The run {name} stopped before it had saved anything.")
    release.move_outputs(name, "resumed")
    return entry_of(stop.command) | {"resuming": resuming}


def record_report(release, name):
    """Return the number of figures in the report of a result. The page is too large to keep."""
    for path in (release.folder / "results").glob(f"{name}.*"):
        shutil.copy(path, release.folder)
    release.run(["report", name])
    n_figures = figure_count(release.folder / f"{name}.html")
    for path in release.outputs(name):
        path.unlink()
    return n_figures


def manual_blocks(checkout):
    """Return the language and the code of each runnable block, by the name of its page."""
    manual = {}
    for page in [checkout / "README.md", *sorted((checkout / "docs").glob("*.md"))]:
        blocks = re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.S | re.M)
        if blocks:
            manual[page.name] = blocks
    return manual


def refuse_machine_paths(release):
    machine_paths = [release.folder, release.checkout, Path(sys.prefix), Path.home() / ".cache"]
    for path in filter(Path.is_file, release.folder.rglob("*")):
        for machine_path in machine_paths:
            if bytes(machine_path) in path.read_bytes():
                sys.exit(f"{path.name} holds the path {machine_path}, and so cannot be stored.")


def record(release):
    """Fill the release's scratch folder with the recording, and return the release's version."""
    version = release.run(["--version"]).split()[-1]
    write_inputs(release)
    record_unfinished(release, PARTIAL_KINSHIP)
    shutil.rmtree(release.folder / "two-chromosomes.parts")
    (release.folder / "two-chromosomes.log").unlink()
    recording = {
        "version": version,
        "arithmetic": arithmetic(),
        "samples": record_finished(release, SAMPLES, "samples"),
        "results": record_finished(release, RESULTS, "results"),
        "resumed": {stop.command.name: record_stop(release, stop) for stop in STOPS},
        "figures": {name: record_report(release, name) for name in REPORTS},
    }
    manual = manual_blocks(release.checkout)
    (release.folder / "recording.json").write_text(json.dumps(recording, indent=2) + "\n")
    (release.folder / "manual.json").write_text(json.dumps(manual, indent=2) + "\n")
    refuse_machine_paths(release)
    return version


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path, help="a folder with the release's source")
    checkout = parser.parse_args().checkout.resolve()
    if not (checkout / "hpcgen" / "__main__.py").exists():
        parser.error(f"{checkout} is not a checkout of hpcgen.")

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "recording")
        folder.mkdir()
        target = DATA / record(Release(checkout, folder))
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(folder, target)
    print(f"Wrote {target}.")


if __name__ == "__main__":
    main()
