"""Running concurrent requests together, with no timer."""

import asyncio
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import NamedTuple, TypeAlias

from demur_model import devices
from demur_model.answers import Record
from demur_model.instances import Row, Tensors
from demur_model.runtime import Model
from demur_service.logs import logger
from demur_service.metrics.service_counts import ServiceCounts
from demur_service.refusals import RunFailed

# A run known to take less stays on the event loop: the hand-over to a thread would slow a small model.
QUICK_SECONDS = 0.01

Answer: TypeAlias = tuple[list[Record], Tensors, slice]
"""A job's predictions, the whole batch's outputs, and the job's rows in those."""


class _Job(NamedTuple):
    rows: Sequence[Row]
    answer: "asyncio.Future[Answer]"
    queued: float


class Batcher:
    """A batch is whatever has arrived when the model is free and the event loop has nothing more to add."""

    def __init__(self, model: Model, counts: ServiceCounts, probe: Row) -> None:
        self._model, self._counts, self._probe = model, counts, probe
        self._batch_rows = model.batch_rows
        self._thread = ThreadPoolExecutor(1, "demur-model")
        self._jobs: deque[_Job] = deque()
        self._waiting_rows = 0
        self._runner: asyncio.Task[None] | None = None
        self._quick_rows = 0
        self._last_seconds = 0.0
        self._is_broken = False

    @property
    def backlog_seconds(self) -> float:
        """About the least that a new job would wait."""
        return self._waiting_rows // self._batch_rows * self._last_seconds

    def submit(self, rows: Sequence[Row]) -> "asyncio.Future[Answer]":
        """Cancelling the future drops the job, unless it is already running."""
        loop = asyncio.get_running_loop()
        answer = loop.create_future()
        self._jobs.append(_Job(rows, answer, perf_counter()))
        self._waiting_rows += len(rows)
        if self._runner is None:
            self._runner = loop.create_task(self._run_while_jobs_wait())
        return answer

    async def _run_while_jobs_wait(self) -> None:
        try:
            while self._jobs:
                seen = -1
                while seen < self._waiting_rows and (seen < 0 or self._waiting_rows < self._batch_rows):
                    seen = self._waiting_rows
                    await asyncio.sleep(0)
                if jobs := self._take_batch():
                    await self._answer(jobs)
        finally:
            self._runner = None

    def _take_batch(self) -> list[_Job]:
        jobs: list[_Job] = []
        room, now = self._batch_rows, perf_counter()
        while self._jobs and (len(self._jobs[0].rows) <= room or not jobs):
            job = self._jobs.popleft()
            self._waiting_rows -= len(job.rows)
            if not job.answer.done():
                jobs.append(job)
                room -= len(job.rows)
                self._counts.count_wait(now - job.queued)
        return jobs

    async def _answer(self, jobs: list[_Job]) -> None:
        rows = [row for job in jobs for row in job.rows]
        try:
            outputs = await self._run(rows)
            records = self._model.writer.write(outputs, [row[-1] for row in rows])
        except Exception as error:  # the runtime's errors share no base class
            await self._isolate(jobs, error)
            return
        start = 0
        for job_rows, answer, _ in jobs:
            own = slice(start, start := start + len(job_rows))
            if not answer.done():
                answer.set_result((records[own], outputs, own))

    async def _run(self, rows: list[Row]) -> Tensors:
        if len(rows) <= self._quick_rows:
            outputs, seconds = self._timed_run(rows)
        else:
            outputs, seconds = await asyncio.wrap_future(self._thread.submit(self._timed_run, rows))
        self._counts.count_batch(len(rows), seconds)
        self._last_seconds = seconds
        # A GPU can stall without warning, so it never gets the event loop.
        if seconds > QUICK_SECONDS or self._model.provider != devices.CPU:
            self._quick_rows = 0
        else:
            self._quick_rows = max(self._quick_rows, int(len(rows) * QUICK_SECONDS / seconds))
        if self._is_broken:
            self._set_broken(False)
        return outputs

    def _timed_run(self, rows: list[Row]) -> tuple[Tensors, float]:
        started = perf_counter()
        return self._model.run(self._model.packer.stack(rows)), perf_counter() - started

    async def _isolate(self, jobs: list[_Job], error: Exception) -> None:
        """Run each half again, so that only a job that fails alone is refused."""
        if len(jobs) > 1 and await self._device_works():
            await self._answer(jobs[: len(jobs) // 2])
            await self._answer(jobs[len(jobs) // 2 :])
            return
        if len(jobs) == 1:
            await self._device_works()
        # The runtime's message can quote an input.
        logger.error("The model failed with %s.", type(error).__name__)
        for job in jobs:
            if not job.answer.done():
                job.answer.set_exception(RunFailed("the model failed to run"))

    async def _device_works(self) -> bool:
        try:
            await asyncio.wrap_future(self._thread.submit(self._timed_run, [self._probe]))
        except Exception as error:
            if not self._is_broken:
                cause = devices.first_line(error)
                logger.critical("The model now fails on its own example, so health checks fail: %s", cause)
                self._set_broken(True)
            return False
        return True

    def _set_broken(self, broken: bool) -> None:
        self._is_broken = broken
        self._counts.set_broken(broken)
