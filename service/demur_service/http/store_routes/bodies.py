"""JSON in and out. FastAPI would read a body of any size before it looked at the key."""

from typing import Annotated, Any, TypeVar

from fastapi import Request, Response
from msgspec.json import encode
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from demur_service.http.dependencies import content_of
from demur_service.http.json_limits import check_surrogates
from demur_service.refusals import Invalid, UnsupportedType, describe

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
    content = await content_of(request, _LARGEST_BODY)
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if content and media_type != "application/json":  # a form on another site can't send this type
        raise UnsupportedType("this route needs the header 'Content-Type: application/json'")
    try:
        return shape.model_validate_json(content.removeprefix(b"\xef\xbb\xbf") or b"{}")
    except ValidationError as error:
        check_surrogates(content)
        raise Invalid(describe(error.errors()[0])) from None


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
