"""`POST [/models/NAME]/predict`: from a body of instances or rows to a body of predictions."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import compress
from operator import not_
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

import msgspec
from msgspec import Raw
from msgspec.json import Decoder, encode

from demur_model.errors import InstanceError
from demur_model.instances import Packer, Row
from demur_model.row_runner import Block
from demur_model.runtime import Model
from demur_service.engine.admission import SMALL_BYTES
from demur_service.engine.observer import Answered
from demur_service.engine.query import Query
from demur_service.engine.version import ModelVersion
from demur_service.http.exchange import JSON, Body, Exchange, Reply, Route
from demur_service.http.json_limits import check_outline, refusing_bad_json
from demur_service.http.table_bodies import PLAIN_IDS, TableReader, readers_for
from demur_service.observe.metrics import PREDICT
from demur_service.refusals import Invalid

PATH = re.compile(r"(?:/models/(?P<name>[^/]+))?/predict")

_SHAPE = 'the body must be {"instances": [...]}, each an object of views, or {"rows": [...]}, each of columns'
_PIECE_BYTES = 2**19
# Room in one instance for an `_id`, other columns, and a view of the wrong length to be named as such.
_SPARE_VALUES = 2**18

_Cell = float | int | bool | str | None
_Plain = dict[str, tuple[float | int | None, ...] | dict[str, _Cell] | _Cell]
"""The usual instance. Decoding to this proves it shallow, and its arrays free of booleans and infinities."""
_Item = TypeVar("_Item")


class _Request(msgspec.Struct, Generic[_Item], forbid_unknown_fields=True, gc=False):
    instances: list[_Item] | None = None
    rows: list[_Item] | None = None
    explain: bool = False
    trial: bool = False
    fallback: bool = True


class _Identified(msgspec.Struct, gc=False):
    given: Raw = msgspec.field(name="_id")


_decode_plain_request = Decoder(_Request[_Plain]).decode
_decode_request = Decoder(_Request[Any]).decode
_split_request = Decoder(_Request[Raw]).decode
_decode_plain = Decoder(_Plain).decode
_decode_any = Decoder(float_hook=float).decode  # a number beyond float64 is infinite, and its view gets named
_decode_id = Decoder(_Identified).decode
_table_readers: WeakKeyDictionary[Model, list[TableReader]] = WeakKeyDictionary()
_starts: WeakKeyDictionary[Model, bytes] = WeakKeyDictionary()


class _PlainQuery(Query):
    """A short request, decoded whole."""

    def __init__(self, request: _Request[Any], packer: Packer) -> None:
        items = request.instances if request.rows is None else request.rows
        if items is None or (request.instances is not None and request.rows is not None):
            raise Invalid(_SHAPE)
        self.items, self.is_flat, self._packer = items, request.rows is not None, packer
        self.ids, self.explain, self.is_trial = [None] * len(items), request.explain, request.trial
        self.wants_fallback = request.fallback

    def pack(self, piece: range) -> list[Row]:
        return self._pack(self.items[piece.start : piece.stop], piece.start, is_plain=True)

    def instance(self, number: int) -> dict[str, Any]:
        item = self._item(number)[0]
        views = self._packer.instance_of(item) if self.is_flat else item
        return {name: value for name, value in views.items() if name != "_id"}

    def cells(self, number: int, columns: Sequence[str | None]) -> dict[str, Any]:
        row = self._item(number)[0] if self.is_flat else {}
        return {name: row[name] for name in columns if name and name in row}

    def _item(self, number: int) -> tuple[Any, bool]:
        """The instance or row, and whether it is plain."""
        return self.items[number], True

    def _pack(self, items: list[Any], first: int, is_plain: bool) -> list[Row]:
        if self.is_flat:
            return self._packer.pack_rows(items, first=first)
        return self._packer.pack(items, first=first, plain_numbers=is_plain)


class _TextQuery(_PlainQuery):
    """Any other request. Each instance stays text until its turn."""

    def pieces(self, most: int) -> Iterator[range]:
        first, size = 0, 0
        for stop, text in enumerate(self.items, 1):
            size += len(text)
            if stop - first == most or size > _PIECE_BYTES or stop == len(self.items):
                yield range(first, stop)
                first, size = stop, 0

    def pack(self, piece: range) -> list[Row]:
        rows = []
        for number in piece:
            item, is_plain = self._item(number)
            rows += self._pack([item], number, is_plain)
            given = item.get("_id")
            self.ids[number] = given if type(given) in PLAIN_IDS else _decode_id(self.items[number]).given
        return rows

    def _item(self, number: int) -> tuple[Any, bool]:
        with refusing_bad_json(text := self.items[number], f"instance {number}"):
            try:
                return _decode_plain(text), True
            except msgspec.ValidationError:
                return _decode_any(text), False


class PackedQuery(Query):
    """Short bodies that ask for nothing but predictions, packed at once into one piece.

    Their values are decoded again only if they are to be kept.
    """

    def __init__(self, model: Model, bodies: Sequence[bytes], most: int) -> None:
        """It takes those that a short cut can read, and that have at most `most` rows each."""
        self._packer, self._bodies, self._blocks, self.ids = model.packer, bodies, list[Block](), []
        self.taken, self.counts, self.body_bytes = list[int](), list[int](), sum(map(len, bodies))
        """The numbers of the bodies that it holds, and how many rows each has."""
        self.left: Sequence[int] = range(len(bodies))
        if (readers := _table_readers.get(model)) is None:
            readers = _table_readers[model] = readers_for(model.manifest.views)
        for reader in readers:
            if self.left and (read := reader.read([bodies[number] for number in self.left], most)):
                counts, ids, block = read
                self.ids += ids
                self._blocks.append(block)
                self._note(counts)

    def take_plain(self, most: int) -> None:
        """Of those that are left, take what the general reader finds plain and valid."""
        counts = []
        for number in self.left:
            query, before = _plain_query(self._bodies[number], self._packer, most), len(self.ids)
            if query and not (query.explain or query.is_trial):
                with suppress(InstanceError):
                    self._blocks += query.pack(range(len(query.ids)))
                    self.ids += query.ids
            counts.append(len(self.ids) - before)
        self._note(counts)

    def pack(self, piece: range) -> list[Block]:
        return self._blocks

    def instance(self, number: int) -> dict[str, Any]:
        query, own = self._origins[number]
        return query.instance(own)

    def cells(self, number: int, columns: Sequence[str | None]) -> dict[str, Any]:
        query, own = self._origins[number]
        return query.cells(own, columns)

    def _note(self, counts: list[int]) -> None:
        self.taken += compress(self.left, counts)
        self.counts += filter(None, counts)
        self.left = [] if all(counts) else list(compress(self.left, map(not_, counts)))

    @cached_property
    def _origins(self) -> list[tuple[Query, int]]:
        queries = (_PlainQuery(_decode_request(self._bodies[at]), self._packer) for at in self.taken)
        return [(query, number) for query in queries for number in range(len(query.ids))]


def _plain_query(body: Body, packer: Packer, most: int) -> Query | None:
    """None leaves it to the reader of long requests, which finds what is wrong, if anything."""
    try:
        query = _PlainQuery(_decode_plain_request(body), packer)
    except (ValueError, Invalid):
        return None
    query.ids = [item.get("_id") for item in query.items]
    return query if len(query.ids) <= most and PLAIN_IDS.issuperset(map(type, query.ids)) else None


async def _decode(exchange: Exchange, body: Body, version: ModelVersion) -> Query:
    settings, model = exchange.settings, version.model
    if len(body) <= SMALL_BYTES:
        if (
            packed := PackedQuery(model, [bytes(body)], min(settings.max_instances, version.piece_rows))
        ).taken:
            return packed
        if plain := _plain_query(body, model.packer, settings.max_instances):
            return plain

    text = memoryview(body)[len(codecs.BOM_UTF8) if body.startswith(codecs.BOM_UTF8) else 0 :]
    too_many = f"the request has more than the limit of {settings.max_instances} instances"
    await check_outline(text, settings.max_depth, 2, settings.max_instances, too_many)
    with refusing_bad_json(text, _SHAPE):
        query = _TextQuery(_split_request(text), model.packer)
    most = sum(view.json_values for view in model.manifest.views) + _SPARE_VALUES
    for number, item in enumerate(query.items):
        if len(item) > most:
            too_many = f"instance {number}: holds far more values than the model's views"
            await check_outline(memoryview(item), settings.max_depth, None, most, too_many)
    return query


def encode_each(answered: Answered, counts: Iterable[int]) -> list[bytes]:
    """The bodies for requests that have so many of its rows, in turn."""
    model, rows, stop = answered.model, answered.predictions, 0
    if (start := _starts.get(model)) is None:
        head = {"model": {"name": model.name, "version": model.version}, "classes": model.manifest.classes}
        start = _starts[model] = encode(head)[:-1] + b',"predictions":'
    return [b"".join((start, encode(rows[stop : (stop := stop + count)]), b"}")) for count in counts]


def _encode(answered: Answered) -> Reply:
    return encode_each(answered, [len(answered.predictions)])[0], [JSON]


ROUTE = Route(PREDICT, _decode, _encode, error_field="detail", invalid_status=422)
