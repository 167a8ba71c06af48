"""Labels in, labels out, and what they say of the guarantees."""

import asyncio
from functools import partial
from typing import Annotated, Any, Self

from fastapi import APIRouter, Query, Request, Response
from msgspec import to_builtins
from pydantic import Field, model_validator
from sqlalchemy import Connection

from demur_model.labels import Accepted, GivenLabels
from demur_service.http.store_routes.access import CurrentStore
from demur_service.http.store_routes.bodies import Body, Text, described, read_body, reply
from demur_service.http.store_routes.reviews import Token, lease_for
from demur_service.refusals import Overloaded
from demur_service.store import labels
from demur_service.store.matching import Feedback, Kind, match
from demur_service.store.records import as_entry, identity_of

router = APIRouter()

_MOST_LABELS = 10_000
_MOST_PREDICTIONS = 250_000


class Label(Body):
    prediction_id: str | None = None
    given_id: Any = Field(None, alias="_id", description="It stands for every prediction that has it.")
    model: str | None = Field(None, description="Needed where several models answered for one `_id`.")
    label: Any = Field(None, description="The true class. It may be one that the model lacks.")
    cant_tell: bool = Field(False, description="Take the row off the queue without a label.")
    undo: bool = Field(False, description="Take back what has this `token`, or else what `by` last said.")
    remove: bool = Field(False, description="Take away the row's label, whoever gave it.")
    by: str | None = None
    token: Token | None = Field(None, description="Any unique name. What comes again under it is ignored.")
    replaces: str | None = Field(
        None, description="The label that you saw, or null. If another has come since, that one stands."
    )

    @model_validator(mode="after")
    def _says_one_thing_of_one_row(self) -> Self:
        if self.prediction_id is None and self.given_id is None:
            raise ValueError("needs a prediction_id or an _id")
        if (self.label is not None) + self.cant_tell + self.undo + self.remove != 1:
            raise ValueError("needs a label, or else one of cant_tell, undo and remove")
        if isinstance(self.label, list | dict) or self.label != self.label:
            raise ValueError("the label must be a class's name")
        return self

    def as_feedback(self) -> Feedback:
        flags: dict[Kind, bool] = {"cant_tell": self.cant_tell, "undo": self.undo, "remove": self.remove}
        kind: Kind = next((kind for kind in flags if flags[kind]), "label")
        given_id = self.given_id if self.prediction_id is None else None
        label = None if self.label is None else str(self.label)
        seen = "replaces" in self.model_fields_set, self.replaces
        return Feedback(self.prediction_id, given_id, kind, label, self.by, self.model, self.token, *seen)


class Labels(Body):
    labels: list[Label] = Field(max_length=_MOST_LABELS, fail_fast=True)
    lease: Token | None = Field(None, description="It holds the rows that an `undo` puts back.")


@router.post("/feedback", summary="Give labels", openapi_extra=described(Labels))
async def give(store: CurrentStore, request: Request) -> Accepted:
    """All are checked before any is written."""
    given = await read_body(request, Labels)
    feedback = [label.as_feedback() for label in given.labels]
    lease = lease_for(store, given.lease) if given.lease else None
    cases = await store.read(partial(match, feedback=feedback, most_predictions=_MOST_PREDICTIONS))
    outcomes: list[Accepted] = []
    try:
        for step in labels.steps(cases):
            await asyncio.sleep(labels.PAUSE_SECONDS if outcomes else 0)
            outcomes.append(await store.change(partial(labels.write, cases=step, lease=lease)))
    except Overloaded:
        if not outcomes:
            raise
        kept = f"only the first {step[0].position:,} labels were stored"
        raise Overloaded(f"the store failed, and {kept}; send the request again") from None
    store.upkeep.wake()
    return labels.total(outcomes)


@router.get("/feedback", summary="The labels given since a cursor", response_model=GivenLabels)
async def fetch(
    store: CurrentStore,
    after: Annotated[int, Query(ge=0, lt=2**63, description="An earlier answer's `next`.")] = 0,
    model: Text | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 1000,
) -> Response:
    def page(connection: Connection) -> Response:
        rows = labels.given_since(connection, after, model, limit)
        entries = [identity_of(row) | as_entry(row) for row in rows]
        return reply({"labels": entries, "next": str(rows[-1].number if rows else after)})

    return await store.read(page)


@router.get("/audit", summary="Whether each guarantee still holds")
async def audit(store: CurrentStore, model: str | None = None, history: bool = False) -> Response:
    def report(connection: Connection) -> Response:
        findings, serving = store.upkeep.live_check.of(connection, model), store.upkeep.serving()
        guarantees = to_builtins([check for each in findings for check in each.checks])
        for entry in guarantees:
            entry["serving"] = (entry["model"], entry["version"]) in serving
            entry["declining"] &= entry["serving"] and store.settings.when_broken == "decline"
            if not history:
                del entry["history"]
        candidates = [pairing for each in findings for pairing in each.pairings]
        return reply({"guarantees": guarantees, "candidates": candidates})

    await store.call(store.upkeep.introduce)
    return await store.read(report)
