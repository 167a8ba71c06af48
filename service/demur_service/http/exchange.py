"""One request to a route that predicts, as plain ASGI."""

import asyncio
import itertools
import re
import secrets
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import NamedTuple, TypeAlias

import msgspec
from starlette.types import Receive, Scope

from demur_service.engine.version import ModelVersion
from demur_service.refusals import ClientGone, Refusal

Body: TypeAlias = bytes | bytearray
Headers: TypeAlias = list[tuple[bytes, bytes]]
Reply: TypeAlias = tuple[bytes, Headers]

JSON = (b"content-type", b"application/json")

_SAFE_ID = re.compile(rb"[\w.:=/+-]{1,128}")
_ID_FORMAT = secrets.token_hex(4).encode() + b"-%x"
_ids = itertools.count(1)


def request_id(given: bytes | None) -> bytes:
    """The caller's `X-Request-ID` if it is safe in a log, or else a new one."""
    return given if given and _SAFE_ID.fullmatch(given) else _ID_FORMAT % next(_ids)


class Exchange:
    def __init__(self, scope: Scope, receive: Receive) -> None:
        self.scope, self.receive = scope, receive
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.started = self.last_heard = perf_counter()
        self.task = asyncio.current_task()
        self.held_bytes = self.received = 0
        self.has_body = False
        self.listener: asyncio.Task[None] | None = None
        self.verdict: Refusal | None = None

    def abandon(self, verdict: Refusal) -> None:
        """Cancel whatever the request is waiting for. The admission then answers with the verdict."""
        if self.task and self.verdict is None:
            self.verdict = verdict
            self.task.cancel()

    async def abandon_when_client_goes(self) -> None:
        while (await self.receive())["type"] != "http.disconnect":
            pass
        self.abandon(ClientGone())


class Route(NamedTuple):
    """A protocol's side of a request. The admission does the rest, the same for each."""

    name: str
    answer: Callable[[ModelVersion, Exchange, Body], Awaitable[Reply]]
    error_field: str
    invalid_status: int

    def refuse(self, refusal: Refusal) -> tuple[int, Reply]:
        status = self.invalid_status if refusal.status == 422 else refusal.status
        headers = [JSON, *((name.encode(), value.encode()) for name, value in refusal.headers.items())]
        return status, (msgspec.json.encode({self.error_field: str(refusal)}), headers)
