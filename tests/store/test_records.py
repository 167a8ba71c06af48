import itertools
from datetime import UTC, datetime, timedelta, timezone

from msgspec.json import decode, encode

from demur_service.store.identifiers import DAY, to_moment
from demur_service.store.versions import VersionKey
from tests.store.filling import answer

MONDAY = datetime(2025, 3, 3, tzinfo=UTC)


def test_every_combination_of_filters_finds_what_a_scan_would(store):
    keys = [VersionKey("pump", "v1"), VersionKey("fan", "v1"), VersionKey("pump", "v2")]
    rows = {}
    for day, key in enumerate(keys * 2):
        answers = [answer(abstain=row % 2 == 1, given=row % 3) for row in range(8)]
        ids = store.add(answers, audit=0, key=key, at=to_moment(MONDAY) + day * DAY)
        store.label(ids[:4], "a")
        for row, name in enumerate(ids):
            rows[name] = key._asdict() | {
                "abstain": row % 2 == 1,
                "labelled": row < 4,
                "given_id": str(row % 3),
            }

    choices = {
        "model": ["pump"],
        "version": ["v1", "v9"],
        "abstain": [True, False],
        "labelled": [False],
        "given_id": ["2"],
    }
    for values in itertools.product(*([None, *each] for each in choices.values())):
        wanted = {name: value for name, value in zip(choices, values, strict=True) if value is not None}
        expected = [name for name, row in rows.items() if wanted.items() <= row.items()]
        assert store.ids(**wanted) == expected
        if expected:
            assert store.ids(2, expected[0], **wanted) == expected[1:3]
            assert store.ids(2, expected[-1], newest_first=True, **wanted) == expected[::-1][1:3]

    tuesday = (MONDAY + timedelta(1)).astimezone(timezone(timedelta(hours=9)))
    assert store.ids(since=tuesday, until=datetime(2025, 3, 5)) == list(rows)[8:16]
    assert store.ids(since=datetime.min, until=datetime.max) == list(rows)


def test_inputs_are_kept_as_the_setting_says(store):
    kept = {
        (setting, audit): [
            record["instance"] is not None
            for record in store.records(
                store.add([answer(), answer(abstain=True)], audit=audit, kept=setting)
            )
        ]
        for setting, audit in [("all", 0), ("review", 0), ("review", 1), ("none", 1)]
    }
    assert list(kept.values()) == [[True, True], [False, True], [True, True], [False, False]]


def test_an_explanation_is_not_kept_since_it_quotes_the_inputs(sqlite_store):
    ids = sqlite_store.add([answer() | {"explanation": {"text": "torque is 100"}}], kept="none")
    [record] = decode(encode(sqlite_store.records(ids)))
    assert record["prediction"] == answer() | {"prediction_id": ids[0]}
