"""BCF, which cyvcf2 reads in a process of its own, from the decompressed bytes that it is fed."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import codes, genotypes, isolated, limits, vcf_fields
from hpcgen.io.chromosomes import autosomes_in
from hpcgen.io.sites import Piece, Sites, Tally, is_failure, needs_choice

MAGIC = b"BCF"

_TEXT_START = 9  # of the header, after the magic, the version and the text's length
_NO_ALLELE = -2  # cyvcf2's padding of a call with fewer alleles than the others
_LAST_NON_NUMBER = -(2**31) + 1  # htslib's integers up to this stand for a dot and for padding


def read(
    path: Path, unpacked: Iterator[bytes], keep_filtered: bool
) -> tuple[list[str], int | None, Iterator[Piece]]:
    """Return the samples' names, the number of autosomes if it is stated, and the records.

    unpacked yields the decompressed file in pieces.
    """
    head = _read_header(path, unpacked)
    items = isolated.run(_parse, path, keep_filtered, feed=itertools.chain([head], unpacked))
    names = next(items)
    # htslib drops the line with the number of autosomes, so it is looked for in the raw header.
    return names, autosomes_in(head.decode("latin-1")), items


def _read_header(path: Path, unpacked: Iterator[bytes]) -> bytes:
    """Return the first pieces of the file, which hold all its header, if that is within limits."""
    pieces = [next(unpacked)]
    end = _TEXT_START + int.from_bytes(pieces[0][_TEXT_START - 4 : _TEXT_START], "little")
    if end > limits.MAX_LINE:
        raise InputError(
            f"{path} has a header of {end:,} bytes, and the limit is {limits.MAX_LINE:,}. "
            "Check that it is the right file, and not damaged."
        )
    while sum(map(len, pieces)) < end:
        piece = next(unpacked, b"")
        if not piece:
            break
        pieces.append(piece)
    head = b"".join(pieces)
    if head.count(b"\t", 0, end) >= limits.VCF.n_fields:
        raise InputError(
            f"{path} has over {limits.MAX_SAMPLES:,} samples, which is the limit. "
            "Check that it is the right file, and not damaged."
        )
    return head


def _parse(path: Path, keep_filtered: bool) -> Iterator[list[str] | Piece]:
    """Yield the samples' names, and then pieces of the records, of the BCF on standard input."""
    import cyvcf2

    # With these options, gt_types is the copies of ALT, and 3 if any allele of a call is missing.
    reader = cyvcf2.VCF(0, gts012=True, strict_gt=True)
    names = reader.samples
    yield names

    n_rows = genotypes.batch_rows(len(names))
    for start in itertools.count(1, n_rows):
        block = _Block(path, n_rows, len(names))
        verdicts: list[str] = []
        try:
            for record in itertools.islice(reader, n_rows):
                verdict = record.FILTER or "PASS"
                if keep_filtered or not is_failure(verdict):
                    block.add(record, start + len(verdicts))
                verdicts.append(verdict)
        except Exception as error:  # cyvcf2 raises bare Exceptions
            if isinstance(error, InputError):
                problem = str(error)
            else:
                problem = "is damaged or cut short. Copy the file again."
            raise InputError(f"{path}, record {start + len(verdicts)} {problem}") from None
        if not verdicts:
            return
        tally = Tally()
        has_sites = bool(tally.choose_by_filter(verdicts, keep_filtered))
        yield vcf_fields.interpret(block.sites(), block, tally) if has_sites else Piece(None, tally)


class _Block:
    """Up to n_rows records of a BCF, with their samples' fields as vcf_fields.Fields describes."""

    def __init__(self, path: Path, n_rows: int, n_samples: int) -> None:
        self._path = path
        self._n_samples = n_samples
        self.formats: list[str] = []
        self._record_numbers: list[int] = []
        self._names: list[tuple] = []  # each record's chromosome, position, ID, ALT and REF
        self._copies = np.empty((n_rows, n_samples), np.int8)
        self._pairs: dict[int, np.ndarray] = {}
        self._has_no_reads = np.zeros((n_rows, n_samples), bool)
        self._with_dosages: dict[int, Any] = {}  # the records whose fields may yet be asked for

    def add(self, record: Any, number: int) -> None:
        """Read the next record, which has this number in the file."""
        row = len(self.formats)
        keys = record.FORMAT
        alt = ",".join(record.ALT) or "."
        self.formats.append(":".join(keys))
        self._record_numbers.append(number)
        self._names.append((record.CHROM, record.POS, record.ID or ".", alt, record.REF))

        if needs_choice(alt):
            self._pairs[row] = self._pairs_of(record)
            if self._pairs[row].max() > 1 + alt.count(","):
                raise InputError("has a call of an allele that it lacks. Copy the file again.")
        elif "GT" not in keys:
            self._copies[row] = codes.MISSING
        elif record.ploidy <= 2:
            self._copies[row] = record.gt_types
        else:  # htslib keeps room for a third allele even after the polyploid samples are removed
            pairs = self._pairs_of(record)
            self._copies[row] = np.where(pairs.min(axis=1) < 0, codes.MISSING, pairs.sum(axis=1))

        if "DP" in keys or "AD" in keys:
            self._has_no_reads[row] = _depths(record, keys) == 0
        if any(key in keys for key in vcf_fields.DOSAGE_KEYS):
            self._with_dosages[row] = record

    def sites(self) -> Sites:
        """Return the records' sites, with their calls as GT has them."""
        chromosomes, positions, ids, alts, refs = zip(*self._names, strict=True)
        sites = Sites(chromosomes, positions, ids, alts, refs, self._copies[: len(ids)], {})
        for row, pairs in self._pairs.items():
            sites.set_pairs(row, pairs)
        return sites

    def place(self, record: int) -> str:
        return f"{self._path}, record {self._record_numbers[record]}"

    def has_no_reads(self, records: list[int]) -> np.ndarray:
        return self._has_no_reads[records]

    def has_one_allele(self, records: list[int]) -> np.ndarray:
        result = np.zeros((len(records), self._n_samples), bool)
        for row, record in zip(result, records, strict=True):
            if "GT" in self._with_dosages[record].FORMAT:
                row[:] = (_alleles(self._with_dosages[record])[:, 1:] == _NO_ALLELE).all(axis=1)
        return result

    def numbers(self, key: str, records: list[int], wanted: np.ndarray, most: int) -> np.ndarray:
        result = np.full((most, np.count_nonzero(wanted)), np.nan, np.float32)
        start = 0
        for record, samples in zip(records, wanted, strict=True):
            stop = start + int(np.count_nonzero(samples))
            if key in self._with_dosages[record].FORMAT:
                values = _numbers(self._with_dosages[record], key, most)[:most]
                result[: len(values), start:stop] = values[:, samples]
            start = stop
        return result

    def _pairs_of(self, record: Any) -> np.ndarray:
        """Return a record's calls as (samples, 2) numbers of alleles. A haploid's is doubled."""
        if "GT" not in record.FORMAT:
            return np.full((self._n_samples, 2), -1, np.int16)
        alleles = _alleles(record)
        if (alleles[:, 2:] != _NO_ALLELE).any():
            raise InputError("has a call with over two alleles. Polyploids are not supported.")
        first = alleles[:, 0]
        second = alleles[:, 1] if alleles.shape[1] > 1 else first  # if all calls are haploid
        return np.column_stack([first, np.where(second == _NO_ALLELE, first, second)])


def _alleles(record: Any) -> np.ndarray:
    """Return the alleles' numbers in a record's GT, as (samples, its highest ploidy)."""
    return record.genotype.array(_NO_ALLELE)[:, :-1]  # the last column is the phasing


def _depths(record: Any, keys: list[str]) -> np.ndarray:
    """Return each sample's DP, or failing that the highest of its AD, or NaN if it has neither."""
    depths = _numbers(record, "DP", 1)[0] if "DP" in keys else np.full(1, np.nan)
    if "AD" in keys and np.isnan(depths).any():
        highest = np.fmax.reduce(_numbers(record, "AD", 1 + len(record.ALT)))
        return np.where(np.isnan(depths), highest, depths)
    return depths


def _numbers(record: Any, key: str, most: int) -> np.ndarray:
    """Return a field's values as float32 (values, samples), with NaN for those that are absent.

    Of a field that the header declares as text, only the first `most` are read.
    """
    values = record.format(key)
    if values.dtype.kind in "SU":
        from hpcgen.kernels.parsing import vcf_numbers  # which takes a while, and is seldom needed

        texts = values.astype(str).tolist()
        line = "\t".join(re.sub(r"\s", "?", text) for text in texts) + "\n"
        return vcf_numbers(line.encode(), np.array([0]), np.ones((1, len(texts)), bool), most)
    # htslib's own NaNs are of the signalling kind, on which numpy's fmin and fmax go wrong.
    is_absent = np.isnan(values) if values.dtype.kind == "f" else values <= _LAST_NON_NUMBER
    return np.where(is_absent, np.nan, values).T.astype(np.float32, order="C")
