"""Resumable uploads by tus 1.0 (https://tus.io/protocols/resumable-upload).

tuspyserver has the protocol's core, and Storage gives it our uploads. Extensions handles what the
library cannot do for such a storage, or does in a way that would hold up all other requests.
"""

import asyncio
import base64
import binascii
import contextlib
import os
import sqlite3
import time
from collections.abc import AsyncIterator, Callable
from contextvars import ContextVar
from email.utils import formatdate
from pathlib import Path
from typing import Any, TypeVar

from fastapi import APIRouter, Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from tuspyserver import create_tus_router
from tuspyserver.request import get_request_headers
from tuspyserver.storage import TusStorage

from hpcgen.web import refusals
from hpcgen.web.guards import refusing, route_of
from hpcgen.web.refusals import Refusal
from hpcgen.web.uploads import Upload, Uploads

T = TypeVar("T")

PATH = "/api/uploads"
MOST_BYTES = 2**44  # of one upload

_VERSION = "1.0.0"
_WRITTEN_AT_ONCE = 2**22  # bytes
_PATIENCE_SECONDS = 20  # for a finished upload's check, before its request is answered without it


async def _off_the_loop(work: Callable[..., T], *arguments: Any) -> T:
    """Run work that uses the disk in a thread, and turn a failure of the disk into a Refusal.

    tuspyserver would take any other exception for success.
    """
    try:
        return await asyncio.to_thread(work, *arguments)
    except (OSError, sqlite3.Error) as error:
        raise refusals.of_storage(error) from error


async def _await_check(uploads: Uploads, upload_id: str) -> None:
    """Check an upload whose bytes are all there, and raise if it soon proves to be damaged."""
    await asyncio.wait([asyncio.wrap_future(uploads.check(upload_id))], timeout=_PATIENCE_SECONDS)
    upload = await _off_the_loop(uploads.find, upload_id)
    if upload and upload.state == "damaged":
        upload.require_ready()


class _Writer:
    """One request's writing. The disk takes some bytes while the next are received."""

    def __init__(self, path: Path) -> None:
        self.is_replaced = False
        self._path = path
        self._waiting = bytearray()
        self._writing: asyncio.Task[None] | None = None

    async def append(self, chunk: bytes) -> None:
        self._waiting += chunk
        if len(self._waiting) >= _WRITTEN_AT_ONCE:
            await self._begin_writing(syncs=False)

    async def flush(self) -> None:
        await self._begin_writing(syncs=True)
        await self.settle()

    async def settle(self) -> None:
        """Wait until the file has stopped growing."""
        if self._writing:
            await self._writing

    async def _begin_writing(self, syncs: bool) -> None:
        await self.settle()
        if self.is_replaced:
            raise Refusal(409, "A later request has taken over this upload.")
        data, self._waiting = self._waiting, bytearray()
        self._writing = asyncio.create_task(_off_the_loop(self._write, data, syncs))

    def _write(self, data: bytearray, syncs: bool) -> None:
        with self._path.open("r+b") as file:
            file.seek(0, os.SEEK_END)
            file.write(data)
            file.flush()
            if syncs:
                os.fsync(file.fileno())


_own_writer: ContextVar[_Writer] = ContextVar("the writer of this request")


class Storage(TusStorage):
    """Our uploads, as the library takes them."""

    def __init__(self, uploads: Uploads, require_unused: Callable[[Path, str], None]) -> None:
        self._uploads = uploads
        self._require_unused = require_unused
        self._new: set[str] = set()  # the IDs that have no record yet
        self._writers: dict[str, _Writer] = {}

    def router(self) -> APIRouter:
        return create_tus_router(PATH, max_size=MOST_BYTES, tags=["Uploads"], storage=self)

    async def create(self, uid: str) -> None:
        self._new.add(uid)

    async def write_info(self, uid: str, data: dict) -> None:
        """Record a new upload. Of any other, only the length changes, which its file shows."""
        if uid in self._new:
            self._new.remove(uid)
            arguments = uid, data["size"], data["metadata"], data["is_partial"]
            await _off_the_loop(self._uploads.begin, *arguments)

    async def read_info(self, uid: str) -> dict | None:
        upload = await self._find(uid)
        if not upload:
            return None
        # An upload that a job is using may outlive its expiry.
        expiry = max(self._uploads.expiry(upload), time.time() + 60)
        return {
            "metadata": {"filename": upload.name, "filetype": "application/octet-stream"},
            "size": upload.size,
            "offset": upload.offset,
            "created_at": "",
            "expires": formatdate(expiry, usegmt=True),
            "is_partial": upload.is_slice,
            "is_final": bool(upload.slices),
            "partial_uploads": [slice_id for slice_id, _ in upload.slices],
        }

    async def exists(self, uid: str) -> bool:
        return bool(await self._find(uid))

    async def size(self, uid: str) -> int:
        upload = await self._find(uid)
        return upload.offset if upload else 0

    @contextlib.asynccontextmanager
    async def lock(self, uid: str) -> AsyncIterator[None]:
        """Give an upload to the latest request, since a lost connection may never say so."""
        writer = _Writer(Path(self.location(uid)))
        earlier, self._writers[uid] = self._writers.get(uid), writer
        _own_writer.set(writer)
        try:
            if earlier:
                earlier.is_replaced = True
                with contextlib.suppress(Refusal):
                    await earlier.settle()
            yield
        finally:
            with contextlib.suppress(Refusal):
                await writer.settle()
            if self._writers.get(uid) is writer:
                del self._writers[uid]

    async def append(self, uid: str, chunk: bytes) -> None:
        await _own_writer.get().append(chunk)

    async def flush(self, uid: str) -> None:
        await _own_writer.get().flush()
        upload = await self._find(uid)
        if upload and upload.used < time.time() - 60:
            await _off_the_loop(self._uploads.touch, uid)

    async def finalize(self, uid: str) -> None:
        await _await_check(self._uploads, uid)

    async def delete(self, uid: str) -> None:
        if upload := await self._find(uid):
            await _off_the_loop(self._require_unused, upload.path, upload.name)
            await _off_the_loop(self._uploads.delete, upload)

    def location(self, uid: str) -> str:
        return str(self._uploads.path_of(uid))

    async def list_uids(self) -> list[str]:
        return [upload.id for upload in await _off_the_loop(self._uploads.all)]

    async def read(self, uid: str) -> None:
        """Give nothing, since an upload may be far larger than the memory. No route asks."""

    async def _find(self, uid: str) -> Upload | None:
        return await _off_the_loop(self._uploads.find, uid)


class Extensions:
    """Middleware that answers OPTIONS, joins slices, and checks a request before its body."""

    def __init__(self, app: ASGIApp, uploads: Uploads) -> None:
        self._app = app
        self._uploads = uploads

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not route_of(scope).startswith(PATH):
            await self._app(scope, receive, send)
            return
        request = Request(scope)
        try:
            response = await self._answer(request)
        except Refusal as refusal:
            response = refusing(refusal)
        if response:
            response.headers.update({"Tus-Resumable": _VERSION, "Tus-Version": _VERSION})
            await response(scope, receive, send)
            return
        if "content-length" not in request.headers:  # which the library wants even of chunks
            scope["headers"] = [*scope["headers"], (b"content-length", b"0")]
        await self._app(scope, receive, send)

    async def _answer(self, request: Request) -> Response | None:
        """Return the answer to a request, or None if it is the library's to give."""
        headers = request.headers
        method = headers.get("x-http-method-override", request.method).strip().upper()
        if method == "OPTIONS":
            extensions = "creation,expiration,termination,concatenation"
            return Response(
                None, 204, {"Tus-Extension": extensions, "Tus-Max-Size": str(MOST_BYTES)}
            )
        if headers.get("tus-resumable") != _VERSION:
            raise Refusal(412, f"Uploads go by tus. Send the header Tus-Resumable: {_VERSION}.")
        if method == "PATCH" and headers.get("content-type") != "application/offset+octet-stream":
            raise Refusal(415, "Send the bytes as Content-Type: application/offset+octet-stream.")
        if method == "HEAD":
            upload = await _off_the_loop(self._uploads.find, request.url.path.rpartition("/")[2])
            if upload and upload.state == "damaged":  # whose offset would say that all is well
                raise Refusal(410, str(upload.error))
        if method != "POST":
            return None

        if int(headers.get("content-length", 0)):
            raise Refusal(400, "Create the upload with no body, and send its bytes by PATCH.")
        kind, _, addresses = headers.get("upload-concat", "").partition(";")
        if kind.strip() == "final":
            return await self._join(request, addresses.split())
        length = headers.get("upload-length", "")
        if not (length.isascii() and length.isdecimal()):
            raise Refusal(400, "Give the file's size as Upload-Length, so that room can be kept.")
        if len(length) > 20 or int(length) > MOST_BYTES:
            raise Refusal(413, f"An upload has at most {MOST_BYTES:,} bytes.")
        return None

    async def _join(self, request: Request, addresses: list[str]) -> Response:
        if not addresses:
            raise Refusal(400, "Upload-Concat must name the partial uploads.")
        slice_ids = [address.rpartition("/")[2] for address in addresses]
        metadata = _metadata(request.headers.get("upload-metadata", ""))
        upload_id = await _off_the_loop(self._uploads.join, slice_ids, metadata)
        await _await_check(self._uploads, upload_id)
        return Response(
            None, 201, {"Location": get_request_headers(request, upload_id, PATH)["location"]}
        )


def _metadata(header: str) -> dict[str, str]:
    pairs = (pair.strip().partition(" ") for pair in header.split(",") if pair.strip())
    try:
        return {key: base64.b64decode(value).decode() for key, _, value in pairs}
    except (binascii.Error, ValueError):
        raise Refusal(400, "Each value in Upload-Metadata must be UTF-8 in base64.") from None
