"""The tables, the model and the summary's facts of hpcgen smurf, which the root writes."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.analyses.smurf.columns import UNKNOWN
from hpcgen.analyses.smurf.data import Data
from hpcgen.analyses.smurf.growing import Growth
from hpcgen.analyses.smurf.options import SETTINGS, SmurfOptions
from hpcgen.analyses.smurf.scoring import Pooling, Scoring
from hpcgen.analyses.smurf.tuning import ALL, Trial, winners
from hpcgen.io import models, parsmurf
from hpcgen.io.tsv import Column
from hpcgen.kernels.text import DIGITS
from hpcgen.methods.smurf.ranking import Ranking
from hpcgen.run.context import RunContext
from hpcgen.run.results import Results

log = logging.getLogger(__name__)

IMPORTANCES = ".importances.tsv"
TRIALS = ".trials.tsv"

# So many digits tell any two float32 apart, so the table's scores give the summary's metrics.
_SCORE_DIGITS = 9


@dataclass
class Output:
    """Adds each kind of result that a run has, and collects the summary's facts.

    Call finish() last. Every file is only a draft until all have been written.
    """

    context: RunContext
    data: Data
    options: SmurfOptions
    results: Results
    facts: dict[str, Any] = field(default_factory=lambda: {"n_results": 0})
    plotted: dict[str, np.ndarray | list[str]] = field(default_factory=dict)
    written: list[Path] = field(default_factory=list)  # for the last line of the log

    def scores(self, scoring: Scoring, pooling: Pooling) -> None:
        """Add the table of every row's score, any copy in parSMURF's format, and the metrics."""
        header = "ID", "LABEL", "FOLD", "SCORE"
        chunks = self._score_chunks(scoring, pooling)
        self.facts["n_results"] = self._add_table(".tsv", header, chunks, _SCORE_DIGITS)
        if out_file := self.options.out_file:
            draft = self._draft(out_file)
            parsmurf.write_predictions(draft, (scores for _, scores in scoring.in_order(pooling)))
            self.context.outputs.note_export(out_file, draft)
        self.facts |= {"auroc": None, "average_precision": None}
        if self.data.labels is not None:
            self._add_metrics(scoring, pooling, self.data.labels)

    def model(self, path: Path, growth: Growth, number: int) -> None:
        """Write the ensemble of this number, which has learnt from all the rows, as a model."""
        table = self.data.table
        n_negatives, n_positives = table.training_counts(held_out=())
        settings = asdict(growth.ensembles[number].settings)
        about = {
            "settings": settings,
            "seed": self.context.options.seed,
            "n_positives": n_positives,
            "n_negatives": n_negatives,
        }
        models.write(self._draft(path), table.features, about, growth.parts(number))
        self.facts |= {"model": str(path), "settings": settings}

    def importances(self, importances: np.ndarray) -> None:
        """Add the features' importances, highest first, to the plots and to a table if asked."""
        order = np.argsort(-importances, kind="stable")
        names = [self.data.table.features[feature] for feature in order]
        values = importances[order]
        self.plotted |= {"features": names, "importances": values}
        if self.options.importances:
            self._add_table(IMPORTANCES, ["FEATURE", "IMPORTANCE"], [(names, values)])

    def trials(self, trials: list[Trial]) -> None:
        """Add the table of a tuning's trials, and each fold's chosen settings.

        scores() must have been called, since the settings join the facts that it gives each fold.
        """
        # There is a search for each outer fold. The one on all rows comes last, where ALL finds it.
        search_names = [*self.data.fold_names, "all"]
        n_searches = len(search_names)
        trials_per_search = len(trials) // n_searches
        best = winners(trials)
        trials = sorted(trials, key=lambda trial: trial.outer % n_searches)

        settings = np.array([astuple(trial.settings) for trial in trials])
        precisions = np.array([trial.average_precision for trial in trials])
        columns: dict[str, Column] = {
            "FOLD": [search_names[trial.outer] for trial in trials],
            "TRIAL": np.arange(len(trials)) % trials_per_search + 1,
            **{name.upper(): values for name, values in zip(SETTINGS, settings.T, strict=True)},
            "AUROC": np.array([trial.auroc for trial in trials]),
            "AVERAGE_PRECISION": precisions,
            "CHOSEN": np.array([trial is best[trial.outer] for trial in trials], int),
        }
        self._add_table(TRIALS, list(columns), [list(columns.values())])
        self.plotted["trials"] = precisions.reshape(n_searches, -1)

        for fold, fold_facts in enumerate(self.facts["folds"]):
            fold_facts["settings"] = asdict(best[fold].settings)
        self.facts["n_evaluations"] = trials_per_search
        final_settings = asdict(best[ALL].settings)
        as_options = " ".join(f"--{name} {value}" for name, value in final_settings.items())
        log.info("The final model has %s.", as_options)

    def finish(self) -> None:
        """Add the plots, and see that no optional table of an earlier run is left beside these."""
        self.results.add_plots(self.plotted)
        self.results.supersede(IMPORTANCES, TRIALS)
        self.results.announce(f"Wrote {', '.join(map(str, self.written))}.")

    def _draft(self, path: Path) -> Path:
        """Return the temporary name for a file, and list that file as written."""
        self.written.append(path)
        return self.results.draft(path)

    def _add_table(
        self, suffix: str, header: Sequence[str], chunks: Iterable[Any], digits: int = DIGITS
    ) -> int:
        """Add a table, list it as written, and return its number of rows."""
        self.written.append(self.context.path(suffix))
        return self.results.add_table(suffix, header, chunks, digits)

    def _score_chunks(self, scoring: Scoring, pooling: Pooling) -> Iterator[list[Column]]:
        """Yield the columns ID, LABEL, FOLD and SCORE for each slab of rows.

        Numbers print faster than text, so labels and folds stay numbers wherever they can.
        """
        data = self.data
        table = data.table
        all_ids = None if data.id_column is None else table.examples.column(data.id_column)
        label_names = np.array(["0", "1", "NA"], object)
        fold_names = np.array(data.fold_names or ["NA"], object)
        folds_are_numbered = fold_names.tolist() == list(map(str, range(len(fold_names))))

        for rows, scores in scoring.in_order(pooling):
            ids: Column
            if all_ids is None:
                ids = np.arange(rows.start, rows.stop)
            else:
                ids = list(itertools.islice(all_ids, len(scores)))
            labels = np.full(len(scores), UNKNOWN) if data.labels is None else data.labels[rows]
            folds = table.folds_of(rows)
            yield [
                ids,
                label_names[labels].tolist() if labels.max() == UNKNOWN else labels,
                folds if folds_are_numbered else fold_names[folds].tolist(),
                scores,
            ]

    def _add_metrics(self, scoring: Scoring, pooling: Pooling, labels: np.ndarray) -> None:
        """Add the AUROC and the average precision of all the rows, and of each fold's."""
        fold_names = self.data.fold_names
        single_folds = [{fold: pooling[fold]} for fold in range(len(fold_names))]
        pooled, *fold_rankings = scoring.rankings(labels, [pooling, *single_folds])

        metrics = pooled.metrics()
        self.facts |= metrics
        self.plotted["ranking"] = pooled.counts
        if fold_rankings:
            self.facts["folds"] = list(map(_fold_facts, fold_names, fold_rankings))
        if metrics["auroc"] is None:
            return

        # A tuning's folds have different settings, and so scores on different scales.
        auroc = f"AUROC {metrics['auroc']:.4f}"
        if self.options.mode == "tune" and (within := _auroc_within(fold_rankings)) is not None:
            self.facts["auroc_within_folds"] = within
            auroc = f"AUROC within folds {within:.4f}"
        by_chance = pooled.counts[1].sum() / pooled.counts.sum()
        precision = metrics["average_precision"]
        log.info("%s, average precision %.4f (by chance %.2g).", auroc, precision, by_chance)


def _auroc_within(folds: list[Ranking]) -> float | None:
    """Return the AUROC of the pairs of a positive and a negative that share a fold, if any do."""
    n_pairs = [float(fold.counts.sum(axis=1).prod()) for fold in folds]
    aurocs = [fold.metrics()["auroc"] or 0 for fold in folds]
    return float(np.average(aurocs, weights=n_pairs)) if any(n_pairs) else None


def _fold_facts(name: str, ranking: Ranking) -> dict[str, Any]:
    """Return what the summary says of one fold."""
    return {
        "fold": name,
        "n_rows": int(ranking.counts.sum()),
        "n_positives": int(ranking.counts[1].sum()),
        **ranking.metrics(),
    }
