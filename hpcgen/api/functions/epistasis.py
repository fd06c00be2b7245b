"""The public function epistasis()."""

from typing import Unpack

from hpcgen.api.calling import call
from hpcgen.api.frames import as_result
from hpcgen.api.functions.shared_text import with_shared_text
from hpcgen.api.types import Array, File, Listing, Result, TraitOptions, Values


@with_shared_text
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
    replicate: bool = False,
    nominal: bool = False,
    min_distance: float | None = None,
    max_r2: float | None = None,
    min_cell: int | None = None,
    je_cellmin: int | None = None,
    screen_p: float | None = None,
    df: int = 1,
    mixed: bool = False,
    estimator: str | None = None,
    permutations: int | None = None,
    clump_kb: float | None = None,
    clump_r2: float | None = None,
    clump_top: int | None = None,
    plink_output: bool = False,
    epi2: float | None = None,
    phase: tuple[int, int] | str | None = None,
    **options: Unpack[TraitOptions],
) -> Result:
    """Test every pair, triple or quadruple of variants for interaction, and return the best.

    A combination is tested on the samples that have a trait and all its calls; but with `kinship`,
    a missing call takes its variant's mean. Variants on X and Y, and those that do not vary, are
    left out. Only pairs can be adjusted for `covar` or `kinship`. docs/epistasis.md,
    docs/p-values.md and docs/mixed-models.md describe the methods.

    Parameters
    ----------
    $genotypes
    $pheno
    order : {2, 3, 4}, default 2
        The number of variants in a combination.
    test : str, optional
        The test. By default it is "logistic" for pairs, or "linear" if the trait is quantitative or
        with `kinship` or ``df=4``; and "k2" for triples and quadruples. All but "linear" need cases
        and controls. Only "logistic" and "linear" take `covar`, and only "linear" takes `kinship`.

        These give a P value, by which the rows are ranked. They are for pairs alone, except that
        "logistic" also takes triples.

        - "logistic": the product term in a logistic regression. STAT is its Wald chi-square, and P
          is that of Firth's penalised likelihood ratio.
        - "linear": the squared t of the product term in a linear regression.
        - "boost": the deviance of the log-linear model without interaction.
        - "allelic": cases against controls, in the log odds ratio of the two variants' alleles.
        - "case-only": that log odds ratio among the cases.
        - "joint-effects": Ueki and Cordell's test.

        These give only a score. They take any order, except that "ig" takes no quadruples.

        - "k2": the K2 score in nats, of which lower is better. The rows are ranked by LOGBF.
        - "mi": the mutual information between genotype cell and class, in nats.
        - "ig": that information, less what smaller sets of the variants account for.
        - "bitepi-beta": the mean purity of the genotype cells.
        - "bitepi-alpha": the gain in purity over the best set of one variant fewer.
    p_max : float, optional
        Keep the combinations whose P is at most this. By default it is 1e-4, or 1 with `top` or
        `pairs`. It is refused for a test with no P value.
    top : int, optional
        Keep only so many of the best. By default there is no such limit, but for a test with no P
        value, where it is 1,000.
    set1 : path or list of IDs, optional
        Test only the pairs that have one of these variants.
    set2 : path or list of IDs, optional
        With `set1`, test only the pairs that have one variant from each set.
    pairs : path, Result, DataFrame or list of pairs of IDs, optional
        Test only these pairs, such as an earlier result's. If that has alleles, the new table
        counts the same, so that the sign of BETA can be compared. It does not go with `set1`.
    replicate : bool, default False
        Say that the `pairs` were found in another cohort, so that the threshold of significance is
        0.05 over their number, and not over that of all pairs.
    nominal : bool, default False
        Make P the textbook value, as in PLINK, which can be far too small in the tail. There is
        then no row for a separated or an exact fit. `plink_output` implies it.
    min_distance : float, optional
        Leave out combinations with two variants closer than this on a chromosome, in kilobases. By
        default it is 1,000 for "case-only", and otherwise 0. A variant at position 0 or less is
        near no other.
    max_r2 : float, optional
        Leave out combinations with two variants whose haplotype r-squared is above this.
    min_cell : int, default 0
        Leave out combinations with fewer samples than this in an occupied genotype cell.
    je_cellmin : int, default 5
        For "joint-effects": the fewest cases, and the fewest controls, that a cell must have.
    screen_p : float, optional
        Fitting a model with `covar`, `kinship` or ``df=4`` to every pair is slow, so a fast test
        can run first. Only the pairs whose P is at most this there get the full fit. By default the
        screen checks itself and widens as needed, and with ``p_max=1`` or ``df=4`` there is none. A
        value that is given stays as it is, and can lose rows; 1 fits every pair. It does not go
        with `pairs`, all of which are fitted.
    df : {1, 4}, default 1
        The terms that "linear" tests together. 1 is the product of the copies, and 4 is the four
        products of the additive and dominance terms.
    mixed : bool, default False
        Allow for relatives and populations, by a mixed model whose kinship is computed from the
        genotypes. Whatever is said here of `kinship` then holds too.
    estimator : str, optional
        With `mixed`: that kinship's estimator, as in lmm().
    permutations : int, optional
        Search so many more times with the trait shuffled, for the column P_FWER. It does not go
        with `covar`, `kinship`, `pairs`, `phase` or `plink_output`.
    clump_kb : float, optional
        Linked variants repeat each other's rows, so rows are grouped into clumps, each led by its
        best. Every variant of a row must lie within so many kilobases of one of its leader's.
        By default that is 5000. In a genetic map 1000 is a centimorgan, and the default is 50000.
    clump_r2 : float, default 0.2
        The least squared correlation between the copies of two such variants.
    clump_top : int, default 10000
        The number of best rows that are clumped.
    plink_output : bool, default False
        Also write PLINK 1.9's .epi.* file and its .summary. It needs `out`, and is for a whole
        search of pairs by an unadjusted test with a P value, without `top`.
    epi2 : float, default 0.01
        With `plink_output`: the P at which a pair counts towards N_SIG in that summary.
    $phase
    **options
        Any of the keywords under Other Parameters.

    Returns
    -------
    Result
        ``result.table`` has a row for each combination that was kept, best first. The variants of
        a row are numbered from 1 to `order`, in the order that they have in the input.

        TRAIT : str
            With several traits: the one that the row is of.
        CHR1, CHR2, CHR3, CHR4 : str
            The variant's chromosome.
        POS1, POS2, POS3, POS4 : int
            Its position, in base pairs.
        ID1, ID2, ID3, ID4 : str
            Its name.
        A1_1, A1_2, A1_3, A1_4 : str
            Its counted allele.
        A2_1, A2_2, A2_3, A2_4 : str
            Its other allele.
        FREQ_1, FREQ_2, FREQ_3, FREQ_4 : float
            The frequency of its counted allele among the analysed samples.
        N : int
            The samples that have all the calls. For "case-only", N, MIN_CELL and R2 are of cases.
        MIN_CELL : int
            The samples in the smallest occupied genotype cell.
        BETA, SE : float
            For "logistic" and "linear": the coefficient of the product of the counted alleles'
            copies, and its standard error. Both are NaN with ``df=4``. If the cases and controls
            are separated they are Firth's, and an exact fit has an SE of 0.
        OR : float
            For "logistic": the odds ratio, exp(BETA).
        STAT : float
            The statistic or score of `test`. With ``df=4`` it is DF times the F statistic. It is
            NaN for a separated or an exact fit.
        LOGBF : float
            For "k2": the K2 score of the same samples in one cell, less STAT. Higher is better.
        DF : int
            For a test with a P value: the degrees of freedom.
        P, LOG10P : float
            For such a test: the P value that holds in the tail, which is 0 below 2e-308, and
            -log10 P, which does not underflow.
        R2 : float
            For pairs: the haplotype r-squared of the two variants, at the most likely phase. It is
            NaN if one has a single allele. Linked variants can mimic an interaction.
        P_RAW : float
            With `covar` or `kinship`: the P value without them.
        P_FWER : float
            With `permutations`: the family-wise P value, which is the share of all the searches,
            the real one included, whose best score reaches this row's.
        P_NOMINAL : float
            For a test with a P value: the textbook one, which STAT gives.

        ``result.clumps`` has a row for each clump, best first.

        TRAIT : str
            With several traits: the one that the row is of.
        CLUMP : int
            Its number, from 1.
        N_HITS : int
            The rows of the table that it holds.
        CHR1, CHR2, CHR3, CHR4 : str
            The chromosome of each of its leader's variants.
        START1, START2, START3, START4 : int
            The lowest position among its rows' variants that match that one.
        END1, END2, END3, END4 : int
            The highest such position.
        ID1, ID2, ID3, ID4 : str
            The name of the leader's variant.
        POS1, POS2, POS3, POS4 : int
            The position of the leader's variant.
        ROW : int
            The leader's row in the table, counted from 1.
        STAT, LOGBF, P, LOG10P, P_RAW, P_FWER, P_NOMINAL : float
            The leader's values, in those of these columns that the table has.
        VERDICT : str
            "suggestive" if the leader is not significant; "single-variant" if the terms of single
            variants explain it; "scale" if it survives those, but not on the trait's normal scores;
            and otherwise "interaction". It is missing for a test with no P value.
        P_CONDITIONAL : float
            For a significant leader: its P with those terms as covariates.
        CONDITIONED_ON : str
            Those terms, if there are any, with commas between. An ID stands for a variant's
            additive term, and the ID with ":het" for its dominance term.
        P_RANK : float
            For a significant leader and a measured trait: the P of that test on the normal scores.
        P_EXACT : float
            With the iterative solver, for up to 32 significant leaders: P_NOMINAL without the
            solver's approximation.

        ``result.summary`` includes "n_samples" and "n_variants", which were analysed; "n_skipped",
        the combinations without a result, by reason; "lambda_gc", the inflation factor;
        "bonferroni", the P value for a family-wise error rate of 5%; and "finding", which says in
        plain words what was found.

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
    Plant an interaction between the variants 3 and 7, and find it among all 190 pairs:

    >>> import numpy as np
    >>> import hpcgen
    >>> random = np.random.default_rng(0)
    >>> copies = random.binomial(2, 0.4, size=(20, 200))  # 20 variants, 200 samples
    >>> trait = copies[3] * copies[7] + random.normal(size=200)
    >>> result = hpcgen.epistasis(copies, trait)
    >>> result.summary["n_tests"]
    190
    >>> result.table[["ID1", "ID2", "N", "BETA", "LOG10P"]].round(1)
      ID1 ID2    N  BETA  LOG10P
    0   3   7  200   1.0     8.7
    >>> result.clumps["VERDICT"].tolist()
    ['interaction']

    Test what was found again, with a covariate:

    >>> age = random.uniform(20, 80, size=200)
    >>> adjusted = hpcgen.epistasis(copies, trait, pairs=result, covar=age)
    >>> adjusted.table[["ID1", "ID2", "BETA"]].round(1)
      ID1 ID2  BETA
    0   3   7   1.0
    """
    return as_result(call("epistasis", locals()))
