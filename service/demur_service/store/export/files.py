"""Writing pages of rows as Parquet, CSV or JSON Lines."""

import csv
import hashlib
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec.json import Encoder, encode
from PIL import Image

from demur_model.errors import SettingsError
from demur_model.files import check_writable, replacing
from demur_model.quoting import FORMULA, NUMBER
from demur_service.store.export.columns import CellType

Pages = Iterable[list[dict[str, Any]]]
Types = Mapping[str, CellType]

_PARQUET_GROUP_ROWS = 8192
_PARQUET_GROUP_BULKY_ROWS = 64
_runs_in_a_spreadsheet = re.compile(f"(?!{NUMBER}){FORMULA}").match


def check_output(output: Path) -> None:
    if output.suffix.lower() not in _WRITERS:
        raise SettingsError(f"{output} must end in .parquet, .csv or .jsonl, which chooses its format.")
    check_writable(output)


def write_rows(pages: Pages, types: Types, output: Path) -> None:
    """The file takes its name only when it is whole."""
    write = _WRITERS[output.suffix.lower()]
    if write is not _write_parquet:
        pages = _with_images_as_files(pages, types, output.with_name(f"{output.stem}_images"))
    try:
        with replacing(output) as draft:
            write(pages, types, draft)
    except OSError as error:
        raise SettingsError(f"{output} can't be written: {error.strerror or error}.") from error


def _with_images_as_files(pages: Pages, types: Types, folder: Path) -> Pages:
    """A file is named for its row and its content, so that an earlier export's images stay as they are."""
    names = [name for name, kind in types.items() if kind == "image"]
    for rows in pages:
        for row, name in ((row, name) for row in rows for name in names if row[name]):
            suffix = (Image.open(io.BytesIO(row[name])).format or "").lower().replace("mpo", "jpeg")
            path = folder / f"{row['_prediction_id']}-{hashlib.sha256(row[name]).hexdigest()[:8]}.{suffix}"
            folder.mkdir(exist_ok=True)
            path.write_bytes(row[name])
            row[name] = f"{folder.name}/{path.name}"
        yield rows


def _write_json_lines(pages: Pages, types: Types, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(map(Encoder().encode_lines, pages))


def _write_csv(pages: Pages, types: Types, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_csv_cell, types))
        for rows in pages:
            writer.writerows(map(_csv_cell, row.values()) for row in rows)


def _csv_cell(cell: object) -> object:
    if isinstance(cell, str):
        cell = cell.replace("\0", "\N{REPLACEMENT CHARACTER}")  # no reader of text takes it
        return f"'{cell}" if _runs_in_a_spreadsheet(cell) else cell
    if isinstance(cell, list):
        return encode(cell).decode()
    return str(cell).lower() if isinstance(cell, bool) else cell


def _write_parquet(pages: Pages, types: Types, path: Path) -> None:
    import polars as pl
    from polars.io.plugins import register_io_source

    plain = {"number": pl.Float64(), "boolean": pl.Boolean(), "text": pl.String()}
    bulky = {"image": pl.Binary(), "readings": pl.List(pl.Float32), "channels": pl.List(pl.List(pl.Float32))}
    as_polars = plain | bulky
    schema = pl.Schema({name: as_polars[kind] for name, kind in types.items()})
    failures: list[Exception] = []

    def source(*_: object) -> Iterator[pl.DataFrame]:
        try:
            yield from (pl.DataFrame(rows, schema) for rows in pages)
        except Exception as error:  # Polars would wrap it in one of its own
            failures.append(error)

    group = _PARQUET_GROUP_BULKY_ROWS if bulky.keys() & types.values() else _PARQUET_GROUP_ROWS
    register_io_source(source, schema=schema).sink_parquet(path, row_group_size=group)
    if failures:
        raise failures[0]


_WRITERS = {".parquet": _write_parquet, ".csv": _write_csv, ".jsonl": _write_json_lines}
