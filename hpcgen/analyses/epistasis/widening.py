"""Repeats a search under a model with a wider screen, for as long as it may have missed pairs."""

import itertools
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from hpcgen.analyses.epistasis.jobs import Searches
from hpcgen.jobs import TESTS
from hpcgen.methods.epistasis import screening
from hpcgen.methods.epistasis.null_sample import NullSample
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.findings import Findings
from hpcgen.units import format_duration

log = logging.getLogger(__name__)

# A wider search is left to the user if it would take both this long on a core, and so many times as
# long as the first was expected to take.
_LONG_SECONDS = 4 * 3600
_MANY_TIMES = 30
_N_OUTLIERS = 1  # so many badly underrated random pairs do not yet justify a long search
_SHORT_SECONDS = 90  # in which a core may as well fit every pair

# Takes the highest P value of a result, and the name of a subfolder of the checkpoint, if any.
RunSearch = Callable[[Searches, float, str | None], Findings]


def search_until_complete(
    comm: Communicator, first: Searches, sample: NullSample | None, run_search: RunSearch
) -> tuple[Findings, float]:
    """All ranks: return the findings of the last search that is needed, and its --screen-p.

    What decides on a repeat is saved with each search, so a resumed run takes the same steps.
    """
    expected_p = comm.from_root(first.expected_last_p)
    ratios = comm.from_root(lambda: first.screen_ratios(sample))
    searches = first
    findings = run_search(first, first.aimed_p(expected_p), None)
    for number in itertools.count(1):
        choose = partial(_wider_search, first, searches, findings, ratios, expected_p)
        wider = comm.from_root(choose)
        if wider is None:
            break
        screen_p, last_p = wider
        searches = replace(first, options=replace(first.options, screen_p=screen_p))
        findings = run_search(searches, last_p, f"wider{number}")
    return findings, searches.share_refitted


def _wider_search(
    first: Searches, latest: Searches, findings: Findings, ratios: np.ndarray, expected_p: float
) -> tuple[float, float] | None:
    """Root: return the next --screen-p and the highest P of a result, or None if all are found.

    ratios has, for some random pairs, the exact statistic divided by the screen's.
    """
    if latest.share_refitted == 1:
        return None
    last_p = max(10 ** -latest.last_score(findings), 1e-300)
    if latest.options.phase:  # whose last rows will not be among those of the whole job
        last_p = min(last_p, expected_p)
    last_p = latest.aimed_p(last_p)
    level = latest.screen_level
    screen_p = screening.wider_screen(latest.share_refitted, last_p, level, findings.counts)

    # A screen that has shown any fault may also miss a pair altogether. So if it is quick to fit
    # every pair, that is done.
    n_tests = findings.counts[TESTS]
    n_in_job = latest.selection.n_tests
    is_blind = screening.screen_for_ratios(ratios, last_p, 0) > latest.share_refitted
    has_warned = screen_p or is_blind or findings.counts[screening.WARNED]
    if has_warned and n_in_job * latest.refit_costs.seconds < _SHORT_SECONDS:
        log.info("Pairs may lie beyond the screen, so the search is repeated without one.")
        return 1.0, last_p

    wanted_p = max(screen_p or 0, screening.screen_for_ratios(ratios, last_p, _N_OUTLIERS))
    if wanted_p <= latest.share_refitted:
        return None

    # Widen the screen towards wanted_p a step at a time, as far as the time allows.
    seconds_for_all = n_tests * latest.refit_costs.seconds
    most_seconds = max(_LONG_SECONDS, _MANY_TIMES * n_tests * first.seconds_each)
    screen_p = latest.share_refitted
    while screen_p < wanted_p and screening.next_screen(screen_p) * seconds_for_all <= most_seconds:
        screen_p = screening.next_screen(screen_p)
    if screen_p == latest.share_refitted:
        duration = format_duration(wanted_p * seconds_for_all)
        log.warning(
            f"The screen may have missed pairs, but a wider one would take a core about "
            f"{duration}. For that, give --screen-p {wanted_p:g}."
        )
        return None
    log.info("Pairs may lie beyond the screen, so the search is repeated at P <= %g.", screen_p)
    return screen_p, last_p
