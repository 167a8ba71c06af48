import random
from pathlib import Path

import pytest
from sqlalchemy import func, select

import demur
from demur_service.store import schema
from demur_service.store.backends import base, sqlite
from demur_service.store.erasure import expire
from demur_service.store.identifiers import DAY, now
from demur_service.store.versions import VersionKey
from tests.store.filling import Filled, answer

CANDIDATE = VersionKey("pump", "v2")


def test_old_rows_go_unless_they_are_labelled(store):
    old = store.add([answer(), answer(abstain=True)] * 600, audit=0, at=now() - 91 * DAY)
    recent = store.add([answer(abstain=True)], audit=0, at=now() - 89 * DAY)
    store.shadow(old, [answer()] * len(old), CANDIDATE)
    store.label(old[:2], "b")
    assert [expire(store, now() - 90 * DAY) for _ in range(4)] == [True, True, False, False]
    assert store.ids() == [*old[:2], *recent]
    assert (store.waiting()[:2], store.claim()) == ((0, 1), recent)
    with store.reading() as connection:
        assert connection.scalar(select(func.count()).select_from(schema.shadows)) == 2


def files_of(store, request):
    if "://" not in store.location:
        return list(Path(store.location).parent.iterdir())
    with store.reading() as connection:
        connection.exec_driver_sql("CHECKPOINT")
        number = connection.exec_driver_sql(
            "SELECT oid FROM pg_database WHERE datname = current_database()"
        ).scalar()
    return list((request.getfixturevalue("postgres").folder / "data" / "base" / str(number)).iterdir())


def traces_left(store, request, traces):
    content = b"".join(path.read_bytes() for path in files_of(store, request))
    return [trace for trace in traces if trace in content]


def analyse(store):
    """The planner samples the tables' values, as PostgreSQL has it do whenever it likes."""
    with store.changing() as connection:
        connection.exec_driver_sql("ANALYZE")


def test_forget_leaves_no_trace_in_the_files(store, request):
    # Shuffled and of many sizes, so that the database moves rows about and leaves copies behind.
    numbers = random.Random(0).sample(range(1000, 2500), 1500)
    answers = [answer(abstain=True, given=f"case-{number}") for number in numbers]
    ids = store.add(answers, instance=lambda row: {"note": f"secret-{numbers[row]}" + "." * (row * 7 % 900)})
    store.shadow(ids, answers, CANDIDATE)
    store.label(ids[::2], "b")
    store.label(ids[:1], "c", by="only-here")
    gone = range(0, 1500, 25)
    traces = [
        b"only-here",
        *(
            text.encode()
            for row in gone
            for text in (ids[row], f"case-{numbers[row]}", f"secret-{numbers[row]}")
        ),
    ]
    analyse(store)
    assert traces_left(store, request, traces) == traces
    names = [ids[row] if row % 2 else f"case-{numbers[row]}" for row in gone]
    assert demur.forget(store.location, id=names) == len(gone)
    assert traces_left(store, request, traces) == []
    assert store.ids() == [name for row, name in enumerate(ids) if row not in gone]
    assert store.waiting().audits == len(store.claim(1000)) == 750 - 30


def test_the_last_rows_leave_no_trace_either(store, request):
    ids = store.add([answer(given="case-one"), answer(given="case-two")])
    analyse(store)
    assert demur.forget(store.location, id=ids) == 2
    assert traces_left(store, request, [b"case-one", b"case-two"]) == []


def test_forget_works_beneath_a_view_and_names_the_owner_whom_it_needs(postgres, request):
    with Filled(postgres.new_database()) as store:
        ids = store.add([answer(given="case-one")])
        with store.changing() as connection:
            connection.exec_driver_sql(
                "CREATE VIEW report AS SELECT * FROM demur_predictions; "
                "CREATE ROLE clerk LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO clerk"
            )
        analyse(store)
        with pytest.raises(demur.StoreError, match=r"The rows are deleted, but .* only their owner"):
            demur.forget(store.location.replace("//demur:", "//clerk:"), id=ids)
        assert store.ids() == []
        demur.forget(store.location, id=ids)
        assert traces_left(store, request, [b"case-one"]) == []


def test_nothing_tells_an_input_once_its_prediction_is_gone(store, request):
    old = store.add([answer()] * 2, at=now() - 91 * DAY, kept="none")
    recent = store.add([answer()], kept="none")
    with store.reading() as connection:
        prints = connection.scalars(select(schema.sample.c.fingerprint)).all()
    traces = [
        each.to_bytes(8, "little" if "://" in store.location else "big", signed=True) for each in prints
    ]
    analyse(store)
    assert traces_left(store, request, traces) == traces
    expire(store, now() - 90 * DAY)
    assert demur.forget(store.location, id=[old[0], *recent]) == 2
    assert traces_left(store, request, [*traces, old[0].encode()]) == []


def test_forget_says_when_a_long_reader_keeps_the_rows_alive(store, request, monkeypatch):
    monkeypatch.setattr(base, "_READER_TRIES", 1)
    monkeypatch.setattr(sqlite, "LOCK_SECONDS", 0.2)
    ids = store.add([answer(given="case-one"), answer()])
    with store.reading() as reader:
        if "://" in store.location:
            reader.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        else:
            reader.exec_driver_sql("BEGIN")
            reader.scalar(select(func.count()).select_from(schema.predictions))
        with pytest.raises(demur.StoreError, match="Run this again when the reader is done"):
            demur.forget(store.location, id=["case-one"])
    assert store.ids() == ids[1:]
    demur.forget(store.location, id=["case-one"])
    assert traces_left(store, request, [b"case-one"]) == []


def test_the_live_check_forgets_too(store, capsys):
    ids = store.add([answer()] * 30)
    store.label(ids, "a")
    assert store.check().rows == 30
    assert demur.forget(store.location, id=[ids[0], "typo"], rewrite=False) == 1
    assert store.check().rows == 29
    assert "No stored prediction has the id 'typo'" in capsys.readouterr().err
