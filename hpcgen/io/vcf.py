"""VCF. Only GT is read, by a kernel: htslib parses every field, which takes many times as long."""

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
from hpcgen.io.text import Report, quoted
from hpcgen.kernels.parsing import MAX_ALLELES, CallFault, vcf_alleles

_FIXED = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
_CUT_CALL = re.compile(r"[/|].*\t\d+$", re.DOTALL)
_PROBLEMS = {
    CallFault.MALFORMED: "is not a genotype such as 0/1",
    CallFault.POLYPLOID: "has over two alleles, and polyploids are not supported",
    CallFault.UNKNOWN_ALLELE: "names an allele that the line does not have",
}


def read(path: Path, report: Report) -> Stream:
    """VCF or BCF, told apart by their content."""
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(text.open_bytes(path, report))
        is_binary, closing = stream.peek(3).startswith(bcf.MAGIC), stack.pop_all()

    checker = limits.Checker(path, limits.VCF)

    def unpacked() -> Iterator[bytes]:
        with closing:
            yield from iter(lambda: stream.read(2**18), b"")

    def chunks() -> Iterator[text.Chunk]:
        with closing:
            yield from text.split_chunks(path, stream, checker)

    names, n_autosomes, batches = (
        bcf.read(path, unpacked()) if is_binary else _read_text(path, chunks())
    )
    if not names:
        raise InputError(f"{path} has sites but no samples. Give a file with GT calls.")
    genotypes.check_size(path, 1, len(names))
    checker.expect_vcf_records(len(names))
    return Stream(
        Samples.named(names),
        path,
        None,
        Hints(autosomes=n_autosomes),
        batches=_with_gt(path, batches),
    )


def _with_gt(path: Path, batches: Iterator[Batch]) -> Iterator[Batch]:
    n_without = 0  # of the first records
    for batch in batches:
        if n_without >= 0:
            has_gt = batch.notes.get(NO_GT, 0) < len(batch.rows)
            n_without = -1 if has_gt else n_without + len(batch.rows)
        if n_without >= 1000:
            break
        yield batch
    if n_without > 0:
        raise InputError(
            f"{path} has no GT field, and dosages are not read. Make hard calls first, as with "
            "`plink2 --vcf FILE dosage=DS --make-pgen`."
        )


def _read_text(
    path: Path, chunks: Iterator[text.Chunk]
) -> tuple[list[str], int | None, Iterator[Batch]]:
    n_autosomes, n_bytes = None, 0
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
            else:
                columns = line.rstrip().split("\t")
                if columns[:8] != _FIXED[:8]:
                    raise InputError(
                        f"{path}, line {number} is {quoted(line)}, where a VCF names its columns, "
                        "from #CHROM on and separated by tabs. Check that this is the right file."
                    )
                records = _Records(path, columns[len(_FIXED) :])
                return (
                    records.names,
                    n_autosomes,
                    records.batches(itertools.chain([chunk.after(number)], chunks)),
                )
    raise InputError(f"{path} is empty, or cut short before its #CHROM line. Copy it again.")


def _place_of_gt(keys: str) -> int:
    """Return the number of keys before GT in a FORMAT field, or -1 if it has none."""
    start = f":{keys}:".find(":GT:")
    return keys.count(":", 0, start) if start >= 0 else -1


class _Records:
    def __init__(self, path: Path, names: list[str]) -> None:
        self._path, self.names = path, names

    def batches(self, chunks: Iterator[text.Chunk]) -> Iterator[Batch]:
        for chunk in chunks:
            numbers, lines = chunk.lines()
            if lines:
                yield self._batch(numbers, lines)
                if not chunk.data.endswith(b"\n") and _CUT_CALL.search(lines[-1][-1000:]):
                    raise InputError(
                        f"{self._path}, line {numbers[-1]} ends in the middle of a call: the file "
                        "is cut short. Copy it again, or if the call is haploid, end the line."
                    )

    def _batch(self, numbers: Sequence[int], lines: list[str]) -> Batch:
        rows = [line.rstrip().split("\t", len(_FIXED)) for line in lines]
        for number, row in zip(numbers, rows, strict=True):
            if len(row) <= len(_FIXED) or len(row[-1]) < len(self.names):
                raise self._wrong_width(number, row)
        chromosome, positions, ids, refs, alts, *_, formats, calls = zip(*rows, strict=True)
        places = {keys: _place_of_gt(keys) for keys in set(formats)}
        gt_places, n_alleles = [places[f] for f in formats], [2 + alt.count(",") for alt in alts]
        if max(n_alleles) > MAX_ALLELES:
            raise InputError(
                f"{self._path}, line {numbers[int(np.argmax(n_alleles))]} has over {MAX_ALLELES:,} "
                "alleles, which is the limit. Remove that site."
            )
        joined = "\n".join([*calls, ""]).encode()
        alleles, fault, (i, sample) = vcf_alleles(joined, gt_places, n_alleles, len(self.names))
        if fault == CallFault.WIDTH:
            raise self._wrong_width(numbers[i], rows[i])
        if fault != CallFault.NONE:
            call, name = quoted(calls[i].split("\t")[sample]), quoted(self.names[sample])
            raise InputError(
                f"{self._path}, line {numbers[i]}: the call {call} of {name} {_PROBLEMS[fault]}. "
                "Correct it, or if the file is damaged, copy it again."
            )

        copies, counted = (alleles[0] + alleles[1]).astype(np.int8), list(alts)
        multiallelic = [i for i, n in enumerate(n_alleles) if n > 2]
        for i in multiallelic:
            chosen, copies[i] = codes.count_commonest(alleles[:, i].T, n_alleles[i])
            counted[i] = alts[i].split(",")[chosen - 1]
        position = plink.parse_positions(positions, self._path, numbers)
        notes = {NO_GT: gt_places.count(-1), SEVERAL_ALTS: len(multiallelic)}
        variants = Variants.named(chromosome, position, ids, counted, refs)
        return Batch(variants, codes.encode(copies), notes)

    def _wrong_width(self, number: int, row: list[str]) -> InputError:
        n_fields = len(row) + row[-1].count("\t")
        return InputError(
            f"{self._path}, line {number} has {n_fields:,} fields where the header has "
            f"{len(_FIXED) + len(self.names):,}: the file is cut short or damaged. Copy it again."
        )
