"""Short requests to `/predict` that arrive together, which pass through the engine as one.

A bundle holds only what is plainly valid. Any other request is handed on to the application, which has
every check and names every fault.
"""

import asyncio
import math
from time import perf_counter
from typing import NamedTuple, Protocol
from urllib.parse import unquote

from demur_service.engine.admission import SMALL_BYTES, Ticket
from demur_service.engine.batching import TURN_SECONDS
from demur_service.engine.observer import Answered
from demur_service.engine.served import ServedModel
from demur_service.engine.version import ModelVersion
from demur_service.http import predict
from demur_service.http.exchange import request_id
from demur_service.http.service import Service
from demur_service.observe.metrics import PREDICT
from demur_service.refusals import Refusal

_JSON = b"content-type: application/json\r\n"
_ENOUGH = 256


class WaitingRequest(Protocol):
    """One that has arrived whole."""

    started: float
    path: bytes
    headers: dict[bytes, bytes]
    chunks: list[bytes]

    def reply(self, status: int, lines: bytes, body: bytes) -> None: ...

    def hand_on(self) -> None: ...


class _Bundle(NamedTuple):
    served: ServedModel
    version: ModelVersion
    query: predict.PackedQuery
    answered: Answered
    requests: list[WaitingRequest]


class Bundler:
    def __init__(self, service: Service) -> None:
        self._service, self._waiting = service, list[WaitingRequest]()
        self._max_instances, self._had_company = service.settings.max_instances, False
        self._largest_body = min(SMALL_BYTES, service.settings.max_body_bytes)
        self._rows_each = 1
        """In the last bundle, as a guess at the next."""
        self._tasks: set[asyncio.Task[None]] = set()
        self._soon = asyncio.get_running_loop().call_soon

    def may_take(self, path: bytes, body_bytes: int) -> bool:
        return 0 < body_bytes <= self._largest_body and path.endswith(b"/predict")

    def add(self, request: WaitingRequest) -> None:
        if not self._waiting:
            # After a busy turn, the others' next requests are likely to be one turn of the loop behind.
            self._soon(self._gather, 0 if self._had_company else 1)
        self._waiting.append(request)

    def _gather(self, count_before: int) -> None:
        if count_before < len(self._waiting) < _ENOUGH:
            self._soon(self._gather, len(self._waiting))
            return
        waiting, self._waiting, self._had_company = self._waiting, [], len(self._waiting) > 1
        alike: dict[tuple[bytes, bytes | None, bool], list[WaitingRequest]] = {}
        for each in waiting:
            key = each.path, each.headers.get(b"authorization"), b"content-encoding" in each.headers
            alike.setdefault(key, []).append(each)
        for (path, authorization, is_packed), requests in alike.items():
            if not is_packed and (served := self._find(path, authorization)):
                self._answer_all(served, requests)
            for each in requests:
                each.hand_on()

    def _find(self, path: bytes, authorization: bytes | None) -> ServedModel | None:
        service, models, name = self._service, self._service.engine.models, None
        if path != b"/predict":
            if not (address := predict.PATH.fullmatch(unquote(path.decode()))):
                return None
            name = address["name"]
        served = models.serving.get(name or models.default or "")
        if served is None or served.name in service.fallbacks.of:  # one declined row would hold up the rest
            return None
        return served if service.keys.accepts(authorization) else None

    def _answer_all(self, served: ServedModel, requests: list[WaitingRequest]) -> None:
        """Leaves in `requests` those that the model isn't quick enough for just now."""
        version, admission = served.version, self._service.engine.admission
        if version.rows_at_once and len(requests) > (room := admission.room(served.name)):
            self._refuse(served, requests[room:], admission.shed_for_room())
            del requests[room:]
        turn_ends = perf_counter() + TURN_SECONDS
        while requests and (rows := version.rows_at_once) and perf_counter() < turn_ends:
            some = requests[: rows // self._rows_each or 1]
            # No request's answer is large enough to count against the memory.
            most = min(rows, self._max_instances, SMALL_BYTES // version.answer_bytes)
            try:
                query = predict.PackedQuery(version.model, [b"".join(each.chunks) for each in some], most)
                if query.left:
                    query.take_plain(most)
                self._rows_each = math.ceil(len(query.ids) / len(some)) or 1
                if len(query.ids) > rows:
                    continue
                taken = [some[number] for number in query.taken]
                answered = taken and version.answer_at_once(query, [each.started for each in taken])
            except Exception:  # it fails again in the application, which finds the request at fault
                return
            requests[: len(some)] = []
            for number in query.left:
                some[number].hand_on()
            if answered:
                self._conclude(_Bundle(served, version, query, answered, taken))

    def _conclude(self, bundle: _Bundle) -> None:
        (served, version, query, answered, requests), engine = bundle, self._service.engine
        if engine.hooks:
            self._tasks.add(task := asyncio.create_task(self._conclude_after_hooks(bundle)))
            task.add_done_callback(self._tasks.discard)
            return
        try:
            engine.tell(served, version, answered, query.body_bytes)
            bodies = predict.encode_each(answered, query.counts)
        except Exception as error:
            self._refuse(served, requests, Ticket().as_refusal(error))
        else:
            self._reply(served, requests, 200, _JSON, bodies)

    async def _conclude_after_hooks(self, bundle: _Bundle) -> None:
        """While they run, each request has a place and the deadline holds."""
        (served, version, query, answered, requests), engine = bundle, self._service.engine
        ticket = Ticket(served.name, len(requests))
        ticket.started, ticket.body_bytes = requests[0].started, query.body_bytes
        engine.admission.enter(ticket)
        try:
            engine.admission.take_place(ticket, 0)
            await engine.finish(served, version, answered, query.body_bytes)
            bodies = predict.encode_each(answered, query.counts)
        except (Exception, asyncio.CancelledError) as error:
            self._refuse(served, requests, ticket.as_refusal(error))
        else:
            self._reply(served, requests, 200, _JSON, bodies)
        finally:
            engine.admission.leave(ticket)

    def _refuse(self, served: ServedModel, requests: list[WaitingRequest], refusal: Refusal) -> None:
        status, (body, headers) = predict.ROUTE.refuse(refusal)
        lines = b"".join(b"%b: %b\r\n" % header for header in headers)
        self._reply(served, requests, status, lines, [body] * len(requests))

    def _reply(
        self,
        served: ServedModel,
        requests: list[WaitingRequest],
        status: int,
        lines: bytes,
        bodies: list[bytes],
    ) -> None:
        service, now = self._service, perf_counter()
        service.metrics.count_requests(
            PREDICT, status, [now - each.started for each in requests], served.name
        )
        is_logged = status != 200 or service.log.is_complete
        lines += b"content-length: %d\r\nx-request-id: %b\r\n"
        for each, body in zip(requests, bodies, strict=True):
            identifier = request_id(each.headers.get(b"x-request-id"))
            if is_logged:
                service.log.write(identifier.decode(), PREDICT, status, now - each.started, served.name)
            each.reply(status, lines % (len(body), identifier), body)
