"""Writing a file so that a reader sees the earlier one or the new one, never a part."""

import os
import secrets
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from demur_model.errors import SettingsError


def check_writable(path: Path) -> None:
    """Refuse an output path before any work is spent on it."""
    if path.is_dir():
        raise SettingsError(f"{path} is a folder; give the name of a file to write.")
    if not path.parent.is_dir():
        raise SettingsError(f"{path} can't be written: the folder {path.parent} doesn't exist.")
    if not os.access(path.parent, os.W_OK):
        raise SettingsError(f"{path} can't be written: the folder {path.parent} is read-only.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft's path, which takes the name `path` if the block ends well."""
    check_writable(path)
    # Not `tempfile`: its mode 0600 would hide the result from a server that runs as another user.
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    with _removed_afterwards(draft):
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)


@contextmanager
def _removed_afterwards(draft: Path) -> Iterator[None]:
    """SIGTERM too, which ends a process without its `finally`. A program's own handler is left alone."""

    def remove_and_end(*_: object) -> None:
        draft.unlink(missing_ok=True)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    handles = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )
    if handles:
        signal.signal(signal.SIGTERM, remove_and_end)
    try:
        yield
    finally:
        draft.unlink(missing_ok=True)
        if handles:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
