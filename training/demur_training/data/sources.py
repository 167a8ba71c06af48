"""Opening files, folders of images and DataFrames, one or several, as one table."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from demur_training.data.formats import Data, open_table
from demur_training.data.formats.joined import JoinedTable
from demur_training.data.media.folder import read_folder
from demur_training.data.table import Table
from demur_training.reporter import Reporter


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
