"""The public function predict()."""

from typing import Unpack

from hpcgen.api.calling import call
from hpcgen.api.frames import as_result
from hpcgen.api.functions.shared_text import with_shared_text
from hpcgen.api.types import Array, File, Result, TraitOptions, Values


@with_shared_text
def predict(
    data: File | Array | None = None,
    pheno: Values | None = None,
    *,
    estimator: str | None = None,
    folds: int | None = None,
    fold: str | None = None,
    **options: Unpack[TraitOptions],
) -> Result:
    """Predict the breeding value of every genotyped sample, with or without a value of its own.

    This is GBLUP. The variances are fitted by restricted maximum likelihood, as in lmm(). Unlike
    there, a sample that lacks the trait or a covariate is only left out of the fit, and is still
    predicted. A binary trait is taken as 0 and 1. docs/prediction.md describes the method.

    Parameters
    ----------
    $genotypes
    $pheno
    estimator : str, optional
        Without `kinship`, the matrices are computed from all the samples by this estimator, which
        is any of those of kinship(). By default it is "vanraden".
    folds : int, optional
        Also cross-validate, in so many folds that `seed` draws from the samples with a value. Each
        fold is predicted by a fit of the others alone, its variances included.
    fold : str, optional
        Cross-validate in the folds that this column of `pheno` names, such as families. A sample
        with none is never held out.
    **options
        Any of the keywords under Other Parameters.

    Returns
    -------
    Result
        ``result.table`` has a row for each sample that the filters leave, in the genotypes' order.

        TRAIT : str
            With several traits: the one that the row is of.
        FID, IID : str
            The sample's family, which is empty if the input names none, and its name.
        OBSERVED : float
            Its value in the fit, or NaN. Of repeated measures it is their mean, adjusted for the
            covariates that differ among them.
        PREDICTED : float
            The fixed effects plus the parts of all the matrices. A covariate that the sample lacks
            is taken at its mean.
        GEBV : float
            The breeding value, which is the part of the kind "a"; or if there is none, of all.
        SE : float
            The standard deviation of GEBV's error.
        RELIABILITY : float
            The share of the sample's additive variance that GEBV explains, from 0 to 1.
        a, d, aa, ad, da, dd : float
            With several matrices: each one's part. One that its kind does not tell from the
            others is called K1, K2 and so on, by its place.
        CV_PREDICTED : float
            With `folds` or `fold`: PREDICTED from the fit without the sample's fold, or NaN.
        FOLD : str
            With those: that fold, or NaN.

        ``result.variance`` has a row for each matrix and then one for the residual, as in lmm().

        TRAIT, COMPONENT : str
            Any trait's name; and the matrix's kind or name, or "residual".
        VARIANCE, SE, SHARE, SHARE_SE : float
            The matrix's weight and its share of the variance, with their standard errors.
        AT_BOUNDARY : int
            1 if the component is at its lower bound, and otherwise 0.

        ``result.summary`` includes "cv_correlation", of OBSERVED and CV_PREDICTED over all held-out
        samples; "pve", the share of all matrices together; and "finding".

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
    Learn from 250 lines, and predict 50 more that have no value:

    >>> import numpy as np
    >>> import hpcgen
    >>> random = np.random.default_rng(0)
    >>> copies = random.binomial(2, 0.4, size=(60, 300))  # 60 variants, 300 samples
    >>> genetic = random.normal(size=60) @ copies
    >>> trait = genetic + 3 * random.normal(size=300)
    >>> trait[250:] = np.nan
    >>> result = hpcgen.predict(copies, trait, folds=5)
    >>> bool(np.corrcoef(result.table["GEBV"][250:], genetic[250:])[0, 1] > 0.9)
    True
    >>> round(result.summary["cv_correlation"], 1)
    0.8
    """
    return as_result(call("predict", locals()))
