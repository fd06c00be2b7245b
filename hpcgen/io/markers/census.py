"""Tells a table's coding from its cells, and holds every later cell to it."""

import logging
import re
import shlex
from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io.codes import MISSING
from hpcgen.io.markers import codings
from hpcgen.io.markers.cells import Block
from hpcgen.io.markers.codings import Coding, Numbers, Parents, Value, Words
from hpcgen.io.markers.headings import Field
from hpcgen.io.markers.layout import Dialect
from hpcgen.io.markers.nucleotides import Nucleotides
from hpcgen.io.markers.symbols import Vocabulary, is_no_call
from hpcgen.io.text import quoted
from hpcgen.kernels.markers import N_NUMBERS, N_SYMBOLS, STEPS
from hpcgen.units import counted

log = logging.getLogger(__name__)

_COPIES = Numbers([0.0, 1.0, 2.0])
_CENTRED = Numbers([-1.0, 0.0, 1.0])
_SHARES = Numbers([0.0, 0.5, 1.0])  # of an allele, as TASSEL writes them
_KNOWN = (
    _COPIES,
    _CENTRED,
    _SHARES,
    Parents(),
    Words("aa/Aa/AA", ["aa", "Aa", "AA"]),
    Words("0/0, 0/1, 1/1", ["0/0", "0/1", "1/1"]),
    Nucleotides(),
)
_UNSURE = 0.1  # a dosage that is further from its call gets none from PLINK 2
_IS_FRACTION = (np.arange(N_SYMBOLS) < N_NUMBERS) & (np.arange(N_SYMBOLS) % (2 * STEPS) > 0)
_MOST_ROWS_OF_SUMMARIES = 3  # with fractions. More of them are dosages.
_FEWEST_ROWS = 20  # of whole calls, beside which such rows stand out
_TETRAPLOID = re.compile("'[ABCGT]{4}'")  # as a message quotes it
_MISSING_OR_CALLS = -1.0, "X", "x"  # cells that programs use for either
# The codes of a backcross, by the two numbers that it has. The higher is the heterozygote.
_BACKCROSSES = {(-1.0, 0.0): "-1,0,1", (0.0, 1.0): "0,1,2", (1.0, 2.0): "1,2,"}


class Census:
    """Counts the cells of one file as they are read, and narrows down the codings that fit them.

    `coding` is None until the cells have settled it. Call observe() for each block, settle() if the
    file ends before that, and conclude() after the last block.
    """

    def __init__(
        self,
        path: Path,
        vocabulary: Vocabulary,
        codes: tuple[str, ...],
        dialect: Dialect,
        column_names: list[str] | None,
        row_noun: str = "line",
    ) -> None:
        """codes are those of --codes. column_names and row_noun are for messages."""
        self._path = path
        self._vocabulary = vocabulary
        self._dialect = dialect
        self._column_names = column_names
        self._row_noun = row_noun
        self._has_codes = bool(codes)
        self._counts = np.zeros(N_SYMBOLS, np.int64)
        self._values: dict[int, Value] = {}  # of the symbols that have occurred
        self._first_places: dict[Value, str] = {}  # of those among _MISSING_OR_CALLS
        self.copies = np.full(N_SYMBOLS, MISSING, np.int8)  # of each symbol, once coding is set

        self._n_rows = 0
        self._n_rows_with_fractions = 0  # which are counted only until they are many
        self._summaries: list[tuple[int, str]] = []  # the line and name of rows mostly of fractions

        self.coding: Coding | None = None
        if codes:
            self.coding = codings.as_given(codes, vocabulary, dialect == Dialect.CROSS)
        elif dialect in (Dialect.RAW, Dialect.TRAW):
            self.coding = _COPIES
        self._fitting = [self.coding] if self.coding else list(_KNOWN)

    def observe(self, block: Block) -> None:
        """Take in the next rows, or raise if no coding fits them as well as the earlier ones."""
        new_symbols = np.flatnonzero((block.counts > 0) & (self._counts == 0)).tolist()
        self._counts += block.counts
        self._note_fractions(block)
        if not new_symbols:
            return
        new = {symbol: self._vocabulary.value(symbol) for symbol in new_symbols}
        self._values |= new
        for symbol, value in new.items():
            if value in _MISSING_OR_CALLS:
                row, column = _first(block.symbols == symbol)
                self._first_places[value] = self._place(block, row, column)

        misfits = {
            coding: [symbol for symbol, value in new.items() if coding.copies(value) is None]
            for coding in self._fitting
        }
        self._fitting = [coding for coding, symbols in misfits.items() if not symbols]
        if not self._fitting:
            closest = min(misfits, key=lambda coding: block.counts[misfits[coding]].sum())
            raise self._not_a_genotype(block, closest, misfits[closest])

        values = self._values.values()
        shown = (coding for coding in self._fitting if coding.is_shown_by(values))
        if coding := self.coding or next(shown, None):
            self._adopt(coding)

    def settle(self) -> None:
        """At the end of the file, choose among the codings that still fit, or ask for --codes."""
        if self.coding:
            return
        numbers = tuple(sorted(self._numbers()))
        is_tassel = self._dialect == Dialect.TASSEL and _SHARES in self._fitting
        if numbers in _BACKCROSSES and not is_tassel:
            low, high = map(int, numbers)
            raise InputError(
                f"{self._path} has no calls but {low} and {high}, which could be inbred lines or a "
                f"backcross. Give --codes {low},,{high} if both are homozygous, or --codes "
                f"{_BACKCROSSES[low, high]} if {high} is heterozygous."
            )
        if _COPIES not in self._fitting:
            # Only A and C, say, or only 0/0. Nucleotides come last, and fit such letters best.
            self._adopt(self._fitting[-1])
        elif is_tassel or numbers == (0, 0.5, 1):
            self._adopt(_SHARES)
        elif len(numbers) < 2:  # nothing varies, so the coding is of no consequence
            self._adopt(_COPIES)
        elif _SHARES in self._fitting:
            raise InputError(
                f"{self._path} has only numbers from 0 to 1. Give --codes 0,0.5,1 if 1 stands for "
                "two copies of an allele, or --codes 0,1,2 if it stands for one."
            )
        else:
            raise InputError(
                f"{self._path} has only numbers from 1 to 2. Give --codes 1,1.5,2 if both ends are "
                "homozygous, or --codes 0,1,2 if 1 is heterozygous."
            )

    def conclude(self) -> None:
        """At the end of the file, raise if the whole shows that some cells were misread."""
        if not self._has_codes and self._dialect not in (Dialect.RAW, Dialect.TRAW):
            self._refuse_summaries()
            self._refuse_other_letters()
            self._refuse_x_between_parents()
        self._report()

    def place_of_doubtful_minus_one(self) -> str | None:
        """Return where the first -1 is, if it is taken as a call and only 0 and 1 are beside it.

        A table that has another mark for a missing call leaves no doubt.
        """
        if self.coding is _CENTRED and set(self._values.values()) == {-1, 0, 1}:
            return self._first_places[-1]
        return None

    def _numbers(self) -> set[float]:
        return {value for value in self._values.values() if isinstance(value, float)}

    def _note_fractions(self, block: Block) -> None:
        self._n_rows += len(block.lines)
        is_open = self._n_rows_with_fractions <= _MOST_ROWS_OF_SUMMARIES
        if not is_open or not block.counts[_IS_FRACTION].any():
            return
        shares = _IS_FRACTION.take(block.symbols).mean(axis=1)
        self._n_rows_with_fractions += int(np.count_nonzero(shares))
        names = block.labels.get(Field.NAME)
        for row in np.flatnonzero(shares > 0.5)[:_MOST_ROWS_OF_SUMMARIES].tolist():
            if len(np.unique(block.symbols[row])) > 4:  # and not one mean for the missing calls
                self._summaries.append((int(block.lines[row]), names[row] if names else ""))

    def _refuse_summaries(self) -> None:
        """Raise if all calls are whole but for a few rows, such as of frequencies or of a trait."""
        are_few = self._n_rows_with_fractions == len(self._summaries) <= _MOST_ROWS_OF_SUMMARIES
        if not (self._summaries and are_few and self._n_rows > _FEWEST_ROWS):
            return
        assert self.coding
        names = [name for _, name in self._summaries]
        cure = "delete it"
        if all(names):
            cure = f"leave it out with --ignore {shlex.quote(','.join(names))}"
        raise InputError(
            f"{self._path}, {self._row_noun} {self._summaries[0][0]} has fractions, where the "
            f"other rows have whole calls. If it is not data, {cure}. If it holds dosages, give "
            f"--codes {self.coding.name.replace('/', ',')}."
        )

    def _refuse_other_letters(self) -> None:
        """Raise if the letters fit a coding only by chance, and rather stand for two parents."""
        words = {value.upper(): value for value in self._values.values() if isinstance(value, str)}
        if isinstance(self.coding, Parents):
            # C and D are partly known calls beside A and B, but the BXD mice have B, H and D.
            parents = [words[word] for word in ("A", "AA", "B", "BB") if word in words]
            others = [words[word] for word in ("C", "CC", "D", "DD") if word in words]
            if len(parents) != 1 or not others:
                return
            first, second = parents[0], others[0]
            between = next((words[word] for word in ("H", "HH", "AB") if word in words), "")
            usual = "A,H,B" if len(first) == 1 else "AA,AB,BB"
            otherwise = (
                f"If {second} is a partly known call, give "
                f"--codes {usual.lower() if first.islower() else usual}."
            )
        elif isinstance(self.coding, Nucleotides):
            letters = sorted(word for word in words if word in tuple("RYSWKM"))
            if len(letters) != 2 or any(set(word) & set("ACGT") for word in words.keys() - {"NA"}):
                return
            first, second = (words[letter] for letter in letters)
            between = ""
            otherwise = "As IUPAC's codes, all its calls would be heterozygous."
        else:
            return
        raise InputError(
            f"{self._path} has calls of {first} and {second}. If those are the two homozygotes, "
            f"give --codes {first},{between},{second}. {otherwise}"
        )

    def _refuse_x_between_parents(self) -> None:
        """Raise if A and B have no heterozygote, since some programs write X for that."""
        x = next((letter for letter in "Xx" if letter in self._first_places), None)
        words = (value for value in self._values.values() if isinstance(value, str))
        calls = {word for word in words if not is_no_call(word)}
        for first, second in ("A", "B"), ("a", "b"), ("AA", "BB"):
            if x and calls and calls <= {first, second}:
                raise InputError(
                    f"{self._first_places[x]}: {quoted(x)} may be a heterozygote, since the table "
                    f"has no other. If so, give --codes {first},{x},{second}. If it is a missing "
                    f"call, give --codes {first},,{second}."
                )

    def _report(self) -> None:
        """Log the coding, what was taken for missing, and how well calls agree with any dosages."""
        coding = self.coding
        assert coding
        missing = [symbol for symbol in self._values if self.copies[symbol] == MISSING]
        message = f"{self._path}: the calls are coded as {coding.describe()}."
        if missing and not isinstance(coding, Nucleotides):  # whose dashes may be deletions
            listed = ", ".join(map(self._vocabulary.describe, missing[:10]))
            message += f" Missing: {counted(int(self._counts[missing].sum()), 'call')} ({listed})."
        log.info("%s", message)

        dosages = {
            symbol: dosage
            for symbol, value in self._values.items()
            if (dosage := coding.dosage(value)) is not None and self.copies[symbol] != MISSING
        }
        exact = np.array(list(dosages.values()))
        calls = self.copies[list(dosages)]
        weights = self._counts[list(dosages)]
        if (exact != calls).any():
            (exact_variance, covariance), (_, call_variance) = np.cov(
                exact, calls, aweights=weights, ddof=0
            )
            log.info(
                "%s has dosages, and each is taken as the nearest genotype. Calls and dosages "
                "agree with an r2 of %.3f, and %.1f%% differ by over %g.",
                self._path,
                covariance**2 / (exact_variance * call_variance or np.inf),
                100 * weights[np.abs(exact - calls) > _UNSURE].sum() / weights.sum(),
                _UNSURE,
            )

    def _adopt(self, coding: Coding) -> None:
        self.coding = coding
        self._fitting = [coding]
        for symbol, value in self._values.items():
            copies = coding.copies(value)
            assert copies is not None
            self.copies[symbol] = copies

    def _place(self, block: Block, row: int, column: int) -> str:
        """Return the file, the line and the column of a block's cell, for a message."""
        name = self._column_names[column] if self._column_names else None
        within_line = f"column {quoted(name)}" if name else f"call {column + 1}"
        return f"{self._path}, {self._row_noun} {block.lines[row]}, {within_line}"

    def _not_a_genotype(self, block: Block, coding: Coding, misfits: list[int]) -> InputError:
        """Return the error for the first cell of a block that does not fit the closest coding."""
        is_misfit = np.isin(block.symbols, misfits)
        row, column = _first(is_misfit)
        cell = self._vocabulary.describe(int(block.symbols[row, column]))
        row_name = block.labels[Field.NAME][row] if Field.NAME in block.labels else None
        column_name = self._column_names[column] if self._column_names else None

        numbers = self._numbers()
        is_rare = 2 * is_misfit.sum() < self._counts.sum()
        n_in_line = max(is_misfit[row].sum(), is_misfit[:, column].sum())
        is_isolated = is_rare and is_misfit.sum() == n_in_line
        if self._has_codes:
            fault = f"is not a genotype: it is none of --codes, which are {coding.name}"
        elif not is_rare and not self.coding:
            fault = "is not a genotype in any coding that is known"
        else:
            fault = f"is not a genotype among calls that are coded as {coding.name}"

        if numbers - {1} == {-1, 0, 2} and not self._has_codes:
            cure = "If the calls are 0, 1 and 2, and -1 is a missing one, give --codes 0,1,2."
        elif numbers - {1} == {0, 2, 5} and not self._has_codes:
            cure = "If the calls are 0, 1 and 2, and 5 is a missing one, give --codes 0,1,2."
        elif (numbers >= {0, 3, 4} or _TETRAPLOID.fullmatch(cell)) and not self._has_codes:
            cure = "Only diploid calls can be read, with no, one or two copies of an allele."
        elif row_name and is_isolated and is_misfit[row].mean() > 0.5 and len(is_misfit[row]) > 2:
            cure = f"If that row is not data, leave it out with --ignore {shlex.quote(row_name)}."
        elif (
            column_name and is_isolated and is_misfit[:, column].sum() > max(2, len(is_misfit) / 2)
        ):
            cure = f"If that column is not data, give --ignore {shlex.quote(column_name)}."
        elif isinstance(coding, Nucleotides):
            cure = "Write its two alleles, as in AG, or NA for a missing call."
        else:
            cure = (
                "Correct it, or write NA for a missing call. If the table has other codes for no, "
                "one and two copies of an allele, give them to --codes."
            )
        return InputError(f"{self._place(block, row, column)}: {cell} {fault}. {cure}")


def _first(mask: np.ndarray) -> tuple[int, int]:
    """Return the row and the column of the first true cell."""
    return divmod(int(mask.argmax()), mask.shape[1])
