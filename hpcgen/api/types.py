"""The types of the public functions' arguments and results."""

import html
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypedDict

import numpy as np
import pandas as pd

File: TypeAlias = str | os.PathLike[str]
Files: TypeAlias = File | Sequence[File]
Array: TypeAlias = np.ndarray | pd.DataFrame
Names: TypeAlias = str | Iterable[str]  # as in "a,d" or ["a", "d"]
Listing: TypeAlias = File | Iterable[Any]  # a file of IDs, or the IDs
Values: TypeAlias = File | Array | pd.Series | list[Any]  # a table, or a row for each sample


@dataclass(frozen=True)
class Page:
    """A report, which report() returns and a notebook shows.

    Attributes
    ----------
    html : str
        The whole page, with its figures embedded.
    figures : dict of str to bytes
        Each figure as a PNG file, by its name, such as "qq".
    """

    html: str = field(repr=False)
    figures: dict[str, bytes] = field(repr=False)

    def _repr_html_(self) -> str:
        """Return the page in a frame, so that its styles leave the notebook's alone."""
        attributes = 'title="The report" sandbox style="width: 100%; height: 45rem; border: 0"'
        return f'<iframe {attributes} srcdoc="{html.escape(self.html)}"></iframe>'


def _shown_in_a_notebook(result: "Result | KinshipResult") -> str | None:
    """Return a result's report, or for a dry run None, which leaves it to repr()."""
    from hpcgen.api.functions.report import report  # which is slow to import

    return report(result)._repr_html_() if "n_tests" in result.summary else None


@dataclass(frozen=True)
class Result:
    """The tables and the summary that each function but kinship() returns.

    Each of those functions lists the columns of its tables. Names are text, even if they look like
    numbers. Counts and positions are int64, and all other numbers are unrounded float64.

    Attributes
    ----------
    table : DataFrame
        The main result, best row first: combinations of variants from epistasis(), pairs or triples
        of vectors from similarity(), or single variants from lmm(). It has the rows and columns of
        the command's PREFIX.tsv. From predict() and pca() it has a row for each sample. After
        `dry_run` or `no_scan` it has neither rows nor columns. With several traits, each table has
        their rows one after another, and begins with the column TRAIT.
    summary : dict
        What was analysed and how, as in the command's PREFIX.json. Among its keys are "n_tests",
        "n_results", "version", "device" and "seconds"; docs/reports.md and each method's page have
        the others. After `dry_run` it is the forecast instead, with a text under each of "Tests",
        "Memory", "Time" and "Output". With several traits, "traits" has each one's facts by its
        name, or for one that could not be analysed, its "error".
    clumps : DataFrame or None, default None
        From epistasis(): the best rows, grouped by linkage, with a row for each group.
    variance : DataFrame or None, default None
        From lmm() and predict(): the variance components, with a row for each.
    histogram : DataFrame or None, default None
        From similarity() with ``histogram=True``: the counts of all values, with a row for each
        bin. Like `clumps` and `variance`, it is None after `dry_run`.
    modules : DataFrame or None, default None
        From similarity() with ``modules=True``: the module of each vector that has an edge.

    Examples
    --------
    >>> import numpy as np
    >>> import hpcgen
    >>> vectors = np.array([[4, 4, 2, 0], [4, 3, 3, 0], [0, 1, 1, 8]])
    >>> result = hpcgen.similarity(vectors, metric="ps", top=1)
    >>> result.table[["ID1", "ID2"]].to_numpy().tolist()
    [['0', '1']]
    >>> result.summary["n_tests"], result.summary["n_results"]
    (3, 1)
    >>> result.histogram is None
    True
    """

    table: pd.DataFrame
    summary: dict[str, Any] = field(repr=False)
    clumps: pd.DataFrame | None = field(default=None, repr=False)
    variance: pd.DataFrame | None = field(default=None, repr=False)
    histogram: pd.DataFrame | None = field(default=None, repr=False)
    modules: pd.DataFrame | None = field(default=None, repr=False)
    _plots: dict[str, np.ndarray] = field(default_factory=dict, repr=False, compare=False)

    _repr_html_ = _shown_in_a_notebook


@dataclass(frozen=True)
class KinshipResult:
    """The matrices that kinship() returns, which lmm() and epistasis() take as their `kinship`.

    After `dry_run`, or with a `format` other than "h5", it has no matrix and no sample.

    Attributes
    ----------
    matrices : dict of str to array
        A symmetric matrix of shape (samples, samples) for each kind, such as "a" or "aa". It is
        float64, or int64 for the `raw` sums of genotypes.
    samples : DataFrame
        A row for each of the matrices' rows, with two columns of text. FID is the sample's family,
        which is empty if the input names none, and IID is its name.
    summary : dict
        What was analysed and how, as in the command's PREFIX.json. Among its keys are "estimator",
        "kinds", "n_samples" and "n_undefined". After `dry_run` it is the forecast instead, with a
        text under each of "Tests", "Memory", "Time" and "Output".

    Examples
    --------
    Label a matrix with its samples' names:

    >>> import pandas as pd
    >>> import hpcgen
    >>> copies = pd.DataFrame({"ann": [0, 1, 2, 2], "bob": [0, 1, 2, 1], "cy": [2, 1, 0, 1]})
    >>> result = hpcgen.kinship(copies, estimator="ibs")
    >>> names = result.samples["IID"].tolist()
    >>> pd.DataFrame(result.matrices["a"], index=names, columns=names)
           ann    bob     cy
    ann  1.000  0.875  0.375
    bob  0.875  1.000  0.500
    cy   0.375  0.500  1.000
    """

    matrices: dict[str, np.ndarray]
    samples: pd.DataFrame = field(repr=False)
    summary: dict[str, Any] = field(repr=False)
    _plots: dict[str, np.ndarray] = field(default_factory=dict, repr=False, compare=False)

    _repr_html_ = _shown_in_a_notebook


Kinship: TypeAlias = File | list[File] | Array | Mapping[str, np.ndarray] | KinshipResult


class Options(TypedDict, total=False):
    """The further keywords that all the functions take, and that their docstrings describe.

    Where a keyword may be None, that stands for its default.
    """

    genotypes: Files | Array | None
    bfile: Files | None
    pfile: Files | None
    file: Files | None
    tfile: Files | None
    vcf: Files | None
    h5: Files | None
    matrix: Files | Array | None
    map: File | None
    samples_in: str | None
    codes: Names | None
    ignore: Names | None
    keep_filtered: bool
    keep: Listing | None
    remove: Listing | None
    extract: Listing | None
    exclude: Listing | None
    chr: int | str | Iterable[int | str] | None
    autosomes: int | None
    mind: float | None
    geno: float | None
    hwe: float | None
    maf: float | None
    out: File | None
    quiet: bool
    threads: int | None
    memory: int | str | None
    device: str | None
    seed: int | None
    dry_run: bool
    time_limit: float | str | None
    restart: bool
    comm: Any


class TraitOptions(Options, total=False):
    """The further keywords of epistasis(), lmm() and predict(), which analyse a trait."""

    pheno_name: Names | None
    all_traits: bool
    missing_phenotype: float | str | None
    trait: str | None
    covar: Values | None
    covar_name: Names | None
    categorical: Names | None
    numeric: Names | None
    condition: Names | None
    kinship: Kinship | None
    kinds: Names | None
    solver: str | None
    pcs: int | None
