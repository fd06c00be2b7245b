"""Every floor and goal beside today's figure: python -m perf [--rounds N] [--profile] [SECTION...]

Needs Debian's plink1.9, plink2, gemma, gemma-doc, bolt-lmm, bcftools and tabix, two idle cores, and
about 20 GB in perf/work. Each section's own module has further cases. The targets hold for any x86
processor with AVX2.
"""

import argparse
import compileall
import shutil
import sys
from pathlib import Path

from perf import (
    bgen,
    cohorts,
    epistasis,
    harness,
    inputs,
    kinship,
    limits,
    lmm,
    markers,
    orders,
    prediction,
    release,
    serve,
    similarity,
    smurf,
)

SECTIONS = {
    "epistasis": (epistasis.start_up, epistasis.one_core, epistasis.mouse, epistasis.two_cores),
    "orders": (orders.pairs, orders.higher_orders),
    "similarity": (similarity.one_core, similarity.two_ranks, similarity.correlations),
    "kinship": (kinship.one_core,),
    "lmm": (lmm.scan, lmm.adjusted),
    "prediction": (prediction.predict, prediction.traits),
    "cohorts": (cohorts.lmm, cohorts.pca, cohorts.pairs, cohorts.ranks),
    "smurf": (smurf.cv, smurf.predict, smurf.ranks),
    "inputs": (inputs.bed, inputs.vcf, inputs.csv, bgen.bgen, markers.tables, markers.kmc),
    "serve": (serve.upload, serve.lists),
}
ELSEWHERE = (
    ("Efficiency on 4,096 ranks, projected", "projection", "floor 70%, goal 90%"),
    ("Launches for a GPU, counted without one", "gpu", "floors 264 blocks, 2 and 0.2"),
    ("Pairs x samples a second on an H100", "gpu_check", "floor 2e13, goal 1e14"),
)

parser = argparse.ArgumentParser("python -m perf", description=__doc__)
parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
parser.add_argument("--rounds", type=int, help="of each figure [default: 1 to 5, by its noise]")
parser.add_argument("--profile", action="store_true", help="add where the time goes, by py-spy")
parser.add_argument("--release", type=Path, help="a checkout of 0.1.0, for linked genotypes")
parser.add_argument("--fiuncho", help="the path of that program, to compare orders 3 and 4")
parser.add_argument("--comet", help="that of CoMet's genomics_metric, in single precision")
parser.add_argument("--parsmurf", type=Path, help="that of parSMURF1")
given = parser.parse_args()
if absent := [
    name
    for name in ("plink1.9", "plink2", "gemma", "bolt", "bcftools", "bgzip")
    if not shutil.which(name)
]:
    sys.exit(f"{absent[0]} is absent. {__doc__}")
if unknown := set(given.sections) - set(SECTIONS):
    parser.error(f"there is no section {unknown.pop()}")
if given.profile and not (harness.BIN / "py-spy").exists():
    sys.exit(f"--profile needs py-spy: {sys.executable} -m pip install py-spy")
harness.ROUNDS, harness.PROFILES = given.rounds, given.profile
compileall.compile_dir(harness.WORK.parents[1] / "hpcgen", quiet=1)  # as pip does on installing
print(harness.processor_name())
limits.show()
similarity.COMET = given.comet
peers_of_cases = {orders.higher_orders: [given.fiuncho], smurf.cv: [given.parsmurf]}
for name in given.sections or SECTIONS:
    for case in SECTIONS[name]:
        case(*peers_of_cases.get(case, ()))
for name in release.TARGETS if given.release else ():
    release.compare(name, given.release.resolve(), n_rounds=2)
limits.show()  # if it has risen, the earlier shares of it are too high
for what, module, target in ELSEWHERE:
    harness.report(what, f"see python -m perf.{module}", target)
