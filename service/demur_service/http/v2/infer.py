"""`POST /v2/models/NAME[/versions/VERSION]/infer`."""

import asyncio
import re
import zlib
from typing import Any

import numpy as np
from msgspec.json import encode

from demur_model.instances import Tensors
from demur_service.engine.version import ModelVersion
from demur_service.http.admission import Admission
from demur_service.http.exchange import JSON, Body, Exchange, Reply, Route
from demur_service.http.v2.request import pieces_of_rows, read_inputs, read_request
from demur_service.http.v2.tensors import DATATYPES
from demur_service.observe.service_counts import INFER
from demur_service.refusals import Malformed, NotFound, TooLarge
from demur_service.settings import Settings

PATH = re.compile(r"/v2/models/(?P<name>[^/]+)(?:/versions/(?P<version>[^/]+))?/infer")

_JSON_LENGTH = b"inference-header-content-length"
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_INFLATED_CHUNK = 2**20


def check_addressed(served: ModelVersion, name: str, version: str | None) -> None:
    if name != served.model.name:
        raise NotFound("no model has this name; GET /model shows the one in service")
    if version not in (None, served.model.version):
        raise NotFound("this version of the model isn't in service")


class InferRoute:
    def __init__(self, settings: Settings, admission: Admission) -> None:
        self._settings, self._admission = settings, admission
        self.route = Route(INFER, self._answer, error_field="error", invalid_status=400)

    async def _answer(self, served: ModelVersion, exchange: Exchange, body: Body) -> Reply:
        if address := PATH.fullmatch(exchange.scope["path"]):
            check_addressed(served, address["name"], address["version"])
        if exchange.headers.get(b"content-encoding") in (b"gzip", b"deflate"):
            body = await self._inflate(exchange, body)
        text, binary = _split(memoryview(body), exchange.headers.get(_JSON_LENGTH))
        request = await read_request(text, self._settings)
        wanted = request.wanted_outputs()
        inputs = await read_inputs(request, binary, served.model, self._settings.max_instances)
        instances = len(next(iter(inputs.values())))
        self._admission.hold(exchange, instances * served.answer_bytes)

        pieces, draft = [], served.counts.draft()
        for rows in pieces_of_rows(inputs, served.model):
            answers, tensors = await served.batcher.submit(rows, list(wanted))
            served.counts.count(answers, rows, draft)
            pieces.append(tensors)
        served.counts.commit(draft)
        outputs = {name: np.concatenate([piece[name] for piece in pieces]) for name in wanted}
        return _reply(served, request.id, outputs, wanted)

    async def _inflate(self, exchange: Exchange, packed: Body) -> Body:
        limit = self._settings.max_body_bytes
        inflater, body = zlib.decompressobj(_GZIP_OR_ZLIB), bytearray()
        try:
            while chunk := inflater.decompress(packed, _INFLATED_CHUNK):
                body += chunk
                if len(body) > limit:
                    raise TooLarge(f"the body unpacks to more than the limit of {limit} bytes")
                self._admission.hold(exchange, len(body))
                packed = inflater.unconsumed_tail
                await asyncio.sleep(0)
        except zlib.error:
            raise Malformed("the body isn't compressed as Content-Encoding says") from None
        return body


def _split(body: memoryview, json_length: bytes | None) -> tuple[memoryview, memoryview]:
    if json_length is None:
        return body, body[:0]
    if not (json_length.isdigit() and len(json_length) < 20 and int(json_length) <= len(body)):
        raise Malformed("Inference-Header-Content-Length must be the number of bytes of JSON in the body")
    return body[: int(json_length)], body[int(json_length) :]


def _reply(served: ModelVersion, given_id: str | None, outputs: Tensors, as_bytes: dict[str, bool]) -> Reply:
    described, binary = [], []
    for name, tensor in outputs.items():
        entry: dict[str, Any] = {"name": name, "shape": tensor.shape, "datatype": DATATYPES[tensor.dtype]}
        if as_bytes[name]:
            entry["parameters"] = {"binary_data_size": tensor.nbytes}
            binary.append(tensor.tobytes())
        else:
            entry["data"] = tensor.ravel().tolist()
        described.append(entry)
    answer = {"model_name": served.model.name, "model_version": served.model.version, "outputs": described}
    text = encode(answer if given_id is None else {"id": given_id, **answer})
    if not binary:
        return text, [JSON]
    headers = [(b"content-type", b"application/octet-stream"), (_JSON_LENGTH, b"%d" % len(text))]
    return b"".join([text, *binary]), headers
