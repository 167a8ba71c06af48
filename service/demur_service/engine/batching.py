"""Running concurrent requests together, with no timer."""

import asyncio
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from time import perf_counter
from typing import TypeAlias

import msgspec

from demur_model import devices
from demur_model.answers import Answer
from demur_model.instances import Row, Tensors
from demur_model.row_runner import RowRunner
from demur_model.runtime import Model
from demur_service.logs import logger
from demur_service.observe.service_counts import ServiceCounts
from demur_service.refusals import RunFailed

# A run known to take less stays on the event loop: the hand-over to a thread would slow a small model.
QUICK_SECONDS = 0.01
_TURN_SECONDS = 0.04

Result: TypeAlias = "asyncio.Future[tuple[list[Answer], Tensors]]"


class _Job(msgspec.Struct, gc=False):
    rows: Sequence[Row]
    tensors_wanted: Sequence[str]
    result: Result
    queued: float


class Batcher:
    """A batch is whatever has arrived when the model is free and the event loop has nothing more to add."""

    def __init__(self, model: Model, counts: ServiceCounts, probe: Row) -> None:
        self.runner = RowRunner(model)
        self._writer, self._counts, self._probe = model.writer, counts, probe
        self._batch_rows = model.batch_rows
        # A GPU can stall without warning, so it never gets the event loop.
        self._may_be_quick = model.provider == devices.CPU
        self._thread = ThreadPoolExecutor(1, "demur-model")
        self._jobs: deque[_Job] = deque()
        self._waiting_rows = 0
        self._is_idle = True
        self._had_company = False
        self._quick_rows = 0
        self._last_seconds = 0.0
        self._is_broken = False
        self._slow_run: asyncio.Task[None] | None = None

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    def backlog_seconds(self) -> float:
        """About the least that a new job would wait."""
        return self._waiting_rows // self._batch_rows * self._last_seconds

    def submit(self, rows: Sequence[Row], tensors_wanted: Sequence[str] = ()) -> Result:
        """The rows' answers, and the outputs named. Cancelling drops the job, unless it is running."""
        result = self._loop.create_future()
        self._jobs.append(_Job(rows, tensors_wanted, result, perf_counter()))
        self._waiting_rows += len(rows)
        if self._is_idle:
            self._is_idle = False
            # After a busy batch, the others' next requests are likely to be one turn of the loop behind.
            self._loop.call_soon(self._gather, 0 if self._had_company else len(rows))
        return result

    def _gather(self, rows_before: int) -> None:
        if rows_before < self._waiting_rows < self._batch_rows:
            self._loop.call_soon(self._gather, self._waiting_rows)
            return
        # In an overload a turn of the loop is mostly refusals, so one batch a turn would starve the queue.
        turn_ends = perf_counter() + _TURN_SECONDS
        while self._jobs and perf_counter() < turn_ends and (jobs := self._take_batch()):
            if not self._answer_quickly(jobs):
                self._slow_run = self._loop.create_task(self._answer_in_thread(jobs))
                self._slow_run.add_done_callback(lambda _: self._carry_on())
                return
        self._carry_on()

    def _carry_on(self) -> None:
        self._slow_run, self._is_idle = None, not self._jobs
        if self._jobs:
            self._loop.call_soon(self._gather, 0)

    def _take_batch(self) -> list[_Job]:
        jobs: list[_Job] = []
        waiting, room, now = self._jobs, self._batch_rows, perf_counter()
        while waiting and len(waiting[0].rows) <= room:
            job = waiting.popleft()
            self._waiting_rows -= len(job.rows)
            if not job.result.done():
                jobs.append(job)
                room -= len(job.rows)
                self._counts.count_wait(now - job.queued)
        return jobs

    def _answer_quickly(self, jobs: list[_Job]) -> bool:
        rows = [row for job in jobs for row in job.rows]
        if len(rows) <= self._quick_rows:
            with suppress(Exception):  # it fails again in the thread, which looks into why
                self._deliver(jobs, rows, *self._timed_run(rows))
                return True
        return False

    async def _answer_in_thread(self, jobs: list[_Job]) -> None:
        rows = [row for job in jobs for row in job.rows]
        try:
            self._deliver(jobs, rows, *await asyncio.wrap_future(self._thread.submit(self._timed_run, rows)))
            return
        except Exception as error:  # the runtime's errors share no base class
            kind = type(error).__name__  # its message can quote an input
        if await self._device_works() and len(jobs) > 1:
            # Each half runs again, so that only a job that fails alone is refused.
            await self._answer_in_thread(jobs[: len(jobs) // 2])
            await self._answer_in_thread(jobs[len(jobs) // 2 :])
            return
        logger.error("The model failed with %s.", kind)
        for job in jobs:
            if not job.result.done():
                job.result.set_exception(RunFailed("the model failed to run"))

    def _timed_run(self, rows: list[Row]) -> tuple[Tensors, float]:
        started = perf_counter()
        return self.runner.run(rows), perf_counter() - started

    def _deliver(self, jobs: list[_Job], rows: list[Row], outputs: Tensors, seconds: float) -> None:
        answers, start = self._writer.write(outputs, [row[-1] for row in rows]), 0
        for job in jobs:
            own = slice(start, start := start + len(job.rows))
            if not job.result.done():
                wanted = job.tensors_wanted
                tensors = {name: outputs[name][own].copy() for name in wanted} if wanted else {}
                job.result.set_result((answers[own], tensors))
        self._counts.count_batch(len(rows), seconds)
        self._last_seconds, self._had_company = seconds, len(jobs) > 1
        if self._may_be_quick and seconds < QUICK_SECONDS:
            self._quick_rows = max(self._quick_rows, int(len(rows) * QUICK_SECONDS / seconds))
        else:
            self._quick_rows = 0
        self._set_broken(False)

    async def _device_works(self) -> bool:
        try:
            await asyncio.wrap_future(self._thread.submit(self.runner.run, [self._probe]))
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
