"""Health, the models' descriptions and metrics."""

from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel, Field

from demur_model.listing import ListedModel, ModelListing
from demur_model.manifest import Guarantee, HeldOut, Source
from demur_model.views import View
from demur_service.http.dependencies import NEEDS_KEY, CurrentService
from demur_service.http.service import BROKEN, Example

router = APIRouter(tags=["Service"])


class FallbackDescription(BaseModel, from_attributes=True):
    kind: str
    model: str | None
    labels: bool = Field(description="Whether its answers are kept as labels.")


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
    fallback: FallbackDescription | None
    example: dict[str, Any] = Field(description="An instance that `/predict` accepts.")
    examples: list[Example]


@router.get("/healthz", summary="Whether the process should be kept")
async def healthz(service: CurrentService) -> JSONResponse:
    return JSONResponse({"status": "ok"}) if service.is_alive else JSONResponse({"detail": BROKEN}, 503)


@router.get("/readyz", summary="Whether the process should get requests")
async def readyz(service: CurrentService) -> JSONResponse:
    cause = service.unreadiness
    return JSONResponse({"detail": cause}, 503) if cause else JSONResponse({"status": "ok"})


@router.get("/models", summary="The models in service, and their candidates", dependencies=[NEEDS_KEY])
async def list_models(service: CurrentService) -> ModelListing:
    models, report = service.engine.models, service.metrics.candidate_report
    return ModelListing(
        models=[
            ListedModel(**served.version.identity, default=name == models.default, candidate=report(served))
            for name, served in models.serving.items()
        ]
    )


@router.get("/model", summary="The only model, or the default one", dependencies=[NEEDS_KEY])
def describe_default(service: CurrentService) -> ModelDescription:
    return describe_model("", service)


@router.get("/models/{name}", summary="One model", dependencies=[NEEDS_KEY])
def describe_model(name: str, service: CurrentService) -> ModelDescription:
    # Not async: trying the examples can mean decoding images.
    version = service.engine.models.find(name).version
    model, cascade = version.model, service.fallbacks.of.get(version.model.name)
    return ModelDescription(
        **{field: value for field, value in model.manifest if field in ModelDescription.model_fields},
        **version.identity,
        provider=model.provider,
        provider_reason=model.provider_reason,
        fallback=FallbackDescription.model_validate(cascade.config) if cascade else None,
        example=version.example,
        examples=[example for example in service.examples if example.fits(model)],
    )


@router.get("/metrics", summary="Metrics for Prometheus", response_class=Response)
async def metrics(service: CurrentService) -> Response:
    if service.store:
        await service.store.freshen()
    return Response(generate_latest(service), media_type=CONTENT_TYPE_PLAIN_0_0_4)
