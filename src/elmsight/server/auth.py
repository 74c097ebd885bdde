"""Accept only same-origin requests to a loopback host name that carry the token."""

import re
from pathlib import Path
from secrets import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from elmsight.server.uploads import BYTE_LIMIT_MESSAGE, MAX_BYTES

# Any other host name may be DNS rebinding. The port is free, since a tunnel may change it.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class AuthMiddleware:
    """Pure ASGI middleware, so that a request is rejected before its body is read."""

    def __init__(self, app: ASGIApp, token: str, page: Path) -> None:
        self._app, self._token, self._page = app, token.encode(), page

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        error_response = self._check_request(HTTPConnection(scope))
        await (error_response or self._app)(scope, receive, send_with_headers)

    def _check_request(self, request: HTTPConnection) -> Response | None:
        host = request.headers.get("host", "")
        if not _LOOPBACK_HOST.fullmatch(host):
            return make_error_response(403, "The Host header must be 127.0.0.1 or localhost.")
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return make_error_response(403, "Cross-origin requests are not allowed.")
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            token = request.query_params.get("token", "")
        # The page's scripts and styles are public, since module imports cannot carry the token.
        is_public = request.scope["path"].startswith("/page/")
        if not is_public and not compare_digest(token.encode(), self._token):
            challenge = {"WWW-Authenticate": "Bearer"}
            if request.scope["path"] == "/":  # an old tab was reloaded; the page explains it
                return FileResponse(self._page, 401, challenge)
            detail = "The token is missing or wrong; use the full URL that `elmsight live` printed."
            return make_error_response(401, detail, challenge)
        if int(request.headers.get("content-length", 0)) > MAX_BYTES:
            return make_error_response(413, BYTE_LIMIT_MESSAGE)
        return None


def make_error_response(status: int, detail: str, headers: dict | None = None) -> JSONResponse:
    return JSONResponse({"detail": detail}, status, headers)
