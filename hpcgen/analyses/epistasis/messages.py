"""On the root: what hpcgen epistasis says in its log about the search and its P values."""

import logging

from hpcgen.analyses import mixed_model, searching
from hpcgen.analyses.cohorts import choosing
from hpcgen.analyses.cohorts.cohort import Cohort
from hpcgen.analyses.epistasis.jobs import Searches
from hpcgen.analyses.epistasis.options import EpistasisOptions
from hpcgen.data.study import Study
from hpcgen.methods.epistasis.null_sample import NullSample
from hpcgen.methods.epistasis.permutations import FEWEST_PERMUTATIONS
from hpcgen.methods.epistasis.screening import default_screen
from hpcgen.runtime.findings import Findings
from hpcgen.units import counted

log = logging.getLogger(__name__)


def describe_search(
    study: Study, cohort: Cohort, searches: Searches, is_default_screen: bool
) -> None:
    options = searches.options
    passing = f"those with P <= {options.p_max:.3g}" if (options.p_max or 1) < 1 else None
    kept = searching.describe_kept(options.top, passing, options.phase)
    tests = counted(searches.selection.n_tests, options.noun)
    log.info("The %s test of %s, keeping %s.", options.test, tests, kept)
    if options.p_max and options.nominal:
        log.info("P is the nominal value, which can be far too small in the tail.")

    if options.min_distance:
        distance = f"{options.min_distance:g} kb"
        if study.labels.in_centimorgans:
            distance = f"{options.min_distance / 1000:g} cM"
        log.info("Variants less than %s apart are not combined.", distance)
    if options.max_r2 is not None:
        log.info("Variants with an r2 above %g are not combined.", options.max_r2)
    if options.min_cell:
        log.info("A table with a cell of under %d samples is not reported.", options.min_cell)
    if study.n_matrices:
        log.info("A mixed model with %s, fitted once.", cohort.describe_kinship())
        mixed_model.describe_if_binary(study.phenotypes, searches.is_guarded)
    if searches.model:
        _describe_screen(options, searches.share_refitted, is_default_screen)
    if options.permutations:
        log.info("Then %s, each a whole search.", counted(options.permutations, "permutation"))
        if options.permutations < FEWEST_PERMUTATIONS:
            log.warning("A threshold at 5%% needs at least %d permutations.", FEWEST_PERMUTATIONS)


def _describe_screen(options: EpistasisOptions, screen_p: float, is_default: bool) -> None:
    if screen_p == 1:
        log.info("Every pair is fitted exactly.")
        return
    if is_default:
        log.info("Pairs that a screen gives P <= %g are fitted, and more if need be.", screen_p)
        return
    log.info(
        "Pairs that a screen gives P <= %g are fitted exactly. This screen can miss pairs: a "
        "higher --screen-p misses fewer, and 1 none.",
        screen_p,
    )
    if options.df > 1:
        log.warning("The screen has no dominance, so with --df 4 it misses many pairs.")
    elif screen_p < (options.p_max or 1) < 1:
        log.warning("--screen-p is below --p-max, so many pairs will be missed.")


def describe_inflation(study: Study, searches: Searches, sample: NullSample | None) -> None:
    if not sample or sample.inflation is None:
        return
    size = counted(len(sample.scores), f"random {searches.options.noun}")
    finding = f"The inflation factor is {sample.inflation:.2f}, among {size}"
    if not sample.is_inflated:
        log.info("%s.", finding)
    elif study.n_matrices:
        cure = "Normalise the trait, or drop rare variants with --maf."
        if searches.model and searches.model.is_approximate:
            cure += " For populations, --pcs 10 may also help."
        elif study.n_matrices == 1:
            more = "--kinds a,d,aa" if searches.options.mixed else "`hpcgen kinship --kinds a,d,aa`"
            cure += f" The matrices of {more} may also help."
        log.warning("%s, so P values are still too small. %s", finding, cure)
    else:
        options = searches.options
        cure = "Add --mixed"
        if options.order > 2 or options.test not in ("linear", "logistic"):
            cure = "Use --mixed, which has the linear test of pairs alone"
        elif choosing.fewest_in_a_kinship(study.genome, False) < choosing.FEWEST_VARIANTS:
            cure = "Give a --kinship; but among so few variants, a true interaction can do that too"
        elif options.permutations or options.plink_output:
            rival = "--permutations" if options.permutations else "--plink-output"
            cure = f"Give --mixed in place of {rival}"
        log.warning(
            "%s, so P values are too small, as with relatives or populations. %s.", finding, cure
        )


def warn_if_tight(searches: Searches, findings: Findings) -> None:
    """Judge the --screen-p that was given. With --top, the last row's P is known only now."""
    options = searches.options
    if not options.top or searches.share_refitted == 1 or options.phase:
        return
    last_p = 10 ** -min(searches.last_score(findings), 300)
    advised = default_screen(searches.aimed_p(last_p), searches.screen_level)
    if advised > 1.5 * searches.share_refitted:
        log.warning(
            f"For so many rows the screen is tight, and loses some. Add --screen-p {advised:g}."
        )
