"""Limits on a request's line and headers, which uvicorn would await and buffer without end."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HEAD_WITHIN_S = 10.0
MOST_HEAD_BYTES = 1 << 20

_REFUSAL = f"the headers are over the limit of {MOST_HEAD_BYTES >> 20} MB"


class HttpConnection(HttpToolsProtocol):
    """Otherwise clients that went silent would use up the connections, until a restart."""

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
