"""Tables and plots of scaling campaigns: python -m perf.scaling_report FOLDER...

Each folder gets scaling.tsv, with a row for each rank of each run, and scaling.png.
"""

import json
import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

STAGES = ["start", "read", "compute", "wait", "write"]


def records(folder: Path) -> pd.DataFrame:
    about, rows = json.loads((folder / "campaign.json").read_text()), []
    for path in folder.glob("ranks*.json"):
        facts = json.loads(path.read_text())
        rank_times = pd.DataFrame(facts["rank_seconds"]).rename_axis("rank").reset_index()
        rows.append(rank_times.assign(ranks=facts["ranks"], seconds=facts["seconds"]["total"]))
    if not rows:
        sys.exit(f"No run of {folder} has finished.")
    table = pd.concat(rows).sort_values(["ranks", "rank"], ignore_index=True)
    growth = table["ranks"] / table["ranks"][0]
    table["speed_up"] = (
        table["seconds"][0] / table["seconds"] * (growth if about["mode"] == "weak" else 1)
    )
    table["efficiency"] = table["speed_up"] / growth
    first = ["method", "mode", "ranks", "seconds", "speed_up", "efficiency", "rank"]
    return table.assign(**about)[first + STAGES]


def plot(table: pd.DataFrame, folder: Path) -> Figure:
    runs, figure = table.groupby("ranks").first(), Figure((13, 4), layout="constrained")
    facts = json.loads((folder / f"ranks{runs.index[0]}.json").read_text())
    title = "{}, {} scaling".format(*table.loc[0, ["method", "mode"]])
    title += (
        f": {facts['n_tests']:.2g} tests in {runs['seconds'].iloc[0]:.1f} s at the first point. "
    )
    title += f"Threads for each rank: {facts['threads'] // facts['ranks']}"
    figure.suptitle(f"{title}. {(folder / 'processor').read_text()}")
    speed_up, efficiency, split = figure.subplots(1, 3)
    speed_up.loglog(runs.index, runs["speed_up"], "o-", label="measured", base=2)
    speed_up.loglog(runs.index, runs.index / runs.index[0], ":k", label="ideal", base=2)
    speed_up.set(xlabel="Ranks", ylabel="Speed-up")
    speed_up.yaxis.set_major_formatter("{x:g}")
    for ranks, factor in runs["speed_up"].items():
        speed_up.annotate(f"{factor:.3g}", (ranks, factor), (4, -12), textcoords="offset points")
    speed_up.legend()
    efficiency.semilogx(runs.index, 100 * runs["efficiency"], "o-", base=2)
    efficiency.set(xlabel="Ranks", ylabel="Efficiency, %", ylim=(0, 110))
    for axes in (speed_up, efficiency):
        axes.set_xticks(runs.index, map(str, runs.index))
    last = table[table["ranks"] == runs.index[-1]]
    edges, bottom = [rank - 0.5 for rank in range(len(last) + 1)], 0 * last["start"].to_numpy()
    for stage in STAGES:
        split.stairs(
            top := bottom + last[stage].to_numpy(), edges, baseline=bottom, fill=True, label=stage
        )
        bottom = top
    split.set(xlabel=f"Rank, of {len(last):,}", ylabel="Seconds")
    split.xaxis.get_major_locator().set_params(integer=True)
    split.legend(loc="upper left", bbox_to_anchor=(1, 1), reverse=True)
    return figure


def main(folders: list[str]) -> None:
    names = [
        "Method",
        "Scaling",
        "Ranks",
        "Seconds",
        "Speed-up",
        "Efficiency",
        *map(str.title, STAGES),
    ]
    print("| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|")
    for folder in map(Path, folders):
        (table := records(folder)).to_csv(folder / "scaling.tsv", sep="\t", index=False)
        plot(table, folder).savefig(folder / "scaling.png", dpi=120)
        for _, run in table.groupby("ranks"):
            first_row, shares = run.iloc[0], run[STAGES].sum() / run[STAGES].sum().sum()
            cells = [
                first_row["method"],
                first_row["mode"],
                str(first_row["ranks"]),
                f"{first_row['seconds']:.1f}",
            ]
            cells += [
                f"{first_row['speed_up']:.2f}",
                *map("{:.0%}".format, [first_row["efficiency"], *shares]),
            ]
            print("| " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
