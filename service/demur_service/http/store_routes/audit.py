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
        declines = store.settings.when_broken == "decline"
        for found, check in ((each, check) for each in findings for check in each.checks):
            is_serving = (check.model, check.version) in serving
            its_own = (check.kind, check.of_class, check.within)
            is_broken = any(
                (each.kind, each.class_name, each.within) == its_own for each in found.broken_bounds
            )
            guarantees.append(
                to_builtins(check)
                | {"serving": is_serving, "declining": declines and is_serving and is_broken}
            )
            if not history:
                del guarantees[-1]["history"]
        return reply(
            {"guarantees": guarantees, "candidates": [pair for each in findings for pair in each.pairings]}
        )

    await store.call(store.upkeep.introduce)
    return await store.read(report)
