"""What FastAPI's routes are handed."""

import asyncio
from typing import Annotated

from fastapi import Depends, Request
from starlette.requests import ClientDisconnect

from demur_service.http.exchange import is_packed, late_body, too_large, unpack
from demur_service.http.service import Service
from demur_service.refusals import ClientGone


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


CurrentService = Annotated[Service, Depends(_service)]


def authorization(request: Request) -> bytes | None:
    return dict(request.headers.raw).get(b"authorization")


async def _check_key(request: Request, service: CurrentService) -> None:
    service.keys.check(authorization(request))


NEEDS_KEY = Depends(_check_key)


async def content_of(request: Request, limit: int) -> bytearray:
    """Unpacked, and within the deadline."""
    settings, content = request.app.state.service.settings, bytearray()
    try:
        async with asyncio.timeout(settings.deadline_seconds):
            async for chunk in request.stream():
                content += chunk
                if len(content) > limit:
                    raise too_large(limit)
    except TimeoutError:
        raise late_body(settings) from None
    except ClientDisconnect:
        raise ClientGone from None
    if is_packed(dict(request.headers.raw).get(b"content-encoding"), content):
        return await unpack(content, limit, lambda size: None)
    return content
