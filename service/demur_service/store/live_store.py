"""A store as a server uses it."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from sqlalchemy import Connection

from demur_model.errors import FeedbackError, StoreError
from demur_model.runtime import Model
from demur_service.logs import logger
from demur_service.observe.shared_counters import Reading, SharedCounters, WorkerSlot, gauge
from demur_service.refusals import Invalid, Overloaded
from demur_service.settings import Settings
from demur_service.store.database import Database, StoreUnavailable
from demur_service.store.declining import Decliner
from demur_service.store.recorder import Recorder
from demur_service.store.upkeep import Upkeep
from demur_service.store.versions import VersionKey

_THREADS = 4
_MOST_CALLS = 128
_METRICS_SECONDS = 0.25
_CHECK_SECONDS = 5
_SHARE_BEFORE_COMMIT = 0.8
_STORED = ("demur_store_predictions", "Predictions, by whether they were stored.")
_Result = TypeVar("_Result")


class Store:
    """It starts without a database that is down, but not with one that can never work."""

    def __init__(
        self,
        location: str,
        settings: Settings,
        in_service: Callable[[], Iterable[Model]],
        slot: WorkerSlot | None,
    ) -> None:
        self.settings = settings
        self.database = Database(location, create=True)
        self.upkeep = Upkeep(self.database, settings.retain_days, in_service)
        with suppress(StoreUnavailable):  # the upkeep will say so
            self.upkeep.introduce()
            self.upkeep.count_queue()
            self.upkeep.check(set(self.upkeep.serving()))
            self.database.tidy()
        logger.info("Keeping predictions in %s.", self.database.name)
        own = self._counters = SharedCounters(slot)
        self._cells = [own.counter(*_STORED, stored=flag) for flag in ("false", "true")]
        own.open()
        self.recorder = Recorder(self.database, settings, self._count)
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._calls = 0
        # A process waits for a `ThreadPoolExecutor` when it ends, and so would for a database that hangs.
        for _ in range(_THREADS):
            threading.Thread(target=self._work, name="demur-store", daemon=True).start()
        self.decliner = Decliner(self.upkeep.live_check.findings, self._check_now)
        self.upkeep.start()

    @property
    def is_up(self) -> bool:
        return self.upkeep.is_answered and not self.recorder.is_down

    async def read(self, query: Callable[[Connection], _Result]) -> _Result:
        def job() -> _Result:
            with self.database.reading() as connection:
                return query(connection)

        return await self.call(job)

    async def change(self, transaction: Callable[[Connection], _Result]) -> _Result:
        """It is rolled back if the commit would come too near the deadline, so that 503 means no change."""
        latest = time.monotonic() + _SHARE_BEFORE_COMMIT * self.settings.deadline_seconds

        def job() -> _Result:
            with self.database.changing() as connection:
                result = transaction(connection)
                if time.monotonic() > latest:
                    raise TimeoutError
                return result

        return await self.call(job)

    async def call(self, job: Callable[[], _Result]) -> _Result:
        """Run it in a thread. Raises a `Refusal`, which leaves the database's own words to the log."""
        if self._calls >= _MOST_CALLS:
            raise Overloaded("too many requests wait for the store; try again shortly")
        self._calls += 1
        try:
            async with asyncio.timeout(self.settings.deadline_seconds):
                return await asyncio.wrap_future(self._submit(job))
        except FeedbackError as error:
            raise Invalid(str(error)) from None
        except (StoreError, TimeoutError) as error:
            logger.warning("%s", str(error) or "The store gave no answer in time.")
            raise Overloaded("the store can't be used just now; try again shortly") from None
        finally:
            self._calls -= 1

    async def freshen(self) -> None:
        """Count the queue for a scrape, if that is quick."""
        if self.is_up:
            with suppress(Overloaded, TimeoutError):
                await asyncio.wait_for(self.call(self.upkeep.count_queue), _METRICS_SECONDS)

    def readings(self) -> Iterator[Reading]:
        yield from self._counters.read()
        yield gauge("demur_store_up", "0 while the store can't be read or written.", self.is_up)
        yield from self.upkeep.readings()

    def close(self) -> None:
        self.upkeep.stop()
        self.recorder.stop()
        for _ in range(_THREADS):
            self._jobs.put(None)
        self.database.close()

    def _count(self, stored: bool, predictions: int) -> None:
        self._counters.cells[self._cells[stored]] += predictions

    def _check_now(self, key: VersionKey) -> None:
        with suppress(StoreError, TimeoutError):
            self._submit(lambda: self.upkeep.check({key})).result(_CHECK_SECONDS)

    def _submit(self, job: Callable[[], _Result]) -> Future[_Result]:
        self._jobs.put((future := Future[_Result](), job))
        return future

    def _work(self) -> None:
        for future, job in iter(self._jobs.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)
            del future, job  # they may hold a page of photos
