"""Under load, whatever was acknowledged is kept, and answers go on."""

import resource
import shutil
import signal
import sqlite3
from contextlib import closing

import pytest

import demur
from tests.store.filling import Filled, answer
from tests.store.load import Load
from tests.support.server import Server, wait_for
from tests.support.voting_model import voting_model

NOTHING = (set(), set())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "votes.onnx"
    path.write_bytes(voting_model())
    return path


def test_sigkill(model, new_location):
    location = new_location()
    with Server(model, "--store", location) as server, Load(server.url) as load:
        load.wait_for_more()
        server.process.kill()
    assert load.lost(location) == NOTHING


def test_a_disk_that_takes_no_more(model, tmp_path):
    location = str(tmp_path / "demur.db")
    with Server(model, "--store", location) as server, Load(server.url) as load:
        load.wait_for_more()
        limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (2**16, limits[1]))
        load.wait_for_unstored()
        assert server.metric("demur_store_predictions_total", stored="false") > 200
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
        load.wait_for_more()
        assert "Predictions aren't stored until it is back" in server.log
        assert "takes predictions again" in server.log
    assert (load.statuses, load.lost(location)) == ({200}, NOTHING)


def test_postgresql_is_absent_at_first_then_stops_and_crashes(model, postgres):
    location = postgres.new_database()
    postgres.stop()
    with Server(model, "--store", location) as server, Load(server.url) as load:
        for mode in ("fast", "immediate", None):
            try:
                load.wait_for_unstored()
                assert server.metric("demur_store_up") == 0
                assert server.http.get("/readyz").status_code == 200
                assert server.http.get("/audit").status_code == 503
            finally:
                postgres.start()
            load.wait_for_more()
            wait_for(lambda: server.metric("demur_store_up") == 1)
            if mode:
                postgres.stop(mode)
        assert "s3cret" not in server.log
    assert (load.statuses, load.lost(location)) == ({200}, NOTHING)


def test_a_database_that_hangs_holds_up_neither_answers_nor_the_end(model, postgres):
    location = postgres.new_database()
    with Server(model, "--store", location) as server:
        assert server.predict({}).json()["predictions"][0]["prediction_id"]
        frozen = [postgres.process, *postgres.process.children()]
        try:
            for process in frozen:
                process.send_signal(signal.SIGSTOP)
            assert server.predict({}).json()["predictions"][0]["prediction_id"] is None
            assert server.metric("demur_store_up") == 0
            assert server.stop() == 0
        finally:
            for process in frozen:
                process.send_signal(signal.SIGCONT)


def test_a_group_that_is_slow_but_moving_keeps_its_ids(model, tmp_path):
    location = str(tmp_path / "demur.db")
    with Filled(location) as store, store.changing() as connection:
        # Some milliseconds for each statement, and over a second for the request's 64.
        connection.exec_driver_sql(
            "CREATE TRIGGER slow AFTER INSERT ON demur_predictions BEGIN SELECT hex(randomblob(100000)); END"
        )
    with Server(model, "--store", location, env={"DEMUR_STORE_WAIT_SECONDS": "0.8"}) as server:
        assert server.predict(*[{}] * 4096).json()["predictions"][-1]["prediction_id"]


def test_a_required_store_that_is_locked_refuses_and_keeps_nothing_of_it(model, tmp_path):
    location = str(tmp_path / "demur.db")
    with Server(model, "--store", location, env={"DEMUR_STORE_REQUIRED": "true"}) as server:
        with closing(sqlite3.connect(location, timeout=30)) as other:
            other.execute("BEGIN EXCLUSIVE")
            refused = [server.predict({"_id": "refused"}) for _ in range(3)]
        assert {(each.status_code, each.headers["retry-after"]) for each in refused} == {(503, "1")}
        wait_for(lambda: server.predict({"_id": "kept"}).status_code == 200)
        assert [each["_id"] for each in server.http.get("/predictions").json()["predictions"]] == ["kept"]


def test_a_commit_that_ends_after_its_refusal_is_taken_back(model, postgres):
    location = postgres.new_database()
    with Filled(location) as store:
        with store.changing() as connection:
            connection.exec_driver_sql(
                "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql "
                "AS 'BEGIN PERFORM pg_sleep(2); RETURN NULL; END'; "
                "CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON demur_predictions INITIALLY DEFERRED "
                "FOR EACH ROW WHEN (new.given_id = 'refused') EXECUTE FUNCTION dawdle()"
            )
        env = {"DEMUR_STORE_REQUIRED": "true", "DEMUR_STORE_WAIT_SECONDS": "0.7", "DEMUR_AUDIT_SHARE": "1"}
        with Server(model, "--store", location, env=env) as server:
            assert server.predict(*[{}] * 300, {"_id": "refused"}).status_code == 503
            wait_for(lambda: server.predict({"_id": "kept"}).status_code == 200)
        assert store.ids() == store.ids(given_id="kept") != []
        assert store.waiting("votes")[:2] == (1, 0)


def delete(path, _backup):
    for each in path.parent.glob(f"{path.name}*"):
        each.unlink()


def rename_over(path, backup):
    shutil.copy(backup, path.with_name("draft")).replace(path)


def copy_over(path, backup):
    shutil.copyfile(backup, path)


def restore_through_sqlite(path, backup):
    with closing(sqlite3.connect(backup)) as source, closing(sqlite3.connect(path)) as target:
        source.backup(target)


@pytest.mark.parametrize("is_idle", [False, True])
@pytest.mark.parametrize("mishap", [rename_over, copy_over, restore_through_sqlite])
def test_a_backup_that_takes_the_files_place_is_noticed_and_stays_whole(tmp_path, mishap, is_idle):
    path, backup = tmp_path / "demur.db", tmp_path / "backup.db"
    with Filled(str(path)) as store:
        kept = store.add([answer()])
        store.tidy()
        restore_through_sqlite(backup, path)
        store.add([answer()] * 1000)
        store.tidy()
        if not is_idle:
            store.add([answer()] * 100)
        mishap(path, backup)
        for use in (store.tidy, store.ids, lambda: store.add([answer()])):
            with pytest.raises(demur.StoreError, match="deleted or replaced"):
                use()
    with Filled(str(path)) as restored, restored.reading() as connection:
        assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
        assert restored.ids() == kept


@pytest.mark.parametrize("mishap", [delete, copy_over])
def test_a_file_that_is_taken_away_fails_as_a_store_that_is_down(model, tmp_path, mishap):
    path, backup = tmp_path / "demur.db", tmp_path / "backup.db"
    with Server(model, "--store", path, "--workers=2", env={"DEMUR_STORE_REQUIRED": "true"}) as server:
        kept = [server.predict({}).json()["predictions"][0]["prediction_id"]]
        restore_through_sqlite(backup, path)
        server.predict(*[{}] * 1000)
        wait_for(lambda: path.stat().st_size > 2 * backup.stat().st_size)
        server.predict(*[{}] * 100)
        mishap(path, backup)
        assert server.predict({}).status_code == 503
        labels = [{"prediction_id": kept[0], "label": "a"}]
        assert server.http.post("/feedback", json={"labels": labels}).status_code == 503
        assert server.metric("demur_store_up") == 0
        assert "its file was deleted or replaced while in use" in server.log
    if mishap is copy_over:
        with Filled(str(path)) as restored:
            assert restored.ids() == kept


def test_a_file_that_is_moved_keeps_its_last_rows(tmp_path):
    with Filled(str(tmp_path / "demur.db")) as store:
        store.tidy()
        ids = store.add([answer()] * 3)
        (tmp_path / "demur.db").rename(tmp_path / "moved.db")
        with pytest.raises(demur.StoreError, match="deleted or replaced"):
            store.add([answer()])
    with Filled(str(tmp_path / "moved.db")) as moved:
        assert moved.ids() == ids


def test_retention_runs_by_itself(model, tmp_path):
    location = str(tmp_path / "demur.db")
    with Filled(location) as store:
        old = store.add([{"label": "a", "abstain": True, "prediction_set": None}] * 1200, at=1)
        store.label(old[:1], "a")
        with Server(model, "--store", location):
            wait_for(lambda: store.ids() == old[:1])
