"""Finding stored predictions, and the shape in which callers get them."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import islice, product
from typing import Any

from msgspec import Raw
from msgspec.json import encode
from sqlalchemy import Connection, Row, null, select

from demur_model.explanations import Explainer
from demur_model.instances import Packer
from demur_model.manifest import Manifest
from demur_service.engine.observer import BROKEN
from demur_service.store.database import in_chunks
from demur_service.store.declining import EXPLANATION
from demur_service.store.identifiers import first_id_at, given_key, to_datetime, to_moment
from demur_service.store.inputs import fields_of, values_of, views_in
from demur_service.store.labels import LabelEntry, histories
from demur_service.store.queue import within_a_page
from demur_service.store.schema import predictions, shadows
from demur_service.store.versions import VersionKey, manifest_of, revisions

_ID = predictions.c.prediction_id
_UNREAD = ("image", "text")
_BY_KIND = ("model", "version", "labelled", "abstain")


@dataclass(frozen=True)
class Filter:
    model: str | None = None
    version: str | None = None
    given_id: str | None = None
    abstain: bool | None = None
    labelled: bool | None = None
    since: datetime | None = None
    until: datetime | None = None
    """The first time that is left out."""


def find_ids(
    connection: Connection,
    wanted: Filter,
    limit: int,
    after: str | None = None,
    *,
    newest_first: bool = False,
) -> list[str]:
    """In order of time. No query reads more than `limit` rows, however rare the rows that match."""
    query = select(_ID).order_by(_ID.desc() if newest_first else _ID).limit(limit)
    if wanted.since:
        query = query.where(first_id_at(to_moment(wanted.since)) <= _ID)
    if wanted.until:
        query = query.where(first_id_at(to_moment(wanted.until)) > _ID)
    if after:
        query = query.where(after > _ID if newest_first else after < _ID)
    runs = [connection.scalars(query.filter_by(**part)).all() for part in _parts(connection, wanted)]
    return list(islice(heapq.merge(*runs, reverse=newest_first), limit))


def load(connection: Connection, ids: Sequence[str], *, with_instances: bool = True) -> list[Row[Any]]:
    """The first of these predictions that fit in a page, in the same order."""
    instance = predictions.c.instance if with_instances else null().label("instance")
    query = select(*(column for column in predictions.c if column.name != "instance"), instance)
    found: dict[str, Row[Any]] = {}
    for some in in_chunks(within_a_page(connection, ids) if with_instances else ids):
        found |= {row.prediction_id: row for row in connection.execute(query.where(_ID.in_(some)))}
    return [found[name] for name in ids if name in found]


def as_records(
    connection: Connection, rows: Sequence[Row[Any]], *, explain: bool = False
) -> list[dict[str, Any]]:
    ids = [row.prediction_id for row in rows]
    said, candidates = histories(connection, ids), defaultdict(list)
    for some in in_chunks(ids):
        for shadow in connection.execute(select(shadows).where(shadows.c.prediction_id.in_(some))):
            if shadow.answer:
                candidates[shadow.prediction_id].append(
                    {"version": shadow.version, "prediction": Raw(shadow.answer)}
                )

    explainer_of = cache(lambda *key: StoredExplainer(manifest_of(connection, VersionKey(*key))))
    records = []
    for row in rows:
        prediction = {**fields_of(row.answer), "prediction_id": row.prediction_id}
        prediction.pop("belief_factors", None)
        if explain:
            prediction["explanation"] = explainer_of(row.model, row.version).explain(row.answer, row.instance)
        history = [as_entry(entry) for entry in said.get(row.prediction_id, ())]
        is_labelled = history and history[-1]["kind"] == "label"
        records.append(
            {
                **as_review(row),
                "time": to_datetime(row.time),
                "prediction": prediction,
                "audit": row.audit,
                "truth": {name: history[-1][name] for name in ("label", "by", "time")}
                if is_labelled
                else None,
                "history": history,
                "candidates": candidates[row.prediction_id],
            }
        )
    return records


def as_review(row: Row[Any]) -> dict[str, Any]:
    """It tells nothing of the model's opinion, or of why the row waits."""
    return {**identity_of(row), "instance": row.instance and views_in(row.instance)}


def identity_of(row: Row[Any]) -> dict[str, Any]:
    model = {"name": row.model, "version": row.version}
    return {"prediction_id": row.prediction_id, "_id": fields_of(row.answer).get("_id"), "model": model}


def as_entry(entry: LabelEntry | Row[Any]) -> dict[str, Any]:
    return {"kind": entry.kind, "label": entry.label, "by": entry.reviewer, "time": to_datetime(entry.time)}


class StoredExplainer:
    """Images and texts stay packed away: an explanation never quotes them, and no tokenizer is stored."""

    def __init__(self, manifest: Manifest) -> None:
        self._views, self._explainer, self._packer = (
            manifest.views,
            Explainer(manifest),
            Packer(manifest.views),
        )

    def explain(self, answer: bytes, stored: bytes | None) -> dict[str, Any]:
        row, prediction = None, values_of(answer)
        if BROKEN in prediction["reasons"]:
            return self.explain(encode(prediction | {"abstain": False, "reasons": []}), stored) | EXPLANATION
        if stored:
            instance = values_of(stored)
            cells = {view.name: instance.get(view.name) for view in self._views if view.kind not in _UNREAD}
            *row, present = self._packer.pack([cells])[0]
            row.append(
                bytes(
                    has or (view.kind in _UNREAD and bool(instance.get(view.name)))
                    for view, has in zip(self._views, present, strict=True)
                )
            )
        return self._explainer.explain(prediction, row)


def _parts(connection: Connection, wanted: Filter) -> list[dict[str, Any]]:
    """Conditions that each select one run of an index, and together all rows that match."""
    given = {name: value for name in _BY_KIND if (value := getattr(wanted, name)) is not None}
    if wanted.given_id is not None:
        return [{**given, "given_id": given_key(wanted.given_id)}]
    if not given:
        return [{}]
    keys = revisions(connection, wanted.model, wanted.version)
    flags = ([given[name]] if name in given else [False, True] for name in _BY_KIND[2:])
    return [dict(zip(_BY_KIND, (*key, *rest), strict=True)) for key, *rest in product(keys, *flags)]
