"""A store that a test fills with answers of its own choosing, without a server."""

import itertools

from msgspec.json import encode

from demur_model.manifest import Guarantee, Manifest, Source, TrainingData
from demur_service.store import labels, queue
from demur_service.store.database import Database
from demur_service.store.identifiers import SECOND, now
from demur_service.store.inputs import within_columns
from demur_service.store.live_check import LiveCheck
from demur_service.store.matching import Feedback
from demur_service.store.records import Filter, as_records, find_ids, load
from demur_service.store.versions import VersionKey, register
from demur_service.store.writing import Served, Shadowed, draw, entries_of, groups_of, write_shadows
from tests.support.voting_model import table_views

KEY = VersionKey("pump", "v1")


def guarantee(kind="max_error", bound=0.1, **fields):
    return Guarantee(kind=kind, bound=bound, confidence=0.95, rows=500, **fields)


def manifest(*guarantees, classes=("a", "b", "c"), **fields):
    return Manifest(
        **{
            "demur_version": "0",
            "recipe": "votes",
            "fusion": "sum",
            "classes": classes,
            "views": table_views(["left"], 3),
            "sources": [Source(name="left", views=["left"])],
            "label": "state",
            "settings": {},
            "training_data": TrainingData(rows=0, digest=""),
            "guarantees": guarantees,
            **fields,
        }
    )


CERTIFIED = manifest(guarantee())


def answer(label="a", abstain=False, in_set=None, given=None):
    return {"label": label, "abstain": abstain, "prediction_set": in_set} | (
        {} if given is None else {"_id": given}
    )


class Filled(Database):
    def __init__(self, location):
        super().__init__(location, create=True)
        self.location, self.live_check = location, LiveCheck()
        self._numbers = itertools.count()

    def add(self, answers, *, audit=1.0, key=KEY, model=CERTIFIED, at=None, instance=None, kept="all"):
        """Without `instance`, no two rows have the same inputs. `at` must not be before an earlier row."""
        content, moment = instance or (lambda _: {"left": [next(self._numbers), 0, 0.5]}), at or now()
        served = Served(
            key, model, answers, lambda row: encode(content(row)), moment, draw(len(answers), audit)
        )
        with self.changing() as connection:
            register(connection, [(key, model)])
        groups = groups_of(key, entries_of(served, kept, within_columns(model)), moment)
        return [name for group in groups for name in group.commit(self)]

    def shadow(self, ids, answers, key, model=CERTIFIED):
        with self.changing() as connection:
            register(connection, [(key, model)])
            write_shadows(connection, [Shadowed(key, model, dict(zip(ids, answers, strict=True)))])

    def say(self, *feedback, lease=None):
        with self.changing() as connection:
            return labels.give(connection, feedback, lease)

    def label(self, ids, truths, by=None):
        truths = [truths] * len(ids) if isinstance(truths, str) else truths
        return self.say(
            *(Feedback(name, None, "label", truth, by) for name, truth in zip(ids, truths, strict=True))
        )

    def claim(self, limit=20, model=None, seconds=600, token="reviewer"):
        with self.changing() as connection:
            return queue.claim(connection, model, limit, queue.Lease(token, now() + round(seconds * SECOND)))

    def waiting(self, model=KEY.model):
        with self.reading() as connection:
            return queue.waiting(connection)[model]

    def ids(self, limit=10**6, after=None, newest_first=False, **wanted):
        with self.reading() as connection:
            return find_ids(connection, Filter(**wanted), limit, after, newest_first=newest_first)

    def records(self, ids):
        with self.reading() as connection:
            return as_records(connection, load(connection, ids))

    def checks(self, key=KEY):
        with self.reading() as connection:
            self.live_check.of(connection)
        return self.live_check.findings[key].checks

    def check(self, key=KEY):
        [only] = self.checks(key)
        return only
