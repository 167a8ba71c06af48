"""Which stored predictions some feedback is about, and which of their classes it names."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, Row, select

from demur_model.errors import FeedbackError
from demur_model.views.words import Vocabulary
from demur_service.store.database import in_chunks
from demur_service.store.identifiers import given_key, is_prediction_id
from demur_service.store.schema import predictions
from demur_service.store.versions import VersionKey, manifest_of

LONGEST_NAME = 200
MOST_PREDICTIONS_AN_ID = 1000
_TOO_COMMON = (
    f"over {MOST_PREDICTIONS_AN_ID} predictions share an _id, so it names no one case; use prediction_id"
)

Kind = Literal["label", "cant_tell", "undo"]
_FOUND = select(*(column for column in predictions.c if column.name not in ("answer", "instance")))


class Feedback(NamedTuple):
    """What somebody says of a row. Where it has both ids, `given_id` counts only if the other finds none."""

    prediction_id: str | None
    given_id: Any
    kind: Kind
    label: str | None = None
    by: str | None = None
    model: str | None = None


class UnknownId(FeedbackError):
    pass


class Entry(NamedTuple):
    """What is said of one prediction."""

    row: Row[Any]
    kind: Kind
    label: str | None
    is_new_class: bool
    by: str | None


class Matched(NamedTuple):
    entries: dict[str, Entry]
    unknown: int


def match(
    connection: Connection,
    feedback: Sequence[Feedback],
    place: Callable[[int], str],
    skip_unknown: bool = False,
) -> Matched:
    """Raises FeedbackError, naming the `place` of the first item at fault."""

    @cache
    def classes_of(key: VersionKey) -> tuple[tuple[str, ...], Vocabulary]:
        classes = manifest_of(connection, key).classes
        return classes, Vocabulary(classes)

    ids = [item.prediction_id for item in feedback if is_prediction_id(item.prediction_id or "")]
    keys = [None if item.given_id is None else given_key(item.given_id) for item in feedback]
    by_id, by_key = _find(connection, "prediction_id", ids), _find(connection, "given_id", keys)

    said: dict[str, Entry] = {}
    unknown = 0
    for number, (item, key) in enumerate(zip(feedback, keys, strict=True)):
        try:
            found = by_id.get(item.prediction_id) or by_key.get(key, [])
            rows = [row for row in found if item.model in (None, row.model)]
            if skip_unknown and not rows:
                unknown += 1
                continue
            _check_match(
                rows, "prediction_id" if key is None else "_id" if item.prediction_id is None else "id"
            )
            label, by = _name(item.label, "the label"), _name(item.by, "`by`")
            if item.kind == "label" and not label:
                raise FeedbackError("the label is empty")
            for row in rows:
                classes, vocabulary = classes_of(VersionKey(row.model, row.version))
                index = vocabulary.find(label) if label else None
                spelled = label if index is None else classes[index]
                entry = Entry(row, item.kind, spelled, bool(label) and index is None, by)
                if said.setdefault(row.prediction_id, entry)[1:3] != entry[1:3]:
                    raise FeedbackError("an earlier one says something else of the same prediction")
        except FeedbackError as error:
            raise type(error)(f"{place(number)}: {error}") from None
    return Matched(said, unknown)


def _find(connection: Connection, column: str, values: Sequence[Any]) -> dict[str | None, list[Row[Any]]]:
    found = defaultdict(list)
    for some in in_chunks(list(set(values) - {None})):
        query = _FOUND.where(predictions.c[column].in_(some)).limit(len(some) * MOST_PREDICTIONS_AN_ID + 1)
        rows = connection.execute(query).all()
        if len(rows) > len(some) * MOST_PREDICTIONS_AN_ID:
            raise FeedbackError(_TOO_COMMON)
        for row in rows:
            found[getattr(row, column)].append(row)
    return found


def _check_match(rows: list[Row[Any]], noun: str) -> None:
    if not rows:
        raise UnknownId(f"no stored prediction has this {noun}")
    if len(rows) > MOST_PREDICTIONS_AN_ID:
        raise FeedbackError(_TOO_COMMON)
    if len({row.model for row in rows}) > 1:
        raise FeedbackError("several models answered for this _id, so name the model that the label is for")


def _name(text: str | None, what: str) -> str | None:
    name = unicodedata.normalize("NFC", (text or "").strip())
    if len(name) > LONGEST_NAME:
        raise FeedbackError(f"{what} is longer than {LONGEST_NAME} characters")
    if any(letter == "\0" or "\ud800" <= letter <= "\udfff" for letter in name):
        raise FeedbackError(f"{what} holds a character that isn't text")
    return name or None
