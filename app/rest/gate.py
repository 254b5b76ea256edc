"""Tokens and limits, checked before a request's body is read."""

import asyncio
import contextlib
import math
import time
from collections import OrderedDict

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.core.files import MEGABYTE
from app.storage import tokens
from app.storage.database import Database, StorageError
from app.storage.tokens import Caller
from app.tables.options import UPLOAD_LIMITS

PREFIX = "/api/v1"
MOST_JSON_BYTES = 8 * MEGABYTE
_MOST_UPLOAD_BYTES = UPLOAD_LIMITS.file_bytes + MEGABYTE
_BODY_WITHIN_S = 120.0
_BURST_S = 5.0
_WITHOUT_TOKEN_PER_SECOND = 200


class Callers:
    """Reads the tokens afresh for a request, and goes by the last reading if the database
    cannot say: a control room must not go blind with it."""

    # Steady traffic keeps the reading fresh from the side, so that no request waits for it.
    _REREAD_S, _FRESH_S, _PATIENCE_S = 0.04, 0.1, 1.0

    def __init__(self, database: Database) -> None:
        self._database = database
        with database.reading() as connection:
            self._known = tokens.callers(connection)
        self._reading: asyncio.Task[None] | None = None
        self._asked = self._known_at = -math.inf

    async def find(self, token: str) -> Caller | None:
        now, digest = time.monotonic(), tokens.digest(token)
        if now - self._asked > self._REREAD_S and (self._reading is None or self._reading.done()):
            self._asked = now
            self._reading = asyncio.create_task(self._read(now))
        is_sure = digest in self._known and now - self._known_at < self._FRESH_S
        patience = self._asked + self._PATIENCE_S - now
        if not is_sure and self._reading and not self._reading.done() and patience > 0:
            await asyncio.wait([self._reading], timeout=patience)
        return self._known.get(digest)

    async def _read(self, at: float) -> None:
        with contextlib.suppress(StorageError):
            self._known, self._known_at = await self._database.read(tokens.callers), at


class RateLimit:
    """A steady rate for each key, with a burst of a few seconds' worth."""

    _MOST_KEYS = 10_000

    def __init__(self, per_second: float) -> None:
        self.per_second = per_second
        self._busy_until: OrderedDict[str, float] = OrderedDict()

    def spend(self, key: str) -> None:
        now = time.monotonic()
        busy_until = max(self._busy_until.get(key, now), now) + 1 / self.per_second
        if busy_until > now + _BURST_S:
            problem = f"over the limit of {self.per_second:g} requests a second"
            raise HTTPException(429, problem, {"Retry-After": "1"})
        self._busy_until[key] = busy_until
        self._busy_until.move_to_end(key)
        if len(self._busy_until) > self._MOST_KEYS:
            self._busy_until.popitem(last=False)


class Gate:
    def __init__(self, app: ASGIApp, database: Database, requests_per_second: int) -> None:
        self._app, self._callers = app, Callers(database)
        self._by_token = RateLimit(requests_per_second)
        self._by_address = RateLimit(_WITHOUT_TOKEN_PER_SECOND)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                added = MutableHeaders(scope=message)
                added.setdefault("X-Content-Type-Options", "nosniff")
                added.setdefault("Cache-Control", "no-store")
            await send(message)

        headers = Headers(scope=scope)
        is_upload = headers.get("content-type", "").lower().startswith("multipart/")
        limit = _MOST_UPLOAD_BYTES if is_upload else MOST_JSON_BYTES
        try:
            await self._admit(scope, headers)
            _check_size(int(headers.get("content-length", 0)), limit)
        except HTTPException as refusal:
            answer = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            return await answer(scope, receive, send_guarded)
        return await self._app(scope, _limited(receive, limit), send_guarded)

    async def _admit(self, scope: Scope, headers: Headers) -> None:
        is_guarded = scope["path"].startswith(PREFIX)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        has_token = is_guarded and scheme.lower() == "bearer"
        if has_token and (caller := await self._callers.find(token.strip())):
            self._by_token.spend(caller.name)
            scope.setdefault("state", {})["caller"] = caller
            return
        self._by_address.spend((scope.get("client") or ("",))[0])
        if is_guarded:
            problem = "send the header `Authorization: Bearer TOKEN`"
            problem = "this token is unknown or revoked" if has_token else problem
            problem += "; `gradecast token create` makes one"
            raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(
            413, f"the request is over the limit of {limit // MEGABYTE} MB: split it"
        )


def _limited(receive: Receive, limit: int) -> Receive:
    size, is_whole, deadline = 0, False, asyncio.get_running_loop().time() + _BODY_WITHIN_S

    async def receive_limited() -> Message:
        nonlocal size, is_whole
        try:
            async with asyncio.timeout_at(None if is_whole else deadline):
                message = await receive()
        except TimeoutError:
            raise HTTPException(
                408, f"the request took over {_BODY_WITHIN_S:g} s to send"
            ) from None
        size += len(message.get("body", b""))
        is_whole = not message.get("more_body")
        _check_size(size, limit)
        return message

    return receive_limited
