"""`POST /v2/models/NAME[/versions/VERSION]/infer`."""

import re
from typing import Any, cast

import numpy as np
from msgspec.json import encode

from demur_service.engine.observer import Answered
from demur_service.engine.version import ModelVersion
from demur_service.http.exchange import JSON, Body, Exchange, Reply, Route
from demur_service.http.v2.request import TensorQuery, read_inputs, read_request
from demur_service.http.v2.tensors import DATATYPES
from demur_service.observe.metrics import INFER
from demur_service.refusals import Malformed, NotFound

PATH = re.compile(r"/v2/models/(?P<name>[^/]+)(?:/versions/(?P<version>[^/]+))?/infer")

_JSON_LENGTH = b"inference-header-content-length"


def check_version(version: ModelVersion, wanted: str | None) -> None:
    if wanted not in (None, version.model.version):
        raise NotFound("this version of the model isn't in service")


async def _decode(exchange: Exchange, body: Body, version: ModelVersion) -> TensorQuery:
    check_version(version, exchange.address["version"])
    text, binary = _split(memoryview(body), exchange.headers.get(_JSON_LENGTH))
    request, model = await read_request(text, exchange.settings), version.model
    wanted = request.wanted_outputs([name for name, _, _ in model.outputs])
    inputs = await read_inputs(request, binary, model, exchange.settings.max_instances)
    query = TensorQuery(model, inputs, wanted, request.id)
    query.wants_fallback = request.parameters is None or request.parameters.fallback
    query.is_trial = request.parameters is not None and request.parameters.trial
    return query


def _split(body: memoryview, json_length: bytes | None) -> tuple[memoryview, memoryview]:
    if json_length is None:
        return body, body[:0]
    if not (json_length.isdigit() and len(json_length) < 20 and int(json_length) <= len(body)):
        raise Malformed("Inference-Header-Content-Length must be the number of bytes of JSON in the body")
    return body[: int(json_length)], body[int(json_length) :]


def _encode(answered: Answered) -> Reply:
    query, model = cast(TensorQuery, answered.query), answered.model
    described, binary = [], []
    for name, as_bytes in query.as_bytes.items():
        tensor = np.concatenate([piece[name] for piece in answered.outputs])
        entry: dict[str, Any] = {"name": name, "shape": tensor.shape, "datatype": DATATYPES[tensor.dtype]}
        if as_bytes:
            entry["parameters"] = {"binary_data_size": tensor.nbytes}
            binary.append(tensor.tobytes())
        else:
            entry["data"] = tensor.ravel().tolist()
        described.append(entry)
    answer: dict[str, Any] = {"model_name": model.name, "model_version": model.version, "outputs": described}
    if answered.predictions[0].get("prediction_id"):  # the protocol's parameters can't be lists
        answer["parameters"] = {
            "prediction_ids": ",".join(each["prediction_id"] for each in answered.predictions)
        }
    if broken := [str(row) for row, each in enumerate(answered.predictions) if "broken" in each["reasons"]]:
        answer.setdefault("parameters", {})["broken"] = ",".join(broken)
    if "fallback" in answered.predictions[0]:
        given = [each["fallback"] for each in answered.predictions]
        answer.setdefault("parameters", {})["fallback"] = encode(given).decode()
    text = encode(answer if query.ids[0] is None else {"id": query.ids[0], **answer})
    if not binary:
        return text, [JSON]
    headers = [(b"content-type", b"application/octet-stream"), (_JSON_LENGTH, b"%d" % len(text))]
    return b"".join([text, *binary]), headers


ROUTE = Route(INFER, _decode, _encode, error_field="error", invalid_status=400)
