"""The ASGI application: FastAPI, with the predicting routes in front of it."""

import weakref
from collections.abc import Mapping
from importlib import metadata
from time import perf_counter

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from demur_service import pages
from demur_service.http import api_docs, playground, predict, routes
from demur_service.http.exchange import Exchange, request_id
from demur_service.http.service import Service
from demur_service.http.v2 import infer, routes as v2_routes
from demur_service.observe.metrics import INFER, OTHER, PREDICT, PROBES, ROUTES, STORE_ROUTES
from demur_service.refusals import Overloaded, Refusal, describe
from demur_service.settings import Settings


def standalone_app(service: Service) -> ASGIApp:
    """For `demur serve`. FastAPI's own middleware would take longer than a small model."""
    return _PredictingRoutes(_api(service), service)


def embeddable_app(settings: Settings) -> FastAPI:
    """For a team's own server. Middleware that it adds goes outside Demur's, and so covers predictions."""
    service = Service(settings, None)
    api = _api(service)
    api.add_middleware(_PredictingRoutes, service=service)
    # A mounted application is told of neither the server's start nor its end.
    service.start()
    weakref.finalize(api, service.stop)
    return api


def only_health_checks(app: ASGIApp, service: Service) -> ASGIApp:
    """For a connection that there is no room for."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in PROBES or scope["path"].startswith("/v2/health/"):
            return await app(scope, receive, send)
        route = PREDICT if predict.PATH.fullmatch(scope["path"]) else _route_name(scope)
        service.metrics.count_requests(INFER if infer.PATH.fullmatch(scope["path"]) else route, 503, [0])
        refusal = await _on_refusal(Request(scope), Overloaded("too many connections; try again shortly"))
        return await refusal(scope, receive, send)

    return answer


class _PredictingRoutes:
    """Answers the predicting routes, and passes the others on to `app`."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._service, self._api = service, app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._api(scope, receive, send)
        if scope["method"] == "POST":
            path = _own_path(scope)
            for endpoint in (predict, infer):
                if address := endpoint.PATH.fullmatch(path):
                    exchange = Exchange(self._service, scope, receive, address.groupdict())
                    return await exchange.answer(endpoint.ROUTE, send)
        elif scope["method"] == "HEAD":  # the server keeps its own scope, and so leaves out the body
            scope = {**scope, "method": "GET"}
        return await self._pass_on(scope, receive, send)

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, route = perf_counter(), _route_name(scope)
        identifier = request_id(dict(scope["headers"]).get(b"x-request-id"))

        async def send_and_count(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", identifier)]
                status, seconds = message["status"], perf_counter() - started
                self._service.metrics.count_requests(route, status, [seconds])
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
    for router in (routes.router, v2_routes.router, api_docs.router, pages.router, playground.router):
        api.include_router(router)
    if service.store:
        from demur_service.http import store_routes  # a server without one needn't load SQLAlchemy

        api.include_router(store_routes.router)  # before the page's files, which would take its paths
        api.include_router(pages.review_router)
    return api


async def _on_refusal(request: Request, refusal: Refusal) -> JSONResponse:
    return _error(request, refusal.status, str(refusal), refusal.headers)


async def _on_bad_query(request: Request, error: RequestValidationError) -> JSONResponse:
    return _error(request, 422, describe(error.errors()[0]), None)


async def _on_routing_error(request: Request, error: HTTPException) -> JSONResponse:
    path = _own_path(request.scope)
    if predict.PATH.fullmatch(path) or infer.PATH.fullmatch(path):
        return _error(request, 405, "this route takes POST", {"allow": "POST"})
    if _route_name(request.scope) in STORE_ROUTES and not request.app.state.service.store:
        return _error(request, 404, "this route needs a store; start the server with --store", None)
    return _error(request, error.status_code, error.detail, error.headers)


def _error(request: Request, status: int, cause: str, headers: Mapping[str, str] | None) -> JSONResponse:
    field = "error" if _route_name(request.scope) == "/v2" else "detail"
    return JSONResponse({field: cause}, status, headers)


def _own_path(scope: Scope) -> str:
    """Without the prefix that the application is mounted under."""
    path: str = scope["path"]
    prefix = scope.get("root_path")
    return path[len(prefix) :] if prefix and path.startswith(prefix + "/") else path


def _route_name(scope: Scope) -> str:
    """One of a few fixed names, so that a caller can't make series or put text in the log."""
    first = "/" + _own_path(scope)[1:].partition("/")[0]
    if first in ("/playground", "/shared"):
        return "/"
    return first if first in ROUTES else OTHER
