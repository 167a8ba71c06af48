"""`demur export`: stored rows as a file that training reads."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import Connection, exists, select

from demur_model.errors import SettingsError
from demur_model.guarantees import MODEL_LABELLED
from demur_model.quoting import listed, quoted
from demur_service.store.database import Database
from demur_service.store.export.columns import Columns
from demur_service.store.export.files import check_output, write_rows
from demur_service.store.identifiers import first_id_at, moment_of, to_datetime, to_moment
from demur_service.store.labels import histories
from demur_service.store.records import Filter, find_ids, load
from demur_service.store.sample import read_sample
from demur_service.store.schema import predictions, sample
from demur_service.store.versions import VersionKey, manifest_of, revisions

_CELLS_A_PAGE = 100_000
_ROWS_A_PAGE = 2000
# A row without a label counts against a bound, so a sample with more of them would certify nothing.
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


def export(database: Database, wanted: Filter, output: Path, *, only_sample: bool = False) -> Export:
    """The period's random sample goes in whole, whatever else is wanted.

    Each page is read on its own, so that a long export keeps nothing waiting.
    """
    check_output(output)
    counts = Counter[str]()
    with database.reading() as connection:
        keys = _versions(connection, database.name, wanted.model)
        manifests = {key.version: manifest_of(connection, key) for key in keys}
        # Ids may run a little ahead of this machine's clock.
        latest = max(
            (moment_of(name) + 1 for name in find_ids(connection, Filter(), 1, newest_first=True)), default=0
        )
        wanted = replace(wanted, model=keys[0].model, until=wanted.until or to_datetime(latest))
        sampled = sorted(name for key in keys for name in _random_sample(connection, key, wanted, counts))
    columns, in_sample = Columns(manifests), set(sampled)

    def pages() -> Iterator[list[dict[str, Any]]]:
        after, size = "", max(1, min(_ROWS_A_PAGE, _CELLS_A_PAGE // columns.cells_a_row))
        while True:
            with database.reading() as connection:
                found = [] if only_sample else find_ids(connection, wanted, size, after)
                first = bisect_right(sampled, after)
                if not (ids := sorted({*found, *sampled[first : first + size]})[:size]):
                    return
                stored = load(connection, ids)
                said = histories(connection, [row.prediction_id for row in stored if row.labelled])
            after = stored[-1].prediction_id if stored else ids[-1]
            rows = [
                columns.row(row, said.get(row.prediction_id), row.prediction_id in in_sample)
                for row in stored
                if row.instance
            ]
            counts.update(rows=len(rows), no_inputs=len(stored) - len(rows))
            for row in rows:
                if row[columns.label] is None:
                    counts["sample_unlabelled"] += row["_random_sample"]
                else:
                    counts.update(labelled=1, sample=row["_random_sample"])
                    counts["model_labelled"] += row["_labelled_by"] == MODEL_LABELLED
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


def _random_sample(
    connection: Connection, key: VersionKey, wanted: Filter, counts: Counter[str]
) -> list[str]:
    drawn = read_sample(connection, key)
    ids = np.array(drawn.ids, np.str_)
    in_period = drawn.served_by == key.version
    if wanted.since:
        in_period &= ids >= first_id_at(to_moment(wanted.since))
    if wanted.until:
        in_period &= ids < first_id_at(to_moment(wanted.until))
    rows = drawn.covered(in_period, _SAMPLE_LABELLED)
    counts["unreached"] += int(drawn.labelled[in_period].sum() - drawn.labelled[rows].sum())

    # An expired row can't be written, so the labelled ones of its time would pass for a whole sample.
    is_kept = exists().where(predictions.c.prediction_id == sample.c.prediction_id)
    gone = select(sample.c.prediction_id).filter_by(**key._asdict(), truth=None).where(~is_kept)
    if expired := set(connection.scalars(gone)).intersection(ids[rows].tolist()):
        later = rows[ids[rows] > max(expired)]
        counts["before_expired"] += int(drawn.labelled[rows].sum() - drawn.labelled[later].sum())
        rows = later
    return [drawn.ids[row] for row in rows]


def _notes(counts: Counter[str]) -> Iterator[str]:
    if number := counts["model_labelled"]:
        yield f"Model-labelled, by the fallback: {number:,} of them."
    if number := counts["no_inputs"]:
        yield f"Left out {number:,} rows whose inputs weren't stored (DEMUR_STORE_INPUTS)."
    if number := counts["sample_unlabelled"]:
        yield (
            f'The random sample also has {number:,} rows without a label, such as "can\'t tell". '
            "They count against a bound."
        )
    if number := counts["unreached"]:
        yield (
            f"{number:,} labelled audit rows aren't in the random sample: many drawn with them have none, "
            "so they may have been picked. They join it as the review queue is worked off."
        )
    if number := counts["before_expired"]:
        yield f"{number:,} labelled audit rows aren't in it, since others of their time expired unlabelled."
