"""The job that retests findings with the single variants that might explain them."""

from dataclasses import dataclass

import numpy as np

from hpcgen.jobs import TaskContext
from hpcgen.methods.verdicts import neighbours, selection
from hpcgen.methods.verdicts.retests import Retest
from hpcgen.methods.verdicts.terms import Candidates, FileCalls

NO_TERM = -1

_TASK_FINDINGS = 32


@dataclass(frozen=True)
class RetestJob:
    """Each task saves two arrays for some findings. Neither depends on the other findings.

    `scores` (findings, 2) has the fields of retests.Retested, and `terms` (findings, MOST_TERMS)
    has the terms that were selected, followed by NO_TERM.
    """

    calls: FileCalls
    retest: Retest
    ends: np.ndarray  # (findings, order): the file's numbers of their variants, ascending
    scores: np.ndarray  # (findings,): their -log10 P

    @property
    def n_tasks(self) -> int:
        return -(-len(self.ends) // _TASK_FINDINGS)

    @property
    def task_sizes(self) -> list[int]:
        return [len(self.ends[_findings_of(task)]) for task in range(self.n_tasks)]

    def run(self, task: int, context: TaskContext) -> None:
        findings = self.ends[_findings_of(task)]
        scores = self.scores[_findings_of(task)]
        near = neighbours.find(self.calls, _distinct([findings.ravel()]), context.check)

        retested = np.empty((len(findings), 2))
        terms = np.full((len(findings), selection.MOST_TERMS), NO_TERM)
        for row, (ends, score) in enumerate(zip(findings, scores.tolist(), strict=True)):
            context.check()
            copies = self.calls.copies(ends)
            candidates = Candidates(self.calls, _distinct([near[end] for end in ends.tolist()]))
            given = selection.main_effects(self.retest.design, copies)
            selected = selection.select(self.retest.null_model, given, candidates)
            terms[row, : len(selected)] = selected
            retested[row] = self.retest.run(copies, candidates.values(selected), score)
        context.save("scores", retested)
        context.save("terms", terms)


def _findings_of(task: int) -> slice:
    return slice(task * _TASK_FINDINGS, (task + 1) * _TASK_FINDINGS)


def _distinct(arrays: list[np.ndarray]) -> np.ndarray:
    """Return the ascending numbers that occur in any of some arrays."""
    return np.flatnonzero(np.bincount(np.concatenate(arrays)))
