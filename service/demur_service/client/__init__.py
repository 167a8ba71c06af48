"""Calling a Demur service. It needs httpx and the prediction types, and none of the server."""

import asyncio
import time
from typing import Self

import httpx

from demur_model.prediction import Instances, Predictions
from demur_service.client.call import Call, connection_options
from demur_service.client.encoding import encode_request

_TIMEOUT = 35.0  # beyond the service's default deadline, so that its own answer comes first


class Client:
    """A connection to a Demur service, which threads may share.

    `timeout` is the longest wait in seconds for one attempt to connect, send or hear back. A request is sent
    up to `retries` more times if the service is overloaded or can't be reached.
    """

    def __init__(
        self, url: str, *, api_key: str | None = None, timeout: float = _TIMEOUT, retries: int = 3
    ) -> None:
        self._http = httpx.Client(**connection_options(url, api_key, timeout, retries))
        self._timeout, self._retries = timeout, retries

    def predict(self, instances: Instances, *, explain: bool = False) -> Predictions:
        """Answer for each instance, as `Model.predict` does. Raises `ServiceError` or `InstanceError`."""
        call = Call(self._http, encode_request(instances, explain), self._timeout, self._retries)
        while True:
            outcome: httpx.Response | httpx.RequestError
            try:
                outcome = self._http.send(call.request)
            except httpx.RequestError as error:
                outcome = error
            if (predictions := call.predictions(outcome)) is not None:
                return predictions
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
        self, url: str, *, api_key: str | None = None, timeout: float = _TIMEOUT, retries: int = 3
    ) -> None:
        self._http = httpx.AsyncClient(**connection_options(url, api_key, timeout, retries))
        self._timeout, self._retries = timeout, retries

    async def predict(self, instances: Instances, *, explain: bool = False) -> Predictions:
        """Answer for each instance, as `Model.predict` does. Raises `ServiceError` or `InstanceError`."""
        call = Call(self._http, encode_request(instances, explain), self._timeout, self._retries)
        while True:
            outcome: httpx.Response | httpx.RequestError
            try:
                outcome = await self._http.send(call.request)
            except httpx.RequestError as error:
                outcome = error
            if (predictions := call.predictions(outcome)) is not None:
                return predictions
            await asyncio.sleep(call.pause_or_raise(outcome))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()
