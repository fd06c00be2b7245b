"""PLINK's text filesets. A .ped has a line for each sample, and a .tped one for each variant.

They name no A1, so the minor allele is counted, as in PLINK. Of two that are equally common, the
first by name is counted.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import codes, genotypes, limits, plink, transpose
from hpcgen.io.genotypes import TEXT, Batch, Samples, Stream, Variants
from hpcgen.io.text import Report, line_batches, numbered_lines, quoted

_PED_LEADING = 6  # fields before the calls: FID, IID, father, mother, sex and phenotype
_TPED_LEADING = 4  # fields before the calls: chromosome, ID, centimorgans and position
_NO_CALL = ord("0")
_FIRST_LONG = 0x110000  # one past the last character of Unicode


class _Alleles:
    """A numbering of alleles' symbols.

    A single character is its code point. Longer symbols are numbered from _FIRST_LONG as they come.
    """

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._long_symbols: list[str] = []

    def parse(self, text: str, n_calls: int) -> np.ndarray | None:
        """Return the alleles in text as int32 (n_calls, 2), or None if it has not so many calls."""
        text = text.strip()
        # Nearly always, single characters alternate with single spaces, and need no splitting.
        if len(text) == 4 * n_calls - 1 and text.isascii():
            raw = np.frombuffer(text.encode(), np.uint8)
            if raw[1::2].max() <= ord(" ") < raw[::2].min():
                return self._as_calls(raw[::2].astype(np.int32))

        words = text.split(None, 2 * n_calls)  # one more than is needed shows the fault
        if len(words) == n_calls and set(map(len, words)) == {2}:  # written as AG, not A G
            words = list("".join(words))
        if len(words) != 2 * n_calls:
            return None
        for word in set(words).difference(self._numbers):
            if len(word) == 1:
                self._numbers[word] = ord(word)
            else:
                self._numbers[word] = _FIRST_LONG + len(self._long_symbols)
                self._long_symbols.append(word)
        return self._as_calls(np.array(list(map(self._numbers.__getitem__, words)), np.int32))

    def names(self, numbers: np.ndarray) -> np.ndarray:
        """Return the symbols of some numbers, as an array of TEXT of the same shape."""
        symbols = [
            chr(number) if number < _FIRST_LONG else self._long_symbols[number - _FIRST_LONG]
            for number in numbers.flat
        ]
        return np.array(symbols, TEXT).reshape(numbers.shape)

    @staticmethod
    def _as_calls(numbers: np.ndarray) -> np.ndarray:
        """Return a flat array of alleles in pairs, with _NO_CALL for a dot."""
        numbers[numbers == ord(".")] = _NO_CALL
        return numbers.reshape(-1, 2)


def read_ped(prefix: Path, folder: Path, report: Report) -> Stream:
    """Open a .ped and its .map. The calls are transposed in a scratch file in folder."""
    ped, map_file = plink.fileset(prefix, plink.PED_SUFFIXES)
    sites = _read_map(map_file)
    samples, sample_lines = _read_ped_samples(ped)
    alleles = _Alleles()
    seen = np.full((len(sites), 2), _NO_CALL, np.int32)

    def parse_sample(number: int, line: str) -> np.ndarray:
        where = f"{ped}, line {number}"
        what = f"variants of {map_file}"
        calls = _parse_calls(alleles, line, _PED_LEADING, len(sites), where, what)
        return _count_first_allele(calls[:, None], seen, alleles, lambda variant: where)[:, 0]

    def batches() -> Iterator[Batch]:
        lines = numbered_lines(line_batches(ped, report, limits.UNSPLIT))
        first_line = sample_lines[0]  # any line above it is a header
        by_sample = (parse_sample(number, line) for number, line in lines if number >= first_line)
        start = 0
        # All samples have been parsed when the first block comes, so `seen` is complete by then.
        for rows in transpose.by_variant(by_sample, len(sites), folder):
            block = slice(start, start + len(rows))
            start += len(rows)
            copies = codes.decode(rows, len(samples))
            yield _minor_first(sites.take(block), alleles.names(seen[block]), copies)

    return Stream(samples, ped, sample_lines, batches=batches())


def read_tped(prefix: Path, report: Report) -> Stream:
    """Open a .tped and its .tfam."""
    tped, tfam = plink.fileset(prefix, plink.TPED_SUFFIXES)
    samples, sample_lines = plink.read_fam(tfam)

    def parse_batch(numbers: Sequence[int], lines: list[str]) -> Batch:
        alleles = _Alleles()
        locations = [f"{tped}, line {number}" for number in numbers]
        what = f"samples of {tfam}"
        calls = [
            _parse_calls(alleles, line, _TPED_LEADING, len(samples), where, what)
            for line, where in zip(lines, locations, strict=True)
        ]
        seen = np.full((len(lines), 2), _NO_CALL, np.int32)
        copies = _count_first_allele(np.stack(calls), seen, alleles, locations.__getitem__)

        leading = [line.split(None, _TPED_LEADING)[:_TPED_LEADING] for line in lines]
        chromosomes, ids, _, positions = zip(*leading, strict=True)
        sites = _sites(chromosomes, plink.parse_positions(positions, tped, numbers), ids)
        return _minor_first(sites, alleles.names(seen), copies)

    tped_lines = line_batches(tped, report, limits.UNSPLIT)
    batches = (parse_batch(numbers, lines) for numbers, lines in tped_lines)
    return Stream(samples, tfam, sample_lines, batches=batches)


def _parse_calls(
    alleles: _Alleles, line: str, n_leading: int, n_calls: int, where: str, what: str
) -> np.ndarray:
    """Return the alleles after a line's leading fields, as int32 (n_calls, 2).

    For a message, `where` names the line, and `what` says what it has a call for.
    """
    fields = line.split(None, n_leading)
    calls = alleles.parse(fields[-1], n_calls) if len(fields) > n_leading else None
    if calls is None:
        raise InputError(
            f"{where} has {limits.count_words(line.encode()):,} fields, but the {n_calls:,} {what} "
            f"need {n_leading + 2 * n_calls:,}. Correct the line, or restore the files."
        )
    return calls


def _count_first_allele(
    calls: np.ndarray, seen: np.ndarray, alleles: _Alleles, where: Callable[[int], str]
) -> np.ndarray:
    """Return the copies of each variant's first allele, as int8 (variants, samples).

    calls has the alleles' numbers, in the shape (variants, samples, 2). seen has the shape
    (variants, 2): each variant's first two alleles, or _NO_CALL for one that has not occurred yet.
    New alleles are added to it. where(variant) names the line, for a message.
    """
    flat = calls.reshape(len(calls), -1)

    # Fill the empty slots of seen with the first allele that is neither missing nor in slot 0.
    for slot in range(2):
        unfilled = np.flatnonzero(seen[:, slot] == _NO_CALL)
        if len(unfilled):
            is_new = (flat[unfilled] != _NO_CALL) & (flat[unfilled] != seen[unfilled, :1])
            found = flat[unfilled, is_new.argmax(axis=1)]
            seen[unfilled, slot] = np.where(is_new.any(axis=1), found, _NO_CALL)

    # Refuse a third allele, and a call with only one.
    is_absent = flat == _NO_CALL
    is_first = flat == seen[:, :1]
    is_known = is_absent | is_first | (flat == seen[:, 1:])
    if not is_known.all():
        variant, column = np.argwhere(~is_known)[0]
        symbols = alleles.names(np.append(seen[variant], flat[variant, column]))
        first, second, third = map(quoted, symbols)
        raise InputError(
            f"{where(variant)}: a variant with the alleles {first} and {second} has a third, "
            f"{third}. Correct it; a missing call is written 0 0."
        )
    is_half = is_absent[:, 0::2] != is_absent[:, 1::2]
    if is_half.any():
        raise InputError(
            f"{where(int(is_half.any(axis=1).argmax()))} has a call with one allele missing. If 0 "
            "is an allele, as after `--recode 01`, write the files again with letters, or 1 and 2."
        )

    copies = is_first[:, 0::2].view(np.int8) + is_first[:, 1::2].view(np.int8)
    copies[is_absent[:, 0::2]] = codes.MISSING
    return copies


def _minor_first(sites: Variants, names: np.ndarray, copies: np.ndarray) -> Batch:
    """Return a batch in which A1 is the minor allele.

    names has the alleles' symbols, in the shape (variants, 2). copies counts the first of the two,
    and is changed in place.
    """
    excess = np.count_nonzero(copies == 2, axis=1) - np.count_nonzero(copies == 0, axis=1)
    is_swapped = (excess > 0) | ((excess == 0) & (names[:, 0] > names[:, 1]))
    copies[is_swapped] = codes.swap_alleles(copies[is_swapped])
    a1, a2 = np.where(is_swapped, names.T[::-1], names.T)
    variants = Variants.named(sites.chromosome, sites.position, sites.id, a1, a2)
    return Batch(variants, codes.encode(copies))


def _sites(chromosomes: Sequence[str], positions: np.ndarray, ids: Sequence[str]) -> Variants:
    """Return variants whose alleles are not known yet."""
    blank = np.full(len(positions), "", TEXT)
    return Variants(np.array(chromosomes, TEXT), positions, np.array(ids, TEXT), blank, blank)


def _read_map(path: Path) -> Variants:
    """Return the variants of a .map, without alleles. Its column of centimorgans may be absent."""
    batches = line_batches(path, limits=limits.MAP)
    pieces = []
    for numbers, columns in plink.column_batches(path, "chromosome ID position", batches):
        chromosomes, ids, *_, positions = columns[:4]
        pieces.append(_sites(chromosomes, plink.parse_positions(positions, path, numbers), ids))
    genotypes.check_size(path, sum(map(len, pieces)), 1)
    return Variants.join(pieces)


def _read_ped_samples(path: Path) -> tuple[Samples, np.ndarray]:
    """Return the samples of a .ped, and the number of each one's line.

    This is a pass of its own, so that a fault in the trait is known before the calls are parsed.
    """
    batches = line_batches(path, limits=limits.PED)
    return plink.read_fam(path, plink.leading_fields(batches, _PED_LEADING))
