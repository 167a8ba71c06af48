"""One process that serves: uvicorn, and how it starts and stops."""

import asyncio
import gc
import multiprocessing
import signal
import socket
import time
from collections.abc import Callable
from types import FrameType
from typing import cast

import uvicorn

from demur_model.errors import SettingsError
from demur_service.http.app import own_app
from demur_service.http.service import Service
from demur_service.logs import logger
from demur_service.observe.shared_counters import WorkerSlot
from demur_service.process.connection import Connection
from demur_service.settings import Settings

# Longer than the minute for which proxies keep a connection, so that they are the ones to close it.
_KEEP_ALIVE_SECONDS = 75
_ARRIVAL_SECONDS = 0.1


def run_worker(
    settings: Settings, listener: socket.socket, slot: WorkerSlot | None, on_ready: Callable[[], None]
) -> None:
    service = Service(settings, slot)
    try:
        listener.listen()
    except OSError as error:  # another server bound the port at the same time
        raise SettingsError(f"Can't listen on port {settings.port}: {error.strerror}.") from None
    config = uvicorn.Config(
        own_app(service),
        interface="asgi3",
        http=Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=int(settings.deadline_seconds) + 5,
    )
    (server := _Server(config, service, on_ready)).run([listener])
    if server.has_lost_device:
        raise SystemExit(1)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service, on_ready: Callable[[], None]) -> None:
        super().__init__(config)
        self._service, self._on_ready = service, on_ready
        self._is_interrupted = self.has_lost_device = False
        self._next_idle_check = 0.0

    async def main_loop(self) -> None:
        # The collector would otherwise walk every imported module, again and again.
        gc.freeze()
        gc.set_threshold(20_000)
        self._service.start()
        self._on_ready()
        await super().main_loop()

    async def on_tick(self, counter: int) -> bool:
        if (now := time.monotonic()) > self._next_idle_check:
            self._next_idle_check = now + _KEEP_ALIVE_SECONDS
            for connection in list(self.server_state.connections):
                cast(Connection, connection).close_if_idle()
        if (seconds := self._service.engine.device.seconds_lost) > self._service.settings.broken_seconds:
            logger.critical("The device has failed for %.0f s. Exiting, to be started afresh.", seconds)
            self.has_lost_device = self._service.is_stopping = self.should_exit = True
        supervisor = multiprocessing.parent_process()
        is_orphan = supervisor is not None and not supervisor.is_alive()
        return await super().on_tick(counter) or is_orphan

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # A person at a terminal has no load balancer to wait for, and with a second Ctrl+C waits for nothing.
        if sig == signal.SIGINT:
            self.force_exit, self._is_interrupted = self._is_interrupted, True
        self._service.is_stopping = self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # While the load balancer learns that we are unready, each answer closes its connection.
        drained = time.monotonic() + self._service.settings.drain_seconds
        while time.monotonic() < drained and not self._is_interrupted:
            await asyncio.sleep(_ARRIVAL_SECONDS)
        for server in self.servers:
            server.close()
        # uvicorn closes a connection that it has accepted but whose request it hasn't read yet.
        await asyncio.sleep(_ARRIVAL_SECONDS)
        await super().shutdown(sockets)
        self._service.stop()
