"""Bounding what a JSON text would cost to parse, before parsing it.

Three bytes of JSON can become a Python object of sixty, and a parser can't be interrupted.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np

from demur_service.refusals import Invalid, Malformed, TooLarge

SMALL_BYTES = 2**16
"""Up to this size, parsing anything at all is quick."""

_CHUNK_BYTES = 2**17
_IS_MARK = bytes(byte in b'"[]{},' for byte in range(256))
_NOT_MARKS = bytes(byte for byte in range(256) if not _IS_MARK[byte])
_STEP = np.zeros(256, np.int8)
_STEP[list(b"[{")], _STEP[list(b"]}")] = 1, -1
_QUOTE, _COMMA = b'",'


async def check_outline(text: Any, max_depth: int, max_members: dict[int, tuple[int, str]]) -> None:
    """Refuse deep nesting, and too many commas at the depths in `max_members`, with the message there.

    The outermost container's members are at depth 1. It yields to the event loop between chunks.
    """
    if len(text) <= SMALL_BYTES and _is_plainly_within(bytes(text), max_depth, max_members):
        return
    depth, in_string, escape = 0, 0, b""
    commas = np.zeros(max_depth + 1, np.int64)
    for start in range(0, len(text), _CHUNK_BYTES):
        chunk = escape + text[start : start + _CHUNK_BYTES]
        if b"\\" in chunk:
            chunk = chunk.replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if chunk.endswith(b"\\") else b""
        marks = np.frombuffer(chunk.translate(None, _NOT_MARKS), np.uint8)
        if len(marks):
            quoted = (np.cumsum(marks == _QUOTE, dtype=np.uint8) + in_string) & 1
            marks, in_string = marks[quoted == 0], int(quoted[-1])
        if len(marks):
            depths = np.cumsum(_STEP[marks], dtype=np.int32) + depth
            depth = int(depths[-1])
            if depths.max() > max_depth:
                raise Invalid(f"the JSON is nested deeper than the limit of {max_depth} levels")
            if depths.min() < 0:
                raise Malformed("the body isn't JSON: it closes more brackets than it opens")
            commas += np.bincount(depths[marks == _COMMA], minlength=len(commas))
        for level, (limit, message) in max_members.items():
            if commas[level] >= limit:
                raise TooLarge(message)
        await asyncio.sleep(0)


def _is_plainly_within(text: bytes, max_depth: int, max_members: dict[int, tuple[int, str]]) -> bool:
    marks = text.translate(None, _NOT_MARKS)
    least = min((limit for limit, _ in max_members.values()), default=len(marks) + 1)
    return marks.count(b"[") + marks.count(b"{") <= max_depth and len(marks) < least


@contextmanager
def refusing_bad_json(shape: str) -> Iterator[None]:
    """Turn the parser's errors into refusals. `shape` says what would be valid."""
    try:
        yield
    except msgspec.ValidationError as error:
        raise Invalid(f"{shape}: {str(error)[:200]}") from None
    except msgspec.DecodeError as error:
        cause = str(error).removeprefix("JSON is malformed: ")
        raise Malformed(f"the body isn't JSON: {cause[0].lower()}{cause[1:]}") from None
    except UnicodeDecodeError:
        raise Malformed("the body isn't JSON: it isn't UTF-8") from None
