"""Bounding what a JSON text would cost to parse, before parsing it.

Three bytes of JSON can become a Python object of sixty, and a parser can't be interrupted.
"""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
import numpy as np

from demur_service.engine.admission import SMALL_BYTES
from demur_service.refusals import Invalid, Malformed, TooLarge

_CHUNK_BYTES = 2**17
_NOT_MARKS = bytes(byte for byte in range(256) if byte not in b'"[]{},')
_STEP = np.zeros(256, np.int8)
_STEP[list(b"[{")], _STEP[list(b"]}")] = 1, -1
_LONE_SURROGATE = re.compile(
    rb"\\u(?:[dD][89abAB]\w\w(?!\\u[dD][c-fC-F])|[dD][c-fC-F]\w\w(?<!\\u[dD][89abAB].{8}))"
)
_QUOTE, _COMMA = b'",'


async def check_outline(
    text: bytes | memoryview, max_depth: int, level: int | None, max_members: int, too_many: str
) -> None:
    """Refuse deep nesting, and too many members at `level`: 1 is the outermost container, None is all.

    It yields to the event loop between chunks.
    """
    if len(text) <= SMALL_BYTES:
        structure = bytes(text).translate(None, _NOT_MARKS)
        if structure.count(b"[") + structure.count(b"{") <= max_depth and len(structure) < max_members:
            return
    depth, members, in_string, escape = 0, 1, 0, b""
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
            steps = _STEP[marks]
            depths = np.cumsum(steps, dtype=np.int32) + depth
            depth = int(depths[-1])
            if depths.max() > max_depth:
                raise Invalid(f"the JSON is nested deeper than the limit of {max_depth} levels")
            if depths.min() < 0:
                raise Malformed("the body isn't JSON: it closes more brackets than it opens")
            commas = marks == _COMMA
            members += int(np.count_nonzero(commas & (depths == level) if level else commas | (steps > 0)))
            if members > max_members:
                raise TooLarge(too_many)
        await asyncio.sleep(0)


def check_surrogates(text: bytes | bytearray | memoryview | msgspec.Raw) -> None:
    """For a text that a parser has refused, which takes half of a pair for a text that is cut short."""
    if _LONE_SURROGATE.search(bytes(text).replace(b"\\\\", b"__")):
        raise Malformed(
            "a string holds half of a surrogate pair, as when it is cut in the middle of an emoji; "
            "cut it between characters"
        ) from None


@contextmanager
def refusing_bad_json(text: bytes | memoryview | msgspec.Raw, shape: str) -> Iterator[None]:
    """Turn the parser's errors into refusals. `shape` says what would be valid."""
    try:
        try:
            yield
        except msgspec.ValidationError as error:
            msgspec.json.decode(text, type=msgspec.Raw)  # the parser stopped early; the rest may not be JSON
            raise Invalid(f"{shape}: {str(error)[:200]}") from None
    except msgspec.DecodeError as error:
        check_surrogates(text)
        cause = str(error).removeprefix("JSON is malformed: ")
        raise Malformed(f"the body isn't JSON: {cause[0].lower()}{cause[1:]}") from None
    except UnicodeDecodeError:
        raise Malformed("the body isn't JSON: it isn't UTF-8") from None
