"""What a server does for its store in the background: retention, and the figures for `/metrics`."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import get_args

from demur_model.errors import StoreError
from demur_model.guarantees import Promise
from demur_model.runtime import Model
from demur_service.logs import log_defect, logger
from demur_service.observe.shared_counters import Reading, gauge
from demur_service.store import queue
from demur_service.store.database import Database
from demur_service.store.declining import WAY_BACK
from demur_service.store.erasure import expire
from demur_service.store.identifiers import DAY, SECOND, now
from demur_service.store.live_check import Check, LiveCheck, Status
from demur_service.store.versions import VersionKey, register, revisions

_ROUND_SECONDS = 1.0
_RETENTION_SECONDS = 60.0
_SILENT_SECONDS = 15.0


class Upkeep:
    """`in_service` gives the versions that answer now. A candidate is none, so it raises no alert."""

    def __init__(
        self, database: Database, retain_days: float, in_service: Callable[[], Iterable[Model]]
    ) -> None:
        self._database, self._in_service = database, in_service
        self._retained = round(retain_days * DAY)
        self.live_check = LiveCheck()
        self.waiting: dict[str, queue.Waiting] = {}
        self._reported: set[tuple[VersionKey, Promise]] = set()
        self._heard: float | None = None
        self._next_retention = 0.0
        self._woken = threading.Event()
        self._is_stopped = False

    @property
    def is_answered(self) -> bool:
        """Whether the store could be read a moment ago."""
        return self._heard is not None and time.monotonic() - self._heard < _SILENT_SECONDS

    def serving(self) -> dict[VersionKey, Model]:
        return {VersionKey(model.name, model.version): model for model in self._in_service()}

    def readings(self) -> Iterator[Reading]:
        """The queue, and the checks of the versions in service, as they were last worked out."""
        for model, (audits, abstentions, oldest) in self.waiting.items():
            for kind, rows in (("audit", audits), ("abstention", abstentions)):
                yield gauge(
                    "demur_review_queue_length", "Rows without a label.", rows, model=model, kind=kind
                )
            age = max(0, now() - oldest) / SECOND if oldest else 0
            yield gauge("demur_review_queue_age_seconds", "The age of the oldest.", age, model=model)
        for key in self.serving():
            for check in found.checks if (found := self.live_check.findings.get(key)) else ():
                yield from _readings_of(check)

    def start(self) -> None:
        threading.Thread(target=self._run, name="demur-upkeep", daemon=True).start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._is_stopped = True
        self.wake()

    def introduce(self) -> None:
        """A version has a live check before it has a prediction."""
        with self._database.reading() as connection:
            known = revisions(connection)
        if new := [(key, model.manifest) for key, model in self.serving().items() if key not in known]:
            with self._database.changing() as connection:
                register(connection, new)

    def count_queue(self) -> None:
        with self._database.reading() as connection:
            self.waiting = queue.waiting(connection)
        self._heard = time.monotonic()

    def check(self, keys: set[VersionKey], *, may_rest: bool = False) -> None:
        with self._database.reading() as connection:
            self.live_check.refresh(connection, keys, may_rest=may_rest)

    def _report_breaks(self) -> None:
        for key in self.serving():
            for promise in found.broken_bounds if (found := self.live_check.findings.get(key)) else ():
                if (key, promise) not in self._reported:
                    self._reported.add((key, promise))
                    logger.error("The guarantee %s of %s %s is broken. %s", promise.name, *key, WAY_BACK)

    def _run(self) -> None:
        has_failed = False
        while not self._is_stopped:
            self._woken.clear()
            try:
                pause, has_failed = self._round(), False
            except StoreError as error:
                if not has_failed:
                    logger.error("%s", error)
                pause, has_failed, self._heard = _ROUND_SECONDS, True, None
            except Exception as error:  # retention must go on
                log_defect(error, "-")
                pause = _RETENTION_SECONDS
            self._woken.wait(pause)

    def _round(self) -> float:
        """Returns the seconds until the next."""
        self.introduce()
        self.count_queue()
        self.check(set(self.serving()), may_rest=True)
        self._report_breaks()
        self._database.tidy()
        if (started := time.monotonic()) >= self._next_retention:
            if expire(self._database, max(0, now() - self._retained)):
                return time.monotonic() - started  # predictions get the lock for as long
            self._next_retention = started + min(_RETENTION_SECONDS, self._retained / SECOND / 10)
        return _ROUND_SECONDS


def _readings_of(check: Check) -> Iterator[Reading]:
    within = f"{check.within.column}={check.within.value}" if check.within else ""
    names = {"kind": check.kind, "class": check.of_class or "", "within": within}
    own = partial(gauge, model=check.model, version=check.version, **names)
    yield own("demur_audit_rows", "Labelled rows that the check counts.", check.rows)
    yield own("demur_audit_recurring", "1 if only repeated inputs break the bound.", check.recurring)
    for status in get_args(Status):
        yield own(
            "demur_audit_status", "1 for the live check's status.", check.status == status, status=status
        )
    low, high = check.interval
    for figure, value in {"observed": check.observed, "low": low, "high": high, "bound": check.bound}.items():
        if value is not None:
            yield own(
                "demur_audit_ratio", "The observed rate, its interval, and the bound.", value, figure=figure
            )
