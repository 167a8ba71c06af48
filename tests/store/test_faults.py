"""Under load, whatever was acknowledged is kept, and answers go on."""

import resource
import signal
import sqlite3
from contextlib import closing

import psutil
import pytest

from tests.store.filling import Filled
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
        master = psutil.Process(int((postgres.folder / "data" / "postmaster.pid").read_text().split()[0]))
        frozen = [master, *master.children()]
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


def test_retention_runs_by_itself(model, tmp_path):
    location = str(tmp_path / "demur.db")
    with Filled(location) as store:
        old = store.add([{"label": "a", "abstain": True, "prediction_set": None}] * 1200, at=1)
        store.label(old[:1], "a")
        with Server(model, "--store", location):
            wait_for(lambda: store.ids() == old[:1])
