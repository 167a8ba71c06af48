"""One model's fallback in a server: the rows that it declines, and with `labels` its audit rows."""

import asyncio
import hashlib
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from time import monotonic
from typing import TYPE_CHECKING, get_args

from demur_model.guarantees import MODEL_LABELLED
from demur_model.manifest import Manifest
from demur_service.engine.observer import Answered, flat_row
from demur_service.engine.query import Query
from demur_service.fallback.caller import PASSING, TIMED_OUT, Caller
from demur_service.fallback.config import Config
from demur_service.fallback.kinds.kind import Error, Labelling, Question
from demur_service.fallback.limits import CallLimits
from demur_service.logs import logger
from demur_service.observe.shared_counters import SharedCounters, WorkerSlot
from demur_service.refusals import Refusal

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from demur_service.store.live_store import Store

NO_ROOM = Labelling(error="over_limit", cause="too many requests wait for it")

_OUTCOMES = ("answered", *get_args(Error))
_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32)
_QUIET_SECONDS = 60
_AUDIT_BYTES, _LEAST_REQUEST_BYTES = 32 * 2**20, 4096
_AUDIT_PAUSES = (1, 4, 15, 60)
_MOST_UNWRITTEN, _LABELS_A_WRITE = 50_000, 500


@dataclass
class _Audit:
    """A request's audit rows, each with its prediction's id."""

    query: Query
    manifest: Manifest
    rows: deque[tuple[int, str]]
    size: int


class Cascade:
    def __init__(self, name: str, config: Config, slot: WorkerSlot | None, store: "Store | None") -> None:
        self._name, self._slot, self._store = name, slot, store
        self._limits: dict[tuple[int, int], CallLimits] = {}
        self._quiet_until: dict[str, float] = {}
        self._audits: deque[_Audit] = deque()
        self._audit_bytes = 0
        self._unwritten: dict[str, str] = {}
        self._auditing: set[asyncio.Task[None]] = set()
        self._writing: asyncio.Task[None] | None = None

        own = self.counters = SharedCounters(slot, model=name)
        self._rows, self._audit_rows, self._calls = (
            {each: own.counter(f"demur_fallback_{what}", meaning, outcome=each) for each in _OUTCOMES}
            for what, meaning in (
                ("rows", "Declined rows that were passed on."),
                ("audit_rows", "Audit rows that were passed on after their answer."),
                ("calls", "Calls that were sent."),
            )
        )
        self._tokens = [
            own.counter("demur_fallback_tokens", "As the fallback counts them.", direction=direction)
            for direction in ("input", "output")
        ]
        self._seconds = own.histogram("demur_fallback_call_seconds", "One call's time.", _SECONDS)
        self._cap = own.gauge("demur_fallback_max_calls_per_minute", "The cap, for all workers together.")
        own.combine[self._cap] = max
        own.open()
        self.configure(config)

    def configure(self, config: Config) -> None:
        """The calls of the last minute still count, unless a limit itself changes."""
        if (size := (config.concurrency, config.max_calls_per_minute)) not in self._limits:
            stem = hashlib.sha256(repr((self._name, size)).encode()).hexdigest()[:16]
            self._limits[size] = CallLimits(
                *size, self._slot.folder / f"{stem}.limits" if self._slot else None
            )
        self._caller, self.config = Caller(config, self._limits[size], self._count_call), config
        self.counters.cells[self._cap] = config.max_calls_per_minute
        truth = ", whose answers are kept as labels" if config.labels and self._store else ""
        logger.info("%s passes its declined rows to %s%s.", self._name, config.host, truth)
        if config.labels and not self._store:
            logger.warning("The fallback of %s has labels = true, but there is no --store.", self._name)

    async def ask(self, answered: Answered, rows: Sequence[int], seconds: float | None) -> None:
        """Fill in `fallback` for these rows within `seconds`. None means that there is no room to wait."""
        answers: dict[int, Labelling] = {}
        unasked = NO_ROOM
        if seconds is not None:
            caller, until = self._caller, monotonic() + min(seconds, self.config.timeout_seconds)

            async def work(waiting: Iterator[int]) -> None:
                nonlocal unasked
                for row in waiting:
                    question = _question(answered.query, answered.model.manifest, row)
                    answer = answers[row] = await caller.ask(question, until)
                    if answer is TIMED_OUT or answer.error == "over_limit":
                        unasked = answer
                        return

            # A long request has only this many rows in the line, so a short one gets its turn.
            waiting = iter(rows)
            await asyncio.gather(*(work(waiting) for _ in rows[: self.config.concurrency]))
        for row in rows:
            answer = answers.get(row, unasked)
            answered.predictions[row]["fallback"] = {"label": answer.label, "error": answer.error}
            if not answered.query.is_trial:
                self.counters.cells[self._rows[answer.error or "answered"]] += 1
            self._report(answer)

    def learn(self, answered: Answered, body_bytes: int) -> None:
        """Once the predictions are stored, keep the answers as labels, and ask about the other audit rows."""
        if not (self.config.labels and self._store):
            return
        predictions, rows = answered.predictions, deque[tuple[int, str]]()
        for prediction in predictions:
            if (given := prediction.get("fallback")) and given["label"] and prediction["prediction_id"]:
                self._write(prediction["prediction_id"], given["label"])
        for row in sorted(answered.audited):
            if (given := predictions[row].get("fallback")) is None or given["error"] in PASSING:
                rows.append((row, predictions[row]["prediction_id"]))
        if rows and self._audit_bytes >= _AUDIT_BYTES:
            self.counters.cells[self._audit_rows["over_limit"]] += len(rows)
        elif rows:
            size = max(body_bytes, _LEAST_REQUEST_BYTES)
            self._audits.append(_Audit(answered.query, answered.model.manifest, rows, size))
            self._audit_bytes += size
            # Most places stay free for the rows that somebody waits for.
            for _ in range(min(len(rows), max(1, self.config.concurrency // 2) - len(self._auditing))):
                self._auditing.add(task := asyncio.create_task(self._audit()))
                task.add_done_callback(self._auditing.discard)

    def stop_auditing(self) -> None:
        self._audits.clear()
        self._audit_bytes = 0

    async def _audit(self) -> None:
        """In order of arrival, so that the live check's sample has few gaps."""
        while self._audits and self.config.labels:
            audit = self._audits[0]
            row, name = audit.rows.popleft()
            if not audit.rows:
                self._audit_bytes -= self._audits.popleft().size
            question = _question(audit.query, audit.manifest, row)
            for pause in (*_AUDIT_PAUSES, None):
                self._report(answer := await self._caller.ask(question))
                if answer.error not in PASSING or pause is None:
                    break
                await asyncio.sleep(pause)
            self.counters.cells[self._audit_rows[answer.error or "answered"]] += 1
            if answer.label:
                self._write(name, answer.label)
        self._auditing.discard(asyncio.current_task())

    def _write(self, prediction_id: str, label: str) -> None:
        if len(self._unwritten) < _MOST_UNWRITTEN:
            self._unwritten[prediction_id] = label
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._write_all())

    async def _write_all(self) -> None:
        """These were paid for, so they wait for a store that is down."""
        while self._store and (some := dict(islice(self._unwritten.items(), _LABELS_A_WRITE))):
            try:
                await self._store.change(partial(_give, some))
            except Refusal:
                await asyncio.sleep(1)
            else:
                for name in some:
                    del self._unwritten[name]

    def _count_call(self, answer: Labelling, seconds: float) -> None:
        self.counters.cells[self._calls[answer.error or "answered"]] += 1
        for cell, count in zip(self._tokens, answer.tokens, strict=True):
            self.counters.cells[cell] += count
        self._seconds(seconds)

    def _report(self, answer: Labelling) -> None:
        if answer.cause and self._quiet_until.get(answer.cause, 0) < monotonic():
            self._quiet_until[answer.cause] = monotonic() + _QUIET_SECONDS
            logger.warning("The fallback of %s at %s: %s.", self._name, self.config.host, answer.cause)


def _give(answers: dict[str, str], connection: "Connection") -> None:
    from demur_service.store import labels, matching  # a server without a store needn't load SQLAlchemy

    said = [matching.Feedback(name, None, "label", label, MODEL_LABELLED) for name, label in answers.items()]
    labels.write(connection, matching.match(connection, said, skip_unknown=True))  # some may be erased


def _question(query: Query, manifest: Manifest, row: int) -> Question:
    return Question(flat_row(query, manifest, row), manifest.classes, query.is_trial)
