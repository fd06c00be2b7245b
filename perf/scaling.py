"""A weak or strong scaling campaign, run here or submitted. The same command resumes it.

python -m perf.scaling epistasis strong --ranks 1,2,4,8 --scheduler slurm --submit="-p batch"

Its records are the runs' own summaries, which perf.scaling_report reads. Inputs are simulated
and kernels compiled where this runs, so use a node like those that compute.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from perf.harness import BIN, WORK, hpcgen, processor_name

METHODS = "epistasis", "similarity", "kinship", "lmm", "smurf"
JOBSCRIPTS = Path(__file__).parents[1] / "jobscripts"


def case(method: str, each: float, times: int = 1) -> tuple[str, str]:
    """The options of `simulate`, and the command. A work of 1 takes a core some 10 to 20 s."""
    work = each * times
    genotypes = "genotypes --variants {} --samples {}".format
    return {
        "epistasis": (genotypes(round(24_000 * work**0.5), 16_003), "epistasis --top 1000 --bfile"),
        "similarity": (
            genotypes(round(30_000 * work**0.5), 20_000),
            "similarity --metric ccc --bfile",
        ),
        "kinship": (genotypes(round(100_000 * work), 4000), "kinship --bfile"),
        "lmm": (genotypes(round(100_000 * work), 1500), "lmm --bfile"),
        "smurf": (
            "imbalanced --rows 200000",
            f"smurf cv --trees {max(1, round(4 * each)) * times} --data",
        ),
    }[method]


@dataclass
class Campaign:
    method: str
    mode: str
    ranks: list[int]
    threads: int
    work: float
    scheduler: str
    submit: str
    folder: Path

    def advance(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        about = {name: getattr(self, name) for name in ("method", "mode", "threads", "work")}
        if (path := self.folder / "campaign.json").exists() and json.loads(
            path.read_text()
        ) != about:
            sys.exit(f"{path} is of another campaign. Give the same options, or another --folder.")
        path.write_text(json.dumps(about))
        (self.folder / "processor").write_text(processor_name().rpartition(",")[0])
        for ranks in self.ranks:
            if (self.folder / f"ranks{ranks}.json").exists():
                print(f"{ranks} ranks: done")
            elif self._is_queued(ranks):
                print(f"{ranks} ranks: in the queue")
            else:
                self._start(ranks)

    def _start(self, ranks: int) -> None:
        """A run that was cut short starts again, since its time must be of the whole."""
        design, command = case(self.method, self.work, ranks if self.mode == "weak" else 1)
        options = "--threads", str(self.threads), "--restart", "--out", f"ranks{ranks}"
        words = [*command.split(), self._input(design), *options]
        if not (self.folder / "warm.json").exists():  # compiles the kernels
            tiny = self._input(case(self.method, 0.002)[0].replace("200000", "4000"))
            self._run(hpcgen(*command.split(), tiny, "--restart", "--out", "warm"))
        if self.scheduler == "local":
            self._run(hpcgen(*words, ranks=ranks))
            print(f"{ranks} ranks: done")
            return
        if self.scheduler == "slurm":
            shape = (
                "--parsable",
                "--exclusive",
                f"--ntasks={ranks}",
                f"--cpus-per-task={self.threads}",
            )
            job = self._run(
                ["sbatch", *shape, *shlex.split(self.submit), JOBSCRIPTS / "slurm.sh", *words]
            )
        else:
            shape = (
                "-V",
                "-l",
                f"select={ranks}:ncpus={self.threads}:mpiprocs=1",
                "-l",
                "place=excl",
            )
            line = ["qsub", *shape, *shlex.split(self.submit), JOBSCRIPTS / "pbs.sh"]
            job = self._run(line, ARGS=shlex.join(words))
        (self.folder / f"ranks{ranks}.job").write_text(job := job.strip().partition(";")[0])
        print(f"{ranks} ranks: submitted as {job}")

    def _input(self, design: str) -> str:
        name = "_".join(word for word in design.split() if word[0] != "-")
        if not (self.folder / f"{name}.json").exists():
            self._run(hpcgen("simulate", *design.split(), "--out", name))
        return f"{name}.h5" if self.method == "smurf" else name

    def _is_queued(self, ranks: int) -> bool:
        if self.scheduler == "local" or not (path := self.folder / f"ranks{ranks}.job").exists():
            return False
        query = ["squeue", "--noheader", "--job"] if self.scheduler == "slurm" else ["qstat"]
        return bool(subprocess.run([*query, path.read_text()], capture_output=True).stdout.strip())

    def _run(self, command: list, **more: str) -> str:
        env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"} | more
        done = subprocess.run(
            list(map(str, command)), cwd=self.folder, env=env, stdout=subprocess.PIPE, text=True
        )
        if done.returncode:
            sys.exit(f"{shlex.join(done.args)} failed with status {done.returncode}")
        return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=METHODS)
    parser.add_argument("mode", choices=["strong", "weak"])
    parser.add_argument(
        "--ranks", type=lambda text: sorted(map(int, text.split(","))), default="1,2"
    )
    parser.add_argument("--threads", type=int, default=1, help="of each rank")
    parser.add_argument(
        "--work", type=float, default=1.0, help="in all if strong; else for each rank"
    )
    parser.add_argument("--scheduler", choices=["local", "slurm", "pbs"], default="local")
    parser.add_argument("--submit", default="", help="more options for sbatch or qsub")
    parser.add_argument("--folder", type=Path, help="default: perf/work/METHOD-MODE")
    given = parser.parse_args()
    given.folder = given.folder or WORK / f"{given.method}-{given.mode}"
    Campaign(**vars(given)).advance()


if __name__ == "__main__":
    main()
