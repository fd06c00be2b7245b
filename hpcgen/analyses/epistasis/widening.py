"""Checks the default screen of a search under a model, and searches further shells as needed."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from hpcgen.analyses.epistasis.jobs import Search, Searches
from hpcgen.jobs import TESTS, Counts
from hpcgen.methods.epistasis import screening
from hpcgen.methods.epistasis.screening import Shell
from hpcgen.runtime.checkpoint import Checkpoint, Phase
from hpcgen.runtime.findings import Findings
from hpcgen.units import format_duration

log = logging.getLogger(__name__)

# A shell is left to the user if its fits would take both this long on a core, and so many times
# as long as the first search was expected to take.
_LONG_SECONDS = 4 * 3600
_MANY_TIMES = 30


class _NextShell(NamedTuple):
    screen_p: float
    least_score: float  # of a record that could still be among the results


def widen(
    checkpoint: Checkpoint,
    searches: Searches,
    findings: Findings,
    job_of: Callable[[Shell], Search],
    phase: Phase | None,
    n_matrices: int,
) -> tuple[Findings, float]:
    """All ranks: return the findings of all the shells that are needed, and the last --screen-p.

    Each shell is a search with a checkpoint of its own. What decides on the next is saved with it,
    so a resumed run takes the same steps.
    """
    screen_p = searches.share_refitted
    shell_counts = findings.counts
    n_shells = 0

    def choose_next() -> _NextShell | None:
        return _next_shell(searches, findings, shell_counts, screen_p, n_matrices)

    while wider := checkpoint.comm.from_root(choose_next):
        n_shells += 1
        job = job_of(Shell(wider.screen_p, earlier_p=screen_p))
        shell = checkpoint.within(f"shell{n_shells}").search(
            job, least=wider.least_score, top=searches.options.top, phase=phase
        )
        job.release()
        shell.counts.pop(TESTS, None)  # they are the same tests again
        findings = findings.joined(shell)
        shell_counts = shell.counts
        screen_p = wider.screen_p
    return findings, screen_p


def _next_shell(
    searches: Searches, findings: Findings, shell_counts: Counts, screen_p: float, n_matrices: int
) -> _NextShell | None:
    """Root: return the next shell, or None if the search is complete."""
    if screen_p == 1:
        return None
    options = searches.options
    least_score = searches.last_score(findings)
    last_p = max(10**-least_score, 1e-300)
    if options.phase:  # whose last rows will not be among those of the whole job
        last_p = min(last_p, searches.expected_last_p())

    wider_p = screening.wider_screen(screen_p, last_p, n_matrices, shell_counts)
    if wider_p is None:
        return None
    n_tests = findings.counts[TESTS]
    seconds = n_tests * (wider_p - screen_p) * searches.refit_costs.seconds
    if seconds > max(_LONG_SECONDS, _MANY_TIMES * n_tests * searches.seconds_each):
        log.warning(
            f"The screen may have missed pairs, but a wider one would take a core about "
            f"{format_duration(seconds)}. For that, give --screen-p {wider_p:g}."
        )
        return None
    log.info("Pairs might lie just beyond the screen, so it is widened to P <= %g.", wider_p)
    return _NextShell(wider_p, least_score)
