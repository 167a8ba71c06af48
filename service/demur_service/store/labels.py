"""Labels that come back, with all that was said of a row before."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Connection, Row, select, update

from demur_model.labels import Accepted
from demur_service.store import queue
from demur_service.store.database import Database, in_chunks, insert_rows
from demur_service.store.identifiers import now
from demur_service.store.matching import Entry, Feedback, Matched, match
from demur_service.store.schema import labels, predictions, sample, shadows
from demur_service.store.versions import CountChanges, VersionKey

_LABELS_A_STEP = 1000
_LONGEST_PAUSE = 0.1


def give(connection: Connection, feedback: Sequence[Feedback], lease: queue.Lease | None = None) -> Accepted:
    """All or none. A row whose label is taken back returns to the queue, held by `lease`."""
    matched = match(connection, feedback, "label {}".format)
    return _summary(feedback, matched, _write(connection, matched, lease))


def give_many(
    database: Database, feedback: Sequence[Feedback], place: Callable[[int], str], skip_unknown: bool
) -> Accepted:
    """All are checked first, and then written a few at a time, so that a server isn't locked out."""
    with database.reading() as connection:
        matched = match(connection, feedback, place, skip_unknown)
    changed = 0
    for some in in_chunks(list(matched.entries.items()), _LABELS_A_STEP):
        started = time.monotonic()
        with database.changing() as connection:
            again = [Feedback(name, None, entry.kind, entry.label, entry.by) for name, entry in some]
            changed += _write(connection, match(connection, again, place, skip_unknown=True), None)
        time.sleep(min(time.monotonic() - started, _LONGEST_PAUSE))
    return _summary(feedback, matched, changed)


def histories(connection: Connection, ids: Sequence[str]) -> dict[str, list[Row[Any]]]:
    found = defaultdict(list)
    for some in in_chunks(ids):
        for entry in connection.execute(select(labels).where(labels.c.prediction_id.in_(some))):
            found[entry.prediction_id].append(entry)
    return {name: sorted(entries, key=lambda entry: entry.number) for name, entries in found.items()}


def given_since(connection: Connection, after: int, model: str | None, limit: int) -> Sequence[Row[Any]]:
    """Labels are written one transaction at a time, so none can appear later with a lower number."""
    joined = labels.join(predictions, labels.c.prediction_id == predictions.c.prediction_id)
    query = select(labels, predictions.c.version, predictions.c.answer).select_from(joined)
    query = query.where(labels.c.number > after, *([labels.c.model == model] if model else []))
    return connection.execute(query.order_by(labels.c.number).limit(limit)).all()


def _summary(feedback: Sequence[Feedback], matched: Matched, changed: int) -> Accepted:
    new = {entry.label for entry in matched.entries.values() if entry.is_new_class and entry.label}
    return Accepted(accepted=len(feedback) - matched.unknown, changed=changed, new_classes=sorted(new))


def _write(connection: Connection, matched: Matched, lease: queue.Lease | None) -> int:
    standing = {name: said[-1] for name, said in histories(connection, list(matched.entries)).items()}
    changed = [
        entry for name, entry in matched.entries.items() if _changes_anything(entry, standing.get(name))
    ]
    _apply(connection, changed, lease)
    return len(changed)


def _changes_anything(entry: Entry, standing: Row[Any] | None) -> bool:
    if standing is None or standing.kind == "undo":
        return entry.kind != "undo"
    if entry.kind == "undo":
        return bool(standing.reviewer == entry.by)
    return entry.kind == "label" and entry.label != standing.label


def _apply(connection: Connection, entries: list[Entry], lease: queue.Lease | None) -> None:
    moment, changes = now(), CountChanges()
    history = [
        (row.prediction_id, row.model, kind, label, is_new_class, by, moment)
        for row, kind, label, is_new_class, by in entries
    ]
    insert_rows(connection, labels, history, skipped_columns=1)

    for labelled in (True, False):
        ids = [e.row.prediction_id for e in entries if (e.kind == "label") == labelled != e.row.labelled]
        for some in in_chunks(ids):
            among = predictions.c.prediction_id.in_(some)
            connection.execute(update(predictions).where(among).values(labelled=labelled))

    queue.remove(connection, [entry.row.prediction_id for entry in entries], changes)
    audits = defaultdict(list)
    for row, kind, label, _, _ in entries:
        if kind == "undo":
            queue.put_back(connection, row, lease, changes)
        if row.audit:
            audits[row.model, label].append(row.prediction_id)
            changes.rechecks.add(VersionKey(row.model, row.version))
    for (model, label), ids in audits.items():
        for some in in_chunks(ids):
            among = sample.c.prediction_id.in_(some)
            connection.execute(update(sample).where(among).values(truth=label, truth_time=moment))
            candidates = select(shadows.c.version).where(shadows.c.prediction_id.in_(some)).distinct()
            changes.rechecks.update(VersionKey(model, version) for version in connection.scalars(candidates))
    changes.write(connection)
