"""What every request passes first: the token, its origin, and the limits of size and rate.

The token travels in a header and never in a cookie. A browser would send a cookie to any port of
the same host, which on a login node are other people's, and with requests that other sites make.
"""

import hashlib
import hmac
import re
import time

from fastapi import Request
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hpcgen.web.refusals import Refusal

MOST_BODY_BYTES = 2**20  # but for the bytes of an upload
REQUESTS_A_MINUTE = 12_000
WRONG_TOKENS_A_MINUTE = 120

_KEY_SECONDS = 6 * 3600  # a key to a job's files lasts at least so long, and at most twice that
_PUBLIC = re.compile(r"/|/static/[\w.-]+")  # the pages' own code, which holds no data
_JOB_FILES = re.compile(r"/api/jobs/(?P<job>\w+)/(files/[^/]+|archive)")
_UPLOAD = re.compile(r"/api/uploads/\w+")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def route_of(scope: Scope) -> str:
    """Return a request's path without --prefix."""
    return scope["path"].removeprefix(scope["root_path"])


def refusing(refusal: Refusal) -> JSONResponse:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "10"}}
    content = {"detail": refusal.detail, "field": refusal.field}
    return JSONResponse(content, refusal.status_code, headers.get(refusal.status_code))


def key_to_files(token: str, job_id: str, n_periods_ago: int = 0) -> str:
    """Return a key that lets a URL download one job's files for some hours.

    A browser that follows a link sends no header, and so cannot send the token.
    """
    period = int(time.time()) // _KEY_SECONDS - n_periods_ago
    return hmac.new(token.encode(), f"{job_id} {period}".encode(), hashlib.sha256).hexdigest()


class _Allowance:
    """So many requests a minute, of which a minute's worth may come at once."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._left = float(per_minute)
        self._counted_at = time.monotonic()

    def spend(self) -> None:
        now = time.monotonic()
        earned = (now - self._counted_at) * self._per_minute / 60
        self._left, self._counted_at = min(self._per_minute, self._left + earned), now
        if self._left < 1:
            raise Refusal(429, f"The limit is {self._per_minute:,} such requests a minute. Wait.")
        self._left -= 1


class Guards:
    """The outermost middleware."""

    def __init__(self, app: ASGIApp, token: str, prefix: str) -> None:
        self._app = app
        self._token = token
        self._prefix = prefix
        # Apart, so that someone without the token cannot use up the allowance of those with it.
        self._requests = _Allowance(REQUESTS_A_MINUTE)
        self._wrong_tokens = _Allowance(WRONG_TOKENS_A_MINUTE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        # A reverse proxy may pass the prefix on, or take it off.
        path, prefix = scope["path"], self._prefix
        scope["root_path"] = prefix
        if path != prefix and not path.startswith(f"{prefix}/"):
            scope["path"] = prefix + path

        app = RedirectResponse(f"{prefix}/") if path == prefix else self._app
        try:
            if path != prefix and not _PUBLIC.fullmatch(route_of(scope)):
                self._check(Request(scope))
        except Refusal as refusal:
            app = refusing(refusal)
        await app(scope, receive, send_with_headers)

    def _check(self, request: Request) -> None:
        route, headers = route_of(request.scope), request.headers
        if not self._has_token(request) and not self._has_key(request, route):
            self._wrong_tokens.spend()
            raise Refusal(
                401, "This needs the token, which is in the link that the server printed."
            )
        self._requests.spend()
        if request.method not in ("GET", "HEAD") and _is_from_another_site(request):
            raise Refusal(403, "Another site's page may not use this server.")
        if _UPLOAD.fullmatch(route):
            return
        if "transfer-encoding" in headers:
            raise Refusal(411, "Give the size of the request as Content-Length.")
        if int(headers.get("content-length", 0)) > MOST_BODY_BYTES:
            raise Refusal(413, "A request has at most 1 MiB. Send files as uploads.")

    def _has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        is_same = hmac.compare_digest(given.encode("latin-1"), self._token.encode())
        return scheme.lower() == "bearer" and is_same

    def _has_key(self, request: Request, route: str) -> bool:
        found = _JOB_FILES.fullmatch(route)
        if not found or request.method != "GET":
            return False
        given = request.query_params.get("key", "").encode()
        keys = (key_to_files(self._token, found["job"], age) for age in range(2))
        return any(hmac.compare_digest(given, key.encode()) for key in keys)


def _is_from_another_site(request: Request) -> bool:
    """Return whether the browser's headers say that another site's page made the request.

    This is a second defence, since such a page could not know the token either.
    """
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        return site != "same-origin"
    origin = headers.get("origin", "")
    own_hosts = headers.get("host"), headers.get("x-forwarded-host")
    return bool(origin) and origin.partition("://")[2] not in own_hosts
