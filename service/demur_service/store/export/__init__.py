"""`demur export`: stored rows as a file that training reads."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from demur_model.errors import SettingsError
from demur_model.quoting import listed, quoted
from demur_service.store.database import Database
from demur_service.store.export.columns import Columns
from demur_service.store.export.files import check_output, write_rows
from demur_service.store.identifiers import now, to_datetime
from demur_service.store.labels import histories
from demur_service.store.records import Filter, find_ids, load
from demur_service.store.sample import covered_rows, read_sample
from demur_service.store.versions import VersionKey, manifest_of, revisions

_CELLS_A_PAGE = 100_000
_ROWS_A_PAGE = 2000
# A certificate can't allow for rows without a label, as the live check does, so it may lack far fewer.
_SAMPLE_LABELLED = 0.8


@dataclass(frozen=True)
class Export:
    """What `export` wrote."""

    path: Path
    rows: int
    labelled: int
    random_sample: int
    """The labelled rows on which a certificate or an evaluation may rest."""
    notes: tuple[str, ...]

    def __str__(self) -> str:
        counts = f"{self.labelled:,} with a label, and {self.random_sample:,} of those in the random sample"
        return "\n".join([f"Wrote {self.rows:,} rows to {self.path}: {counts}.", *self.notes])


def export(database: Database, wanted: Filter, output: Path) -> Export:
    """Each page is read on its own, so that a long export keeps nothing waiting."""
    check_output(output)
    with database.reading() as connection:
        keys = _versions(connection, database.name, wanted.model)
        manifests = {key.version: manifest_of(connection, key) for key in keys}
        in_sample = {name for key in keys for name in _random_sample(connection, key)}
    columns, counts = Columns(manifests), Counter[str]()
    wanted = replace(wanted, model=keys[0].model, until=wanted.until or to_datetime(now()))

    def pages() -> Iterator[list[dict[str, Any]]]:
        after, size = None, max(1, min(_ROWS_A_PAGE, _CELLS_A_PAGE // columns.cells_a_row))
        while True:
            with database.reading() as connection:
                if not (ids := find_ids(connection, wanted, size, after)):
                    return
                stored = load(connection, ids)
                said = histories(connection, [row.prediction_id for row in stored if row.labelled])
            after = stored[-1].prediction_id if stored else ids[-1]
            rows = [
                columns.row(row, said.get(row.prediction_id), row.prediction_id in in_sample)
                for row in stored
                if row.instance
            ]
            counts.update(
                rows=len(rows),
                no_inputs=len(stored) - len(rows),
                labelled=sum(row[columns.label] is not None for row in rows),
                sample=sum(row["_random_sample"] for row in rows),
                drawn=sum(row["_audit"] and row[columns.label] is not None for row in rows),
            )
            yield rows

    write_rows(pages(), columns.types, output)
    return Export(
        output, counts["rows"], counts["labelled"], counts["sample"], (*_notes(counts), *columns.notes)
    )


def _versions(connection: Connection, store: str, model: str | None) -> list[VersionKey]:
    keys = list(revisions(connection))
    names = sorted({key.model for key in keys})
    if not names:
        raise SettingsError(f"The store {store} holds no prediction yet.")
    if model is None and len(names) > 1:
        raise SettingsError(f"The store holds the models {listed(names)}; choose one with --model.")
    if model is not None and model not in names:
        raise SettingsError(f"The store has no model {quoted(model)}; it holds {listed(names)}.")
    return [key for key in keys if model in (None, key.model)]


def _random_sample(connection: Connection, key: VersionKey) -> list[str]:
    drawn = read_sample(connection, key)
    return [
        drawn.ids[row] for row in covered_rows(drawn, _SAMPLE_LABELLED) if drawn.served_by[row] == key.version
    ]


def _notes(counts: Counter[str]) -> Iterator[str]:
    if counts["no_inputs"]:
        yield f"Left out {counts['no_inputs']:,} rows whose inputs weren't stored (DEMUR_STORE_INPUTS)."
    if early := counts["drawn"] - counts["sample"]:
        yield (
            f"{early:,} labelled audit rows aren't in the random sample: many drawn with them have no label, "
            "so they may have been picked. They join it as the review queue is worked off."
        )
