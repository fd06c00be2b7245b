"""VCF and BCF. This process unpacks and tidies the file, and cyvcf2 parses it in another."""

import contextlib
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import genotypes, isolated, text, vcf_records
from hpcgen.io.genotypes import TEXT, Batch, Samples, Stream
from hpcgen.io.text import Lines, Report

_FIXED = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
# Fields that no header declares are taken as text, which is quick and cannot fail.
_HEADER = '##fileformat=VCFv4.4\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
_DIPLOID = re.compile(r"[/|]?[\d.]+[/|][\d.]+(:.*)?")


def read(path: Path, report: Report) -> Stream:
    closing = contextlib.ExitStack()
    stream = closing.enter_context(text.open_bytes(path, report))
    with text.reading(path):
        is_binary = stream.peek(3).startswith(b"BCF")
        source = _Bcf(stream) if is_binary else _Text(path, stream)

    def feed() -> Iterator[bytes]:
        with closing:
            yield from source.chunks()

    items = isolated.run(vcf_records.parse, path, feed=feed())
    names = next(items)
    names = source.names or names
    genotypes.check_size(path, 1, len(names))

    def batches() -> Iterator[Batch]:
        try:
            yield from items
        except vcf_records.RecordError as error:
            record, problem = error.args
            raise InputError(f"{path}, {source.place(record)} {problem}") from None

    blank = np.full(len(names), "", TEXT)
    return Stream(Samples(blank, np.array(names, TEXT), blank, blank), path, batches=batches())


class _Bcf:
    names = None  # the parser finds them

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream = stream

    def chunks(self) -> Iterator[bytes]:
        return iter(lambda: self._stream.read(2**18), b"")

    def place(self, record: int) -> str:
        return f"record {record + 1}"


class _Text:
    """htslib takes neither blank lines nor CR, and lets surplus columns pass in silence."""

    def __init__(self, path: Path, stream: io.BufferedReader) -> None:
        self._path = path
        self._is_ended = True  # whether the file's last line is
        self._batches = text.split_lines(path, text.as_text(path, stream), self._note_unended)
        self._breaks: dict[int, int] = {}  # the line of each record that follows a gap
        self.names = self._read_header()

    def chunks(self) -> Iterator[bytes]:
        columns = itertools.chain(_FIXED, map(str, range(len(self.names))))
        yield (_HEADER + "\t".join(columns) + "\n").encode()
        record, expected, lines = 0, 0, [""]
        for numbers, lines in self._batches:
            if numbers[0] != expected or numbers[-1] - numbers[0] >= len(numbers):
                self._breaks.update(enumerate(numbers, record))
            record, expected = record + len(lines), numbers[-1] + 1
            self._check_width(numbers[-1], lines[-1])
            yield "\n".join([*lines, ""]).encode()
        self._check_last_call(expected - 1, lines[-1])

    def place(self, record: int) -> str:
        known = max(start for start in list(self._breaks) if start <= record)
        return f"line {self._breaks[known] + record - known}"

    def _note_unended(self) -> None:
        self._is_ended = False

    def _read_header(self) -> list[str]:
        for numbers, lines in self._batches:
            for i, line in enumerate(lines):
                if not line.startswith("##"):
                    rest: list[Lines] = [(numbers[i + 1 :], lines[i + 1 :])] * (i + 1 < len(lines))
                    self._batches = itertools.chain(rest, self._batches)
                    return self._names(numbers[i], line)
        raise InputError(
            f"{self._path} is empty, or cut short before its #CHROM line. Copy it again."
        )

    def _names(self, number: int, line: str) -> list[str]:
        columns = line.rstrip().split("\t")
        if columns[:8] != _FIXED[:8]:
            raise InputError(
                f"{self._path}, line {number} is {text.quoted(line)}, where a VCF names its "
                "columns, from #CHROM on and separated by tabs. Check that this is the right file."
            )
        if len(columns) <= len(_FIXED):
            raise InputError(f"{self._path} has sites but no samples. Give a VCF with GT calls.")
        genotypes.check_size(self._path, 1, len(columns) - len(_FIXED))
        return columns[len(_FIXED) :]

    def _check_width(self, number: int, line: str) -> None:
        expected = len(_FIXED) + len(self.names)
        if (n_fields := 1 + line.rstrip().count("\t")) != expected:
            raise InputError(
                f"{self._path}, line {number} has {n_fields:,} fields where the header has "
                f"{expected:,}: the file is cut short or damaged. Copy it again."
            )

    def _check_last_call(self, number: int, line: str) -> None:
        """Cut after its first allele, the last call of a file would pass for haploid."""
        *others, last = line.rstrip().split("\t")[len(_FIXED) :] or ["."]
        is_bare = last.isdecimal() and not self._is_ended
        if is_bare and any(map(_DIPLOID.fullmatch, others)):
            raise InputError(
                f"{self._path}, line {number} ends in the middle of a call: the file is cut short. "
                "Copy it again, or if the call is haploid, end the line."
            )
