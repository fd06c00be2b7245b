"""Turn the cells of a table of genotypes into symbols, which are 16-bit numbers.

A number from LOWEST to HIGHEST has a symbol that is computed. The range is cut into STEPS steps for
each unit. The even symbols stand for the numbers at which a step begins, and the odd ones for all
that lie within a step. So whole numbers and halves stay exact, and a dosage keeps its nearest
genotype. Any other cell is looked up by its spelling, in a table that the caller's function fills.
"""

import enum
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.native import Kernel

LOWEST = -2
HIGHEST = 5
STEPS = 256
N_NUMBERS = 2 * STEPS * (HIGHEST - LOWEST) + 1
N_SYMBOLS = 2**15

# What a slot of the table of spellings may hold in place of a symbol.
EMPTY = N_SYMBOLS
PENDING = N_SYMBOLS + 1  # the kernel has met the spelling, and the caller has yet to explain it
IRREGULAR = N_SYMBOLS + 2  # a line with this spelling is left to the plain reader

N_SHORT_SLOTS = 2**16  # a spelling of one or two bytes is its own index
HASH_BITS = 16  # the longer ones follow in a hash table
MOST_HASHED = 2 ** (HASH_BITS - 1)

_read_symbols = Kernel("hpcgen.kernels.cpu.markers", "read_symbols")
_mark = Kernel("hpcgen.kernels.cpu.symbol_rows", "mark")
_count = Kernel("hpcgen.kernels.cpu.symbol_rows", "count")
_translate = Kernel("hpcgen.kernels.cpu.symbol_rows", "translate")


class Role(enum.Enum):
    """What becomes of a column's cells."""

    CALL = 0
    TEXT = 1
    SKIPPED = 2


class Spellings(NamedTuple):
    """The symbols of the cells that have been met so far."""

    symbols: np.ndarray  # uint16, for each slot
    hashes: np.ndarray  # uint64, of the spelling in each slot
    n_hashed: np.ndarray  # int64 (1,): the slots of the hash table that are in use


class Output(NamedTuple):
    """The arrays that the kernel fills."""

    symbols: np.ndarray  # uint16: those of the calls, row by row
    counts: np.ndarray  # int64: how often each symbol occurs
    texts: np.ndarray  # bytes: each cell of text, as a line
    lines: np.ndarray  # int64: for each row, how many lines lie above it
    pending: np.ndarray  # int64 (spellings, 3): a new spelling's slot, start and end
    sizes: np.ndarray  # int64: the used lengths of texts and pending


class Rows(NamedTuple):
    """Some lines of a table, with the fields of Output."""

    symbols: np.ndarray  # uint16 (rows, columns of calls)
    counts: np.ndarray
    texts: list[str]
    lines: np.ndarray


class Splitter:
    """Splits the lines of one table, whose columns have the Role values in roles.

    A separator that is a space stands for any run of spaces and tabs. explain(spelling) returns the
    symbol of a cell as it is written, or IRREGULAR.
    """

    def __init__(self, separator: str, roles: np.ndarray, explain: Callable[[str], int]) -> None:
        self._separator = ord(separator)
        self._roles = roles.astype(np.uint8)
        self._n_calls = int(np.count_nonzero(roles == Role.CALL.value))
        self._explain = explain
        n_slots = N_SHORT_SLOTS + 2**HASH_BITS
        self._spellings = Spellings(
            np.full(n_slots, EMPTY, np.uint16), np.zeros(n_slots, np.uint64), np.zeros(1, np.int64)
        )
        self._pending = np.empty((n_slots, 3), np.int64)

    def split(self, lines: bytes) -> Rows | None:
        """Return the rows of some lines, or None unless each plainly has a cell for each column."""
        text = np.frombuffer(lines + b"\n\n\n", np.uint8)  # the kernel looks two bytes ahead
        most_rows = len(text) // len(self._roles) + 1  # since a cell takes a byte at least
        symbols = np.empty(most_rows * self._n_calls, np.uint16)
        texts = np.empty(len(text), np.uint8)
        offsets = np.empty(most_rows, np.int64)

        # If the first run meets new spellings, they are explained, and a second run uses them.
        while True:
            counts = np.zeros(N_SYMBOLS + 3, np.int64)
            out = Output(symbols, counts, texts, offsets, self._pending, np.zeros(2, np.int64))
            n_rows = _read_symbols(text, self._separator, self._roles, self._spellings, out)
            n_text_bytes, n_pending = out.sizes.tolist()
            if n_rows < 0 or counts[IRREGULAR]:
                self._forget()
                return None
            if not n_pending:
                break
            for slot, start, stop in self._pending[:n_pending].tolist():
                self._spellings.symbols[slot] = self._explain(lines[start:stop].decode())

        return Rows(
            symbols[: n_rows * self._n_calls].reshape(n_rows, self._n_calls),
            counts[:N_SYMBOLS],
            str(texts[:n_text_bytes].data, "utf-8").split("\n")[:-1],
            offsets[:n_rows],
        )

    def _forget(self) -> None:
        """Empty the table of spellings, which may be full, or hold some that are still pending."""
        self._spellings.symbols[:] = EMPTY
        self._spellings.n_hashed[0] = 0


class KindsOfCall:
    """The symbols that occur among some markers' calls (markers, samples), numbered from 0."""

    def __init__(self, symbols: np.ndarray) -> None:
        self._calls = np.ascontiguousarray(symbols, np.uint16)
        occurs = np.zeros(2**16, np.uint8)
        _mark(self._calls, occurs)
        self.symbols = np.flatnonzero(occurs)  # of each kind
        self._kind_of_symbol = np.zeros(len(occurs), np.uint16)
        self._kind_of_symbol[self.symbols] = np.arange(len(self.symbols))

    def counts(self) -> np.ndarray:
        """Return each marker's number of calls of each kind, as (markers, kinds)."""
        counts = np.zeros((len(self._calls), len(self.symbols)), np.int64)
        _count(self._calls, self._kind_of_symbol, counts)
        return counts

    def translated(self, values: np.ndarray) -> np.ndarray:
        """Return int8 (markers, samples), given a value for each marker and kind."""
        out = np.empty(self._calls.shape, np.int8)
        _translate(self._calls, self._kind_of_symbol, np.ascontiguousarray(values, np.int8), out)
        return out
