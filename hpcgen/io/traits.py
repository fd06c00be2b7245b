"""The trait, which is binary or quantitative, from a table or from the genotype files."""

from __future__ import annotations

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io.genotypes import TEXT, SampleInfo
from hpcgen.io.headings import is_of_design
from hpcgen.io.numbers import may_have_thousands
from hpcgen.io.sample_columns import Cell, Cells, Column, Meaning
from hpcgen.io.sample_layouts import Role, is_fam, plain_name
from hpcgen.io.text import TextSource, quoted, without_compression
from hpcgen.units import counted

if TYPE_CHECKING:
    from hpcgen.io.sample_tables import SampleTable

log = logging.getLogger(__name__)

_CASE_WORDS = set("case cases yes y true t affected positive pos patient".split())
_CONTROL_WORDS = set(
    "control controls ctrl no n false f unaffected negative neg healthy normal".split()
)

_REPEATED_CLASSES_CURE = (
    "A sample cannot be both a case and a control. If these are repeated measures, write them as 0 "
    "and 1 and pass --trait quantitative, which analyses each sample's mean."
)


class Rows(NamedTuple):
    """Repeated measures: every row of a table that belongs to a genotyped sample, in its order."""

    samples: np.ndarray  # the index of each one's sample
    values: np.ndarray  # NaN if missing
    # The cells of each column that is named like a year or a site, by that name.
    design: dict[str, Sequence[str]]


@dataclass(frozen=True)
class Trait:
    """A trait's value for each genotyped sample, and how it was read."""

    values: np.ndarray  # float64, NaN if missing. In a binary trait, 1 is a case and 0 a control.
    source: str  # the column and the file, for messages
    coding: str | None  # how cases and controls were written; None for a quantitative trait
    rows: Rows | None = None  # given if a sample has different values; `values` then has the means
    name: str | None = None  # of its column, if it has one

    @property
    def is_binary(self) -> bool:
        return self.coding is not None

    def as_text(self) -> np.ndarray:
        """Return the values as a .fam file has them: 1 is a control, 2 a case, and NA missing."""
        offset = 1 if self.is_binary else 0
        values = (self.values + offset).tolist()
        texts = ["NA" if math.isnan(value) else repr(value).removesuffix(".0") for value in values]
        return np.array(texts, TEXT)


def read(
    sample_info: SampleInfo,
    table: TextSource | None,
    name: str | None,
    missing: str | None,
    kind: str | None = None,
) -> Trait:
    """Return the trait in a table, or with no table, the one in the genotype files.

    name is the table's column, or None for its first trait. With no table, it is the column that
    the genotypes' reader has chosen. missing is the one code for a missing value, besides NA and
    the like, or None to judge -9, -999 and such by the other values. kind is "binary" or
    "quantitative", or None to tell that from the values. docs/traits.md has the rules.
    """
    if not table:
        name = name or sample_info.hints.trait_name
        column = _phenotype_column(sample_info, name)
        return replace(_interpreted(column, missing, kind, None, name), name=name)
    from hpcgen.io.sample_tables import SampleTable  # late, since a .fam's trait does not need it

    opened = SampleTable.open(table, n_values=1, sample_info=sample_info)
    index = opened.value_column(name, "--pheno-name")
    (trait,) = read_columns(opened, [index], sample_info, missing, kind)
    if isinstance(trait, InputError):
        raise trait
    if trait.rows and name is None and len(opened.value_columns()) > 1:
        raise InputError(
            f"{table} has repeated measures, so its first column of values may be a year or a "
            f"plot. Name the trait with --pheno-name, of: {opened.listing()}."
        )
    return trait


def read_columns(
    table: SampleTable,
    columns: list[int],
    sample_info: SampleInfo,
    missing: str | None,
    kind: str | None,
) -> list[Trait | InputError]:
    """Return the trait in each of some columns of a table, or what is wrong with it."""
    found: list[Trait | InputError] = []
    of_design = [i for i in table.value_columns() if is_of_design(table.name(i))]
    wanted = [*columns, *of_design]
    cells = dict(zip(wanted, table.cells(wanted, sample_info), strict=True))
    for index in columns:
        title = f"column {table.name(index)}"
        column = Column(table.table.path, title, cells[index], table.table.separator, sample_info)
        is_measured = table.roles.get(index) is Role.MEASURED_TRAIT
        try:
            trait = _interpreted(column, missing, kind, table, None, is_measured)
            if trait.rows:
                trait.rows.design.update(
                    {table.name(i): cells[i].texts for i in of_design if i != index}
                )
            found.append(replace(trait, name=table.name(index)))
        except InputError as error:
            found.append(error)
    return found


def _interpreted(
    column: Column,
    missing: str | None,
    kind: str | None,
    table: SampleTable | None,
    name: str | None,
    is_measured: bool = False,
) -> Trait:
    """Return the trait that a column holds.

    table is the column's table, or None if the column is from the genotype files. In that case name
    is its heading, if it has one. is_measured says that the table's format calls it a quantity.
    """
    sample_info = column.sample_info

    # Decimals with more values than a status has can only be a measured trait.
    numbers = column.plain_decimals(missing) if table and kind != "binary" else None
    if numbers is not None and len(set(numbers[~np.isnan(numbers)].tolist())) > 3:
        return Trait(numbers, column.source, None)

    # Find the missing values. In a file that `hpcgen convert` wrote, they are all NA already.
    meanings = column.parse(missing)
    if not table and sample_info.hints.trait:
        kind = kind or sample_info.hints.trait
    else:
        meanings = column.without_codes(meanings, missing)
    if all(meaning is None for meaning in meanings.values()):
        cure = _other_traits(table) if table else _other_sources(sample_info, name)
        raise InputError(f"There is no trait: every value in {column.source} is missing. {cure}")

    # The others must be all numbers or two words. Each of a sample's repeated measures counts.
    has_words = any(isinstance(meaning, str) for meaning in meanings.values())
    if has_words:
        words = [cell for cell in column.cells if isinstance(meanings[cell.text], str)]
        _check_words(column, meanings, words, kind)
    is_repeated = column.has_repeated_measures(meanings)
    entries = column.by_row() if is_repeated else column
    by_entry = entries.by_sample(meanings, _REPEATED_CLASSES_CURE)

    # Decide what each distinct value stands for.
    counts = Counter(by_entry.values())
    if is_measured and len(counts) > 2:
        kind = kind or "quantitative"
    coding: str | None
    if has_words:
        codes, coding = _word_codes(sorted(counts))
    else:
        if not kind and set(counts) == {0, 1, 2}:
            _refuse_if_status_or_score(counts, table, name, column.source)
        codes, coding = _number_codes(counts, kind, column.source)
    values = np.full(len(entries.sample_info.samples), np.nan)
    values[list(by_entry)] = [codes[meaning] for meaning in by_entry.values()]
    if not is_repeated:
        return Trait(values, column.source, coding)

    if coding:
        column.by_sample(meanings, _REPEATED_CLASSES_CURE)  # which names two rows that differ
    rows = Rows(np.array(column.cells.samples), values, design={})
    return Trait(_means(rows, len(sample_info.samples)), column.source, None, rows)


def _means(rows: Rows, n_samples: int) -> np.ndarray:
    """Return the mean of each sample's values, or NaN if it has none."""
    is_known = ~np.isnan(rows.values)
    counts = np.bincount(rows.samples[is_known], minlength=n_samples)
    sums = np.bincount(rows.samples[is_known], rows.values[is_known], n_samples)
    return sums / np.where(counts, counts, np.nan)


def _phenotype_column(sample_info: SampleInfo, name: str | None) -> Column:
    """Return the trait that the genotype files have."""
    lines = sample_info.sample_lines
    texts = sample_info.samples.phenotype.tolist()
    cells = Cells(
        range(len(texts)), texts, [None] * len(texts) if lines is None else lines.tolist()
    )
    title = f"column {name}" if name else "the phenotype column"
    return Column(sample_info.sample_file, title, cells, " ", sample_info)


def _other_traits(table: SampleTable) -> str:
    """Return the advice for a table whose chosen column is empty."""
    if len(table.value_columns()) == 1:
        return "Give another table to --pheno."
    return f"Choose another with --pheno-name, of: {table.listing()}."


def _other_sources(sample_info: SampleInfo, name: str | None) -> str:
    """Return the advice for genotype files that have no trait."""
    if name:
        return "Choose another with --pheno-name."
    path = sample_info.sample_file
    if is_fam(path):
        return f"Give a table to --pheno, or for a 7th column, pass --pheno {path} --pheno-name 7."
    return "Give one with --pheno."


def _check_words(
    column: Column, meanings: dict[str, Meaning], words: list[Cell], kind: str | None
) -> None:
    """Raise unless the cells that are words can be cases and controls."""
    numbers = [cell for cell in column.cells if isinstance(meanings[cell.text], float)]
    if may_have_thousands(words[0].text):
        raise InputError(
            f"{column.where(words[0])}: {quoted(words[0].text)} is not a number that can be read "
            "in only one way. Write the trait with decimal points, and no separators of thousands."
        )
    if numbers:
        if len(words) <= len(numbers):
            odd_cell, problem = words[0], "is not a number, as the other values are"
        else:
            odd_cell, problem = numbers[0], "is a number among words"
        raise InputError(
            f"{column.where(odd_cell)}: {quoted(odd_cell.text)} {problem}. Correct it, or if it "
            "stands for a missing value, write NA or name it with --missing-phenotype."
        )

    counts = Counter(meanings[cell.text] for cell in words)
    if len(counts) > 2:
        rarest = min(words, key=lambda cell: counts[meanings[cell.text]])
        listed = ", ".join(quoted(str(word)) for word, _ in counts.most_common(5))
        raise InputError(
            f"{column.where(rarest)}: with {quoted(rarest.text)}, the trait has {len(counts):,} "
            f"different words ({listed}). Use two categories, or numbers; NA is a missing value."
        )
    if kind == "quantitative":
        raise InputError(
            f"{column.where(words[0])}: {quoted(words[0].text)} is not a number. Leave out "
            "--trait quantitative, and the two words are cases and controls."
        )


def _has_many_zeros(counts: Counter) -> bool:
    return counts[0] > counts.total() / 10


def _refuse_if_status_or_score(
    counts: Counter, table: SampleTable | None, name: str | None, source: str
) -> None:
    """Raise for a trait of 0, 1 and 2, unless its file shows that 0 is PLINK's missing status.

    PLINK's own files of samples show that. So does a table with PLINK's IDs, if its zeros are few.
    name is that of the trait in the genotype files, which is None in PLINK's.
    """
    if not table:
        is_status = name is None
    elif is_fam(table.table.path) or without_compression(str(table.table.path)).endswith(".psam"):
        is_status = True
    else:
        has_plinks_ids = not table.table.header or plain_name(table.name(table.iid)) == "IID"
        is_status = has_plinks_ids and not _has_many_zeros(counts)
    if not is_status:
        raise InputError(
            f"In {source}, 0 may be a value, or missing as in PLINK; it occurs "
            f"{counted(counts[0], 'time')}. Pass --trait quantitative if that is a count or a "
            "score, or --trait binary if 1 is a control, 2 a case and 0 missing."
        )


def _number_codes(counts: Counter, kind: str | None, source: str) -> tuple[dict, str | None]:
    """Return the trait's value for each number, and Trait.coding. counts has their frequencies."""
    numbers = sorted(counts)
    hint = "If that is wrong, pass --trait quantitative"
    if kind == "quantitative":
        return {number: number for number in numbers}, None

    is_plink_coding = set(numbers) <= {0, 1, 2} and numbers not in ([0, 1], [0])
    if is_plink_coding:
        if not kind and _has_many_zeros(counts):
            log.warning(f"Taking the {counts[0]:,} zeros in {source} as missing. {hint}.")
        return {0: math.nan, 1: 0, 2: 1}, "1 is a control, 2 a case, 0 missing"
    if len(numbers) == 2:
        control, case = numbers
        coding = f"{control:g} is a control, {case:g} a case"
        if not kind and numbers != [0, 1]:
            log.warning(f"In {source}, {coding}. {hint}.")
        return {control: 0, case: 1}, coding
    if kind == "binary" and len(numbers) > 2:
        listed = ", ".join(f"{number:g}" for number in numbers[:5])
        if len(numbers) > 5:
            listed += ", ..."
        raise InputError(
            f"--trait binary needs two values, but {source} has {len(numbers):,} ({listed}). "
            "Name a missing code with --missing-phenotype, or leave out --trait."
        )
    return {number: number for number in numbers}, None


def _word_codes(words: list) -> tuple[dict, str]:
    """Return the trait's value for each of one or two sorted words, and Trait.coding."""
    if len(words) == 1:
        (word,) = words
        return {word: int(word in _CASE_WORDS)}, f"every value is {quoted(word)}"
    control, case = sorted(words, key=_leaning)
    if _leaning(control) == _leaning(case):
        log.warning(
            f"Taking {quoted(case)} for the cases, as it sorts after {quoted(control)}. "
            "The other way round changes only the sign of BETA."
        )
    return {control: 0, case: 1}, f"{quoted(control)} is a control, {quoted(case)} a case"


def _leaning(word: str) -> int:
    """Return 1 for a word that means a case, -1 for one that means a control, and otherwise 0."""
    if word in _CASE_WORDS:
        return 1
    return -1 if word in _CONTROL_WORDS else 0
