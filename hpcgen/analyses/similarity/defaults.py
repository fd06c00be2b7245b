"""Refuses options of hpcgen similarity that do not go together, and fills in their defaults."""

import math
from dataclasses import replace

from hpcgen.analyses.similarity.options import (
    CORRELATIONS,
    DEFAULT_TOP,
    ModuleOptions,
    SimilarityOptions,
)
from hpcgen.errors import UsageError
from hpcgen.options import flag_of, refuse_first

_METRICS_OF = {
    "multiplier": ("ccc", "duo"),
    "parameter": ("ccc", "duo"),
    "quantile": ("duo",),
    "absolute": CORRELATIONS,
    "min_overlap": CORRELATIONS,
}
_MULTIPLIERS = {"ccc": 9 / 2, "duo": 4.0}
_PARAMETER = 2 / 3


def check(options: SimilarityOptions, clustering: ModuleOptions, n_ranks: int) -> None:
    metric = options.metric
    for name, metrics in _METRICS_OF.items():
        value = getattr(options, name)
        if value is not None and value is not False and metric not in metrics:
            raise UsageError(f"{flag_of(name)} does not apply to --metric {metric}. Leave it out.")

    thresholds = options.threshold
    comets_list = "LL,LH,HH,LLHH" if options.way == 2 else "LLL,LLH,LHH,HHH,LLLHHH"
    refuse_first(
        (
            options.way > 2 and options.is_correlation,
            f"--metric {metric} is of pairs. Leave out --way.",
        ),
        (
            len(thresholds) > 1 and not options.takes_calls,
            f"--metric {metric} has one value for a tuple, and so takes one --threshold.",
        ),
        (
            options.is_correlation and thresholds and thresholds[0] >= 1,
            "No correlation is above 1. Give a lower --threshold, such as 0.8.",
        ),
        (
            clustering.modules and options.phase,
            "A phase has only some of the edges. Give --modules to `hpcgen gather` instead.",
        ),
        (
            clustering.modules and not (thresholds or options.top),
            "--modules needs the network's edges. Choose them with --threshold or --top; "
            "--histogram shows what the values reach.",
        ),
        (
            len(thresholds) not in (0, 1, options.way + 2),
            f"With --way {options.way}, --threshold is one number or a list {comets_list}.",
        ),
        (
            thresholds and min(thresholds) < 0 <= max(thresholds),
            "The thresholds must be all at least 0, or all negative to keep everything.",
        ),
        (
            bool(options.comet) != bool(options.shape),
            "--comet and --shape go together, as in --comet genes.bin --shape 5000,300.",
        ),
        (
            options.shape and options.quantile is not None,
            "CoMet's DUO input is already high and low. Leave out --quantile.",
        ),
        (
            options.no_prune and options.way == 2,
            "--no-prune applies to --way 3, since no pair is ever skipped.",
        ),
    )
    if options.grid and math.prod(options.grid) != n_ranks:
        raise UsageError(
            f"--grid {','.join(map(str, options.grid))} is for {math.prod(options.grid):,} ranks, "
            f"and {n_ranks:,} were started. Change either, or leave out --grid."
        )


def with_defaults(options: SimilarityOptions) -> SimilarityOptions:
    if not options.top and not options.threshold:
        options = replace(options, top=DEFAULT_TOP)
    if options.metric == "ps":
        return replace(options, precision=options.precision or "single")
    if options.is_correlation:
        return replace(options, precision=options.precision or "double")
    return replace(
        options,
        precision=options.precision or "double",
        multiplier=options.multiplier or _MULTIPLIERS[options.metric],
        parameter=_PARAMETER if options.parameter is None else options.parameter,
    )
