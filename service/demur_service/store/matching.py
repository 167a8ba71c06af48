"""Which stored predictions some feedback is about, and which of their classes it names."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Literal, NamedTuple

from msgspec import DecodeError, Raw
from sqlalchemy import Connection, Row, func, select

from demur_model.errors import FeedbackError
from demur_model.quoting import quoted
from demur_model.views.words import Vocabulary
from demur_service.store.database import in_chunks
from demur_service.store.identifiers import given_key, is_prediction_id
from demur_service.store.schema import predictions
from demur_service.store.versions import VersionKey, manifest_of

LONGEST_NAME = 200
MOST_PREDICTIONS_AN_ID = 1000

Kind = Literal["label", "cant_tell", "undo", "remove"]
Spelling = tuple[str | None, bool]
"""A label as a version spells it, and whether that version lacks the class."""
_FOUND = select(*predictions.c["prediction_id", "time", "model", "version", "given_id", "abstain", "audit"])


class Feedback(NamedTuple):
    """What somebody says of a row. Where it has both ids, `given_id` counts only if the other finds none."""

    prediction_id: str | None
    given_id: Any
    kind: Kind
    label: str | None = None
    by: str | None = None
    model: str | None = None
    token: str | None = None
    """The sender's name for this statement, by which it is known when it comes again or is taken back."""
    has_looked: bool = False
    replaces: str | None = None
    """The label that stood when the sender looked, if they did."""


class Case(NamedTuple):
    """One item of feedback, with the predictions that it is about."""

    position: int
    said: Feedback
    rows: Sequence[Row[Any]]
    repeats: Sequence[Row[Any]]
    """Others with the same `_id` and inputs. Those that have a label follow, so that the two can't differ."""
    spellings: Mapping[str, Spelling]
    """By version."""


class UnknownId(FeedbackError):
    pass


def match(
    connection: Connection,
    feedback: Sequence[Feedback],
    place: Callable[[int], str] = "label {}".format,
    *,
    skip_unknown: bool = False,
    most_predictions: int | None = None,
) -> list[Case]:
    """Raises FeedbackError, naming the `place` of the first item at fault."""

    @cache
    def classes_of(key: VersionKey) -> tuple[tuple[str, ...], Vocabulary]:
        classes = manifest_of(connection, key).classes
        return classes, Vocabulary(classes)

    def spell(label: str | None, key: VersionKey) -> Spelling:
        classes, vocabulary = classes_of(key)
        index = vocabulary.find(label) if label else None
        return (label, bool(label)) if index is None else (classes[index], False)

    ids = [item.prediction_id for item in feedback if is_prediction_id(item.prediction_id or "")]
    by_id = _find(connection, "prediction_id", ids)
    keys = [[] if item.prediction_id in by_id else _keys_for(item.given_id) for item in feedback]
    counts = _counts(connection, (key for some in keys for key in some))
    few = [key for key, count in counts.items() if count <= MOST_PREDICTIONS_AN_ID]
    if most_predictions and (named := sum(counts[key] for key in few)) > most_predictions:
        raise FeedbackError(
            f"these _ids name {named:,} predictions, over the limit of {most_predictions:,}; send fewer"
        )
    by_key = _find(connection, "given_id", few)
    repeats = _repeats(connection, [row for [row] in by_id.values()])

    def rows_of(item: Feedback, spelled_ids: list[str]) -> list[Row[Any]]:
        for key in spelled_ids:
            if counts.get(key, 0) > MOST_PREDICTIONS_AN_ID:
                raise FeedbackError(
                    f"over {MOST_PREDICTIONS_AN_ID} predictions share an _id, so it names no one case; "
                    "use prediction_id"
                )
            if rows := [row for row in by_key.get(key, ()) if item.model in (None, row.model)]:
                return rows
        return [row for row in by_id.get(item.prediction_id or "", ()) if item.model in (None, row.model)]

    cases: list[Case] = []
    said: dict[str, tuple[Kind, Spelling]] = {}
    for index, (item, spelled_ids) in enumerate(zip(feedback, keys, strict=True)):
        try:
            if not (rows := rows_of(item, spelled_ids)) and skip_unknown:
                continue
            checked = _checked(item, rows)
            others = repeats.pop(item.prediction_id or "", [])
            versions = {VersionKey(row.model, row.version) for row in (*rows, *others)}
            spellings = {key.version: spell(checked.label, key) for key in versions}
            for row in rows:
                word = item.kind, spellings[row.version]
                if said.setdefault(row.prediction_id, word) != word:
                    raise FeedbackError("an earlier one says something else of the same prediction")
        except FeedbackError as error:
            raise type(error)(f"{place(index)}: {error}") from None
        cases.append(Case(index, checked, rows, others, spellings))
    return [
        case._replace(repeats=[row for row in case.repeats if row.prediction_id not in said])
        if case.repeats
        else case
        for case in cases
    ]


def _keys_for(given: Any) -> list[str]:
    """The `_id` as it is, and then as a program may have had it before a table changed its spelling."""
    if given is None:
        return []
    keys = [given_key(given)]
    text = given.strip() if isinstance(given, str) else keys[0]
    spellings: list[Any] = [text, *(unicodedata.normalize(form, text) for form in ("NFC", "NFD"))]
    if whole := re.fullmatch(r"(-?[0-9]+)([.,]0{1,2})?", text):
        spellings += [whole[1], f"{whole[1]}.0"]
    with suppress(DecodeError, RecursionError, UnicodeError):
        keys += map(given_key, spellings)
        if text.startswith(("{", "[")):
            keys.append(given_key(Raw(text.encode())))
    return list(dict.fromkeys(keys))


def _counts(connection: Connection, keys: Iterable[str]) -> dict[str, int]:
    """How many predictions have each of these `_id`s."""
    query = select(predictions.c.given_id, func.count()).group_by(predictions.c.given_id)
    return {
        key: count
        for some in in_chunks(list(set(keys)))
        for key, count in connection.execute(query.where(predictions.c.given_id.in_(some)))
    }


def _find(connection: Connection, column: str, values: Sequence[Any]) -> dict[str, list[Row[Any]]]:
    found = defaultdict(list)
    for some in in_chunks(list(set(values))):
        for row in connection.execute(_FOUND.where(predictions.c[column].in_(some))):
            found[getattr(row, column)].append(row)
    return found


def _repeats(connection: Connection, rows: Sequence[Row[Any]]) -> dict[str, list[Row[Any]]]:
    """For the last of these rows of each case, all predictions with its model, `_id` and inputs."""
    counts = _counts(connection, (row.given_id for row in rows if row.given_id is not None))
    shared = [key for key, count in counts.items() if 1 < count <= MOST_PREDICTIONS_AN_ID]
    found = {
        row.prediction_id: row for some in _find(connection, "given_id", shared).values() for row in some
    }
    inputs = select(*predictions.c["prediction_id", "instance"]).where(predictions.c.instance.is_not(None))
    alike = defaultdict(list)
    for some in in_chunks(list(found), 50):  # an instance may be a photo
        for name, instance in connection.execute(inputs.where(predictions.c.prediction_id.in_(some))):
            alike[found[name].model, found[name].given_id, hashlib.sha256(instance).digest()].append(
                found[name]
            )
    named = {row.prediction_id for row in rows}
    return {
        max(among): same
        for same in alike.values()
        if (among := named.intersection(row.prediction_id for row in same))
    }


def _checked(item: Feedback, rows: Sequence[Row[Any]]) -> Feedback:
    if not rows:
        if item.given_id is not None and item.prediction_id is not None:  # from a table
            raise UnknownId(f"no stored prediction has the id {quoted(item.given_id)}")
        noun = "_id" if item.prediction_id is None else "prediction_id"
        raise UnknownId(f"no stored prediction has this {noun}")
    if len({row.model for row in rows}) > 1:
        raise FeedbackError("several models answered for this _id, so name the model that the label is for")
    label, by = _name(item.label, "the label"), _name(item.by, "`by`")
    if item.kind == "label" and not label:
        raise FeedbackError("the label is empty")
    return item._replace(label=label, by=by, replaces=_name(item.replaces, "`replaces`"))


def _name(text: str | None, what: str) -> str | None:
    name = unicodedata.normalize("NFC", (text or "").strip())
    if len(name) > LONGEST_NAME:
        raise FeedbackError(f"{what} is longer than {LONGEST_NAME} characters")
    if re.search("[\0\ud800-\udfff]", name):
        raise FeedbackError(f"{what} holds a character that isn't text")
    return name or None
