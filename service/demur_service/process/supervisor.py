"""Several workers on one socket, each replaced if it dies."""

import multiprocessing
import signal
import socket
import tempfile
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

from demur_model.errors import DemurError
from demur_service.logs import configure_logs, logger
from demur_service.observe.shared_counters import WorkerSlot
from demur_service.settings import Settings

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 2


class _Child:
    def __init__(self, settings: Settings, listener: socket.socket, slot: WorkerSlot) -> None:
        context = multiprocessing.get_context("spawn")  # CUDA doesn't survive a fork
        self.slot = slot
        self._reports, report = context.Pipe(duplex=False)
        self.process = context.Process(target=_work, args=(settings, listener, slot, report))
        self.process.start()
        report.close()

    def wait_until_ready(self, stop: threading.Event) -> None:
        """Raises what kept the worker from starting."""
        while not stop.is_set():
            if self._reports.poll(_POLL_SECONDS):
                try:
                    error = self._reports.recv()
                except EOFError:
                    error = DemurError("A worker died as it started.")
                if error and not stop.is_set():
                    raise error
                return


def supervise(settings: Settings, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # The interrupted thread may be holding the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    with tempfile.TemporaryDirectory(prefix="demur-") as folder:
        workers = [
            _Child(settings, listener, WorkerSlot(Path(folder), slot)) for slot in range(settings.workers)
        ]
        try:
            for worker in workers:
                worker.wait_until_ready(stop)
            on_ready()
            while not stop.wait(_POLL_SECONDS):
                for index, worker in enumerate(workers):
                    if not worker.process.is_alive():
                        has_company = any(other.process.is_alive() for other in workers)
                        workers[index] = _replace(worker, settings, listener, stop, has_company)
        finally:
            listener.close()
            for worker in workers:
                worker.process.terminate()
            for worker in workers:
                worker.process.join()


def _replace(
    dead: _Child, settings: Settings, listener: socket.socket, stop: threading.Event, has_company: bool
) -> _Child:
    if stop.wait(_POLL_SECONDS):  # Ctrl+C reaches the workers too
        return dead
    logger.error("Worker %d ended with status %d; starting another.", dead.process.pid, dead.process.exitcode)
    worker = _Child(settings, listener, dead.slot)
    try:
        worker.wait_until_ready(stop)
    except DemurError as error:
        if not has_company:  # nothing serves, so whatever keeps the service running must learn of it
            raise
        logger.error("The new worker can't start: %s", error)
        stop.wait(_RETRY_SECONDS)
    return worker


def _work(settings: Settings, listener: socket.socket, slot: WorkerSlot, report: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    configure_logs(settings)
    from demur_service.process.worker import run_worker

    try:
        run_worker(settings, listener, slot, lambda: report.send(None))
    except DemurError as error:
        report.send(error)
