"""Opening files, folders of images and DataFrames, one or several, as one table."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from demur_training.data.columns.spellings import as_text
from demur_training.data.formats import Data, open_table
from demur_training.data.media.folder import read_folder
from demur_training.data.table import Chunk, Table
from demur_training.reporter import Reporter


class JoinedTable(Table):
    """Columns are matched by name, and read as text. A file that lacks one has gaps there."""

    def __init__(self, parts: Sequence[Table], images: Sequence[str]) -> None:
        names = dict.fromkeys(name for part in parts for name in part.columns)
        super().__init__(" + ".join(part.origin for part in parts), names)
        self.parts, self._images = parts, images
        self.arrays = {name: columns for part in parts for name, columns in part.arrays.items()}
        self.semicolons = any(part.semicolons for part in parts)

    def accept_other_case(self, names: Sequence[str]) -> None:
        super().accept_other_case(names)
        for part in self.parts:
            part.accept_other_case(names)

    def _read(self, names: Sequence[str]) -> Iterator[Chunk]:
        categorical: set[str] | None = None
        for part in self.parts:
            for chunk in part.chunks([name for name in names if part.has(name)] or part.columns[:1]):
                if categorical is None:  # the first file's types say which codes are categories
                    categorical = {
                        each.name for each in chunk.frame if each.dtype in (pl.Categorical, pl.Enum)
                    }
                columns = [self._cells(part, chunk, name) for name in names]
                frame = pl.DataFrame(columns).cast(dict.fromkeys(categorical & set(names), pl.Categorical))
                yield replace(chunk, frame=frame)

    def _cells(self, part: Table, chunk: Chunk, name: str) -> pl.Series:
        if not part.has(name):
            return pl.repeat(None, len(chunk), dtype=pl.String, eager=True).alias(name)
        cells = chunk[name]
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
            return cells
        cells = as_text(cells)
        if name in self._images:  # each file's paths start from its own folder
            folder = part.folder.resolve()
            paths = [
                path and (path if "://" in path else str(folder / path)) for path in cells.str.strip_chars()
            ]
            return pl.Series(name, paths, pl.String)
        return cells


def require_in_each(table: Table, names: Sequence[str], purpose: str = "") -> None:
    for part in table.parts if isinstance(table, JoinedTable) else ():
        part.require(names, purpose)


def open_sources(
    data: "Data | Sequence[Data]",
    label: str,
    images: Sequence[str],
    expected: Sequence[str],
    encoding: str,
    reporter: Reporter,
    has_header: bool | None = True,
) -> Table:
    parts = [
        read_folder(Path(each), label, images[0])
        if isinstance(each, str | os.PathLike) and len(images) == 1 and Path(each).is_dir()
        else open_table(each, expected, encoding, has_header)
        for each in sources_of(data)
    ]
    for note in (note for part in parts for note in part.notes):
        reporter.note(note)
    return parts[0] if len(parts) == 1 else JoinedTable(parts, images)


def sources_of(data: Any) -> list[Any]:
    """A list of paths or DataFrames is several sources. Any other list is left for `open_table` to refuse."""
    is_several = isinstance(data, list | tuple) and all(
        isinstance(each, str | os.PathLike) or hasattr(each, "columns") for each in data
    )
    return list(data) if is_several and data else [data]
