"""hpcgen convert on imputed data beside PLINK 2, on one core: python -m perf.bgen [SECTION...]

Needs Debian's plink2, and about 3 GB in perf/work.
"""

import compileall
import shutil
import sys
import time

from perf.harness import CORES, WORK, on_one_core, processor_name, report, start, summary
from perf.inputs import convert, race

N_SAMPLES = 20_000
PLINK = ["plink2", "--threads", 1, "--memory", 2000]
EXPORTS = {  # by a file's ending, what PLINK 2 is told to write it
    ".8.bgen": ["bgen-1.2", "bits=8"],
    ".16.bgen": ["bgen-1.2", "bits=16"],
    ".zstd.bgen": ["bgen-1.3", "bits=8"],
    ".old.bgen": ["bgen-1.1"],
    ".ds.vcf": ["vcf", "vcf-dosage=DS-force"],
}


def imputed(n_variants: int) -> str:
    """Return the prefix of a .pgen in which a fifth of the calls are uncertain."""
    name = f"imputed_{n_variants}"
    if not (WORK / f"{name}.pgen").exists():
        on_one_core([*PLINK, "--dummy", N_SAMPLES, n_variants, "dosage-freq=0.2", "--out", name])
    return name


def exported(n_variants: int, ending: str) -> str:
    """Return the name of that study in another format."""
    study = imputed(n_variants)
    path = WORK / f"{study}{ending}"
    if not path.exists():
        on_one_core([*PLINK, "--pfile", study, "--export", *EXPORTS[ending], "--out", path.stem])
    return path.name


def bgen() -> None:
    for what, ending in (
        ("BGEN 1.2 of 8 bits", ".8.bgen"),
        ("BGEN 1.2 of 16 bits", ".16.bgen"),
        ("BGEN 1.3 in zstd", ".zstd.bgen"),
        ("BGEN 1.1", ".old.bgen"),
    ):
        path = exported(20_000, ending)
        source = "--bgen", path, "ref-last", "--sample", path.replace(".bgen", ".sample")
        peer = [*PLINK, *source, "--make-bed", "--out", "plink"]
        race(what, convert("genotypes", path), "plink2", lambda peer=peer: on_one_core(peer), 2)


def dosages() -> None:
    """The other formats with dosages, which have no floor."""
    on_one_core(convert("vcf", exported(10, ".ds.vcf")))  # compiles
    for what, option, path in (
        ("A .pgen with dosages", "pfile", imputed(20_000)),
        ("A tenth of it as a VCF with DS", "vcf", exported(2000, ".ds.vcf")),
    ):
        report(what, f"{on_one_core(convert(option, path)):.1f} s")


def growth() -> None:
    """Seconds and peak memory, at one size and at ten times that."""
    figures = []
    for path in (exported(2000, ".8.bgen"), exported(20_000, ".8.bgen")):
        began = time.perf_counter()
        if start(convert("genotypes", path), CORES[:1]).wait():
            sys.exit(f"converting {path} failed")
        peak = summary("converted")["peak_memory"] / 2**20
        figures.append(f"{time.perf_counter() - began:.1f} s, {peak:.0f} MiB")
    report("BGEN", "; ten times the input: ".join(figures))


SECTIONS = {section.__name__: section for section in (bgen, dosages, growth)}

if __name__ == "__main__":
    if not shutil.which("plink2"):
        sys.exit("This needs its peer: apt-get install plink2")
    print(processor_name())
    WORK.mkdir(exist_ok=True)
    compileall.compile_dir(WORK.parents[1] / "hpcgen", quiet=1)  # as pip does on installing
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()
