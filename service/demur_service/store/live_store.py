"""A store as a server uses it."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

from prometheus_client.core import Metric
from sqlalchemy import Connection

from demur_model.errors import FeedbackError, StoreError
from demur_model.runtime import Model
from demur_service.logs import logger
from demur_service.observe.shared_counters import WorkerSlot
from demur_service.refusals import Invalid, Overloaded
from demur_service.settings import Settings
from demur_service.store.database import Database, StoreUnavailable
from demur_service.store.declining import Decliner
from demur_service.store.metrics import StoreCounts, store_metrics
from demur_service.store.recorder import Recorder
from demur_service.store.threads import DaemonThreads
from demur_service.store.upkeep import Upkeep
from demur_service.store.versions import VersionKey

_THREADS = 4
_MOST_CALLS = 128
_METRICS_SECONDS = 0.25
_CHECK_SECONDS = 5
_SHARE_BEFORE_COMMIT = 0.8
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
        self._counts = StoreCounts(slot)
        self.recorder = Recorder(self.database, settings, self._counts.count)
        self._threads = DaemonThreads(_THREADS, "demur-store")
        self._calls = 0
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
                return await asyncio.wrap_future(self._threads.submit(job))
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

    def collect(self) -> Iterator[Metric]:
        yield from self._counts.collect()
        yield from store_metrics(self.upkeep, self.is_up)

    def _check_now(self, key: VersionKey) -> None:
        with suppress(StoreError, TimeoutError):
            self._threads.submit(lambda: self.upkeep.check({key})).result(_CHECK_SECONDS)

    def close(self) -> None:
        self.upkeep.stop()
        self.recorder.stop()
        self._threads.stop()
        self.database.close()
