"""The ASGI application: FastAPI, with the two predicting routes in front of it."""

from collections.abc import Coroutine, Mapping
from importlib import metadata
from time import perf_counter

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive, Scope, Send

from demur_service.http import api_docs, page_routes, predict, routes
from demur_service.http.exchange import CLOSE, Exchange, request_id
from demur_service.http.service import Service
from demur_service.http.v2 import infer, routes as v2_routes
from demur_service.observe.metrics import OTHER, PROBES, ROUTES, STORE_ROUTES
from demur_service.observe.traffic_counts import PREDICT
from demur_service.refusals import Refusal, describe


class App:
    """FastAPI's routing and middleware would take longer than a small model, so predictions go round them."""

    def __init__(self, service: Service) -> None:
        self._service, self._api = service, _api(service)

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Coroutine[None, None, None]:
        path, is_post = scope["path"], scope["method"] == "POST"
        if is_post and path == PREDICT:
            return Exchange(self._service, scope, receive, {}).answer(predict.ROUTE, send)
        if is_post and (address := infer.PATH.fullmatch(path)):
            return Exchange(self._service, scope, receive, address.groupdict()).answer(infer.ROUTE, send)
        return self._pass_on(scope, receive, send)

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, route = perf_counter(), _route_name(scope["path"])
        identifier = request_id(dict(scope["headers"]).get(b"x-request-id"))

        async def send_and_count(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"x-request-id", identifier)]
                message["headers"] += [CLOSE] * self._service.is_stopping
                status, seconds = message["status"], perf_counter() - started
                self._service.metrics.count_request(route, status, seconds)
                if status != 200 or route not in PROBES:
                    self._service.log.write(identifier.decode(), route, status, seconds)
            await send(message)

        await self._api(scope, receive, send_and_count)


def _api(service: Service) -> FastAPI:
    api = FastAPI(
        title="Demur",
        summary="A classifier that knows when not to answer.",
        version=metadata.version("demur"),
        openapi_url=None,
        redirect_slashes=False,
        exception_handlers={
            Refusal: _on_refusal,
            HTTPException: _on_routing_error,
            RequestValidationError: _on_bad_query,
        },
    )
    api.state.service = service
    for router in (routes.router, v2_routes.router, api_docs.router):
        api.include_router(router)
    page_routes.add_to(api, has_store=service.store is not None)
    if service.store:
        from demur_service.http import store_routes

        api.include_router(store_routes.router)
    return api


async def _on_refusal(request: Request, refusal: Refusal) -> JSONResponse:
    return _error(request, refusal.status, str(refusal), refusal.headers)


async def _on_bad_query(request: Request, error: RequestValidationError) -> JSONResponse:
    return _error(request, 422, describe(error.errors()[0]), None)


async def _on_routing_error(request: Request, error: HTTPException) -> JSONResponse:
    path = request.scope["path"]
    if path == PREDICT or infer.PATH.fullmatch(path):
        return _error(request, 405, "this route takes POST", {"allow": "POST"})
    if _route_name(path) in STORE_ROUTES and not request.app.state.service.store:
        return _error(request, 404, "this route needs a store; start the server with --store", None)
    return _error(request, error.status_code, error.detail, error.headers)


def _error(request: Request, status: int, cause: str, headers: Mapping[str, str] | None) -> JSONResponse:
    field = "error" if _route_name(request.scope["path"]) == "/v2" else "detail"
    return JSONResponse({field: cause}, status, headers)


def _route_name(path: str) -> str:
    """One of a few fixed names, so that a caller can't make series or put text in the log."""
    first = "/" + path[1:].partition("/")[0]
    if first in ("/playground", "/shared"):
        return "/"
    return first if first in ROUTES else OTHER
