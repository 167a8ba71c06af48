import random

import numpy as np
import pytest

from demur_model.guarantees import Within
from demur_model.views import Column, TableView
from demur_service.store.erasure import expire
from demur_service.store.identifiers import DAY, now
from demur_service.store.inputs import OTHER_COLUMNS
from demur_service.store.live_check import last_alarm
from demur_service.store.matching import Feedback
from demur_service.store.versions import VersionKey
from tests.store.filling import KEY, answer, guarantee, manifest
from tests.support.voting_model import table_views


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


def test_the_alarm_keeps_its_time_while_the_backlog_is_worked_off(sqlite_store):
    """`calibrate --store` takes the rows after it, and would find none."""
    truth = traffic(sqlite_store, 400, 0.3)
    while not (alarm := sqlite_store.check().alarm):
        review(sqlite_store, truth, 20)
    truth |= traffic(sqlite_store, 400, 0.3)
    for _ in range(4):
        review(sqlite_store, truth, 200)
        assert sqlite_store.check().alarm.time == alarm.time
    assert sqlite_store.check().rows == 800


def test_a_coverage_that_breaks_later_does_not_take_a_bounds_rows_from_calibrate(sqlite_store):
    model = manifest(guarantee(), guarantee("set_coverage", 0.9))
    for in_set in (["a", "b"], ["a"]):
        sqlite_store.label(sqlite_store.add([answer(in_set=in_set)] * 100, model=model), truths(100, 0.4))
    bound, coverage = (check.alarm.time for check in sqlite_store.checks())
    with sqlite_store.reading() as connection:
        assert last_alarm(connection, KEY) == bound < coverage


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


def test_all_rows_and_the_answers_of_one_class_count_theirs_too(sqlite_store):
    model = manifest(
        guarantee("max_wrong", 0.1),
        guarantee("min_precision", 0.9, class_name="a"),
        guarantee("min_precision", 0.9, class_name="b"),
    )
    rows = [(answer("a"), "a")] * 30 + [(answer("b"), "b"), (answer("b"), "a"), (answer("b"), "a")]
    answers, labels = zip(*(rows + [(answer("b", abstain=True), "a")] * 17) * 20, strict=True)
    sqlite_store.label(sqlite_store.add(answers, model=model), labels)
    assert [(c.kind, c.of_class, c.rows, c.observed, c.status) for c in sqlite_store.checks()] == [
        ("max_wrong", None, 1000, 0.04, "holding"),
        ("min_precision", "a", 600, 1, "holding"),
        ("min_precision", "b", 60, pytest.approx(1 / 3), "broken"),
    ]


def test_each_value_of_a_column_is_checked_by_itself_even_without_the_inputs(store):
    sites = TableView(name="left", columns=[Column(name="site", kind="category", categories=["Oslo", "Ulm"])])
    parts = [guarantee(within=Within("site", site)) for site in ("Oslo", "Ulm")]
    model = manifest(*parts, views=[sites, *table_views(["right"], 1)])

    def rows_of(site, rows, error):
        def instance(row):
            return {"left": {"site": site}, "right": [row]}

        return traffic(store, rows, error, model=model, kept="none", instance=instance)

    truth = rows_of("Oslo", 900, 0.02) | rows_of(" Ulm", 100, 0.4) | rows_of("Lyon", 10, 1)
    store.label(list(truth), list(truth.values()))
    assert [(c.within.value, c.rows, c.status) for c in store.checks()] == [
        ("Oslo", 900, "holding"),
        ("Ulm", 100, "broken"),
    ]


def label_all(store, truth):
    store.label(list(truth), list(truth.values()))
    return store.check()


def retried(row):
    return {"left": [-1, 0, 0], OTHER_COLUMNS: {"sent": row}}


@pytest.mark.parametrize("kept", ["all", "none"])
def test_one_request_retried_500_times_neither_proves_a_bound_nor_breaks_it(store, kept):
    ids = store.add([answer(given=row) for row in range(500)], instance=retried, kept=kept)
    check = label_all(store, dict.fromkeys(ids, "a"))
    assert (check.status, check.rows, check.inputs, check.recurring) == ("undecided", 500, 1, False)
    assert check.interval[1] > 0.5
    check = label_all(store, dict.fromkeys(ids, "b"))
    assert (check.status, check.alarm, check.recurring) == ("undecided", None, True)
    assert {point.status for point in check.history} == {"undecided"}


def test_retries_hide_neither_a_good_model_nor_its_breaking(sqlite_store):
    truth = traffic(sqlite_store, 500, 0, instance=retried) | traffic(sqlite_store, 600, 0.02)
    assert label_all(sqlite_store, truth).status == "holding"
    check = label_all(sqlite_store, traffic(sqlite_store, 200, 0.3))
    assert (check.status, check.recurring) == ("broken", False)
    assert check.alarm.observed > 0.25


@pytest.mark.parametrize("good_rows", [0, 5000])
def test_a_few_wrong_inputs_that_keep_coming_never_read_holding(sqlite_store, good_rows):
    truth = traffic(sqlite_store, good_rows, 0) if good_rows else {}
    truth |= traffic(
        sqlite_store, 1500, 0.2, instance=lambda row: {"left": [row % 25 if row % 5 == 4 else row]}
    )
    check = label_all(sqlite_store, truth)
    assert (check.status, check.recurring, check.inputs) == ("undecided", True, good_rows + 1205)
    assert all(point.status != "holding" for point in check.history if point.rows > good_rows * 1.1)


COARSE = manifest(
    guarantee(),
    views=[
        TableView(
            name="left",
            columns=[
                Column(name="site", kind="category", categories=["Oslo", "Ulm"]),
                Column(name="grade", usual=(0, 5), typical=range(6)),
            ],
        )
    ],
)


def coarse_traffic(store, cells, labels, ids):
    answers = [answer(given=given) for given in ids]
    named = store.add(answers, model=COARSE, instance=lambda row: {"left": cells[row]})
    return label_all(store, dict(zip(named, labels, strict=True)))


def coarse_rows(count, error):
    cells = [[random.choice(["Oslo", "Ulm"]), random.randrange(6)] for _ in range(count)]
    return cells, ["b" if random.random() < error else "a" for _ in range(count)]


def test_a_model_with_a_dozen_inputs_breaks_by_its_cases(store):
    assert coarse_traffic(store, *coarse_rows(600, 0.08), range(600)).status == "undecided"
    check = coarse_traffic(store, *coarse_rows(300, 0.3), range(600, 900))
    assert (check.status, check.inputs, check.recurring) == ("broken", 12, False)


@pytest.mark.parametrize(
    ("rows", "ids"),
    [(1, range(1000, 1500)), (6, [*"uvwxyz"] * 500), (6, [None] * 3000)],
    ids=["with a new _id", "of several rows", "without an _id"],
)
def test_nor_does_a_retried_request_break_such_a_model(sqlite_store, rows, ids):
    coarse_traffic(sqlite_store, *coarse_rows(600, 0.08), range(600))
    check = coarse_traffic(sqlite_store, [["Ulm", grade] for grade in range(rows)] * 500, "b" * len(ids), ids)
    assert (check.status, check.recurring) == ("undecided", True)


def test_rows_that_the_service_declines_are_judged_by_the_models_own_answer(sqlite_store):
    declined = answer(abstain=True) | {"reasons": ["broken"]}
    flood = sqlite_store.add([declined] * 3000, audit=0)
    audits = sqlite_store.add([declined] * 100)
    claimed = sqlite_store.claim(200)
    assert set(claimed).difference(flood) == set(audits), "the flood buries none of them"
    check = label_all(sqlite_store, dict.fromkeys(claimed, "a"))
    assert (check.rows, check.observed) == (100, 0)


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
