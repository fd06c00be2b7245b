"""Lines of text from a file, however it was compressed and encoded.

Every reader of text takes its lines from here. A file passes through three steps:

1. open_bytes() decompresses it.
2. _utf8_blocks() turns its bytes into UTF-8 with LF for line ends.
3. split_chunks() cuts those into chunks of whole lines, and holds them to io/limits.py.

No step seeks or holds more than a chunk, so pipes work, and so do files of any size.
"""

import codecs
import contextlib
import io
import math
import os
import re
import stat
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from hpcgen.errors import InputError
from hpcgen.io.limits import TABLE, Checker, Limits
from hpcgen.options import InMemory

Report = Callable[[float], None]  # is told the fraction of an input that has been read
Lines = tuple[Sequence[int], list[str]]  # some lines' numbers, counted from 1, and their text

COMPRESSED_ENDINGS = ".gz", ".zst", ".bgz", ".bz2", ".xz", ".zip"

_BLOCK_BYTES = 2**20
_WINDOWS_FALLBACK = "hpcgen-windows-1252"  # the name of an error handler for Python's codecs
_GZIP_MAGIC = b"\x1f\x8b"
_COMPRESSED_MAGICS = _GZIP_MAGIC, b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"  # the last is zstd's
_ZIP_MAGIC = b"PK\x03\x04"
_ZIP_EXTRA = re.compile(r"/$|^__MACOSX/|(^|/)\.DS_Store$")
_WORKBOOK_PARTS = frozenset({"[Content_Types].xml", "META-INF/manifest.xml"})
_BGZIP_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")

# The first bytes of files that are given for text by mistake, and what to say about each.
_NOT_TEXT = {
    _ZIP_MAGIC: "a workbook or a zip archive, in a pipe or in another archive. Unpack it first",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Export the sheet as CSV",
    _GZIP_MAGIC: "compressed twice. Unpack it once",
    b"\x89HDF": "HDF5, not text. If `hpcgen convert` wrote it, give it to --h5",
}


def _decode_as_windows(error: Any) -> tuple[str, int]:
    """Return the bytes that are not valid UTF-8 as Windows-1252, and where decoding goes on."""
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_WINDOWS_FALLBACK, _decode_as_windows)


@dataclass(frozen=True)
class TextInMemory(InMemory):
    """A table or a list that a Python program gave, which is read by the same rules as a file."""

    name: str  # its keyword, which messages show where they would show a path
    content: bytes = field(repr=False)

    def __str__(self) -> str:
        return self.name


TextSource = Path | TextInMemory


class Chunk(NamedTuple):
    """Consecutive whole lines. Each ends in LF, except that the file's last line may not."""

    first: int  # the number of the first line, counted from 1
    data: bytes  # UTF-8
    n_ended: int | None = None  # the number of LFs, if they have been counted already

    def lines(self) -> Lines:
        """Return the lines that are not blank, without their line ends."""
        lines = self.data.decode().split("\n")
        if not lines[-1]:
            lines.pop()
        numbers = range(self.first, self.first + len(lines))
        if all(map(str.strip, lines)):
            return numbers, lines
        kept = [i for i, line in enumerate(lines) if line.strip()]
        return [numbers[i] for i in kept], [lines[i] for i in kept]

    def after(self, number: int) -> "Chunk":
        """Return the part of the chunk that comes after the line with this number."""
        n_dropped = max(0, number + 1 - self.first)
        rest = self.data.split(b"\n", n_dropped)[n_dropped:]
        return Chunk(self.first + n_dropped, b"".join(rest))


@contextlib.contextmanager
def reading(path: TextSource) -> Iterator[None]:
    """Turn any failure to read path into an InputError that says what to do."""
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


def without_compression(name: str) -> str:
    """Return a file's name without any ending that says how it is compressed."""
    return name.removesuffix(next(filter(name.endswith, COMPRESSED_ENDINGS), ""))


def maybe_compressed(path: Path) -> Path:
    """Return the first of path, path.gz and the like that exists, or path if none does."""
    candidates = (Path(f"{path}{ending}") for ending in ("", *COMPRESSED_ENDINGS))
    return next(filter(os.path.exists, candidates), path)


@contextlib.contextmanager
def open_bytes(path: TextSource, report: Report | None = None) -> Iterator[io.BufferedReader]:
    """Open a file or a pipe, and decompress it if its content shows that it is compressed."""
    if isinstance(path, TextInMemory):
        content: Any = io.BytesIO(path.content)
        with reading(path):
            yield io.BufferedReader(content)
        return

    with reading(path), path.open("rb") as file:
        status = os.fstat(file.fileno())
        size = status.st_size if stat.S_ISREG(status.st_mode) else 0  # a pipe has no size

        def report_progress() -> None:
            if report:
                report(file.tell() / size if size else 0)

        if size and file.peek(4).startswith(_ZIP_MAGIC):
            opened = _only_member(path, file)
        elif size and not file.peek(8).startswith(_COMPRESSED_MAGICS):
            opened = contextlib.nullcontext(file)
        else:
            from xopen import xopen  # which imports every decompressor

            # With no threads, xopen decompresses in this process and starts no other program.
            opened = xopen(io.BufferedReader(_RawInput(file, size)), "rb", threads=0)
        with opened as stream:
            yield io.BufferedReader(_Decompressed(stream, report_progress), 2**16)


def _only_member(path: Path, file: io.BufferedReader) -> Any:
    """Open the one file in a zip archive, apart from the hidden ones that macOS adds."""
    try:
        archive = zipfile.ZipFile(file)
        names = [name for name in archive.namelist() if not _ZIP_EXTRA.search(name)]
        if not _WORKBOOK_PARTS.isdisjoint(names):
            raise InputError(f"{path} is an Excel workbook or the like. Export the sheet as CSV.")
        if len(names) != 1:
            raise InputError(
                f"{path} is a zip archive of {len(names):,} files, and not of one. Unpack it."
            )
        return archive.open(names[0])
    except zipfile.BadZipFile as error:
        raise OSError(str(error)) from error
    except RuntimeError as error:  # as for a password, or a rare method of compression
        raise InputError(f"{path} cannot be opened ({error}). Unpack it first.") from error


class _RawInput(io.RawIOBase):
    """A file's bytes as they are stored. Raises EOFError if it is bgzip and lacks its end mark.

    A bgzip file that is cut between two blocks is still valid gzip, so no decompressor notices.
    This object also hides the file's name, which xopen would trust more than the content.
    """

    def __init__(self, file: io.BufferedReader, size: int) -> None:
        self._file = file
        self._tail = b""  # the last bytes that were read
        head = file.peek(16)
        self._is_bgzip = head.startswith(_GZIP_MAGIC) and head[12:14] == b"BC"
        if self._is_bgzip and size:
            # Unlike a pipe, a file can be refused at once, rather than after hours of reading.
            start = max(0, size - len(_BGZIP_END))
            _check_bgzip_end(os.pread(file.fileno(), len(_BGZIP_END), start))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        n_bytes = self._file.readinto(buffer)
        if self._is_bgzip:
            self._tail = (self._tail + buffer[:n_bytes])[-len(_BGZIP_END) :]
            if not n_bytes:
                _check_bgzip_end(self._tail)
        return n_bytes


def _check_bgzip_end(tail: bytes) -> None:
    if tail != _BGZIP_END:
        raise EOFError("bgzip's end-of-file mark is absent")


class _Decompressed(io.RawIOBase):
    """A decompressor's output, with a call after each read. Damage is raised as an OSError."""

    def __init__(self, stream: Any, after_read: Callable[[], None]) -> None:
        self._stream = stream
        self._after_read = after_read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            n_bytes = self._stream.readinto(buffer)
        except (OSError, MemoryError):
            raise
        except Exception as error:  # each decompressor has its own class of error
            raise OSError(str(error)) from error
        self._after_read()
        return n_bytes


def _utf8_blocks(path: TextSource, stream: io.BufferedReader) -> Iterator[bytes]:
    """Yield a stream's text in blocks, as UTF-8 with LF for every line end.

    The encoding is a rule, not a guess. A byte order mark of UTF-16 means UTF-16. Anything else is
    UTF-8, in which a byte that is not valid is taken as Windows-1252, however late it comes.
    """
    head = stream.peek(1024)[:1024]
    for signature, description in _NOT_TEXT.items():
        if head.startswith(signature):
            raise InputError(f"{path} is {description}.")
    is_utf16 = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if b"\0" in head and not is_utf16:
        raise InputError(f"{path} is a binary file, not text. Save it as UTF-8 text or CSV.")

    encoding, errors = ("utf-16", "strict") if is_utf16 else ("utf-8", _WINDOWS_FALLBACK)
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), True)
    if head.startswith(codecs.BOM_UTF8):
        stream.read(len(codecs.BOM_UTF8))

    # Most files are ASCII with LF throughout, and decoding them would only cost time.
    is_plain_so_far = not is_utf16
    while block := stream.read(_BLOCK_BYTES):
        is_plain_so_far = is_plain_so_far and block.isascii() and b"\r" not in block
        yield block if is_plain_so_far else decoder.decode(block).encode()
    yield decoder.decode(b"", final=True).encode()


def split_chunks(path: TextSource, stream: io.BufferedReader, checker: Checker) -> Iterator[Chunk]:
    """Yield a stream's text in whole lines, each of which the checker has held to its limits."""
    unended: list[bytes] = []  # the pieces of the line whose end has not come yet
    line_length = 0  # of that line so far, in bytes

    def checked(data: bytes) -> Chunk:
        first = checker.n_lines + 1
        checker.check_lines(data)
        return Chunk(first, data, checker.n_lines + 1 - first)

    for block in _utf8_blocks(path, stream):
        end = block.rfind(b"\n") + 1  # of the block's last whole line, or 0 if no line ends in it
        line_length += block.find(b"\n") if end else len(block)
        checker.check_length(line_length)
        if end:
            data = b"".join([*unended, memoryview(block)[:end]])
            unended = []
            line_length = len(block) - end
            yield checked(data)
        unended.append(block[end:])
    if line_length:
        yield checked(b"".join(unended))


def chunks(
    path: TextSource, report: Report | None = None, limits: Limits = TABLE
) -> Iterator[Chunk]:
    """Yield the text of a file, or of its stand-in in memory, in chunks of whole lines."""
    is_file = not isinstance(path, TextInMemory) and os.path.isfile(path)
    if is_file and limits.is_counted_first and math.isfinite(limits.n_lines):
        # Counting is many times quicker than parsing, so a giant is refused sooner this way.
        with open_bytes(path) as stream:
            for _ in split_chunks(path, stream, Checker(str(path), limits)):
                pass
    with open_bytes(path, report) as stream:
        yield from split_chunks(path, stream, Checker(str(path), limits))


def chunks_after(unread: Iterable[Chunk], number: int) -> Iterator[Chunk]:
    """Yield the text that comes after the line with this number. A chunk may be left empty."""
    return (chunk.after(number) if chunk.first <= number else chunk for chunk in unread)


def line_batches(
    path: TextSource, report: Report | None = None, limits: Limits = TABLE
) -> Iterator[Lines]:
    """Yield the lines that are not blank, in batches that are never empty."""
    for chunk in chunks(path, report, limits):
        numbers, lines = chunk.lines()
        if lines:
            yield numbers, lines


def numbered_lines(batches: Iterable[Lines]) -> Iterator[tuple[int, str]]:
    """Yield the number and the text of each line of some batches."""
    for numbers, lines in batches:
        yield from zip(numbers, lines, strict=True)


def quoted_list(names: Sequence[str], most: int = 5) -> str:
    """Return the first few names for a message, as in: 'a', 'b', ..."""
    listed = ", ".join(map(quoted, names[:most]))
    return listed + ", ..." if len(names) > most else listed


def quoted(text: str) -> str:
    """Return a user's text in quotes, cut short enough for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")
