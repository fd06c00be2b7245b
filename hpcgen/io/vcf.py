"""VCF, whose calls are read from GT, and where need be from their depths and dosages.

A kernel parses it, since htslib parses every field, which takes many times as long.
"""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import bcf, conclusions, genotypes, limits, plink, text, vcf_fields
from hpcgen.io.chromosomes import autosomes_in
from hpcgen.io.genotypes import Hints, Samples, Stream
from hpcgen.io.request import Request
from hpcgen.io.sites import Piece, Sites, Tally, sites_with_choice
from hpcgen.io.text import quoted
from hpcgen.kernels.parsing import MAX_ALLELES, CallFault, VcfCalls, vcf_calls, vcf_numbers

_FIXED = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
_CUT_CALL = re.compile(r"[/|].*\t\d+$", re.DOTALL)  # diploid calls, and then a lone allele
_FILTER = _FIXED.index("FILTER")
_PROBLEMS = {
    CallFault.MALFORMED: "is not a genotype such as 0/1",
    CallFault.POLYPLOID: "has over two alleles, and polyploids are not supported",
    CallFault.UNKNOWN_ALLELE: "names an allele that the line does not have",
}


def read(path: Path, request: Request) -> Stream:
    """Open a VCF or a BCF, which are told apart by their content."""
    report = request.report
    keep_filtered = request.options.keep_filtered
    # The file must stay open after this returns, so the generator that reads it will close it.
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(text.open_bytes(path, report))
        is_bcf = stream.peek(3).startswith(bcf.MAGIC)
        closing = stack.pop_all()

    checker = limits.Checker(str(path), limits.VCF)

    def unpacked() -> Iterator[bytes]:
        with closing:
            while piece := stream.read(2**18):
                yield piece

    def chunks() -> Iterator[text.Chunk]:
        with closing:
            yield from text.split_chunks(path, stream, checker)

    if is_bcf:
        names, n_autosomes, pieces = bcf.read(path, unpacked(), keep_filtered)
    else:
        names, n_autosomes, pieces = _read_text(path, chunks(), keep_filtered)
    if not names:
        raise InputError(f"{path} has sites but no samples. Give a file with their genotypes.")
    genotypes.check_size(path, 1, len(names))
    checker.expect_vcf_records(len(names))
    batches = conclusions.batches(path, pieces, len(names), request)
    return Stream(Samples.named(names), path, hints=Hints(autosomes=n_autosomes), batches=batches)


def _read_text(
    path: Path, chunks: Iterator[text.Chunk], keep_filtered: bool
) -> tuple[list[str], int | None, Iterator[Piece]]:
    """Return the samples' names, the number of autosomes if it is stated, and the records."""
    n_autosomes = None
    n_bytes = 0
    for chunk in chunks:
        if chunk.first > limits.MAX_HEADER_LINES or n_bytes > limits.MAX_HEADER_BYTES:
            raise InputError(
                f"{path} has over {limits.MAX_HEADER_LINES:,} lines or {limits.MAX_HEADER_BYTES:,} "
                "bytes above #CHROM, which are the limits. Remove the ##contig lines, which are "
                "not needed."
            )
        n_bytes += len(chunk.data)
        for number, line in zip(*chunk.lines(), strict=True):
            if line.startswith("##"):
                n_autosomes = n_autosomes or autosomes_in(line)
                continue
            columns = line.rstrip().split("\t")
            if columns[:8] != _FIXED[:8]:  # a file with no samples has no FORMAT
                raise InputError(
                    f"{path}, line {number} is {quoted(line)}, where a VCF names its columns, "
                    "from #CHROM on and separated by tabs. Check that this is the right file. "
                    "If it is a table of genotypes, give it to --genotypes."
                )
            names = columns[len(_FIXED) :]
            body = itertools.chain([chunk.after(number)], chunks)
            return names, n_autosomes, _RecordParser(path, names, keep_filtered).pieces(body)
    raise InputError(f"{path} is empty, or cut short before its #CHROM line. Copy it again.")


def _place_of(key: str, format: str) -> int:
    """Return the number of keys before one in a FORMAT, or -1 if it is not there."""
    start = f":{format}:".find(f":{key}:")
    return format.count(":", 0, start) if start >= 0 else -1


def _places_of(key: str, formats: Sequence[str]) -> np.ndarray:
    """Return the place of a key in each of some FORMATs, which mostly are all the same."""
    place_in = {format: _place_of(key, format) for format in set(formats)}
    if len(place_in) == 1:
        return np.full(len(formats), place_in[formats[0]])
    return np.array([place_in[format] for format in formats])


def _as_lines(columns: Sequence[str]) -> bytes:
    """Return the samples' columns of some records as the kernels take them."""
    return "\n".join([*columns, ""]).encode()


@dataclass(frozen=True)
class _TextFields:
    """The samples' fields in some lines of a VCF, as vcf_fields.Fields describes them."""

    path: Path
    line_numbers: Sequence[int]
    formats: Sequence[str]
    columns: Sequence[str]  # each record's samples
    calls: VcfCalls

    def place(self, record: int) -> str:
        return f"{self.path}, line {self.line_numbers[record]}"

    def has_no_reads(self, records: list[int]) -> np.ndarray:
        return self.calls.has_no_reads[records].view(bool)

    def has_one_allele(self, records: list[int]) -> np.ndarray:
        return self.calls.has_one_allele[records].view(bool)

    def numbers(self, key: str, records: list[int], wanted: np.ndarray, most: int) -> np.ndarray:
        lines = _as_lines([self.columns[record] for record in records])
        places = _places_of(key, [self.formats[record] for record in records])
        return vcf_numbers(lines, places, wanted, most)


class _RecordParser:
    """A parser of the lines below the header of a VCF, whose samples have these names."""

    def __init__(self, path: Path, names: list[str], keep_filtered: bool) -> None:
        self._path = path
        self.names = names
        self._keep_filtered = keep_filtered

    def pieces(self, chunks: Iterator[text.Chunk]) -> Iterator[Piece]:
        """Yield a piece for each chunk that holds records."""
        for chunk in chunks:
            numbers, lines = chunk.lines()
            if not lines:
                continue
            yield self._parse(numbers, lines)
            # A file that is cut within its very last call would parse, with that call haploid.
            if not chunk.data.endswith(b"\n") and _CUT_CALL.search(lines[-1][-1000:]):
                raise InputError(
                    f"{self._path}, line {numbers[-1]} ends in the middle of a call: the file "
                    "is cut short. Copy it again, or if the call is haploid, end the line."
                )

    def _parse(self, numbers: Sequence[int], lines: list[str]) -> Piece:
        # Split off the fixed fields. All the calls of a record stay in one string.
        rows = [line.rstrip().split("\t", len(_FIXED)) for line in lines]
        n_fixed = len(_FIXED)
        n_samples = len(self.names)
        for number, row in zip(numbers, rows, strict=True):
            if len(row) <= n_fixed or len(row[-1]) < n_samples:
                raise self._wrong_width(number, row)

        # Leave out the sites that failed a FILTER. A file may be cut short in one of them too.
        tally = Tally()
        kept = tally.choose_by_filter([row[_FILTER] for row in rows], self._keep_filtered)
        if len(kept) < len(rows):
            for i in sorted(set(range(len(rows))).difference(kept)):
                if rows[i][-1].count("\t") != n_samples - 1:
                    raise self._wrong_width(numbers[i], rows[i])
            numbers = [numbers[i] for i in kept]
            rows = [rows[i] for i in kept]
        return self._parse_rows(numbers, rows, tally) if rows else Piece(None, tally)

    def _parse_rows(self, numbers: Sequence[int], rows: list[list[str]], tally: Tally) -> Piece:
        chromosomes, positions, ids, refs, alts, *_, formats, columns = zip(*rows, strict=True)
        choices = sites_with_choice(alts)
        n_alleles = np.full(len(alts), 2)
        n_alleles[choices] = [2 + alts[i].count(",") for i in choices]
        if n_alleles.max() > MAX_ALLELES:
            raise InputError(
                f"{self._path}, line {numbers[int(np.argmax(n_alleles))]} has over {MAX_ALLELES:,} "
                "alleles, which is the limit. Remove that site."
            )

        # The kernel gives the alleles' numbers as (2, records, samples), or the first fault.
        places = np.column_stack([_places_of(key, formats) for key in ("GT", "DP", "AD")])
        calls, fault, (i, sample) = vcf_calls(
            _as_lines(columns), places, n_alleles, len(self.names)
        )
        if fault == CallFault.WIDTH:
            raise self._wrong_width(numbers[i], rows[i])
        if fault != CallFault.NONE:
            call = quoted(columns[i].split("\t")[sample])
            name = quoted(self.names[sample])
            raise InputError(
                f"{self._path}, line {numbers[i]}: the call {call} of {name} {_PROBLEMS[fault]}. "
                "Correct it, or if the file is damaged, copy it again."
            )

        # With one ALT, the sum of a call's two numbers is its copies, or -1 if it is missing.
        copies = (calls.alleles[0] + calls.alleles[1]).astype(np.int8)
        whole_positions = plink.parse_positions(positions, self._path, numbers)
        sites = Sites(chromosomes, whole_positions, ids, alts, refs, copies, {})
        for i in choices:
            sites.set_pairs(i, calls.alleles[:, i].T)
        fields = _TextFields(self._path, numbers, formats, columns, calls)
        return vcf_fields.interpret(sites, fields, tally)

    def _wrong_width(self, number: int, row: list[str]) -> InputError:
        n_fields = len(row) + row[-1].count("\t")
        return InputError(
            f"{self._path}, line {number} has {n_fields:,} fields where the header has "
            f"{len(_FIXED) + len(self.names):,}: the file is cut short or damaged. Copy it again."
        )
