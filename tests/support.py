"""What many tests share. Nothing here uses hpcgen's own code, except by running the command."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests import forking

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each launch would compile every module

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
SHARED = ROOT.parent / "shared"
BIN = Path(sys.executable).parent
MPIEXEC = [shutil.which("mpiexec", path=f"{BIN}{os.pathsep}{os.environ['PATH']}")]
if os.environ.get("HPCGEN_TEST_MPI") == "openmpi":  # Debian's, in place of the mpich wheel
    MPIEXEC = ["mpiexec.openmpi", "--oversubscribe", "--bind-to", "none", "--quiet"]
    MPIEXEC += ["--map-by", "node"]
    os.environ |= {"MPI4PY_LIBMPI": "libmpi.so.40", "OMPI_MCA_pml": "ob1"}
    os.environ.setdefault("OMPI_MCA_btl", "self,vader")  # the test hosts set their own
    os.environ |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}

needs_shared = pytest.mark.skipif(
    not SHARED.exists(), reason="../shared (peers' outputs) is absent"
)


def slow(*values):
    """A long case of a parametrised test, which `make test` leaves to `make test-long`."""
    return pytest.param(*values, marks=pytest.mark.slow)


def exhaustive(*values):
    """A long case that only adds to others like it, and so is left to `make test-exhaustive`."""
    return pytest.param(*values, marks=[pytest.mark.slow, pytest.mark.exhaustive])


def on_avx2(*values):
    """A long case that imitates AVX2, and so is exhaustive on a processor that has no more."""
    is_wider = "avx512f" in Path("/proc/cpuinfo").read_text()
    return slow(*values) if is_wider else exhaustive(*values)


def command(*arguments, ranks=1, program=("-m", "hpcgen"), default_device=False):
    """A search is on the CPU, even on a machine with a GPU, unless the test says otherwise."""
    if (
        arguments[:1]
        and arguments[0] in "epistasis similarity kinship lmm predict pca".split()
        and "--device" not in arguments
        and not default_device
    ):
        arguments += ("--device", "cpu")
    launcher = [*MPIEXEC, "-n", ranks] if ranks > 1 else []
    return [str(word) for word in (*launcher, sys.executable, *program, *arguments)]


def run(
    *arguments,
    status=0,
    ranks=1,
    env=None,
    program=("-m", "hpcgen"),
    default_device=False,
    **options,
):
    """With an env, even an empty one, it is always a fresh process."""
    line = command(*arguments, ranks=ranks, program=program, default_device=default_device)
    is_plain = (
        line[:3] == [sys.executable, "-m", "hpcgen"] and env is None and set(options) <= {"cwd"}
    )
    env = os.environ | {"PYTHONPATH": str(ROOT)} | (env or {})
    if is_plain:
        done = forking.run(line[3:], options.get("cwd", "."), env, timeout=240)
    else:
        done = subprocess.run(line, env=env, capture_output=True, text=True, timeout=240, **options)
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


def refusal(*arguments, status=1, **options):
    """The one line that a command which must fail prints."""
    lines = run(*arguments, status=status, **options).stderr.splitlines()
    assert len(lines) == 1, lines
    assert lines[0].startswith("Error: ")
    return lines[0]


def ending(prefix, suffix):
    return Path(f"{prefix}{suffix}")


def result(prefix):
    return pd.read_csv(ending(prefix, ".tsv"), sep="\t")


def summary(prefix):
    return json.loads(ending(prefix, ".json").read_text())


def same_bytes(prefix, other):
    return ending(prefix, ".tsv").read_bytes() == ending(other, ".tsv").read_bytes()


def random_study(n_variants, n_samples, seed, missing=0.0, maf=(0.1, 0.5)):
    """Copies of A1 (-1: missing), which is the major allele of a third; and 1 or 2 per sample."""
    random = np.random.default_rng(seed)
    frequency = np.exp(random.uniform(*np.log(maf), (n_variants, 1)))
    frequency[::3] = 1 - frequency[::3]
    copies = random.binomial(2, frequency, (n_variants, n_samples)).astype(np.int8)
    copies[random.random(copies.shape) < missing] = -1
    return copies, random.choice([1, 2], n_samples, p=[0.6, 0.4])


def linked_variants(n_variants, n_samples, seed, missing=0.0):
    """Copies of variants that each differ from the last in a few haplotypes, or count the others.

    Some are duplicates or constant, and now and then a new one is drawn, which may be rare.
    """
    random = np.random.default_rng(seed)
    copies = np.empty((n_variants, n_samples), np.int8)
    for variant in range(n_variants):
        if variant % 25 == 0:
            frequency = random.choice([0.003, 0.2, 0.49, 0.5])
            haplotypes = random.random((2, n_samples)) < frequency
        change = random.choice([0, 0.002, 0.03])
        haplotypes ^= random.random(haplotypes.shape) < change
        copies[variant] = (haplotypes ^ (random.random() < 0.3)).sum(axis=0)
        if random.random() < 0.6:
            copies[variant, random.random(n_samples) < missing] = -1
    copies[17::40] = 1
    return copies


def bed_rows(copies):
    low, high = np.isin(copies, (-1, 0)), np.isin(copies, (0, 1))
    bits = np.stack([low, high], axis=2).reshape(len(copies), -1)
    return np.packbits(bits, axis=1, bitorder="little")


def read_copies(prefix):
    n_samples = len(ending(prefix, ".fam").read_text().splitlines())
    raw = np.fromfile(ending(prefix, ".bed"), np.uint8, offset=3).reshape(-1, -(-n_samples // 4))
    return decode_rows(raw, n_samples)


def decode_rows(rows, n_samples):
    bits = np.unpackbits(rows, axis=1, bitorder="little")
    return np.array([2, -1, 1, 0])[bits[:, 0::2] + 2 * bits[:, 1::2]][:, :n_samples]


def write_fileset(prefix, copies, status):
    """Variant i is v<i>, and sample i is f<i> s<i>."""
    ending(prefix, ".bed").write_bytes(b"\x6c\x1b\x01" + bed_rows(copies).tobytes())
    bim = (f"{1 + i // 100 % 22}\tv{i}\t0\t{100 * i + 1}\tA\tG\n" for i in range(len(copies)))
    ending(prefix, ".bim").write_text("".join(bim))
    fam = (f"f{i} s{i} 0 0 1 {value}\n" for i, value in enumerate(status))
    ending(prefix, ".fam").write_text("".join(fam))
    return prefix


def minor_states(copies, labels):
    """Copies of the allele that is rarer among the labelled samples; 3 if missing."""
    used = copies[:, np.isin(labels, (0, 1))]
    flipped = (used == 2).sum(axis=1) > (used == 0).sum(axis=1)
    return np.where(copies < 0, 3, np.where(flipped[:, None], 2 - copies, copies))


def count_tables(rows, columns, labels):
    """(rows, columns, class, a, b) by matrix products of indicators."""
    a, b = ((states[:, None] == np.arange(3)[:, None]).astype(float) for states in (rows, columns))
    by_class = [np.tensordot(a * (labels == label), b, (2, 2)) for label in (0, 1)]
    return np.stack(by_class).transpose(1, 3, 0, 2, 4).astype(int)


def hostile_tables(n, seed):
    """Tables of every size and balance, with rare alleles, linkage, strong effects and gaps."""
    random = np.random.default_rng(seed)
    g = np.arange(3)

    def margin():
        p = np.exp(random.uniform(np.log(0.003), np.log(0.5), (n, 1)))
        return np.array([1, 2, 1]) * p**g * (1 - p) ** (2 - g)

    first, second = margin(), margin()
    linked = np.where(random.random(n) < 0.3, 1 - 10 ** random.uniform(-4, 0, n), 0)[:, None, None]
    cells = (1 - linked) * first[:, :, None] * second[:, None] + linked * first[:, None] * np.eye(3)
    cells = np.where(random.random((n, 1, 1)) < 0.15, random.random((n, 3, 3)) ** 6, cells)
    size = 10 ** random.uniform(1, 7, (n, 1, 1))
    beta = random.normal(size=(4, n, 1, 1)) * 10 ** random.uniform(-2.5, 0.5, (4, n, 1, 1))
    log_odds = random.uniform(-7, 3, (n, 1, 1)) * random.random((n, 1, 1)) + beta[0] * np.eye(3)
    log_odds = log_odds + beta[1] * g[:, None] + beta[2] * g + beta[3] * np.outer(g, g)
    counts = random.poisson(size * cells)
    cases = random.binomial(counts, 1 / (1 + np.exp(-log_odds)))
    return np.stack([counts - cases, cases], axis=1).astype(np.int32)
