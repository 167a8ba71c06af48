"""The OpenAPI schema. The predicting routes are plain ASGI, so they are added to what FastAPI writes."""

from copy import deepcopy
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI

from demur_model.prediction import Predictions
from demur_service.engine.models import Models
from demur_service.engine.version import ModelVersion
from demur_service.http.v2.tensors import DATATYPES

_SCHEMAS = "#/components/schemas/"
_REFUSALS = {
    "400": "The body isn't JSON.",
    "401": "The API key is absent or wrong.",
    "408": "The body didn't arrive in time.",
    "413": "The request is past a limit.",
    "415": "`Content-Encoding` is neither gzip nor deflate.",
    "422": "An instance doesn't fit the model.",
    "500": "The model failed to run.",
    "503": "The service is overloaded; `Retry-After` says when to try again.",
    "504": "The deadline passed.",
}
_KEYED = ("/model", "/models", "/models/{name}", "/v2/models/{name}", "/v2/models/{name}/infer")
_NAME = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}


def openapi_schema(
    app: FastAPI, models: Models | None, *, needs_key: bool, needs_review_key: bool
) -> dict[str, Any]:
    """Each of several models gets a path of its own, so that its example can be run as it stands."""
    versions = {name: served.version for name, served in models.serving.items()} if models else {}
    version = versions.get(models.default or "") if models else None
    predicting = {}
    if version or not versions:
        instance, row = ({"$ref": _SCHEMAS + name} for name in ("Instance", "Row"))
        predicting["/predict"] = _predict(version, instance, row)
    if not versions:
        by_name = {"operationId": "predict_by_name", "summary": "Ask one model", "parameters": [_NAME]}
        predicting["/models/{name}/predict"] = predicting["/predict"] | by_name
    for number, (name, each) in enumerate(versions.items(), 1):
        own = {"operationId": f"predict_{number}", "summary": "Ask this model"}
        predicting[f"/models/{quote(name)}/predict"] = _predict(each, _instance(each), _row(each)) | own

    schema = deepcopy(app.openapi())
    answer = Predictions.model_json_schema(ref_template=_SCHEMAS + "{model}")
    schema["components"]["schemas"] |= answer.pop("$defs") | {
        "Predictions": answer,
        "Instance": _instance(version),
        "Row": _row(version),
        "Error": {"type": "object", "properties": {"detail": {"type": "string"}}, "required": ["detail"]},
    }
    schema["paths"] = {
        **{path: {"post": operation} for path, operation in predicting.items()},
        **schema["paths"],
        "/v2/models/{name}/infer": {"post": _infer(version or next(iter(versions.values()), None))},
    }
    for path, operations in schema["paths"].items():
        for operation in operations.values():
            is_stores = "Store" in operation.get("tags", ())
            if needs_review_key if is_stores else needs_key and (path in predicting or path in _KEYED):
                operation["security"] = [{(scheme := "review_key" if is_stores else "key"): []}]
                schemes = schema["components"].setdefault("securitySchemes", {})
                schemes[scheme] = {"type": "http", "scheme": "bearer"}
    return schema


def _instance(version: ModelVersion | None) -> dict[str, Any]:
    properties: dict[str, Any] = {"_id": {"description": "Any value; it comes back on the prediction."}}
    for view in version.model.manifest.views if version else ():
        properties[view.name] = {"anyOf": [view.json_schema(), {"type": "null"}]}
    return {
        "type": "object",
        "description": "Views by name. One that is null or left out is missing.",
        "properties": properties,
        "additionalProperties": version is None,
    }


def _row(version: ModelVersion | None) -> dict[str, Any]:
    example: dict[str, Any] = {}
    for view in version.model.manifest.views if version else ():
        example |= view.to_columns(view.example())
    return {
        "type": "object",
        "description": "The training file's columns, and an optional `_id`. Other columns are ignored.",
        "properties": {name: {"examples": [cell]} for name, cell in example.items()},
        "required": list(example),
    }


def _predict(version: ModelVersion | None, instance: dict[str, Any], row: dict[str, Any]) -> dict[str, Any]:
    request = {
        "type": "object",
        "properties": {
            "instances": {"type": "array", "items": instance},
            "rows": {"type": "array", "items": row},
            "explain": {"type": "boolean", "description": "Add an `explanation` to each prediction."},
            "trial": {"type": "boolean", "description": "Made-up rows: leave them out of the monitoring."},
            "fallback": {"type": "boolean", "description": "False: pass no declined row to the fallback."},
        },
        "oneOf": [{"required": ["instances"]}, {"required": ["rows"]}],
        "additionalProperties": False,
    }
    return {
        "tags": ["Predict"],
        "summary": "Predict, or abstain",
        "operationId": "predict",
        "requestBody": _request(request, {"instances": [version.example if version else {}], "trial": True}),
        "responses": {
            "200": _response("One prediction for each instance, in order.", "Predictions"),
            **{status: _response(meaning, "Error") for status, meaning in _REFUSALS.items()},
        },
    }


def _infer(version: ModelVersion | None) -> dict[str, Any]:
    name = dict(_NAME)
    inputs = []
    if version:
        name["example"] = version.model.name
        packer = version.model.packer
        tensors = packer.stack(packer.pack([version.example]))
        views = version.model.manifest.views
        # An image would fill the page, so it is left out where the model can do without.
        for view in [view for view in views if view.kind != "image"] or views:
            tensor = tensors[view.name]
            data = [None if cell != cell else cell for cell in tensor.ravel().tolist()]
            inputs.append(
                {
                    "name": view.name,
                    "shape": list(tensor.shape),
                    "datatype": DATATYPES[tensor.dtype],
                    "data": data,
                }
            )
    return {
        "tags": ["Open Inference Protocol"],
        "summary": "Infer",
        "operationId": "infer",
        "parameters": [name],
        "requestBody": _request(
            {"type": "object", "required": ["inputs"]}, {"inputs": inputs, "parameters": {"trial": True}}
        ),
        "responses": {
            "200": {"description": "The model file's outputs."},
            "400": {"description": "An object whose `error` names the cause."},
        },
    }


def _request(schema: dict[str, Any], example: dict[str, Any]) -> dict[str, Any]:
    return {"required": True, "content": {"application/json": {"schema": schema, "example": example}}}


def _response(meaning: str, schema: str) -> dict[str, Any]:
    return {"description": meaning, "content": {"application/json": {"schema": {"$ref": _SCHEMAS + schema}}}}
