"""Opening a file, a DataFrame or a mapping of arrays as a table."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import polars as pl

from demur_model.errors import DataError
from demur_model.frames import is_frame
from demur_training.data.formats import arrays, delimited, frames, json_lines, matlab, workbook
from demur_training.data.table import Table

if TYPE_CHECKING:
    import pandas as pd

Data: TypeAlias = "str | os.PathLike[str] | pl.DataFrame | pd.DataFrame | Mapping[str, Any]"

_FORMATS = "CSV (.csv, .tsv, .txt), Excel (.xlsx), Parquet, JSON Lines (.jsonl), .npz and .mat"


def open_table(data: Data, expected: Sequence[str], encoding: str) -> Table:
    """`expected` names columns that should be there, which tells a header from a title."""
    table: Table
    if isinstance(data, str | os.PathLike):
        table = _open_file(Path(data), expected, encoding)
        table.folder = Path(data).parent
    elif isinstance(data, pl.DataFrame):
        table = frames.PolarsTable(data)
    elif isinstance(data, Mapping):
        table = arrays.from_mapping(data)
    elif is_frame(data, "pandas"):
        table = frames.PandasTable(data, expected)
    else:
        raise DataError(
            "The data must be a path, a pandas or Polars DataFrame, or a mapping of names to arrays, "
            f"not {type(data).__name__}."
        )
    return table


def _open_file(path: Path, expected: Sequence[str], encoding: str) -> Table:
    try:
        if path.exists() and not path.is_file():
            raise DataError(f"{path} is {'a folder' if path.is_dir() else 'a pipe or a device'}, not a file.")
        with path.open("rb") as file:
            if not file.read(1):
                raise DataError(f"{path} is empty.")
    except OSError as error:
        raise DataError(f"{path} can't be read: {error.strerror}.") from error
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".tab" | ".txt":
            return delimited.DelimitedTable(path, expected, encoding)
        case ".parquet" | ".pq":
            return frames.ParquetTable(path)
        case ".npz":
            return arrays.from_npz(path)
        case ".mat":
            return matlab.from_mat(path, expected)
        case ".jsonl" | ".ndjson":
            return json_lines.JsonLinesTable(path, encoding)
        case ".xlsx" | ".xlsm":
            return workbook.WorkbookTable(path, expected)
    raise DataError(f"{path} has a suffix that Demur doesn't read. It reads {_FORMATS}.")
