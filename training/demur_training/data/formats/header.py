"""Finding the header and the end of a table that people have written around."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from demur_training.data.column_names import tidy
from demur_training.data.table import Chunk, chunk_rows

SEARCHED_ROWS = 200


def find_header(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> tuple[int, int]:
    """The header's index, and how many of the expected names it holds.

    It is the first row that holds the most of them and is about as full as any such row.
    """
    wanted = set(expected)
    names = [{tidy(cell) for cell in row} if _has_words(row, wanted) else set() for row in rows]
    found = [len(wanted & cells) for cells in names]
    most = max(found)
    filled = [sum(map(bool, map(str.strip, row))) for row in rows]
    fullest = max(count for count, hits in zip(filled, found, strict=True) if hits == most)
    enough = fullest - 1 if most and fullest > 3 else fullest if most else fullest // 2 + (fullest > 0)
    enough = max(enough, min(fullest, 1))
    return next(index for index, hits in enumerate(found) if hits == most and filled[index] >= enough), most


def _has_words(row: Sequence[str], wanted: set[str]) -> bool:
    """A quick look that spares tidying every cell of a wide table's rows."""
    return not wanted.isdisjoint(map(str.strip, row)) or not "".join(row).isascii()


def title_note(origin: str, rows: Sequence[Sequence[str]], header: int, number: int) -> list[str]:
    if any(cell.strip() for row in rows[:header] for cell in row):
        return [f"{origin}: the header is row {number}, and what is above it is left out."]
    return []


def without_empty_end(chunks: Iterable[tuple[Chunk, NDArray[np.bool_]]]) -> Iterator[Chunk]:
    """Takes chunks and which of their rows are empty. Empty rows between others stay, to keep their place."""
    waiting: list[range] = []
    for chunk, empty in chunks:
        end = len(chunk) - int(empty[::-1].argmin()) if not empty.all() else 0
        if end:
            for rows in waiting:
                for start in range(0, len(rows), step := chunk_rows(chunk.frame.width)):
                    numbers = np.array(rows[start : start + step])
                    yield replace(chunk, frame=chunk.frame.clear(len(numbers)), rows=numbers)
            waiting.clear()
            yield replace(chunk, frame=chunk.frame.head(end), rows=chunk.rows[:end])
        if end < len(chunk):
            waiting.append(range(chunk.rows[end], chunk.rows[end] + len(chunk) - end))
