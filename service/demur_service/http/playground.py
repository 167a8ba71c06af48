"""What the playground asks so that it need read nothing for itself. It is no part of the API."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from fastapi import APIRouter, Request, Response

from demur_model.errors import InstanceError
from demur_model.views import SignalView
from demur_service.http.dependencies import NEEDS_KEY, CurrentService, content_of
from demur_service.http.json_limits import check_surrogates
from demur_service.pages.readings import readings_of
from demur_service.refusals import Invalid

router = APIRouter(prefix="/playground", include_in_schema=False, dependencies=[NEEDS_KEY])

_LARGEST_BODY = 4 * 2**20
_Body = TypeVar("_Body")


class _Paste(msgspec.Struct):
    text: str = ""
    header: list[str] = []
    """The names that came with an earlier paste."""
    from_focus: list[str] = []
    signal: str | None = None
    """The view into whose box it went."""
    row: dict[str, Any] | None = None
    """One of a request's `rows`, in place of text."""


@router.post("/readings")
async def readings(service: CurrentService, request: Request, model: str | None = None) -> Response:
    views = service.engine.models.find(model).version.model.manifest.views

    def read(instance: dict[str, Any]) -> object:
        if instance.keys() - {view.name for view in views}:  # the page learns from this that it was replaced
            raise InstanceError("the model has no such view")
        return readings_of(views, instance)

    return await _answer(request, dict[str, Any], read)


@router.post("/paste")
async def paste(service: CurrentService, request: Request, model: str | None = None) -> Response:
    served = service.engine.models.find(model).version.model

    def read(pasted: _Paste) -> object:
        from demur_service.pages.pasted import read_pasted, read_signal

        if pasted.row is not None:
            return {"instance": served.packer.instance_of(pasted.row)}
        for view in served.manifest.views:
            if isinstance(view, SignalView) and view.name == pasted.signal:
                return {"instance": {view.name: read_signal(view, pasted.text)}, "notes": []}
        return read_pasted(served.manifest, pasted.text, pasted.header, pasted.from_focus)

    return await _answer(request, _Paste, read)


async def _answer(request: Request, shape: type[_Body], work: Callable[[_Body], object]) -> Response:
    body = await content_of(request, _LARGEST_BODY)
    try:
        found = await asyncio.to_thread(lambda: work(msgspec.json.decode(body, type=shape)))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, InstanceError) as error:
        check_surrogates(body)
        raise Invalid(str(error)) from None
    return Response(msgspec.json.encode(found), media_type="application/json")
