"""The report of `hpcgen smurf`, in any of its modes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from hpcgen.reports import opening
from hpcgen.reports.content import Report, Results, Section
from hpcgen.reports.drawing import BLUE, GREY, ORANGE, new_figure, new_panels, shorten

_MODE_NAMES = {
    "cv": "cross-validation",
    "train": "training",
    "predict": "prediction",
    "tune": "tuning",
}
_FOLD_HEADINGS = {
    "fold": "Fold",
    "n_rows": "Rows",
    "n_positives": "Positives",
    "auroc": "AUROC",
    "average_precision": "Average precision",
}
# By mode: what was done with the rows, and what to do next.
_STEPS = {
    "cv": ("cross-validated on", "hpcgen smurf train makes a model of all the rows."),
    "train": ("trained on", "score new rows with hpcgen smurf predict."),
    "predict": ("used to score", "follow up the rows with the highest SCORE."),
    "tune": ("tuned and trained on", "score new rows with hpcgen smurf predict."),
}
# By the summary's dealt_by: how the folds kept neighbours from flattering the scores.
_NEIGHBOURS = {
    "window": "Rows known to lie in the same window of 1 Mb shared a fold.",
    "band": "Rows in the same cytogenetic band shared a fold.",
    "group": "Rows of the same group shared a fold.",
}
_MAX_SHOWN_FEATURES = 25


def report(results: Results) -> Report:
    """Return the report of a cross-validation, a training, a prediction or a tuning."""
    summary = results.summary
    headlines = {
        "Rows": summary["n_rows"],
        "Features": summary["n_features"],
        "Positives": summary["n_positives"],
        "AUROC within folds": summary.get("auroc_within_folds"),
        "AUROC": None if "auroc_within_folds" in summary else summary.get("auroc"),
        "Average precision": summary.get("average_precision"),
    }
    title = f"Forests for a rare class: {_MODE_NAMES[summary['mode']]}"
    return Report(title, headlines, list(_sections(results)))


def _sections(results: Results) -> Iterator[Section]:
    """Yield each section for which the run's mode has left something to show."""
    summary = results.summary
    plots = results.plots
    yield _opening(summary)
    if summary.get("auroc") is not None and "ranking" in plots:
        yield _curves(plots["ranking"], summary["mode"])
    elif summary["n_results"]:
        yield _score_histogram(results)
    if "folds" in summary:
        yield _folds(summary["folds"])
    if "importances" in plots:
        yield _importances(plots["features"], plots["importances"])
    if "trials" in plots:
        yield _tuning_trace(plots["trials"])
    text = "Those of the final model." if summary["mode"] == "tune" else "Of the forests."
    yield Section("Settings", text, table=pd.DataFrame([summary["settings"]]))


def _opening(summary: dict[str, Any]) -> Section:
    mode = summary["mode"]
    done, next_step = _STEPS[mode]
    analysed = (
        f"Forests were {done} {summary['n_rows']:,} rows of {summary['n_features']:,} features."
    )
    if summary["n_positives"]:
        analysed += f" The rare class has {summary['n_positives']:,} of them."
    found = ""
    if summary.get("auroc") is not None:
        found = (
            f"The average precision is {summary['average_precision']:.2g}, where chance gives "
            f"about {summary['n_positives'] / summary['n_rows']:.2g}."
        )
    trust = "The scores rank the rows, and are not probabilities."
    if mode in ("cv", "tune"):
        trust = "Each row was scored by forests that did not see it. " + _NEIGHBOURS.get(
            summary.get("dealt_by", ""),
            "That still flatters them if neighbouring rows are in different folds, which --group, "
            "--cytobands, or --chrom and --pos prevent.",
        )
        if summary.get("auroc") is not None and not _beats_chance(summary):
            found += " The forests do no better than chance."
            next_step = "look for better features, or more positives, before you use a model."
    return opening.section(analysed, found, trust, next_step)


def _beats_chance(summary: dict[str, Any]) -> bool:
    """Return whether the AUROC is 1.96 of its standard errors under chance above one half."""
    n_rows, n_positives = summary["n_rows"], summary["n_positives"]
    variance = (n_rows + 1) / (12 * n_positives * (n_rows - n_positives))
    return summary.get("auroc_within_folds", summary["auroc"]) > 0.5 + 1.96 * variance**0.5


def _curves(counts: np.ndarray, mode: str) -> Section:
    """Return a section with the precision-recall curve and the ROC curve.

    `counts` has shape (2, n_scores). It holds the numbers of negative and of positive rows at each
    score, from the lowest to the highest.
    """
    # Lower the threshold through each score that some row has, from the highest.
    counts_best_first = counts[:, counts.any(axis=0)][:, ::-1]
    false_positives, true_positives = np.cumsum(counts_best_first, axis=1)
    precision = true_positives / (true_positives + false_positives)
    # Both curves start from a threshold that no row reaches.
    recall = np.append(0, true_positives / true_positives[-1])
    false_positive_rate = np.append(0, false_positives / false_positives[-1])

    figure, (precision_panel, roc_panel) = new_panels(9, 4.2, 1, 2)
    precision_panel.step(recall, np.append(precision[0], precision), color=BLUE)
    share_of_positives = precision[-1]  # at the lowest threshold, every row is called positive
    precision_panel.axhline(
        share_of_positives, color=GREY, linestyle="--", linewidth=1, label="Chance"
    )
    precision_panel.set(
        xlabel="Recall",
        ylabel="Precision",
        title="Precision and recall",
        xlim=(0, 1),
        ylim=(-0.01, 1.02),
    )

    roc_panel.plot(false_positive_rate, recall, color=BLUE)
    roc_panel.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1, label="Chance")
    roc_panel.set(
        xlabel="False positive rate", ylabel="Recall", title="ROC", xlim=(-0.01, 1), ylim=(0, 1.02)
    )
    roc_panel.legend(loc="lower right")

    text = "Of the labelled rows." if mode == "predict" else "Of the held-out scores of all folds."
    if mode == "tune":
        text += " Each fold has its own settings and scale, so pooling may understate them."
    text += " For a rare class, precision is the telling one."
    return Section("How well the scores rank", text, ("curves", figure))


def _score_histogram(results: Results) -> Section:
    """Return a section with a histogram of the scores, for a run that has no curves to show."""
    bin_edges = np.linspace(0, 1, 51)
    counts = sum(np.histogram(piece, bin_edges)[0] for piece in results.column("SCORE"))
    figure, axes = new_figure(7, 3.4)
    axes.stairs(counts, bin_edges, fill=True, color=BLUE)
    axes.set(xlabel="Score", ylabel="Rows")
    text = "They rank the rows, and are not calibrated probabilities."
    return Section("Scores", text, ("scores", figure))


def _folds(folds: list[dict[str, Any]]) -> Section:
    """Return a section with a table of each fold's metrics, and its settings if they were tuned."""
    table = pd.DataFrame([fold | fold.get("settings", {}) for fold in folds])
    text = "Each fold, scored by forests that did not see it."
    if "settings" in table:
        text += " Its settings were chosen on the other folds."
        table = table.drop(columns="settings")  # each setting has a column of its own
    return Section("Folds", text, table=table.rename(columns=_FOLD_HEADINGS))


def _importances(names: np.ndarray, shares: np.ndarray) -> Section:
    """Return a section with a bar for each of the first features, which are the most important."""
    n_shown = min(len(names), _MAX_SHOWN_FEATURES)
    figure, axes = new_figure(7, 0.9 + 0.2 * n_shown)
    labels = [shorten(name, 32) for name in names[:n_shown]]
    axes.barh(range(n_shown), 100 * shares[:n_shown], color=BLUE, tick_label=labels)
    # The limits are reversed, which puts the first bar on top.
    axes.set(xlabel="Share of the decrease in impurity, %", ylim=(n_shown - 0.4, -0.6))
    text = "This measure favours features with many values."
    if n_shown < len(names):
        text = f"The first {n_shown} of {len(names):,}. {text}"
    return Section("Importance of the features", text, ("importances", figure))


def _tuning_trace(trials: np.ndarray) -> Section:
    """Return a section that plots how the searches for the best settings improved.

    `trials` has shape (n_folds + 1, n_trials), and holds the inner average precision of each trial.
    Row f is the search that leaves fold f out, and the last row is the search on all folds.
    """
    numbers = 1 + np.arange(trials.shape[1])
    best_so_far = np.fmax.accumulate(trials, axis=1)

    figure, axes = new_figure(7.5, 3.6)
    fold_lines = axes.step(numbers, best_so_far[:-1].T, where="post", color=GREY, linewidth=0.7)
    fold_lines[0].set_label("Best so far, without one fold")  # one entry of the legend for all
    axes.step(
        numbers, best_so_far[-1], where="post", color=ORANGE, label="Best so far, on all rows"
    )
    axes.plot(numbers, trials[-1], "o", color=BLUE, markersize=4, label="Each setting, on all rows")
    axes.set(xlabel="Settings tried", ylabel="Inner average precision")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper center", ncols=3, fontsize=8)
    text = "These figures chose the settings, so they are optimistic. The curves above are not."
    return Section("The search", text, ("tuning", figure))
