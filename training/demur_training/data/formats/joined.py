"""Several tables as one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from demur_training.data.columns.spellings import as_text
from demur_training.data.table import Chunk, Table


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
