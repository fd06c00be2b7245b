"""What the root writes at the end. Every file is drafted before the first is replaced."""

import contextlib
import itertools
import logging
from collections.abc import Iterator
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen import storage
from hpcgen.analyses.options import SETTINGS, Learning
from hpcgen.analyses.session import Session
from hpcgen.analyses.smurf.columns import UNKNOWN
from hpcgen.analyses.smurf.data import Data
from hpcgen.analyses.smurf.growing import Growth
from hpcgen.analyses.smurf.scoring import Pooling, Scoring
from hpcgen.analyses.smurf.tuning import ALL, Trial, winners
from hpcgen.io import models, parsmurf, plots, tsv

log = logging.getLogger(__name__)

IMPORTANCES, TRIALS = ".importances.tsv", ".trials.tsv"
_DIGITS = 9  # tell any two float32 apart, so that the table gives the summary's metrics


@dataclass
class Results:
    session: Session
    data: Data
    request: Learning
    drafts: contextlib.ExitStack
    facts: dict[str, Any] = field(default_factory=dict)  # for the summary
    plotted: dict[str, np.ndarray | list[str]] = field(default_factory=dict)
    written: list[Path] = field(default_factory=list)

    def scores(self, scoring: Scoring, pooling: Pooling) -> None:
        path = self._draft(self.session.path(".tsv"))
        header, columns = ("ID", "LABEL", "FOLD", "SCORE"), self._columns(scoring, pooling)
        self.facts["n_results"] = tsv.write(path, header, columns, _DIGITS)
        if self.request.out_file:
            every = (own for _, own in scoring.in_order(pooling))
            parsmurf.write_predictions(draft := self._draft(self.request.out_file), every)
            self.session.note_export(self.request.out_file, draft)
        self.facts |= {"auroc": None, "average_precision": None}
        if self.data.labels is not None:
            self._metrics(scoring, pooling, self.data.labels)

    def model(self, path: Path, growth: Growth, number: int) -> None:
        (n_negatives, n_positives), own = self.data.sheet.training(()), growth.ensembles[number]
        about = {"settings": asdict(own.settings), "seed": self.session.options.seed}
        about |= {"n_positives": n_positives, "n_negatives": n_negatives}
        models.write(self._draft(path), self.data.sheet.features, about, growth.parts(number))
        self.facts |= {"model": str(path), "settings": about["settings"]}

    def importances(self, shares: np.ndarray) -> None:
        order = np.argsort(-shares, kind="stable")
        names = [self.data.sheet.features[at] for at in order]
        self.plotted |= {"features": names, "importances": shares[order]}
        if self.request.importances:
            path = self._draft(self.session.path(IMPORTANCES))
            tsv.write(path, ["FEATURE", "IMPORTANCE"], [(tsv.text_cells(names), shares[order])])

    def trials(self, trials: list[Trial]) -> None:
        best, names = winners(trials), [*tsv.text_cells(self.data.fold_names), "all"]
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
        tsv.write(self._draft(self.session.path(TRIALS)), header, [columns])
        self.plotted["trials"] = values[:, 1].reshape(len(names), -1)
        for fold, facts in enumerate(self.facts["folds"]):
            facts["settings"] = asdict(best[fold].settings)
        self.facts["n_evaluations"] = n_each
        chosen = " ".join(f"--{name} {own}" for name, own in asdict(best[ALL].settings).items())
        log.info("The final model has %s.", chosen)

    def finish(self) -> None:
        plots.write(self._draft(self.session.path(plots.SUFFIX)), self.plotted)
        self.session.forget_earlier(".json", IMPORTANCES, TRIALS)
        self.drafts.close()
        log.info("Wrote %s.", ", ".join(map(str, self.written[:-1])))

    def _draft(self, path: Path) -> Path:
        self.written.append(path)
        return self.drafts.enter_context(storage.publishing(path))

    def _columns(self, scoring: Scoring, pooling: Pooling) -> Iterator[list]:
        data, sheet = self.data, self.data.sheet
        ids = None if data.id_column is None else sheet.examples.column(data.id_column)
        label_names = np.array(["0", "1", "NA"], object)
        fold_names = np.array(tsv.text_cells(data.fold_names) or ["NA"], object)
        are_numbers = fold_names.tolist() == list(map(str, range(len(fold_names))))  # print faster
        for rows, scores in scoring.in_order(pooling):
            self.session.stopper.check()
            labels = np.full(len(scores), UNKNOWN) if data.labels is None else data.labels[rows]
            yield [
                tsv.text_cells(list(itertools.islice(ids, len(scores)))) if ids else np.r_[rows],
                label_names[labels].tolist() if labels.max() == UNKNOWN else labels,
                sheet.folds_of(rows) if are_numbers else fold_names[sheet.folds_of(rows)].tolist(),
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
