"""Nested cross-validation: a search for each outer fold, and one on all rows for the final model.

A search that holds out fold f scores fold g with an ensemble that has seen neither. That ensemble
also serves the search that holds out g, so a grid needs half as many as it seems to.
"""

import logging
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from hpcgen.analyses.smurf.data import FeatureTable
from hpcgen.analyses.smurf.engine import Engine
from hpcgen.analyses.smurf.growing import Ensemble
from hpcgen.analyses.smurf.scoring import Scoring
from hpcgen.methods.smurf.ensemble import Settings
from hpcgen.methods.smurf.search import Search
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.comm import Rooted
from hpcgen.runtime.parts import PartsFolder

log = logging.getLogger(__name__)

ALL = -1  # the outer fold of the search on all rows

Proposal = tuple[int, Settings]  # with its search's outer fold


class Trial(NamedTuple):
    outer: int
    settings: Settings
    auroc: float
    average_precision: float


def inner_ensembles(table: FeatureTable, outer: int, settings: Settings) -> dict[int, Ensemble]:
    """By the fold that each scores."""
    others = (fold for fold in range(len(table.census)) if fold != outer)
    return {
        own: Ensemble.on(table, tuple(sorted({own, outer} - {ALL})), settings) for own in others
    }


def winners(trials: list[Trial]) -> dict[int, Trial]:
    """Of each search; the first on ties."""
    ordered = sorted(trials, key=lambda trial: -trial.average_precision)
    return {trial.outer: trial for trial in reversed(ordered)}


class _Ledger:
    """The root's record of the trials, which outlives their forests and scores."""

    def __init__(self, search: Search, parts: PartsFolder, n_folds: int) -> None:
        self._search, self._parts, self._outers = search, parts, [*range(n_folds), ALL]
        stored = parts.read_notes() or []
        self.trials = [Trial(outer, Settings(*own), *values) for outer, own, *values in stored]
        if stored:
            log.info("Resuming from %s: %s.", parts.path, self._progress())

    def propose(self) -> list[Proposal]:
        return [
            (outer, own)
            for outer in self._outers
            for own in self._search.propose(self._tried(outer))
        ]

    def record(
        self, proposals: list[Proposal], metrics: list[dict], spent: list[ArrayStore]
    ) -> None:
        self.trials += [Trial(*own, **found) for own, found in zip(proposals, metrics, strict=True)]
        self._parts.write_notes([[t.outer, astuple(t.settings), *t[2:]] for t in self.trials])
        for store in spent:
            store.remove()
        best = max(self._tried(ALL).values())
        log.info("%s; the best average precision on all rows is %.4f.", self._progress(), best)

    def _tried(self, outer: int) -> dict[Settings, float]:
        return {own.settings: own.average_precision for own in self.trials if own.outer == outer}

    def _progress(self) -> str:
        return f"{len(self._tried(ALL)):,} of {self._search.n_trials:,} settings tried"


def tune(engine: Engine, search: Search, labels: np.ndarray | None) -> list[Trial]:
    """On every rank. Only the root has labels."""
    comm, table = engine.checkpoint.comm, engine.table
    ledger = Rooted(comm, lambda: _Ledger(search, engine.checkpoint.parts, len(table.census)))

    def evaluate(proposals: list[Proposal]) -> None:
        wanted = [inner_ensembles(table, *own) for own in proposals]
        growth = engine.grow(own for each in wanted for own in each.values())
        scoring: Scoring = engine.score_held_out(growth)
        numbers = {own: number for number, own in enumerate(growth.ensembles)}
        poolings = [{fold: numbers[own] for fold, own in each.items()} for each in wanted]

        def record(own: _Ledger) -> None:
            assert labels is not None
            metrics = [ranking.metrics() for ranking in scoring.rankings(labels, poolings)]
            own.record(proposals, metrics, [growth.store, scoring.store])

        ledger.do(record)

    while proposals := ledger.share(_Ledger.propose):
        evaluate(proposals)
    return ledger.share(lambda own: own.trials)
