"""The protocol's health and metadata routes."""

from importlib import metadata
from typing import Any

import numpy as np
from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse

from demur_service.http.dependencies import NEEDS_KEY, CurrentService
from demur_service.http.v2.infer import check_version
from demur_service.http.v2.tensors import DATATYPES

router = APIRouter(tags=["Open Inference Protocol"])


@router.get("/v2")
@router.get("/v2/", include_in_schema=False)
async def server_metadata() -> dict[str, Any]:
    return {"name": "demur", "version": metadata.version("demur"), "extensions": ["binary_tensor_data"]}


@router.get("/v2/health/live")
async def server_live(service: CurrentService) -> JSONResponse:
    return _health(live=service.is_alive)


@router.get("/v2/health/ready")
async def server_ready(service: CurrentService) -> JSONResponse:
    return _health(live=service.is_alive, ready=not service.unreadiness)


@router.get("/v2/models/{name}/ready")
@router.get("/v2/models/{name}/versions/{version}/ready", include_in_schema=False)
async def model_ready(name: str, request: Request, service: CurrentService) -> JSONResponse:
    check_version(service.engine.models.find(name).version, request.path_params.get("version"))
    return _health(name=name, ready=not service.is_stopping and service.works(name))


@router.get("/v2/models/{name}", dependencies=[NEEDS_KEY])
@router.get("/v2/models/{name}/versions/{version}", dependencies=[NEEDS_KEY], include_in_schema=False)
async def model_metadata(name: str, request: Request, service: CurrentService) -> dict[str, Any]:
    version = service.engine.models.find(name).version
    check_version(version, request.path_params.get("version"))
    return {
        "name": name,
        "versions": [version.model.version],
        "platform": "onnx_onnxv1",
        "inputs": [_tensor(*entry) for entry in version.model.packer.inputs],
        "outputs": [_tensor(*entry) for entry in version.model.outputs],
    }


def _health(**state: Any) -> JSONResponse:
    # In this protocol a 4xx status means false.
    return JSONResponse(state, 200 if all(state.values()) else 400)


def _tensor(name: str, row_shape: tuple[int, ...], dtype: np.dtype[Any]) -> dict[str, Any]:
    return {"name": name, "datatype": DATATYPES[dtype], "shape": [-1, *row_shape]}
