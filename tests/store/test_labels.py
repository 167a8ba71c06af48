import random

import pytest
from msgspec import Raw

import demur
from demur import FeedbackError
from demur_service.store import labels, matching
from demur_service.store.erasure import forget
from demur_service.store.matching import Feedback
from demur_service.store.versions import VersionKey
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
        assert labels.other_classes(connection, KEY) == ["rust"]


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


def seen(name, label, by, replaces=None, kind="label"):
    """As the review page says it. The sender's name serves as the token."""
    return Feedback(name, None, kind, label, by, token=by, has_looked=True, replaces=replaces)


def test_a_late_label_leaves_the_newer_one_and_names_it(store):
    late, other = store.add([answer()] * 2)
    store.say(seen(late, "b", "day"))
    result = store.say(seen(other, "a", "night"), seen(late, "c", "night"))
    [conflict] = result.conflicts
    assert (result.accepted, conflict.position, conflict.label, conflict.by) == (1, 1, "b", "day")
    assert [said(store, name)[0] for name in (late, other)] == ["b", "a"]
    assert store.say(seen(late, "c", "night", replaces="b")).conflicts == []
    assert said(store, late)[0] == "c"


@pytest.mark.parametrize(("kind", "label"), [("label", "c"), ("remove", None)])
def test_a_label_that_comes_again_changes_nothing_whatever_happened_since(sqlite_store, kind, label):
    [name] = sqlite_store.add([answer()])
    sqlite_store.say(first := seen(name, "b", "day"))
    sqlite_store.say(seen(name, label, "night", "b", kind))
    again = sqlite_store.say(first)
    assert (again.changed, again.conflicts, said(sqlite_store, name)[0]) == (0, [], label)
    assert sqlite_store.waiting().audits == (label is None)


def test_undo_leaves_what_stood_before_also_in_the_live_check(store):
    [name] = store.add([answer("a")])
    store.label([name], "a", by="lab")
    [before] = store.records([name])
    store.label([name], "b", by="plant")
    assert store.check().observed == 1
    assert [store.say(Feedback(name, None, "undo", by="plant")).changed for _ in range(2)] == [1, 0]
    assert store.records([name])[0]["truth"] == before["truth"]
    assert (store.check().observed, store.waiting().audits, store.ids(labelled=True)) == (0, 0, [name])


def test_a_label_that_agreed_outlasts_the_undo_of_the_first(sqlite_store):
    [name] = sqlite_store.add([answer()])
    for by in ("lab", "plant", "plant"):
        sqlite_store.label([name], "b", by=by)
    sqlite_store.say(Feedback(name, None, "undo", by="lab"))
    assert said(sqlite_store, name) == (
        "b",
        [("label", "b", "lab"), ("undo", None, "lab"), ("label", "b", "plant")],
    )
    sqlite_store.say(Feedback(name, None, "undo", by="plant"))
    assert said(sqlite_store, name)[0] is None


def test_whatever_is_said_and_taken_back_the_latest_label_that_is_left_stands(sqlite_store):
    choose, ids = random.Random(0), sqlite_store.add([answer()] * 4)
    left, sent = {name: {} for name in ids}, []
    for token in map(str, range(150)):
        name = choose.choice(ids)
        if left[name] and choose.random() < 0.5:
            del left[name][token := choose.choice(list(left[name]))]
            sent.append(Feedback(name, None, "undo", token=token))
        else:
            left[name][token] = choose.choice("abc")
            sent.append(Feedback(name, None, "label", left[name][token], token=token))
        sqlite_store.say(sent[-1])
        assert sqlite_store.say(choose.choice(sent)).changed == 0
        assert said(sqlite_store, name)[0] == [None, *left[name].values()][-1]
        assert sqlite_store.waiting().audits == sum(not each for each in left.values())


def test_a_persons_label_outranks_the_fallbacks(sqlite_store):
    first, second = sqlite_store.add([answer()] * 2)
    sqlite_store.label([first], "a", by="fallback")
    assert sqlite_store.say(seen(first, "a", "lab"), seen(second, "b", "lab")).changed == 2
    assert sqlite_store.label([first, second], "c", by="fallback").changed == 0


def test_predictions_of_one_id_and_input_never_have_two_labels(store):
    sent = [answer(given="run")] * 4
    first, second, unlabelled, other = store.add(sent, instance=lambda row: {"left": [row == 3, 0, 0]})
    store.label([first, other], "a")
    assert store.say(seen(second, "b", "day")).conflicts[0].prediction_id == first
    store.label([second], "a")
    store.say(seen(second, "b", "night", replaces="a"))
    assert [said(store, name)[0] for name in (first, second, unlabelled, other)] == ["b", "b", None, "a"]
    store.say(seen(second, None, "night", "a", "undo"))
    assert [said(store, name)[0] for name in (first, second)] == ["a", "a"]


def test_a_mistyped_class_goes_with_its_last_label(store):
    ids = store.add([answer()] * 2)
    store.label(ids, ["rsut", "rust"], by="lab")
    store.label(ids[:1], "rust")
    with store.reading() as connection:
        assert labels.other_classes(connection, KEY) == ["rust"]


def test_a_table_finds_ids_that_it_has_spelled_anew(sqlite_store, tmp_path):
    written = {
        101: "101.0",
        "105.0": "105",
        106.0: "106.0",
        "e\u0301": "é",
        "ö": "o\u0308",
        " x": " x",
        "y": " y ",
    }
    written |= {"007": "007", 7: "7", "8.0": "8.0", 8: "8"}
    ids = sqlite_store.add([answer(given=given) for given in written])
    path, options = tmp_path / "labels.csv", {"store": sqlite_store.location, "id": "run", "label": "finding"}
    path.write_text(
        "RUN,finding\n" + "".join(f"{text},c{row}\n" for row, text in enumerate(written.values()))
    )
    assert demur.feedback(path, quiet=True, **options).changed == len(ids)
    assert [said(sqlite_store, name)[0] for name in ids] == [f"c{row}" for row in range(len(ids))]

    path.write_text("run,finding\n07,a\n")
    with pytest.raises(FeedbackError, match=r"row 2: no stored prediction has the id '07'.* None of the ids"):
        demur.feedback(path, skip_unknown=True, **options)
