"""Polars panics on some damaged files, and Rust prints its own trace before Python hears of it."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_STDERR = 2
_redirecting = threading.Lock()


@contextmanager
def panics_unprinted() -> Iterator[None]:
    """Holds back what the process writes to stderr, and passes it on if the block ends well."""
    with _redirecting, ExitStack() as undo:
        original = None
        with suppress(OSError):  # no temporary folder, or no stderr
            held, original = undo.enter_context(tempfile.TemporaryFile()), os.dup(_STDERR)
        if original is None:
            yield
            return
        undo.callback(os.close, original)
        undo.callback(os.dup2, original, _STDERR)
        os.dup2(held.fileno(), _STDERR)
        yield
        held.seek(0)
        with suppress(OSError):
            os.write(original, held.read())
