"""What the review page asks: its own search, and how cells were read. It is no part of the API."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field
from sqlalchemy import Connection, Row

from demur_service.http.store_routes.access import CurrentStore
from demur_service.http.store_routes.bodies import Text, reply
from demur_service.pages.readings import readings_of
from demur_service.store.identifiers import PREDICTION_ID, is_prediction_id
from demur_service.store.inputs import values_of
from demur_service.store.labels import histories, other_classes
from demur_service.store.records import Filter, as_records, find_ids, load
from demur_service.store.versions import VersionKey, manifest_of, revisions

router = APIRouter(prefix="/review", include_in_schema=False)

_SIFTED_AT_ONCE = 2000
"""No index knows which answers are wrong or drawn, so the page asks again until it has some."""


class _AnswerSearch(BaseModel):
    id: str | None = None
    model: Text | None = None
    since: datetime | None = None
    until: datetime | None = None
    abstain: bool | None = None
    labelled: bool | None = None
    wrong: bool = False
    audit: bool = False
    limit: int = Field(1, ge=1, le=1000)
    after: str | None = Field(None, pattern=f"^{PREDICTION_ID}$")
    explain: bool = False
    """Also gives the inputs."""


@router.get("/answers")
async def answers(store: CurrentStore, asked: Annotated[_AnswerSearch, Query()]) -> Response:
    """Newest first."""

    def page(connection: Connection) -> Response:
        rows, last = _find(connection, asked)
        records = as_records(connection, rows, explain=asked.explain)
        return reply({"predictions": records, "next": last})

    return await store.read(page)


@router.get("/classes")
async def classes(store: CurrentStore, model: Text, version: Text) -> Response:
    def find(connection: Connection) -> list[str]:
        return [
            name for key in revisions(connection, model, version) for name in other_classes(connection, key)
        ]

    return reply(await store.read(find))


@router.get("/readings/{prediction_id}")
async def readings(store: CurrentStore, prediction_id: str) -> Response:
    """Null for a row whose inputs were never kept, or have been erased."""

    def read(connection: Connection) -> Response:
        for row in load(connection, [prediction_id] if is_prediction_id(prediction_id) else []):
            if row.instance:
                manifest = manifest_of(connection, VersionKey(row.model, row.version))
                return reply(readings_of(manifest.views, values_of(row.instance)))
        return reply(None)

    return await store.read(read)


def _find(connection: Connection, asked: _AnswerSearch) -> tuple[list[Row[Any]], str | None]:
    """The rows, and the cursor if there may be more."""
    if is_prediction_id(name := asked.id or "") and (
        rows := load(connection, [name], with_instances=asked.explain)
    ):
        return rows, None
    fields = asked.model_dump(include={"model", "since", "until", "abstain", "labelled"})
    if asked.wrong:
        fields |= {"abstain": False, "labelled": asked.labelled is not False}
    size = _SIFTED_AT_ONCE if asked.wrong or asked.audit else asked.limit + 1
    ids = find_ids(connection, Filter(given_id=asked.id, **fields), size, asked.after, newest_first=True)
    rows = [row for row in load(connection, ids, with_instances=False) if row.audit or not asked.audit]
    if asked.wrong:
        said = histories(connection, [row.prediction_id for row in rows if row.labelled])
        truths = {name: entries[-1].label for name, entries in said.items()}
        rows = [
            row for row in rows if truths.get(row.prediction_id) not in (None, values_of(row.answer)["label"])
        ]
    if len(rows) > asked.limit:
        return rows[: asked.limit], rows[asked.limit - 1].prediction_id
    return rows, ids[-1] if len(ids) == size else None
