"""From the options of hpcgen epistasis to a test, a scope and limits, or to a refusal."""

import logging
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcgen.analyses.options import DEFAULT_EPI2, DEFAULT_P_MAX, DEFAULT_TOP, Adjustment, Request
from hpcgen.analyses.study import Catalogue, Study
from hpcgen.errors import InputError, UsageError
from hpcgen.io import lists
from hpcgen.io.text import some_of
from hpcgen.methods.epistasis import scores
from hpcgen.methods.epistasis.interaction import ChiSquareTest
from hpcgen.methods.epistasis.plans import Scope
from hpcgen.methods.epistasis.scoring import Limits
from hpcgen.units import counted

log = logging.getLogger(__name__)

_MOST_PREFIXES = 2**66  # so that task numbers fit 63 bits


def suitable(order: int) -> list[str]:
    return [name for name in scores.NAMES if order in scores.find(name).orders]


def check(request: Request, adjustment: Adjustment) -> None:
    """All that can be known before the trait. At order 2, both default tests have P values."""
    name = request.test or ("logistic" if request.order == 2 else "k2")
    kind, order = scores.find(name), request.order
    adjusting = {
        "--covar": adjustment.covar,
        "--kinship": adjustment.kinship,
        "--df 4": request.df > 1,
    }
    pairs_only: dict[str, object] = {
        "--set1": request.set1,
        "--plink-output": request.plink_output,
        "--pairs": request.pairs,
    }
    pairs_only |= adjusting
    if order not in kind.orders:
        raise UsageError(
            f"--test {name} has no order {order}. These do: {', '.join(suitable(order))}."
        )
    if order > 2 and (given := [option for option, value in pairs_only.items() if value]):
        raise UsageError(f"{given[0]} is for pairs. Leave it out, or use --order 2.")
    if not issubclass(kind, ChiSquareTest) and (request.p_max or request.plink_output):
        option = "--p-max" if request.p_max else "--plink-output"
        raise UsageError(f"--test {name} has no P value, which {option} needs. Use --top instead.")
    if given := [option for option, value in adjusting.items() if value]:
        _check_adjusted(request, given)
    plink_rivals = request.pairs or request.phase or request.permutations
    for is_wrong, message in (
        (
            adjustment.kinds and not adjustment.kinship,
            "--kinds chooses among the matrices of --kinship.",
        ),
        (
            request.screen_p and not given,
            "--screen-p is for --covar and --kinship. Other screens lose nothing.",
        ),
        (
            request.screen_p and request.pairs,
            "--pairs fits every listed pair. Leave out --screen-p.",
        ),
        (
            request.pairs and request.set1,
            "--pairs and --set1 both choose the pairs. Leave one out.",
        ),
        (
            request.plink_output and plink_rivals,
            "--plink-output does not go with --pairs, --phase or --permutations.",
        ),
        (
            request.permutations and request.phase,
            "--permutations needs the whole search in one run, which resumes. Leave out --phase.",
        ),
        (
            request.permutations and request.pairs,
            "--permutations repeats a search, and a list was chosen by one. Leave out --pairs.",
        ),
        (request.set2 and not request.set1, "--set2 needs --set1, the other side of the pairs."),
        (request.epi2 and not request.plink_output, "--epi2 is for the summary of --plink-output."),
        (request.top and request.plink_output, "--plink-output keeps pairs by --epi1, not --top."),
        (
            request.je_cellmin is not None and name != "joint-effects",
            "--je-cellmin is for --test joint-effects.",
        ),
    ):
        if is_wrong:
            raise UsageError(message)


def _check_adjusted(request: Request, given: list[str]) -> None:
    if request.permutations and given != ["--df 4"]:
        raise UsageError(
            f"--permutations shuffles the trait among samples, and with {given[0]} they are not "
            "exchangeable. Use the summary's `bonferroni` instead."
        )
    if request.plink_output:
        raise UsageError(
            f"PLINK's files have no place for a test with {given[0]}. Leave out --plink-output."
        )
    if request.test not in (None, "linear") and given != ["--covar"]:
        raise UsageError(
            f"{given[-1]} is for --test linear, which is only approximate for a binary trait."
        )
    if request.test not in (None, "linear", "logistic"):
        raise UsageError(f"--test {request.test} takes no covariates. Use logistic or linear.")


def needs_classes(request: Request, adjustment: Adjustment) -> bool | None:
    """None if the trait decides."""
    if adjustment.kinship or request.df > 1:
        return False
    if request.test is None:
        return None if request.order == 2 else True
    return scores.find(request.test).needs_classes


def with_defaults(request: Request, study: Study, n_matrices: int) -> Request:
    """From here on, an adjusted test is one that has a screen_p."""
    name = request.test or (
        "k2" if request.order > 2 else "logistic" if study.as_classes else "linear"
    )
    kind = scores.find(name)
    if request.min_distance is None:
        request = replace(request, min_distance=kind.default_distance)
    if not issubclass(kind, ChiSquareTest):
        return replace(request, test=name, top=request.top or DEFAULT_TOP)
    p_max = request.p_max or (1.0 if request.top or request.pairs else DEFAULT_P_MAX)
    is_adjusted = request.df > 1 or n_matrices or study.has_covariates
    screen_p = request.screen_p or (1.0 if is_adjusted else None)
    epi2 = request.epi2 or (DEFAULT_EPI2 if request.plink_output else None)
    return replace(request, test=name, p_max=p_max, epi2=epi2, screen_p=screen_p)


def wants_default_screen(request: Request) -> bool:
    """Of an adjusted test, as it was given."""
    return not (request.screen_p or request.df > 1 or request.pairs or request.p_max == 1)


def find_pairs(catalogue: Catalogue, path: Path) -> np.ndarray:
    pairs, unknown = lists.listed_pairs(path, catalogue.names.id[catalogue.variants.numbers])
    which = f"variants that are not analysed, such as {some_of(unknown, 1)}"
    if not len(pairs):
        raise InputError(
            f"{path} has no pair{f', but for those with {which}' * bool(unknown)}. "
            "Check it, and the filters."
        )
    if unknown:
        log.warning("Left out: %s of %s with %s.", counted(len(unknown), "pair"), path, which)
    return pairs


def find_scope(catalogue: Catalogue, request: Request) -> tuple[Scope, np.ndarray]:
    """The scope, and the kept variants in its order: of set 1 alone, of both, of set 2 alone."""
    n_variants, order = len(catalogue.variants), request.order
    scope, places = Scope.whole(order, n_variants), np.arange(n_variants, dtype=np.int32)
    if request.set1:
        ids, sets = catalogue.names.id, []
        for option, path in ("--set1", request.set1), ("--set2", request.set2):
            sets.append(
                lists.listed_variants(path, ids, is_one_set=True)[catalogue.variants.numbers]
                if path
                else places >= 0
            )
            if not sets[-1].any():
                raise InputError(
                    f"No ID in {path} is of an analysed variant. Check it, and the filters."
                )
            if path:
                log.info(
                    "%s %s has %s.", option, path, counted(int(sets[-1].sum()), "analysed variant")
                )
        first, second = sets
        groups = places[first & ~second], places[first & second], places[second & ~first]
        places = np.concatenate(groups)
        scope = Scope(order, len(places), int(first.sum()), len(groups[0]))
    if not scope.n_tests:
        raise InputError(
            f"With {counted(len(places), 'variant')} left, there is no combination of {order}. "
            "Check the genotypes, the filters and any sets."
        )
    if math.comb(len(places), order - 1) > _MOST_PREFIXES:
        raise UsageError(
            f"{scope.n_tests:.1e} tests would never end. Use fewer variants, with --extract."
        )
    return scope, places


def find_limits(catalogue: Catalogue, request: Request) -> Limits:
    limits = Limits(request.min_cell, request.max_r2, 1000 * (request.min_distance or 0))
    return limits._replace(loci=catalogue.loci) if limits.min_distance else limits
