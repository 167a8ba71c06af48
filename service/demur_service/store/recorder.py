"""Group commit: while one group is written, in a thread, the next gathers on the event loop."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue

from demur_model.answers import Record
from demur_model.errors import StoreError
from demur_model.runtime import Model
from demur_service.engine.observer import Answered, Observer
from demur_service.logs import log_defect, logger
from demur_service.refusals import Overloaded
from demur_service.settings import Settings
from demur_service.store.database import Database, StoreUnavailable
from demur_service.store.erasure import retract
from demur_service.store.identifiers import now
from demur_service.store.inputs import to_stored, within_columns
from demur_service.store.versions import VersionKey, register
from demur_service.store.writing import (
    Entry,
    Group,
    Served,
    Shadowed,
    draw,
    entries_of,
    groups_of,
    write_shadows,
)

_RETRY_SECONDS = 0.2
_LOOKS = 5
_MOST_SHADOW_ROWS = 4096

_Ids = list[str] | None


@dataclass
class _Round:
    """The requests that share a commit."""

    served: list[Served] = field(default_factory=list)
    waiters: list["asyncio.Future[_Ids]"] = field(default_factory=list)
    shadowed: list[Shadowed] = field(default_factory=list)
    shadow_rows: int = 0
    settled: threading.Lock = field(default_factory=threading.Lock)
    """Taken by the writer once all is committed, or by the event loop when it gives up: never by both."""
    timer: asyncio.TimerHandle | None = None

    def release(self, ids: Sequence[_Ids] | None = None) -> None:
        for waiter, own in zip(self.waiters, ids or [None] * len(self.waiters), strict=True):
            if not waiter.done():
                waiter.set_result(own)


class Recorder(Observer):
    """It holds only requests that still wait for their answer, so admission bounds its memory."""

    def __init__(self, database: Database, settings: Settings, count: Callable[[bool, int], None]) -> None:
        self._database, self._settings, self._count = database, settings, count
        self.is_down = False
        """While it is, nothing waits for the store."""
        self._registered: set[VersionKey] = set()
        self._within: defaultdict[str, set[str]] = defaultdict(set)
        self._in_doubt: list[tuple[int, str]] = []
        """The groups that may be stored, though no caller has their ids."""
        self._gathering = _Round()
        self._is_writing = self._has_failed = False
        self._rounds: SimpleQueue[tuple[_Round, asyncio.AbstractEventLoop] | None] = SimpleQueue()
        self._steps = 0
        self._stopped = threading.Event()
        # A daemon, so that a database that hangs can't keep the process from ending.
        threading.Thread(target=self._run, name="demur-record", daemon=True).start()

    async def record(self, answered: Answered) -> None:
        """Give each prediction its id once it is committed, or None. The engine awaits this."""
        ids, predictions, model = None, answered.predictions, answered.model
        if predictions and not self.is_down:
            waiter = asyncio.get_running_loop().create_future()
            key, query = VersionKey(model.name, model.version), answered.query
            instance = partial(to_stored, query, model.manifest)
            audited = draw(len(predictions), 0 if query.is_trial else self._settings.audit_share)
            served = Served(key, model.manifest, predictions, instance, now(), audited, query.is_trial)
            self._gathering.served.append(served)
            self._gathering.waiters.append(waiter)
            self._wake()
            ids = await waiter
            answered.audited = audited if ids else ()
        self._count(ids is not None, len(predictions))
        if predictions and ids is None and self._settings.store_required:
            raise Overloaded("the prediction can't be stored just now; try again shortly")
        for number, prediction in enumerate(predictions):
            prediction["prediction_id"] = ids and ids[number]

    def shadowed(self, candidate: Model, served: list[Record], own: list[Record]) -> None:
        """Keep a candidate's predictions beside those that were served, unless the store is behind."""
        by_id = {name: its for each, its in zip(served, own, strict=True) if (name := each["prediction_id"])}
        if by_id and not self.is_down and self._gathering.shadow_rows < _MOST_SHADOW_ROWS:
            key = VersionKey(candidate.name, candidate.version)
            self._gathering.shadowed.append(Shadowed(key, candidate.manifest, by_id))
            self._gathering.shadow_rows += len(by_id)
            self._wake()

    def stop(self) -> None:
        self._stopped.set()
        self._rounds.put(None)

    def _wake(self) -> None:
        if not self._is_writing:
            self._is_writing = True
            asyncio.get_running_loop().call_soon(self._hand_over)

    def _hand_over(self) -> None:
        gathered, self._gathering = self._gathering, _Round()
        self._watch(gathered)
        self._rounds.put((gathered, asyncio.get_running_loop()))

    def _watch(self, gathered: _Round, steps_before: int = -1, still_looks: int = 0) -> None:
        """A large group may take long, and the whole process may pause. Only standing still is a failure."""
        still_looks = still_looks + 1 if self._steps == steps_before else 0
        if still_looks == _LOOKS:
            self._give_up(gathered)
            return
        gathered.timer = asyncio.get_running_loop().call_later(
            self._settings.store_wait_seconds / _LOOKS, self._watch, gathered, self._steps, still_looks
        )

    def _give_up(self, late: _Round) -> None:
        if not late.settled.acquire(blocking=False):
            return
        self.is_down = True
        self._report(f"The store {self._database.name} took over {self._settings.store_wait_seconds:g} s.")
        late.release()
        self._turn_away()

    def _turn_away(self) -> None:
        gathered, self._gathering = self._gathering, _Round()
        gathered.release()

    def _finish(self, written: _Round, ids: list[_Ids] | None) -> None:
        if written.timer:
            written.timer.cancel()
        if ids is None:
            self._turn_away()
        else:
            self.is_down = False
        written.release(ids)
        self._is_writing = bool(self._gathering.waiters or self._gathering.shadowed)
        if self._is_writing:
            self._hand_over()

    def _run(self) -> None:
        while (job := self._rounds.get()) is not None:
            gathered, loop = job
            ids = None
            try:
                ids = self._write(gathered)
            except StoreError as error:
                self.is_down = True
                self._report(str(error))
            except Exception as error:  # the next round must still be written
                log_defect(error, "-")
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._finish, gathered, ids)
            del job, gathered
            if ids is None:
                self._wait_until_writable()

    def _write(self, gathered: _Round) -> list[_Ids] | None:
        """None if its callers have been told that it wasn't stored."""
        self._introduce(gathered)
        entries: defaultdict[VersionKey, list[Entry]] = defaultdict(list)
        spans = [self._add(served, entries[served.key]) for served in gathered.served]
        ids: defaultdict[VersionKey, list[str]] = defaultdict(list)
        for key, own in entries.items():
            for group in groups_of(key, own, now()):
                if gathered.settled.locked():
                    return None
                ids[key] += self._commit(group)
        if gathered.shadowed:
            with self._database.changing(in_turn=False) as connection:
                write_shadows(connection, gathered.shadowed)
        if not gathered.settled.acquire(blocking=False):
            return None
        self._in_doubt.clear()
        if self._has_failed:
            self._has_failed = False
            logger.info("The store %s takes predictions again.", self._database.name)
        return [span and ids[served.key][span] for served, span in zip(gathered.served, spans, strict=True)]

    def _introduce(self, gathered: _Round) -> None:
        met: list[Served | Shadowed] = [*gathered.served, *gathered.shadowed]
        if new := {each.key: each.manifest for each in met if each.key not in self._registered}:
            with self._database.changing(in_turn=False) as connection:
                register(connection, new.items())
            self._registered.update(new)
            for key, manifest in new.items():
                self._within[key.model].update(within_columns(manifest))

    def _add(self, served: Served, entries: list[Entry]) -> slice | None:
        first = len(entries)
        self._steps += 1
        try:
            entries += entries_of(served, self._settings.store_inputs, self._within[served.key.model])
        except Exception as error:  # one request must not cost its neighbours their ids
            log_defect(error, "-")
            return None
        return slice(first, len(entries))

    def _commit(self, group: Group) -> list[str]:
        self._in_doubt.append((group.moment, group.tag))
        try:
            ids = group.commit(self._database, self._settings.store_wait_seconds)
        except StoreUnavailable as error:
            if not error.was_disconnected:
                raise
            # Most likely the database restarted while this connection was idle.
            retract(self._database, self._in_doubt[-1:])
            ids = group.commit(self._database, self._settings.store_wait_seconds)
        self._steps += 1
        return ids

    def _wait_until_writable(self) -> None:
        """A commit that was late, or whose reply was lost, may have gone through, and is taken back."""
        self._registered.clear()
        while not self._stopped.wait(_RETRY_SECONDS):
            with suppress(StoreError):
                retract(self._database, self._in_doubt)
                self._in_doubt.clear()
                self.is_down = False
                return

    def _report(self, cause: str) -> None:
        if not self._has_failed:
            self._has_failed = True
            logger.error("%s Predictions aren't stored until it is back.", cause)
