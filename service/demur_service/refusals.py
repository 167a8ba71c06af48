"""Why a request gets no prediction. Each cause carries its status, and no message repeats a value."""

from collections.abc import Mapping
from typing import Any, ClassVar


class Refusal(Exception):
    status: ClassVar[int]
    headers: ClassVar[dict[str, str]] = {}


class Malformed(Refusal):
    status = 400


class Unauthorized(Refusal):
    status = 401
    headers: ClassVar = {"www-authenticate": "Bearer"}


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class StalledUpload(Refusal):
    status = 408
    headers: ClassVar = {"connection": "close"}


class TooLarge(Refusal):
    status = 413


class UnsupportedType(Refusal):
    status = 415


class UnsupportedCoding(UnsupportedType):
    headers: ClassVar = {"accept-encoding": "gzip, deflate"}


class Invalid(Refusal):
    status = 422


class ClientGone(Refusal):
    """Nobody receives this. The status is nginx's, for logs and metrics."""

    status = 499


class RunFailed(Refusal):
    status = 500


class Overloaded(Refusal):
    status = 503
    headers: ClassVar = {"retry-after": "1"}


class PastDeadline(Refusal):
    status = 504


def describe(problem: Mapping[str, Any]) -> str:
    """One of pydantic's errors, without the value."""
    place = ".".join(str(part)[:80] for part in problem["loc"] if part not in ("query", "path"))
    cause = problem["msg"].removeprefix("Value error, ")
    return f"{place or 'the body'}: {cause[0].lower()}{cause[1:]}"
