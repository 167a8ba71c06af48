"""Reading a text file's lines."""

import bz2
import codecs
import gzip
import lzma
import zlib
from collections.abc import Callable, Generator
from itertools import count
from pathlib import Path
from typing import Any

from demur_model.errors import DataError, SettingsError
from demur_training.data import limits

PACKINGS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ADVICE = "Name its encoding with --encoding: Excel on Windows often writes cp1252 or utf-16."


def read_lines(path: Path, encoding: str) -> Generator[str, None, None]:
    """Each line with its end, and without a byte-order mark."""
    try:
        codec = codecs.lookup(encoding).name
        opener = PACKINGS.get(path.suffix.lower(), open)
        file = opener(path, "rt", encoding="utf-8-sig" if codec == "utf-8" else codec, newline="")
    except LookupError:
        raise SettingsError(
            f"--encoding {encoding!r} is not a text encoding. Common ones are utf-8, cp1252 and utf-16."
        ) from None
    with file:
        try:
            for number in count(1):
                if not (line := file.readline(limits.LINE_CHARACTERS + 1)):
                    return
                if len(line) > limits.LINE_CHARACTERS:
                    limits.check(f"{path}, row {number},", len(line), limits.LINE_CHARACTERS, "characters")
                if "\0" in line:
                    raise DataError(f"{path} is not {encoding} text: row {number} has a zero byte. {_ADVICE}")
                yield line
        except UnicodeError:
            raise DataError(f"{path} is not {encoding} text. {_ADVICE}") from None
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise DataError(f"{path} is damaged or cut short: {error}.") from error
