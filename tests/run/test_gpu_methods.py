"""Whole commands of similarity and kinship on a GPU, and the rules of --device auto."""

import re

import h5py
import numpy as np
import pytest

from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.kernels.cuda.gpus import Gpu
from hpcgen.run import auto_device
from hpcgen.run.budget import Budget
from tests.kernels.cuda.launching import needs_compiler, on_gpu
from tests.run.test_devices import ONE_GPU, altered
from tests.support import ending, exhaustive, random_study, run, same_bytes, summary, write_fileset


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    return write_fileset(folder / "study", *random_study(150, 300, seed=0, missing=0.002))


def matrices(prefix):
    with h5py.File(ending(prefix, ".h5")) as file:
        return np.array([matrix[:] for matrix in file["kinship"].values()])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "ranks"),
    [
        ("similarity --metric ccc --top 200 --histogram", 1),
        ("similarity --metric ccc --top 200 --phase 2/3", 2),
        ("similarity --metric ccc --top 200 --grid 1,2,1", 2),
        ("similarity --metric ccc --way 3 --top 200 --chr 2", 1),
        ("epistasis --plink-output --p-max 0.01", 1),
        ("epistasis --permutations 19 --top 20", 1),
        ("epistasis --pcs 2 --top 20", 1),
    ],
)
def test_a_search_gives_the_cpus_bytes(gpu_kind, study, tmp_path, options, ranks):
    command = *options.split(), "--bfile", study
    run(*command, "--out", tmp_path / "cpu", ranks=ranks)
    launch = on_gpu(gpu_kind, ONE_GPU)
    run(*command, "--device", "cuda", "--out", tmp_path / "gpu", ranks=ranks, **launch)
    assert "cuda" in summary(tmp_path / "gpu")["device"]
    tables = [path for path in tmp_path.glob("cpu.*") if path.suffix in (".tsv", ".cc", ".summary")]
    assert tables
    for table in tables:
        assert table.read_bytes() == table.with_name(f"gpu{table.name[3:]}").read_bytes()


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """A study with rare variants and a true interaction, for the guards and verdicts to judge."""
    prefix = tmp_path_factory.mktemp("planted") / "study"
    sizes = "--variants", 70, "--samples", 1500, "--maf-range", 0.005, 0.5, "--missing", 0.01
    run("simulate", "genotypes", *sizes, "--out", prefix)
    values = np.random.default_rng(0).lognormal(size=1500)
    samples = [line.split()[:2] for line in ending(prefix, ".fam").read_text().splitlines()]
    rows = (f"{fid} {iid} {value}\n" for (fid, iid), value in zip(samples, values, strict=True))
    ending(prefix, ".values").write_text("".join(rows))
    return prefix


@needs_compiler
@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        "epistasis --p-max 0.05",
        exhaustive("epistasis --p-max 0.05 --pheno study.values"),
        exhaustive("epistasis --p-max 0.01 --covar study.values"),
        exhaustive("epistasis --p-max 0.05 --test boost"),
        exhaustive("epistasis --p-max 0.001 --order 3 --test logistic"),
        exhaustive("epistasis --top 50 --order 3 --test ig"),
        exhaustive("similarity --metric ccc --top 50"),
        exhaustive("similarity --metric ccc --top 50 --way 3"),
        exhaustive("kinship --estimator king --format csv"),
        exhaustive("kinship --estimator kmc --kinds ad --format csv"),
    ],
)
def test_both_tiles_give_the_cpus_bytes(planted, tmp_path, options):
    command = *options.split(), "--bfile", planted, "--out"
    run(*command, tmp_path / "cpu", cwd=planted.parent)
    (table,) = (path for path in tmp_path.glob("cpu.*[ct]sv") if ".clump" not in path.name)
    assert len(table.read_text().splitlines()) > 10
    for capability in (9, 0), (7, 5):
        launch = on_gpu(capability=capability) | {"cwd": planted.parent}
        done = run(*command, tmp_path / "gpu", "--device", "cuda", **launch)
        assert "tensor cores" not in done.stderr
        for path in tmp_path.glob("cpu.*[ct]sv"):
            assert path.with_name(f"gpu{path.name[3:]}").read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("options", "suffix"),
    [
        exhaustive("pca", ".eigenvec"),
        exhaustive("lmm --solver iterative", ".tsv"),
        exhaustive("predict --solver iterative", ".tsv"),
    ],
)
def test_the_solvers_products_give_the_cpus_bytes(gpu_kind, awkward, tmp_path, options, suffix):
    command = *options.split(), "--bfile", awkward, "--out"
    run(*command, tmp_path / "cpu")
    run(*command, tmp_path / "gpu", "--device", "cuda", **on_gpu(gpu_kind))
    assert summary(tmp_path / "gpu")["device"] == "cuda"
    on_cpu, on_card = (ending(tmp_path / name, suffix).read_text() for name in ("cpu", "gpu"))
    assert len(on_cpu.splitlines()) > 10
    assert on_card == on_cpu


SHORT_RANGES = "from hpcgen.methods.kinship import plans; plans._RANGE_MARKERS = 40"


@pytest.mark.slow
def test_a_kinship_that_the_cpu_began_is_finished_in_whole_tiles(gpu_kind, study, tmp_path):
    command = "kinship", "--bfile", study, "--estimator", "kmc", "--kinds", "a,ad"
    run(*command, "--out", tmp_path / "cpu")
    command += "--threads", 1, "--out", tmp_path / "gpu"
    launch = on_gpu(gpu_kind, SHORT_RANGES)
    run(*command, "--device", "cpu", "--time-limit", 0, status=75, **launch)
    assert "Resuming" in run(*command, "--device", "cuda", **launch).stdout
    np.testing.assert_array_equal(matrices(tmp_path / "gpu"), matrices(tmp_path / "cpu"))


FAILING_TENSOR_CORES = """
compile_ = double.cupy.RawModule
def fail(code, **options):
    if "TENSOR_CORES = true" in code:
        raise RuntimeError("no kernel image")
    return compile_(code, **options)
double.cupy.RawModule = fail
"""


@needs_compiler
@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (altered("[2 * (h % 2) + w % 2]", "[h % 2 + 2 * (w % 2)]"), "does not reproduce"),
        (FAILING_TENSOR_CORES, "no kernel image"),
    ],
    ids=["a wrong layout", "a failure"],
)
def test_faulty_tensor_cores_are_left_out(small, fault, cause):
    search = "epistasis", "--bfile", small, "--p-max", 1
    run(*search, "--out", small.with_name("cpu"))
    done = run(*search, "--device", "cuda", "--out", small.with_name("gpu"), **on_gpu(then=fault))
    assert re.match(f"Warning: Counting without tensor cores.*{cause}", done.stderr)
    assert same_bytes(small.with_name("gpu"), small.with_name("cpu"))


@needs_compiler
@pytest.mark.slow
def test_a_small_card_is_left_by_auto_and_takes_the_ring_otherwise(study, tmp_path):
    search = "similarity", "--bfile", study, "--metric", "ccc", "--top", 99, "--threads", 1
    launch = on_gpu(memory=85 * 2**20)
    assert "to spare" in run(*search, "--out", tmp_path / "cpu", **launch).stderr
    assert summary(tmp_path / "cpu")["device"] == "cpu"
    log = run(*search, "--device", "cuda", "--out", tmp_path / "gpu", **launch).stdout
    assert "block by block" in log
    assert same_bytes(tmp_path / "gpu", tmp_path / "cpu")


@needs_compiler
def test_auto_leaves_a_short_job_to_the_cpu(small):
    launch = on_gpu(then="double.cupy.cuda = None", is_choosy=True)  # so that any use would fail
    done = run("epistasis", "--bfile", small, "--out", small.with_name("x"), **launch)
    assert "too little work" in done.stdout
    assert not done.stderr


@needs_compiler
@pytest.mark.slow
def test_auto_counts_the_kinship_of_a_mixed_model_as_work(study, tmp_path):
    launch = on_gpu(then="devices.SHORTEST_SECONDS = 1e-9")
    run("lmm", "--bfile", study, "--out", tmp_path / "x", **launch)
    assert summary(tmp_path / "x")["device"] == "cuda"


NO_JOB_IS_SHORT = "from hpcgen.run import devices; devices.SHORTEST_SECONDS = 0"


@needs_compiler
@pytest.mark.slow
@pytest.mark.parametrize(
    "command", ["epistasis", "similarity --metric ccc --top 9", "kinship --estimator king"]
)
def test_auto_finds_that_the_cpu_is_faster_than_the_double(awkward, tmp_path, command):
    launch = on_gpu(then=NO_JOB_IS_SHORT, is_choosy=True)
    options = "--bfile", awkward, "--threads", 1, "--out", tmp_path / "x"
    assert "faster than the Stand-in GPU" in run(*command.split(), *options, **launch).stdout
    assert summary(tmp_path / "x")["device"] == "cpu"


SHARING = """
import dataclasses
from hpcgen.runtime import sharing
auto_device.race = lambda budget, cpu, *_: dataclasses.replace(budget, spare=cpu)
run = sharing.run_tasks
def noting(job, *arguments):
    open(type(job).__name__ + ".worked", "a").close()
    return run(job, *arguments)
sharing.run_tasks = noting
"""


@pytest.mark.slow
@pytest.mark.parametrize("command", ["epistasis --p-max 0.01", "similarity --metric ccc --top 99"])
def test_spare_cores_take_tasks_beside_the_gpu(gpu_kind, awkward, tmp_path, command):
    command = *command.split(), "--bfile", awkward, "--threads", 2
    run(*command, "--out", tmp_path / "cpu")
    done = run(*command, "--out", "both", cwd=tmp_path, **on_gpu(gpu_kind, SHARING))
    assert "1 thread on spare cores" in done.stdout
    assert len(list(tmp_path.glob("*.worked"))) == 2
    assert summary(tmp_path / "both")["device"] == "cpu+cuda"
    assert same_bytes(tmp_path / "both", tmp_path / "cpu")


@needs_compiler
@pytest.mark.slow
@pytest.mark.parametrize(("n_gpus", "device"), [(1, "cpu"), (2, "cuda")])
def test_rounded_sums_come_from_one_kind_of_device(study, tmp_path, n_gpus, device):
    run("kinship", "--bfile", study, "--out", tmp_path / "x", ranks=2, **on_gpu(n_gpus=n_gpus))
    assert summary(tmp_path / "x")["device"] == device


@pytest.mark.parametrize(
    ("gpu_speed", "can_share", "expected"),
    [
        (10, True, "gpu"),
        (2, True, "gpu and cpu"),
        (0.5, True, "gpu and cpu"),
        (0.1, True, "cpu"),
        (2, False, "gpu"),
        (0.5, False, "cpu"),
        (None, True, "gpu"),
    ],
)
def test_the_race_takes_the_faster_device_or_both(gpu_speed, can_share, expected):
    gpu, cpu = CpuDevice(), CpuDevice()
    speeds = {gpu: gpu_speed, cpu: 1}
    chosen = auto_device.race(Budget(2**30, 4, gpu), cpu, can_share, lambda b: speeds[b.device])
    names = {gpu: "gpu", cpu: "cpu"}
    assert " and ".join(names[d] for d in (chosen.device, chosen.spare) if d) == expected


def test_a_card_that_is_slow_in_float64_is_not_chosen_for_it():
    for_games, for_science = (Gpu(0, (), "", capability, 80) for capability in ((8, 6), (8, 0)))
    assert auto_device.outweighs_cores(for_games, 16, np.float32)
    assert not auto_device.outweighs_cores(for_games, 16, np.float64)
    assert auto_device.outweighs_cores(for_science, 16, np.float64)
    assert not auto_device.outweighs_cores(for_science, 128, np.float32)
