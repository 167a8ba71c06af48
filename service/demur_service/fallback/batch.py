"""Asking about many rows outside a server. Each answer goes to a journal, so none is paid for twice."""

import asyncio
import hashlib
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO

from msgspec.json import decode, encode

from demur_service.fallback.caller import PASSING, Caller
from demur_service.fallback.config import Config
from demur_service.fallback.kinds.kind import Labelling, Question
from demur_service.fallback.limits import CallLimits

_PAUSES = (0.5, 2)
_FAILURES_IN_A_ROW = 20
_LOOK_SECONDS = 0.02


class FileLabeller:
    def __init__(self, config: Config, journal: Path) -> None:
        self._config, self._journal = config, journal
        self._limits = CallLimits(config.concurrency, config.max_calls_per_minute)
        self._caller = Caller(config, self._limits, self._count)
        self.labels: dict[str, str | None] = {}
        """By `key`. None where the reply was no class, or a refusal."""
        for line in journal.read_bytes().splitlines() if journal.exists() else ():
            with suppress(ValueError):  # a crash may have cut it short
                self.labels.update([decode(line, type=tuple[str, str | None])])
        self.calls = self.tokens = self._failures = 0
        self.last_failure = ""

    def key(self, question: Question) -> str:
        """Another model, other instructions or other classes make another question."""
        config = self._config
        asked = config.model or config.url, config.instructions, config.classes, config.parameters
        whole = encode((asked, sorted(question.classes), question.cells), order="sorted")
        return hashlib.sha256(whole).hexdigest()[:32]

    @contextmanager
    def asking(self, questions: Mapping[str, Callable[[], Question]]) -> Iterator[Callable[[], bool]]:
        """Gives a function that waits for one more to be done. False means that no more will be.

        However the block ends, the calls that are out are awaited. They have a thread of their own, which
        also suits a notebook, whose loop is taken.
        """
        done: SimpleQueue[bool] = SimpleQueue()
        stop = threading.Event()

        def next_is_done() -> bool:
            while True:  # under Polars' signal handler, Ctrl+C doesn't end an endless wait
                with suppress(Empty):
                    return done.get(timeout=_LOOK_SECONDS)

        with self._journal.open("ab", buffering=0) as journal, ThreadPoolExecutor(1) as thread:
            journal.write(b"\n" * bool(journal.tell()))
            running = thread.submit(asyncio.run, self._ask_all(questions, journal, done, stop))
            running.add_done_callback(lambda _: done.put(False))
            try:
                yield next_is_done
            finally:
                stop.set()
            running.result()

    @property
    def has_given_up(self) -> bool:
        return self._failures >= _FAILURES_IN_A_ROW

    async def _ask_all(
        self,
        questions: Mapping[str, Callable[[], Question]],
        journal: IO[bytes],
        done: "SimpleQueue[bool]",
        stop: threading.Event,
    ) -> None:
        async def work(waiting: Iterator[str]) -> None:
            for key in waiting:
                answer = await self._ask_one(questions[key]())
                if answer.error in PASSING:
                    self._failures, self.last_failure = self._failures + 1, answer.cause
                else:
                    journal.write(encode((key, answer.label)) + b"\n")
                    self._failures, self.labels[key] = 0, answer.label
                done.put(True)

        waiting = iter(questions)
        lanes = [asyncio.create_task(work(waiting)) for _ in range(self._config.concurrency)]
        working = asyncio.gather(*lanes)
        while not (working.done() or stop.is_set() or self.has_given_up):
            await asyncio.sleep(_LOOK_SECONDS)
        self._limits.pause(2 * self._config.timeout_seconds + 1)
        while self._limits.has_calls_out:
            await asyncio.sleep(_LOOK_SECONDS)
        for lane in lanes:
            lane.cancel()
        await self._caller.close()
        with suppress(asyncio.CancelledError):
            await working

    async def _ask_one(self, question: Question) -> Labelling:
        """A call that timed out may have been paid for, so it is left for another run."""
        for pause in _PAUSES:
            if (answer := await self._caller.ask(question)).error not in ("unavailable", "over_limit"):
                return answer
            await asyncio.sleep(pause)
        return await self._caller.ask(question)

    def _count(self, answer: Labelling, seconds: float) -> None:
        self.calls, self.tokens = self.calls + 1, self.tokens + sum(answer.tokens)
