"""How large a text file may be, checked on its bytes before any line is split.

A small compressed file can hold gigabytes, and split into Python's strings those take twenty times
as much. The limits are several times the largest inputs that users bring, and docs/inputs.md lists
them. Checking them costs little beside reading.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcgen.errors import InputError

MAX_LINE = 2**26  # bytes
MAX_VCF_RECORD = 2**28  # bytes, for the many samples of a biobank
VCF_CALL_BYTES = 2**11  # that a record may have for each sample, if that passes MAX_LINE
MAX_HEADER_BYTES = 2**28  # of a VCF
MAX_SAMPLES = 2**22  # that a text file may name
MAX_FIELDS = 2**21  # in a line of a table
MAX_BLANK_LINES = 2**21  # beyond two for each other line. A spreadsheet has 2**20 rows.
MAX_HEADER_LINES = 2**22  # of a VCF or a .pvar, which have one for each contig
MAX_LIST_LINES = 2**27  # of variants or pairs

SPACES = b" \t"
_WHITESPACE = SPACES + b"\v\f\x1c\x1d\x1e\x1f"
_NO_CONTENT = _WHITESPACE + b',;"' + "\N{NO-BREAK SPACE}".encode()  # a line of these is blank
_EXCESS_LINES = 2**20  # by which a list of variants may be too long and still be read
_GLANCE_BYTES = 2**16  # of a chunk, that are searched for a first blank line
_CHECK_THE_FILE = "Check that this is the right file."


@dataclass(frozen=True)
class Limits:
    """The limits of one kind of text file."""

    n_lines: float = math.inf  # the most lines that are not blank
    excess: str = "lines, which is the limit"  # the words that follow that number in a message
    is_counted_first: bool = True  # whether lines are counted in a quick pass before parsing
    n_fields: float = MAX_FIELDS  # the most in a line, by any of the separators
    separators: tuple[bytes, ...] = (SPACES, b"\t", b",", b";")  # a run of SPACES counts as one


TABLE = Limits()
SAMPLES = Limits(MAX_SAMPLES, "samples, which is the limit")
SAMPLE_TABLE = Limits(MAX_SAMPLES, "rows, which is the limit")
PED = Limits(SAMPLES.n_lines, SAMPLES.excess, n_fields=math.inf, is_counted_first=False)
MAP = Limits(MAX_LINE // 3, "variants, more than a line of a .ped can hold")
VCF = Limits(n_fields=MAX_SAMPLES + 9, separators=(b"\t",))
VARIANT_LIST = Limits(MAX_LIST_LINES)
UNSPLIT = Limits(n_fields=math.inf)  # for a reader that takes care of long lines itself


def variants_beside(calls: Path, room: int) -> Limits:
    """Return the limits of a list of variants, given how many its file of calls has room for.

    A list that is only somewhat too long is read, for a message that gives both numbers.
    """
    return Limits(room + _EXCESS_LINES, f"lines, far more variants than {calls} can hold")


class Checker:
    """A checker that holds one file to its limits as its lines go by. name is for messages."""

    def __init__(self, name: str, limits: Limits) -> None:
        self._name = name
        self._limits = limits
        self.n_lines = 0  # that have ended so far, blank or not
        self._n_blank = 0
        self._longest_line = MAX_LINE  # bytes
        self._cure = _CHECK_THE_FILE  # for a line that is too long

    def expect_vcf_records(self, n_samples: int) -> None:
        """Allow longer lines from here on if they have many calls, with fields such as PL."""
        self._longest_line = min(max(MAX_LINE, VCF_CALL_BYTES * n_samples), MAX_VCF_RECORD)
        self._cure = "Convert it to BCF with `bcftools view -Ob`."

    def check_length(self, n_bytes: int) -> None:
        """Check the length so far of the line that has not ended yet."""
        if n_bytes > self._longest_line:
            raise InputError(
                f"{self._name}, line {self.n_lines + 1} is longer than the limit of "
                f"{self._longest_line:,} bytes. {self._cure}"
            )

    def check_lines(self, data: bytes) -> None:
        """Check and count the next whole lines. Only the first may be longer than a block."""
        first_length = data.find(b"\n") if b"\n" in data else len(data)
        if first_length >= self._limits.n_fields:  # a shorter line has no room for too many
            self._check_fields(data[:first_length])
        self.n_lines += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))

        # Counting blank lines is slow, so it is done only if the first few lines include one.
        # Where blank lines are many enough to matter, some are among any few that are looked at.
        first_lines = data[:_GLANCE_BYTES].split(b"\n", 8)[:-1]
        if not all(line.strip(_NO_CONTENT) for line in first_lines):
            self._n_blank += _count_blank(data)

        n_filled = self.n_lines - self._n_blank
        if self._n_blank > MAX_BLANK_LINES + 2 * n_filled:
            raise InputError(
                f"{self._name} has over {MAX_BLANK_LINES:,} blank lines by line {self.n_lines:,}, "
                "which is the limit. Remove them, or check that this is the right file."
            )
        if n_filled > self._limits.n_lines:
            raise InputError(
                f"{self._name} has over {self._limits.n_lines:,} {self._limits.excess}. "
                + _CHECK_THE_FILE
            )

    def _check_fields(self, line: bytes) -> None:
        for separator in self._limits.separators:
            n_fields = count_words(line) if separator == SPACES else 1 + line.count(separator)
            if n_fields > self._limits.n_fields:
                raise InputError(
                    f"{self._name}, line {self.n_lines + 1} has {n_fields:,} fields, and the limit "
                    f"is {self._limits.n_fields:,}. {_CHECK_THE_FILE}"
                )


def count_words(line: bytes) -> int:
    """Return the number of pieces that split() would give, without making them."""
    is_space = np.frombuffer(b" " + line, np.uint8) <= ord(" ")
    return int(np.count_nonzero(is_space[:-1] > is_space[1:]))


def _count_blank(data: bytes) -> int:
    """Return the number of ended lines that hold nothing but spaces and separators."""
    is_end = np.frombuffer(b"\n" + data.translate(None, _NO_CONTENT), np.uint8) == ord("\n")
    return int(np.count_nonzero(is_end[:-1] & is_end[1:]))
