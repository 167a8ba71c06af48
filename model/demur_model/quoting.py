"""Users' names, and numbers, inside our sentences."""

import re
import unicodedata
from collections.abc import Sequence

MOST_NAMES = 20
NOTHING = "–"
# A spreadsheet runs a cell that starts with one of these, unless the cell is a number. Such a cell gets a
# leading apostrophe. So does one that looks as if it had got one, so that a reader can take it off again.
FORMULA = r"'*(?:[\s\x1c-\x1f]*[=+\-@]|[\t\r])"
NUMBER = r"^\s*[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?\s*$"
# Control characters, line breaks, and marks that set the direction of what follows.
_STEERING = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMES:,} more" if len(names) > MOST_NAMES else ""
    return ", ".join(map(quoted, names[:MOST_NAMES])) + more


def quoted(name: str) -> str:
    return f"'{legible(name)}'"


def legible(name: str) -> str:
    """A user's name as they wrote it, but unable to steer a terminal or to reorder the text around it."""
    text = _STEERING.sub(lambda found: found[0].encode("unicode_escape").decode(), name)
    right_to_left = any(unicodedata.bidirectional(letter) in ("R", "AL", "AN") for letter in text)
    return f"\N{FIRST STRONG ISOLATE}{text}\N{POP DIRECTIONAL ISOLATE}" if right_to_left else text


def percent(share: float | None) -> str:
    """A measured share. Only none is 0% and only all is 100%."""
    if share is None:
        return NOTHING
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def stated(share: float) -> str:
    """A share that the user chose, without rounding."""
    return f"{100 * share:.10g}%"


def stated_range(ends: Sequence[float | None]) -> str:
    """As `--valid` takes it."""
    return ":".join("" if end is None else f"{end:.7g}" for end in ends)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
