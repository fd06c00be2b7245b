"""The public function similarity()."""

from collections.abc import Iterable
from typing import Unpack

from hpcgen.api.calling import call
from hpcgen.api.frames import as_result
from hpcgen.api.functions.shared_text import with_shared_text
from hpcgen.api.types import (
    Array,
    File,
    Options,
    Result,
)


@with_shared_text
def similarity(
    data: File | Array | None = None,
    *,
    metric: str,
    way: int = 2,
    threshold: float | Iterable[float] | None = None,
    top: int | None = None,
    absolute: bool = False,
    min_overlap: int | None = None,
    histogram: bool = False,
    modules: bool = False,
    resolution: float | None = None,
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
    """Compare every pair or triple of vectors, and return those that are most alike.

    A vector is a row of a matrix, or a variant. Its fields are the columns, or the samples.
    Variants on X and Y, and those that do not vary, are kept. docs/similarity.md defines the
    metrics.

    Parameters
    ----------
    data : path, array or DataFrame, optional
        The vectors. A path is any file or fileset's prefix that the command reads; its name or
        content tells its format. An array has the shape (vectors, fields), and its rows are
        numbered from 0; a DataFrame's index names them. Leave `data` out only if a keyword such as
        `bfile` or `comet` gives the input. Of the filters, only `extract` and `exclude` apply to an
        array or a matrix, unless the metric is "ccc".
    metric : {"ps", "ccc", "duo", "pearson", "spearman", "cosine"}
        The measure of similarity. It has no default.

        - "ps", Proportional Similarity, takes numbers of at least 0, with none missing. A pair or
          triple has one value, from 0 to 1.
        - "ccc", the Custom Correlation Coefficient, takes genotypes. An array holds 0, 1 or 2
          copies of an allele, with NaN, -1, -9 or -127 for a missing call. A pair has 4 values and
          a triple 8, one for each choice of alleles.
        - "duo" takes a matrix of 0 for low, 1 for high and NaN for neither; or any numbers, with
          `quantile`. It has a value for each choice of low and high.
        - "pearson", "spearman" and "cosine" take any finite numbers, with NaN for a missing one. A
          pair has one value, from -1 to 1, over the fields that both vectors have.
    way : {2, 3}, default 2
        The number of vectors that are compared at once. A correlation is of pairs.
    threshold : float or list of float, optional
        Keep the values strictly above this; -1 keeps all. "ccc" and "duo" also take
        CoMet's list of ``way + 2`` thresholds, such as [LL, LH, HH, LLHH]: one for each number of
        high alleles, and a last that keeps the all-low and all-high values if both are positive
        and their sum passes it. In genotypes, the high allele is the counted one.
    top : int, optional
        Keep only so many of the highest values. By default it is 1,000, but with `threshold` there
        is no such limit.
    absolute : bool, default False
        For a correlation: apply `threshold` and `top` to its magnitude. VALUE keeps its sign.
    min_overlap : int, optional
        For a correlation: a pair whose vectors have fewer fields in common has no value. The
        default is 10, or half of all the fields if that is less.
    histogram : bool, default False
        Also count all values, kept or not, for choosing a threshold. This is slower.
    modules : bool, default False
        Also cluster the rows that are kept, by the Leiden algorithm from `seed`.
    resolution : float, default 1
        With `modules`: a higher one gives more and smaller modules.
    multiplier : float, optional
        For "ccc" and "duo": the constant factor of every value, from 0.001 to 100. By default it is
        4.5 for "ccc" and 4 for "duo".
    parameter : float, default 2/3
        For "ccc" and "duo": the weight against common alleles, from 0 to 1. Each allele of
        frequency F multiplies a value by ``1 - parameter * F``.
    quantile : float, optional
        For "duo": a value is low if it is at most this quantile of its vector, and high if it is at
        least the quantile ``1 - quantile``. It must be above 0, and at most 0.5.
    precision : {"single", "double"}, optional
        The precision of the sums of "ps", and of the values in the file that `out` keeps. By
        default it is "single" for "ps", which is typically good to 1e-6, and otherwise "double".
    no_prune : bool, default False
        With ``way=3``: compute even the triples that their pairs rule out. The table is the same.
    comet : path, optional
        CoMet's binary input, in the place of `data`. It needs `shape`.
    shape : (int, int), optional
        The numbers of vectors and of fields in `comet`.
    grid : (int, int, int), optional
        The numbers of ranks along vectors, fields and replicas, whose product must be the number
        of all ranks. By default it is chosen, and splits the fields only if it must.
    $phase
    **options
        Any of the keywords under Other Parameters.

    Returns
    -------
    Result
        ``result.table`` is an edge list, with a row for each value that was kept, highest first.
        The vectors of a row are numbered from 1 to `way`, in the order that they have in the input.

        ID1, ID2, ID3 : str
            The vector's name.
        ALLELE1, ALLELE2, ALLELE3 : str
            For "ccc" and "duo": its allele. That is the genotype file's own letter, "0" or "1" for
            an array or a matrix, and "L" or "H" for "duo".
        VALUE : float
            The metric. Vectors that are all zero have no "ps" with each other, and a constant one
            has no correlation, so a `threshold` of -1 keeps NaN for them.

        ``result.histogram`` is None, or with `histogram` has a row for each bin of width 0.001. The
        bins run from 0 to `multiplier`, for "ps" to 1, and for a correlation from -1 to 1. The last
        also holds any higher value.

        min : float
            The bin's lower edge.
        count : int
            For "ps" and correlations: the number of values in the bin.
        LL, LH, HH, LLL, LLH, LHH, HHH : int
            For "ccc" and "duo": the number of values in the bin that are of so many low and high
            alleles, in any order. A name has `way` letters.
        LL+HH, LLL+HHH : int
            For those metrics: the number of pairs or triples whose all-low and all-high values
            have their sum in the bin.

        ``result.modules`` is None, or with `modules` has a row for each vector that has an edge:
        by module, and in each the best connected first.

        ID : str
            The vector's name.
        MODULE : int
            Its module. They are numbered from 1, the largest first.
        DEGREE : int
            The number of vectors with which it shares a row of positive weight.

        ``result.summary`` includes "n_vectors" and "n_fields", which were compared, and
        "n_empty_vectors", which are all zero, have no call, or for a correlation are constant.

    Other Parameters
    ----------------
    $input_formats
    $filters
    $running

    Raises
    ------
    $raises

    Examples
    --------
    The Proportional Similarity of a pair is twice the sum of its minima, over the sum of both:

    >>> import pandas as pd
    >>> import hpcgen
    >>> counts = pd.DataFrame(
    ...     [[4, 4, 2, 0], [4, 3, 3, 0], [0, 1, 1, 8]], index=["oak", "beech", "reed"]
    ... )
    >>> hpcgen.similarity(counts, metric="ps", threshold=0.5).table.round(3)
       ID1    ID2  VALUE
    0  oak  beech    0.9
    """
    return as_result(call("similarity", locals()))
