"""What a call to the service can raise."""

from demur_model.errors import DemurError, InstanceError


class ServiceError(DemurError):
    """The service gave no predictions. `status` and `request_id` are None if it gave no answer at all."""

    def __init__(self, message: str, status: int | None = None, request_id: str | None = None) -> None:
        super().__init__(message)
        self.status, self.request_id = status, request_id


class InvalidRequestError(ServiceError, InstanceError):
    """The instances don't fit the model, or the request is past a limit."""


class AuthenticationError(ServiceError):
    """The API key is absent or wrong."""


class OverloadedError(ServiceError):
    """The service stayed too busy through every retry."""


class ServiceTimeoutError(ServiceError, TimeoutError):
    """The client's timeout or the service's deadline passed."""


class ServiceUnreachableError(ServiceError, ConnectionError):
    """No connection could be made or kept, through every retry."""
