"""Writing predictions as JSON Lines, CSV or Parquet."""

import base64
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import IO, Any

import orjson
import polars as pl
from polars.io.plugins import register_io_source

from demur_model.manifest import Manifest
from demur_training.predict.batches import Batch

_ROWS_A_GROUP = 2048
_CELLS_A_GROUP = 250_000
# A spreadsheet runs a cell that starts with one of these, unless the cell is a number.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^\s*[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?\s*$"


class Output:
    """Kept columns come first, under names that no field of a prediction has."""

    def __init__(self, manifest: Manifest, keep: Sequence[str]) -> None:
        self._manifest = manifest
        vector, names = pl.List(pl.Float32), pl.List(pl.String)
        source = pl.Struct(
            {"present": pl.Boolean, "label": pl.String, "vacuity": pl.Float32, "trust": pl.Float32}
        )
        self._schema: dict[str, Any] = {
            **{"label": pl.String, "abstain": pl.Boolean, "reasons": names},
            **dict.fromkeys(("belief", "plausibility", "interval"), vector),
            **{"vacuity": pl.Float32, "conflict": pl.Float32, "probability": vector, "prediction_set": names},
            "sources": pl.Struct({entry.name: source for entry in manifest.sources}),
        }
        self._flat = self._flat_columns()
        taken = {*self._schema, *self._flat}
        self.kept_names: list[str] = []
        for given in keep:
            name = given
            while name in taken or (name != given and name in keep):
                name = f"input_{name}"
            taken.add(name)
            self.kept_names.append(name)

    def write_json_lines(self, batches: Iterable[Batch], file: IO[bytes]) -> None:
        for batch in batches:
            records = batch.records
            if batch.kept:
                rows = zip(*(column.to_list() for column in batch.kept), strict=True)
                kept = (dict(zip(self.kept_names, row, strict=True)) for row in rows)
                records = [start | record for start, record in zip(kept, records, strict=True)]
            file.write(_json_lines(records))

    def write_csv(self, batches: Iterable[Batch], file: IO[bytes]) -> None:
        header = _as_text_in_a_spreadsheet(pl.Series([*self.kept_names, *self._flat]))
        file.write(header.to_frame().transpose().write_csv(include_header=False).encode())
        for kept, frame in self._groups(batches):
            columns = [*map(_plain, kept), *frame.select(**self._flat)]
            safe = [_as_text_in_a_spreadsheet(column) for column in columns]
            file.write(pl.DataFrame(safe).write_csv(include_header=False).encode())

    def write_parquet(self, batches: Iterable[Batch], file: IO[bytes]) -> None:
        frames = (
            pl.DataFrame(
                [*(_plain(column) if column.dtype == pl.Object else column for column in kept), *frame]
            )
            for kept, frame in self._groups(batches)
        )
        first = next(frames, pl.DataFrame(schema=dict.fromkeys(self.kept_names, pl.String) | self._schema))
        failures: list[Exception] = []

        def source(*_: object) -> Iterator[pl.DataFrame]:
            try:
                yield from chain([first], frames)
            except Exception as error:  # Polars would wrap it in one of its own
                failures.append(error)

        classes = {"demur.classes": orjson.dumps(self._manifest.classes).decode()}
        rows = register_io_source(source, schema=first.schema)
        rows.sink_parquet(file, row_group_size=4 * max(1, first.height), metadata=classes)
        if failures:
            raise failures[0]

    def _groups(self, batches: Iterable[Batch]) -> Iterator[tuple[list[pl.Series], pl.DataFrame]]:
        """Batches joined into frames that are worth a call of Polars."""
        most = min(_ROWS_A_GROUP, _CELLS_A_GROUP // len(self._flat))
        kept, lines, rows = [], [], 0
        for batch in chain(batches, [None]):
            if batch is not None:
                kept.append(batch.kept)
                lines.append(_json_lines(batch.records))
                rows += len(batch.records)
            if rows and (batch is None or rows >= most):
                columns = zip(self.kept_names, zip(*kept, strict=True), strict=True)
                frame = pl.read_ndjson(io.BytesIO(b"".join(lines)), schema=self._schema)
                yield [pl.concat(parts, rechunk=True).alias(name) for name, parts in columns], frame
                kept, lines, rows = [], [], 0

    def _flat_columns(self) -> dict[str, pl.Expr]:
        """As `Predictions.to_polars` names them, with each class's belief too."""
        columns = {
            "label": pl.col("label"),
            "abstain": pl.col("abstain"),
            "reasons": pl.col("reasons").list.join("|").replace("", None),
            "belief": pl.col("interval").list.get(0),
            "plausibility": pl.col("interval").list.get(1),
            "vacuity": pl.col("vacuity"),
            "conflict": pl.col("conflict"),
        }
        if self._manifest.guarantee("set_coverage"):
            columns["prediction_set"] = pl.col("prediction_set").list.join("|")
        for field in ("probability", "belief"):
            for index, name in enumerate(self._manifest.classes):
                columns[f"{field}_{name}"] = pl.col(field).list.get(index)
        for index, source in enumerate(self._manifest.sources):
            columns[f"trust_{source.name}"] = pl.col("sources").struct[index].struct.field("trust")
        return columns


def _json_lines(records: Iterable[Any]) -> bytes:
    return b"".join([orjson.dumps(record, _spelled, orjson.OPT_APPEND_NEWLINE) for record in records])


def _spelled(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def _plain(column: pl.Series) -> pl.Series:
    """A column that a CSV file can hold."""
    if column.dtype in (pl.Categorical, pl.Enum):
        return column.cast(pl.String)
    if not column.dtype.is_nested() and column.dtype not in (pl.Binary, pl.Duration, pl.Object):
        return column
    spell = (
        _spelled
        if column.dtype in (pl.Binary, pl.Duration)
        else lambda cell: orjson.dumps(cell, _spelled).decode()
    )
    return pl.Series(
        column.name, [None if cell is None else spell(cell) for cell in column.to_list()], pl.String
    )


def _as_text_in_a_spreadsheet(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String or not (runs := column.str.contains(_FORMULA)).any():
        return column
    return ("'" + column).zip_with(runs & ~column.str.contains(_NUMBER), column).alias(column.name)
