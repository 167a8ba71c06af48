"""What FastAPI's routes are handed."""

from typing import Annotated

from fastapi import Depends, Request

from demur_service.http.service import Service


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


CurrentService = Annotated[Service, Depends(_service)]


def authorization(request: Request) -> bytes | None:
    return dict(request.headers.raw).get(b"authorization")


async def _check_key(request: Request, service: CurrentService) -> None:
    service.keys.check(authorization(request))


NEEDS_KEY = Depends(_check_key)
