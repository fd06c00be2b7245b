"""Tells a file's format from its content and its name."""

import codecs
import contextlib
import os
import re
from pathlib import Path
from typing import NamedTuple

from hpcgen import storage
from hpcgen.errors import InputError
from hpcgen.io import formats, hdf5, text

_HEAD_BYTES = 4096


class Known(NamedTuple):
    """A format that shows in a file's first bytes."""

    format: str
    description: str
    signature: bytes  # a regular expression for the start of the file, after any decompression

    @property
    def option(self) -> str:
        return "genotypes" if self.format in (formats.BGEN, formats.TABLE) else self.format


_SEPARATOR = rb'"?[\t ,;]+"?'
_KNOWN = (
    Known("bfile", "PLINK's .bed", rb"\x6c\x1b[\x00\x01]"),
    Known("pfile", "PLINK 2's .pgen", rb"\x6c\x1b[\x02-\x21]"),
    Known("vcf", "a VCF", rb"\s*(##fileformat=VCF|#CHROM\sPOS\sID\sREF\sALT\sQUAL)"),
    Known("vcf", "a BCF", rb"BCF\x02"),
    Known(formats.BGEN, "a BGEN file", rb"(?s).{16}bgen"),
    Known(formats.TABLE, "a HapMap file", rb'(?i)\s*"?rs[#.]?' + _SEPARATOR + rb"alleles"),
    Known(formats.TABLE, "PLINK's .raw", rb"\s*#?FID\s+IID\s+PAT\s+MAT\s+SEX\s+PHENOTYPE\s+\S"),
    Known(formats.TABLE, "PLINK's .traw", rb"\s*CHR\s+SNP\s+\(C\)M\s+POS\s+COUNTED\s+ALT\s"),
)


def by_content(path: Path) -> Known | None:
    """Return the format that a file's first bytes show, if any. A pipe is left unread."""
    if not os.path.isfile(path):
        return None
    if storage.format_name(path) == hdf5.FORMAT.name:
        return Known("h5", "genotypes that `hpcgen convert` wrote", b"")
    head = b""
    with contextlib.suppress(InputError), text.open_bytes(path) as stream:  # its reader will say
        head = stream.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        head = head.decode("utf-16", "replace").encode()
    return next((known for known in _KNOWN if re.match(known.signature, head)), None)


def format_of(path: Path) -> str:
    """Return the format of a file, or of the fileset whose prefix it is.

    A table that shows no format is called "matrix".
    """
    name = text.without_compression(path.name)
    if name.endswith((".pvar", ".psam")):  # which may begin as a VCF does
        return "pfile"
    if known := by_content(path):
        return known.format
    for format, suffixes in formats.FILESETS.items():
        is_prefix = not os.path.isfile(path) and os.path.exists(formats.files(format, path)[0])
        if name.endswith(suffixes) or is_prefix:
            return format
    _refuse_oxford(path, name)
    if name.lower().endswith((".vcf", ".bcf")):
        return "vcf"
    if name.lower().endswith(".bgen"):
        return formats.BGEN
    return "h5" if os.path.isfile(path) and hdf5.is_stored_matrix(path) else "matrix"


def _refuse_oxford(path: Path, name: str) -> None:
    """Raise for a BGEN file's prefix or .sample file, and for Oxford's text of probabilities."""
    is_file = os.path.isfile(path)
    if is_file and name.endswith(".gen") and os.path.isfile(f"{path.parent / name[:-4]}.sample"):
        raise InputError(
            f"{path} is Oxford's text of probabilities, which is not read. Write it as BGEN, with "
            "`plink2 --data PREFIX ref-last --export bgen-1.2`, and give that to --genotypes."
        )
    calls = path.parent / f"{name.removesuffix('.sample')}.bgen"
    if (name.endswith(".sample") or not os.path.exists(path)) and os.path.isfile(calls):
        raise InputError(f"{path} goes with a BGEN file. Give {calls} to --genotypes.")


def require_format(option: str, path: Path) -> None:
    """Raise if a file is plainly of another format than the option that it was given to."""
    if option in formats.FILESETS:
        if os.path.exists(formats.files(option, path)[0]):
            return
        actual = format_of(path)
        if actual in formats.FILESETS and os.path.exists(formats.files(actual, path)[0]):
            if actual != option:
                calls = formats.files(actual, path)[0]
                raise InputError(f"{calls} is not for --{option}. Give {path} to --{actual}.")
            return
        if actual == "matrix" and os.path.isfile(path):
            raise InputError(
                f"{path} is a file, but --{option} takes the prefix of one of PLINK's filesets. "
                "If it is a table of genotypes, give it to --genotypes."
            )
    known = by_content(path)
    if known and known.format != option:
        raise InputError(f"{path} is {known.description}. Give it to --{known.option}.")
    if option not in formats.FILESETS and (os.path.isfile(path) or not os.path.exists(path)):
        actual = format_of(path)
        if actual in formats.FILESETS and all(map(os.path.exists, formats.files(actual, path))):
            raise InputError(f"{path} belongs to one of PLINK's filesets. Give it to --{actual}.")
