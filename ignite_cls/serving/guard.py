"""What every request must pass before a route sees it."""

from __future__ import annotations

import asyncio
import base64
import hmac
import ipaddress
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from . import limits

_WITHOUT_TOKEN = ("/", "/health")
"""Neither says anything of the model."""


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def busy() -> HTTPException:
    return HTTPException(503, "The queue is full. Try again in a moment.", {"Retry-After": "1"})


def refusal(error: HTTPException) -> JSONResponse:
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


class Guard:
    """ASGI middleware. It reads the whole body, so that a route never meets one that is cut off or too long.

    Args:
        names: Under which the server may be addressed, besides localhost and IP addresses.
    """

    def __init__(self, app: ASGIApp, token: str | None, names: list[str], count: Callable[[int], None]) -> None:
        self._app, self._token, self._count = app, token, count
        self._names = {"localhost", *map(str.lower, names)}
        self._requests = self._bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._count(message["status"])
            await send(message)

        try:
            headers = Headers(scope=scope)
            self._check_sender(headers, scope["path"])
            if scope["method"] == "GET":
                await self._app(scope, receive, counting)
            else:
                await self._with_body(scope, headers, receive, counting)
        except HTTPException as error:
            await refusal(error)(scope, receive, counting)

    def _check_sender(self, headers: Headers, path: str) -> None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if not self._is_ours(host):
            raise HTTPException(403, "The Host header names another server. To allow a name, pass --allow-host.")
        if origin is not None and origin.lower().partition("://")[2] != host:
            raise HTTPException(403, "A page of another site may not use this server.")
        if (
            self._token
            and path not in _WITHOUT_TOKEN
            and not hmac.compare_digest(_token_in(headers), self._token.encode())
        ):
            raise HTTPException(
                401, "Send the token, as 'Authorization: Bearer TOKEN'.", {"WWW-Authenticate": "Bearer"}
            )

    def _is_ours(self, host: str) -> bool:
        """A web page can point a name of its own at this machine, but no address."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or ipaddress.ip_address(name).is_loopback or bool(self._token)
        return False

    async def _with_body(self, scope: Scope, headers: Headers, receive: Receive, send: Send) -> None:
        stated = int(headers.get("content-length") or 0)
        _check_length(stated)
        if self._requests >= limits.OPEN_REQUESTS or self._bytes + stated > limits.OPEN_BYTES:
            raise busy()
        body = bytearray()
        self._requests += 1
        try:
            if await asyncio.wait_for(self._read(body, receive), limits.UPLOAD_SECONDS):
                waiting: list[Message] = [{"type": "http.request", "body": bytes(body)}]

                async def replay() -> Message:
                    return waiting.pop() if waiting else await receive()

                await self._app(scope, replay, send)
        except asyncio.TimeoutError:
            raise HTTPException(408, f"The body took over {limits.UPLOAD_SECONDS} seconds to arrive.") from None
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - len(body)

    async def _read(self, body: bytearray, receive: Receive) -> bool:
        """False if the client has gone."""
        while (message := await receive())["type"] == "http.request":
            body += message.get("body", b"")
            self._bytes += len(message.get("body", b""))
            _check_length(len(body))
            if self._bytes > limits.OPEN_BYTES:
                raise busy()
            if not message.get("more_body"):
                return True
        return False


def _check_length(count: int) -> None:
    if count > limits.BODY_BYTES:
        raise HTTPException(413, f"The body is over {limits.BODY_BYTES >> 20} MB. Send fewer or smaller images.")


def _token_in(headers: Headers) -> bytes:
    """Label Studio can only send it as a password."""
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return given.strip().encode("latin-1")
    try:
        return base64.b64decode(given).partition(b":")[2]
    except ValueError:
        return b""
