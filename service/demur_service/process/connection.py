"""uvicorn's stock HTTP connection, on a transport that makes fewer system calls."""

import asyncio
from typing import Any, ClassVar, cast

from uvicorn.protocols.http.zttp_impl import ZttpProtocol


class _Wire:
    """A transport that sends at the end of the event loop's turn.

    A response's head and body then take one system call, and a batch's responses go out back to back.
    """

    _unsent: ClassVar[list["_Wire"]] = []

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._loop = transport, asyncio.get_running_loop()
        self._pieces: list[bytes] = []
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if not self._pieces:
            if not self._unsent:
                self._loop.call_soon(self._flush_all)
            self._unsent.append(self)
        self._pieces.append(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def _flush(self) -> None:
        if self._pieces and not self.is_closing():
            self._transport.write(b"".join(self._pieces))
        self._pieces.clear()

    @classmethod
    def _flush_all(cls) -> None:
        wires, cls._unsent = cls._unsent, []
        for wire in wires:
            wire._flush()


class Connection(ZttpProtocol):
    _last_seen: Any = NotImplemented

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _Wire(transport)))

    def close_if_idle(self) -> None:
        """Close it if it has had no request since the call before. uvicorn waits for a first one for ever."""
        cycle: Any = self.cycle
        if cycle is self._last_seen and (cycle is None or cycle.response_complete):
            self.transport.close()
        self._last_seen = cycle
