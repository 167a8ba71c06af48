"""Noticing that a file has changed."""

import math
import time
from pathlib import Path

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.5, 30


class WatchedFile:
    """Polling sees what change notices miss: swapped symlinks, and network or bind-mounted folders.

    Make it before the file is first read, so that no change falls in between.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._handled = self._latest = self._signature()
        self._failures, self._retry_at = 0, math.inf

    @property
    def is_gone(self) -> bool:
        """Absent at the last two looks, so not just for the moment that a tool takes to write it anew."""
        return self._handled is None

    def has_changed(self) -> bool:
        """True once for each change, when the file has stayed the same since the call before."""
        earlier, self._latest = self._latest, self._signature()
        if self._latest != earlier:
            return False
        if self._latest != self._handled:
            self._handled, self._failures = self._latest, 0
        elif time.monotonic() < self._retry_at:
            return False
        self._retry_at = math.inf
        return True

    def retry_later(self) -> bool:
        """Have this change reported again, after ever longer waits. True the first time, to be logged.

        A read can fail for what the file doesn't show: a full table of open files, a network, memory.
        """
        wait = min(_FIRST_RETRY_SECONDS * 2 ** min(self._failures, 10), _LONGEST_RETRY_SECONDS)
        self._failures, self._retry_at = self._failures + 1, time.monotonic() + wait
        return self._failures == 1

    def _signature(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return None
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
