"""The best rows of a search, with all that clumps and plots need of them. Those of phases join."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hpcgen.analyses.epistasis.table import ResultTable
from hpcgen.data.dataset import Dataset
from hpcgen.data.study import Study
from hpcgen.io import codes, plots
from hpcgen.methods.epistasis import clumps
from hpcgen.run.results import Results
from hpcgen.units import counted

log = logging.getLogger(__name__)

CLUMPS = ".clumps.tsv"

_SHOWN = "STAT", "LOGBF", "P", "LOG10P", "P_RAW", "P_FWER"
_WITH_CELLS = 6  # clumps, whose best hit has its trait by genotype cell
_READ_BYTES = 2**22

Columns = dict[str, np.ndarray]


class ClumpRule(NamedTuple):
    kb: float
    r2: float
    top: int


@dataclass(frozen=True)
class TopHits:
    hits: Columns  # score, index, and the statistics; best first
    variants: Columns  # place, locus, chromosome, id, a1, a2 and words; in file order
    cells: Columns  # index, and (n, mean, sd) by copies of A1, of a few hits
    mask: np.ndarray  # as in clumps.Ends
    rule: ClumpRule

    @classmethod
    def of(
        cls, study: Study, table: ResultTable, records: np.ndarray, rule: ClumpRule
    ) -> "TopHits":
        statistics = table.statistics(records)
        hits = {name: records[name] for name in ("score", "index")}
        hits |= {name: statistics[name] for name in _SHOWN if name in statistics}
        places, mask = (
            _distinct(records["index"]),
            np.bitwise_or(*study.trait.classes(study.dataset).masks),
        )
        chosen, names = (
            clumps.chosen_words(mask),
            study.labels.file_variants.take(study.dataset.variants[places]),
        )
        variants = {
            "place": places,
            "locus": study.labels.loci[places],
            "words": _words(study.dataset, places, chosen),
        }
        for name in ("chromosome", "id", "a1", "a2"):
            variants[name] = plots.encoded(getattr(names, name).tolist())
        found = cls(hits, variants, {}, mask[chosen], rule)
        index = hits["index"][found._leaders[:_WITH_CELLS]]
        values = np.array([_by_cell(study, own) for own in index]).reshape(
            -1, 3, 3 ** index.shape[1]
        )
        found.cells.update(index=index, values=values)
        return found

    @classmethod
    def from_arrays(cls, arrays: Columns, rule: ClumpRule) -> "TopHits":
        hits, variants, cells = (
            {
                name.removeprefix(start): own
                for name, own in arrays.items()
                if name.startswith(start)
            }
            for start in ("hits ", "variants ", "cells ")
        )
        return cls(hits, variants, cells, arrays["mask"], rule)

    def arrays(self) -> Columns:
        tables = {"hits": self.hits, "variants": self.variants, "cells": self.cells}
        named = {f"{table} {name}": own for table in tables for name, own in tables[table].items()}
        return named | {"mask": self.mask}

    def joined(self, other: "TopHits") -> "TopHits":
        hits, variants, cells = (
            {name: np.concatenate([ours[name], theirs[name]]) for name in ours}
            for ours, theirs in (
                (self.hits, other.hits),
                (self.variants, other.variants),
                (self.cells, other.cells),
            )
        )
        hits = _take(hits, np.lexsort((*hits["index"].T[::-1], -hits["score"])))
        variants = _take(variants, np.unique(variants["place"], return_index=True)[1])
        return replace(self, hits=hits, variants=variants, cells=cells).best(self.rule.top)

    def best(self, n_hits: int) -> "TopHits":
        hits = _take(self.hits, slice(n_hits))
        used = np.searchsorted(self.variants["place"], _distinct(hits["index"]))
        return replace(self, hits=hits, variants=_take(self.variants, used))

    def write(self, results: Results, plotted: Columns, n_rows: int) -> dict[str, int]:
        """The clumps and the plots. Returns facts."""
        self._write_clumps(results)
        results.add_plots(plotted | self._plotted())
        n_hits, n_clumps = len(self._ends), len(self._leaders)
        if n_hits:
            which = f"The best {n_hits:,} (--clump-top)" if n_hits < n_rows else "They"
            log.info(
                "%s form %s, in the table that ends in %s.",
                which,
                counted(n_clumps, "clump"),
                CLUMPS,
            )
        return {"n_clumped": n_hits, "n_clumps": n_clumps}

    @cached_property
    def _ends(self) -> np.ndarray:
        """Each hit's places in `variants`."""
        return np.searchsorted(self.variants["place"], self.hits["index"])

    @cached_property
    def _clumped(self) -> tuple[np.ndarray, np.ndarray]:
        ends = clumps.HitVariants(
            clumps.axis_of(*self.variants["locus"].T), self.variants["words"], self.mask
        )
        return clumps.clump(self._ends, ends, 1000 * self.rule.kb, self.rule.r2)

    @cached_property
    def _leaders(self) -> np.ndarray:
        return _distinct(self._clumped[0])

    def _write_clumps(self, results: Results) -> None:
        (leader_of, matched), leaders = self._clumped, self._leaders
        numbers, positions = np.searchsorted(leaders, leader_of), self.variants["locus"][:, 1]
        columns: dict = {"CLUMP": 1 + np.arange(len(leaders)), "N_HITS": np.bincount(numbers)}
        for k, (ends, members) in enumerate(zip(self._ends[leaders].T, matched.T, strict=True), 1):
            starts, stops = positions[ends], positions[ends]
            np.minimum.at(starts, numbers, positions[members])
            np.maximum.at(stops, numbers, positions[members])
            chromosomes, ids = (self._texts(name, ends) for name in ("chromosome", "id"))
            columns |= {f"CHR{k}": chromosomes, f"START{k}": starts, f"END{k}": stops}
            columns |= {f"ID{k}": ids, f"POS{k}": positions[ends]}
        columns["ROW"] = leaders + 1
        columns |= {name: self.hits[name][leaders] for name in _SHOWN if name in self.hits}
        results.add_table(CLUMPS, list(columns), [list(columns.values())])

    def _plotted(self) -> Columns:
        known = {own.tobytes(): at for at, own in enumerate(self.cells["index"])}
        index = self.hits["index"]
        shown = [row for row in self._leaders.tolist() if index[row].tobytes() in known][
            :_WITH_CELLS
        ]
        return {
            "loci": self.variants["locus"][self._ends],
            "scores": self.hits.get("LOG10P", self.hits["score"]),
            "cells": self.cells["values"][[known[index[row].tobytes()] for row in shown]],
            **{
                f"cell_{name}": self.variants[name][self._ends[shown]]
                for name in ("id", "a1", "a2")
            },
        }

    def _texts(self, name: str, which: np.ndarray) -> list[str]:
        return [text.decode() for text in self.variants[name][which].tolist()]


def _take(columns: Columns, which: np.ndarray | slice) -> Columns:
    return {name: own[which] for name, own in columns.items()}


def _distinct(numbers: np.ndarray) -> np.ndarray:
    """np.unique would import more than a small run takes."""
    ordered = np.sort(numbers, axis=None)
    return ordered[np.diff(ordered, prepend=-1) > 0]


def _words(dataset: Dataset, places: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    words, row_bytes = np.empty((len(places), len(chosen)), np.uint64), dataset.calls.row_bytes
    length, wanted = max(1, _READ_BYTES // row_bytes), (8 * chosen[:, None] + np.arange(8)).ravel()
    for start in range(0, len(places), length):
        rows = dataset.rows(places[start : start + length])
        words[start : start + length] = rows.take(wanted, axis=1, mode="clip").view(np.uint64)
    return words


def _by_cell(study: Study, places: np.ndarray) -> np.ndarray:
    copies = study.dataset.copies(places)
    is_called = (copies != codes.MISSING).all(axis=0)
    cells, values = (
        np.ravel_multi_index(copies[:, is_called], [3] * len(places)),
        study.trait.values[is_called],
    )
    n = np.bincount(cells, minlength=3 ** len(places))
    with np.errstate(all="ignore"):
        means = np.bincount(cells, values, len(n)) / n
        squares = np.bincount(cells, (values - means[cells]) ** 2, len(n))
        return np.array([n, means, np.sqrt(squares / (n - 1))])
