"""The job that retests findings with the single variants that might explain them."""

import math
from dataclasses import dataclass, field

import numpy as np

from hpcgen.jobs import TaskContext
from hpcgen.kernels.packing import MISSING
from hpcgen.methods.verdicts import neighbours, selection
from hpcgen.methods.verdicts.retests import Retest, Retested
from hpcgen.methods.verdicts.terms import Candidates, FileCalls

NO_TERM = -1

_TASK_FINDINGS = 32
_KNOWN_BYTES = 2**23


@dataclass(frozen=True)
class RetestJob:
    """Each task saves three arrays for some findings. No finding's results depend on the others.

    `scores` (findings, 3) has the fields of retests.Retested, and `shares` (findings,) the share of
    the samples that those rest on. `terms` (findings, MOST_TERMS) has the terms that were selected,
    followed by NO_TERM.
    """

    calls: FileCalls
    retest: Retest
    ends: np.ndarray  # (findings, order): the file's numbers of their variants, ascending
    scores: np.ndarray  # (findings,): their -log10 P
    # The neighbours of the ends that tasks have met so far, since a variant is often in many pairs.
    _known: dict[int, np.ndarray] = field(default_factory=dict)

    @property
    def n_tasks(self) -> int:
        return -(-len(self.ends) // _TASK_FINDINGS)

    @property
    def task_sizes(self) -> list[int]:
        return [len(self.ends[_findings_of(task)]) for task in range(self.n_tasks)]

    def run(self, task: int, context: TaskContext) -> None:
        findings = self.ends[_findings_of(task)]
        scores = self.scores[_findings_of(task)]
        near = self._neighbours(_union([findings.ravel()]), context)

        retested = np.empty((len(findings), len(Retested._fields)))
        shares = np.empty(len(findings))
        terms = np.full((len(findings), selection.MOST_TERMS), NO_TERM)
        for row, (ends, score) in enumerate(zip(findings, scores.tolist(), strict=True)):
            context.check()
            candidates = Candidates(self.calls, _union([near[end] for end in ends.tolist()]))
            selected, retested[row], shares[row] = self._retest(ends, score, candidates)
            terms[row, : len(selected)] = selected
        context.save("scores", retested)
        context.save("shares", shares)
        context.save("terms", terms)

    def _neighbours(self, ends: np.ndarray, context: TaskContext) -> dict[int, np.ndarray]:
        """Return the neighbours of some ends, and keep the new ones if there is room."""
        known = self._known.copy()  # which other threads may add to
        new_ends = ends[[end not in known for end in ends.tolist()]]
        found = neighbours.find(self.calls, new_ends, context.check) if len(new_ends) else {}
        known |= found
        if sum(numbers.nbytes for numbers in known.values()) <= _KNOWN_BYTES:
            self._known.update(found)
        return known

    def _retest(
        self, ends: np.ndarray, score: float, candidates: Candidates
    ) -> tuple[np.ndarray, Retested, float]:
        """Return one finding's selected terms, its retests, and the share of samples in those."""
        copies = self.calls.copies(ends)
        retest = self.retest
        selected = selection.select(retest.null_model, retest.design, copies, score, candidates)

        # A sample that lacks a selected variant's call is left out, or the product would tag it.
        was_used = (copies != MISSING).all(axis=0)
        is_used = was_used & candidates.is_called(selected)
        copies = np.where(is_used == was_used, copies, np.int8(MISSING))
        retested = retest.run(copies, candidates.values(selected), score)

        # Complementary genes need only their own dominance in log odds, yet interact in risks.
        # If another variant explains most, the risks say nothing of the pair.
        if not len(selected) or selected[0] // 2 not in ends:
            retested = retested._replace(risk=math.nan)
        return selected, retested, is_used.sum() / was_used.sum()


def _findings_of(task: int) -> slice:
    return slice(task * _TASK_FINDINGS, (task + 1) * _TASK_FINDINGS)


def _union(arrays: list[np.ndarray]) -> np.ndarray:
    """Return the ascending numbers that occur in any of some arrays."""
    return np.flatnonzero(np.bincount(np.concatenate(arrays)))
