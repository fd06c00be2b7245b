"""The public function kinship()."""

from typing import Unpack

from hpcgen.api.calling import call
from hpcgen.api.frames import as_kinship_result
from hpcgen.api.functions.shared_text import with_shared_text
from hpcgen.api.types import Array, File, KinshipResult, Names, Options


@with_shared_text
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
    """Return additive, dominance and epistatic relationship matrices between all samples.

    Variants on X, Y and MT are left out. A pair of samples with too few calls in common gets 0,
    with a warning. docs/kinship.md has the formulas.

    Parameters
    ----------
    $genotypes
    kinds : str or list of str, default "a"
        The matrices to compute, as in "a,d" or ["a", "d"]. "a" is additive and "d" is dominance.
        "aa", "ad", "da" and "dd" are epistatic: they are sums over pairs of variants, with the
        first letter's code for the earlier variant and the second's for the later.
    estimator : str, optional
        How relationship is measured. By default it is "gcta" for the kind "a" alone, and
        "vanraden" for any other kinds; but "kmc" with `raw`, or for a `matrix` that is not
        genotypes, such as 0, 1 and 2. These have all six kinds:

        - "kmc": KMC's sums of uncentred codes, each divided by the mean of its diagonal. The
          additive code is the copies less one, and the dominance code is 1 for a heterozygote.
          This estimator takes `matrix`, or a file of a matrix, as the additive codes themselves,
          KMC's Z. They may be any real numbers, NaN is 0, and no filter applies.
        - "vanraden": the "a" of VanRaden (2008), and the "d" of Vitezica et al. (2013).
        - "su": the same, with the "d" of Su et al. (2012).

        These have only the kind "a":

        - "gcta": standardised copies, averaged over the variants that are called in both samples.
        - "gcta-meanimpute": the same, averaged over all variants.
        - "gcta-ibc3": "gcta", with the diagonal of Yang et al. (2011).
        - "gemma": centred copies, averaged over the variants that vary.
        - "gemma-standardized": the same, with each variant at unit variance.
        - "king": KING-robust.
        - "ibs": the share of alleles that are identical by state.
        - "ibs-weighted": the same, with missing variants weighted by their frequencies.
    dominance_matrix : path, array or DataFrame, optional
        KMC's W: the dominance codes, of the same shape (variants, samples) as its Z in `matrix`.
        With such a Z, every kind that has a "d" needs it.
    raw : bool, default False
        For "kmc": return the sums themselves, not divided by the mean of their diagonal. It does
        not go with ``format="gcta"``.
    format : {"h5", "gcta", "plink", "gemma", "csv"}, default "h5"
        The format of the files that `out` keeps. "h5" is hpcgen's. Any other needs `out`, and the
        matrices and samples are then only written, and not returned.
    **options
        Any of the keywords under Other Parameters.

    Returns
    -------
    KinshipResult
        ``result.matrices`` is a dict with a symmetric array of shape (samples, samples) for each
        kind. It is float64, or int64 for the `raw` sums of genotypes.

        ``result.samples`` has a row for each of the matrices' rows.

        FID : str
            The sample's family, which is empty if the input names none.
        IID : str
            The sample's name.

        ``result.summary`` includes the "estimator", and "n_undefined", the number of pairs that got
        0 for want of calls.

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
    Of these three samples, the first two share 7 of their 8 alleles:

    >>> import pandas as pd
    >>> import hpcgen
    >>> copies = pd.DataFrame({"ann": [0, 1, 2, 2], "bob": [0, 1, 2, 1], "cy": [2, 1, 0, 1]})
    >>> result = hpcgen.kinship(copies, estimator="ibs")
    >>> result.samples["IID"].tolist()
    ['ann', 'bob', 'cy']
    >>> result.matrices["a"]
    array([[1.   , 0.875, 0.375],
           [0.875, 1.   , 0.5  ],
           [0.375, 0.5  , 1.   ]])

    Several kinds come from one call:

    >>> list(hpcgen.kinship(copies, kinds=["a", "d", "aa"]).matrices)
    ['a', 'd', 'aa']
    """
    return as_kinship_result(call("kinship", locals()))
