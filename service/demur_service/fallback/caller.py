"""Asking the fallback about one row, within its limits. Whatever it does, the result is an `Answer`."""

import asyncio
import math
from collections.abc import Callable
from time import monotonic

import httpx
from msgspec.json import encode

from demur_service.client.call import retry_after
from demur_service.fallback.config import Config
from demur_service.fallback.kinds import KINDS
from demur_service.fallback.kinds.kind import Labelling, Question
from demur_service.fallback.limits import CallLimits, OverLimit
from demur_service.logs import log_defect

TIMED_OUT = Labelling(error="timeout", cause="no answer came in time")
PASSING = ("timeout", "unavailable", "over_limit")
"""The errors that say nothing of the row."""

_ATTEMPTS = 3
_LONGEST_REPLY = 2**20
_LONGEST_PAUSE = 3600
_BAD_REQUEST = (400, 422, 501)
_ADVICE = {401: "; check the key", 403: "; check the key", 404: "; check url and model"}
# Under the five seconds after which many servers close an idle connection, perhaps just as it is used.
_POOL = httpx.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=2)


class Caller:
    """`on_call` is told of each call that is sent, and of its seconds."""

    def __init__(
        self, config: Config, limits: CallLimits, on_call: Callable[[Labelling, float], None]
    ) -> None:
        self.config, self._limits, self._on_call = config, limits, on_call
        self._kind = kind = KINDS[config.kind](config)
        root = httpx.URL(config.url)
        self._url = root.copy_with(path=root.path.rstrip("/").removesuffix(kind.path) + kind.path)
        self._headers, self._certificates = config.headers, httpx.create_ssl_context()
        self._lacked: set[str] = set()
        """The optional fields that this server refuses."""
        self._took_last_row = False
        self._usual_seconds = 0.0
        self._loop: asyncio.AbstractEventLoop | None = None

    async def ask(self, question: Question, until: float = math.inf) -> Labelling:
        """Without `until`, a monotonic time, it waits for the cap too, and only the calls are timed."""
        try:
            async with _limited_to(until):
                return await self._attempts(question, until)
        except TimeoutError:
            return TIMED_OUT
        except OverLimit as limit:
            return Labelling(error="over_limit", cause=str(limit))
        except Exception as error:  # the model's own answer must still leave
            log_defect(error, "-")
            return Labelling(error="unavailable", cause="Demur failed on a row")

    async def close(self) -> None:
        if self._loop:
            await self._http.aclose()

    async def _attempts(self, question: Question, until: float) -> Labelling:
        """Only a call that was turned away is sent again, since any other may have been paid for."""
        whole, left_out = self._kind.body(question), set(self._lacked)
        for _ in range(_ATTEMPTS):
            # Under overload, each row would otherwise start its call at the last moment, and pay for nothing.
            spare = min(2 * self._usual_seconds, 0.9 * self.config.timeout_seconds)
            async with _limited_to(until - spare):
                lease = await self._limits.take(self.config.timeout_seconds, until - spare)
            started, answer = monotonic(), TIMED_OUT
            try:
                async with _limited_to(lease[1]):
                    body = {name: part for name, part in whole.items() if name not in left_out}
                    response, reply = await self._post(encode(body))
                answer = self._read(response.status_code, reply, question)
            except httpx.HTTPError as error:  # its message may quote the URL
                answer = Labelling(error="unavailable", cause=f"it can't be reached ({type(error).__name__})")
                return answer
            finally:
                self._limits.give_back(lease)
                self._on_call(answer, monotonic() - started)

            if response.status_code == 200:
                seconds = monotonic() - started
                self._usual_seconds = 0.9 * (self._usual_seconds or seconds) + 0.1 * seconds
                self._lacked, self._took_last_row = self._lacked | left_out, True
                break
            pause = retry_after(response)
            if response.status_code == 429 or (response.status_code == 503 and pause):
                self._limits.pause(min(pause or 1, _LONGEST_PAUSE))
            elif refused := self._refused_fields(response.status_code, reply, left_out):
                left_out |= refused
            else:
                self._took_last_row &= response.status_code not in _BAD_REQUEST
                break
        return answer

    async def _post(self, body: bytes) -> tuple[httpx.Response, bytes]:
        if self._loop is not (loop := asyncio.get_running_loop()):  # connections belong to one loop
            self._loop = loop
            self._http = httpx.AsyncClient(verify=self._certificates, timeout=None, limits=_POOL)
        reply = bytearray()
        async with self._http.stream("POST", self._url, content=body, headers=self._headers) as response:
            async for chunk in response.aiter_raw():
                reply += chunk
                if len(reply) > _LONGEST_REPLY:
                    return response, b""
        return response, bytes(reply)

    def _read(self, status: int, reply: bytes, question: Question) -> Labelling:
        if status != 200:
            cause = f"it gave status {status}{_ADVICE.get(status, '')}"
            return Labelling(error="over_limit" if status == 429 else "unavailable", cause=cause)
        try:
            answer = self._kind.read(reply, question)
        except (ValueError, RecursionError):
            return Labelling(error="invalid", cause=f"a reply wasn't of the kind {self.config.kind!r}")
        if answer.error or answer.label in question.classes:
            return answer
        return Labelling(None, "invalid", "a reply was no class", answer.tokens)

    def _refused_fields(self, status: int, reply: bytes, left_out: set[str]) -> set[str]:
        """Those that the refusal names. Else the next in turn, unless the row itself is likely at fault."""
        sent = {name: words for name, words in self._kind.optional_fields.items() if name not in left_out}
        named = {name for name, words in sent.items() if any(word in reply for word in words)}
        return named or set(list(sent)[:1] if status in _BAD_REQUEST and not self._took_last_row else ())


def _limited_to(until: float) -> asyncio.Timeout:
    return asyncio.timeout(None if until == math.inf else until - monotonic())
