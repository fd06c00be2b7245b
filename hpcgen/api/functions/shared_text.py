"""What several of the public functions' docstrings have in common.

A line such as $filters in a docstring stands for the text of that name in _SHARED_TEXT.
"""

import inspect
from collections.abc import Callable
from string import Template
from typing import Any, TypeVar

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
    a plain array, or if their index is just 0, 1, 2, ... and those are not the samples' names.
    Several rows for one ID are repeated measures, whose covariates may differ from row to row."""

_PHASE = """\
phase : (int, int) or str, optional
    Do only one of several nearly equal parts of the search. (2, 8) or "2/8" is the second of
    eight. It needs `out`, and the command ``hpcgen gather`` joins the parts' files."""

_TRAIT_AND_MODEL = """\
pheno_name : str or list of str, optional
    The column of `pheno` that holds the trait. By default it is the first after the IDs, passing
    over SID, PAT, MAT and SEX. Several, as in "A,B" or ["A", "B"], are each analysed as they would
    be alone, and one that cannot be is only reported.
all_traits : bool, default False
    Analyse each column of `pheno`, but for those four and any that another keyword names.
missing_phenotype : float or str, optional
    The value that marks a missing trait or covariate, as NaN also does. By default -9, -999 and
    the like do, where they lie far from all other values.
trait : {"binary", "quantitative"}, optional
    How to take the trait's values. By default, two distinct values are controls and cases, and
    more are a quantity. But, as in PLINK, a trait of only 0, 1 and 2 is read as missing, control
    and case: give "quantitative" if it is a count. If over a tenth of it is 0, this keyword
    must be given.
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
    as `pheno` is. A sample that a matrix lacks is left out. Without this keyword, lmm() and
    predict() compute the matrices, and so does epistasis() with `mixed`.
kinds : str or list of str, optional
    The matrices to use, among "a", "d", "aa", "ad", "da" and "dd", which kinship() describes. By
    default, all that `kinship` has; or "a", if they are computed.
solver : {"auto", "dense", "iterative"}, default "auto"
    How a computed kinship is fitted. "dense" forms the matrices. "iterative" forms none, and so
    serves any number of samples, but has only the kind "a" and approximates each test's variance.
    "auto" takes it above 5,000 samples, or for a long search of pairs. docs/large-cohorts.md
    describes it.
pcs : int, optional
    Compute so many principal components, as pca() does, and add them to the covariates. Like a
    computed kinship, they come from all the chromosomes, whichever `chr` tests."""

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
    Where to compute. "auto" takes the NVIDIA GPUs that help, and "cuda" fails without one. By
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


def with_shared_text(function: Function) -> Function:
    """Return the function, with each $name in its docstring replaced from _SHARED_TEXT."""
    docstring = inspect.getdoc(function) or ""  # python -OO leaves none
    function.__doc__ = Template(docstring).substitute(_SHARED_TEXT)
    return function
