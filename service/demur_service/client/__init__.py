"""Calling a Demur service. It needs httpx and the prediction types, and none of the server."""

import asyncio
import time
from typing import Self

import httpx

from demur_model.labels import Accepted, GivenLabels
from demur_model.listing import ListedModel
from demur_model.prediction import Instances, Predictions
from demur_service.client.call import Call, Calls, Result, connection_options
from demur_service.client.encoding import ViewKindsNeeded

_TIMEOUT = 35.0  # beyond the service's default deadline, so that its own answer comes first


class Client:
    """A connection to a Demur service, which threads may share.

    `model` names one of several models, for each call that names none.

    `timeout` is the longest wait in seconds for one attempt to connect, send or hear back. A request is sent
    up to `retries` more times if the service is overloaded or can't be reached. `feedback` and `labels` send
    `review_key`, if there is one, in place of `api_key`.
    """

    def __init__(
        self,
        url: str,
        *,
        model: str | None = None,
        api_key: str | None = None,
        review_key: str | None = None,
        timeout: float = _TIMEOUT,
        retries: int = 3,
    ) -> None:
        self._http = httpx.Client(**connection_options(url, api_key, timeout, retries))
        self._calls = Calls(self._http, model, review_key, timeout, retries)

    def predict(
        self, instances: Instances, *, explain: bool = False, model: str | None = None, fallback: bool = True
    ) -> Predictions:
        """Answer for each instance, as `Model.predict` does. Raises `ServiceError` or `InstanceError`.

        With `fallback=False`, the service passes no declined row on to its fallback.
        """
        try:
            call = self._calls.predict(instances, explain, fallback, model)
        except ViewKindsNeeded:
            call = self._calls.predict(
                instances, explain, fallback, model, self._make(self._calls.views(model))
            )
        return self._make(call).indexed_like(instances)

    def models(self) -> list[ListedModel]:
        """The models in service, and how their candidates have fared."""
        return self._make(self._calls.models()).models

    def feedback(self, labels: Instances) -> Accepted:
        """Each has `label`, and `prediction_id` or `_id`. All are kept, or none."""
        return self._make(self._calls.feedback(labels))

    def labels(self, *, after: str | None = None, model: str | None = None) -> GivenLabels:
        """Up to 1,000 of the labels that were given since an earlier result's `next`."""
        return self._make(self._calls.labels(after, model))

    def _make(self, call: Call[Result]) -> Result:
        while True:
            outcome: httpx.Response | httpx.RequestError
            try:
                outcome = self._http.send(call.request)
            except httpx.RequestError as error:
                outcome = error
            if (result := call.result(outcome)) is not None:
                return result
            time.sleep(call.pause_or_raise(outcome))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncClient:
    """`Client` for asyncio, with the same arguments."""

    def __init__(
        self,
        url: str,
        *,
        model: str | None = None,
        api_key: str | None = None,
        review_key: str | None = None,
        timeout: float = _TIMEOUT,
        retries: int = 3,
    ) -> None:
        self._http = httpx.AsyncClient(**connection_options(url, api_key, timeout, retries))
        self._calls = Calls(self._http, model, review_key, timeout, retries)

    async def predict(
        self, instances: Instances, *, explain: bool = False, model: str | None = None, fallback: bool = True
    ) -> Predictions:
        """Answer for each instance, as `Model.predict` does. Raises `ServiceError` or `InstanceError`.

        With `fallback=False`, the service passes no declined row on to its fallback.
        """
        try:
            call = self._calls.predict(instances, explain, fallback, model)
        except ViewKindsNeeded:
            call = self._calls.predict(
                instances, explain, fallback, model, await self._make(self._calls.views(model))
            )
        return (await self._make(call)).indexed_like(instances)

    async def models(self) -> list[ListedModel]:
        """The models in service, and how their candidates have fared."""
        return (await self._make(self._calls.models())).models

    async def feedback(self, labels: Instances) -> Accepted:
        """Each has `label`, and `prediction_id` or `_id`. All are kept, or none."""
        return await self._make(self._calls.feedback(labels))

    async def labels(self, *, after: str | None = None, model: str | None = None) -> GivenLabels:
        """Up to 1,000 of the labels that were given since an earlier result's `next`."""
        return await self._make(self._calls.labels(after, model))

    async def _make(self, call: Call[Result]) -> Result:
        while True:
            outcome: httpx.Response | httpx.RequestError
            try:
                outcome = await self._http.send(call.request)
            except httpx.RequestError as error:
                outcome = error
            if (result := call.result(outcome)) is not None:
                return result
            await asyncio.sleep(call.pause_or_raise(outcome))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()
