"""`POST /predict`: from a body of instances to a body of predictions."""

import codecs
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw
from msgspec.json import Decoder, encode

from demur_model.answers import Answer
from demur_model.instances import Packer, Row
from demur_service.engine.version import ModelVersion
from demur_service.http.admission import Admission
from demur_service.http.exchange import JSON, Body, Exchange, Reply, Route
from demur_service.http.json_limits import SMALL_BYTES, check_outline, refusing_bad_json
from demur_service.observe.service_counts import PREDICT
from demur_service.settings import Settings

_SHAPE = 'the body must be {"instances": [...]}, with one object of views for each instance'
_PIECE_BYTES = 2**19
# Room in one instance for an `_id`, and for a view of the wrong length to be named as such.
_SPARE_VALUES = 2**18

_Plain = dict[str, tuple[float | None, ...] | str | int | None]
"""An instance of arrays. Decoding to this type proves it shallow, and free of booleans and infinities."""


class _Request(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    instances: list[Raw]


class _Identified(msgspec.Struct, gc=False):
    given: Raw = msgspec.field(name="_id")


_split_request = Decoder(_Request).decode
_decode_plain = Decoder(_Plain).decode
_decode_any = Decoder().decode
_decode_with_infinities = Decoder(float_hook=float).decode
_decode_id = Decoder(_Identified).decode


class _Piece(NamedTuple):
    """Some of a request's instances, still as text."""

    packer: Packer
    first: int
    texts: list[Raw]
    ids: list[Any]

    def pack(self) -> list[Row]:
        rows = []
        for number, text in enumerate(self.texts, self.first):
            instance, is_plain = _decode_instance(text, number)
            rows += self.packer.pack([instance], first=number, plain_numbers=is_plain)
            given = instance.get("_id")
            # Other kinds of id go back as they were written, since a round trip could change their numbers.
            self.ids.append(given if isinstance(given, str | int | None) else _decode_id(text).given)
        return rows


class PredictRoute:
    def __init__(self, settings: Settings, admission: Admission) -> None:
        self._admission = admission
        self._max_depth, self._max_instances = settings.max_depth, settings.max_instances
        self._too_many = f"the request has more than the limit of {settings.max_instances} instances"
        self.route = Route(PREDICT, self._answer, error_field="detail", invalid_status=422)

    async def _answer(self, served: ModelVersion, exchange: Exchange, body: Body) -> Reply:
        most = min(served.piece_rows, self._max_instances)
        if len(body) <= SMALL_BYTES and (plain := served.plain_reader.read(body, most)):
            rows, ids = plain
            answers, _tensors = await served.batcher.submit(rows)
            served.counts.count(answers, rows)
            return served.body(_with_ids(answers, ids)), [JSON]
        return served.body(await self._answer_in_pieces(served, exchange, body)), [JSON]

    async def _answer_in_pieces(self, served: ModelVersion, exchange: Exchange, body: Body) -> list[Any]:
        text = memoryview(body)[len(codecs.BOM_UTF8) if body.startswith(codecs.BOM_UTF8) else 0 :]
        await check_outline(text, self._max_depth, 2, self._max_instances, self._too_many)
        with refusing_bad_json(text, _SHAPE):
            texts = _split_request(text).instances
        self._admission.hold(exchange, len(texts) * served.answer_bytes)
        most = sum(view.json_values for view in served.model.manifest.views) + _SPARE_VALUES
        for number, instance in enumerate(texts):
            if len(instance) > most:
                too_many = f"instance {number}: holds far more values than the model's views"
                await check_outline(memoryview(instance), self._max_depth, None, most, too_many)
        predictions, draft = [], served.counts.draft()
        for piece in _pieces(served, texts):
            rows, answers = await served.answer(_Piece.pack, piece)
            served.counts.count(answers, rows, draft)
            # Each piece becomes text at once, which takes a fraction of the memory.
            predictions.append(Raw(encode(_with_ids(answers, piece.ids))[1:-1]))
        served.counts.commit(draft)
        return predictions


def _with_ids(answers: list[Answer], ids: list[Any]) -> list[Answer]:
    for index, given in enumerate(ids):
        if given is not None:
            answers[index].id = given
    return answers


def _pieces(served: ModelVersion, texts: list[Raw]) -> Iterator[_Piece]:
    first, size = 0, 0
    for stop, text in enumerate(texts, 1):
        size += len(text)
        if stop - first == served.piece_rows or size > _PIECE_BYTES or stop == len(texts):
            yield _Piece(served.model.packer, first, texts[first:stop], [])
            first, size = stop, 0


def _decode_instance(text: Raw, number: int) -> tuple[Any, bool]:
    """The instance, and whether it is plain."""
    with refusing_bad_json(text, f"instance {number}"):
        try:
            return _decode_plain(text), True
        except msgspec.ValidationError:
            pass
        try:
            return _decode_any(text), False
        except msgspec.ValidationError:  # a number beyond float64; as infinity, its view gets named
            return _decode_with_infinities(text), False
