"""Lines of text from a file, however it was saved."""

import codecs
import contextlib
import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from hpcgen.errors import InputError

MAX_LINE = 2**28  # characters

_BATCH_CHARACTERS = 2**18
_AS_WINDOWS = "hpcgen-windows-1252"
_NOT_TEXT = {
    b"PK\x03\x04": "an Excel workbook or a zip archive. Export the sheet as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Export the sheet as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it with `zstd -d`",
    b"\xfd7zXZ": "compressed with xz. Unpack it with `xz -d`",
    b"\x89HDF": "HDF5, not text",
}


def _decode_as_windows(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_AS_WINDOWS, _decode_as_windows)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Explain any failure to read path."""
    try:
        yield
    except FileNotFoundError as error:
        packed = Path(f"{path}.gz")
        cure = f"Unpack {packed} with gunzip." if packed.exists() else "Check the path."
        raise InputError(f"{path} does not exist. {cure}") from error
    except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError) as error:
        raise InputError(f"{path} is cut short or damaged ({error}). Copy it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


@contextlib.contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Plain or gzipped; UTF-8, UTF-16 or else Windows-1252; any line ends. Pipes work too."""
    with reading(path), contextlib.ExitStack() as stack:
        raw: Any = stack.enter_context(path.open("rb"))
        if raw.peek(2).startswith(b"\x1f\x8b"):
            raw = stack.enter_context(gzip.open(raw))
        head = raw.peek(1024)[:1024]
        for signature, what in _NOT_TEXT.items():
            if head.startswith(signature):
                raise InputError(f"{path} is {what}.")
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            yield io.TextIOWrapper(raw, "utf-16")
        elif b"\0" in head:
            raise InputError(f"{path} is a binary file, not text. Save it as UTF-8 text or CSV.")
        else:
            yield io.TextIOWrapper(raw, "utf-8-sig", _AS_WINDOWS)


def line_batches(path: Path) -> Iterator[tuple[Sequence[int], list[str]]]:
    """The lines that are not blank, without their ends, and their numbers from 1."""
    with open_text(path) as file:
        first = 1
        while text := file.read(_BATCH_CHARACTERS):
            rest = file.readline(MAX_LINE)
            lines = (text + rest).removesuffix("\n").split("\n")
            numbers = range(first, first + len(lines))
            first = numbers.stop
            if len(lines[-1]) >= MAX_LINE:
                raise InputError(
                    f"{path}, line {numbers[-1]} is longer than the limit of {MAX_LINE:,} "
                    "characters. Check that this is the right file."
                )
            if all(map(str.strip, lines)):
                yield numbers, lines
            elif kept := [i for i, line in enumerate(lines) if line.strip()]:
                yield [numbers[i] for i in kept], [lines[i] for i in kept]


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    for numbers, lines in line_batches(path):
        yield from zip(numbers, lines, strict=True)


def quoted(text: str) -> str:
    """A user's text, short enough for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")
