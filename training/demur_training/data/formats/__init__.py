"""Opening a file, a DataFrame or a mapping of arrays as a table."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import polars as pl

from demur_model.errors import DataError
from demur_model.frames import is_frame
from demur_training.data.formats import arrays, delimited, frames, json_lines, matlab, workbook
from demur_training.data.formats.text_files import PACKINGS
from demur_training.data.table import Table

if TYPE_CHECKING:
    import pandas as pd

Data: TypeAlias = "str | os.PathLike[str] | pl.DataFrame | pd.DataFrame | Mapping[str, Any]"

_FORMATS = "CSV (.csv, .tsv, .txt), Excel (.xlsx), Parquet, JSON Lines (.jsonl), .npz and .mat"
_OTHER_FORMATS = {
    ".arff": "Put the columns' names in place of the lines up to @data, and rename it to .csv.",
    ".json": "Write one object a line, as .jsonl. In pandas: to_json(orient='records', lines=True).",
    ".zip": "Unpack it first.",
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "Save it as .xlsx or .csv."),
}


def open_table(data: Data, expected: Sequence[str], encoding: str, has_header: bool | None = True) -> Table:
    """`expected` names columns that should be there, which tells a header from a title.

    Where `has_header` is None, a file has one if it holds any of those names.
    """
    table: Table
    if isinstance(data, str | os.PathLike):
        table = _open_file(Path(data), expected, encoding, has_header)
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


def _open_file(path: Path, expected: Sequence[str], encoding: str, has_header: bool | None) -> Table:
    try:
        if path.exists() and not path.is_file():
            raise DataError(f"{path} is {'a folder' if path.is_dir() else 'a pipe or a device'}, not a file.")
        with path.open("rb") as file:
            if not file.read(1):
                raise DataError(f"{path} is empty.")
    except OSError as error:
        raise DataError(f"{path} can't be read: {error.strerror}.") from error
    is_packed = path.suffix.lower() in PACKINGS
    match suffix := (path.with_suffix("") if is_packed else path).suffix.lower():
        case ".csv" | ".tsv" | ".tab" | ".txt" | ".data" | ".dat":
            return delimited.DelimitedTable(path, expected, encoding, has_header)
        case ".jsonl" | ".ndjson":
            return json_lines.JsonLinesTable(path, encoding)
        case _ if is_packed:
            raise DataError(
                f"{path} is compressed, and its name doesn't say that it holds CSV or JSON Lines. Unpack it."
            )
        case ".parquet" | ".pq":
            return frames.ParquetTable(path)
        case ".npz":
            return arrays.from_npz(path)
        case ".mat":
            return matlab.from_mat(path, expected)
        case ".xlsx" | ".xlsm":
            return workbook.WorkbookTable(path, expected, has_header)
    advice = _OTHER_FORMATS.get(suffix, f"It reads {_FORMATS}.")
    raise DataError(f"{path} has a suffix that Demur doesn't read. {advice}")
