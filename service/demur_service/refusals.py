"""Why a request gets no prediction. Each cause carries its status, and no message repeats a value."""

from typing import ClassVar


class Refusal(Exception):
    status: ClassVar[int]
    headers: ClassVar[dict[str, str]] = {}


class Malformed(Refusal):
    status = 400


class Unauthorized(Refusal):
    status = 401
    headers: ClassVar = {"www-authenticate": "Bearer"}


class NotFound(Refusal):
    status = 404


class TooLarge(Refusal):
    status = 413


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
