"""Turns a Python caller's arrays, tables and lists into inputs that are read from memory."""

import os
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from hpcgen.api import marker_frames
from hpcgen.api.types import KinshipResult, Result
from hpcgen.data import sources
from hpcgen.data.options import ARRAY, InputFormats, MainInput
from hpcgen.errors import InputError, UsageError
from hpcgen.io import formats, markers, recognition
from hpcgen.io.genotypes import TEXT, Samples
from hpcgen.io.in_memory import MatrixInMemory
from hpcgen.io.markers.samples import TraitIds, has_samples_in_rows
from hpcgen.io.options import ReadingOptions
from hpcgen.io.relationships import KinshipInMemory
from hpcgen.io.request import Request
from hpcgen.io.text import TextInMemory, TextSource
from hpcgen.options import as_text, options_of, parse_options

T = TypeVar("T")

_FORMATS = tuple(options_of(InputFormats))
_SAMPLE_LISTS = ("keep", "remove")
_VARIANT_LISTS = ("extract", "exclude", "set1", "set2")
_MISSING_CALLS = (-1, -9, -127)
_MOST_MINUS_ONES = 0.05  # the share of an array with no 2 above which -1 may be a genotype
_ROWS_LOOKED_AT = 1000


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_frame(value: object) -> bool:
    return isinstance(value, pd.DataFrame)


def _are_paths(value: object) -> bool:
    """Return whether a value is a path, or a list of some."""
    if isinstance(value, list | tuple) and value:
        return all(map(_is_path, value))
    return _is_path(value)


class Arguments:
    """The arguments of one call, on the root."""

    def __init__(self, command: str, given: Mapping[str, Any], scratch: Path) -> None:
        """given has no value that is None. scratch is a folder that a reader of a file may use."""
        self._command = command
        self._given = dict(given)
        self._scratch = scratch
        named = [key for key in ("data", *_FORMATS, "comet") if key in given]
        if len(named) != 1:
            raise UsageError(
                f"Give the input as the first argument, or as one of {', '.join(_FORMATS)}."
            )
        main = self._given.pop(named[0])
        self._has_sample_names = _are_paths(main) or isinstance(main, pd.DataFrame)
        self._format, self._source = self._main_input(named[0], main)

    def keywords(self) -> dict[str, Any]:
        """Return the keywords for api/commands.py."""
        keywords = {key: self._convert(key, value) for key, value in self._given.items()}
        if categories := _categorical_columns(self._given.get("covar")):
            keywords.setdefault("categorical", categories)
        return keywords | {self._format: self._source}

    def _main_input(
        self, key: str, value: Any
    ) -> tuple[str, tuple[Path, ...] | MatrixInMemory | TextInMemory]:
        """Return the keyword that reads the input, and the input."""
        if _are_paths(value):
            paths = (Path(value),) if _is_path(value) else tuple(map(Path, value))
            if key == "data":  # which, if it shows no format, may be any matrix
                format = recognition.format_of(paths[0])
                key = format if format in _FORMATS and len(paths) == 1 else "genotypes"
            return key, paths
        if key not in ("data", "genotypes", "matrix"):
            raise InputError(f"{key} must be a path. Give an array as the first argument.")
        # kinship() may take a `matrix` as the additive codes themselves, which KMC calls Z.
        is_kmcs_z = self._command == "kinship" and key == "matrix"
        are_measurements = self._command == "similarity" and self._given.get("metric") != "ccc"
        if are_measurements and key != "genotypes":
            return "matrix", _matrix(key, value)

        calls, sites = value, None
        if isinstance(value, pd.DataFrame):
            value = marker_frames.with_names_as_index(value)
            ignored = parse_options(ReadingOptions, self._given).ignore
            calls, sites = marker_frames.split_map(value, ignored)
        if marker_frames.has_words(calls):  # which the reader of tables decodes
            text = pd.DataFrame(value).to_csv(sep="\t", na_rep="NA")
            return ARRAY, TextInMemory(key, text.encode())
        if isinstance(calls, pd.DataFrame) and sites is None:
            self._orient(key, calls)
        if is_kmcs_z:
            return "matrix", _matrix(key, calls)
        if sites is not None:
            self._given.setdefault("samples_in", "columns")
            self._given.setdefault("map", _as_text_file(f"the map in {key}", sites))
        return ARRAY, self._genotypes(key, calls)

    def _orient(self, key: str, frame: pd.DataFrame) -> None:
        """Set samples_in if a DataFrame's names show that its samples are rows."""
        if "samples_in" in self._given:
            return
        ids = self._trait_ids()
        rows, columns = (list(map(str, axis)) for axis in frame.axes)
        if has_samples_in_rows(Path(key), str(frame.index.name or ""), rows, columns, ids):
            self._given["samples_in"] = "rows"

    def _trait_ids(self) -> set[str]:
        """Return the names in `pheno` that could be the samples' IDs."""
        trait = self._given.get("pheno")
        if isinstance(trait, str | os.PathLike):
            return set().union(*TraitIds(Path(trait)).columns)
        if not isinstance(trait, pd.Series | pd.DataFrame):
            return set()
        texts = pd.DataFrame(trait).select_dtypes(exclude=["number", "bool"])
        return set(map(str, (*trait.index, *texts.to_numpy().ravel())))

    def _genotypes(self, key: str, value: Any) -> MatrixInMemory:
        """Return an array of genotypes, which are copies unless `codes` says otherwise."""
        if "codes" in self._given:
            codes = as_text(self._given["codes"]).replace(" ", "").split(",")
            return _matrix(key, value, tuple(c for c in _MISSING_CALLS if str(c) not in codes))
        matrix = _matrix(key, value, _MISSING_CALLS)
        first_rows = matrix.array[:_ROWS_LOOKED_AT]
        if (first_rows == -1).mean() > _MOST_MINUS_ONES and not (matrix.array == 2).any():
            raise InputError(
                f'{key} has many -1 and no 2. Give codes="-1,0,1" if that is its coding. If -1 '
                'is a missing call, give codes="0,,1" for inbred lines, or codes="0,1,2" if 1 is '
                "heterozygous."
            )
        # An array with only 0 and 1, or only 1 and 2, may be of inbred lines. It gets no default
        # codes, so that the reader of tables asks what its values stand for.
        if not _has_two_neighbouring_calls(matrix.array):
            self._given["codes"] = "0,1,2"
        return matrix

    def _convert(self, key: str, value: Any) -> Any:
        """Return a keyword's value, with any array, table or list of IDs wrapped as an input."""
        if _is_path(value) or (key == "covar" and _are_paths(value)):
            return value
        if key == "dominance_matrix":
            return _matrix(key, value)
        if key == "kinship":
            return self._kinship(value)
        if key == "covar" and isinstance(value, list) and value and all(map(_is_frame, value)):
            raise UsageError("covar is a list of tables. Join them in one, or give their paths.")
        if key in ("pheno", "covar"):
            return _as_text_file(key, self._table_by_sample(key, value))
        if key == "pairs":
            return _as_text_file(key, _pairs(value))
        if key in _SAMPLE_LISTS + _VARIANT_LISTS:
            return _id_list(key, value)
        return value

    @cached_property
    def _samples(self) -> Samples:
        """The genotypes' samples, which arrays are matched to by position."""
        main = MainInput.choose(self._given | {self._format: self._source}, ["comet"])
        if isinstance(self._source, MatrixInMemory):
            return Samples.named(self._source.arranged(main.reading).column_names)
        source = self._source if isinstance(self._source, TextInMemory) else self._source[0]

        def read(trait_table: TextSource | None) -> Samples:
            request = Request(main.reading, self._scratch, in_outline=True, trait_table=trait_table)
            if isinstance(source, TextInMemory):
                return markers.read(source, request).samples
            return formats.read(sources.format_of(main, source), source, request).samples

        # The trait's IDs may be needed to tell which way round a table lies.
        trait = self._given.get("pheno")
        if isinstance(trait, str | os.PathLike):
            return read(Path(trait))
        try:
            return read(None)
        except InputError:
            names = sorted(name for name in self._trait_ids() if not name.isdecimal())
            if not names:
                raise
        return read(_as_text_file("pheno", pd.DataFrame({"IID": names, "END": 0})))

    def _table_by_sample(self, key: str, values: Any) -> pd.DataFrame:
        """Return a trait or covariates as a table with the samples' IDs."""
        if isinstance(values, Mapping) and not any(map(np.ndim, values.values())):
            values = pd.Series(values)
        table = _checked(key, "a row for each sample", lambda: pd.DataFrame(values))
        table = table.rename(columns=str)
        if "IID" in (name.lstrip("# ").upper() for name in table):
            return table
        if self._has_id_column(table):
            return table

        samples = None
        if isinstance(values, pd.Series | pd.DataFrame):
            samples = self._named_by(table.index)
        if samples is None:
            samples = self._samples
            if len(table) != len(samples):
                raise InputError(
                    f"{key} has {len(table):,} rows, and the genotypes {len(samples):,} samples. "
                    "An array of genotypes has a row for each variant, "
                    "and a column for each sample."
                )
        ids = pd.DataFrame({"FID": samples.fid.tolist(), "IID": samples.iid.tolist()})
        return ids.join(table.reset_index(drop=True).drop(columns=["FID", "IID"], errors="ignore"))

    def _has_id_column(self, table: pd.DataFrame) -> bool:
        """Return whether a table names the samples in a column of text, such as GAPIT's Taxa."""
        if not self._has_sample_names or table.shape[1] < 2:
            return False
        texts = table.select_dtypes(exclude=["number", "bool"])
        if texts.empty:
            return False
        names = set(self._samples.iid.tolist())
        shared = (len(names.intersection(column.astype(str))) for _, column in texts.items())
        return 2 * max(shared) > min(len(names), len(table))

    def _named_by(self, index: pd.Index) -> Samples | None:
        """Return the samples that an index names, or None if its rows go by position.

        They do so if the genotypes have no names, or if the index only counts the rows.
        """
        if not self._has_sample_names:
            return None
        if index.nlevels == 2:
            if list(index.names) == ["IID", "FID"]:
                index = index.swaplevel()
            return _samples_with_families(index.get_level_values(0), index.get_level_values(1))
        names = list(map(str, index))
        only_counts = index.equals(pd.RangeIndex(len(index)))
        if only_counts and set(names) != set(self._samples.iid.tolist()):
            return None
        return Samples.named(names)

    def _kinship(self, given: Any) -> Any:
        if isinstance(given, list | tuple) and all(map(_is_path, given)):
            return given
        named: dict[str, Any]
        if isinstance(given, KinshipResult):
            named = given.matrices
            samples = _samples_with_families(given.samples["FID"], given.samples["IID"])
        else:
            named = dict(given) if isinstance(given, Mapping) else {"a": given}
            samples = self._samples_of_squares(list(named.values()))
        if not named:
            raise UsageError("kinship has no matrix. Give one, or leave it out.")

        matrices = {str(kind): _numbers("kinship", values) for kind, values in named.items()}
        for matrix in matrices.values():
            if matrix.shape != (len(samples), len(samples)):
                raise InputError(
                    f"kinship has the shape {matrix.shape}, for {len(samples):,} samples. "
                    "Give a square."
                )
        # Only a matrix that goes by position beside named samples can be in the wrong order.
        is_named = samples is not self._samples or not self._has_sample_names
        return KinshipInMemory(matrices, samples, is_named=is_named)

    def _samples_of_squares(self, squares: list[Any]) -> Samples:
        """Return the samples that some kinship matrices are labelled with, else the genotypes'."""
        frames = [square for square in squares if isinstance(square, pd.DataFrame)]
        axes = [axis for frame in frames for axis in frame.axes]
        labelled = [axis for axis in axes if not isinstance(axis, pd.RangeIndex)]
        if any(list(map(str, axis)) != list(map(str, labelled[0])) for axis in labelled):
            raise InputError("kinship has its samples in several orders. Give all one order.")
        named = self._named_by((labelled or axes)[0]) if axes else None
        return named or self._samples


def _samples_with_families(fids: Any, iids: Any) -> Samples:
    fid = np.array(list(map(str, fids)), TEXT)
    blank = np.full(len(fid), "", TEXT)
    return Samples(fid, np.array(list(map(str, iids)), TEXT), blank, blank)


def _as_text_file(key: str, table: pd.DataFrame) -> TextInMemory:
    """Return a table in the form of a file, so that the same rules read it. No digit is lost."""
    return TextInMemory(key, table.to_csv(sep="\t", index=False, na_rep="NA").encode())


def _categorical_columns(covariates: Any) -> list[str]:
    if not isinstance(covariates, pd.Series | pd.DataFrame):
        return []
    return list(map(str, pd.DataFrame(covariates).select_dtypes("category")))


def _pairs(value: Any) -> pd.DataFrame:
    table = value.table if isinstance(value, Result) else value
    if isinstance(table, pd.DataFrame) and "ID1" in table:
        return table.filter(regex=r"^(ID|A[12]_)\d$")
    rows = table.to_numpy().tolist() if isinstance(table, pd.DataFrame) else table
    return _checked(
        "pairs", "pairs of IDs", lambda: pd.DataFrame(list(rows), columns=["ID1", "ID2"])
    )


def _id_list(key: str, value: Any) -> TextInMemory | None:
    """Return a list of samples or variants, or None for an empty list of those to drop."""
    rows = _id_rows(key, value)
    if not rows and key in ("remove", "exclude"):
        return None
    if key in _VARIANT_LISTS:
        lines = (f"{_as_one_word(key, name)}\n" for (name,) in rows)
        return TextInMemory(key, "".join(lines).encode())
    columns = ["FID", "IID"] if rows and len(rows[0]) == 2 else ["IID"]
    # With one more column, the table has tabs, and so a space in an ID does not separate.
    return _as_text_file(key, pd.DataFrame(rows or None, columns=columns).assign(END=0))


def _id_rows(key: str, value: Any) -> list[tuple[str, ...]]:
    """Return each ID; or of a table of samples that has both, each FID and IID."""
    if isinstance(value, Result):
        value = value.table
    if isinstance(value, pd.DataFrame):
        id_columns = "^#?[FI]ID$" if key in _SAMPLE_LISTS else r"^ID\d?$"
        table = value.filter(regex=id_columns) if value.shape[1] > 1 else value
        if not table.shape[1]:
            raise InputError(f"{key} is a table with no column of IDs. Give that column alone.")
        width = table.shape[1] if key in _SAMPLE_LISTS else 1
        if width == 2 and table.columns[0].endswith("IID"):  # the rows must have the FID first
            table = table.iloc[:, ::-1]
        return list(map(tuple, table.astype(str).to_numpy().reshape(-1, width).tolist()))

    items = _checked(key, "some IDs", lambda: list(value))
    if any(isinstance(item, bool | np.bool_) for item in items):
        raise InputError(f"{key} takes IDs, and not a mask. Give those that the mask chooses.")
    return [(str(item),) for item in items]


def _as_one_word(key: str, name: str) -> str:
    if "\t" in name or "\n" in name:
        raise InputError(f"{key} cannot take an ID with a tab or line end, as {name!r}. Rename it.")
    return '"' + name.replace('"', '""') + '"' if len(name.split()) > 1 else name


def _checked(key: str, expected: str, convert: Callable[[], T]) -> T:
    try:
        return convert()
    except (TypeError, ValueError) as error:
        raise InputError(f"{key} must be a path, or {expected}: {error}") from error


def _numbers(key: str, values: Any) -> np.ndarray:
    """Return a two-dimensional array of numbers, with no copy if it already is one."""

    def convert() -> np.ndarray:
        if isinstance(values, pd.DataFrame):
            return values.to_numpy(float, na_value=np.nan)
        if np.ma.isMaskedArray(values):
            return np.ma.filled(values.astype(float), np.nan)
        array = np.asarray(values)
        return array if array.dtype.kind in "biuf" else array.astype(float)

    array = _checked(key, "an array of numbers", convert)
    if array.ndim != 2 or not array.size:
        raise InputError(f"{key} has the shape {array.shape}. Give a matrix with rows and columns.")
    return array


def _has_two_neighbouring_calls(array: np.ndarray) -> bool:
    """Return whether an array's only calls are 0 and 1, or 1 and 2, as inbred lines may have."""
    found: set[float] = set()
    for row in array:
        values = np.unique(row).astype(float)
        found |= set(values[~np.isnan(values)].tolist()).difference(_MISSING_CALLS)
        if not (found <= {0, 1} or found <= {1, 2}):
            return False
    return len(found) == 2


def _matrix(key: str, values: Any, missing_codes: tuple[int, ...] = ()) -> MatrixInMemory:
    """Return a matrix whose rows and columns are named by a DataFrame, or else numbered from 0."""
    array = _numbers(key, values)
    rows, columns = values.axes if isinstance(values, pd.DataFrame) else map(range, array.shape)
    row_names = list(map(str, rows))
    column_names = list(map(str, columns))
    for name in (*row_names, *column_names):
        if "\n" in name or "\r" in name:
            raise InputError(f"{key} has a name with a line end, {name!r}. Rename it.")
    # Release 0.1.0 read a plain float32 array from a .npy file, which has no names. Such an array
    # stays unnamed, so that the checkpoints of that release still match it.
    is_named = not (isinstance(values, np.ndarray) and values.dtype == np.float32)
    return MatrixInMemory(key, array, row_names, column_names, missing_codes, is_named)
