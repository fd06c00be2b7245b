"""The report of hpcgen smurf."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from hpcgen.reports.content import Report, Results, Section
from hpcgen.reports.drawing import BLUE, GREY, ORANGE, canvas, short

_TITLES = {"cv": "cross-validation", "train": "training", "predict": "prediction", "tune": "tuning"}
_COLUMNS = {"fold": "Fold", "n_rows": "Rows", "n_positives": "Positives", "auroc": "AUROC"}
_COLUMNS["average_precision"] = "Average precision"
_FEATURES = 25


def report(results: Results) -> Report:
    facts = results.summary
    headlines = {
        "Rows": facts["n_rows"],
        "Features": facts["n_features"],
        "Positives": facts["n_positives"],
    }
    headlines |= {"AUROC": facts.get("auroc"), "Average precision": facts.get("average_precision")}
    return Report(
        f"Forests for a rare class: {_TITLES[facts['mode']]}", headlines, list(_sections(results))
    )


def _sections(results: Results) -> Iterator[Section]:
    facts, plots = results.summary, results.plots
    if facts.get("auroc") is not None and "ranking" in plots:
        yield _curves(plots["ranking"], facts["mode"])
    elif facts["n_results"]:
        yield _scores(results)
    if "folds" in facts:
        table = pd.DataFrame([own | own.get("settings", {}) for own in facts["folds"]])
        text = "Each fold, scored by forests that did not see it."
        text += " Its settings were chosen on the other folds." * ("settings" in table)
        yield Section(
            "Folds",
            text,
            table=table.drop(columns="settings", errors="ignore").rename(columns=_COLUMNS),
        )
    if "importances" in plots:
        yield _importances(plots["features"], plots["importances"])
    if "trials" in plots:
        yield _trace(plots["trials"])
    text = "Those of the final model." if facts["mode"] == "tune" else "Of the forests."
    yield Section("Settings", text, table=pd.DataFrame([facts["settings"]]))


def _curves(counts: np.ndarray, mode: str) -> Section:
    """counts are by class, from the lowest scores to the highest."""
    false, true = np.cumsum(counts[:, counts.any(axis=0)][:, ::-1], axis=1)
    figure, (left, right) = canvas(9, 4.2, 1, 2)
    precision = true / (true + false)
    left.step(np.append(0, true / true[-1]), np.append(precision[0], precision), color=BLUE)
    left.axhline(precision[-1], color=GREY, linestyle="--", linewidth=1, label="Chance")
    left.set(
        xlabel="Recall",
        ylabel="Precision",
        title="Precision and recall",
        xlim=(0, 1),
        ylim=(-0.01, 1.02),
    )
    right.plot(np.append(0, false / false[-1]), np.append(0, true / true[-1]), color=BLUE)
    right.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1, label="Chance")
    right.set(
        xlabel="False positive rate", ylabel="Recall", title="ROC", xlim=(-0.01, 1), ylim=(0, 1.02)
    )
    right.legend(loc="lower right")
    text = "Of the labelled rows." if mode == "predict" else "Of the held-out scores of all folds."
    return Section(
        "How well the scores rank",
        f"{text} For a rare class, precision is the telling one.",
        ("curves", figure),
    )


def _scores(results: Results) -> Section:
    edges, (figure, axes) = np.linspace(0, 1, 51), canvas(7, 3.4)
    axes.stairs(
        sum(np.histogram(own, edges)[0] for own in results.column("SCORE")),
        edges,
        fill=True,
        color=BLUE,
    )
    axes.set(xlabel="Score", ylabel="Rows")
    return Section(
        "Scores", "They rank the rows, and are not calibrated probabilities.", ("scores", figure)
    )


def _importances(names: np.ndarray, shares: np.ndarray) -> Section:
    n_shown = min(len(names), _FEATURES)
    figure, axes = canvas(7, 0.9 + 0.2 * n_shown)
    labels = [short(name, 32) for name in names[:n_shown]]
    axes.barh(range(n_shown), 100 * shares[:n_shown], color=BLUE, tick_label=labels)
    axes.set(xlabel="Share of the decrease in impurity, %", ylim=(n_shown - 0.4, -0.6))
    text = f"The first {n_shown} of {len(names):,}. " * (n_shown < len(names))
    return Section(
        "Importance of the features",
        f"{text}This measure favours features with many values.",
        ("importances", figure),
    )


def _trace(trials: np.ndarray) -> Section:
    """The last row is the search on all folds."""
    numbers, (figure, axes) = 1 + np.arange(trials.shape[1]), canvas(7.5, 3.6)
    best = np.fmax.accumulate(trials, axis=1)
    axes.step(numbers, best[:-1].T, where="post", color=GREY, linewidth=0.7)[0].set_label(
        "Best so far, without one fold"
    )
    axes.step(numbers, best[-1], where="post", color=ORANGE, label="Best so far, on all rows")
    axes.plot(numbers, trials[-1], "o", color=BLUE, markersize=4, label="Each setting, on all rows")
    axes.set(xlabel="Settings tried", ylabel="Inner average precision")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper center", ncols=3, fontsize=8)
    text = "These figures chose the settings, so they are optimistic. The curves above are not."
    return Section("The search", text, ("tuning", figure))
