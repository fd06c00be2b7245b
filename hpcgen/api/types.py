"""What the functions take and give."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypedDict

import numpy as np
import pandas as pd

File: TypeAlias = str | os.PathLike[str]
Array: TypeAlias = np.ndarray | pd.DataFrame
Names: TypeAlias = str | Iterable[str]  # as in "a,d" or ["a", "d"]
Listing: TypeAlias = File | Iterable[Any]  # a file of IDs, or the IDs
Values: TypeAlias = File | Array | pd.Series | list[Any]  # a table, or a row for each sample


@dataclass(frozen=True)
class Result:
    """The outcome of epistasis(), similarity() or lmm().

    Attributes
    ----------
    table : DataFrame
        The rows of PREFIX.tsv, best first. Empty after `dry_run` or `no_scan`.
    summary : dict
        PREFIX.json; after `dry_run`, the forecast.
    clumps, variance, histogram : DataFrame or None
        Likewise the further table of epistasis, of a mixed model, and of `histogram=True`.
    """

    table: pd.DataFrame
    summary: dict[str, Any] = field(repr=False)
    clumps: pd.DataFrame | None = field(default=None, repr=False)
    variance: pd.DataFrame | None = field(default=None, repr=False)
    histogram: pd.DataFrame | None = field(default=None, repr=False)


@dataclass(frozen=True)
class KinshipResult:
    """The outcome of kinship(), which lmm() and epistasis() take as their `kinship`.

    Attributes
    ----------
    matrices : dict of arrays
        A square one for each kind. Empty after `dry_run`, or with another program's `format`.
    samples : DataFrame
        FID and IID of their rows.
    summary : dict
        PREFIX.json; after `dry_run`, the forecast.
    """

    matrices: dict[str, np.ndarray]
    samples: pd.DataFrame = field(repr=False)
    summary: dict[str, Any] = field(repr=False)


Kinship: TypeAlias = File | list[File] | Array | Mapping[str, np.ndarray] | KinshipResult


class Options(TypedDict, total=False):
    """Those of every analysis. None is the default."""

    bfile: File | None
    pfile: File | None
    file: File | None
    tfile: File | None
    vcf: File | None
    h5: File | None
    matrix: File | Array | None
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
    """And those of an analysis of a trait."""

    pheno_name: str | None
    missing_phenotype: float | str | None
    trait: str | None
    covar: Values | None
    covar_name: Names | None
    categorical: Names | None
    kinship: Kinship | None
    kinds: Names | None
