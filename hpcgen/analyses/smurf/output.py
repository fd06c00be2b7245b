"""What the root writes at the end. Every file is drafted before the first is replaced."""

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
from hpcgen.kernels.text import DIGITS
from hpcgen.run.context import RunContext
from hpcgen.run.results import Results

log = logging.getLogger(__name__)

IMPORTANCES, TRIALS = ".importances.tsv", ".trials.tsv"
_DIGITS = 9  # tell any two float32 apart, so that the table gives the summary's metrics


@dataclass
class Output:
    """Adds each kind of result, and collects the summary's facts."""

    context: RunContext
    data: Data
    options: SmurfOptions
    results: Results
    facts: dict[str, Any] = field(default_factory=lambda: {"n_results": 0})
    plotted: dict[str, np.ndarray | list[str]] = field(default_factory=dict)
    written: list[Path] = field(default_factory=list)

    def scores(self, scoring: Scoring, pooling: Pooling) -> None:
        header = "ID", "LABEL", "FOLD", "SCORE"
        chunks = self._columns(scoring, pooling)
        self.facts["n_results"] = self._add_table(".tsv", header, chunks, _DIGITS)
        if out_file := self.options.out_file:
            draft = self._draft(out_file)
            parsmurf.write_predictions(draft, (scores for _, scores in scoring.in_order(pooling)))
            self.context.outputs.note_export(out_file, draft)
        self.facts |= {"auroc": None, "average_precision": None}
        if self.data.labels is not None:
            self._metrics(scoring, pooling, self.data.labels)

    def model(self, path: Path, growth: Growth, number: int) -> None:
        (n_negatives, n_positives), own = self.data.table.training(()), growth.ensembles[number]
        about = {"settings": asdict(own.settings), "seed": self.context.options.seed}
        about |= {"n_positives": n_positives, "n_negatives": n_negatives}
        models.write(self._draft(path), self.data.table.features, about, growth.parts(number))
        self.facts |= {"model": str(path), "settings": about["settings"]}

    def importances(self, shares: np.ndarray) -> None:
        order = np.argsort(-shares, kind="stable")
        names = [self.data.table.features[at] for at in order]
        self.plotted |= {"features": names, "importances": shares[order]}
        if self.options.importances:
            self._add_table(IMPORTANCES, ["FEATURE", "IMPORTANCE"], [(names, shares[order])])

    def trials(self, trials: list[Trial]) -> None:
        best, names = winners(trials), [*self.data.fold_names, "all"]
        trials = sorted(trials, key=lambda trial: trial.outer % len(names))
        n_each, values = len(trials) // len(names), np.array([own[2:] for own in trials])
        columns: list = [
            [names[own.outer] for own in trials],
            np.arange(len(trials)) % n_each + 1,
            *np.array([astuple(own.settings) for own in trials]).T,
            *values.T,
            np.array([own is best[own.outer] for own in trials], int),
        ]
        header = "FOLD", "TRIAL", *map(str.upper, SETTINGS), "AUROC", "AVERAGE_PRECISION", "CHOSEN"
        self._add_table(TRIALS, header, [columns])
        self.plotted["trials"] = values[:, 1].reshape(len(names), -1)
        for fold, facts in enumerate(self.facts["folds"]):
            facts["settings"] = asdict(best[fold].settings)
        self.facts["n_evaluations"] = n_each
        chosen = " ".join(f"--{name} {own}" for name, own in asdict(best[ALL].settings).items())
        log.info("The final model has %s.", chosen)

    def finish(self) -> None:
        self.results.add_plots(self.plotted)
        self.results.supersede(IMPORTANCES, TRIALS)
        self.results.announce(f"Wrote {', '.join(map(str, self.written))}.")

    def _draft(self, path: Path) -> Path:
        self.written.append(path)
        return self.results.draft(path)

    def _add_table(
        self, suffix: str, header: Sequence[str], chunks: Iterable[Any], digits: int = DIGITS
    ) -> int:
        self.written.append(self.context.path(suffix))
        return self.results.add_table(suffix, header, chunks, digits)

    def _columns(self, scoring: Scoring, pooling: Pooling) -> Iterator[list]:
        data, table = self.data, self.data.table
        ids = None if data.id_column is None else table.examples.column(data.id_column)
        label_names = np.array(["0", "1", "NA"], object)
        fold_names = np.array(data.fold_names or ["NA"], object)
        are_numbers = fold_names.tolist() == list(map(str, range(len(fold_names))))  # print faster
        for rows, scores in scoring.in_order(pooling):
            labels = np.full(len(scores), UNKNOWN) if data.labels is None else data.labels[rows]
            yield [
                list(itertools.islice(ids, len(scores))) if ids else np.r_[rows],
                label_names[labels].tolist() if labels.max() == UNKNOWN else labels,
                table.folds_of(rows) if are_numbers else fold_names[table.folds_of(rows)].tolist(),
                scores,
            ]

    def _metrics(self, scoring: Scoring, pooling: Pooling, labels: np.ndarray) -> None:
        names = self.data.fold_names
        pooled, *each = scoring.rankings(
            labels, [pooling, *({f: pooling[f]} for f in range(len(names)))]
        )
        self.facts |= (found := pooled.metrics())
        self.plotted["ranking"] = pooled.counts
        if each:
            self.facts["folds"] = [
                {
                    "fold": name,
                    "n_rows": int(own.counts.sum()),
                    "n_positives": int(own.counts[1].sum()),
                }
                | own.metrics()
                for name, own in zip(names, each, strict=True)
            ]
        if found["auroc"] is not None:
            chance = pooled.counts[1].sum() / pooled.counts.sum()
            log.info(
                "AUROC %.4f, average precision %.4f (by chance %.2g).", *found.values(), chance
            )
