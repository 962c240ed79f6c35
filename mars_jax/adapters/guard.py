"""ASGI middleware with the limits that the openreward server lacks."""

import dataclasses
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LONGEST_ECHO = 200


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


@dataclasses.dataclass
class Guard:
    """Refuse large bodies and, if `local_only`, requests that a web page could have sent."""

    app: ASGIApp
    body_bytes: int
    local_only: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        refusal, body = self._refusal(scope), b""
        while not refusal:
            message = await receive()
            if message["type"] == "http.disconnect":
                return
            body += message.get("body", b"")
            refusal = self._too_large(len(body))
            if not message.get("more_body"):
                break
        if refusal:
            return await JSONResponse({"detail": refusal[1]}, refusal[0])(scope, receive, send)

        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async def send_intact(message: Message) -> None:
            # The client strips the spaces that begin a 4,096-character chunk of a reply. They
            # can only lie in a JSON string, where an escape means the same.
            if message.get("more_body"):
                message["body"] = message["body"].replace(b"\ndata:  ", b"\ndata: \\u0020")
            await send(message)

        # No secret is needed here, and a malformed one would be a server error.
        scope["headers"] = [header for header in scope["headers"] if header[0] != b"x-secrets"]
        await self.app(scope, receive_again, send_intact)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        if self.local_only and not _names_loopback(f"//{headers.get('host', '')}"):
            return 403, "this server answers only to a loopback Host"
        if self.local_only and not _names_loopback(headers.get("origin", "//localhost")):
            return 403, "this server answers only to a loopback Origin"
        if len(scope["path"]) + len(scope["query_string"]) > _LONGEST_ECHO:
            return 414, f"the path is longer than {_LONGEST_ECHO} characters"
        session = headers.get("x-session-id", "")
        if len(session) > _LONGEST_ECHO or not session.isascii():
            return 400, f"X-Session-ID must be at most {_LONGEST_ECHO} ASCII characters"
        return self._too_large(int(headers.get("content-length", 0)))

    def _too_large(self, size: int) -> tuple[int, str] | None:
        if size > self.body_bytes:
            return 413, f"the body is larger than the limit of {self.body_bytes} bytes"
        return None


def _names_loopback(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname)
    except ValueError:
        return False
