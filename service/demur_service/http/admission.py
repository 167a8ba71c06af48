"""What every predicting request goes through: its key, the limits, the deadline, counting and the log."""

import asyncio
from collections.abc import Callable
from time import perf_counter

from starlette.types import Receive, Scope, Send

from demur_model.errors import InstanceError
from demur_service.engine.version import ModelVersion
from demur_service.http.exchange import Body, Exchange, Reply, Route, request_id
from demur_service.http.json_limits import SMALL_BYTES
from demur_service.http.keys import Keys
from demur_service.logs import RequestLog, log_defect
from demur_service.observe.service_counts import ServiceCounts
from demur_service.refusals import (
    ClientGone,
    Invalid,
    Malformed,
    Overloaded,
    PastDeadline,
    Refusal,
    RunFailed,
    TooLarge,
)
from demur_service.settings import Settings

_SWEEP_SECONDS = 0.02
_STALLED_SECONDS = 0.25
"""An upload that is silent for this long gives back the room that it hasn't filled."""


class Admission:
    def __init__(
        self, settings: Settings, keys: Keys, counts: ServiceCounts, current: Callable[[], ModelVersion]
    ) -> None:
        self._settings, self._keys, self._counts, self._current = settings, keys, counts, current
        self.log = RequestLog(settings)
        self.in_progress = 0
        self._held_bytes = 0
        self._open: dict[Exchange, None] = {}  # oldest first
        self._is_sweeping = False

    async def handle(self, route: Route, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive)
        identifier = request_id(exchange.headers.get(b"x-request-id"))
        self._open[exchange] = None
        if not self._is_sweeping:
            self._sweep()
        try:
            status, (body, headers) = 200, await self._answer(route, exchange)
        except (Exception, asyncio.CancelledError) as error:
            status, (body, headers) = route.refuse(_as_refusal(error, exchange, identifier))
        finally:
            del self._open[exchange]
            self._held_bytes -= exchange.held_bytes
            if exchange.listener:
                exchange.listener.cancel()

        seconds = perf_counter() - exchange.started
        self._counts.count_prediction_request(route.name, status, seconds)
        if status != 200 or self.log.is_complete:
            self.log.write(identifier.decode(), route.name, status, seconds)
        headers += ((b"content-length", b"%d" % len(body)), (b"x-request-id", identifier))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _answer(self, route: Route, exchange: Exchange) -> Reply:
        settings = self._settings
        if self._keys.required:
            self._keys.check(exchange.headers.get(b"authorization"))
        body = await self._read(exchange)
        if not body and b"upgrade" in exchange.headers:  # the HTTP parser skips such a request's body
            raise Malformed("a request with an Upgrade header can't be read; set the client to HTTP/1.1")
        exchange.has_body = True
        # A place is taken only now, so that a client that stalls in its upload holds none.
        served = self._current()
        if self.in_progress >= settings.max_queue:
            raise Overloaded("the queue is full; try again shortly")
        if served.batcher.backlog_seconds() > settings.deadline_seconds / 2:
            raise Overloaded("the queue is too long to meet the deadline; try again shortly")
        self.in_progress += 1
        try:
            return await route.answer(served, exchange, body)
        finally:
            self.in_progress -= 1

    async def _read(self, exchange: Exchange) -> Body:
        limit = self._settings.max_body_bytes
        size = int(exchange.headers.get(b"content-length", 0))
        body = bytearray()
        while size <= limit:
            # Room is set aside for all that is declared, or many uploads would each be refused half-way.
            if size > SMALL_BYTES:
                self.hold(exchange, size)
            message = await exchange.receive()
            if message["type"] == "http.disconnect":
                raise ClientGone
            chunk: bytes = message["body"]
            is_whole = not message["more_body"] and len(body) + len(chunk) <= limit
            if is_whole and not body:
                return chunk
            body += chunk
            if is_whole:
                return body
            exchange.received, exchange.last_heard = len(body), perf_counter()
            size = max(size, len(body))
        raise TooLarge(f"the body is larger than the limit of {limit} bytes")

    def hold(self, exchange: Exchange, size: int) -> None:
        """Count a large request against the memory for all of them. One on its own is always let in."""
        if size > SMALL_BYTES and size > exchange.held_bytes:
            others = self._held_bytes - exchange.held_bytes
            if others and others + size > self._settings.max_queue_bytes:
                raise Overloaded("too many large requests are in progress; try again shortly")
            self._held_bytes, exchange.held_bytes = others + size, size

    def _sweep(self) -> None:
        """Watch over the requests that take a while. A timer and a listener for each would slow them all."""
        now, deadline = perf_counter(), self._settings.deadline_seconds
        for exchange in self._open:
            age = now - exchange.started
            if age > deadline:
                exchange.abandon(PastDeadline(f"no answer within the deadline of {deadline:g} s"))
            elif not exchange.has_body:
                unused = exchange.held_bytes - exchange.received
                if unused > 0 and now - exchange.last_heard > _STALLED_SECONDS:
                    self._held_bytes, exchange.held_bytes = self._held_bytes - unused, exchange.received
            elif age > _SWEEP_SECONDS and exchange.listener is None:
                exchange.listener = asyncio.create_task(exchange.abandon_when_client_goes())
        self._is_sweeping = bool(self._open)
        if self._is_sweeping:
            asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep)


def _as_refusal(error: BaseException, exchange: Exchange, identifier: bytes) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, InstanceError):
        return Invalid(str(error))
    if isinstance(error, asyncio.CancelledError):
        if exchange.task is None or exchange.verdict is None:
            raise error
        exchange.task.uncancel()
        return exchange.verdict
    log_defect(error, identifier.decode())
    return RunFailed("the service failed on this request")
