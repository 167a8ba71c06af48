"""A worker's open connections: how many there may be, and how long a client may keep one waiting."""

import asyncio
import sys
import time
from contextlib import suppress
from typing import cast

from uvicorn.server import ServerState

from demur_service.http.app import only_health_checks
from demur_service.http.service import Service
from demur_service.logs import logger
from demur_service.process.connection import Connection

# Longer than the minute for which proxies keep a connection, so that they are the ones to close it.
IDLE_SECONDS = 75.0
_LOOK_SECONDS = 0.1
_STALLED_SECONDS = 2
_NEWCOMERS = 32
"""The connections that have waited least are never closed for room: their requests may be on the way."""
_OTHER_DESCRIPTORS = 128
"""For the newcomers, the model and key files, the store, and the runtime."""


class Connections:
    def __init__(self, service: Service) -> None:
        self._service, self._settings = service, service.settings
        self._most = _within_descriptors(service.settings.max_connections)
        self._open: set[Connection] = set()

    def watch(self, state: ServerState) -> None:
        """Called in the event loop, before the first connection."""
        self._open = cast(set[Connection], state.connections)
        self._look()

    def admit(self, newcomer: Connection) -> None:
        """Make room by closing those that have kept us waiting longest, so that health checks get in."""
        if (excess := len(self._open) - self._most) <= 0:
            return
        waiting = [each for each in self._open if each.awaits_client]
        waiting.sort(key=lambda each: each.waiting_since)
        # More than are needed, or each newcomer would pay for this search.
        closed = waiting[:-_NEWCOMERS][: excess + self._most // 32]
        for connection in closed:
            self._drop(connection)
        if len(closed) < excess:
            newcomer.app = only_health_checks(newcomer.app, self._service)

    def _look(self) -> None:
        asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._look)
        now, admission = time.monotonic(), self._service.engine.admission
        is_pressed = self._service.is_stopping or admission.is_full_of_unread
        for connection in list(self._open):
            connection.look(now)
            waited = now - connection.waiting_since
            if connection.unread_bytes:
                is_stalled = now - connection.last_read > _STALLED_SECONDS
                if waited > self._settings.deadline_seconds or (is_pressed and is_stalled):
                    self._drop(connection)
            elif waited > IDLE_SECONDS and connection.is_idle:  # uvicorn waits for a first request for ever
                self._drop(connection)
        admission.unread_bytes = sum(connection.unread_bytes for connection in self._open)

    def _drop(self, connection: Connection) -> None:
        """`close` would wait until the client had read everything."""
        self._open.discard(connection)
        connection.transport.abort()


def _within_descriptors(wanted: int) -> int:
    """Raise the process's limit on open files as far as is needed and allowed."""
    if sys.platform == "win32":
        return wanted
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = wanted + _OTHER_DESCRIPTORS
    if soft != resource.RLIM_INFINITY and soft < needed:
        with suppress(ValueError, OSError):
            raised = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
            soft = raised
        if soft < needed:
            wanted = max(soft - _OTHER_DESCRIPTORS, soft // 4)
            logger.warning("The limit of %d open files leaves room for only %d connections.", soft, wanted)
    return wanted
