"""Candidates, which answer a copy of the traffic in time that the callers can spare."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from demur_model.answers import Record
from demur_model.compatibility import Changes
from demur_model.errors import InstanceError
from demur_model.instances import Row
from demur_model.row_runner import RowRunner
from demur_model.runtime import Model
from demur_service.engine.admission import Admission
from demur_service.engine.observer import Answered, Observer, flat_row, model_abstains
from demur_service.engine.query import Query
from demur_service.engine.version import ModelVersion
from demur_service.logs import logger

_SHARE_OF_A_CORE = 0.05
"""For all candidates together."""
_GATHER_SECONDS = 0.05
_WAITING_BYTES = 2**25


class Candidate:
    """A candidate beside one version of the model, and how its rows have fared."""

    def __init__(self, model: Model, live: Model) -> None:
        self.model, self.live = model, live
        self.obstacles = Changes.between(live.manifest, model.manifest).obstacles
        self._runner = RowRunner(model)
        self.counts: Counter[str] = Counter()
        own, theirs = ([(view.name, view.column_names) for view in m.manifest.views] for m in (model, live))
        self._has_same_views = own == theirs
        self._takes_instances = all(view in own for view in theirs)
        self._columns = [column for _, columns in own for column in columns]

    def answer(self, rows: Sequence[tuple[Answered, int]]) -> tuple[list[Record], list[Record]]:
        """The served predictions and its own, for the rows that it can read."""
        served, packed = [], []
        for answered, number in rows:
            try:
                packed += self._pack(answered.query, number)
            except InstanceError:
                continue
            served.append(answered.predictions[number])
        if not packed:
            return [], []
        outputs = self._runner.run(packed, len(packed))
        return served, self.model.writer.write(outputs, [row[-1] for row in packed])

    def count(self, served: list[Record], own: list[Record]) -> None:
        for theirs, mine in zip(served, own, strict=True):
            # The model's own decision, since a candidate is often tried while a store declines every row.
            abstains = model_abstains(theirs)
            agrees = abstains == mine["abstain"] and (abstains or theirs["label"] == mine["label"])
            self.counts["agreed" if agrees else "disagreed"] += 1
            self.counts["model"] += abstains
            self.counts["candidate"] += mine["abstain"]

    def _pack(self, query: Query, number: int) -> list[Row]:
        cells = {} if self._has_same_views else query.cells(number, self._columns)
        if self._takes_instances and not cells:  # a view that only it has is missing, as after a promotion
            return self.model.packer.pack([query.instance(number)])
        return self.model.packer.pack_rows([flat_row(query, self.live.manifest, number) | cells])


class Shadows:
    """The candidates take turns in one thread, which rests between batches. What can't wait is dropped."""

    def __init__(self, admission: Admission, observers: Sequence[Observer]) -> None:
        self._admission, self._observers = admission, observers
        self._waiting: dict[Candidate, deque[tuple[Answered, list[int], int]]] = {}
        self._bytes: Counter[str] = Counter()
        self._thread = ThreadPoolExecutor(1, "demur-shadow")
        self._task: asyncio.Task[None] | None = None

    def offer(self, candidate: Candidate, version: ModelVersion, answered: Answered, body_bytes: int) -> None:
        rows = len(answered.predictions)
        size = 4 * body_bytes + rows * version.answer_bytes  # a decoded body is larger than its text
        held = self._bytes[version.model.name]
        is_full = held and held + size > _WAITING_BYTES / max(1, len(self._waiting))
        if is_full or self._admission.is_strained or version.batcher.backlog_seconds():
            candidate.counts["dropped"] += rows
        elif version.model.version == candidate.live.version:
            self._waiting.setdefault(candidate, deque()).append((answered, list(range(rows))[::-1], size))
            self._bytes[version.model.name] += size
            if self._task is None or self._task.done():
                self._task = asyncio.create_task(self._work())

    async def _work(self) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        while self._waiting:
            candidate = next(iter(self._waiting))
            rows, seconds = self._take(candidate), 0.0
            if self._admission.is_strained:
                candidate.counts["dropped"] += len(rows)
            else:
                seconds = await self._run(candidate, rows)
            await asyncio.sleep(max(_GATHER_SECONDS, seconds / _SHARE_OF_A_CORE - seconds))

    def _take(self, candidate: Candidate) -> list[tuple[Answered, int]]:
        rows: list[tuple[Answered, int]] = []
        waiting, most = self._waiting.pop(candidate), candidate.model.batch_rows
        while waiting and len(rows) < most:
            answered, numbers, size = waiting[0]
            rows += [(answered, numbers.pop()) for _ in range(min(len(numbers), most - len(rows)))]
            if not numbers:
                waiting.popleft()
                self._bytes[candidate.model.name] -= size
        if waiting:
            self._waiting[candidate] = waiting  # at the back
        return rows

    async def _run(self, candidate: Candidate, rows: list[tuple[Answered, int]]) -> float:
        """Returns the CPU time that it took."""

        def answer() -> tuple[list[Record], list[Record], float]:
            started = time.thread_time()
            return *candidate.answer(rows), time.thread_time() - started

        started = time.perf_counter()
        try:
            served, own, seconds = await asyncio.wrap_future(self._thread.submit(answer))
        except Exception as error:  # the runtime's errors share no base class, and can quote an input
            if not candidate.counts["failed"]:
                logger.error(
                    "The candidate of %s failed with %s.", candidate.model.name, type(error).__name__
                )
            candidate.counts["failed"] += len(rows)
            return time.perf_counter() - started
        candidate.counts["unreadable"] += len(rows) - len(own)
        candidate.count(served, own)
        for observer in self._observers:
            observer.shadowed(candidate.model, served, own)
        return seconds
