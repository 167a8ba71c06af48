"""A store with a short past, so that the review page has rows waiting and the live check has labels."""

import json
from pathlib import Path

from msgspec.json import encode

from demur.demo import LABELS, MODEL, TRAFFIC
from demur_model.runtime import Model
from demur_service.store import labels, queue
from demur_service.store.database import Database
from demur_service.store.identifiers import SECOND, PredictionIds, now
from demur_service.store.matching import Feedback
from demur_service.store.versions import VersionKey, register
from demur_service.store.writing import Group, Served

AUDIT_SHARE = 0.5
_REVIEWED_ROWS = 120
_SECONDS_APART = 12


def fill(path: Path, name: str) -> None:
    """The model answers the held-out digits over the past hour, and the data set's own labels review some."""
    model, instances = Model(MODEL.read_bytes(), name), json.loads(TRAFFIC.read_bytes())
    key, group, truth = VersionKey(name, model.version), Group(PredictionIds(), AUDIT_SHARE, "all"), {}
    predictions = model.predict(instances).model_dump()["predictions"]
    for row, label in enumerate(json.loads(LABELS.read_bytes())):
        time, stored = now() - (len(instances) - row) * _SECONDS_APART * SECOND, [encode(instances[row])]
        prediction = {"_id": f"digit-{row}", **predictions[row]}
        [prediction_id] = group.add(Served(key, model.manifest, [prediction], stored.__getitem__, time))
        truth[prediction_id] = label

    with Database(path, create=True) as database, database.changing() as connection:
        register(connection, group.manifests.items())
        group.write(connection)
        # Abstentions are few, so the first claim takes them all. They are left for the newcomer.
        claimed = queue.claim(connection, name, _REVIEWED_ROWS, queue.Lease("demo", 0))
        declined = {
            each for each, prediction in zip(truth, predictions, strict=True) if prediction["abstain"]
        }
        given = [
            Feedback(each, None, "label", truth[each], "data set") for each in claimed if each not in declined
        ]
        labels.give(connection, given)
