"""Builds the search that the options of hpcgen similarity ask for."""

from typing import Any

import numpy as np

from hpcgen.analyses.similarity.input import Vectors
from hpcgen.analyses.similarity.options import DEFAULT_OVERLAP, SimilarityOptions
from hpcgen.errors import UsageError
from hpcgen.kernels.vectors import Multiplier
from hpcgen.methods.similarity.blocks import Packing
from hpcgen.methods.similarity.correlation_search import CorrelationSearch
from hpcgen.methods.similarity.correlations import Correlation, CorrelationPacking
from hpcgen.methods.similarity.metrics import Allelic, CometMetric, Proportional
from hpcgen.methods.similarity.plans import Plan
from hpcgen.methods.similarity.search import Search, TupleSearch


def of_all_fields(options: SimilarityOptions, vectors: Vectors, multiplier: Multiplier) -> Search:
    """Return the search as a rank would run it that holds every field, with a new run's plan."""
    if options.is_correlation:
        float64 = np.dtype(np.float64)
        centring = CorrelationPacking(float64, vectors.n_fields, name=options.metric)
        plan = Plan.for_shape(2, len(vectors.kept), centring.vector_bytes)
        correlation = _correlation(options, vectors.n_fields)
        return CorrelationSearch(
            plan, vectors, centring, correlation, multiplier, options.histogram
        )

    packing = _packing(options, vectors)
    plan = Plan.for_shape(options.way, len(vectors.kept), packing.vector_bytes)
    metric = _comet_metric(options, vectors.n_fields)
    prunes = not options.no_prune
    return TupleSearch(plan, vectors, packing, metric, multiplier, options.histogram, prunes)


def correlation_facts(search: Search) -> dict[str, Any]:
    """Return what the summary says of a correlation's options, or nothing for another metric."""
    if not isinstance(search, CorrelationSearch):
        return {}
    return {"absolute": search.metric.is_absolute, "min_overlap": search.metric.least_overlap}


def _correlation(options: SimilarityOptions, n_fields: int) -> Correlation:
    # Any two fields give a correlation of 1 or -1, so the default asks for three if there are.
    half_of_fields = max(n_fields // 2, min(3, n_fields))
    least_overlap = options.min_overlap or min(DEFAULT_OVERLAP, half_of_fields)
    if least_overlap > n_fields:
        raise UsageError(f"--min-overlap is above the {n_fields:,} fields. Give a lower one.")
    return Correlation(
        2, n_fields, options.threshold, options.metric, options.absolute, least_overlap
    )


def _comet_metric(options: SimilarityOptions, n_fields: int) -> CometMetric:
    if options.multiplier is None or options.parameter is None:
        return Proportional(options.way, n_fields, options.threshold)
    return Allelic(options.way, n_fields, options.threshold, options.multiplier, options.parameter)


def _packing(options: SimilarityOptions, vectors: Vectors) -> Packing:
    if options.takes_calls:
        n_planes = 2 if vectors.has_missing else 1
        return Packing(np.dtype(np.uint32), vectors.n_fields, n_planes=n_planes)
    dtype = np.dtype(np.float32 if options.precision == "single" else np.float64)
    # A triple needs sums of maxima, which are the minima of negated values.
    return Packing(dtype, vectors.n_fields, sign=1 if options.way == 2 else -1)
