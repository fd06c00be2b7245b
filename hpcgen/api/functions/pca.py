"""The public function pca()."""

from typing import Unpack

from hpcgen.api.calling import call
from hpcgen.api.frames import as_result
from hpcgen.api.functions.shared_text import with_shared_text
from hpcgen.api.types import Array, File, Options, Result


@with_shared_text
def pca(
    data: File | Array | None = None, *, components: int = 10, **options: Unpack[Options]
) -> Result:
    """Return the leading principal components of the samples, as PLINK 2 defines them.

    Each variant is centred and divided by its standard deviation in Hardy-Weinberg equilibrium, and
    a missing call takes the mean. Variants on X, Y and MT, and those that do not vary, are left
    out. No matrix of samples by samples is formed. docs/large-cohorts.md describes the method.

    Parameters
    ----------
    $genotypes
    components : int, default 10
        How many to find, up to 100. There are fewer if the genotypes have fewer dimensions.
    **options
        Any of the keywords under Other Parameters.

    Returns
    -------
    Result
        ``result.table`` has a row for each sample, in the input's order. It can be given as the
        `covar` of epistasis() or lmm().

        FID, IID : str
            The sample's family, which is empty if the input names none, and its name.
        PC1, PC2, PC3 : float
            The components, and so on. Each has unit length, and its largest entry is positive.

        ``result.summary`` includes "eigenvalues"; "variance_shares", their shares of the total;
        and "undefined_components", the numbers of those whose eigenvalue is within 1% of
        another's, so that any mixture of the two would do as well.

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
    Tell two populations of 50 samples apart, by 300 variants:

    >>> import numpy as np
    >>> import hpcgen
    >>> random = np.random.default_rng(0)
    >>> frequencies = random.uniform(0.2, 0.8, size=(300, 2)).repeat(50, axis=1)
    >>> result = hpcgen.pca(random.binomial(2, frequencies), components=2)
    >>> sides = (result.table["PC1"] > 0).to_numpy()
    >>> sorted([int(sides[:50].sum()), int(sides[50:].sum())])
    [0, 50]
    """
    return as_result(call("pca", locals()))
