"""A store with a short past, so that the review page has rows waiting and the live check has labels."""

import json
from pathlib import Path

from msgspec.json import encode

from demur.demo import LABELS, MODEL, TRAFFIC
from demur_model.runtime import Model
from demur_service.store import labels, queue
from demur_service.store.database import Database
from demur_service.store.identifiers import SECOND, now
from demur_service.store.matching import Feedback
from demur_service.store.versions import VersionKey, register
from demur_service.store.writing import Group, Served, draw, entries_of

AUDIT_SHARE = 0.5
_REVIEWED_ROWS = 120
_SECONDS_APART = 12


def fill(path: Path, name: str) -> None:
    """The model answers the held-out digits over the past hour, and the data set's own labels review some."""
    model, instances = Model(MODEL.read_bytes(), name), json.loads(TRAFFIC.read_bytes())
    key, predictions = VersionKey(name, model.version), model.predict(instances).model_dump()["predictions"]
    truth = {}
    with Database(path, create=True) as database:
        with database.changing() as connection:
            register(connection, [(key, model.manifest)])
        for row, label in enumerate(json.loads(LABELS.read_bytes())):
            time, stored = now() - (len(instances) - row) * _SECONDS_APART * SECOND, [encode(instances[row])]
            prediction = {"_id": f"digit-{row}", **predictions[row]}
            served = Served(key, model.manifest, [prediction], stored.__getitem__, time, draw(1, AUDIT_SHARE))
            [prediction_id] = Group(key, entries_of(served, "all"), time).commit(database)
            if not prediction["abstain"]:  # abstentions are few, and are left for the newcomer
                truth[prediction_id] = label
        with database.changing() as connection:
            claimed = queue.claim(connection, name, _REVIEWED_ROWS, queue.Lease("demo", 0))
            given = [
                Feedback(each, None, "label", truth[each], "data set") for each in claimed if each in truth
            ]
            labels.give(connection, given)
