"""PLINK's text filesets: .ped has a line per sample, and .tped one per variant.

They name no A1, so the minor allele is counted, as in PLINK; of equals, the first by name.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import codes, genotypes, limits, plink, transpose
from hpcgen.io.genotypes import TEXT, Batch, Samples, Stream, Variants
from hpcgen.io.text import Report, each_line, line_batches, quoted

PED_SUFFIXES, TPED_SUFFIXES = (".ped", ".map"), (".tped", ".tfam")

_NO_CALL = ord("0")
_FIRST_LONG = 0x110000  # past the last character


class _Alleles:
    """Symbols as numbers: a single character is its code, and longer ones are numbered."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._long: list[str] = []

    def parse(self, text: str, n_calls: int) -> np.ndarray | None:
        """int32 (n_calls, 2), or None if text has another number of calls."""
        text = text.strip()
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
            self._numbers[word] = ord(word) if len(word) == 1 else _FIRST_LONG + len(self._long)
            self._long += [word] * (len(word) > 1)
        return self._as_calls(np.array(list(map(self._numbers.__getitem__, words)), np.int32))

    def names(self, numbers: np.ndarray) -> np.ndarray:
        texts = (chr(n) if n < _FIRST_LONG else self._long[n - _FIRST_LONG] for n in numbers.flat)
        return np.array(list(texts), TEXT).reshape(numbers.shape)

    @staticmethod
    def _as_calls(numbers: np.ndarray) -> np.ndarray:
        numbers[numbers == ord(".")] = _NO_CALL
        return numbers.reshape(-1, 2)


def read_ped(prefix: Path, folder: Path, report: Report) -> Stream:
    ped, map_file = plink.fileset(prefix, PED_SUFFIXES)
    places = _read_map(map_file)
    samples, lines = _read_ped_samples(ped)
    alleles, seen = _Alleles(), np.full((len(places), 2), _NO_CALL, np.int32)

    def each_sample() -> Iterator[np.ndarray]:
        for number, line in each_line(line_batches(ped, report, limits.UNSPLIT)):
            if number >= lines[0]:
                where = f"{ped}, line {number}"
                calls = _calls(alleles, line, 6, len(places), where, f"variants of {map_file}")
                yield _count(calls[:, None], seen, alleles, lambda _, at=where: at)[:, 0]  # type: ignore[misc]

    def batches() -> Iterator[Batch]:
        start = 0
        for rows in transpose.by_variant(each_sample(), len(places), folder):
            which = slice(start, start := start + len(rows))
            copies = codes.decode(rows, len(samples))
            yield _minor_first(places.take(which), alleles.names(seen[which]), copies)

    return Stream(samples, ped, lines, batches=batches())


def read_tped(prefix: Path, report: Report) -> Stream:
    tped, tfam = plink.fileset(prefix, TPED_SUFFIXES)
    samples, sample_lines = plink.read_fam(tfam)

    def batch(numbers: list[int], lines: list[str]) -> Batch:
        alleles, seen = _Alleles(), np.full((len(lines), 2), _NO_CALL, np.int32)
        wheres, what = [f"{tped}, line {number}" for number in numbers], f"samples of {tfam}"
        pairs = zip(lines, wheres, strict=True)
        calls = np.stack([_calls(alleles, line, 4, len(samples), at, what) for line, at in pairs])
        copies = _count(calls, seen, alleles, wheres.__getitem__)
        chromosome, ids, _, positions = zip(
            *(line.split(None, 4)[:4] for line in lines), strict=True
        )
        places = _places(chromosome, plink.parse_positions(positions, tped, numbers), ids)
        return _minor_first(places, alleles.names(seen), copies)

    tped_lines = line_batches(tped, report, limits.UNSPLIT)
    batches = (batch(list(numbers), lines) for numbers, lines in tped_lines)
    return Stream(samples, tfam, sample_lines, batches=batches)


def _calls(
    alleles: _Alleles, line: str, n_leading: int, n_calls: int, where: str, what: str
) -> np.ndarray:
    fields = line.split(None, n_leading)
    if len(fields) > n_leading and (calls := alleles.parse(fields[-1], n_calls)) is not None:
        return calls
    raise InputError(
        f"{where} has {limits.count_words(line.encode()):,} fields, but the {n_calls:,} {what} "
        f"need {n_leading + 2 * n_calls:,}. Correct the line, or restore the files."
    )


def _count(
    calls: np.ndarray, seen: np.ndarray, alleles: _Alleles, where: Callable[[int], str]
) -> np.ndarray:
    """Copies of seen[:, 0] in calls (variants, samples, 2), after adding new alleles to seen."""
    flat = calls.reshape(len(calls), -1)
    for slot in range(2):
        if len(unknown := np.flatnonzero(seen[:, slot] == _NO_CALL)):
            is_new = (flat[unknown] != _NO_CALL) & (flat[unknown] != seen[unknown, :1])
            found = flat[unknown, is_new.argmax(axis=1)]
            seen[unknown, slot] = np.where(is_new.any(axis=1), found, _NO_CALL)
    is_absent, is_first = flat == _NO_CALL, flat == seen[:, :1]
    if not (is_known := is_absent | is_first | (flat == seen[:, 1:])).all():
        variant, place = np.argwhere(~is_known)[0]
        first, second, third = map(
            quoted, alleles.names(np.append(seen[variant], flat[variant, place]))
        )
        raise InputError(
            f"{where(variant)}: a variant with the alleles {first} and {second} has a third, "
            f"{third}. Correct it; a missing call is written 0 0."
        )
    if (is_half := is_absent[:, 0::2] != is_absent[:, 1::2]).any():
        raise InputError(
            f"{where(int(is_half.any(axis=1).argmax()))} has a call with one allele missing. If 0 "
            "is an allele, as after `--recode 01`, write the files again with letters, or 1 and 2."
        )
    copies = is_first[:, 0::2].view(np.int8) + is_first[:, 1::2].view(np.int8)
    copies[is_absent[:, 0::2]] = codes.MISSING
    return copies


def _minor_first(places: Variants, names: np.ndarray, copies: np.ndarray) -> Batch:
    """copies are of names[:, 0]."""
    excess = np.count_nonzero(copies == 2, axis=1) - np.count_nonzero(copies == 0, axis=1)
    swapped = (excess > 0) | ((excess == 0) & (names[:, 0] > names[:, 1]))
    copies[swapped] = codes.swap_alleles(copies[swapped])
    a1, a2 = np.where(swapped, names.T[::-1], names.T)
    variants = Variants.named(places.chromosome, places.position, places.id, a1, a2)
    return Batch(variants, codes.encode(copies))


def _places(chromosome: object, positions: np.ndarray, ids: object) -> Variants:
    blank = np.full(len(positions), "", TEXT)
    return Variants(np.array(chromosome, TEXT), positions, np.array(ids, TEXT), blank, blank)


def _read_map(path: Path) -> Variants:
    """The column of centimorgans may be absent."""
    batches = line_batches(path, limits=limits.MAP)
    pieces = [
        _places(columns[0], plink.parse_positions(columns[:4][-1], path, numbers), columns[1])
        for numbers, columns in plink.column_batches(path, "chromosome ID position", batches)
    ]
    genotypes.check_size(path, sum(map(len, pieces)), 1)
    return Variants.join(pieces)


def _read_ped_samples(path: Path) -> tuple[Samples, np.ndarray]:
    """A pass of its own, so that a fault in the trait is known before the calls are parsed."""
    starts = (
        (numbers, [" ".join(line.split(None, 6)[:6]) for line in lines])
        for numbers, lines in line_batches(path, limits=limits.PED)
    )
    return plink.read_fam(path, starts)
