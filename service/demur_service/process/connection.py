"""One HTTP/1.1 connection. zttp parses it; its requests go to the ASGI application or into a bundle."""

import asyncio
import re
import socket
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from email.utils import formatdate
from http import HTTPStatus
from typing import Any, cast
from urllib.parse import unquote

import zttp
from msgspec.json import encode
from starlette.types import ASGIApp, Message

from demur_service.http.bundles import Bundler
from demur_service.logs import log_defect

_BUFFER_BYTES = 2**16
"""Reading pauses when more than this waits to be taken."""
_ABSOLUTE = re.compile(rb"https?://([^/@]+)(/.*)?", re.IGNORECASE)
_STATUS_LINES = {each.value: b"HTTP/1.1 %d %b\r\n" % (each, each.phrase.encode()) for each in HTTPStatus}
_LONG_HEAD = "the request's headers are past a limit: 100 lines, 16 KiB a line, or 64 KiB in all"


@dataclass
class Shared:
    """What a worker's connections have in common."""

    bundler: Bundler
    admit: Callable[["Connection"], ASGIApp]
    """Gives a new connection its application."""
    open: set["Connection"] = field(default_factory=set)
    tasks: set[asyncio.Task[None]] = field(default_factory=set)
    date: bytes = b""
    is_stopping: bool = False

    def set_date(self) -> None:
        self.date = b"date: %b\r\n" % formatdate(usegmt=True).encode()


class Connection(asyncio.Protocol):
    """It reads one request at a time. No timer runs for a request: `look` is called often instead."""

    def __init__(self, shared: Shared) -> None:
        self.shared, self._parser = shared, zttp.Connection(zttp.SERVER)
        self.request: ParsedRequest | None = None
        self.is_surplus = False
        """There is no room for it, so its first answer closes it."""
        self.waiting_since = time.monotonic()
        """Since when it has been the client's turn to send a request, or to take an answer."""
        self.unread_bytes, self.last_read = 0, 0.0
        self.writable = asyncio.Event()
        self._unparsed, self._has_begun = b"", False
        self._turns = self._turns_seen = self._buffered = self._sent_ahead = 0
        self._is_half_closed = self._is_paused = False

    @property
    def is_idle(self) -> bool:
        return self.request is None or self.request.is_answered

    @property
    def awaits_client(self) -> bool:
        return self.request is None or not self.request.is_whole or bool(self.unread_bytes)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.writable.set()
        self.shared.open.add(self)
        self.app = self.shared.admit(self)

    def connection_lost(self, error: Exception | None) -> None:
        self.shared.open.discard(self)
        self.writable.set()
        self._abandon()

    def pause_writing(self) -> None:
        self.writable.clear()

    def resume_writing(self) -> None:
        self.writable.set()
        self.carry_on()

    def data_received(self, data: bytes) -> None:
        self._unparsed += data
        self.carry_on()

    def eof_received(self) -> bool:
        """A client that has gone looks like one that has only finished sending, until it is sent a byte."""
        self._is_half_closed = True
        if (request := self.request) and request.is_whole and not (request.has_started or self._sent_ahead):
            self._sent_ahead = 1
            self.transport.write(b"H")  # of "HTTP/1.1"
        self.carry_on()
        return True

    def carry_on(self) -> None:
        """Parse what may be parsed, and read no more than can be held."""
        if self.transport.is_closing():
            return
        try:
            self._parse()
        except (zttp.RemoteProtocolError, ValueError) as error:  # int refuses a length of 5,000 digits
            self._refuse(is_long=self.request is None and "size limit" in str(error))
            return
        request = self.request
        if self._is_half_closed:
            if not self._unparsed and not (request and request.is_whole):
                self.transport.close()
        elif self._is_paused != (len(self._unparsed) + (request.held if request else 0) > _BUFFER_BYTES):
            self._is_paused = not self._is_paused
            (self.transport.pause_reading if self._is_paused else self.transport.resume_reading)()

    def write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data[self._sent_ahead :])
            self._sent_ahead = 0

    def head(self, status: int, lines: bytes) -> bytes:
        start = _STATUS_LINES.get(status) or b"HTTP/1.1 %d \r\n" % status
        return b"%b%b%b\r\n" % (start, self.shared.date, lines)

    def finish(self, request: "ParsedRequest") -> None:
        """Called when its answer is out, and again when the rest of its body has been passed over."""
        self._turns += 1
        if request.is_last:
            self.transport.close()
        elif request.is_whole:
            self.request = None
            self._parser.start_next_cycle()

    def look(self, now: float) -> None:
        """Bring the times and `unread_bytes` up to date, and notice a half-closed client that has gone."""
        buffered = self.transport.get_write_buffer_size()
        if buffered != self._buffered:
            self.last_read = now
        if bool(buffered) != bool(self._buffered) or (self._turns != self._turns_seen and not buffered):
            self.waiting_since = now
        # An answer's memory is freed only when all of it is sent.
        self.unread_bytes = buffered and max(buffered, self.unread_bytes)
        self._buffered, self._turns_seen = buffered, self._turns
        if self.request and self.request.awaits_bundle:  # the application holds it to the deadline
            self.request.hand_on()
        if self._is_half_closed and not self.transport.is_closing():
            own = self.transport.get_extra_info("socket")
            if own.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                self.transport.abort()

    def _parse(self) -> None:
        """The parser gets nothing past a request's end, since it refuses an empty line before the next."""
        data, start, parser = self._unparsed, 0, self._parser
        event: zttp.Event
        while start < len(data):
            if (request := self.request) is None:
                if not self.writable.is_set():
                    break
                if not self._has_begun and data[start] in b"\r\n":
                    data, start = data[start:].lstrip(b"\r\n"), 0
                    continue
                self._has_begun, stop = True, _after_empty_line(data, start)
            elif request.is_whole:
                break
            else:
                stop = start + request.remaining if request.remaining else _after_empty_line(data, start)
            event, start = parser.receive_event(data[start:stop]), stop
            while event is not zttp.NEED_DATA:
                if request is None:
                    self.request = request = ParsedRequest(
                        self, cast(zttp.Request, event), parser.should_close()
                    )
                    self._has_begun = False
                    self._turns += 1
                elif type(event) is zttp.Data:
                    request.add(event.data)
                else:
                    request.end()
                event = parser.next_event()
        self._unparsed = data[start:]

    def _refuse(self, *, is_long: bool) -> None:
        if not (self.request and self.request.has_started):
            body = encode({"detail": _LONG_HEAD if is_long else "the request isn't valid HTTP/1.1"})
            lines = b"content-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n"
            self.write(self.head(431 if is_long else 400, lines % len(body)) + body)
        self.transport.close()

    def _abandon(self) -> None:
        if request := self.request:
            self.request, request.is_abandoned = None, True
            request.wake()


class ParsedRequest:
    """A request and its answer. To the application it is ASGI's `receive` and `send`."""

    held = 0
    """The bytes of its body that wait to be taken."""
    is_whole = has_started = is_answered = is_abandoned = awaits_bundle = _is_taken = False
    _head = b""
    _news: asyncio.Event | None = None

    def __init__(self, connection: Connection, event: zttp.Request, is_last: bool) -> None:
        self.started, self._connection, self._event = time.perf_counter(), connection, event
        self._fields = cast(zttp.HeaderBlock, event.headers).to_list(lowercase_names=True)
        self.headers = headers = dict(self._fields)
        self.path, self.chunks = event.path, list[bytes]()
        if not (self.path.startswith(b"/") and event.target.isascii()):
            self._read_absolute_target()
        self.remaining = int(headers.get(b"content-length", 0))
        self._is_old = event.http_version == b"1.0"
        self._expects = event.expect_continue and not self._is_old
        # HTTP/1.0 has no chunks, so where such a body ends is in doubt.
        self.is_last = is_last or connection.is_surplus or (self._is_old and b"transfer-encoding" in headers)
        may_wait = event.method == b"POST" and not (self._expects or connection.is_surplus)
        if may_wait and connection.shared.bundler.may_take(self.path, self.remaining):
            self.awaits_bundle = True
        else:
            self.is_whole = event.end_stream
            self.hand_on()

    def add(self, data: bytes) -> None:
        self.remaining = self.remaining and self.remaining - len(data)
        if not self.is_answered:
            self.chunks.append(data)
            self.held += len(data)
            if self._news:
                self._news.set()

    def end(self) -> None:
        self.is_whole = True
        if self.awaits_bundle:
            self.awaits_bundle = False
            self._connection.shared.bundler.add(self)
        elif self.is_answered:
            self._connection.finish(self)
        else:
            self.wake()

    def wake(self) -> None:
        if self._news:
            self._news.set()

    def reply(self, status: int, lines: bytes, body: bytes) -> None:
        """Send the whole answer. `lines` are its headers, with its length."""
        self._connection.write(self._start(status, lines) + body)
        self._finish()

    def hand_on(self) -> None:
        """To the application."""
        self.awaits_bundle, self._news = False, asyncio.Event()
        tasks = self._connection.shared.tasks
        tasks.add(task := asyncio.create_task(self._run(self._scope())))
        task.add_done_callback(tasks.discard)

    async def _run(self, scope: dict[str, Any]) -> None:
        try:
            await self._connection.app(scope, self._receive, self._send)
        except Exception as error:  # Starlette has answered with 500, if it could
            log_defect(error, "-")
        finally:
            if not self.is_answered:
                self._connection.transport.close()

    async def _receive(self) -> Message:
        assert self._news
        if self._expects and not (self.has_started or self.is_whole):
            self._connection.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self._expects = False
        while not (self.is_abandoned or self.is_answered):
            if self.chunks or (self.is_whole and not self._is_taken):
                message = {
                    "type": "http.request",
                    "body": b"".join(self.chunks),
                    "more_body": not self.is_whole,
                }
                self.chunks, self.held, self._is_taken = [], 0, self.is_whole
                self._connection.carry_on()
                return message
            self._news.clear()
            await self._news.wait()
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            status, fields = message["status"], message.get("headers", ())
            has_end = status in (204, 304) or any(name == b"content-length" for name, _ in fields)
            # A client that still waits to be asked for its body may send it or not.
            is_in_doubt = self._expects and not self.is_whole
            self.is_last |= is_in_doubt or not has_end or (b"connection", b"close") in fields
            self._head = self._start(status, _lines(each for each in fields if each[0] != b"connection"))
            return
        body = b"" if self._event.method == b"HEAD" else message.get("body", b"")
        self._connection.write(self._head + body)
        self._head = b""
        if message.get("more_body"):
            await self._connection.writable.wait()
        else:
            self._finish()

    def _start(self, status: int, lines: bytes) -> bytes:
        self.has_started = True
        if self.is_last or self._connection.shared.is_stopping:
            self.is_last, lines = True, lines + b"connection: close\r\n"
        elif self._is_old:
            lines += b"connection: keep-alive\r\n"
        return self._connection.head(status, lines)

    def _finish(self) -> None:
        self.is_answered, self.held = True, 0
        self.wake()
        if not self.is_abandoned:
            self._connection.finish(self)
            self._connection.carry_on()

    def _read_absolute_target(self) -> None:
        """Its host outranks the header's, by RFC 9112, section 3.2.2."""
        found = _ABSOLUTE.fullmatch(self.path)
        if not self._event.target.isascii() or not (found or self.path == b"*"):
            raise zttp.RemoteProtocolError("invalid target")
        if found:
            self.path = found[2] or b"/"
            self._fields = [(b"host", found[1]), *(each for each in self._fields if each[0] != b"host")]

    def _scope(self) -> dict[str, Any]:
        event, about = self._event, self._connection.transport.get_extra_info
        return {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.3"},
            "http_version": event.http_version.decode(),
            "server": (own := about("sockname")) and own[:2],
            "client": (peer := about("peername")) and peer[:2],
            "scheme": "http",
            "method": event.method.decode(),
            "root_path": "",
            "path": unquote(self.path.decode()),
            "raw_path": self.path,
            "query_string": event.query,
            "headers": self._fields,
        }


def _lines(fields: Iterable[tuple[bytes, bytes]]) -> bytes:
    lines = [b"%b: %b" % (name, value) for name, value in fields]
    if any(b"\r" in line or b"\n" in line for line in lines):
        raise ValueError("a header holds a line break")
    return b"\r\n".join([*lines, b""])


def _after_empty_line(data: bytes, start: int) -> int:
    """Where a head or a chunked body may end. Its last line break may have begun in an earlier read."""
    if start < 3 and (found := data.find(b"\n", start, 3)) >= 0:
        return found + 1
    found = data.find(b"\r\n\r\n", max(0, start - 2))
    return found + 4 if found >= 0 else len(data)
