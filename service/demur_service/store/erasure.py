"""Deleting predictions: the old ones by and by, and named ones at once and for good."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, delete, exists, select, union, update

from demur_service.store import queue
from demur_service.store.database import Database, in_chunks
from demur_service.store.identifiers import DAY, first_id_at, given_key, is_prediction_id, to_datetime
from demur_service.store.records import Filter, find_ids
from demur_service.store.schema import labels, predictions, sample, shadows
from demur_service.store.versions import CountChanges, revisions

_ROWS_A_STEP = 500


class Forgotten(NamedTuple):
    predictions: int
    unknown: list[str]
    """The ids that no stored prediction had."""


def expire(database: Database, before: int) -> bool:
    """Delete some of the unlabelled predictions from before this time. Says whether more may be left."""
    old = Filter(labelled=False, until=to_datetime(before))
    with database.reading() as connection:
        if not find_ids(connection, old, 1):
            return False
    with database.changing() as connection:
        ids, changes = find_ids(connection, old, _ROWS_A_STEP), CountChanges()
        keys = revisions(connection)
        for model in {key.model for key in keys}:
            # Labelled or not: if the queue could still come to the labelled ones, it would favour complaints.
            ahead = (sample.c.model == model, sample.c.turn.is_(None), sample.c.place > -before - DAY)
            expired = update(sample).where(*ahead, sample.c.prediction_id < first_id_at(before))
            connection.execute(expired.values(turn=queue.NEVER))
        # An audit row leaves its decision behind, so that the check knows of a row that it lacks a label for.
        is_audit = exists().where(sample.c.prediction_id == shadows.c.prediction_id)
        connection.execute(delete(shadows).where(shadows.c.prediction_id.in_(ids), ~is_audit))
        connection.execute(update(shadows).where(shadows.c.prediction_id.in_(ids)).values(answer=None))
        connection.execute(update(sample).where(sample.c.prediction_id.in_(ids)).values(fingerprint=None))
        _delete(connection, ids, changes)
        changes.write(connection)
    return len(ids) == _ROWS_A_STEP


def forget(database: Database, names: Sequence[str], *, rewrite: bool = True) -> Forgotten:
    """Erase the predictions that have one of these as their id or their `_id`, with all said of them."""
    with database.changing() as connection:
        found = {name: _ids_for(connection, name) for name in names}
        ids = list({each for some in found.values() for each in some})
        _erase(connection, ids)
    if rewrite:
        with database.reading() as connection:
            database.backend.rewrite(connection)
    return Forgotten(len(ids), [name for name, some in found.items() if not some])


def retract(database: Database, groups: Sequence[tuple[int, str]]) -> None:
    """Erase what was stored of these groups, each given by its earliest time and its tag."""
    name = predictions.c.prediction_id
    with database.changing() as connection:
        for moment, tag in groups:
            own = select(name).where(name >= first_id_at(moment), name.endswith(tag))
            _erase(connection, connection.scalars(own).all())


def _ids_for(connection: Connection, name: str) -> Sequence[str]:
    """An audit row that has expired is still in the sample."""
    found = select(predictions.c.prediction_id).filter_by(given_id=given_key(name))
    tables = (predictions, sample) if is_prediction_id(name) else ()
    named = (select(table.c.prediction_id).filter_by(prediction_id=name) for table in tables)
    return connection.scalars(union(found, *named)).all()


def _erase(connection: Connection, ids: Sequence[str]) -> None:
    changes = CountChanges()
    for some in in_chunks(ids):
        connection.execute(delete(shadows).where(shadows.c.prediction_id.in_(some)))
        if connection.execute(delete(sample).where(sample.c.prediction_id.in_(some))).rowcount:
            changes.rechecks.update(revisions(connection))
        _delete(connection, some, changes)
    changes.write(connection)


def _delete(connection: Connection, ids: Sequence[str], changes: CountChanges) -> None:
    queue.remove(connection, ids, changes)
    for table in (labels, predictions):
        connection.execute(delete(table).where(table.c.prediction_id.in_(ids)))
