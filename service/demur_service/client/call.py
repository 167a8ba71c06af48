"""One call and its retries, apart from how it waits."""

import random
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel

from demur_model.errors import SettingsError
from demur_model.labels import Accepted, GivenLabels
from demur_model.listing import ModelListing
from demur_model.prediction import Instances, Predictions
from demur_service.client import errors
from demur_service.client.encoding import ServedViews, ViewKindsNeeded, encode_labels, encode_request

_ERRORS: dict[int, type[errors.ServiceError]] = {
    **dict.fromkeys((400, 413, 415, 422), errors.InvalidRequestError),
    **dict.fromkeys((401, 403), errors.AuthenticationError),
    **dict.fromkeys((429, 503), errors.OverloadedError),
    502: errors.ServiceUnreachableError,
    **dict.fromkeys((408, 504), errors.ServiceTimeoutError),
}
_FIRST_PAUSE = 0.2

Result = TypeVar("Result", bound=BaseModel)


def connection_options(url: str, api_key: str | None, timeout: float, retries: int) -> dict[str, Any]:
    if not is_web_address(url):
        raise SettingsError("The URL must be like http://localhost:8000.")
    if not timeout > 0 or retries < 0:
        raise SettingsError("The timeout must be above 0, and retries at least 0.")
    return {
        "base_url": url,
        "headers": {"Content-Type": "application/json", **_bearing(api_key)},
        "timeout": timeout,
    }


class Calls:
    """What a client can ask. Each is safe to send again, though a store may then hold a prediction twice."""

    def __init__(
        self,
        http: httpx.Client | httpx.AsyncClient,
        model: str | None,
        review_key: str | None,
        timeout: float,
        retries: int,
    ) -> None:
        self._build, self._reviewing = http.build_request, _bearing(review_key)
        self._model, self._patience = model, (timeout, retries)
        self._signals: dict[str | None, dict[str, bool]] = {}

    def predict(
        self,
        instances: Instances,
        explain: bool,
        fallback: bool,
        model: str | None,
        views: ServedViews | None = None,
    ) -> "Call[Predictions]":
        """Without the model's `views` it may raise ViewKindsNeeded. They are remembered."""
        if views is not None:
            self._signals[model] = views.signals()
        known = self._signals.get(model, {})

        def is_signal(name: str) -> bool:
            if views is None and name not in known:
                raise ViewKindsNeeded
            return known.get(name, False)

        path = f"{place}/predict" if (place := self._place_of(model)) else "predict"
        request = self._build("POST", path, content=encode_request(instances, explain, fallback, is_signal))
        return Call(request, Predictions, *self._patience)

    def views(self, model: str | None) -> "Call[ServedViews]":
        return Call(self._build("GET", self._place_of(model) or "model"), ServedViews, *self._patience)

    def _place_of(self, model: str | None) -> str | None:
        return f"models/{quote(name, safe='')}" if (name := model or self._model) else None

    def models(self) -> "Call[ModelListing]":
        return Call(self._build("GET", "models"), ModelListing, *self._patience)

    def feedback(self, labels: Instances) -> "Call[Accepted]":
        request = self._build(
            "POST", "feedback", content=encode_labels(labels, self._model), headers=self._reviewing
        )
        return Call(request, Accepted, *self._patience)

    def labels(self, after: str | None, model: str | None) -> "Call[GivenLabels]":
        query = {name: value for name, value in (("after", after), ("model", model or self._model)) if value}
        request = self._build("GET", "feedback", params=query, headers=self._reviewing)
        return Call(request, GivenLabels, *self._patience)


class Call(Generic[Result]):
    def __init__(self, request: httpx.Request, shape: type[Result], timeout: float, retries: int) -> None:
        self.request, self._shape = request, shape
        self._timeout, self._retries, self._retried = timeout, retries, 0

    def result(self, outcome: httpx.Response | httpx.RequestError) -> Result | None:
        if isinstance(outcome, httpx.Response) and outcome.status_code == 200:
            with suppress(ValueError):
                return self._shape.model_validate_json(outcome.content)
        return None

    def pause_or_raise(self, outcome: httpx.Response | httpx.RequestError) -> float:
        """The seconds to wait before the next attempt, if a failure deserves one."""
        error = self._error(outcome)
        asked = retry_after(outcome) if isinstance(outcome, httpx.Response) else 0
        may_pass = isinstance(error, errors.OverloadedError | errors.ServiceUnreachableError)
        if not may_pass or self._retried >= self._retries or asked > self._timeout:
            raise error from outcome if isinstance(outcome, Exception) else None
        backoff = min(_FIRST_PAUSE * 2.0 ** min(self._retried, 10), self._timeout)
        self._retried += 1
        # Callers that were refused together mustn't return together.
        return asked + backoff * random.uniform(0.5, 1)

    def _error(self, outcome: httpx.Response | httpx.RequestError) -> errors.ServiceError:
        place = self.request.url.netloc.decode()
        if isinstance(outcome, httpx.TimeoutException) and not isinstance(outcome, httpx.ConnectTimeout):
            return errors.ServiceTimeoutError(f"{place} gave no answer within {self._timeout:g} s.")
        if isinstance(outcome, Exception):
            return errors.ServiceUnreachableError(f"{place} can't be reached: {str(outcome) or 'timed out'}")
        status = outcome.status_code
        try:
            cause = str(outcome.json()["detail"])
        except (ValueError, KeyError, TypeError):
            cause = "the answer isn't a Demur service's"
        kind = _ERRORS.get(status, errors.ServiceError)
        return kind(f"{cause} (status {status} from {place})", status, outcome.headers.get("x-request-id"))


def _bearing(given: str | None) -> dict[str, str]:
    if not (key := (given or "").strip()):
        return {}
    if not (key.isascii() and key.isprintable()):  # httpx's own error would quote the key
        raise SettingsError("An API key must be printable ASCII.")
    return {"Authorization": f"Bearer {key}"}


def retry_after(response: httpx.Response) -> float:
    """The header is a number of seconds or a date."""
    text = response.headers.get("retry-after", "")
    if text.isdecimal():
        return float(text)
    try:
        return max(0, parsedate_to_datetime(text).timestamp() - time.time())
    except ValueError:
        return 0


def is_web_address(url: str) -> bool:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        return False
    return parsed.scheme in ("http", "https") and bool(parsed.host) and (parsed.port or 0) <= 65535
