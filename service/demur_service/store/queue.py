"""The review queue: every abstention and the audit sample, leased to one reviewer at a time."""

import random
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, delete, func, or_, select, update

from demur_service.store.database import in_chunks, insert_rows
from demur_service.store.identifiers import DAY, moment_of, now
from demur_service.store.schema import predictions, queue, sample, turns, versions
from demur_service.store.versions import CountChanges, VersionKey, revisions

PAGE_BYTES = 32 * 2**20
"""A claim or a page of records ends with the row that takes its inputs past this."""

NEVER = -1
"""The turn of an audit row that expired before the queue came to it."""
_FRONT = -(2**62)


class Lease(NamedTuple):
    token: str
    until: int


class Waiting(NamedTuple):
    audits: int
    abstentions: int
    oldest: int | None


def place_of(time: int, audit: bool) -> int:
    """The lowest place goes first. Abstentions go in order of arrival.

    Audit rows go newest first, shuffled within a day: behind a backlog that never clears, the live check then
    still sees today's traffic, from all hours.
    """
    return -time - random.randrange(DAY) if audit else time


def claim(connection: Connection, model: str | None, limit: int, lease: Lease) -> list[str]:
    """Each model gets an equal part, and half of that is for audit rows. What one leaves, others fill."""
    models = [name for name in _counts(connection) if model in (None, name)]
    lanes = {
        (name, audit): _next_in(connection, name, audit, limit) for name in models for audit in (True, False)
    }
    dealt = chain.from_iterable(zip_longest(*random.sample(list(lanes.values()), len(lanes))))
    chosen = [row for row in dealt if row is not None][:limit]

    changes = CountChanges()
    for name in models:
        places = [row.place for row in chosen if row.audit and row.model == name]
        if len(places) == len(lanes[name, True]) < limit:
            _take_into_sample(connection, name, 0, changes)
        elif places:
            _take_into_sample(connection, name, max(places), changes)
    # A row that the sample counts already must not stay without a label when its lease runs out.
    audits = [row.prediction_id for row in chosen if row.audit]
    for some in in_chunks(audits):
        connection.execute(update(queue).where(queue.c.prediction_id.in_(some)).values(place=_FRONT))

    leased = within_a_page(connection, [row.prediction_id for row in chosen])
    for some in in_chunks(leased):
        held = update(queue).values(lease=lease.token, leased_until=lease.until)
        connection.execute(held.where(queue.c.prediction_id.in_(some)))
    changes.write(connection)
    return random.sample(leased, len(leased))


def renew(connection: Connection, lease: Lease) -> list[str]:
    """The rows that are still this lease's: those that nobody has labelled, or claimed after it ran out."""
    connection.execute(update(queue).filter_by(lease=lease.token).values(leased_until=lease.until))
    held = list(connection.scalars(select(queue.c.prediction_id).filter_by(lease=lease.token)))
    return random.sample(held, len(held))


def release(connection: Connection, token: str) -> int:
    return connection.execute(
        update(queue).filter_by(lease=token).values(lease=None, leased_until=None)
    ).rowcount


def remove(connection: Connection, ids: Sequence[str], changes: CountChanges) -> None:
    for some in in_chunks(ids):
        among = queue.c.prediction_id.in_(some)
        for model, version, audit in connection.execute(
            select(queue.c.model, queue.c.version, queue.c.audit).where(among)
        ).all():
            changes.waiting[VersionKey(model, version), audit] -= 1
        connection.execute(delete(queue).where(among))


def put_back(connection: Connection, row: Row[Any], lease: Lease | None, changes: CountChanges) -> None:
    """For a prediction whose label was taken back."""
    if not (row.audit or row.abstain):
        return
    place = row.time
    if row.audit:
        drawn = connection.execute(select(sample).filter_by(prediction_id=row.prediction_id)).one()
        place = drawn.place if drawn.turn is None else _FRONT
    key = VersionKey(row.model, row.version)
    insert_rows(connection, queue, [(row.prediction_id, *key, row.audit, place, *(lease or ()))])
    changes.waiting[key, row.audit] += 1


def waiting(connection: Connection) -> dict[str, Waiting]:
    """By model. Leased rows count, since they have no label yet."""
    found = {}
    for model, counts in _counts(connection).items():
        first = select(queue.c.prediction_id).filter_by(model=model).order_by(queue.c.prediction_id).limit(1)
        oldest = connection.scalar(first)
        found[model] = Waiting(*counts, moment_of(oldest) if oldest else None)
    return found


def _counts(connection: Connection) -> dict[str, tuple[int, int]]:
    sums = (func.sum(versions.c.waiting_audits), func.sum(versions.c.waiting_abstentions))
    rows = connection.execute(select(versions.c.model, *sums).group_by(versions.c.model).order_by("model"))
    return {model: (int(audits), int(abstentions)) for model, audits, abstentions in rows}


def _next_in(connection: Connection, model: str, audit: bool, limit: int) -> Sequence[Row[Any]]:
    is_free = or_(queue.c.leased_until.is_(None), queue.c.leased_until <= now())
    lane = select(queue).filter_by(model=model, audit=audit).where(is_free)
    return connection.execute(lane.order_by(queue.c.place).limit(limit)).all()


def _take_into_sample(connection: Connection, model: str, last_place: int, changes: CountChanges) -> None:
    """The queue has come this far. Rows that it passes because they have a label already count too."""
    passed = (sample.c.model == model, sample.c.turn.is_(None), sample.c.place <= last_place)
    if connection.scalar(select(sample.c.truth).where(*passed, sample.c.truth.is_not(None)).limit(1)):
        changes.rechecks.update(revisions(connection, model))
    connection.execute(update(sample).where(*passed).values(turn=select(turns.c.turn).scalar_subquery()))


def within_a_page(connection: Connection, ids: Sequence[str]) -> Sequence[str]:
    sizes: dict[str, int | None] = {}
    for some in in_chunks(ids):
        query = select(predictions.c.prediction_id, func.length(predictions.c.instance))
        sizes.update(connection.execute(query.where(predictions.c.prediction_id.in_(some))).all())
    total = 0
    for count, name in enumerate(ids, 1):
        if (total := total + (sizes.get(name) or 0)) > PAGE_BYTES:
            return ids[:count]
    return ids
