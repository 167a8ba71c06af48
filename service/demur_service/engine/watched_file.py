"""Noticing that a file has changed."""

from pathlib import Path


class WatchedFile:
    """Polling sees what change notices miss: swapped symlinks, and network or bind-mounted folders.

    Make it before the file is first read, so that no change falls in between.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._handled = self._latest = self._signature()

    def has_changed(self) -> bool:
        """True once for each change, when the file has stayed the same since the call before."""
        earlier, self._latest = self._latest, self._signature()
        if self._latest != earlier or self._latest == self._handled:
            return False
        self._handled = self._latest
        return True

    def _signature(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
