"""One process that serves: how it starts and stops, and how many connections it keeps for how long."""

import asyncio
import gc
import multiprocessing
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from starlette.types import ASGIApp

from demur_model.errors import SettingsError
from demur_service.http.app import only_health_checks, standalone_app
from demur_service.http.bundles import Bundler
from demur_service.http.service import Service
from demur_service.logs import logger
from demur_service.observe.shared_counters import WorkerSlot
from demur_service.process.connection import Connection, Shared
from demur_service.settings import Settings

if sys.platform == "win32":
    from asyncio import run
else:
    from uvloop import run

# Longer than the minute for which proxies keep a connection, so that they are the ones to close it.
IDLE_SECONDS = 75.0
_LOOK_SECONDS = 0.1
_STALLED_SECONDS = 2
_BACKLOG = 2048
_NEWCOMERS = 32
"""The connections that have waited least are never closed for room: their requests may be on the way."""
_OTHER_DESCRIPTORS = 128
"""For the newcomers, the model and key files, the store, and the runtime."""


def run_worker(
    settings: Settings, listener: socket.socket, slot: WorkerSlot | None, on_ready: Callable[[], None]
) -> None:
    service = Service(settings, slot)
    try:
        listener.listen()
    except OSError as error:  # another server bound the port at the same time
        raise SettingsError(f"Can't listen on port {settings.port}: {error.strerror}.") from None
    run((worker := _Worker(service)).serve(listener, on_ready))
    if worker.has_lost_device:
        raise SystemExit(1)


class _Worker:
    def __init__(self, service: Service) -> None:
        self._service, self._settings, self._app = service, service.settings, standalone_app(service)
        self._most = _within_descriptors(service.settings.max_connections)
        self._interrupts, self.has_lost_device = 0, False

    async def serve(self, listener: socket.socket, on_ready: Callable[[], None]) -> None:
        settings = self._settings
        shared = self._shared = Shared(Bundler(self._service), self._admit)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_signal)
        shared.set_date()
        accept = partial(Connection, shared)
        server = await asyncio.get_running_loop().create_server(accept, sock=listener, backlog=_BACKLOG)
        # The collector would otherwise walk every imported module, again and again.
        gc.freeze()
        gc.set_threshold(20_000)
        self._service.start()
        on_ready()
        while not self._must_stop():
            await self._look()

        # While the load balancer learns that we are unready, each answer closes its connection.
        # A person at a terminal has no load balancer to wait for, and with a second Ctrl+C waits for nothing.
        self._service.is_stopping = shared.is_stopping = True
        drained = time.monotonic() + settings.drain_seconds
        while time.monotonic() < drained and not self._interrupts:
            await self._look()
        server.close()
        await self._look()  # a connection that was just accepted sends its request
        ends = time.monotonic() + settings.deadline_seconds + 5
        while (shared.open or shared.tasks) and time.monotonic() < ends and self._interrupts < 2:
            for connection in [each for each in shared.open if each.is_idle]:
                connection.transport.close()
            await self._look(_LOOK_SECONDS / 10)
        self._service.stop()

    def _on_signal(self, number: int, _: object) -> None:
        self._interrupts += number == signal.SIGINT
        self._service.is_stopping = self._shared.is_stopping = True

    def _must_stop(self) -> bool:
        if (seconds := self._service.engine.device.seconds_lost) > self._settings.broken_seconds:
            logger.critical("The device has failed for %.0f s. Exiting, to be started afresh.", seconds)
            self.has_lost_device = True
        supervisor = multiprocessing.parent_process()
        is_orphan = supervisor is not None and not supervisor.is_alive()
        return self._service.is_stopping or self.has_lost_device or is_orphan

    def _admit(self, newcomer: Connection) -> ASGIApp:
        """Make room by closing those that have kept us waiting longest, so that health checks get in."""
        if (excess := len(self._shared.open) - self._most) > 0:
            waiting = [each for each in self._shared.open if each.awaits_client]
            waiting.sort(key=lambda each: each.waiting_since)
            # More than are needed, or each newcomer would pay for this search.
            closed = waiting[:-_NEWCOMERS][: excess + self._most // 32]
            for connection in closed:
                self._drop(connection)
            newcomer.is_surplus = len(closed) < excess
        return only_health_checks(self._app, self._service) if newcomer.is_surplus else self._app

    async def _look(self, after: float = _LOOK_SECONDS) -> None:
        """Close the connections whose clients have kept us waiting too long."""
        await asyncio.sleep(after)
        self._shared.set_date()
        now, admission = time.monotonic(), self._service.engine.admission
        is_pressed = self._service.is_stopping or admission.is_full_of_unread
        for connection in list(self._shared.open):
            connection.look(now)
            waited = now - connection.waiting_since
            if connection.unread_bytes:
                is_stalled = now - connection.last_read > _STALLED_SECONDS
                if waited > self._settings.deadline_seconds or (is_pressed and is_stalled):
                    self._drop(connection)
            elif waited > IDLE_SECONDS and connection.is_idle:
                self._drop(connection)
        admission.unread_bytes = sum(connection.unread_bytes for connection in self._shared.open)

    def _drop(self, connection: Connection) -> None:
        """`close` would wait until the client had read everything."""
        self._shared.open.discard(connection)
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
