"""The kernels that read text, for kernels/parsing.py.

The text is UTF-8 bytes. Its last line is ended, which is what stops every loop.
"""

import math

import numpy as np

from hpcgen.kernels.cpu.compiler import jit
from hpcgen.kernels.parsing import CallFault, Cells, Marks, VcfCalls

_TAB, _NEWLINE, _SPACE, _QUOTE, _ZERO, _MINUS, _DOT, _COLON, _SLASH, _BAR = b'\t\n "0-.:/|'
_COMMA, _PLUS, _LOWER_E, _LOWER_N = b",+en"
_LOWER_CASE = 0x20  # the bit that makes a letter lower case
_LOG_10 = math.log(10)
_MOST_DIGITS = 15  # such an integer and its power of ten are exact, so their quotient is right
_POWERS = np.array([float(10**k) for k in range(_MOST_DIGITS + 1)])
_MISSING = -1  # an allele that is written as a dot
_ABSENT = -2  # text that is not an allele


@jit
def byte_of(text: np.ndarray, at: int) -> int:
    return text[np.uint64(at)] + 0  # unsigned, to spare a test for negatives; the sum is an int64


@jit
def _digits(text: np.ndarray, at: int, number: int) -> tuple[int, int]:
    """Append the digits that start at `at` to a number. Return where they end, and the number."""
    digit = byte_of(text, at) - _ZERO
    while np.uint64(digit) < np.uint64(10):
        at = at + 1
        number = 10 * number + digit
        digit = byte_of(text, at) - _ZERO
    return at, number


@jit
def ends_cell(byte: int, separator: int) -> bool:
    """Return whether a byte ends a cell. If the separator is a space, a tab does too."""
    return (byte == separator) | (byte == _NEWLINE) | ((byte == _TAB) & (separator == _SPACE))


@jit
def skip_blanks(text: np.ndarray, at: int, separator: int) -> int:
    """Return the position after any spaces, and after any tabs unless they are the separator."""
    while byte_of(text, at) == _SPACE or (byte_of(text, at) == _TAB and separator != _TAB):
        at += 1
    return at


@jit
def name_end(text: np.ndarray, at: int, separator: int) -> int:
    """Return where a cell of text ends, or -1 if it has a quote other than a pair around it."""
    is_quoted = byte_of(text, at) == _QUOTE
    at += is_quoted
    while byte_of(text, at) != _QUOTE and not ends_cell(
        byte_of(text, at), -1 if is_quoted else separator
    ):
        at += 1
    if is_quoted != (byte_of(text, at) == _QUOTE):
        return -1
    return at + is_quoted if ends_cell(byte_of(text, at + is_quoted), separator) else -1


@jit
def copy_line(text: np.ndarray, start: int, stop: int, out: np.ndarray, at: int) -> int:
    """Copy text[start:stop] and a newline to out[at:], and return the position after them."""
    for i in range(stop - start):
        out[np.uint64(at + i)] = byte_of(text, start + i)
    out[at + stop - start] = _NEWLINE
    return at + stop - start + 1


@jit
def _read_number(text: np.ndarray, at: int, marks: Marks, index: int, out: Cells) -> int:
    """Read a cell into out.values[index] or out.others. Return its end, or -1 if there is none."""
    separator = marks.separator
    start = skip_blanks(text, at, separator) if byte_of(text, at) <= _SPACE else at
    is_negative = (byte_of(text, start) ^ _MINUS) - 1 >> 63 & 1  # a branch would be a coin toss
    point, number = _digits(text, start + is_negative, 0)
    has_point = byte_of(text, point) == marks.decimal
    at, number = _digits(text, point + has_point, number)
    n_digits = at - start - is_negative - has_point
    if 0 < n_digits <= _MOST_DIGITS and ends_cell(byte_of(text, at), separator):
        power = _POWERS[np.uint64(at - point - has_point)]
        out.values[np.uint64(index)] = number / power * (1 - 2 * is_negative)
        return at

    # The cell is not a plain decimal, so leave its text to the caller.
    while not ends_cell(byte_of(text, at), separator):
        at += 1
    if at == start and separator == _SPACE:
        return -1
    out.sizes[1] = copy_line(text, start, at, out.others, out.sizes[1])
    out.other_places[out.sizes[2]] = index
    out.sizes[2] += 1
    return at


@jit
def _read_name(text: np.ndarray, at: int, separator: int, out: Cells) -> int:
    """Append a cell, without its quotes, to out.names. Return its end, or -1 if there is none."""
    at = skip_blanks(text, at, separator)
    stop = name_end(text, at, separator)
    if stop < 0 or (stop == at and separator == _SPACE):
        return -1
    is_quoted = byte_of(text, at) == _QUOTE
    out.sizes[0] = copy_line(text, at + is_quoted, stop - is_quoted, out.names, out.sizes[0])
    return stop


@jit
def read_cells(text: np.ndarray, marks: Marks, is_text: np.ndarray, out: Cells) -> int:
    """Fill out as kernels.parsing.split_cells describes, and return the number of rows, or -1."""
    at = n_values = n_rows = 0
    while at < len(text):
        at = skip_blanks(text, at, marks.separator)
        if byte_of(text, at) == _NEWLINE:
            at += 1
            continue
        for column in range(len(is_text)):
            if is_text[np.uint64(column)]:
                at = _read_name(text, at, marks.separator, out)
            else:
                at = _read_number(text, at, marks, n_values, out)
                n_values = n_values + 1
            if at < 0:
                return -1
            if byte_of(text, at) != _NEWLINE:
                at += 1
            elif column < len(is_text) - 1:
                return -1
        at = skip_blanks(text, at, marks.separator)
        if byte_of(text, at) != _NEWLINE:
            return -1
        at = at + 1
        n_rows = n_rows + 1
    return n_rows


@jit
def _allele(text: np.ndarray, at: int) -> tuple[int, int]:
    """Return where an allele ends, and its number, _MISSING or _ABSENT."""
    if byte_of(text, at) == _DOT:
        return at + 1, _MISSING
    stop, number = _digits(text, at, 0)
    return stop, number if 0 < stop - at < 10 else _ABSENT


@jit
def _is_phase(byte: int) -> bool:
    return (byte == _SLASH) | (byte == _BAR)


@jit
def _field_end(text: np.ndarray, at: int, also: int) -> int:
    """Return the position of the next tab, newline or byte `also`."""
    while not (
        (byte_of(text, at) == _TAB) | (byte_of(text, at) == _NEWLINE) | (byte_of(text, at) == also)
    ):
        at += 1
    return at


@jit
def _ends_field(byte: int) -> bool:
    return (byte == _TAB) | (byte == _NEWLINE) | (byte == _COLON)


@jit
def _field_start(text: np.ndarray, at: int, place: int) -> int:
    """Return where a field of the sample at `at` starts, or -1 if the sample does not have it."""
    for _ in range(place):
        at = _field_end(text, at, _COLON)
        if byte_of(text, at) != _COLON:  # trailing fields may be dropped
            return -1
        at += 1
    return at if place >= 0 else -1


@jit
def _has_no_reads(text: np.ndarray, sample_start: int, dp_place: int, ad_place: int) -> bool:
    """Return whether a sample's DP is 0, or if it has no DP, whether its AD is all zeros."""
    at = _field_start(text, sample_start, dp_place)
    if at < 0 or byte_of(text, at) == _DOT:
        at = _field_start(text, sample_start, ad_place)
    if at < 0 or byte_of(text, at) != _ZERO:
        return False
    while byte_of(text, at) == _ZERO or byte_of(text, at) == _COMMA or byte_of(text, at) == _DOT:
        at += 1
    return _ends_field(byte_of(text, at))


@jit
def _read_plain_calls(text: np.ndarray, at: int, line: int, alleles: np.ndarray) -> bool:
    """Read a line of calls such as 0/1 and ./., four bytes each. Return whether it was just that.

    Most lines of most files are, and with no branch in it this loop is turned into vector code.
    """
    n_samples = alleles.shape[2]
    end = at + 4 * n_samples
    if end > len(text) or byte_of(text, end - 1) != _NEWLINE:
        return False
    n_fitting = n_tabs = 0
    for sample in range(n_samples):
        start = at + 4 * sample
        first = byte_of(text, start)
        second = byte_of(text, start + 2)
        n_fitting += _is_plain(first) & _is_phase(byte_of(text, start + 1)) & _is_plain(second)
        n_tabs += byte_of(text, start + 3) == _TAB
        is_missing = (first == _DOT) | (second == _DOT)
        alleles[0, np.uint64(line), np.uint64(sample)] = _MISSING if is_missing else first - _ZERO
        alleles[1, np.uint64(line), np.uint64(sample)] = 0 if is_missing else second - _ZERO
    return n_fitting == n_samples and n_tabs == n_samples - 1


@jit
def _is_plain(byte: int) -> bool:
    """Return whether a byte is an allele that any record has: 0, 1 or a dot."""
    return (byte == _ZERO) | (byte == _ZERO + 1) | (byte == _DOT)


@jit
def read_calls(
    text: np.ndarray, places: np.ndarray, n_alleles: np.ndarray, out: VcfCalls, where: np.ndarray
) -> int:
    """Fill out as kernels.parsing.vcf_calls describes, and return the value of a CallFault.

    The line and the sample of a fault are left in `where`.
    """
    at = 0
    n_samples = out.alleles.shape[2]
    for line in range(len(places)):
        gt_place = places[line, 0]
        dp_place = places[line, 1]
        ad_place = places[line, 2]
        allele_limit = n_alleles[line]
        where[0] = line
        if gt_place == 0 and _read_plain_calls(text, at, line, out.alleles):
            at += 4 * n_samples
            continue
        for sample in range(n_samples):
            where[1] = sample
            first = second = _MISSING
            if max(dp_place, ad_place) >= 0:
                out.has_no_reads[line, sample] = _has_no_reads(text, at, dp_place, ad_place)
            # Read one or two alleles. The first may have a sign of phase before it.
            gt_start = at if gt_place == 0 else _field_start(text, at, gt_place)
            if gt_start >= 0:
                at, first = _allele(text, gt_start + _is_phase(byte_of(text, gt_start)))
                second = first
                if _is_phase(byte_of(text, at)):
                    at, second = _allele(text, at + 1)
                else:
                    out.has_one_allele[line, sample] = 1
                if _is_phase(byte_of(text, at)):
                    return CallFault.POLYPLOID.value
                if min(first, second) == _ABSENT or not _ends_field(byte_of(text, at)):
                    return CallFault.MALFORMED.value
                if max(first, second) >= allele_limit:
                    return CallFault.UNKNOWN_ALLELE.value
            # Skip the remaining fields. The line must end after the last sample, and only there.
            at = _field_end(text, at, _TAB)
            if (byte_of(text, at) == _NEWLINE) != (sample == n_samples - 1):
                return CallFault.WIDTH.value
            at += 1
            is_missing = min(first, second) < 0
            out.alleles[0, line, sample] = _MISSING if is_missing else first
            out.alleles[1, line, sample] = 0 if is_missing else second
    return CallFault.NONE.value


@jit
def _sign(text: np.ndarray, at: int) -> tuple[int, int]:
    """Return the position after any sign, and 1 or -1."""
    is_negative = byte_of(text, at) == _MINUS
    return at + (is_negative | (byte_of(text, at) == _PLUS)), 1 - 2 * is_negative


@jit
def _real_digits(text: np.ndarray, at: int, number: float) -> tuple[int, float]:
    """Append digits to a float, which unlike an integer has room for any number of them."""
    while np.uint64(byte_of(text, at) - _ZERO) < np.uint64(10):
        number = 10 * number + (byte_of(text, at) - _ZERO)
        at += 1
    return at, number


@jit
def _list_item(text: np.ndarray, at: int) -> tuple[int, float]:
    """Return where an item of a field's list ends, and its value as vcf_numbers describes."""
    start, sign = _sign(text, at)
    point, number = _real_digits(text, start, 0.0)
    has_point = byte_of(text, point) == _DOT
    at, number = _real_digits(text, point + has_point, number)
    n_decimals = at - point - has_point
    if at - start == has_point:  # there are no digits
        number = math.nan
    elif n_decimals <= _MOST_DIGITS:
        number /= _POWERS[np.uint64(n_decimals)]
    else:
        number *= math.exp(-n_decimals * _LOG_10)
    if byte_of(text, at) | _LOWER_CASE == _LOWER_E:
        at, exponent_sign = _sign(text, at + 1)
        at, exponent = _real_digits(text, at, 0.0)
        number *= math.exp(exponent_sign * exponent * _LOG_10)

    while byte_of(text, at) != _COMMA and not _ends_field(byte_of(text, at)):
        number = math.nan if byte_of(text, start) | _LOWER_CASE == _LOWER_N else math.inf
        at += 1
    return at, sign * number


@jit
def read_field(text: np.ndarray, places: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
    """Fill out as kernels.parsing.vcf_numbers describes."""
    at = n_calls = 0
    for line in range(len(places)):
        for sample in range(wanted.shape[1]):
            if wanted[line, sample]:
                start = _field_start(text, at, places[line])
                for item in range(len(out) if start >= 0 else 0):
                    at, number = _list_item(text, start)
                    out[item, n_calls] = number
                    if byte_of(text, at) != _COMMA:
                        break
                    start = at + 1
                n_calls += 1
            at = _field_end(text, at, _TAB) + 1
