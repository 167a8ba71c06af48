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
    held = [wanted.intersection(map(tidy, row)) if _may_hold(row, wanted) else set() for row in rows]
    filled = [sum(map(bool, map(str.strip, row))) for row in rows]
    first_full = next(
        index for index, count in enumerate(filled) if 2 * count > max(filled) or not any(filled)
    )
    most = max(map(len, held))
    holding = [index for index, names in enumerate(held) if len(names) == most]
    fullest = max(filled[index] for index in holding)
    # One cell short may be the header of a saved index.
    header = next(index for index in holding if filled[index] >= fullest - (fullest > 3))
    # A name that is mistaken may be a class, and so stand in the rows below the header.
    if most == 1 and header > first_full and any(rows[i] != rows[header] for i in holding if i > header):
        most = 0
    return (header, most) if most else (first_full, 0)


def _may_hold(row: Sequence[str], wanted: set[str]) -> bool:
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
