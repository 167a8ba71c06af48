"""The review queue."""

import secrets
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import Field
from sqlalchemy import Connection

from demur_service.http.store_routes.access import CurrentStore
from demur_service.http.store_routes.bodies import Body, described, read_body, reply
from demur_service.store import queue
from demur_service.store.identifiers import SECOND, now, to_datetime
from demur_service.store.live_store import Store
from demur_service.store.records import as_review, load

router = APIRouter()

Token = Annotated[str, Field(pattern=r"^[!-~]{1,64}$")]


class Claim(Body):
    limit: int = Field(20, ge=1, le=1000)
    model: str | None = None
    lease: Token | None = Field(None, description="Any name for the caller's hold. Default: a new one.")


class Held(Body):
    lease: Token


class Renewal(Held):
    model: str | None = Field(None, description="The model whose rows `waiting` counts.")
    instances: bool = True


def lease_for(store: Store, token: str) -> queue.Lease:
    return queue.Lease(token, now() + round(store.settings.lease_seconds * SECOND))


@router.get("/reviews", summary="What waits for a label")
async def waiting(store: CurrentStore) -> Response:
    models = [
        {"name": name, "waiting": audits + abstentions, "oldest": oldest and to_datetime(oldest)}
        for name, (audits, abstentions, oldest) in (await store.read(queue.waiting)).items()
    ]
    return reply({"models": models})


@router.post("/reviews/claim", summary="Lease rows to label", openapi_extra=described(Claim))
async def claim(store: CurrentStore, request: Request) -> Response:
    asked = await read_body(request, Claim)
    token = asked.lease or secrets.token_urlsafe(12)
    return await _hand_out(
        store,
        token,
        asked.model,
        lambda connection, lease: queue.claim(connection, asked.model, asked.limit, lease),
    )


@router.post("/reviews/renew", summary="Extend a lease, and list its rows", openapi_extra=described(Renewal))
async def renew(store: CurrentStore, request: Request) -> Response:
    asked = await read_body(request, Renewal)
    return await _hand_out(store, asked.lease, asked.model, queue.renew, asked.instances)


@router.post("/reviews/release", summary="Give a lease's rows back", openapi_extra=described(Held))
async def release(store: CurrentStore, request: Request) -> Response:
    token = (await read_body(request, Held)).lease
    return reply({"released": await store.change(lambda connection: queue.release(connection, token))})


async def _hand_out(
    store: Store,
    token: str,
    model: str | None,
    take: Callable[[Connection, queue.Lease], list[str]],
    with_instances: bool = True,
) -> Response:
    ids = await store.change(lambda connection: take(connection, lease_for(store, token)))

    def reviews(connection: Connection) -> Response:
        rows = [as_review(row) for row in load(connection, ids, with_instances=with_instances)]
        counts = (found for name, found in queue.waiting(connection).items() if model in (None, name))
        left = sum(found.audits + found.abstentions for found in counts)
        return reply(
            {"reviews": rows, "lease": token, "lease_seconds": store.settings.lease_seconds, "waiting": left}
        )

    return await store.read(reviews)
