"""ASGI middleware with the limits that the openreward server lacks."""

import dataclasses
import ipaddress
from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LONGEST_ECHO = 200


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def add_guards(app: Starlette, body_bytes: int, loopback: str | None) -> None:
    """Refuse large bodies and, on a `loopback` address, requests that a web page could send."""
    app.add_middleware(_Guard, local_only=loopback is not None)
    # Innermost, or openreward's own middleware would answer its signal with a second response.
    app.user_middleware.append(Middleware(RequestBodyLimitMiddleware, max_body_size=body_bytes))
    if loopback is not None:
        hosts = ["localhost", "127.0.0.1", "[::1]", loopback]
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)


@dataclasses.dataclass
class _Guard:
    """What Starlette has no middleware for."""

    app: ASGIApp
    local_only: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if refusal := self._refusal(scope):
            return await JSONResponse({"detail": refusal[1]}, refusal[0])(scope, receive, send)

        async def send_intact(message: Message) -> None:
            # The client strips the spaces that begin a 4,096-character chunk of a reply. They
            # can only lie in a JSON string, where an escape means the same.
            if message.get("more_body"):
                message["body"] = message["body"].replace(b"\ndata:  ", b"\ndata: \\u0020")
            await send(message)

        # No secret is needed here, and a malformed one would be a server error.
        scope["headers"] = [header for header in scope["headers"] if header[0] != b"x-secrets"]
        await self.app(scope, receive, send_intact)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        if self.local_only and not _names_loopback(headers.get("origin", "//localhost")):
            return 403, "this server answers only to a loopback Origin"
        if len(scope["path"]) + len(scope["query_string"]) > _LONGEST_ECHO:
            return 414, f"the path is longer than {_LONGEST_ECHO} characters"
        session = headers.get("x-session-id", "")
        if len(session) > _LONGEST_ECHO or not session.isascii():
            return 400, f"X-Session-ID must be at most {_LONGEST_ECHO} ASCII characters"
        return None


def _names_loopback(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname)
    except ValueError:
        return False
