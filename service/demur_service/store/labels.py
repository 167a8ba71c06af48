"""Labels that come back, with all that was said of a row before.

What was said is never changed, only added to. An entry that alters nothing for now, such as a second person's
agreement, is kept as a quiet one, and counts once the label before it is taken back. Of the others, which are
the row's history, the last one stands.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, exists, select, true, update

from demur_model.guarantees import MODEL_LABELLED
from demur_model.labels import Accepted, Conflict
from demur_service.store import queue
from demur_service.store.database import Database, in_chunks, insert_rows
from demur_service.store.identifiers import now, to_datetime
from demur_service.store.matching import Case, Feedback, match
from demur_service.store.schema import labels, predictions, sample, shadows
from demur_service.store.versions import CountChanges, VersionKey, manifest_of

PAUSE_SECONDS = 0.12
"""Between steps. A writer that waits for SQLite's lock looks again every tenth of a second."""
_PREDICTIONS_AT_ONCE = 10_000
_PREDICTIONS_A_STEP = 2000
_IS_TOLD = ~labels.c.is_quiet
_LATER = labels.alias().c
_STANDS = _IS_TOLD & ~exists().where(
    _LATER.prediction_id == labels.c.prediction_id, _LATER.number > labels.c.number, ~_LATER.is_quiet
)


class LabelEntry(NamedTuple):
    """A row of the table `labels`."""

    number: int | None
    prediction_id: str
    model: str
    kind: str
    label: str | None
    is_new_class: bool
    reviewer: str | None
    time: int
    token: str | None = None
    about: int | None = None
    is_quiet: bool = False


def give(connection: Connection, feedback: Sequence[Feedback], lease: queue.Lease | None = None) -> Accepted:
    return write(connection, match(connection, feedback), lease)


def give_in_steps(database: Database, cases: Sequence[Case]) -> Accepted:
    outcomes: list[Accepted] = []
    for step in steps(cases):
        time.sleep(PAUSE_SECONDS if outcomes else 0)
        with database.changing() as connection:
            outcomes.append(write(connection, step))
    return total(outcomes)


def steps(cases: Sequence[Case]) -> Iterator[Sequence[Case]]:
    """What goes in each transaction. A long one would keep a server from storing its predictions."""
    first = rows = 0
    if sum(len(case.rows) + len(case.repeats) for case in cases) > _PREDICTIONS_AT_ONCE:
        for place, case in enumerate(cases):
            if rows >= _PREDICTIONS_A_STEP:
                yield cases[first:place]
                first, rows = place, 0
            rows += len(case.rows) + len(case.repeats)
    yield cases[first:]


def total(outcomes: Sequence[Accepted]) -> Accepted:
    return Accepted(
        accepted=sum(each.accepted for each in outcomes),
        changed=sum(each.changed for each in outcomes),
        new_classes=sorted({name for each in outcomes for name in each.new_classes}),
        conflicts=[conflict for each in outcomes for conflict in each.conflicts],
    )


def write(connection: Connection, cases: Sequence[Case], lease: queue.Lease | None = None) -> Accepted:
    """A row that is left without a label returns to the queue, held by `lease`."""
    ids = list({row.prediction_id for case in cases for row in (*case.rows, *case.repeats)})
    column = predictions.c.prediction_id
    stored = {
        name for some in in_chunks(ids) for name in connection.scalars(select(column).where(column.in_(some)))
    }
    said, moment = _entries(connection, ids), now()
    entries: list[LabelEntry] = []
    conflicts: list[Conflict] = []
    changed: dict[str, tuple[Row[Any], LabelEntry]] = {}
    accepted, new_classes, written = 0, set(), set()
    for case in cases:
        kind, by, token = case.said.kind, case.said.by, case.said.token
        repeats = [row for row in case.repeats if _label_of(said[row.prediction_id])]
        rows = [row for row in (*case.rows, *repeats) if row.prediction_id in stored]  # or erased meanwhile
        if (obstacle := _obstacle(case, repeats, said)) is not None:
            conflicts.append(_conflict(case, obstacle))
            if kind != "undo":
                continue
        accepted += 1
        for row in rows:
            if row.prediction_id in written:
                continue
            written.add(row.prediction_id)
            label, is_new_class = case.spellings[row.version]
            new_classes.update([label] if label and is_new_class else [])
            new = LabelEntry(None, row.prediction_id, row.model, kind, label, is_new_class, by, moment, token)
            entries += (added := _entries_for(new, said[row.prediction_id]))
            if added and not added[-1].is_quiet:
                changed[row.prediction_id] = row, added[-1]
    insert_rows(connection, labels, [entry[1:] for entry in entries], skipped_columns=1)
    _apply(connection, list(changed.values()), lease)
    return Accepted(
        accepted=accepted, changed=len(changed), new_classes=sorted(new_classes), conflicts=conflicts
    )


def histories(connection: Connection, ids: Sequence[str]) -> dict[str, list[LabelEntry]]:
    """Oldest first, so the last entry stands."""
    return {name: _told(entries) for name, entries in _entries(connection, ids).items()}


def given_since(connection: Connection, after: int, model: str | None, limit: int) -> Sequence[Row[Any]]:
    """Labels are written one transaction at a time, so none can appear later with a lower number."""
    joined = labels.join(predictions, labels.c.prediction_id == predictions.c.prediction_id)
    query = select(labels, predictions.c.version, predictions.c.answer).select_from(joined)
    query = query.where(labels.c.number > after, _IS_TOLD, *([labels.c.model == model] if model else []))
    return connection.execute(query.order_by(labels.c.number).limit(limit)).all()


def other_classes(connection: Connection, key: VersionKey) -> list[str]:
    """The labels that stand on rows of this model, and that this version has no class for."""
    query = select(labels.c.label).where(labels.c.is_new_class == true(), labels.c.model == key.model)
    given = connection.scalars(query.where(_STANDS).distinct().limit(1000))
    return sorted(set(given).difference(manifest_of(connection, key).classes))


def model_labelled(connection: Connection, model: str) -> set[str]:
    """The model's audit rows on which the fallback's label stands."""
    drawn = sample.c.prediction_id
    is_its = (labels.c.prediction_id == drawn, labels.c.reviewer == MODEL_LABELLED, labels.c.kind == "label")
    return set(
        connection.scalars(select(drawn).filter_by(model=model).where(exists().where(*is_its, _STANDS)))
    )


def _entries(connection: Connection, ids: Sequence[str]) -> defaultdict[str, list[LabelEntry]]:
    found = defaultdict(list)
    for some in in_chunks(ids):
        for entry in sorted(connection.execute(select(labels).where(labels.c.prediction_id.in_(some)))):
            found[entry.prediction_id].append(LabelEntry(*entry))
    return found


def _told(entries: Iterable[LabelEntry]) -> list[LabelEntry]:
    return [entry for entry in entries if not entry.is_quiet]


def _in_force(entries: Iterable[LabelEntry]) -> list[LabelEntry]:
    """What was said and not taken back."""
    kept: list[LabelEntry] = []
    for entry in entries:
        if entry.kind == "undo":
            kept = [each for each in kept if entry.about not in (None, each.number)]
        elif entry.about is None:
            kept.append(entry)
    return kept


def _standing(entries: Iterable[LabelEntry]) -> LabelEntry | None:
    """Of the highest rank, the latest word, as it was first said."""

    def rank(entry: LabelEntry) -> tuple[bool, bool]:
        return entry.reviewer != MODEL_LABELLED, entry.kind == "label"

    best = None
    for entry in _in_force(entries):
        if not best or rank(entry) > rank(best) or (rank(entry) == rank(best) and entry.label != best.label):
            best = entry
    return best


def _label_of(entries: Iterable[LabelEntry]) -> LabelEntry | None:
    standing = _standing(entries)
    return standing if standing and standing.label else None


def _obstacle(
    case: Case, repeats: Sequence[Row[Any]], said: dict[str, list[LabelEntry]]
) -> LabelEntry | None:
    """A person's label that the sender didn't know of, and that goes against what they say."""
    sent = case.said
    if not sent.has_looked:
        return None
    for row in (*case.rows, *(() if sent.replaces else repeats)):
        entries = said[row.prediction_id]
        is_known = sent.token is not None and any(entry.token == sent.token for entry in entries)
        if is_known and sent.kind != "undo":
            return None
        if sent.kind == "undo":
            entries = [entry for entry in entries if not is_known or entry.token != sent.token]
        standing = _label_of(entries)
        expected = (sent.replaces, case.spellings[row.version][0])
        if standing and standing.reviewer != MODEL_LABELLED and standing.label not in expected:
            return standing
    return None


def _conflict(case: Case, standing: LabelEntry) -> Conflict:
    return Conflict(
        position=case.position,
        prediction_id=standing.prediction_id,
        label=str(standing.label),
        by=standing.reviewer,
        time=to_datetime(standing.time),
    )


def _entries_for(new: LabelEntry, earlier: list[LabelEntry]) -> list[LabelEntry]:
    """What `new` adds to a row's entries."""
    before = _standing(earlier)
    # Without a token, only the sender's own last word tells whether this is a repeat of it.
    own = [
        entry
        for entry in earlier
        if (entry.token == new.token if new.token else entry.reviewer == new.reviewer)
        and (entry.kind == "undo" or entry.about is None)
    ]
    in_force = own[-1] if own and own[-1] in _in_force(earlier) else None
    if new.kind == "undo":
        if in_force is None:
            return []
        new = new._replace(about=in_force.number)
    elif new.token and own:
        return []
    elif new.kind == "remove":
        if before is None:
            return []
        new = new._replace(kind="undo")
    after = _standing([*earlier, new])
    if after == before:
        is_repeat = not new.token and in_force and (in_force.kind, in_force.label) == (new.kind, new.label)
        return [] if is_repeat else [new._replace(is_quiet=True)]
    if after and new.kind == "undo":
        return [new, after._replace(token=None, about=after.number, is_quiet=False)]
    return [new]


def _apply(
    connection: Connection, changed: list[tuple[Row[Any], LabelEntry]], lease: queue.Lease | None
) -> None:
    """Bring the predictions, the queue and the sample in line with the entries that now stand."""
    moment, changes = now(), CountChanges()
    for labelled in (True, False):
        ids = [row.prediction_id for row, entry in changed if (entry.kind == "label") == labelled]
        for some in in_chunks(ids):
            among = predictions.c.prediction_id.in_(some)
            connection.execute(update(predictions).where(among).values(labelled=labelled))

    queue.remove(connection, [row.prediction_id for row, _ in changed], changes)
    audits = defaultdict(list)
    for row, entry in changed:
        if entry.kind == "undo":
            queue.put_back(connection, row, lease, changes)
        if row.audit:
            audits[row.model, entry.label].append(row.prediction_id)
            changes.rechecks.add(VersionKey(row.model, row.version))
    for (model, label), ids in audits.items():
        for some in in_chunks(ids):
            among = sample.c.prediction_id.in_(some)
            connection.execute(update(sample).where(among).values(truth=label, truth_time=moment))
            candidates = select(shadows.c.version).where(shadows.c.prediction_id.in_(some)).distinct()
            changes.rechecks.update(VersionKey(model, version) for version in connection.scalars(candidates))
    changes.write(connection)
