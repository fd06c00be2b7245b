"""The best rows of a search, with all that the clumps and the plots need to know of them.

Each phase of a job stores its top hits, so that hpcgen gather can join them without the genotypes.
The names of the columns here are therefore part of the format of a phase's file.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hpcgen.analyses.epistasis.table import ResultTable
from hpcgen.data.study import Study
from hpcgen.io import codes, plots
from hpcgen.io.genotypes import shown_positions
from hpcgen.io.tsv import Column
from hpcgen.methods.epistasis import clumps
from hpcgen.run.results import Results
from hpcgen.units import counted

CLUMPS = ".clumps.tsv"

# The table of clumps repeats these columns of the main table, as far as the test has them.
_SHOWN_STATISTICS = "STAT", "LOGBF", "P", "LOG10P", "P_RAW", "P_FWER", "P_NOMINAL"
# These come from verdicts.py.
_VERDICT_COLUMNS = "VERDICT", "P_CONDITIONAL", "CONDITIONED_ON", "P_RANK", "P_EXACT"
_N_WITH_CELLS = 6  # the leaders of so many clumps get a plot of the trait by genotype cell
_READ_BYTES = 2**22  # of the .bed rows that are read at once

Columns = dict[str, np.ndarray]


class ClumpRule(NamedTuple):
    """The options --clump-kb, --clump-r2 and --clump-top."""

    kb: float  # the greatest distance between variants that match
    r2: float  # the least squared correlation between them
    top: int  # the most hits that are clumped


@dataclass(frozen=True)
class TopHits:
    """The best hits of a search or a phase, as three tables.

    hits has a row for each hit, best first. Its columns are the records' `score` and `index`, the
    statistics that are shown, and once they are known the verdicts, with their texts as bytes.

    variants has a row for each variant of those hits, in file order:

        place                    its index among the variants analysed
        locus                    its row of VariantLabels.loci
        words                    some of its calls, as in clumps.HitVariants
        chromosome, id, a1, a2   its names, encoded as bytes

    cells has a row for each of the first few leaders: its `index`, and as `values` the trait by
    genotype cell, as _trait_by_cell gives it.
    """

    hits: Columns
    variants: Columns
    cells: Columns
    mask: np.ndarray  # the analysed samples in `words`, as in clumps.HitVariants
    rule: ClumpRule

    @classmethod
    def of(
        cls,
        study: Study,
        table: ResultTable,
        records: np.ndarray,
        words: np.ndarray,
        rule: ClumpRule,
    ) -> "TopHits":
        """Return the top hits for a search's best records, which are given best first.

        words is what read_words gives for variants_of(records).
        """
        statistics = table.statistics(records)
        hits = {"score": records["score"], "index": records["index"]}
        hits |= {name: statistics[name] for name in _SHOWN_STATISTICS if name in statistics}

        # Keep the variants' names, and enough of their calls to measure linkage.
        indices = variants_of(records)
        sample_mask = _sample_mask(study)
        chosen_words = clumps.chosen_words(sample_mask)
        names = study.labels.file_variants.take(study.dataset.variants[indices])
        variants = {
            "place": indices,
            "locus": study.labels.loci[indices],
            "words": words,
        }
        for name in ("chromosome", "id", "a1", "a2"):
            variants[name] = plots.encoded(getattr(names, name).tolist())
        top_hits = cls(hits, variants, {}, sample_mask[chosen_words], rule)

        # Only the clumping tells which hits need their cells, so those are filled in last.
        leader_indices = hits["index"][top_hits.leaders[:_N_WITH_CELLS]]
        n_cells = 3 ** leader_indices.shape[1]
        values = np.array([_trait_by_cell(study, index) for index in leader_indices])
        top_hits.cells.update(index=leader_indices, values=values.reshape(-1, 3, n_cells))
        return top_hits

    @classmethod
    def from_arrays(cls, arrays: Columns, rule: ClumpRule) -> "TopHits":
        """Return the top hits whose arrays() are among the given arrays."""

        def table(prefix: str) -> Columns:
            return {
                name.removeprefix(prefix): column
                for name, column in arrays.items()
                if name.startswith(prefix)
            }

        return cls(table("hits "), table("variants "), table("cells "), arrays["mask"], rule)

    def arrays(self) -> Columns:
        """Return all the arrays under the names that they have in a phase's file."""
        tables = {"hits ": self.hits, "variants ": self.variants, "cells ": self.cells}
        arrays: Columns = {}
        for prefix, table in tables.items():
            arrays |= {prefix + name: column for name, column in table.items()}
        return arrays | {"mask": self.mask}

    def joined(self, other: "TopHits") -> "TopHits":
        """Return the best rule.top of the hits of two phases."""
        # Order the hits as records are ordered: by descending score, and then by index.
        hits = _concatenate(self.hits, other.hits)
        hits = _take(hits, np.lexsort((*hits["index"].T[::-1], -hits["score"])))

        # A variant may occur in both, and is kept once.
        variants = _concatenate(self.variants, other.variants)
        first_rows = np.unique(variants["place"], return_index=True)[1]
        variants = _take(variants, first_rows)

        cells = _concatenate(self.cells, other.cells)
        return replace(self, hits=hits, variants=variants, cells=cells).best(self.rule.top)

    def best(self, n_hits: int) -> "TopHits":
        """Return the first n_hits hits, with only the variants that occur in them."""
        hits = _take(self.hits, slice(n_hits))
        used_rows = np.searchsorted(self.variants["place"], _distinct(hits["index"]))
        return replace(self, hits=hits, variants=_take(self.variants, used_rows))

    def write(
        self, results: Results, plotted: Columns, n_rows: int, in_centimorgans: bool
    ) -> dict[str, int]:
        """Add the table of clumps and the plots to the results, and return the summary's facts.

        plotted has the plots' other arrays, and n_rows is the length of the main table.
        """
        self._write_clumps(results, in_centimorgans)
        results.add_plots(plotted | self._plotted())
        n_hits = len(self._variant_rows)
        n_clumps = len(self.leaders)
        if n_hits:
            subject = f"The best {n_hits:,} (--clump-top)" if n_hits < n_rows else "They"
            how_many = counted(n_clumps, "clump")
            results.announce(f"{subject} form {how_many}, in the table that ends in {CLUMPS}.")
        return {"n_clumped": n_hits, "n_clumps": n_clumps}

    @cached_property
    def _variant_rows(self) -> np.ndarray:
        """The rows in `variants` of each hit's variants, in the shape (hits, order)."""
        return np.searchsorted(self.variants["place"], self.hits["index"])

    @cached_property
    def _clumped(self) -> tuple[np.ndarray, np.ndarray]:
        """The row of each hit's leader, and each hit's _variant_rows in its leader's order."""
        axis = clumps.axis_of(*self.variants["locus"].T)
        variants = clumps.HitVariants(axis, self.variants["words"], self.mask)
        return clumps.clump(self._variant_rows, variants, 1000 * self.rule.kb, self.rule.r2)

    @cached_property
    def leaders(self) -> np.ndarray:
        """The rows in `hits` that lead a clump, best first."""
        return _distinct(self._clumped[0])

    def _write_clumps(self, results: Results, in_centimorgans: bool) -> None:
        """Add the table that has a row for each clump."""
        leader_of_hit, matched_rows = self._clumped
        leaders = self.leaders
        clump_of_hit = np.searchsorted(leaders, leader_of_hit)
        positions = self.variants["locus"][:, 1]
        columns: dict[str, Column] = {
            "CLUMP": 1 + np.arange(len(leaders)),
            "N_HITS": np.bincount(clump_of_hit),
        }

        # Each of a leader's variants comes with the region of all the variants that match it.
        sides = zip(self._variant_rows[leaders].T, matched_rows.T, strict=True)
        for side, (leader_rows, member_rows) in enumerate(sides, 1):
            starts = positions[leader_rows]
            ends = starts.copy()
            np.minimum.at(starts, clump_of_hit, positions[member_rows])
            np.maximum.at(ends, clump_of_hit, positions[member_rows])
            columns[f"CHR{side}"] = _decoded(self.variants["chromosome"][leader_rows])
            columns[f"START{side}"] = shown_positions(starts, in_centimorgans)
            columns[f"END{side}"] = shown_positions(ends, in_centimorgans)
            columns[f"ID{side}"] = _decoded(self.variants["id"][leader_rows])
            columns[f"POS{side}"] = shown_positions(positions[leader_rows], in_centimorgans)

        # The leader's row in the main table, its statistics and its verdict.
        columns["ROW"] = leaders + 1
        for name in (*_SHOWN_STATISTICS, *_VERDICT_COLUMNS):
            if name in self.hits:
                values = self.hits[name][leaders]
                columns[name] = _decoded(values) if values.dtype.kind == "S" else values
        results.add_table(CLUMPS, list(columns), [list(columns.values())])

    def _plotted(self) -> Columns:
        """Return the arrays for the plots of the hits, and of the first leaders' cells."""
        # A leader of joined phases has no cells unless it was among the first in its own phase.
        row_in_cells = {index.tobytes(): row for row, index in enumerate(self.cells["index"])}
        keys = {leader: self.hits["index"][leader].tobytes() for leader in self.leaders.tolist()}
        shown = [leader for leader, key in keys.items() if key in row_in_cells][:_N_WITH_CELLS]

        plotted = {
            "loci": self.variants["locus"][self._variant_rows],
            "scores": self.hits.get("LOG10P", self.hits["score"]),
            "cells": self.cells["values"][[row_in_cells[keys[leader]] for leader in shown]],
        }
        for name in ("id", "a1", "a2"):
            plotted[f"cell_{name}"] = self.variants[name][self._variant_rows[shown]]
        return plotted


def _decoded(texts: np.ndarray) -> list[str]:
    return [text.decode() for text in texts.tolist()]


def _take(table: Columns, rows: np.ndarray | slice) -> Columns:
    """Return some rows of a table."""
    return {name: column[rows] for name, column in table.items()}


def _concatenate(first: Columns, second: Columns) -> Columns:
    """Return the rows of one table, followed by those of another that has the same columns."""
    return {name: np.concatenate([first[name], second[name]]) for name in first}


def _distinct(numbers: np.ndarray) -> np.ndarray:
    """Return the distinct values of an array of non-negative integers, ascending.

    A plain np.unique would import modules that take longer to load than a small run takes.
    """
    ordered = np.sort(numbers, axis=None)
    return ordered[np.diff(ordered, prepend=-1) > 0]


def _sample_mask(study: Study) -> np.ndarray:
    """Return a .bed row as uint64 words, with the low bit of each analysed sample's call set."""
    return np.bitwise_or(*study.trait.classes(study.dataset).masks)


def variants_of(records: np.ndarray) -> np.ndarray:
    """Return the indices of the variants that occur in some records, ascending."""
    return _distinct(records["index"])


def read_words(study: Study, indices: np.ndarray) -> np.ndarray:
    """Return the calls in which some variants' linkage is measured, as uint64 (variants, words)."""
    dataset = study.dataset
    chosen_words = clumps.chosen_words(_sample_mask(study))
    words = np.empty((len(indices), len(chosen_words)), np.uint64)
    chosen_bytes = (8 * chosen_words[:, None] + np.arange(8)).ravel()
    length = max(1, _READ_BYTES // dataset.calls.row_bytes)
    for start in range(0, len(indices), length):
        batch = slice(start, start + length)
        rows = dataset.rows(indices[batch])
        # The last word may reach past the row's end. The mask hides whatever is put there.
        words[batch] = rows.take(chosen_bytes, axis=1, mode="clip").view(np.uint64)
    return words


def _trait_by_cell(study: Study, indices: np.ndarray) -> np.ndarray:
    """Return the trait's count, mean and standard deviation in each genotype cell of a hit.

    The shape is (3, 3**order). Cells go by the copies of A1, with the last variant changing
    fastest. A sample that lacks any of the calls is left out.
    """
    copies = study.dataset.copies(indices)
    is_called = (copies != codes.MISSING).all(axis=0)
    cell_of_sample = np.ravel_multi_index(copies[:, is_called], [3] * len(indices))
    values = study.trait.values[is_called]
    n_cells = 3 ** len(indices)
    counts = np.bincount(cell_of_sample, minlength=n_cells)
    with np.errstate(all="ignore"):  # a cell may have one sample, or none
        means = np.bincount(cell_of_sample, values, n_cells) / counts
        squares = np.bincount(cell_of_sample, (values - means[cell_of_sample]) ** 2, n_cells)
        return np.array([counts, means, np.sqrt(squares / (counts - 1))])
