"""A job's files, one at a time or all in an archive."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

from fastapi.responses import FileResponse, StreamingResponse

_READ_BYTES = 2**20
# A report holds users' text. Whatever that is, the page may run nothing and load nothing.
_REPORT_POLICY = (
    "sandbox allow-same-origin; default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
    "frame-ancestors 'self'"
)


def one(path: Path) -> FileResponse:
    """Return a report to be shown, or any other file to be saved."""
    if path.suffix == ".html":
        return FileResponse(path, headers={"Content-Security-Policy": _REPORT_POLICY})
    return FileResponse(path, filename=path.name, media_type="application/octet-stream")


def archive(job_id: str, paths: list[Path]) -> StreamingResponse:
    headers = {"Content-Disposition": f'attachment; filename="hpcgen-{job_id}.zip"'}
    return StreamingResponse(_zipped(paths), headers=headers, media_type="application/zip")


class _Outlet(io.RawIOBase):
    """A file that only keeps what is written until it is taken."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._pieces.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def _zipped(paths: list[Path]) -> Iterator[bytes]:
    """Yield a zip archive as it is made, so that it takes neither memory nor disk."""
    outlet = _Outlet()
    with zipfile.ZipFile(outlet, "w") as zipped:
        for path in paths:
            entry = zipfile.ZipInfo.from_file(path, path.name)
            with path.open("rb") as source, zipped.open(entry, "w") as target:
                while piece := source.read(_READ_BYTES):
                    target.write(piece)
                    yield outlet.take()
    yield outlet.take()
