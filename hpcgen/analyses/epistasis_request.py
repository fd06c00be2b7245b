"""From the options of hpcgen epistasis to a test, a scope and limits, or to a refusal."""

import logging
import math
from dataclasses import replace

import numpy as np

from hpcgen.analyses.options import DEFAULT_EPI2, DEFAULT_P_MAX, DEFAULT_TOP, Request
from hpcgen.analyses.study import Catalogue
from hpcgen.errors import InputError, UsageError
from hpcgen.io import lists
from hpcgen.io.chromosomes import Chromosomes
from hpcgen.methods.epistasis import scores
from hpcgen.methods.epistasis.interaction import ChiSquareTest
from hpcgen.methods.epistasis.plans import Scope
from hpcgen.methods.epistasis.scoring import Limits
from hpcgen.units import counted

log = logging.getLogger(__name__)

_MOST_PREFIXES = 2**66  # so that task numbers fit 63 bits


def suitable(order: int) -> list[str]:
    return [name for name in scores.NAMES if order in scores.find(name).orders]


def check(request: Request) -> None:
    """All that can be known before the trait. At order 2, both default tests have P values."""
    name = request.test or ("logistic" if request.order == 2 else "k2")
    kind, order = scores.find(name), request.order
    pairs_only = {"--set1": request.set1, "--plink-output": request.plink_output}
    if order not in kind.orders:
        raise UsageError(
            f"--test {name} has no order {order}. These do: {', '.join(suitable(order))}."
        )
    if order > 2 and (given := [option for option, value in pairs_only.items() if value]):
        raise UsageError(f"{given[0]} is for pairs. Leave it out, or use --order 2.")
    if not issubclass(kind, ChiSquareTest) and (request.p_max or request.plink_output):
        option = "--p-max" if request.p_max else "--plink-output"
        raise UsageError(f"--test {name} has no P value, which {option} needs. Use --top instead.")
    for is_wrong, message in (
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


def needs_classes(request: Request) -> bool | None:
    """None if the trait decides."""
    if request.test is None:
        return None if request.order == 2 else True
    return scores.find(request.test).needs_classes


def with_defaults(request: Request, has_classes: bool) -> Request:
    name = request.test or ("k2" if request.order > 2 else "logistic" if has_classes else "linear")
    kind = scores.find(name)
    if request.min_distance is None:
        request = replace(request, min_distance=kind.default_distance)
    if not issubclass(kind, ChiSquareTest):
        return replace(request, test=name, top=request.top or DEFAULT_TOP)
    p_max = request.p_max or (1.0 if request.top else DEFAULT_P_MAX)
    epi2 = request.epi2 or (DEFAULT_EPI2 if request.plink_output else None)
    return replace(request, test=name, p_max=p_max, epi2=epi2)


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
    if not limits.min_distance:
        return limits
    names = catalogue.names
    loci = np.column_stack([Chromosomes(names.chromosome).numbers(), names.position])
    return limits._replace(loci=loci[catalogue.variants.numbers])
