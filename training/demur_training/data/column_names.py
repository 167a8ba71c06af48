"""Finding the columns that a user names."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from demur_model.views.words import tidy as tidy

# How pandas, R and Excel name a column that had no name, and how pandas saves an index to Parquet.
_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?|\.\.\.\d+|__index_level_\d+__")


def tidy_header(names: Iterable[object]) -> tuple[str, ...]:
    """A column without a name gets the one that pandas would give it."""
    given = [tidy(name) for name in names]
    taken = set(given)
    return tuple(
        name or f"Unnamed: {index}" + ".1" * (f"Unnamed: {index}" in taken)
        for index, name in enumerate(given)
    )


def is_unnamed(name: str) -> bool:
    return _UNNAMED.fullmatch(name) is not None


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:59]}…")


def listed(names: Iterable[object], most: int = 8) -> str:
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


def suggestion(name: str, known: Sequence[str]) -> str:
    """A sentence that helps with a name which isn't among the known ones."""
    folded = {candidate.casefold(): candidate for candidate in known}
    if near := get_close_matches(name.casefold(), folded, 1):
        return f"Did you mean {quoted(folded[near[0]])}?"
    return f"Its columns include {listed(known, 12)}." if known else ""


def numbered(count: int) -> list[str]:
    """The names of a file without a header."""
    return [f"column_{number}" for number in range(1, count + 1)]


def is_numbered(name: str) -> bool:
    return re.fullmatch(r"column_[1-9][0-9]*", name) is not None
