import pytest
from msgspec import Raw

from demur import FeedbackError
from demur_service.store import labels, matching
from demur_service.store.erasure import forget
from demur_service.store.matching import Feedback
from demur_service.store.versions import VersionKey, other_classes
from tests.store.filling import KEY, answer, manifest


def said(store, name):
    [record] = store.records([name])
    return record["truth"] and record["truth"]["label"], [
        (e["kind"], e["label"], e["by"]) for e in record["history"]
    ]


def by_id(given, label="a", **fields):
    return Feedback(None, given, "label", label, **fields)


def test_a_repeat_changes_nothing_and_a_correction_keeps_its_history(store):
    ids = store.add([answer()])
    assert store.label(ids, "b", by="lab").changed == 1
    before = store.records(ids)
    again = store.label(ids, " b ", by="plant")
    assert (again.accepted, again.changed, store.records(ids)) == (1, 0, before)
    store.label(ids, "c", by="plant")
    assert said(store, ids[0]) == ("c", [("label", "b", "lab"), ("label", "c", "plant")])


def test_nobody_undoes_or_doubts_away_the_label_of_another(store):
    [name] = store.add([answer()])
    store.label([name], "b", by="lab")
    for kind in ("cant_tell", "undo"):
        assert store.say(Feedback(name, None, kind, by="plant")).changed == 0
    assert [store.say(Feedback(name, None, "undo", by="lab")).changed for _ in range(2)] == [1, 0]
    assert said(store, name) == (None, [("label", "b", "lab"), ("undo", None, "lab")])
    assert store.ids(labelled=True) == []


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (by_id("absent"), "no stored prediction has this _id"),
        (Feedback("p" + "0" * 23, None, "label", "a"), "no stored prediction has this prediction_id"),
        (Feedback("\0", None, "label", "a"), "no stored prediction has this prediction_id"),
        (by_id("one", "b"), "says something else"),
        (by_id("two", " "), "the label is empty"),
        (by_id("two", "x" * 201), "longer than 200"),
        (by_id("two", by="\0"), "isn't text"),
    ],
)
def test_one_bad_label_keeps_all_out(sqlite_store, second, cause):
    sqlite_store.add([answer(given="one"), answer(given="two")])
    with pytest.raises(FeedbackError, match=f"label 1: .*{cause}"):
        sqlite_store.say(by_id("one"), second)
    assert sqlite_store.ids(labelled=True) == []


def test_any_id_that_a_caller_sent_finds_its_rows(store):
    sent = [
        17,
        "17",
        Raw(b"17.0"),
        0,
        "",
        "nul\0",
        "é" * 5000,
        Raw(b'{"b": 1.5, "a": [2]}'),
        Raw(b"1e999"),
        "007",
    ]
    ids = store.add([answer(given=given) for given in sent])
    for given, rows in [("17", [0, 1, 2]), (0, [3]), ("", [4]), ("nul\0", [5]), ("é" * 5000, [6])]:
        assert store.ids(given_id=given) == [ids[row] for row in rows]
    assert store.say(by_id(17.0), by_id({"a": [2], "b": 1.5}), by_id("007")).changed == 5
    assert store.ids(labelled=True) == [ids[row] for row in (0, 1, 2, 7, 9)]


def test_an_id_that_names_no_one_case_is_refused(store, monkeypatch):
    store.add([answer(given="both"), *[answer(given="machine")] * 4])
    [fan] = store.add([answer(given="both")], key=VersionKey("fan", "v1"))
    monkeypatch.setattr(matching, "MOST_PREDICTIONS_AN_ID", 3)
    for given, cause in (("both", "several models"), ("machine", "names no one case")):
        with pytest.raises(FeedbackError, match=cause):
            store.say(by_id(given))
    store.say(by_id("both", model="fan"))
    assert store.ids(labelled=True) == [fan]


def test_a_label_is_spelled_as_the_model_spells_it_or_is_a_new_class(store):
    ids = store.add([answer("1")] * 3, model=manifest(classes=("1", "2", "é")))
    assert store.label(ids, ["2.0", "e\u0301", "rust"]).new_classes == ["rust"]
    assert [said(store, name)[0] for name in ids] == ["2", "é", "rust"]
    with store.reading() as connection:
        assert other_classes(connection, KEY) == ["rust"]


def test_a_cursor_misses_no_label_even_after_the_last_was_forgotten(store):
    ids = store.add([answer()] * 3)
    store.label(ids[:2], "a")
    with store.reading() as connection:
        cursor = labels.given_since(connection, 0, None, 10)[-1].number
    forget(store, ids[1:2], rewrite=False)
    store.label(ids[::2], "b")
    with store.reading() as connection:
        assert [row.prediction_id for row in labels.given_since(connection, cursor, "pump", 10)] == ids[::2]
        assert labels.given_since(connection, 0, "fan", 10) == []
