"""Writing predictions as JSON Lines, CSV or Parquet."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import IO, Any

import msgspec
import polars as pl
from polars.io.plugins import register_io_source

from demur_model.errors import SettingsError
from demur_model.files import check_writable, replacing
from demur_model.manifest import Manifest
from demur_model.prediction import drivers_in_words
from demur_model.quoting import FORMULA, NUMBER
from demur_training.predict.batches import Batch, one_ahead

_encode = msgspec.json.Encoder(enc_hook=str).encode


class Output:
    """Kept columns come first, under names that no field of a prediction has."""

    def __init__(self, manifest: Manifest, keep: Sequence[str], no_answers: pl.DataFrame) -> None:
        self._manifest, self._schema = manifest, no_answers.schema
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
        """Spelling the numbers takes about as long as the model, so it goes on beside the next batch."""
        with ThreadPoolExecutor(1) as pool:
            for spelled in one_ahead(pool.submit(self._json_lines, batch) for batch in batches):
                file.write(spelled.result())
                # The disk starts on it now, or the last sync would wait for all rows. Only Linux's files can.
                with suppress(AttributeError, OSError):
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def write_csv(self, batches: Iterable[Batch], file: IO[bytes]) -> None:
        file.write(_as_csv(pl.DataFrame(schema=[*self.kept_names, *self._flat])))
        for batch in batches:
            columns = [*self._renamed(batch), *batch.answers.select(**self._flat)]
            file.write(_as_csv(pl.DataFrame(columns), has_header=False))

    def write_parquet(self, batches: Iterable[Batch], file: IO[bytes]) -> None:
        frames = (_for_parquet([*self._renamed(batch), *batch.answers]) for batch in batches)
        first = next(
            frames, pl.DataFrame(schema={**dict.fromkeys(self.kept_names, pl.String), **self._schema})
        )
        classes = {"demur.classes": _encode(self._manifest.classes).decode()}
        _sink_parquet(first, frames, file, classes)

    def _json_lines(self, batch: Batch) -> bytes:
        # With the digits of a double, as the service writes them.
        doubles = {name: _widened(dtype) for name, dtype in self._schema.items() if name != "explanation"}
        batch.answers.select(*doubles).cast(pl.Schema(doubles)).write_ndjson(buffer := BytesIO())
        text = buffer.getvalue()
        if batch.explanations:
            told = zip(text.splitlines(), map(_encode, batch.explanations), strict=True)
            text = b"".join(b'%b,"explanation":%b}\n' % (line[:-1], own) for line, own in told)
        if batch.kept:
            pairs = zip(
                _json_objects(list(self._renamed(batch))), text.splitlines(keepends=True), strict=True
            )
            text = b"".join(b"%b,%b" % (start[:-1], line[1:]) for start, line in pairs)
        return text

    def _renamed(self, batch: Batch) -> Iterator[pl.Series]:
        return map(pl.Series.alias, batch.kept, self.kept_names)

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
        if self._manifest.has_sets:
            columns["prediction_set"] = pl.col("prediction_set").list.join("|")
        for field in ("probability", "belief"):
            for index, name in enumerate(self._manifest.classes):
                columns[f"{field}_{name}"] = pl.col(field).list.get(index)
        for index, source in enumerate(self._manifest.sources):
            columns[f"trust_{source.name}"] = pl.col("sources").struct[index].struct.field("trust")
        if "explanation" in self._schema:
            columns["explanation"] = pl.col("explanation").struct.field("text")
            drivers = pl.col("explanation").struct.field("drivers")
            columns["drivers"] = drivers.map_elements(drivers_in_words, pl.String)
        return columns


def check_output(output: Path, *inputs: Path) -> None:
    if output.suffix.lower() not in (".jsonl", ".csv", ".parquet"):
        raise SettingsError(f"{output} must end in .jsonl, .csv or .parquet, which chooses its format.")
    check_writable(output)
    if output.resolve() in [path.resolve() for path in inputs]:
        raise SettingsError(f"{output} is an input, and would be overwritten; give another name to write.")


@contextmanager
def writing(output: Path) -> Iterator[IO[bytes]]:
    try:
        with replacing(output) as draft, draft.open("wb") as file:
            yield file
    except OSError as error:
        raise SettingsError(f"{output} can't be written: {error.strerror or error}.") from error


def write_table(frame: pl.DataFrame, output: Path, separator: str = ",") -> None:
    """Any other rows, in the format that the name ends in."""
    with writing(output) as file:
        match output.suffix.lower():
            case ".parquet":
                _sink_parquet(_for_parquet(frame), (), file, {})
            case ".jsonl":
                file.writelines(line + b"\n" for line in _json_objects(frame.get_columns()))
            case _:
                unquoted = frame.with_columns(pl.col(pl.String).replace("", None))
                file.write(_as_csv(unquoted, separator=separator))


def _as_csv(frame: pl.DataFrame, *, has_header: bool = True, separator: str = ",") -> bytes:
    parts = [pl.DataFrame(_as_text_in_a_spreadsheet(_plain(column)) for column in frame)]
    if has_header:
        parts.insert(0, _as_text_in_a_spreadsheet(pl.Series(frame.columns)).to_frame().transpose())
    return "".join(part.write_csv(include_header=False, separator=separator) for part in parts).encode()


def _for_parquet(columns: Iterable[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame([_plain(column) if column.dtype == pl.Object else column for column in columns])


def _sink_parquet(
    first: pl.DataFrame, rest: Iterable[pl.DataFrame], file: IO[bytes], metadata: dict[str, str]
) -> None:
    """Raises what `rest` raises, and OSError if the file can't be written."""
    failures: list[BaseException] = []

    def source(*_: object) -> Iterator[pl.DataFrame]:
        try:
            for frame in chain([first], rest):
                if failures:
                    return
                yield frame
        except Exception as error:  # Polars would wrap it in one of its own
            failures.append(error)

    rows = register_io_source(source, schema=first.schema)
    # A main thread that waited inside Polars would hear no signal until the last row.
    with ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(
                rows.sink_parquet, file, row_group_size=max(1, first.height), metadata=metadata
            ).result()
        except pl.exceptions.PolarsError as error:
            failures.append(OSError(str(error).rpartition("underlying IO error: ")[2]))
        except BaseException as error:
            failures.append(error)
    if failures:
        raise failures[0]


def _json_objects(columns: Sequence[pl.Series]) -> Iterator[bytes]:
    names = [column.name for column in columns]
    return (
        _encode(dict(zip(names, row, strict=True))) for row in zip(*map(_json_cells, columns), strict=True)
    )


def _widened(dtype: Any) -> Any:
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _widened(field.dtype) for field in dtype.fields})
    if isinstance(dtype, pl.List):
        return pl.List(_widened(dtype.inner))
    return pl.Float64 if dtype == pl.Float32 else dtype


def _json_cells(column: pl.Series) -> list[Any]:
    if column.dtype not in (pl.Duration, pl.Datetime):
        return column.to_list()
    spell = str if column.dtype == pl.Duration else datetime.isoformat
    return [None if cell is None else spell(cell) for cell in column.to_list()]


def _plain(column: pl.Series) -> pl.Series:
    """A column that a CSV file can hold."""
    if column.dtype in (pl.Categorical, pl.Enum):
        return column.cast(pl.String)
    if not column.dtype.is_nested() and column.dtype not in (pl.Binary, pl.Duration, pl.Object):
        return column
    texts = [None if cell is None else _encode(cell).decode() for cell in _json_cells(column)]
    spelled = pl.Series(column.name, texts, pl.String)
    return spelled.str.strip_chars('"') if column.dtype in (pl.Binary, pl.Duration) else spelled


def _as_text_in_a_spreadsheet(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String or not (runs := column.str.contains(f"^{FORMULA}")).any():
        return column
    return ("'" + column).zip_with(runs & ~column.str.contains(NUMBER), column).alias(column.name)
