import random

import numpy as np
import pytest

from demur_service.store.erasure import expire
from demur_service.store.identifiers import DAY, now
from demur_service.store.matching import Feedback
from demur_service.store.versions import VersionKey
from tests.store.filling import KEY, answer, guarantee, manifest


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)


def truths(rows, error):
    """Every answer is "a", and this share of them, evenly spread, is wrong."""
    return ["b" if int((row + 1) * error) > int(row * error) else "a" for row in range(rows)]


def traffic(store, rows, error, **options):
    return dict(zip(store.add([answer()] * rows, **options), truths(rows, error), strict=True))


def review(store, truth, limit, skips=lambda label: False):
    claimed = [name for name in store.claim(limit) if not skips(truth[name])]
    store.label(claimed, [truth[name] for name in claimed])


def complain(store, truth):
    store.label([name for name, label in truth.items() if label != "a"], "b")


def test_from_undecided_to_holding_to_broken(store):
    truth = traffic(store, 1000, 0.02)
    assert (store.check().status, store.check().observed, store.check().interval) == (
        "undecided",
        None,
        (0, 1),
    )
    store.label(list(truth), list(truth.values()))
    check = store.check()
    assert (check.status, check.rows, check.observed, check.alarm) == ("holding", 1000, 0.02, None)
    assert check.interval[0] < 0.02 < check.interval[1] < 0.05

    drifted = traffic(store, 150, 0.3)
    store.label(list(drifted), list(drifted.values()))
    check = store.check()
    assert (check.status, check.rows) == ("broken", 1150)
    assert check.observed < 0.1, "the long good run would hide the change from a plain average"
    assert check.alarm.observed > 0.25
    assert list(dict.fromkeys(point.status for point in check.history)) == ["undecided", "holding", "broken"]

    store.label(list(drifted), "a")
    assert store.check().status == "holding", "a correction counts"


@pytest.mark.parametrize("audit", [1, 0.3])
def test_complaints_do_not_bias_it(store, audit):
    truth = traffic(store, 3000, 0.05, audit=audit)
    complain(store, truth)
    check = store.check()
    assert (check.status, check.rows, check.observed) == ("undecided", 0, None)

    # The queue no longer holds any wrong row, and yet they count in their turn.
    review(store, truth, 600)
    check = store.check()
    assert check.rows > 600
    assert check.observed == pytest.approx(0.05, abs=0.02)


def test_complaints_alone_can_prove_a_breach(sqlite_store):
    complain(sqlite_store, traffic(sqlite_store, 400, 0.3))
    assert (sqlite_store.check().status, sqlite_store.check().observed) == ("broken", None)


def test_abstentions_count_neither_in_nor_outside_the_sample(sqlite_store):
    for audit in (0, 1):
        sqlite_store.label(sqlite_store.add([answer(abstain=True)] * 200, audit=audit), "b")
    sqlite_store.label(sqlite_store.add([answer()] * 100), "a")
    check = sqlite_store.check()
    assert (check.status, check.rows, check.observed) == ("holding", 100, 0)


@pytest.mark.parametrize("says_so", [False, True])
def test_skipping_the_wrong_rows_does_not_clear_a_model(sqlite_store, says_so):
    truth = traffic(sqlite_store, 1000, 0.2)
    review(sqlite_store, truth, 1000, skips=lambda label: label == "b")
    if says_so:
        sqlite_store.say(*(Feedback(name, None, "cant_tell") for name in truth if truth[name] == "b"))
    check = sqlite_store.check()
    assert (check.status, check.rows) == ("undecided", 800)
    assert check.unlabelled >= 195
    assert check.interval[1] > 0.2


def test_a_backlog_neither_hides_a_drift_nor_keeps_a_good_model_from_holding(store):
    truth = traffic(store, 3000, 0.01, at=now() - 10 * DAY)
    review(store, truth, 200)
    assert (store.check().status, store.check().rows) == ("holding", 200)
    review(store, traffic(store, 3000, 0.3), 150)
    assert (store.check().status, store.check().rows) == ("broken", 350)


def test_retention_does_not_leave_only_the_complaints(store):
    complain(store, traffic(store, 1000, 0.05, at=now() - 100 * DAY))
    while expire(store, now() - 90 * DAY):
        pass
    assert len(store.ids()) == 50
    review(store, traffic(store, 300, 0.02), 1000)
    check = store.check()
    assert (check.status, check.rows, check.observed) == ("holding", 300, 0.02)


def test_each_kind_of_guarantee_counts_its_own_failures(store):
    model = manifest(
        guarantee("max_error", 0.1),
        guarantee("max_miss", 0.1, class_name="b"),
        guarantee("set_coverage", 0.9),
        *(guarantee("class_coverage", 0.9, class_name=name) for name in "ab"),
    )
    rows = [(answer("a", in_set=["a"]), "a")] * 95 + [
        (answer("a", in_set=["a"]), "b"),
        (answer("a", in_set=["a", "b"]), "b"),
        (answer("b", in_set=["b"]), "b"),
        (answer("a", abstain=True, in_set=["a"]), "b"),
        (answer("a", in_set=["a"]), "rust"),
    ]
    answers, labels = zip(*rows * 10, strict=True)
    store.label(store.add(answers, model=model), labels)
    assert [(c.kind, c.of_class, c.rows, c.observed, c.status) for c in store.checks()] == [
        ("max_error", None, 990, pytest.approx(3 / 99), "holding"),
        ("max_miss", "b", 40, 0.5, "broken"),
        ("set_coverage", None, 1000, 0.97, "holding"),
        ("class_coverage", "a", 950, 1, "holding"),
        ("class_coverage", "b", 40, 0.5, "broken"),
    ]
    assert all(check.interval[0] <= check.observed <= check.interval[1] for check in store.checks())


def test_unlabelled_rows_that_could_only_be_misses_do_not_dilute_the_misses(sqlite_store):
    ids = sqlite_store.add([answer("a")] * 2000, model=manifest(guarantee("max_miss", 0.1, class_name="b")))
    sqlite_store.label(ids[::200], "b")
    assert sqlite_store.check().status == "broken"


def test_a_model_without_a_guarantee_gets_its_error(sqlite_store):
    truth = traffic(sqlite_store, 200, 0.25, model=manifest())
    review(sqlite_store, truth, 200)
    check = sqlite_store.check()
    assert (check.kind, check.bound, check.status, check.observed) == ("error", None, "undecided", 0.25)
    assert np.allclose(check.interval, (0.16, 0.36), atol=0.02)


def test_labels_score_a_candidate_on_the_same_rows(store):
    candidate, truth = VersionKey("pump", "v2"), traffic(store, 300, 0.3)
    ids, labels = list(truth), list(truth.values())
    store.shadow(ids[:100], [answer(label) for label in labels[:100]], candidate)
    store.label(ids, labels)
    assert (store.check().status, store.check(candidate).rows) == ("broken", 100)

    store.shadow(ids[100:200], [answer(abstain=True)] * 100, candidate)
    store.label(store.add([answer()] * 50, key=candidate), "a")  # after its promotion
    assert (store.check(candidate).status, store.check(candidate).rows) == ("holding", 150)
    [pairing] = store.live_check.findings[candidate].pairings
    assert (pairing.version, pairing.rows, pairing.answered, pairing.wrong) == (
        KEY.version,
        200,
        [200, 100],
        [60, 0],
    )
    assert [each["version"] for each in store.records(ids[:1])[0]["candidates"]] == ["v2"]
