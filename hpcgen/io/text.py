"""Lines of text from a file, however it was saved."""

import codecs
import contextlib
import gzip
import io
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from hpcgen.errors import InputError

MAX_LINE = 2**28  # characters

Report = Callable[[float], None]  # is told the share of an input that has been read
Lines = tuple[Sequence[int], list[str]]  # their numbers from 1, and their text

_BATCH_CHARACTERS = 2**18
_AS_WINDOWS = "hpcgen-windows-1252"
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_BGZIP_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_NOT_TEXT = {
    b"PK\x03\x04": "an Excel workbook or a zip archive. Export the sheet as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Export the sheet as CSV",
    b"\xfd7zXZ": "compressed with xz. Unpack it with `xz -d`",
    b"BZh91AY": "compressed with bzip2. Unpack it with `bunzip2`",
    _GZIP: "compressed twice. Unpack it once with `gunzip`",
    b"\x89HDF": "HDF5, not text. If `hpcgen convert` wrote it, give it to --h5",
}


def _decode_as_windows(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_AS_WINDOWS, _decode_as_windows)


def decode(raw: bytes) -> str:
    return raw.decode("utf-8", _AS_WINDOWS)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Explain any failure to read path."""
    try:
        yield
    except FileNotFoundError as error:
        packed = Path(f"{path}.gz")
        cure = f"Unpack {packed} with gunzip." if packed.exists() else "Check the path."
        raise InputError(f"{path} does not exist. {cure}") from error
    except (EOFError, UnicodeError, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        raise InputError(f"{path} is cut short or damaged ({error}). Copy it again.") from error


def maybe_compressed(path: Path) -> Path:
    """A fileset's text file, which may have been compressed and renamed."""
    names = (Path(f"{path}{ending}") for ending in ("", ".gz", ".zst"))
    return next(filter(os.path.exists, names), path)


class _Source(io.RawIOBase):
    """Whole reads from a file, a pipe or a decompressor, with a report after each."""

    def __init__(self, stream: Any, after_read: Callable[[], None]) -> None:
        self._stream, self._after_read = stream, after_read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            n_bytes = self._stream.readinto(buffer)
        except (OSError, MemoryError):
            raise
        except Exception as error:  # each decompressor has a kind of its own
            raise OSError(str(error)) from error
        self._after_read()
        return n_bytes


@contextlib.contextmanager
def open_bytes(path: Path, report: Report | None = None) -> Iterator[io.BufferedReader]:
    """The content of a plain, gzip, bgzip or zstd file. Pipes work too."""
    with reading(path), contextlib.ExitStack() as stack:
        raw = stack.enter_context(path.open("rb"))
        status = os.fstat(raw.fileno())
        size = status.st_size if stat.S_ISREG(status.st_mode) else 0
        head, stream = raw.peek(16), raw
        if head.startswith(_GZIP):
            if size and head[12:14] == b"BC":
                _check_bgzip_end(raw.fileno(), size)
            stream = stack.enter_context(gzip.open(raw))  # type: ignore[arg-type]
        elif head.startswith(_ZSTD):
            import pyarrow

            stream = pyarrow.CompressedInputStream(raw, "zstd")

        def after_read() -> None:
            if report and size:
                report(raw.tell() / size)

        yield io.BufferedReader(_Source(stream, after_read), 2**16)


def _check_bgzip_end(descriptor: int, size: int) -> None:
    """Cut between two of its blocks, a bgzip file is still valid gzip."""
    if os.pread(descriptor, len(_BGZIP_END), max(0, size - len(_BGZIP_END))) != _BGZIP_END:
        raise EOFError("bgzip's end-of-file mark is absent")


def check_is_text(path: Path, head: bytes) -> None:
    for signature, what in _NOT_TEXT.items():
        if head.startswith(signature):
            raise InputError(f"{path} is {what}.")
    if b"\0" in head[:1024] and not is_utf16(head):
        raise InputError(f"{path} is a binary file, not text. Save it as UTF-8 text or CSV.")


def is_utf16(head: bytes) -> bool:
    return head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def as_text(path: Path, stream: io.BufferedReader) -> IO[str]:
    """UTF-8, UTF-16 or else Windows-1252, with any line ends."""
    check_is_text(path, head := stream.peek(1024))
    if is_utf16(head):
        return io.TextIOWrapper(stream, "utf-16")
    return io.TextIOWrapper(stream, "utf-8-sig", _AS_WINDOWS)


def line_batches(path: Path, report: Report | None = None) -> Iterator[Lines]:
    """The lines that are not blank, without their ends."""
    with open_bytes(path, report) as stream:
        yield from split_lines(path, as_text(path, stream))


def split_lines(
    path: Path, file: IO[str], on_unended_line: Callable[[], None] = lambda: None
) -> Iterator[Lines]:
    first = 1
    while text := file.read(_BATCH_CHARACTERS):
        rest = file.readline(MAX_LINE)
        lines = (text + rest).split("\n")
        if lines[-1]:
            on_unended_line()
        else:
            lines.pop()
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


def each_line(batches: Iterator[Lines]) -> Iterator[tuple[int, str]]:
    for numbers, lines in batches:
        yield from zip(numbers, lines, strict=True)


def quoted(text: str) -> str:
    """A user's text, short enough for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")
