from concurrent.futures import ThreadPoolExecutor

from demur_service.store import queue
from demur_service.store.identifiers import DAY, now
from demur_service.store.matching import Feedback
from demur_service.store.versions import VersionKey
from tests.store.filling import Filled, answer

DECLINED = answer(abstain=True)


def test_it_holds_every_abstention_and_the_audit_sample(store):
    ids = store.add([answer(), DECLINED] * 500, audit=0.2)
    records = store.records(ids)
    audits = {record["prediction_id"] for record in records if record["audit"]}
    assert 140 < len(audits) < 260
    assert store.waiting()[:2] == (len(audits), len(set(ids[1::2]) - audits))
    assert sorted(store.claim(1000)) == sorted({*ids[1::2], *audits})
    assert store.claim() == []


def test_reviewers_on_several_connections_never_share_a_row(store):
    ids = store.add([DECLINED] * 300, audit=0.3)

    def review(_):
        with Filled(store.location) as own:
            return [name for batch in iter(lambda: own.claim(7), []) for name in batch]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(name for held in pool.map(review, range(4)) for name in held) == ids


def test_a_lease_that_ran_out_is_dealt_again_and_lost_to_its_holder(store):
    ids = store.add([DECLINED] * 4, audit=0)
    assert sorted(store.claim(seconds=-1, token="slow")) == ids
    assert sorted(store.claim(2, token="quick")) == ids[:2]
    with store.changing() as connection:
        assert sorted(queue.renew(connection, queue.Lease("slow", now() + DAY))) == ids[2:]
    assert store.claim() == []
    with store.changing() as connection:
        assert queue.release(connection, "quick") == 2
    assert sorted(store.claim()) == ids[:2]


def test_audit_rows_get_half_of_each_claim_however_long_the_backlog(store):
    store.add([DECLINED] * 2000, audit=0)
    audits = set(store.add([answer()] * 70))
    assert len(audits.intersection(store.claim(20))) == 10
    assert 10 < sum(store.claim(1)[0] in audits for _ in range(60)) < 50


def test_the_order_of_a_claim_does_not_give_the_audits_away(sqlite_store):
    sqlite_store.add([DECLINED] * 100, audit=0)
    audits = set(sqlite_store.add([answer()] * 100))
    is_audit = [name in audits for name in sqlite_store.claim(200)]
    assert 25 < sum(is_audit[::2]) < 75
    assert 25 < sum(is_audit[:100]) < 75


def test_fresh_audit_rows_go_first_but_after_those_that_were_dropped(store):
    store.add([answer()] * 50, at=now() - 5 * DAY)
    dropped = store.claim(5, seconds=-1)
    fresh = store.add([answer()] * 10)
    assert sorted(store.claim(5)) == sorted(dropped)
    assert sorted(store.claim(10)) == fresh


def test_one_model_does_not_crowd_out_another(store):
    store.add([DECLINED] * 200, audit=0)
    fans = store.add([DECLINED] * 20, audit=0, key=VersionKey("fan", "v1"))
    assert sorted(store.claim(5, "fan")) == fans[:5]
    assert len(set(fans).intersection(store.claim(10))) == 5
    assert store.claim(5, "absent") == []


def test_labels_take_rows_off_and_undo_puts_them_back(store):
    ids = store.add([DECLINED] * 3, audit=0) + store.add([answer()]) + store.add([answer()], audit=0)
    store.label(ids[2:], "a")
    store.say(Feedback(ids[0], None, "cant_tell"))
    assert store.waiting()[:2] == (0, 1)
    assert store.claim() == [ids[1]]
    store.say(*(Feedback(name, None, "undo") for name in ids[2:]))
    store.say(Feedback(ids[0], None, "undo"), lease=queue.Lease("page", now() + DAY))
    assert store.waiting()[:2] == (1, 3)
    assert sorted(store.claim()) == ids[2:4]


def test_a_claim_of_large_rows_ends_early_and_leaves_the_rest_free(store, monkeypatch):
    monkeypatch.setattr(queue, "PAGE_BYTES", 2500)
    ids = store.add([DECLINED] * 6, audit=0.5, instance=lambda _: {"note": "x" * 1000})
    first, second = store.claim(), store.claim()
    assert (len(first), sorted(first + second)) == (3, ids)
