"""Health, the model's description and metrics."""

from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel, Field

from demur_model.manifest import Guarantee, HeldOut, Source
from demur_model.views import View
from demur_service.http.dependencies import NEEDS_KEY, CurrentService
from demur_service.http.examples import Example

router = APIRouter(tags=["Service"])

_BROKEN = "the model no longer runs on its device"


class ModelDescription(BaseModel):
    name: str
    version: str = Field(description="The start of the file's SHA-256.")
    recipe: str
    fusion: str
    provider: str = Field(description="The execution provider that ONNX Runtime really uses.")
    provider_reason: str
    classes: tuple[str, ...]
    views: tuple[View, ...]
    sources: tuple[Source, ...]
    guarantees: tuple[Guarantee, ...]
    held_out: HeldOut | None
    example: dict[str, Any] = Field(description="An instance that `/predict` accepts.")
    examples: list[Example]


@router.get("/healthz", summary="Whether the process should be kept")
@router.head("/healthz", include_in_schema=False)
async def healthz(service: CurrentService) -> JSONResponse:
    return JSONResponse({"status": "ok"}) if service.is_alive else JSONResponse({"detail": _BROKEN}, 503)


@router.get("/readyz", summary="Whether the process should get requests")
@router.head("/readyz", include_in_schema=False)
async def readyz(service: CurrentService) -> JSONResponse:
    if service.is_ready:
        return JSONResponse({"status": "ok"})
    return JSONResponse({"detail": "the service is stopping" if service.is_stopping else _BROKEN}, 503)


@router.get("/model", summary="The model in service", dependencies=[NEEDS_KEY])
def describe_model(service: CurrentService) -> ModelDescription:
    # Not async: trying the examples can mean decoding images.
    version = service.engine.find().version
    model = version.model
    return ModelDescription(
        **{name: value for name, value in model.manifest if name in ModelDescription.model_fields},
        **version.identity,
        provider=model.provider,
        provider_reason=model.provider_reason,
        example=version.example,
        examples=[example for example in service.examples if example.fits(model)],
    )


@router.get("/metrics", summary="Metrics for Prometheus", response_class=Response)
async def metrics(service: CurrentService) -> Response:
    if service.store:
        await service.store.freshen()
    return Response(generate_latest(service), media_type=CONTENT_TYPE_PLAIN_0_0_4)
