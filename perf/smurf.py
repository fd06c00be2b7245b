"""hpcgen smurf beside the same algorithm in plain scikit-learn, and beside parSMURF.

python -m perf.smurf [cv] [predict] [ranks] [paper] [search] [--parsmurf PATH]
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

from perf import plain_smurf
from perf.harness import (
    CORES,
    WORK,
    hpcgen,
    on_one_core,
    processor_name,
    report,
    rounds,
    seconds,
    summary,
)

MIB = 2**20


def simulated(n_rows: int, *design: object) -> str:
    name = "_".join(map(str, ("rare", n_rows, *design))).replace("-", "")
    if not (WORK / f"{name}.h5").exists():
        on_one_core(hpcgen("simulate", "imbalanced", "--rows", n_rows, *design, "--out", name))
    return f"{name}.h5"


def smurf(mode: str, data: str, *options: object, out: str = "smurf", ranks: int = 1) -> list:
    return hpcgen("smurf", mode, "--data", data, *options, "--restart", "--out", out, ranks=ranks)


def plain(mode: str, data: str, n_parts: int) -> float:
    return on_one_core([sys.executable, plain_smurf.__file__, mode, data, n_parts])


def aurocs() -> str:
    peer_auroc = float((WORK / "plain.txt").read_text().split()[0])
    return f"AUROC {summary('smurf')['auroc']:.3f} against {peer_auroc:.3f}"


def cv(parsmurf: Path | None = None) -> None:
    warm_up()
    data = simulated(200_000)
    command = smurf("cv", data, "--parts", 32)
    ours, peer_time = on_one_core(command), plain("cv", data, 32)
    figure = f"{peer_time / ours:.1f}x scikit-learn ({ours:.1f} s); {aurocs()}"
    report("smurf cv, 200,000 x 30", figure, "floor 3, goal 6", command)
    if parsmurf:
        x, y = plain_smurf.read(WORK / data)
        np.savetxt(WORK / "data.txt", x, "%.6f")
        np.savetxt(WORK / "labels.txt", y, "%d")
        settings = {"nParts": 32, "fp": 2, "ratio": 3, "k": 5, "nTrees": 10, "mtry": 5}
        config = {
            "exec": {"mode": "cv", "seed": 1, "ensThrd": 1, "rfThrd": 1},
            "data": {"dataFile": "data.txt", "labelFile": "labels.txt", "outFile": "scores.txt"},
            "folds": {"nFolds": 10},
            "params": {key: [value] for key, value in settings.items()},
        }
        (WORK / "config.json").write_text(json.dumps(config))
        ours = on_one_core(hpcgen("smurf", "cv", "--config", "config.json"))
        peer_time = on_one_core([parsmurf, "--cfg", "config.json"])
        report(
            "  from parSMURF's files", f"{peer_time / ours:.1f}x parSMURF ({ours:.1f} s)", "floor 5"
        )


def predict() -> None:
    training, data = simulated(1_000_000), simulated(2_000_000, "--seed", 2)
    on_one_core(smurf("train", training, out="forests"))
    plain("train", training, 100)
    ours = on_one_core(command := smurf("predict", data, "--model", "forests.h5"))
    peer_time = plain("predict", data, 100)
    figure = f"{peer_time / ours:.1f}x scikit-learn ({ours:.1f} s); {aurocs()}"
    report("smurf predict, 2e6 rows x 1,000 trees", figure, "floor 3, goal 8", command)


def ranks() -> None:
    options = "cv", simulated(1_000_000), "--threads", 1
    command = smurf(*options, ranks=2)
    launches = (
        [(smurf(*options, out=f"smurf{core}"), [core]) for core in CORES[:2]],
        [(command, CORES[:2])],
    )
    apart, together = np.median([[seconds(*jobs) for jobs in launches] for _ in rounds(3)], axis=0)
    figure = f"{apart / together / 2:.0%} ({together:.1f} s)"
    report("smurf cv, 1e6 x 30, two ranks", figure, "floor 85%, goal 95%", command, 2)


def paper() -> None:
    def timed(what: str, mode: str, *options: object, out: str = "smurf") -> None:
        taken, facts = seconds((smurf(mode, *options, out=out), CORES)), summary(out)
        auroc = f", AUROC {facts['auroc']:.3f}" if "auroc" in facts else ""
        report(
            what,
            f"{taken:.0f} s on {len(CORES)} cores, {facts['peak_memory'] / MIB:.0f} MiB{auroc}",
        )

    settings = "--fp", 1, "--ratio", 1
    timed("synth_1, cv", "cv", simulated(10**6), *settings, "--parts", 128, "--trees", 128)
    data = simulated(10**7), "--memory", "1G"
    timed("synth_2, train", "train", *data, *settings, "--parts", 64, "--trees", 32, out="synth_2")
    timed("synth_2, predict", "predict", *data, "--model", "synth_2.h5")


def search() -> None:
    data = simulated(4000, "--features", 10, "--positives", 100)
    space = "--parts", "2,4,8,16", "--fp", "0,1,2,4", "--ratio", "1,3,9", "--mtry", "1,3,9"
    best = {}
    for how in ("grid",), ("sklearn", 36), ("gpyopt", 36):
        chosen = (
            ("--optimizer", how[0], "--evaluations", how[1]) if how[1:] else ("--search", "grid")
        )
        seconds((smurf("tune", data, *space, "--folds", 4, *chosen), CORES))
        trials = np.genfromtxt(WORK / "smurf.trials.tsv", names=True)["AVERAGE_PRECISION"]
        best[how[0]] = trials.reshape(5, -1).max(axis=1)
        short = best["grid"] - best[how[0]]
        figure = f"best {best[how[0]][-1]:.3f}, median {np.median(trials):.3f}; "
        figure += f"short by {short.round(3)}"
        report(f"search by {how[0]}, {len(trials) // 5} settings", figure, "within 0.01")


def warm_up() -> None:
    on_one_core(smurf("cv", simulated(1000, "--positives", 40), "--parts", 8))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["cv", "predict", "ranks"])
    parser.add_argument("--parsmurf", type=Path, help="the program parSMURF1")
    arguments = parser.parse_args()
    print(processor_name())
    warm_up()
    for case in arguments.cases:
        cv(arguments.parsmurf) if case == "cv" else globals()[case]()
