"""A stored instance: JSON with views by name, whichever form the request had."""

import hashlib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from msgspec import Raw
from msgspec.json import Decoder, encode

from demur_model.manifest import Manifest
from demur_model.views import tables_of
from demur_service.engine.query import Query

OTHER_COLUMNS = "_columns"
"""The key of a flat row's group and time, which `train` and `calibrate` will ask for."""

fields_of = Decoder(dict[str, Raw]).decode
"""An object's values stay as they were written, so that a number keeps its digits."""
values_of = Decoder(float_hook=float).decode  # an `_id` may be a number beyond float64


def to_stored(query: Query, manifest: Manifest, number: int) -> bytes:
    """Other columns that the model has no use for are never stored."""
    instance = query.instance(number)
    if manifest.group or manifest.time:
        instance[OTHER_COLUMNS] = query.cells(number, [manifest.group, manifest.time])
    return encode(instance)


def views_in(stored: bytes) -> dict[str, Raw]:
    return {name: value for name, value in fields_of(stored).items() if name != OTHER_COLUMNS}


def fingerprint(instance: Mapping[str, Any]) -> int:
    """The same for a request that is sent again, whatever its `_id`, group and time."""
    views = {name: value for name, value in instance.items() if name != OTHER_COLUMNS and value is not None}
    digest = hashlib.blake2b(encode(views, order="sorted"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def within_columns(manifest: Manifest) -> set[str]:
    return {each.within.column for each in manifest.guarantees if each.within}


def categories_in(
    instance: Mapping[str, Any], manifest: Manifest, columns: Collection[str]
) -> dict[str, Any]:
    """These columns' cells, as the model read and spells them."""
    return {
        column.name: column.from_cell(np.float32(column.to_cell(view.to_columns(cells)[column.name])))
        for view in tables_of(manifest.views)
        if (cells := instance.get(view.name)) is not None
        for column in view.columns
        if column.name in columns
    }
