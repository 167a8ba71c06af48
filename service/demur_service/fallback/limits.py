"""The limits on calls, which hold for all workers together."""

import asyncio
import math
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from time import monotonic

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

WINDOW_SECONDS = 60
_POLL_SECONDS = 0.01
_CLAIM_SECONDS = 0.25
_CALLS, _PAUSED_UNTIL, _CLAIMED_SINCE, _CLAIMED_UNTIL = range(4)


class OverLimit(Exception):
    """No call may start in time. The message says which limit stands in the way."""


class CallLimits:
    """With a `shared` file the state is mapped from it. Its times are the machine's monotonic clock.

    A call holds a lease until its deadline, so a worker that dies takes no place with it.
    """

    def __init__(self, concurrency: int, calls_a_minute: int, shared: Path | None = None) -> None:
        cells: NDArray[np.float64] = np.zeros(4 + concurrency + calls_a_minute)
        self._lock: AbstractContextManager[object] = nullcontext()
        if shared:
            with shared.open("ab") as file:
                file.truncate(cells.nbytes)
            cells = np.asarray(np.memmap(shared, np.float64, "r+"))
            self._lock = FileLock(shared.with_suffix(".lock"), blocking=False)
        self._state, self._leases, self._counted_until = np.split(cells, [4, 4 + concurrency])
        self._loop: asyncio.AbstractEventLoop | None = None

    async def take(self, seconds: float, until: float) -> tuple[int, float]:
        """A place, and the time at which its lease of `seconds` ends.

        It sits out a pause that ends before `until`. Only a caller with no deadline waits for the cap.
        """
        if self._loop is not (loop := asyncio.get_running_loop()):
            self._loop, self._line, self._freed = loop, asyncio.Lock(), asyncio.Event()
        while True:
            if self._counted_until[self._next] > monotonic() and until < math.inf:
                raise OverLimit("max_calls_per_minute is used up")
            if self._state[_PAUSED_UNTIL] > max(until, monotonic()):
                raise OverLimit("it has asked for a pause")
            if (wait := self._closed_for()) > 0:
                await asyncio.sleep(wait)
                continue
            async with self._line:
                since = monotonic()
                while self._closed_for() <= 0:
                    with suppress(Timeout), self._lock:
                        if lease := self._lease(since, seconds):
                            return lease
                    self._freed.clear()
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_POLL_SECONDS):
                            await self._freed.wait()

    def give_back(self, lease: tuple[int, float]) -> None:
        place, until = lease
        if self._leases[place] == until:
            self._leases[place] = 0
        self._freed.set()

    @property
    def has_calls_out(self) -> bool:
        return bool(self._leases.any())

    def pause(self, seconds: float) -> None:
        self._state[_PAUSED_UNTIL] = max(self._state[_PAUSED_UNTIL], monotonic() + seconds)

    def _closed_for(self) -> float:
        """The cap is exact: a call starts only once the one that many calls before it is a minute old."""
        return float(max(self._counted_until[self._next], self._state[_PAUSED_UNTIL]) - monotonic())

    @property
    def _next(self) -> int:
        return int(self._state[_CALLS]) % len(self._counted_until)

    def _lease(self, since: float, seconds: float) -> tuple[int, float] | None:
        """The worker that has waited longest claims the next place, or a busy one would keep them all."""
        state, now, place = self._state, monotonic(), int(self._leases.argmin())
        claimed_since = state[_CLAIMED_SINCE] if state[_CLAIMED_UNTIL] > now else math.inf
        if claimed_since < since or self._closed_for() > 0:
            return None
        if self._leases[place] > now:
            state[_CLAIMED_SINCE], state[_CLAIMED_UNTIL] = since, now + _CLAIM_SECONDS
            return None
        self._leases[place], self._counted_until[self._next] = now + seconds, now + WINDOW_SECONDS
        state[_CALLS] += 1
        state[_CLAIMED_UNTIL] = 0
        return place, now + seconds
