"""Past answers, and the versions that gave them."""

import asyncio
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from sqlalchemy import Connection, Row

from demur_model.runtime import Model
from demur_service.http.store_routes.access import CurrentStore
from demur_service.http.store_routes.bodies import Text, reply
from demur_service.refusals import NotFound
from demur_service.store.identifiers import PREDICTION_ID, is_prediction_id, read_time
from demur_service.store.inputs import values_of
from demur_service.store.labels import other_classes
from demur_service.store.records import Filter, as_records, find_ids, load
from demur_service.store.versions import VersionKey, manifest_of, revisions

router = APIRouter()

_Time = Annotated[datetime, BeforeValidator(read_time)]


class Search(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: Text | None = None
    version: Text | None = None
    given_id: str | None = Field(None, alias="_id")
    abstain: bool | None = None
    labelled: bool | None = None
    since: _Time | None = None
    until: _Time | None = Field(None, description="The first time that is left out.")
    limit: int = Field(100, ge=1, le=1000)
    after: str | None = Field(None, pattern=f"^{PREDICTION_ID}$", description="An earlier page's `next`.")
    order: Literal["oldest", "newest"] = "oldest"
    explain: bool = False


@router.get("/predictions", summary="Find stored predictions")
async def search(store: CurrentStore, asked: Annotated[Search, Query()]) -> Response:
    wanted = Filter(**asked.model_dump(exclude={"limit", "after", "order", "explain"}))

    def page(connection: Connection) -> Response:
        ids = find_ids(connection, wanted, asked.limit + 1, asked.after, newest_first=asked.order == "newest")
        rows = load(connection, ids[: asked.limit])
        last = rows[-1].prediction_id if rows else next(iter(ids), None)
        records = as_records(connection, rows, explain=asked.explain)
        return reply({"predictions": records, "next": last if ids and last != ids[-1] else None})

    return await store.read(page)


@router.get("/predictions/{prediction_id}", summary="One stored prediction")
async def one(store: CurrentStore, prediction_id: str, explain: bool = False) -> Response:
    def find(connection: Connection) -> tuple[Row[Any], dict[str, Any]]:
        if not is_prediction_id(prediction_id) or not (rows := load(connection, [prediction_id])):
            raise NotFound("no stored prediction has this id")
        return rows[0], as_records(connection, rows, explain=explain)[0]

    row, record = await store.read(find)
    # Drivers take the graph, which only a version in service has.
    if explain and row.instance and (model := store.upkeep.serving().get(VersionKey(row.model, row.version))):
        drivers = await asyncio.to_thread(_drivers, model, row)
        record["prediction"]["explanation"]["drivers"] = drivers
    return reply(record)


def _drivers(model: Model, row: Row[Any]) -> list[dict[str, Any]]:
    stored = values_of(row.instance)
    [packed] = model.packer.pack([{view.name: stored.get(view.name) for view in model.manifest.views}])
    return model.drivers(values_of(row.answer)["label"], packed)


@router.get("/versions/{name}/{version}", summary="A version that answered, even if it no longer serves")
async def describe_version(store: CurrentStore, name: str, version: str) -> Response:
    def description(connection: Connection) -> dict[str, Any]:
        for key in revisions(connection, name, version):
            parts = {"classes", "views", "sources", "guarantees"}
            fields = manifest_of(connection, key).model_dump(mode="json", include=parts)
            return {
                "name": name,
                "version": version,
                "other_classes": other_classes(connection, key),
                **fields,
            }
        raise NotFound("the store has no such version")

    return reply(await store.read(description))
