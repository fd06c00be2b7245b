"""Several genotype files end to end, as one for each chromosome, with no merged copy."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import codes, genotypes
from hpcgen.io.genotypes import Calls, Genotypes, Hints, SampleInfo, Samples, Variants
from hpcgen.io.rows import Rows
from hpcgen.io.text import quoted, quoted_list
from hpcgen.units import counted

# A file that was given twice is known by the calls of its first variants. Very short files are let
# pass, since a few linked variants may well have the same calls.
_COMPARED_VARIANTS = 50
_FEWEST_TO_TELL = 10


class CommonSamples:
    """The samples that all of some files have, in the order of the first."""

    def __init__(self, parts: Sequence[SampleInfo]) -> None:
        self._parts = [_samples_only(part) for part in parts]
        self._keys = _keys_of([part.samples for part in parts])

        # Equal lists need no matching, even if a name occurs twice in them.
        if all(keys == self._keys[0] for keys in self._keys):
            self.numbers = [np.arange(len(self._keys[0]))] * len(parts)  # in each file
            return
        number_of = [_numbers_by_key(*both) for both in zip(parts, self._keys, strict=True)]
        common = [key for key in self._keys[0] if all(key in known for known in number_of)]
        if not common:
            firsts = list(dict.fromkeys(str(part.samples.iid[0]) for part in parts))
            raise InputError(
                f"No sample is in all of the {len(parts)} files of genotypes, whose first IDs are "
                f"{quoted_list(firsts)}. They are joined end to end, as one for each chromosome, "
                "so spell the IDs alike. Merge files of different samples first, with "
                "`plink --merge-list` or `bcftools merge`."
            )
        self.numbers = [np.array([known[key] for key in common]) for known in number_of]

    def require_all(self) -> None:
        """Raise if any file has a sample that another lacks."""
        for part, keys, numbers in zip(self._parts, self._keys, self.numbers, strict=True):
            if len(numbers) < len(keys):
                first = int(np.setdiff1d(np.arange(len(keys)), numbers)[0])
                lacking = next(
                    other
                    for other, other_keys in zip(self._parts, self._keys, strict=True)
                    if keys[first] not in other_keys
                )
                raise InputError(
                    f"{part.sample_file} has {counted(len(keys) - len(numbers), 'sample')} that "
                    f"another file lacks: {quoted(part.samples.iid[first])} is not in "
                    f"{lacking.sample_file}. Give --keep a list of the samples to analyse. Those "
                    "of them that all the files have are then used."
                )

    def sample_info(self) -> SampleInfo:
        """Return them as the first file describes them."""
        first, numbers = self._parts[0], self.numbers[0]
        lines = None if first.sample_lines is None else first.sample_lines[numbers]
        hints = _joined_hints(self._parts)
        return SampleInfo(first.samples.take(numbers), first.sample_file, lines, hints)


def _samples_only(part: SampleInfo) -> SampleInfo:
    """Return what a file says of its samples, so that nothing else of it is kept alive."""
    return SampleInfo(part.samples, part.sample_file, part.sample_lines, part.hints)


def _keys_of(files: list[Samples]) -> list[list[tuple[str, str]]]:
    """Return each file's FIDs and IIDs, with the FIDs blank unless all the files agree on some."""
    pairs = [list(zip(file.fid.tolist(), file.iid.tolist(), strict=True)) for file in files]
    has_families = all((file.fid != "").all() for file in files)
    if has_families and set(pairs[0]).intersection(*pairs[1:]):
        return pairs
    if has_families and not all(_is_placeholder(file) for file in files):
        # Other families may number their members alike.
        named = [both for file, both in zip(files, pairs, strict=True) if not _is_placeholder(file)]
        if not set(named[0]).intersection(*named[1:]):
            return pairs

    # PLINK calls a sample FID_IID in a VCF, whose own format has no families.
    iid_of = {f"{fid}_{iid}": iid for both in pairs for fid, iid in both if fid}
    known = set(iid_of.values())
    keys = []
    for file in files:
        names = file.iid.tolist()
        if known.isdisjoint(names):
            names = [iid_of.get(name, name) for name in names]
        keys.append([("", name) for name in names])
    return keys


def _is_placeholder(samples: Samples) -> bool:
    """Return whether a file's FIDs say nothing, as when they are 0 or repeat the IIDs."""
    return bool(((samples.fid == "0") | (samples.fid == samples.iid)).all())


def _numbers_by_key(part: SampleInfo, keys: list[tuple[str, str]]) -> dict[tuple[str, str], int]:
    numbers: dict[tuple[str, str], int] = {}
    for number, key in enumerate(keys):
        if numbers.setdefault(key, number) != number:
            raise InputError(
                f"{part.sample_file} has two samples called {quoted(key[1])}, so they cannot be "
                "matched with those of the other files. Give each an ID of its own."
            )
    return numbers


def _joined_hints(parts: Sequence[SampleInfo]) -> Hints:
    first = parts[0]
    for part in parts:
        if part.hints.in_centimorgans != first.hints.in_centimorgans:
            raise InputError(
                f"Only one of {first.sample_file} and {part.sample_file} has its positions in "
                "centimorgans. Give all the files one kind of map."
            )
    declared = [part.hints.autosomes for part in parts if part.hints.autosomes]
    return first.hints._replace(autosomes=max(declared, default=None))


class JoinedCalls(Calls):
    """The calls of several files. sample_numbers has each file's numbers of the common samples."""

    def __init__(self, parts: Sequence[Calls], sample_numbers: Sequence[np.ndarray]) -> None:
        self._parts = parts
        self._starts = np.cumsum([0, *(part.n_variants for part in parts)])
        self._sample_numbers = [
            None if np.array_equal(numbers, np.arange(part.n_samples)) else numbers
            for part, numbers in zip(parts, sample_numbers, strict=True)
        ]
        super().__init__(parts[0].path, int(self._starts[-1]), len(sample_numbers[0]))

    def read(self, numbers: np.ndarray, is_last_read: bool = False) -> np.ndarray:
        cuts = np.searchsorted(numbers, self._starts)
        rows = np.empty((len(numbers), self.row_bytes), np.uint8)
        for index in np.flatnonzero(np.diff(cuts)).tolist():
            span = slice(cuts[index], cuts[index + 1])
            part_numbers = numbers[span] - self._starts[index]
            self._read_part(index, part_numbers, is_last_read, rows[span])
        return rows

    def take_checksums(
        self, starts: np.ndarray, stops: np.ndarray, check: Callable[[], None]
    ) -> None:
        for part, offset in zip(self._parts, self._starts.tolist(), strict=False):
            part_starts = (starts - offset).clip(0, part.n_variants)
            part_stops = (stops - offset).clip(0, part.n_variants)
            overlaps = part_starts < part_stops
            part.take_checksums(part_starts[overlaps], part_stops[overlaps], check)

    def files(self) -> list[Rows]:
        return [file for part in self._parts for file in part.files()]

    def _read_part(
        self, index: int, numbers: np.ndarray, is_last_read: bool, rows: np.ndarray
    ) -> None:
        part, samples = self._parts[index], self._sample_numbers[index]
        if samples is None:
            rows[:] = part.read(numbers, is_last_read)
            return
        length = genotypes.batch_rows(part.n_samples)
        for start in range(0, len(numbers), length):
            batch = slice(start, start + length)
            copies = codes.decode(part.read(numbers[batch], is_last_read), part.n_samples)
            rows[batch] = codes.encode(copies.take(samples, axis=1))

    def _open(self) -> Any:
        raise TypeError("each part opens its own file")

    def _read_into(self, file: Any, first: int, rows: np.ndarray) -> None:
        raise TypeError("each part reads its own file")


def _refuse_copies(parts: Sequence[Genotypes], calls: JoinedCalls) -> None:
    """Raise if two files have as many variants as each other, and begin with the same calls."""
    first_with: dict[tuple[int, int], Genotypes] = {}
    start = 0
    for part in parts:
        n_variants = part.calls.n_variants
        rows = calls.read(start + np.arange(min(n_variants, _COMPARED_VARIANTS)))
        copies = codes.decode(rows, calls.n_samples)
        earlier = first_with.setdefault((n_variants, zlib.crc32(copies.tobytes())), part)
        if earlier is not part and n_variants >= _FEWEST_TO_TELL:
            raise InputError(
                f"The genotypes of {part.sample_file} repeat those of {earlier.sample_file}, and "
                "files are joined end to end. Give only one of them."
            )
        start += n_variants


def join(parts: Sequence[Genotypes], common: CommonSamples) -> Genotypes:
    """Return the genotypes of some files end to end. Either all are in outline, or none."""
    calls = JoinedCalls([part.calls for part in parts], common.numbers)
    genotypes.check_size(calls.path, calls.n_variants, calls.n_samples)
    _refuse_copies(parts, calls)
    run_lengths = [part.run_lengths for part in parts if part.run_lengths is not None]
    info = common.sample_info()
    return Genotypes(
        info.samples,
        info.sample_file,
        info.sample_lines,
        info.hints,
        variants=Variants.join([part.variants for part in parts]),
        calls=calls,
        run_lengths=np.concatenate(run_lengths) if run_lengths else None,
    )
