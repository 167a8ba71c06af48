"""The live check."""

from typing import Any

from fastapi import APIRouter, Response
from msgspec import to_builtins
from sqlalchemy import Connection

from demur_service.http.store_routes.access import CurrentStore
from demur_service.http.store_routes.bodies import reply

router = APIRouter()


@router.get("/audit", summary="Whether each guarantee still holds")
async def audit(store: CurrentStore, model: str | None = None, history: bool = False) -> Response:
    def report(connection: Connection) -> Response:
        findings, serving = store.upkeep.live_check.of(connection, model), store.upkeep.serving()
        guarantees: list[dict[str, Any]] = []
        for check in (check for each in findings for check in each.checks):
            guarantees.append(to_builtins(check) | {"serving": (check.model, check.version) in serving})
            if not history:
                del guarantees[-1]["history"]
        return reply(
            {"guarantees": guarantees, "candidates": [pair for each in findings for pair in each.pairings]}
        )

    await store.call(store.upkeep.introduce)
    return await store.read(report)
