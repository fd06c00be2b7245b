"""Arrays, tables and lists, as the files that the commands read."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hpcgen.api.types import KinshipResult, Result
from hpcgen.errors import InputError, UsageError
from hpcgen.io import formats, genotypes, hdf5, kinship, matrices
from hpcgen.io.genotypes import TEXT, Samples
from hpcgen.io.numeric_tables import Block

_INPUTS = "bfile", "pfile", "file", "tfile", "vcf", "h5", "matrix", "comet"
_OF_SAMPLES, _OF_VARIANTS = ("keep", "remove"), ("extract", "exclude", "set1", "set2")


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


class Stage:
    def __init__(self, folder: Path, command: str) -> None:
        self._folder, self._command = folder, command

    def files(self, given: dict[str, Any]) -> dict[str, Any]:
        """The same keywords, with a path in place of each thing in memory."""
        self._given = given = dict(given)
        if sum(key in given for key in ("data", *_INPUTS)) != 1:
            raise UsageError(
                f"Give the input as the first argument, or as one of {', '.join(_INPUTS[:-1])}."
            )
        is_data = self._command != "kinship" and not _is_path(given.get("matrix", ""))
        first = "matrix" if is_data else "data"
        self._has_names = isinstance(data := given.get(first, ""), pd.DataFrame) or _is_path(data)
        if categories := _categories(given.get("covar")):
            given.setdefault("categorical", categories)
        if first in given:
            given |= self._input(first, given.pop(first))
        for key, value in given.items():
            if key == "kinship":
                given[key] = self._kinship(value)
            elif not _is_path(value):
                given[key] = self._file(key, value)
        return {key: value for key, value in given.items() if value is not None}

    def _input(self, key: str, data: Any) -> dict[str, Path]:
        if _is_path(data):
            return {formats.guess(Path(data)): Path(data)}
        if self._command == "similarity" and self._given["metric"] != "ccc":
            return {"matrix": self._matrix(key, data)}
        stream = matrices.as_genotypes(_as_matrix(key, data, are_calls=True))
        hdf5.write(path := self._folder / f"{key}.h5", stream, stream.batches)
        return {"h5": path}

    def _file(self, key: str, value: Any) -> Any:
        if key in ("matrix", "dominance_matrix"):
            return self._matrix(key, value)
        if key in ("pheno", "covar"):
            table = self._by_sample(key, value)
        elif key in _OF_SAMPLES + _OF_VARIANTS:
            if not (rows := _listed(key, value)) and key in ("remove", "exclude"):
                return None
            table = pd.DataFrame(
                rows or None, columns=["FID", "IID"][-len(next(iter(rows), "1")) :]
            )
            if key in _OF_VARIANTS:
                lines = (f"{_as_one_word(key, name)}\n" for (name,) in rows)
                (path := self._folder / key).write_text("".join(lines))
                return path
            table.insert(len(table.columns), "END", 0)  # so that tabs alone separate
        elif key == "pairs":
            table = value.table if isinstance(value, Result) else value
            if not isinstance(table, pd.DataFrame) or "ID1" not in table:
                rows = table.to_numpy().tolist() if isinstance(table, pd.DataFrame) else table
                table = _checked(
                    key, "pairs of IDs", lambda: pd.DataFrame(list(rows), columns=["ID1", "ID2"])
                )
        else:
            return value
        table.to_csv(path := self._folder / key, sep="\t", index=False, na_rep="NA")
        return path

    def _matrix(self, key: str, values: Any) -> Path:
        matrix = _as_matrix(key, values, are_calls=False)
        if isinstance(values, np.ndarray) and values.dtype == np.float32:  # it is read as it is
            np.save(path := self._folder / f"{key}.npy", np.ascontiguousarray(values))
        else:
            matrices.write(path := self._folder / f"{key}.h5", matrix)
        return path

    @cached_property
    def _samples(self) -> Samples:
        option = next(key for key in _INPUTS if key in self._given)
        return formats.read(
            option, Path(self._given[option]), self._folder, lambda _: None, True
        ).samples

    def _by_sample(self, key: str, values: Any) -> pd.DataFrame:
        if isinstance(values, Mapping) and not any(map(np.ndim, values.values())):
            values = pd.Series(values)
        table = _checked(key, "a row for each sample", lambda: pd.DataFrame(values)).rename(
            columns=str
        )
        if "IID" in (name.lstrip("# ").upper() for name in table):
            return table
        samples = (
            self._named_by(table.index) if isinstance(values, pd.Series | pd.DataFrame) else None
        )
        if samples is None:
            self._check_length(key, len(table))
            samples = self._samples
        ids = {"FID": samples.fid.tolist(), "IID": samples.iid.tolist()}
        rest = table.reset_index(drop=True).drop(columns=list(ids), errors="ignore")
        return pd.DataFrame(ids).join(rest)

    def _named_by(self, index: pd.Index) -> Samples | None:
        """None if its rows go by position: the genotypes have no names, or it only counts rows."""
        if not self._has_names:
            return None
        if index.nlevels == 2:
            fid, iid = (np.array(list(map(str, index.get_level_values(k))), TEXT) for k in (0, 1))
            return Samples(fid, iid, fid, fid)
        names = list(map(str, index))
        if index.equals(pd.RangeIndex(len(index))) and set(names) != set(
            self._samples.iid.tolist()
        ):
            return None
        return Samples.named(names)

    def _kinship(self, given: Any) -> list[Any]:
        if _is_path(given):
            return [given]
        if isinstance(given, list | tuple) and all(map(_is_path, given)):
            return list(given)
        if isinstance(given, KinshipResult):
            named, (fid, iid) = (
                given.matrices,
                (np.array(given.samples[key].tolist(), TEXT) for key in ("FID", "IID")),
            )
            samples = Samples(fid, iid, fid, fid)
        else:
            named = dict(given) if isinstance(given, Mapping) else {"a": given}
            frames = [own for own in named.values() if isinstance(own, pd.DataFrame)]
            axes = [
                own for frame in frames for own in frame.axes if not isinstance(own, pd.RangeIndex)
            ]
            if any(list(map(str, own)) != list(map(str, axes[0])) for own in axes):
                raise InputError("kinship has its samples in several orders. Give all one order.")
            labels = next(iter(axes + [frame.index for frame in frames]), None)
            samples = (None if labels is None else self._named_by(labels)) or self._samples
        everyone = range(len(samples))
        with kinship.create(
            path := self._folder / "kinship.h5", samples, len(samples), "", 0
        ) as file:
            for kind, values in named.items():
                matrix = _numbers("kinship", values).astype(float)
                if matrix.shape != (len(samples),) * 2:
                    raise InputError(
                        f"kinship has the shape {matrix.shape}, for {len(samples):,} samples. "
                        "Give a square."
                    )
                file.put(f"kinship/{kind}", everyone, everyone, matrix)
        if not named:
            raise UsageError("kinship has no matrix. Give one, or leave it out.")
        return [path]

    def _check_length(self, key: str, n_rows: int) -> None:
        if n_rows != len(self._samples):
            raise InputError(
                f"{key} has {n_rows:,} rows, and the genotypes {len(self._samples):,} samples. An "
                "array of genotypes has a row for each variant, and a column for each sample."
            )


def _categories(covariates: Any) -> list[str]:
    if not isinstance(covariates, pd.Series | pd.DataFrame):
        return []
    return list(map(str, pd.DataFrame(covariates).select_dtypes("category")))


def _listed(key: str, value: Any) -> list[tuple[str, ...]]:
    """Each ID; or of a table of samples that has both, each FID and IID."""
    if isinstance(value := value.table if isinstance(value, Result) else value, pd.DataFrame):
        wanted = "#?[FI]ID" if key in _OF_SAMPLES else r"ID\d?"
        table = value.filter(regex=f"^{wanted}$") if value.shape[1] > 1 else value
        if not table.shape[1]:
            raise InputError(f"{key} is a table with no column of IDs. Give that column alone.")
        rows = table.astype(str).to_numpy().reshape(-1, table.shape[1] if key in _OF_SAMPLES else 1)
        return list(map(tuple, rows.tolist()))
    items = _checked(key, "some IDs", lambda: list(value))
    if any(isinstance(item, bool | np.bool_) for item in items):
        raise InputError(f"{key} takes IDs, and not a mask. Give those that the mask chooses.")
    return [(str(item),) for item in items]


def _as_one_word(key: str, name: str) -> str:
    if "\t" in name or "\n" in name:
        raise InputError(f"{key} cannot take an ID with a tab or line end, as {name!r}. Rename it.")
    return '"' + name.replace('"', '""') + '"' if len(name.split()) > 1 else name


def _checked(key: str, what: str, make: Any) -> Any:
    try:
        return make()
    except (TypeError, ValueError) as error:
        raise InputError(f"{key} must be a path, or {what}: {error}") from error


def _numbers(key: str, values: Any) -> np.ndarray:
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


def _as_matrix(key: str, values: Any, are_calls: bool) -> matrices.Matrix:
    """Rows and columns are named by a DataFrame, or else numbered from 0."""
    array, is_named = _numbers(key, values), isinstance(values, pd.DataFrame)
    rows, columns = (
        list(map(str, own)) for own in (values.axes if is_named else map(range, array.shape))
    )

    def blocks() -> Iterator[Block]:
        length = genotypes.batch_rows(len(columns))
        for start in range(0, len(rows), length):
            block = array[start : start + length].astype(float)
            if are_calls:
                block[np.isin(block, (-1, -9, -127))] = np.nan
            yield rows[start : start + length], block

    return matrices.Matrix(Path(key), len(columns), columns, blocks())
