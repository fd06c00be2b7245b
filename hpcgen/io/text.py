"""Lines of text from a file, however it was saved."""

import codecs
import contextlib
import gzip
import io
import math
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from hpcgen.errors import InputError
from hpcgen.io.limits import TABLE, Checker, Limits

Report = Callable[[float], None]  # is told the share of an input that has been read
Lines = tuple[Sequence[int], list[str]]  # their numbers from 1, and their text

_BLOCK_BYTES = 2**20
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


@dataclass(frozen=True)
class TextInMemory:
    """A table or a list that a Python program gave, which is read by the same rules as a file."""

    name: str  # its keyword, which messages show where they would show a path
    content: bytes = field(repr=False)

    def __str__(self) -> str:
        return self.name


TextSource = Path | TextInMemory


class Chunk(NamedTuple):
    """Whole lines, each ended by LF unless it is the file's last."""

    first: int  # its number, from 1
    data: bytes  # UTF-8

    def lines(self) -> Lines:
        """Those that are not blank, without their ends."""
        lines = self.data.decode().split("\n")
        if not lines[-1]:
            lines.pop()
        numbers = range(self.first, self.first + len(lines))
        if all(map(str.strip, lines)):
            return numbers, lines
        kept = [i for i, line in enumerate(lines) if line.strip()]
        return [numbers[i] for i in kept], [lines[i] for i in kept]

    def after(self, number: int) -> "Chunk":
        """Without the lines up to that one."""
        n_dropped = max(0, number + 1 - self.first)
        rest = self.data.split(b"\n", n_dropped)[n_dropped:]
        return Chunk(self.first + n_dropped, b"".join(rest))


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
            is_bgzip = head[12:14] == b"BC"
            if is_bgzip and size:  # at once, rather than after hours of reading
                _check_bgzip_end(
                    os.pread(raw.fileno(), len(_BGZIP_END), max(0, size - len(_BGZIP_END)))
                )
            packed: Any = _BgzipPipe(raw) if is_bgzip and not size else raw
            stream = stack.enter_context(gzip.open(packed))  # type: ignore[arg-type]
        elif head.startswith(_ZSTD):
            import pyarrow

            stream = pyarrow.CompressedInputStream(raw, "zstd")

        def after_read() -> None:
            if report:
                report(raw.tell() / size if size else 0)

        yield io.BufferedReader(_Source(stream, after_read), 2**16)


class _BgzipPipe:
    def __init__(self, pipe: io.BufferedReader) -> None:
        self._pipe, self._tail = pipe, b""

    def read(self, size: int) -> bytes:
        data = self._pipe.read(size)
        self._tail = (self._tail + data)[-len(_BGZIP_END) :]
        if size and not data:
            _check_bgzip_end(self._tail)
        return data


def _check_bgzip_end(tail: bytes) -> None:
    """Cut between two of its blocks, a bgzip file is still valid gzip."""
    if tail != _BGZIP_END:
        raise EOFError("bgzip's end-of-file mark is absent")


def _blocks(path: Path, stream: io.BufferedReader) -> Iterator[bytes]:
    """From UTF-8, UTF-16 or else Windows-1252, with any line ends, to UTF-8 with LF."""
    head = stream.peek(1024)[:1024]
    for signature, what in _NOT_TEXT.items():
        if head.startswith(signature):
            raise InputError(f"{path} is {what}.")
    is_utf16 = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if b"\0" in head and not is_utf16:
        raise InputError(f"{path} is a binary file, not text. Save it as UTF-8 text or CSV.")
    if head.startswith(codecs.BOM_UTF8):
        stream.read(len(codecs.BOM_UTF8))
    decoder = codecs.getincrementaldecoder("utf-16" if is_utf16 else "utf-8")
    translator = io.IncrementalNewlineDecoder(decoder("strict" if is_utf16 else _AS_WINDOWS), True)
    is_plain = not is_utf16  # so far, which spares most files all decoding
    while block := stream.read(_BLOCK_BYTES):
        is_plain = is_plain and block.isascii() and b"\r" not in block
        yield block if is_plain else translator.decode(block).encode()
    yield translator.decode(b"", True).encode()


def split_chunks(path: Path, stream: io.BufferedReader, checker: Checker) -> Iterator[Chunk]:
    """Yield a stream's text in whole lines, each of which the checker has held to its limits."""
    unended: list[bytes] = []
    length = 0

    def checked(data: bytes) -> Chunk:
        first = checker.n_lines + 1
        checker.check_lines(data)
        return Chunk(first, data)

    for block in _blocks(path, stream):
        end = block.rfind(b"\n") + 1
        length += block.find(b"\n") if end else len(block)
        checker.check_length(length)
        if end:
            data = b"".join([*unended, memoryview(block)[:end]])
            unended, length = [], len(block) - end
            yield checked(data)
        unended.append(block[end:])
    if length:
        yield checked(b"".join(unended))


def chunks(
    path: TextSource, report: Report | None = None, limits: Limits = TABLE
) -> Iterator[Chunk]:
    """Yield a file's text in whole lines."""
    if isinstance(path, TextInMemory):
        content: Any = io.BytesIO(path.content)
        name = Path(path.name)
        yield from split_chunks(name, io.BufferedReader(content), Checker(name, limits))
        return
    if math.isfinite(limits.n_lines) and limits.is_counted_first and os.path.isfile(path):
        with open_bytes(path) as stream:
            for _ in split_chunks(path, stream, Checker(path, limits)):
                pass
    with open_bytes(path, report) as stream:
        yield from split_chunks(path, stream, Checker(path, limits))


def line_batches(
    path: Path, report: Report | None = None, limits: Limits = TABLE
) -> Iterator[Lines]:
    return (batch for batch in map(Chunk.lines, chunks(path, report, limits)) if batch[1])


def each_line(batches: Iterable[Lines]) -> Iterator[tuple[int, str]]:
    for numbers, lines in batches:
        yield from zip(numbers, lines, strict=True)


def some_of(names: Sequence[str], most: int = 5) -> str:
    """For a message, as in: 'a', 'b', ..."""
    return ", ".join(map(quoted, names[:most])) + ", ..." * (len(names) > most)


def quoted(text: str) -> str:
    """A user's text, short enough for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")
