"""One request to a route that predicts, as plain ASGI: its key, its body, and its answer or refusal."""

import asyncio
import itertools
import re
import secrets
import zlib
from collections.abc import Awaitable, Callable
from functools import partial
from time import perf_counter
from typing import NamedTuple, TypeAlias

import msgspec
from starlette.types import Receive, Scope, Send

from demur_service.engine.admission import SMALL_BYTES, Ticket
from demur_service.engine.observer import Answered
from demur_service.engine.query import Query
from demur_service.engine.version import ModelVersion
from demur_service.http.service import Service
from demur_service.refusals import (
    ClientGone,
    Malformed,
    PastDeadline,
    Refusal,
    StalledUpload,
    TooLarge,
    UnsupportedCoding,
)
from demur_service.settings import Settings

Body: TypeAlias = bytes | bytearray
Reply: TypeAlias = tuple[bytes, list[tuple[bytes, bytes]]]

JSON = (b"content-type", b"application/json")

_STALLED_SECONDS = 0.25
"""An upload that is silent for this long gives back the room that it hasn't filled."""
_LAST_SECONDS = 5
"""How long a service that is stopping waits for a silent upload."""
_PACKED = (b"gzip", b"x-gzip", b"deflate")
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_PIECE_BYTES = 2**10
"""It unpacks to a megabyte at most."""
_PIECES_A_TURN = 16
_SAFE_ID = re.compile(rb"[\w.:=/+-]{1,128}")
_ID_FORMAT = secrets.token_hex(4).encode() + b"-%x"
_ids = itertools.count(1)


def request_id(given: bytes | None) -> bytes:
    """The caller's `X-Request-ID` if it is safe in a log, or else a new one."""
    return given if given and _SAFE_ID.fullmatch(given) else _ID_FORMAT % next(_ids)


def late_body(settings: Settings) -> StalledUpload:
    return StalledUpload(f"the body didn't arrive within the deadline of {settings.deadline_seconds:g} s")


def too_large(limit: int) -> TooLarge:
    return TooLarge(f"the body is larger than the limit of {limit} bytes")


class Route(NamedTuple):
    """A protocol's side of a request. The exchange does the rest, the same for each."""

    name: str
    decode: Callable[["Exchange", Body, ModelVersion], Awaitable[Query]]
    encode: Callable[[Answered], Reply]
    error_field: str
    invalid_status: int

    def refuse(self, refusal: Refusal) -> tuple[int, Reply]:
        status = self.invalid_status if refusal.status == 422 else refusal.status
        headers = [JSON, *((name.encode(), value.encode()) for name, value in refusal.headers.items())]
        return status, (msgspec.json.encode({self.error_field: str(refusal)}), headers)


class Exchange(Ticket):
    """`address` has the `name` and the `version` that the path gives."""

    _received, _last_heard = 0, 0.0
    _listener: asyncio.Task[None] | None = None

    def __init__(self, service: Service, scope: Scope, receive: Receive, address: dict[str, str]) -> None:
        super().__init__()
        self.settings, self.admission = service.settings, service.engine.admission
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.address, self._service, self._receive = address, service, receive

    async def answer(self, route: Route, send: Send) -> None:
        service, identifier = self._service, request_id(self.headers.get(b"x-request-id"))
        self.admission.enter(self)
        try:
            try:
                served = service.engine.models.find(self.address.get("name"))
                self.model = served.name
            finally:  # without a key, a caller mustn't learn which names exist
                service.keys.check(self.headers.get(b"authorization"))
            # A place is taken only after the upload, so that a client that stalls holds none.
            self.body_bytes = len(given := await self._read())
            decode: Callable[[ModelVersion], Awaitable[Query]] = partial(route.decode, self, given)
            if is_packed(self.headers.get(b"content-encoding"), given):
                decode = partial(self._unpack_and_decode, route, given)
            status, (body, headers) = 200, route.encode(await service.engine.predict(served, self, decode))
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(self.refusal, PastDeadline) and not self.has_place:
                self.refusal = late_body(self.settings)
            status, (body, headers) = route.refuse(self.as_refusal(error, identifier.decode()))
        finally:
            self.admission.leave(self)
            if self._listener:
                self._listener.cancel()

        seconds = perf_counter() - self.started
        service.metrics.count_requests(route.name, status, [seconds], self.model)
        if status != 200 or service.log.is_complete:
            service.log.write(identifier.decode(), route.name, status, seconds, self.model)
        headers += ((b"content-length", b"%d" % len(body)), (b"x-request-id", identifier))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    def look_after(self, now: float) -> None:
        if self.has_place:
            self._listener = self._listener or asyncio.create_task(self._abandon_when_client_goes())
            return
        silent = now - (self._last_heard or self.started)
        if self.held_bytes > self._received and silent > _STALLED_SECONDS:
            self.admission.set_held(self, self._received)
        if self._service.is_stopping and silent > _LAST_SECONDS:
            self.abandon(StalledUpload("the body didn't arrive, and the service is stopping"))

    async def _read(self) -> Body:
        limit, body = self.settings.max_body_bytes, bytearray()
        size = int(self.headers.get(b"content-length", 0))
        while size <= limit:
            # Room is set aside for all that is declared, or many uploads would each be refused half-way.
            if size > SMALL_BYTES:
                self.admission.hold(self, size)
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ClientGone
            chunk: bytes = message.get("body", b"")
            is_whole = not message.get("more_body") and len(body) + len(chunk) <= limit
            if is_whole and not body:
                return chunk
            body += chunk
            if is_whole:
                return body
            self._received, self._last_heard, size = len(body), perf_counter(), max(size, len(body))
        raise too_large(limit)

    async def _unpack_and_decode(self, route: Route, packed: Body, version: ModelVersion) -> Query:
        body = await unpack(packed, self.settings.max_body_bytes, partial(self.admission.hold, self))
        self.body_bytes = len(body)
        return await route.decode(self, body, version)

    async def _abandon_when_client_goes(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.abandon(ClientGone())


def is_packed(content_encoding: bytes | None, body: Body) -> bool:
    coding = (content_encoding or b"identity").lower()
    if coding != b"identity" and coding not in _PACKED:
        raise UnsupportedCoding("Content-Encoding must be gzip or deflate, or be left out")
    if coding == b"identity" and body.startswith(b"\x1f\x8b"):
        raise Malformed("the body is compressed, so it needs the header 'Content-Encoding: gzip'")
    return coding in _PACKED


async def unpack(packed: bytes | bytearray, limit: int, hold: Callable[[int], None]) -> bytearray:
    """`hold` is told the size as it grows. A gzip file may have several members, one after another."""
    inflater, body = zlib.decompressobj(_GZIP_OR_ZLIB), bytearray()
    for number, start in enumerate(range(0, len(packed), _PIECE_BYTES), 1):
        piece = bytes(packed[start : start + _PIECE_BYTES])
        while piece:
            if inflater.eof:
                inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
            try:
                body += inflater.decompress(piece)
            except zlib.error:
                raise Malformed("the body isn't compressed as Content-Encoding says") from None
            piece = inflater.unused_data
        if len(body) > limit:
            raise TooLarge(f"the body unpacks to more than the limit of {limit} bytes")
        hold(len(body))
        if number % _PIECES_A_TURN == 0:
            await asyncio.sleep(0)
    if not inflater.eof:
        raise Malformed("the compressed body is cut short")
    return body
