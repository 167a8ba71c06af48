"""From answers to rows, and one commit for a group of them."""

import random
import struct
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.json import encode
from sqlalchemy import Connection, exists, select

from demur_model.answers import Record, with_factors
from demur_model.manifest import Manifest
from demur_service.engine.observer import model_abstains
from demur_service.settings import StoredInputs
from demur_service.store import schema
from demur_service.store.backends.base import LOCK_SECONDS, Unusable
from demur_service.store.backends.postgresql import READ_ONLY
from demur_service.store.database import Database, in_chunks, insert_rows
from demur_service.store.identifiers import given_key, ids_from, moment_of
from demur_service.store.inputs import categories_in, fingerprint, values_of
from demur_service.store.queue import place_of
from demur_service.store.versions import CountChanges, VersionKey

# Other workers wait while a group is written.
_GROUP_ROWS = 256
_GROUP_BYTES = 4 * 2**20


class Served(NamedTuple):
    """Predictions that were answered together."""

    key: VersionKey
    manifest: Manifest
    predictions: Sequence[Record]
    instance: Callable[[int], bytes]
    """It is called off the event loop, and only for an instance that is kept or drawn."""
    time: int
    audited: Collection[int]
    """The numbers of the rows that were drawn for the random sample."""
    is_trial: bool = False
    """Made-up rows are kept, but no reviewer gets them."""


class Shadowed(NamedTuple):
    """A candidate's predictions, by the ids of those that were served."""

    key: VersionKey
    manifest: Manifest
    predictions: dict[str, Record]


class Drawn(NamedTuple):
    """What the live check keeps of an audit row."""

    decision: bytes
    fingerprint: int
    categories: bytes | None


class Entry(NamedTuple):
    """A prediction as it will be stored."""

    given_id: str | None
    abstain: bool
    answer: bytes
    instance: bytes | None
    place: int | None
    """In the queue, if it enters that."""
    drawn: Drawn | None


def draw(rows: int, share: float) -> list[int]:
    return [number for number in range(rows) if random.random() < share]


def entries_of(served: Served, kept: StoredInputs, within: Collection[str] = ()) -> list[Entry]:
    """`within` names the columns by whose values some version's guarantees are checked."""
    _, manifest, predictions, instance_of, moment, _, is_trial = served
    entries, audited = [], set(served.audited)
    for number, prediction in enumerate(predictions):
        abstain, given, audit = prediction["abstain"], prediction.get("_id"), number in audited
        place = place_of(moment + number, audit) if audit or (abstain and not is_trial) else None
        is_kept = kept == "all" or (kept == "review" and place is not None)
        instance, drawn = instance_of(number) if is_kept else None, None
        if audit:
            views = values_of(instance or instance_of(number))
            categories = encode(categories_in(views, manifest, within)) if within else None
            drawn = Drawn(_decision(prediction), fingerprint(views), categories)
        # An explanation quotes the inputs, and can be made again.
        record = with_factors(prediction)
        answer = encode(_without(record, "explanation") if "explanation" in record else record)
        entries.append(
            Entry(None if given is None else given_key(given), abstain, answer, instance, place, drawn)
        )
    return entries


class Group:
    """One version's rows that share a commit.

    Their ids are made under a lock that lasts until that commit. So a row never appears behind one that a
    reader has seen, and an id can be a cursor.
    """

    def __init__(self, key: VersionKey, entries: Sequence[Entry], moment: int) -> None:
        self.key, self.entries = key, entries
        self.moment = moment
        """No id is of an earlier time."""
        self.tag = f"{random.getrandbits(36):09x}"
        """The ids end in it, so that the rows can be found even if the database's reply is lost."""

    def commit(self, database: Database, patience: float = LOCK_SECONDS) -> list[str]:
        """It fails if a lock takes more than `patience` seconds. The version must be registered."""
        with database.recording() as connection:
            write = self._write_here if connection.dialect.name == "sqlite" else self._write_remotely
            return ids_from(write(connection, patience), len(self.entries), self.tag)

    def _write_here(self, connection: Connection, patience: float) -> int:
        started = time.monotonic()
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        if time.monotonic() - started > patience:
            raise Unusable("it is locked")
        last = connection.exec_driver_sql("SELECT max(prediction_id) FROM demur_predictions").scalar()
        first = max(self.moment, moment_of(last) + 1 if last else 0)
        key, changes, rows, queued, sampled = self.key, CountChanges(), [], [], []
        named = zip(ids_from(first, len(self.entries), self.tag), self.entries, strict=True)
        for tick, (name, (given, abstain, answer, instance, place, drawn)) in enumerate(named, first):
            rows.append((name, tick, *key, given, abstain, bool(drawn), False, answer, instance))
            if place is not None:
                queued.append((name, *key, bool(drawn), place))
                changes.waiting[key, bool(drawn)] += 1
            if drawn:
                sampled.append((name, *key, drawn.decision, place, None, None, None, *drawn[1:]))
        for table, some in ((schema.predictions, rows), (schema.queue, queued), (schema.sample, sampled)):
            insert_rows(connection, table, some)
        changes.write(connection)
        connection.commit()
        return first

    def _write_remotely(self, connection: Connection, patience: float) -> int:
        """The same steps, in the function of `migrations/versions/schema_2.py`.

        One exchange in libpq's binary form costs a fraction of the statements, and the lock never waits for
        this process.
        """
        given, abstains, answers, instances, places, drawn = zip(*self.entries, strict=True)
        sampled = [
            (_bigint(number), each.decision, _bigint(each.fingerprint), each.categories)
            for number, each in enumerate(drawn, 1)
            if each
        ]
        values = [
            *(text.encode() for text in (*self.key, self.tag, f"{max(1, round(1000 * patience))}ms")),
            _bigint(self.moment),
            _array(_TEXT, [None if each is None else each.encode() for each in given]),
            _array(_BOOLEAN, [b"\1" if each else b"\0" for each in abstains]),
            _array(_BYTEA, answers),
            _array(_BYTEA, instances),
            _array(_BIGINT, [None if each is None else _bigint(each) for each in places]),
            *(map(_array, _OF_THE_SAMPLE, zip(*sampled, strict=True)) if sampled else _NO_SAMPLE),
        ]
        libpq: Any = connection.connection.driver_connection.pgconn  # type: ignore[union-attr]
        result = libpq.exec_params(_RECORD, values, None, [1] * len(values))
        if result.ntuples:
            return int(result.get_value(0, 0))
        is_lost = libpq.status != 0 or result.error_field(ord("C")) == READ_ONLY.encode()
        connection.invalidate()
        cause = result.error_field(ord("M")) or result.error_message
        raise Unusable(cause.decode(errors="replace"), was_disconnected=is_lost)


def groups_of(key: VersionKey, entries: Sequence[Entry], moment: int) -> Iterator[Group]:
    first, size = 0, 0
    for stop, entry in enumerate(entries, 1):
        size += len(entry.instance or b"")
        if stop - first == _GROUP_ROWS or size > _GROUP_BYTES or stop == len(entries):
            yield Group(key, entries[first:stop], moment)
            first, size = stop, 0


def write_shadows(connection: Connection, shadowed: Sequence[Shadowed]) -> None:
    rows = [
        (name, key.version, _decision(prediction), encode(_without(prediction, "_id", "explanation")))
        for key, _, predictions in shadowed
        for name, prediction in predictions.items()
    ]
    insert_rows(connection, schema.shadows, rows, " ON CONFLICT DO NOTHING")
    # A label can be quicker than the candidate.
    sample, changes = schema.sample.c, CountChanges()
    for names in in_chunks([row[0] for row in rows]):
        if connection.scalar(
            select(exists().where(sample.prediction_id.in_(names), sample.truth.is_not(None)))
        ):
            changes.rechecks.update(each.key for each in shadowed)
    changes.write(connection)


def _decision(prediction: Record) -> bytes:
    """The model's own, so that the sample goes on while the service declines."""
    return encode([None if model_abstains(prediction) else prediction["label"], prediction["prediction_set"]])


def _without(prediction: Record, *fields: str) -> Record:
    return {name: value for name, value in prediction.items() if name not in fields}


_RECORD = f"SELECT demur_record({','.join(f'${number}' for number in range(1, 15))})".encode()
_BOOLEAN, _BYTEA, _BIGINT, _TEXT = 16, 17, 20, 25
_bigint, _length, _array_header = (struct.Struct(layout).pack for layout in ("!q", "!i", "!5i"))
_NULL = _length(-1)


def _array(kind: int, items: Sequence[bytes | None]) -> bytes:
    """PostgreSQL's binary form: one dimension, nulls allowed, the type, the count, the first index."""
    cells = [_NULL if item is None else _length(len(item)) + item for item in items]
    return b"".join([_array_header(1, 1, kind, len(items), 1), *cells])


_OF_THE_SAMPLE = (_BIGINT, _BYTEA, _BIGINT, _BYTEA)
_NO_SAMPLE = [_array(kind, ()) for kind in _OF_THE_SAMPLE]
