"""From answers to rows, and one transaction for a group of them."""

import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec.json import encode
from sqlalchemy import Connection, exists, select

from demur_model.answers import Record
from demur_model.manifest import Manifest
from demur_service.settings import StoredInputs
from demur_service.store import schema
from demur_service.store.database import in_chunks, insert_rows
from demur_service.store.identifiers import PredictionIds, given_key
from demur_service.store.queue import place_of
from demur_service.store.versions import CountChanges, VersionKey


class Served(NamedTuple):
    """One request's predictions."""

    key: VersionKey
    manifest: Manifest
    predictions: Sequence[Record]
    instance: Callable[[int], bytes]
    """It is called off the event loop, and only for an instance that is kept."""
    time: int
    is_trial: bool = False
    """Made-up rows are kept, but no reviewer gets them and the live check never counts them."""


class Shadowed(NamedTuple):
    """A candidate's predictions, by the ids of those that were served."""

    key: VersionKey
    manifest: Manifest
    predictions: dict[str, Record]


class Group:
    """The rows of one transaction."""

    def __init__(self, ids: PredictionIds, audit_share: float, kept: StoredInputs) -> None:
        self._ids, self._audit_share, self._kept = ids, audit_share, kept
        self.manifests: dict[VersionKey, Manifest] = {}
        self._predictions: list[tuple[Any, ...]] = []
        self._queue: list[tuple[Any, ...]] = []
        self._sample: list[tuple[Any, ...]] = []
        self._shadowed: list[Shadowed] = []
        self._changes = CountChanges()

    def add(self, served: Served) -> list[str]:
        """The ids that the predictions will have once this is committed."""
        key, manifest, predictions, instance, time, is_trial = served
        rows, queued = [], []
        for number, (name, tick) in enumerate(self._ids.take(len(predictions), time)):
            prediction, audit = predictions[number], random.random() < self._audit_share and not is_trial
            abstain, given = prediction["abstain"], prediction.get("_id")
            if is_queued := audit or (abstain and not is_trial):
                queued.append((name, audit, place_of(tick, audit), prediction))
            is_kept = self._kept == "all" or (self._kept == "review" and is_queued)
            # An explanation quotes the inputs, and can be made again.
            answer = _without(prediction, "explanation") if "explanation" in prediction else prediction
            kept = (encode(answer), instance(number) if is_kept else None)
            rows.append(
                (name, tick, *key, None if given is None else given_key(given), abstain, audit, False, *kept)
            )

        self._predictions += rows
        self.manifests[key] = manifest
        for name, audit, place, prediction in queued:
            self._queue.append((name, *key, audit, place))
            self._changes.waiting[key, audit] += 1
            if audit:
                self._sample.append((name, *key, _decision(prediction), place))
        return [row[0] for row in rows]

    def add_shadow(self, shadowed: Shadowed) -> None:
        self._shadowed.append(shadowed)
        self.manifests[shadowed.key] = shadowed.manifest

    def write(self, connection: Connection) -> None:
        insert_rows(connection, schema.predictions, self._predictions)
        insert_rows(connection, schema.queue, self._queue)
        insert_rows(connection, schema.sample, self._sample)
        if self._shadowed:
            self._write_shadows(connection)
        self._changes.write(connection)

    def _write_shadows(self, connection: Connection) -> None:
        rows = [
            (name, key.version, _decision(prediction), encode(_without(prediction, "_id", "explanation")))
            for key, _, predictions in self._shadowed
            for name, prediction in predictions.items()
        ]
        insert_rows(connection, schema.shadows, rows, " ON CONFLICT DO NOTHING")
        # A label can be quicker than the candidate.
        sample = schema.sample.c
        for names in in_chunks([row[0] for row in rows]):
            if connection.scalar(
                select(exists().where(sample.prediction_id.in_(names), sample.truth.is_not(None)))
            ):
                self._changes.rechecks.update(shadowed.key for shadowed in self._shadowed)


def _decision(prediction: Record) -> bytes:
    """All that the live check needs."""
    return encode([None if prediction["abstain"] else prediction["label"], prediction["prediction_set"]])


def _without(prediction: Record, *fields: str) -> Record:
    return {name: value for name, value in prediction.items() if name not in fields}
