"""Tuning by nested cross-validation.

There is one search for settings without each fold, which is that search's *outer* fold. One more
search, on all the rows, is for the final model. The searches go forward together, in rounds.

The search without fold f scores fold g with an ensemble that has seen neither. That ensemble also
serves the search without g, so a grid needs half as many ensembles as it seems to.
"""

import logging
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from hpcgen.analyses.smurf.data import FeatureTable
from hpcgen.analyses.smurf.engine import Engine
from hpcgen.analyses.smurf.growing import Ensemble
from hpcgen.analyses.smurf.scoring import Pooling
from hpcgen.methods.smurf.ensemble import Settings
from hpcgen.methods.smurf.search import Search
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.comm import Rooted
from hpcgen.runtime.parts import PartsFolder

log = logging.getLogger(__name__)

ALL = -1  # stands for the outer fold of the search on all rows

Proposal = tuple[int, Settings]  # a search's outer fold, and settings that it wants to try


class Trial(NamedTuple):
    """Settings that a search has tried, and how well they scored the rows of its inner folds."""

    outer: int
    settings: Settings
    auroc: float
    average_precision: float


def winners(trials: list[Trial]) -> dict[int, Trial]:
    """Return each search's trial of the highest average precision, by its outer fold.

    Of equally good trials, the first wins.
    """
    best: dict[int, Trial] = {}
    for trial in trials:
        if trial.outer not in best or trial.average_precision > best[trial.outer].average_precision:
            best[trial.outer] = trial
    return best


class _TrialLog:
    """The root's record of the trials. It is in the checkpoint, and outlives their forests."""

    def __init__(self, search: Search, parts: PartsFolder, n_folds: int) -> None:
        self._search = search
        self._parts = parts
        self._outer_folds = [*range(n_folds), ALL]
        self.trials = [
            Trial(outer, Settings(*settings), auroc, average_precision)
            for outer, settings, auroc, average_precision in parts.read_notes() or []
        ]
        if self.trials:
            log.info("Resuming from %s: %s.", parts.path, self._describe_progress())

    def propose(self) -> list[Proposal]:
        """Return what all the searches want to try in the next round, which is none at the end."""
        proposals = []
        for outer in self._outer_folds:
            batch = self._search.propose(self._tried(outer))
            proposals += [(outer, settings) for settings in batch]
        return proposals

    def record(
        self, proposals: list[Proposal], metrics: list[dict], spent_stores: list[ArrayStore]
    ) -> None:
        """Save a round's trials, and only then remove the forests and scores behind them."""
        for (outer, settings), trial_metrics in zip(proposals, metrics, strict=True):
            self.trials.append(Trial(outer, settings, **trial_metrics))
        notes = [
            [trial.outer, astuple(trial.settings), trial.auroc, trial.average_precision]
            for trial in self.trials
        ]
        self._parts.write_notes(notes)
        for store in spent_stores:
            store.remove()

        best = max(self._tried(ALL).values())
        progress = self._describe_progress()
        log.info("%s; the best average precision on all rows is %.4f.", progress, best)

    def _tried(self, outer: int) -> dict[Settings, float]:
        """Return the average precision of all the settings that one search has tried."""
        return {
            trial.settings: trial.average_precision for trial in self.trials if trial.outer == outer
        }

    def _describe_progress(self) -> str:
        return f"{len(self._tried(ALL)):,} of {self._search.n_trials:,} settings tried"


def tune(engine: Engine, search: Search, labels: np.ndarray | None) -> list[Trial]:
    """All ranks: run the searches to their end, and return all trials. Only the root has labels."""
    checkpoint = engine.checkpoint
    n_folds = len(engine.table.class_counts)
    trial_log = Rooted(checkpoint.comm, lambda: _TrialLog(search, checkpoint.parts, n_folds))
    while proposals := trial_log.share(_TrialLog.propose):
        _run_round(engine, proposals, labels, trial_log)
    return trial_log.share(lambda trial_log: trial_log.trials)


def _run_round(
    engine: Engine,
    proposals: list[Proposal],
    labels: np.ndarray | None,
    trial_log: Rooted[_TrialLog],
) -> None:
    """All ranks: cross-validate each proposal on its inner folds, and record the trials."""
    # Grow the ensembles of all the proposals in one job, and let them score in another.
    needed = [_inner_ensembles(engine.table, outer, settings) for outer, settings in proposals]
    growth = engine.grow(ensemble for by_fold in needed for ensemble in by_fold.values())
    scoring = engine.score_held_out(growth)

    # A proposal is judged by the scores of all its inner folds together.
    number_of = {ensemble: number for number, ensemble in enumerate(growth.ensembles)}
    poolings: list[Pooling] = []
    for by_fold in needed:
        poolings.append({fold: number_of[ensemble] for fold, ensemble in by_fold.items()})

    def record(trial_log: _TrialLog) -> None:
        assert labels is not None
        metrics = [ranking.metrics() for ranking in scoring.rankings(labels, poolings)]
        trial_log.record(proposals, metrics, [growth.store, scoring.store])

    trial_log.do(record)


def _inner_ensembles(table: FeatureTable, outer: int, settings: Settings) -> dict[int, Ensemble]:
    """Return the ensembles that try some settings for a search, by the fold that each scores."""
    ensembles = {}
    for inner in range(len(table.class_counts)):
        if inner != outer:
            held_out = (inner,) if outer == ALL else tuple(sorted([inner, outer]))
            ensembles[inner] = Ensemble.on(table, held_out, settings)
    return ensembles
