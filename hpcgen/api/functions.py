"""The public functions: epistasis(), similarity(), kinship() and lmm().

Each runs the command of its name, and each keyword is that command's option. Whatever several of
the docstrings have in common is written once, in _SHARED_TEXT. A line such as $filters stands
for that text.
"""

import inspect
from collections.abc import Callable, Iterable
from string import Template
from typing import Any, TypeVar, Unpack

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

Function = TypeVar("Function", bound=Callable[..., Any])

_GENOTYPES = """\
data : path, array or DataFrame, optional
    The genotypes. A path is any file or fileset's prefix that the command reads; its name or
    content tells its format. An array has the shape (variants, samples), and holds the copies of
    the counted allele, A1: 0, 1 or 2, with NaN, -1, -9 or -127 for a missing call. A DataFrame's
    index and columns name the variants and samples, and an array's are numbered from 0. Such
    variants have the chromosome "0", the position 0, and the alleles "1" (A1) and "0" (A2).
    A DataFrame may also have columns such as chrom and pos, which place its variants, or calls
    in letters, which are read as a marker table's are.
    Leave `data` out only if a keyword such as `bfile` or `vcf` gives the input."""

_PHENO = """\
pheno : path, array, list, Series or DataFrame, optional
    The trait, with a row for each sample. By default it is the one in the genotype files. Samples
    without a value are left out. A file, or a table with a column of IDs, is matched to the
    genotypes by ID. Any other pandas object is matched by its index, whose two levels may be FID
    and IID. Arrays and lists are matched by position. So are pandas objects if the genotypes are
    a plain array, or if their index is just 0, 1, 2, ... and those are not the samples' names."""

_PHASE = """\
phase : (int, int) or str, optional
    Do only one of several nearly equal parts of the search. (2, 8) or "2/8" is the second of
    eight. It needs `out`, and the command ``hpcgen gather`` joins the parts' files."""

_TRAIT_AND_MODEL = """\
pheno_name : str, optional
    The column of `pheno` that holds the trait. By default it is the first after the IDs, passing
    over SID, PAT, MAT and SEX.
missing_phenotype : float or str, optional
    The value that marks a missing trait or covariate, as NaN also does. By default -9, -999 and
    the like do, where they lie far from all other values.
trait : {"binary", "quantitative"}, optional
    How to take the trait's values. By default, two distinct values are controls and cases, and
    more are a quantity. But, as in PLINK, a trait of only 0, 1 and 2 is read as missing, control
    and case: give "quantitative" if it is a count.
covar : path, array, list, Series or DataFrame, optional
    Covariates, with a row for each sample, matched as `pheno` is. They enter as main effects, and
    a column of words is categories. A sample that lacks a value is left out. A list of paths gives
    the columns of all those files.
covar_name : str or list of str, optional
    The columns of `covar` to use, as in "AGE,SITE" or ["AGE", "SITE"]. By default, all but the IDs.
categorical : str or list of str, optional
    The columns of `covar` whose numbers are categories. By default, those that have pandas'
    categorical dtype.
numeric : str or list of str, optional
    The columns of `covar` whose few whole numbers are quantities, and not categories.
condition : str or list of str, optional
    The IDs of variants whose additive and dominance terms join the covariates. The filters need not
    keep them. A sample that lacks one of their calls is dropped.
kinship : path, list of paths, KinshipResult, array, DataFrame or dict, optional
    The relationship matrices of a mixed model, up to six. A file is hpcgen's, GCTA's, PLINK's or
    GEMMA's. An array of shape (samples, samples) is the kind "a", and a dict has such an array
    for each kind. A KinshipResult is matched to the genotypes by ID, and an array or a DataFrame
    as `pheno` is. A sample that a matrix lacks is left out. Without this keyword, lmm() computes
    the matrices, and epistasis() uses no mixed model.
kinds : str or list of str, optional
    The matrices to use, among "a", "d", "aa", "ad", "da" and "dd", which kinship() describes. By
    default, all that `kinship` has; or "a", if lmm() computes it."""

_INPUT_FORMATS = """\
genotypes : path, list of paths, array or DataFrame, optional
    Genotypes in any format, which is told from the name and the content. Several files are joined
    end to end, as one for each chromosome. This keyword and the next seven are each given in the
    place of `data`. Those say what format the input has, and take lists of paths too.
bfile : path, optional
    The prefix of PLINK's .bed, .bim and .fam.
pfile : path, optional
    The prefix of PLINK 2's .pgen, .pvar and .psam.
file : path, optional
    The prefix of PLINK's .ped and .map.
tfile : path, optional
    The prefix of PLINK's .tped and .tfam.
vcf : path, optional
    A VCF, plain or compressed, or a BCF.
h5 : path, optional
    A file that ``hpcgen convert`` wrote.
matrix : path, array or DataFrame, optional
    Numbers with a row for each variant or vector. A file is a text table, a .npy or HDF5.
map : path, optional
    The markers' chromosomes and positions, in bases or centimorgans, for a table that has none.
samples_in : {"rows", "columns"}, optional
    A table's orientation. By default, its corner cell or the IDs of the trait settle that.
codes : str or list of str, optional
    A table's codes for no, one and two copies, as in "A,H,B". An unused one may be empty, as in
    "0,,1". By default they are told from the table's values.
ignore : str or list of str, optional
    The columns or rows of a table that are not data.
keep_filtered : bool, default False
    Use the sites of a VCF or a .pvar that failed a FILTER."""

_FILTERS = """\
keep : path, list of IDs or DataFrame, optional
    Use only these samples. A list holds IIDs, and a DataFrame has the column IID and perhaps FID.
    This filter and those below apply in the order in which they are listed.
remove : path, list of IDs or DataFrame, optional
    Drop these samples, which are given as for `keep`.
extract : path, list of IDs or DataFrame, optional
    Use only these variants. A result's table gives all that are in its columns of IDs.
exclude : path, list of IDs or DataFrame, optional
    Drop these variants, which are given as for `extract`.
chr : int, str or list of them, optional
    Use only these chromosomes, as in 22, "1-4,22" or [1, "X"].
autosomes : int, optional
    The species' number of autosomes, N. The chromosomes N+1 to N+4 are then X, Y, XY and MT. By
    default N is what the files declare, or else 22; but if they declare none and a number above 26
    occurs, all numbers are autosomes.
mind : float, optional
    Drop samples with a larger share of missing calls than this, from 0 to 1.
geno : float, optional
    Drop variants with a larger share of missing calls than this, from 0 to 1. Y is exempt.
hwe : float, optional
    Drop variants whose exact Hardy-Weinberg P is lower than this. X, Y and MT are exempt.
maf : float, optional
    Drop variants whose minor allele has a lower frequency than this, from 0 to 0.5."""

_RUNNING = """\
out : path, optional
    A prefix, in a folder that exists, under which the command's files are written as well. A call
    that was stopped then resumes when it is made again. By default no file is kept.
quiet : bool, default True
    Print only warnings. All messages go to the logger "hpcgen" in any case.
threads : int, optional
    The threads of each rank. By default $HPCGEN_THREADS, or else the rank's share of its cores.
memory : int or str, optional
    The working memory of each rank, as a size such as "4G" or a number of MiB. By default, half of
    the rank's share of its node's or job's memory.
device : {"auto", "cpu", "cuda"}, optional
    Where to compute. "auto" takes the NVIDIA GPUs that work, and "cuda" fails without one. By
    default $HPCGEN_DEVICE, or else "auto".
seed : int, default 1
    The seed of all random choices.
dry_run : bool, default False
    Only forecast the run. The result is then empty but for its summary, which has a text under
    each of "Tests", "Memory", "Time" and "Output".
time_limit : float or str, optional
    Save the work and raise StoppedEarly after this long: a number of seconds, or a duration such
    as "12h" or "11:30:00". It needs `out`. By default $HPCGEN_TIME_LIMIT, or else there is none.
restart : bool, default False
    Discard any unfinished work under `out`, rather than resume it.
comm : mpi4py communicator, optional
    The ranks that share the work. All make the same call and get the same result, and rank 0's
    arguments count. All must see `out`, or without that the working folder. By default this
    process works alone, and MPI is not started."""

_RAISES = """\
InputError
    If an input cannot be read as what it should be.
UsageError
    If a keyword has a wrong value, or some do not go together.
StoppedEarly
    If `time_limit`, Ctrl-C or a scheduler's signal stopped the call.
HpcgenError
    If the run failed, as on a full disk. This is also the base of the other three."""

_SHARED_TEXT = {
    "genotypes": _GENOTYPES,
    "pheno": _PHENO,
    "phase": _PHASE,
    "trait_and_model": _TRAIT_AND_MODEL,
    "input_formats": _INPUT_FORMATS,
    "filters": _FILTERS,
    "running": _RUNNING,
    "raises": _RAISES,
}


def _with_shared_text(function: Function) -> Function:
    """Return the function, with each $name in its docstring replaced from _SHARED_TEXT."""
    docstring = inspect.getdoc(function) or ""  # python -OO leaves none
    function.__doc__ = Template(docstring).substitute(_SHARED_TEXT)
    return function


@_with_shared_text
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


@_with_shared_text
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
    metric : {"ps", "ccc", "duo"}
        The measure of similarity. It has no default.

        - "ps", Proportional Similarity, takes numbers of at least 0, with none missing. A pair or
          triple has one value, from 0 to 1.
        - "ccc", the Custom Correlation Coefficient, takes genotypes. An array holds 0, 1 or 2
          copies of an allele, with NaN, -1, -9 or -127 for a missing call. A pair has 4 values and
          a triple 8, one for each choice of alleles.
        - "duo" takes a matrix of 0 for low, 1 for high and NaN for neither; or any numbers, with
          `quantile`. It has a value for each choice of low and high.
    way : {2, 3}, default 2
        The number of vectors that are compared at once.
    threshold : float or list of float, optional
        Keep the values strictly above this. A negative one keeps all. "ccc" and "duo" also take
        CoMet's list of ``way + 2`` thresholds, such as [LL, LH, HH, LLHH]: one for each number of
        high alleles, and a last that keeps the all-low and all-high values if both are positive
        and their sum passes it. In genotypes, the high allele is the counted one.
    top : int, optional
        Keep only so many of the highest values. By default it is 1,000, but with `threshold` there
        is no such limit.
    histogram : bool, default False
        Also count all values, kept or not, for choosing a threshold. This is slower.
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
            The metric. Vectors that are all zero have no "ps" with each other, so a negative
            `threshold` keeps NaN for them.

        ``result.histogram`` is None, or with `histogram` has a row for each bin of width 0.001. The
        bins run from 0 to `multiplier`, or for "ps" to 1. The last also holds any higher value.

        min : float
            The bin's lower edge.
        count : int
            For "ps": the number of values in the bin.
        LL, LH, HH, LLL, LLH, LHH, HHH : int
            For "ccc" and "duo": the number of values in the bin that are of so many low and high
            alleles, in any order. A name has `way` letters.
        LL+HH, LLL+HHH : int
            For those metrics: the number of pairs or triples whose all-low and all-high values
            have their sum in the bin.

        ``result.summary`` includes "n_vectors" and "n_fields", which were compared, and
        "n_empty_vectors", which are all zero or have no call.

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


@_with_shared_text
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


@_with_shared_text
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
    restricted maximum likelihood. With one matrix and ``df=1``, the weights are fitted again with
    each variant. Otherwise they are those of the model without variants, and only their scale is
    fitted again. A binary trait is taken as 0 and 1, so that BETA is a change in risk.
    Variants on X and Y, and those that do not vary, are left out.
    docs/mixed-models.md describes the method.

    Parameters
    ----------
    $genotypes
    $pheno
    estimator : str, optional
        Without `kinship`, the matrices are computed from the analysed samples and variants by this
        estimator, which is any of those of kinship(). By default it is "gemma" for the kind "a"
        alone, and otherwise "vanraden".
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
    >>> copies = random.binomial(2, 0.4, size=(50, 200))  # 50 variants, 200 samples
    >>> trait = copies[5] + random.normal(size=200)
    >>> result = hpcgen.lmm(copies, trait)
    >>> result.table[["ID", "N", "BETA", "SE"]].head(1).round(1)
      ID    N  BETA   SE
    0  5  200   0.9  0.1

    Only divide the variance between an additive and an epistatic matrix:

    >>> matrices = hpcgen.kinship(copies, kinds=["a", "aa"])
    >>> result = hpcgen.lmm(copies, trait, kinship=matrices, no_scan=True)
    >>> result.variance["COMPONENT"].tolist()
    ['a', 'aa', 'residual']
    """
    return as_result(call("lmm", locals()))
