"""BGEN 1.1 to 1.3, whose probabilities become the nearest genotypes, and its samples' names."""

import logging
import os
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import bgen_calls, conclusions, isolated, oxford, text
from hpcgen.io.genotypes import SampleInfo, Samples, Stream
from hpcgen.io.request import Request
from hpcgen.io.sites import Piece
from hpcgen.io.text import quoted
from hpcgen.units import counted

log = logging.getLogger(__name__)

_START = struct.Struct("<4xI8x4s")  # the header's length, which is where its flags lie; the magic
_MAGICS = (b"bgen", bytes(4))
_LAYOUT_BITS = 0b111100  # of the flags. They are 0 in BGEN 1.0.


def files(path: Path) -> list[Path]:
    """Return the .bgen file, and its .sample file if it has one."""
    candidates = (text.maybe_compressed(name) for name in _sample_file_names(path))
    sample_file = next(filter(os.path.isfile, candidates), None)
    return [path, sample_file] if sample_file else [path]


def _sample_file_names(path: Path) -> tuple[Path, Path]:
    """Return the names that the .sample file of x.bgen may have: x.sample and x.bgen.sample."""
    return path.with_name(f"{path.stem}.sample"), Path(f"{path}.sample")


def read(path: Path, request: Request) -> Stream:
    """Open a BGEN file. Its variants are read in a process of their own."""
    _check_start(path)
    items = isolated.run(bgen_calls.read, path)
    n_samples, names = next(items)
    info = _sample_info(path, n_samples, names, request)

    def pieces() -> Iterator[Piece]:
        for piece, fraction in items:
            request.report(fraction)
            yield piece

    batches = conclusions.batches(path, pieces(), n_samples, request, has_ref=False)
    return Stream(info.samples, info.sample_file, info.sample_lines, batches=batches)


def _check_start(path: Path) -> None:
    """Raise unless a file begins as a BGEN file that the library reads."""
    if path.is_fifo():
        raise InputError(f"{path} is a pipe, from which BGEN is not read. Save it as a file.")
    with text.reading(path), path.open("rb") as file:
        flags_offset, magic = _START.unpack(file.read(_START.size).ljust(_START.size, b"?"))
        file.seek(flags_offset)
        flags = file.read(1)
    if magic not in _MAGICS:
        with text.open_bytes(path) as stream:
            is_compressed = stream.read(_START.size).endswith(_MAGICS)
        if is_compressed:
            raise InputError(f"{path} is a BGEN file that was compressed as a whole. Unpack it.")
        raise InputError(f"{path} does not begin as a BGEN file does. Check it, or copy it again.")
    if flags and not flags[0] & _LAYOUT_BITS:
        raise InputError(f"{path} is BGEN 1.0, or damaged. Write it again as BGEN 1.2.")


def _sample_info(
    path: Path, n_samples: int, names: list[str] | None, request: Request
) -> SampleInfo:
    """Return the samples of the .sample file, or else those that the file names, or numbers."""
    _, *sample_files = files(path)
    if sample_files:
        listed = oxford.read_samples(sample_files[0])
        if len(listed.samples) != n_samples:
            cure = "Put the right one in its place"
            if names:
                cure += f", or rename it to use the IDs within {path.name}"
            raise InputError(
                f"{listed.sample_file} lists {counted(len(listed.samples), 'sample')}, but {path} "
                f"has {n_samples:,}. {cure}."
            )
        log.info("%s: the samples' IDs are taken from %s.", path, listed.sample_file)
        return _in_order_of(names, listed, path) if names else listed
    if names:
        return SampleInfo(Samples.named(names), path)

    # A table's IDs could be numbers too, and would then be matched by position.
    log.log(
        logging.WARNING if request.trait_table else logging.INFO,
        "%s does not name its samples, so they are numbered from 1. To name them, copy or link "
        "their .sample file to %s.",
        path,
        _sample_file_names(path)[0],
    )
    return SampleInfo(Samples.named([str(i + 1) for i in range(n_samples)]), path)


def _in_order_of(names: list[str], listed: SampleInfo, path: Path) -> SampleInfo:
    """Return the samples of a .sample file in the order of the names within the BGEN file.

    A .sample file may rename samples, as biobanks do with their anonymous ones. But a name that
    both files have must not be given to another sample's calls.
    """
    fids = listed.samples.fid.tolist()
    iids = listed.samples.iid.tolist()
    joined = [f"{fid or 0}_{iid}" for fid, iid in zip(fids, iids, strict=True)]
    known = set(names)
    keys = max((iids, joined, fids), key=lambda keys: len(known.intersection(keys)))
    moved = [i for i, key in enumerate(keys) if key in known and key != names[i]]
    if not moved:
        return listed

    assert listed.sample_lines is not None
    if len(known) == len(names) and known == set(keys):
        log.info("%s lists them in another order, so they are matched by ID.", listed.sample_file)
        row_of = {key: row for row, key in enumerate(keys)}
        rows = np.array([row_of[name] for name in names])
        return SampleInfo(listed.samples.take(rows), listed.sample_file, listed.sample_lines[rows])
    if any(names == [str(first + i) for i in range(len(names))] for first in (0, 1)):
        return listed  # the writer had no names, and counted
    key = keys[moved[0]]
    raise InputError(
        f"{listed.sample_file}, line {listed.sample_lines[moved[0]]} makes {quoted(key)} sample "
        f"{moved[0] + 1:,}, but in {path} it is sample {names.index(key) + 1:,}. Put the right "
        f".sample file in its place, or rename it to use the IDs within {path.name}."
    )
