"""JSON in and out. FastAPI would read a body of any size before it looked at the key."""

import asyncio
from typing import Annotated, Any, TypeVar

from fastapi import Request, Response
from msgspec.json import encode
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError
from starlette.requests import ClientDisconnect

from demur_service.http.exchange import is_packed, late_body, unpack
from demur_service.http.json_limits import check_surrogates
from demur_service.refusals import ClientGone, Invalid, Malformed, TooLarge, UnsupportedType, describe
from demur_service.settings import Settings

_LARGEST_BODY = 8 * 2**20


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    return text


Text = Annotated[str, AfterValidator(_without_nul)]
"""Text that any database takes."""


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


_Body = TypeVar("_Body", bound=Body)


async def read_body(request: Request, shape: type[_Body]) -> _Body:
    needs_unpacking = is_packed(dict(request.scope["headers"]).get(b"content-encoding"))
    content = await _receive(request, request.app.state.service.settings)
    if needs_unpacking:
        content = await unpack(content, _LARGEST_BODY, lambda size: None)
    elif content.startswith(b"\x1f\x8b"):
        raise Malformed("the body is compressed, so it needs the header 'Content-Encoding: gzip'")
    # A form on another site can't send this type.
    if (
        content
        and request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json"
    ):
        raise UnsupportedType("this route needs the header 'Content-Type: application/json'")
    try:
        return shape.model_validate_json(content.removeprefix(b"\xef\xbb\xbf") or b"{}")
    except ValidationError as error:
        check_surrogates(content)
        raise Invalid(describe(error.errors()[0])) from None


async def _receive(request: Request, settings: Settings) -> bytearray:
    content = bytearray()
    try:
        async with asyncio.timeout(settings.deadline_seconds):
            async for chunk in request.stream():
                content += chunk
                if len(content) > _LARGEST_BODY:
                    raise TooLarge(f"the body is larger than the limit of {_LARGEST_BODY} bytes")
    except TimeoutError:
        raise late_body(settings) from None
    except ClientDisconnect:
        raise ClientGone from None
    return content


def described(shape: type[Body]) -> dict[str, Any]:
    """For a route's `openapi_extra`."""
    schema = shape.model_json_schema()
    for name, part in schema.pop("$defs", {}).items():
        for field in schema["properties"].values():
            if field.get("items") == {"$ref": f"#/$defs/{name}"}:
                field["items"] = part
    return {"requestBody": {"content": {"application/json": {"schema": schema}}}}


def reply(content: object) -> Response:
    headers = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
    return Response(encode(content), media_type="application/json", headers=headers)
