"""Running concurrent requests together, with no timer."""

import asyncio
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from time import perf_counter
from typing import TypeAlias

import msgspec

from demur_model import devices
from demur_model.answers import Record
from demur_model.instances import Tensors
from demur_model.row_runner import Block, RowRunner
from demur_model.runtime import Model
from demur_service.engine.observer import Observer
from demur_service.logs import logger
from demur_service.refusals import RunFailed

# A run known to take less stays on the event loop: the hand-over to a thread would slow a small model.
QUICK_SECONDS = 0.01
TURN_SECONDS = 0.04

Result: TypeAlias = "asyncio.Future[tuple[list[Record], list[bytes], Tensors]]"
"""The rows' predictions, which views each row has, and the outputs that were wanted."""


class _QueuedQuery(msgspec.Struct, gc=False):
    blocks: Sequence[Block]
    rows: int
    outputs_wanted: Sequence[str]
    result: Result
    queued: float


class Batcher:
    """A batch is whatever has arrived when the model is free and the event loop has nothing more to add."""

    def __init__(self, model: Model, example_row: Block, observers: Sequence[Observer]) -> None:
        self.runner = RowRunner(model)
        self.is_broken = False
        self._model, self._example_row, self._observers = model, example_row, observers
        self._batch_rows = model.batch_rows
        self._thread = ThreadPoolExecutor(1, "demur-model")
        self._jobs: deque[_QueuedQuery] = deque()
        self._waiting_rows = self._quick_rows = 0
        self._is_idle, self._had_company = True, False
        self._last_seconds = 0.0
        self._slow_run: asyncio.Task[None] | None = None
        self._trial: Future[bool] | None = None

    def backlog_seconds(self) -> float:
        """About the least that a new job would wait."""
        return self._waiting_rows // self._batch_rows * self._last_seconds

    def submit(self, blocks: Sequence[Block], rows: int, outputs_wanted: Sequence[str]) -> Result:
        """Cancelling drops the job, unless it is running."""
        if self._is_idle:
            self._is_idle, self._loop = False, asyncio.get_running_loop()
            # After a busy batch, the others' next requests are likely to be one turn of the loop behind.
            self._loop.call_soon(self._gather, 0 if self._had_company else rows)
        result = self._loop.create_future()
        self._jobs.append(_QueuedQuery(blocks, rows, outputs_wanted, result, perf_counter()))
        self._waiting_rows += rows
        return result

    @property
    def rows_at_once(self) -> int:
        """How many rows may be run on the event loop just now."""
        return 0 if self._slow_run else min(self._quick_rows, self._batch_rows)

    def run_at_once(
        self, blocks: Sequence[Block], rows: int, queued: list[float]
    ) -> tuple[list[Record], list[bytes]]:
        started = perf_counter()
        outputs = self.runner.run(blocks, rows)
        return self._read(blocks, outputs, queued, started, perf_counter() - started)

    def try_example(self) -> "Future[bool]":
        """Find out, in the model's thread, whether it still runs at all."""
        if self._trial is None or self._trial.done():
            self._trial = self._thread.submit(self._runs_example)
        return self._trial

    def _gather(self, rows_before: int) -> None:
        if rows_before < self._waiting_rows < self._batch_rows:
            self._loop.call_soon(self._gather, self._waiting_rows)
            return
        # In an overload a turn of the loop is mostly refusals, so one batch a turn would starve the queue.
        turn_ends = perf_counter() + TURN_SECONDS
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

    def _take_batch(self) -> list[_QueuedQuery]:
        jobs, waiting, room = [], self._jobs, self._batch_rows
        while waiting and waiting[0].rows <= room:
            job = waiting.popleft()
            self._waiting_rows -= job.rows
            if not job.result.done():
                jobs.append(job)
                room -= job.rows
        return jobs

    def _answer_quickly(self, jobs: list[_QueuedQuery]) -> bool:
        if sum([job.rows for job in jobs]) <= self._quick_rows:
            with suppress(Exception):  # it fails again in the thread, which looks into why
                self._deliver(jobs, *self._run(jobs))
                return True
        return False

    async def _answer_in_thread(self, jobs: list[_QueuedQuery]) -> None:
        try:
            self._deliver(jobs, *await self._loop.run_in_executor(self._thread, self._run, jobs))
            return
        except Exception as error:  # the runtime's errors share no base class
            kind = type(error).__name__  # its message can quote an input
        if await asyncio.wrap_future(self.try_example()) and len(jobs) > 1:
            # Each half runs again, so that only a job that fails alone is refused.
            await self._answer_in_thread(jobs[: len(jobs) // 2])
            await self._answer_in_thread(jobs[len(jobs) // 2 :])
            return
        logger.error("The model %s failed with %s.", self._model.name, kind)
        for job in jobs:
            if not job.result.done():
                job.result.set_exception(RunFailed("the model failed to run"))

    def _run(self, jobs: list[_QueuedQuery]) -> tuple[list[Block], Tensors, float, float]:
        blocks, started = [block for job in jobs for block in job.blocks], perf_counter()
        outputs = self.runner.run(blocks, sum([job.rows for job in jobs]))
        return blocks, outputs, started, perf_counter() - started

    def _deliver(
        self, jobs: list[_QueuedQuery], blocks: list[Block], outputs: Tensors, started: float, seconds: float
    ) -> None:
        predictions, present = self._read(blocks, outputs, [job.queued for job in jobs], started, seconds)
        self._had_company, rows = len(jobs) > 1, 0
        for job in jobs:
            own = slice(rows, rows := rows + job.rows)
            if not job.result.done():
                wanted = job.outputs_wanted
                tensors = {name: outputs[name][own].copy() for name in wanted} if wanted else {}
                job.result.set_result((predictions[own], present[own], tensors))

    def _read(
        self, blocks: Sequence[Block], outputs: Tensors, queued: list[float], started: float, seconds: float
    ) -> tuple[list[Record], list[bytes]]:
        """A run's predictions, and which views each row has. It also learns the model's pace."""
        flags, views = b"".join([block[-1] for block in blocks]), len(self._example_row[-1])
        present = [flags[first : first + views] for first in range(0, len(flags), views)]
        predictions, rows = self._model.writer.write(outputs, present), len(present)
        waits = [started - each for each in queued]
        for observer in self._observers:
            observer.ran(self._model.name, rows, seconds, waits)
        self._last_seconds, self.is_broken = seconds, False
        # A GPU can stall without warning, so it never gets the event loop.
        if self._model.provider == devices.CPU and seconds < QUICK_SECONDS:
            self._quick_rows = max(self._quick_rows, int(rows * QUICK_SECONDS / seconds))
        else:
            self._quick_rows = 0
        return predictions, present

    def _runs_example(self) -> bool:
        try:
            RowRunner(self._model).run([self._example_row], 1)  # the other's buffers may be in use
        except Exception as error:
            if not self.is_broken:
                cause = devices.first_line(error)
                logger.critical("The model %s now fails on its own example: %s", self._model.name, cause)
            self.is_broken = True
        else:
            self.is_broken = False
        return not self.is_broken
