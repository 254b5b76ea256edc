"""uvicorn, on a socket that is bound before anything else starts."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.config.service import HttpConfig
from app.core.certificates import own_certificate
from app.core.errors import InputError

HEAD_WITHIN_S = 10.0
MOST_HEAD_BYTES = 1 << 20

_REFUSAL = f"the headers are over the limit of {MOST_HEAD_BYTES >> 20} MB"


class HttpConnection(HttpToolsProtocol):
    """Limits a request's line and headers, which uvicorn would await and buffer without end.

    Otherwise clients that went silent would use up the connections, until a restart.
    """

    _overdue: asyncio.TimerHandle | None = None
    _buffered = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self._await_head()
        self._buffered += len(data)
        super().data_received(data)
        if self._buffered > MOST_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(_REFUSAL)

    def on_headers_complete(self) -> None:
        self._stop_waiting()
        self._buffered = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._buffered = 0
        super().on_body(body)

    def _await_head(self) -> None:
        self._overdue = self._overdue or self.loop.call_later(HEAD_WITHIN_S, self.transport.abort)

    def _stop_waiting(self) -> None:
        if self._overdue:
            self._overdue.cancel()
        self._overdue = None


MOST_CONNECTIONS = 500


class _Uvicorn(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the service decides when to stop


def listen(section: str, host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise InputError(f"{section}: cannot listen on {host}, port {port}: {cause}") from None
    # Accepted sockets inherit it. Without it, each answer waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def certificate_context(certificate: Path, key: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InputError(
            f"http.cert_file: {certificate} and its key must be readable PEM files, with no "
            f"password: {error.strerror}"
        ) from None
    return context


class HttpServer:
    def __init__(self, config: HttpConfig, api: ASGIApp, data_dir: Path) -> None:
        settings = uvicorn.Config(
            api,
            log_config=None,
            access_log=False,
            lifespan="off",
            http=HttpConnection,
            ws="none",
            server_header=False,
            proxy_headers=False,
            limit_concurrency=MOST_CONNECTIONS,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=2,
        )
        settings.load()
        if config.cert_file:
            settings.ssl = certificate_context(config.cert_file, config.key_file)
        elif config.https:
            own = own_certificate(data_dir, [config.host])
            settings.ssl = certificate_context(own.certificate_file, own.key_file)
        self._server, self._socket = _Uvicorn(settings), listen("http", config.host, config.port)
        self._serving: asyncio.Task[None] | None = None

    async def start(self) -> None:
        self._serving = asyncio.create_task(self._server.serve([self._socket]))
        while not self._server.started and not self._serving.done():
            await asyncio.sleep(0.01)
        if self._serving.done():
            self._serving.result()

    async def stop(self) -> None:
        self._server.should_exit = True
        # Closing an idle TLS connection politely would wait for a client that is not listening.
        connections: set[Any] = self._server.server_state.connections
        for connection in list(connections):
            if connection.cycle is None or connection.cycle.response_complete:
                connection.transport.abort()
        if self._serving:
            await self._serving

    def close(self) -> None:
        self._socket.close()
