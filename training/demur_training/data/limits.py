"""The largest input that is read. docs/data.md states each of these."""

from demur_model.errors import DataError

ROWS = 10_000_000
"""Labelled rows are held in memory. `predict` streams, and has no limit."""
CELLS = 1_000_000_000
COLUMNS = 50_000
VIEWS = 200
CLASSES = 1_000
CATEGORIES = 1_000
LINE_CHARACTERS = 16_000_000
WORKBOOK_BYTES = 500_000_000
WORKBOOK_CELLS = 50_000_000
ARRAY_BYTES = 16_000_000_000


def check(origin: str, count: int, limit: int, things: str, advice: str = "") -> None:
    if count > limit:
        raise DataError(f"{origin} has more {things} than the limit of {limit:,}. {advice}".rstrip())
