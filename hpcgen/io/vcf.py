"""VCF, of whose calls only the field GT is read.

A kernel parses it, since htslib parses every field, which takes many times as long.
"""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import bcf, codes, genotypes, limits, plink, text
from hpcgen.io.chromosomes import autosomes_in
from hpcgen.io.genotypes import NO_GT, SEVERAL_ALTS, Batch, Hints, Samples, Stream, Variants
from hpcgen.io.request import Request
from hpcgen.io.text import quoted
from hpcgen.kernels.parsing import MAX_ALLELES, CallFault, vcf_alleles

_FIXED = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
_CUT_CALL = re.compile(r"[/|].*\t\d+$", re.DOTALL)  # diploid calls, and then a lone allele
_MOST_WITHOUT_GT = 1000  # a file that opens with so many records that lack GT is read no further
_PROBLEMS = {
    CallFault.MALFORMED: "is not a genotype such as 0/1",
    CallFault.POLYPLOID: "has over two alleles, and polyploids are not supported",
    CallFault.UNKNOWN_ALLELE: "names an allele that the line does not have",
}


def read(path: Path, request: Request) -> Stream:
    """Open a VCF or a BCF, which are told apart by their content."""
    report = request.report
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
        names, n_autosomes, batches = bcf.read(path, unpacked())
    else:
        names, n_autosomes, batches = _read_text(path, chunks())
    if not names:
        raise InputError(f"{path} has sites but no samples. Give a file with GT calls.")
    genotypes.check_size(path, 1, len(names))
    checker.expect_vcf_records(len(names))
    hints = Hints(autosomes=n_autosomes)
    return Stream(Samples.named(names), path, hints=hints, batches=_require_gt(path, batches))


def _require_gt(path: Path, batches: Iterator[Batch]) -> Iterator[Batch]:
    """Yield the batches, but raise if there are records and none of the first has GT."""
    has_gt = False
    n_records = 0
    for batch in batches:
        has_gt = has_gt or batch.notes.get(NO_GT, 0) < len(batch.rows)
        n_records += len(batch.rows)
        if not has_gt and n_records >= _MOST_WITHOUT_GT:
            break
        yield batch
    if n_records and not has_gt:
        raise InputError(
            f"{path} has no GT field, and dosages are not read. Make hard calls first, as with "
            "`plink2 --vcf FILE dosage=DS --make-pgen`."
        )


def _read_text(
    path: Path, chunks: Iterator[text.Chunk]
) -> tuple[list[str], int | None, Iterator[Batch]]:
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
                    "from #CHROM on and separated by tabs. Check that this is the right file."
                )
            names = columns[len(_FIXED) :]
            body = itertools.chain([chunk.after(number)], chunks)
            return names, n_autosomes, _RecordParser(path, names).batches(body)
    raise InputError(f"{path} is empty, or cut short before its #CHROM line. Copy it again.")


def _gt_index(keys: str) -> int:
    """Return the number of keys before GT in a FORMAT field, or -1 if it has none."""
    start = f":{keys}:".find(":GT:")
    return keys.count(":", 0, start) if start >= 0 else -1


class _RecordParser:
    """A parser of the lines below the header of a VCF, whose samples have these names."""

    def __init__(self, path: Path, names: list[str]) -> None:
        self._path = path
        self.names = names

    def batches(self, chunks: Iterator[text.Chunk]) -> Iterator[Batch]:
        """Yield a batch for each chunk that holds records."""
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

    def _parse(self, numbers: Sequence[int], lines: list[str]) -> Batch:
        # Split off the fixed fields. All the calls of a record stay in one string.
        rows = [line.rstrip().split("\t", len(_FIXED)) for line in lines]
        for number, row in zip(numbers, rows, strict=True):
            if len(row) <= len(_FIXED) or len(row[-1]) < len(self.names):
                raise self._wrong_width(number, row)
        chromosome, positions, ids, refs, alts, *_, formats, calls = zip(*rows, strict=True)
        gt_index_of = {keys: _gt_index(keys) for keys in set(formats)}
        gt_indices = [gt_index_of[keys] for keys in formats]
        n_alleles = [2 + alt.count(",") for alt in alts]
        if max(n_alleles) > MAX_ALLELES:
            raise InputError(
                f"{self._path}, line {numbers[int(np.argmax(n_alleles))]} has over {MAX_ALLELES:,} "
                "alleles, which is the limit. Remove that site."
            )

        # The kernel gives the alleles' numbers as (2, records, samples), or the first fault.
        joined = "\n".join([*calls, ""]).encode()
        alleles, fault, (i, sample) = vcf_alleles(joined, gt_indices, n_alleles, len(self.names))
        if fault == CallFault.WIDTH:
            raise self._wrong_width(numbers[i], rows[i])
        if fault != CallFault.NONE:
            call = quoted(calls[i].split("\t")[sample])
            name = quoted(self.names[sample])
            raise InputError(
                f"{self._path}, line {numbers[i]}: the call {call} of {name} {_PROBLEMS[fault]}. "
                "Correct it, or if the file is damaged, copy it again."
            )

        # With one ALT, the sum of a call's two numbers is its copies, or -1 if it is missing.
        copies = (alleles[0] + alleles[1]).astype(np.int8)
        counted = list(alts)
        multiallelic = [i for i, count in enumerate(n_alleles) if count > 2]
        for i in multiallelic:
            commonest, copies[i] = codes.count_commonest(alleles[:, i].T, n_alleles[i])
            counted[i] = alts[i].split(",")[commonest - 1]

        position = plink.parse_positions(positions, self._path, numbers)
        variants = Variants.named(chromosome, position, ids, counted, refs)
        notes = {NO_GT: gt_indices.count(-1), SEVERAL_ALTS: len(multiallelic)}
        return Batch(variants, codes.encode(copies), notes)

    def _wrong_width(self, number: int, row: list[str]) -> InputError:
        n_fields = len(row) + row[-1].count("\t")
        return InputError(
            f"{self._path}, line {number} has {n_fields:,} fields where the header has "
            f"{len(_FIXED) + len(self.names):,}: the file is cut short or damaged. Copy it again."
        )
