"""The kernel that reads a table of genotypes, for kernels/markers.py.

The text is UTF-8 bytes, and ends in three line ends, which is what stops every loop.
"""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit
from hpcgen.kernels.cpu.parsing import byte_of, copy_line, ends_cell, name_end, skip_blanks
from hpcgen.kernels.markers import (
    EMPTY,
    HASH_BITS,
    HIGHEST,
    IRREGULAR,
    LOWEST,
    MOST_HASHED,
    N_SHORT_SLOTS,
    N_SYMBOLS,
    PENDING,
    STEPS,
    Output,
    Role,
    Spellings,
)

_TAB, _NEWLINE, _SPACE, _QUOTE, _ZERO, _MINUS, _DOT, _COMMA = b'\t\n "0-.,'
_CALL = Role.CALL.value
_TEXT = Role.TEXT.value
_N_PADDING = 2  # of the line ends after the text, all but the one that ends its last line
_LARGEST_POWER = 10**14  # an integer of 15 digits is exact, so its quotient by this is right
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio


@jit
def _is_digit(byte: int) -> bool:
    return (byte >= _ZERO) & (byte <= _ZERO + 9)


@jit
def _dosage_symbol(text: np.ndarray, start: int, stop: int) -> int:
    """Return the symbol of a cell such as 0.25 or -0,5, or EMPTY if it must be looked up."""
    is_negative = byte_of(text, start) == _MINUS
    first = start + is_negative
    if stop - first < 3 or not _is_digit(byte_of(text, first)):
        return EMPTY
    if byte_of(text, first + 1) != _DOT and byte_of(text, first + 1) != _COMMA:
        return EMPTY

    number = byte_of(text, first) - _ZERO
    power = 1
    is_cut = False
    for at in range(first + 2, stop):
        if not _is_digit(byte_of(text, at)):
            return EMPTY
        if power < _LARGEST_POWER:
            number = 10 * number + byte_of(text, at) - _ZERO
            power = 10 * power
        else:
            is_cut = True

    steps = number / power * (-STEPS if is_negative else STEPS)
    whole_steps = np.floor(steps)
    if not LOWEST * STEPS <= steps <= HIGHEST * STEPS:
        return EMPTY
    if is_cut and not 1e-9 < steps - whole_steps < 1 - 1e-9:  # the lost digits could matter
        return EMPTY
    return 2 * (int(whole_steps) - LOWEST * STEPS) + (steps != whole_steps)


@jit
def _slot_of(text: np.ndarray, start: int, stop: int, spellings: Spellings) -> int:
    """Return the slot that has a spelling or that is to get it, or -1 if the table is full."""
    if stop - start == 1:
        return byte_of(text, start) | _NEWLINE << 8
    if stop - start == 2:
        return byte_of(text, start) | byte_of(text, start + 1) << 8

    hashed = np.uint64(stop - start)
    for at in range(start, stop):
        hashed = (hashed << np.uint64(8) | hashed >> np.uint64(56)) ^ np.uint64(byte_of(text, at))
        hashed *= _MULTIPLIER
    index = int(np.int64(hashed >> np.uint64(64 - HASH_BITS)))
    while spellings.symbols[N_SHORT_SLOTS + index] != EMPTY:
        if spellings.hashes[N_SHORT_SLOTS + index] == hashed:
            return N_SHORT_SLOTS + index
        index = (index + 1) % 2**HASH_BITS
    if spellings.n_hashed[0] == MOST_HASHED:
        return -1
    spellings.n_hashed[0] += 1
    spellings.hashes[N_SHORT_SLOTS + index] = hashed
    return N_SHORT_SLOTS + index


@jit
def _symbol_of(text: np.ndarray, start: int, stop: int, spellings: Spellings, out: Output) -> int:
    """Return the symbol of any cell. A new spelling is added to out.pending."""
    symbol = _dosage_symbol(text, start, stop)
    if symbol != EMPTY:
        return symbol
    slot = _slot_of(text, start, stop, spellings)
    if slot < 0:
        return IRREGULAR
    if spellings.symbols[slot] == EMPTY:
        spellings.symbols[slot] = PENDING
        out.pending[out.sizes[1], 0] = slot
        out.pending[out.sizes[1], 1] = start
        out.pending[out.sizes[1], 2] = stop
        out.sizes[1] += 1
    return spellings.symbols[slot] + 0


@jit
def read_symbols(
    text: np.ndarray, separator: int, roles: np.ndarray, spellings: Spellings, out: Output
) -> int:
    """Fill out as kernels.markers.Splitter.split describes. Return the number of rows, or -1."""
    other_separator = _TAB if separator == _SPACE else separator
    last_column = len(roles) - 1
    at = n_calls = n_rows = n_lines = 0
    while at < len(text) - _N_PADDING:
        at = skip_blanks(text, at, separator)
        if byte_of(text, at) == _NEWLINE:
            at += 1
            n_lines += 1
            continue

        for column in range(len(roles)):
            role = roles[np.uint64(column)]

            # Nearly every call is one or two known bytes and a separator. Which of the two lengths
            # comes next is a coin toss, so it is found without a branch.
            second = byte_of(text, at + 1)
            is_long = (second != separator) & (second != other_separator)
            after = byte_of(text, at + 1 + is_long)
            slot = byte_of(text, at) | (_NEWLINE + is_long * (second - _NEWLINE)) << 8
            symbol = spellings.symbols[np.uint64(slot)] + 0
            is_separated = ((after == separator) | (after == other_separator)) & (
                second != _NEWLINE
            )
            if (role == _CALL) & is_separated & (symbol < N_SYMBOLS):
                out.symbols[np.uint64(n_calls)] = symbol
                out.counts[np.uint64(symbol)] += 1
                n_calls += 1
                at += 2 + is_long
                continue

            start = skip_blanks(text, at, separator)
            if role == _CALL:
                at = start
                while not ends_cell(byte_of(text, at), separator):
                    at += 1
                symbol = _symbol_of(text, start, at, spellings, out)
                out.symbols[np.uint64(n_calls)] = symbol
                out.counts[np.uint64(symbol)] += 1
                n_calls += 1
            else:
                at = name_end(text, start, separator)
                if at < 0:
                    return -1
                if role == _TEXT:
                    n_quotes = byte_of(text, start) == _QUOTE
                    out.sizes[0] = copy_line(
                        text, start + n_quotes, at - n_quotes, out.texts, out.sizes[0]
                    )
            if at == start and separator == _SPACE:
                return -1
            if byte_of(text, at) != _NEWLINE:
                at += 1
            elif column < last_column:
                return -1

        # Only empty cells may follow the last column.
        while byte_of(text, at) == separator or byte_of(text, at) == other_separator:
            at += 1
        if byte_of(text, at) != _NEWLINE:
            return -1
        out.lines[n_rows] = n_lines
        at += 1
        n_lines += 1
        n_rows += 1
    return n_rows
