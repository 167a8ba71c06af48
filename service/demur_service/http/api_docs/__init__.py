"""`/openapi.json` for the models in service, and `/docs`, which loads nothing from elsewhere."""

from importlib import resources
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import FileResponse, JSONResponse

from demur_service.http.api_docs.schema import openapi_schema
from demur_service.http.dependencies import CurrentService, authorization

_SWAGGER_UI = Path(str(resources.files("fastapi_offline") / "static"))
_ASSETS = {
    "swagger-ui-bundle.js": (_SWAGGER_UI, "text/javascript"),
    "swagger-ui.css": (_SWAGGER_UI, "text/css"),
    "start.js": (Path(__file__).parent, "text/javascript"),
}
# Swagger UI renders descriptions as Markdown, and those hold users' names.
_POLICY = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'"

router = APIRouter(include_in_schema=False)


@router.get("/openapi.json")
async def openapi(request: Request, service: CurrentService) -> JSONResponse:
    """Without a key that the service needs, the schema tells nothing of the models."""
    models = service.engine.models if service.keys.accepts(authorization(request)) else None
    schema = openapi_schema(
        request.app,
        models,
        needs_key=service.keys.required,
        needs_review_key=service.keys.required or service.review_keys.required,
    )
    if prefix := request.scope.get("root_path"):
        schema["servers"] = [{"url": prefix}]
    return JSONResponse(schema, headers={"Cache-Control": "no-store"})


@router.get("/docs")
async def page() -> FileResponse:
    return FileResponse(Path(__file__).with_name("index.html"), headers={"Content-Security-Policy": _POLICY})


@router.get("/docs/{name}")
async def asset(name: str) -> FileResponse:
    if name not in _ASSETS:
        raise HTTPException(404)
    folder, media_type = _ASSETS[name]
    return FileResponse(folder / name, media_type=media_type)
