"""Writing frames to one Parquet file as they are made."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import IO

import polars as pl
from polars.io.plugins import register_io_source


def sink_parquet(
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
