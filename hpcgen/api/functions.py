"""The four functions. Each keyword is the command's option of that name."""

from collections.abc import Iterable
from typing import Unpack

from hpcgen.api.calling import call
from hpcgen.api.frames import as_kinship_result, as_result
from hpcgen.api.types import (
    Array,
    File,
    KinshipResult,
    Listing,
    Names,
    Options,
    Result,
    TraitOptions,
    Values,
)


def epistasis(
    data: File | Array | None = None,
    pheno: Values | None = None,
    *,
    order: int = 2,
    test: str | None = None,
    p_max: float | None = None,
    top: int | None = None,
    set1: Listing | None = None,
    set2: Listing | None = None,
    pairs: Listing | Result | None = None,
    min_distance: float | None = None,
    max_r2: float | None = None,
    min_cell: int | None = None,
    je_cellmin: int | None = None,
    screen_p: float | None = None,
    df: int = 1,
    permutations: int | None = None,
    clump_kb: float | None = None,
    clump_r2: float | None = None,
    clump_top: int | None = None,
    plink_output: bool = False,
    epi2: float | None = None,
    phase: tuple[int, int] | str | None = None,
    **options: Unpack[TraitOptions],
) -> Result:
    """Test every pair, triple or quadruple of variants for interaction.

    Parameters
    ----------
    data : path, array or DataFrame
        Any genotypes that the command reads; or copies of an allele, of shape (variants, samples),
        with NaN, -1 or -9 for a missing call.
    pheno : path, array or Series
        The trait, unless the genotype files have it. A Series is matched by its index, if the
        genotypes name their samples.
    order, test
        Variants in a combination, and the test. By default, pairs get `logistic` or `linear`.
    p_max, top
        Keep those with at most this P (default 1e-4), or so many of the best.
    pairs : path, Result or pairs of IDs
        Test only these.
    **options
        The other options of `hpcgen epistasis`, such as `maf`, `covar`, `kinship` and `threads`.
        With `out`, the files are kept and a stopped call resumes. `comm` is an mpi4py
        communicator, all of whose ranks make the same call.

    Returns
    -------
    Result
        With `table`, `clumps` and `summary`.

    Raises
    ------
    HpcgenError
        For bad input or options, or a run that was stopped.
    """
    return as_result(call("epistasis", locals()))


def similarity(
    data: File | Array | None = None,
    *,
    metric: str,
    way: int = 2,
    threshold: float | Iterable[float] | None = None,
    top: int | None = None,
    histogram: bool = False,
    multiplier: float | None = None,
    parameter: float | None = None,
    quantile: float | None = None,
    precision: str | None = None,
    no_prune: bool = False,
    comet: File | None = None,
    shape: tuple[int, int] | None = None,
    grid: tuple[int, int, int] | None = None,
    phase: tuple[int, int] | str | None = None,
    **options: Unpack[Options],
) -> Result:
    """Compare every pair or triple of vectors.

    Parameters
    ----------
    data : path, array or DataFrame
        Genotypes, or a matrix with a row for each vector.
    metric : {"ps", "ccc", "duo"}
    threshold, top
        Keep the values above this, or so many of the highest (default 1,000).
    **options
        The other options of `hpcgen similarity`; `out` and `comm` are as in epistasis().

    Returns
    -------
    Result
        With the edge list as `table`, any `histogram`, and `summary`.
    """
    return as_result(call("similarity", locals()))


def kinship(
    data: File | Array | None = None,
    *,
    kinds: Names = "a",
    estimator: str | None = None,
    dominance_matrix: File | Array | None = None,
    raw: bool = False,
    format: str | None = None,
    **options: Unpack[Options],
) -> KinshipResult:
    """Compute relationship matrices between all samples.

    Parameters
    ----------
    data : path, array or DataFrame
        Genotypes, as in epistasis(). For KMC's Z and W, give `matrix` and `dominance_matrix`.
    kinds
        Some of a, d, aa, ad, da and dd.
    estimator
        By default `gcta` for the kind a alone, and otherwise `kmc`.
    **options
        The other options of `hpcgen kinship`; `out` and `comm` are as in epistasis().

    Returns
    -------
    KinshipResult
        With `matrices`, `samples` and `summary`.
    """
    return as_kinship_result(call("kinship", locals()))


def lmm(
    data: File | Array | None = None,
    pheno: Values | None = None,
    *,
    estimator: str | None = None,
    loco: bool = False,
    test: str | None = None,
    df: int = 1,
    no_scan: bool = False,
    **options: Unpack[TraitOptions],
) -> Result:
    """Fit a linear mixed model, and test each variant under it.

    Parameters
    ----------
    data, pheno
        As in epistasis().
    test : {"wald", "lrt", "score"}
    **options
        The other options of `hpcgen lmm`; `out` and `comm` are as in epistasis(). `kinship` is a
        path, a KinshipResult, a square array or a dict of them, and by default is computed.

    Returns
    -------
    Result
        With `table`, `variance` and `summary`.
    """
    return as_result(call("lmm", locals()))
