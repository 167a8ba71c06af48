"""uvicorn's stock HTTP connection, with limits on what a client can make it hold, and fewer system calls."""

import asyncio
import socket
import sys
import time
from typing import TYPE_CHECKING, Any, ClassVar, cast

from msgspec.json import encode
from uvicorn.protocols.http.zttp_impl import ZttpProtocol

if TYPE_CHECKING:
    from demur_service.process.connections import Connections

_LONG_HEAD = "the request's headers are past a limit: 100 lines, 16 KiB a line, or 64 KiB in all"


class _Wire:
    """A transport that sends at the end of the event loop's turn.

    A response's head and body then take one system call, and a batch's responses go out back to back.
    """

    _unsent: ClassVar[list["_Wire"]] = []

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._loop = transport, asyncio.get_running_loop()
        self._pieces: list[bytes] = []
        self._sent_ahead = 0
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if not self._pieces:
            if not self._unsent:
                self._loop.call_soon(self._flush_all)
            self._unsent.append(self)
        self._pieces.append(data)

    def send_ahead(self, start: bytes) -> None:
        """Send now what the next write will begin with."""
        self._flush()
        self._transport.write(start)
        self._sent_ahead = len(start)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def _flush(self) -> None:
        if self._pieces and not self.is_closing():
            self._transport.write(b"".join(self._pieces)[self._sent_ahead :])
            self._sent_ahead = 0
        self._pieces.clear()

    @classmethod
    def _flush_all(cls) -> None:
        wires, cls._unsent = cls._unsent, []
        for wire in wires:
            wire._flush()


class Connection(ZttpProtocol):
    """Nothing here runs for each request. `Connections` calls `look` several times a second instead."""

    def __init__(self, *, among: "Connections", **arguments: Any) -> None:
        super().__init__(**arguments)
        self._among = among
        self.waiting_since = time.monotonic()
        """Since when it has been the client's turn to send a request, or to take an answer."""
        self.unread_bytes, self.last_read = 0, 0.0
        self._last_state: tuple[object, bool] = (None, True)
        self._buffered = 0
        self._is_half_closed = False

    @property
    def is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    @property
    def awaits_client(self) -> bool:
        return self.is_idle or self.cycle.more_body or bool(self.unread_bytes)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._wire = _Wire(transport)
        super().connection_made(cast(asyncio.Transport, self._wire))
        self._among.admit(self)

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client that has gone looks like one that has only finished sending, until it is sent a byte."""
        if self.is_idle or self.cycle.more_body:
            self.transport.close()
        elif not (self._is_half_closed or self.cycle.response_started):
            self._wire.send_ahead(b"H")  # of "HTTP/1.1"
        self._is_half_closed = True
        return True

    def handle_remote_protocol_error(self) -> None:
        """uvicorn's own answer names no cause, has no date, and logs a line every time."""
        if self.cycle is not None and (
            self.cycle.response_started if self.cycle.more_body else not self.is_idle
        ):
            self.transport.close()  # an answer is out or due, and this one would be taken for it
            return
        is_long = self.is_idle and "size limit" in str(sys.exception())
        body = encode({"detail": _LONG_HEAD if is_long else "the request isn't valid HTTP/1.1"})
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        headers += [(b"connection", b"close"), *self.server_state.default_headers]
        status = b"431 Request Header Fields Too Large" if is_long else b"400 Bad Request"
        self.transport.write(b"\r\n".join([b"HTTP/1.1 " + status, *map(b": ".join, headers), b"", body]))
        self.transport.close()

    def look(self, now: float) -> None:
        """Bring the times and `unread_bytes` up to date, and close a half-closed connection that is done."""
        buffered, state = self.transport.get_write_buffer_size(), (self.cycle, self.is_idle)
        if buffered != self._buffered:
            self.last_read = now
        if bool(buffered) != bool(self._buffered) or (state != self._last_state and not buffered):
            self.waiting_since = now
        # An answer's memory is freed only when all of it is sent.
        self.unread_bytes = buffered and max(buffered, self.unread_bytes)
        self._buffered, self._last_state = buffered, state
        if self._is_half_closed and not self.transport.is_closing():
            if self.transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                self.transport.abort()
            elif self.is_idle or self.cycle.more_body:
                self.transport.close()
