"""One process that serves: uvicorn, and how it starts and stops."""

import asyncio
import gc
import multiprocessing
import signal
import socket
import time
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any, cast

import uvicorn

from demur_model.errors import SettingsError
from demur_service.http.app import own_app
from demur_service.http.service import Service
from demur_service.logs import logger
from demur_service.observe.shared_counters import WorkerSlot
from demur_service.process.connection import Connection
from demur_service.process.connections import IDLE_SECONDS, Connections
from demur_service.settings import Settings

_ARRIVAL_SECONDS = 0.1


def run_worker(
    settings: Settings, listener: socket.socket, slot: WorkerSlot | None, on_ready: Callable[[], None]
) -> None:
    service = Service(settings, slot)
    try:
        listener.listen()
    except OSError as error:  # another server bound the port at the same time
        raise SettingsError(f"Can't listen on port {settings.port}: {error.strerror}.") from None
    connections = Connections(service)
    config = uvicorn.Config(
        own_app(service),
        interface="asgi3",
        http=cast(Any, partial(Connection, among=connections)),
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=int(IDLE_SECONDS),
        timeout_graceful_shutdown=int(settings.deadline_seconds) + 5,
    )
    (server := _Server(config, service, connections, on_ready)).run([listener])
    if server.has_lost_device:
        raise SystemExit(1)


class _Server(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, service: Service, connections: Connections, on_ready: Callable[[], None]
    ) -> None:
        super().__init__(config)
        self._service, self._connections, self._on_ready = service, connections, on_ready
        self._is_interrupted = self.has_lost_device = False

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self._connections.watch(self.server_state)
        await self.on_tick(0)  # it sets the date, which the first answers would otherwise lack
        await super().startup(sockets)

    async def main_loop(self) -> None:
        # The collector would otherwise walk every imported module, again and again.
        gc.freeze()
        gc.set_threshold(20_000)
        self._service.start()
        self._on_ready()
        await super().main_loop()

    async def on_tick(self, counter: int) -> bool:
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
