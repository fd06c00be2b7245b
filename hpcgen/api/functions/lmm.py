"""The public function lmm()."""

from typing import Unpack

from hpcgen.api.calling import call
from hpcgen.api.frames import as_result
from hpcgen.api.functions.shared_text import with_shared_text
from hpcgen.api.types import Array, File, Result, TraitOptions, Values


@with_shared_text
def lmm(
    data: File | Array | None = None,
    pheno: Values | None = None,
    *,
    estimator: str | None = None,
    loco: bool = False,
    test: str | None = None,
    df: int = 1,
    nominal: bool = False,
    no_scan: bool = False,
    **options: Unpack[TraitOptions],
) -> Result:
    """Fit a linear mixed model, and return its variance components and each variant's test.

    The trait's covariance is a weighted sum of the kinship matrices and the identity, fitted by
    restricted maximum likelihood. With one matrix, ``df=1`` and the dense solver, the weights are
    fitted again with each variant. Otherwise they are those of the model without variants, and only
    their scale is fitted again. A binary trait is taken as 0 and 1, so that BETA is a change in
    risk. Variants on X and Y, and those that do not vary, are left out. docs/mixed-models.md and
    docs/large-cohorts.md describe the methods.

    Parameters
    ----------
    $genotypes
    $pheno
    estimator : str, optional
        Without `kinship`, the matrices are computed from the analysed samples by this estimator,
        which is any of those of kinship(). By default it is "gemma" for the kind "a" alone, and
        otherwise "vanraden". They take the variants that all the filters but `chr` leave.
    loco : bool, default False
        Compute and fit the matrices anew without each chromosome, so that a variant does not
        compete with itself. It needs 2 to 100 chromosomes, and does not go with `kinship`.
    test : {"wald", "lrt", "score"}, default "wald"
        The test of each variant: Wald's, the likelihood ratio or the score test.
    df : {1, 2}, default 1
        The terms that are tested together. 1 is the additive term, and 2 adds dominance, by the
        Wald test alone.
    nominal : bool, default False
        Make P the textbook value, as in GEMMA, which can be far too small for a rare variant. There
        is then no row for an exact fit.
    no_scan : bool, default False
        Only estimate the variance components. It does not go with `loco`, `test` or ``df=2``.
    **options
        Any of the keywords under Other Parameters.

    Returns
    -------
    Result
        ``result.table`` has a row for each variant, best first, but none for a variant that the
        covariates explain. It is empty with `no_scan`.

        TRAIT : str
            With several traits: the one that the row is of.
        CHR : str
            The variant's chromosome.
        POS : int
            Its position, in base pairs.
        ID : str
            Its name.
        A1, A2 : str
            Its counted allele, and its other allele.
        FREQ : float
            The frequency of A1 among the analysed samples.
        N : int
            The samples that have a call. In the fit, the others take the variant's mean.
        BETA, SE : float
            The effect of a copy of A1, and its standard error. Both are NaN with ``df=2``.
        STAT : float
            The statistic of `test`. With ``df=2`` it is DF times the F statistic. It is NaN for a
            variant that leaves no residual, whose SE is 0.
        P, LOG10P : float
            The P value that holds in the tail, which is 0 below 2e-308, and -log10 P, which does
            not underflow.
        DF : int
            With ``df=2``: the degrees of freedom.
        P_NOMINAL : float
            The textbook P value, which STAT gives.

        ``result.variance`` has a row for each matrix and then one for the residual, from the model
        without variants. With `loco`, it has those rows again for each chromosome.

        TRAIT : str
            With several traits: the one that the row is of.
        LEFT_OUT : str
            With `loco`: the chromosome that this fit's matrices lack, or "none" for the first fit.
        COMPONENT : str
            The matrix's kind or name, or "residual".
        VARIANCE : float
            The matrix's weight in the trait's covariance.
        SE : float
            The standard error of that weight. It is NaN for a component at its bound, and for those
            whose matrices cannot be told apart.
        SHARE : float
            The component's share of the variance. A fit's shares add up to 1.
        AT_BOUNDARY : int
            1 if the component is at its lower bound, and otherwise 0.
        SHARE_SE : float
            The standard error of SHARE. It is NaN where SE is.

        ``result.summary`` includes "pve", the share of all matrices together, and "pve_se", its
        standard error; "reml_loglik", the restricted log likelihood; "lambda_gc", the inflation
        factor of all variants; and "finding", which says in plain words what was found.

    Other Parameters
    ----------------
    $trait_and_model
    $input_formats
    $filters
    $running

    Raises
    ------
    $raises

    Examples
    --------
    Give the variant 5 an effect of 1, and find it under a kinship that is computed on the way:

    >>> import numpy as np
    >>> import hpcgen
    >>> random = np.random.default_rng(0)
    >>> copies = random.binomial(2, 0.4, size=(500, 200))  # 500 variants, 200 samples
    >>> trait = copies[5] + random.normal(size=200)
    >>> result = hpcgen.lmm(copies, trait)
    >>> result.table[["ID", "N", "BETA", "SE"]].head(1).round(1)
      ID    N  BETA   SE
    0  5  200   1.1  0.1

    Only divide the variance between an additive and an epistatic matrix:

    >>> matrices = hpcgen.kinship(copies, kinds=["a", "aa"])
    >>> result = hpcgen.lmm(copies, trait, kinship=matrices, no_scan=True)
    >>> result.variance["COMPONENT"].tolist()
    ['a', 'aa', 'residual']
    """
    return as_result(call("lmm", locals()))
