"""Finding the header and the end of a table that people have written around."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from demur_model.errors import DataError
from demur_model.views.numbers import read_number
from demur_training.data.column_names import listed, tidy
from demur_training.data.table import Chunk, chunk_rows

SEARCHED_ROWS = 200


def find_header(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> tuple[int, int]:
    """The header's index, and how many of the expected names it holds.

    It is the first row that holds the most of them and is about as full as any such row.
    """
    wanted = set(map(str.casefold, expected))
    held = [_names_in(row, wanted) for row in rows]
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


def _names_in(row: Sequence[str], wanted: set[str]) -> set[str]:
    # Tidying every cell of a wide table's rows would be slow.
    cells = map(str.strip if "".join(row).isascii() else tidy, row)
    return wanted.intersection(map(str.casefold, cells))


def is_headless(has_header: bool | None, names_found: int) -> bool:
    return not names_found if has_header is None else not has_header


def check_header(origin: str, rows: Sequence[Sequence[str]], header: int, expected: Sequence[str]) -> None:
    """Refuses a first row whose cells are like those below them."""
    names = [name.strip() for name in rows[header]]
    body = [row for row in rows[header + 1 : header + 51] if len(row) == len(names) and row != rows[header]]
    alike, numbers = 0, []
    for name, cells in zip(names, zip(*body, strict=True), strict=False):
        recurs = name in map(str.strip, cells)
        if name in expected and not recurs:
            return
        number = read_number(name)
        numbers += [] if number is None else [number]
        alike += recurs or (number is not None and read_number(cells[0].strip()) is not None)
    steps = np.diff(numbers)
    # Numbers can be names too: 0, 1, 2 from pandas, or a spectrum's wavelengths.
    are_names = len(steps) > 0 and (
        (steps == 1).all() or (len(steps) > 5 and abs(np.sign(steps).sum()) == len(steps))
    )
    if 2 * alike > len(names) and not are_names:
        raise DataError(
            f"The header of {origin} seems to be missing: its first row holds {listed(names, 4)}, "
            "like the rows below. Add a row of names, or train with --no-header, "
            "which calls the columns column_1, column_2 and so on."
        )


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
