"""HTTPS and HTTP on one port, so that an address typed without `https://` still works."""

import asyncio
import functools
import socket
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import anyio
from starlette.middleware.httpsredirect import HTTPSRedirectMiddleware
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from agent.errors import SetupError
from model_layer.network import is_loopback
from model_layer.tasks import TaskSet

_TLS_HANDSHAKE = b"\x16"
_FIRST_BYTE_SECONDS = 30


def either_protocol(certificate: Path) -> type[asyncio.Protocol]:
    """A protocol that serves both HTTP and HTTPS. uvicorn alone serves only one on a port."""
    tls, opening = _load(certificate), TaskSet()

    class Either(asyncio.Protocol):
        def __init__(self, **from_uvicorn: Any) -> None:
            self._http = functools.partial(H11Protocol, **from_uvicorn)

        def connection_made(self, transport: asyncio.BaseTransport) -> None:
            connection = transport.get_extra_info("socket").dup()
            cast(asyncio.Transport, transport).abort()  # before it reads the TLS handshake
            opening.start(_open(connection, self._http, tls))

    return Either


class PlainOnLoopbackOnly:
    """Redirects other machines to HTTPS. Local commands can use HTTP, without the certificate."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._redirecting = app, HTTPSRedirectMiddleware(app)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        stays = scope["type"] == "lifespan" or _is_on_loopback(HTTPConnection(scope))
        await (self._app if stays else self._redirecting)(scope, receive, send)


def _is_on_loopback(request: HTTPConnection) -> bool:
    client = request.client.host if request.client else ""
    return is_loopback(client) and is_loopback(request.url.hostname or "")


def _load(certificate: Path) -> ssl.SSLContext:
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        tls.load_cert_chain(certificate)
    except OSError:
        raise SetupError(f"cannot read a certificate and its key from {certificate}") from None
    return tls


async def _open(
    connection: socket.socket, http: functools.partial[H11Protocol], tls: ssl.SSLContext
) -> None:
    with suppress(OSError):  # a browser disconnects when it first sees the certificate
        async with asyncio.timeout(_FIRST_BYTE_SECONDS):
            await anyio.wait_readable(connection)
        is_tls = connection.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE
        loop = asyncio.get_running_loop()
        await loop.connect_accepted_socket(http, connection, ssl=tls if is_tls else None)
        return
    connection.close()
