import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import demur
from demur_service.store.database import Database, StoreUnavailable
from demur_service.store.schema import SCHEMA_VERSION, VERSION_TABLE, metadata
from demur_service.store.writing import Entry, Group
from tests.store.filling import KEY, Filled, answer
from tests.support.server import Server, free_port
from tests.support.voting_model import voting_model


def test_the_migrations_make_the_schema_that_the_code_uses(store):
    with store.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert context.get_current_revision() == str(SCHEMA_VERSION)
        assert compare_metadata(context, metadata) == []


def test_replicas_that_start_together_make_one_store(new_location):
    location = new_location()

    def start(_):
        with Filled(location) as store:
            return store.ids()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(start, range(6))) == [[]] * 6


def test_a_newer_schema_is_refused_in_a_sentence(store, tmp_path):
    with store.changing() as connection:
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '{SCHEMA_VERSION + 1}'")
    with pytest.raises(demur.StoreError, match="so upgrade Demur") as refusal:
        demur.forget(store.location, id="x")
    assert "s3cret" not in str(refusal.value)
    (model := tmp_path / "votes.onnx").write_bytes(voting_model())
    with pytest.raises(
        AssertionError, match=r"the server exited:\n(.*INFO.*\n)*Error: The store .* upgrade Demur"
    ):
        Server(model, "--store", store.location)


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("", "is a folder"),
        ("absent.db", "No such file"),
        ("notes.txt", "isn't a Demur store"),
        ("other.db", "holds no Demur store"),
        ("mysql://user:s3cret@127.0.0.1/demur", "a URL like postgresql://"),
        ("postgresql://user:s3cret@127.0.0.1:port/demur", "a URL like postgresql://"),
    ],
)
def test_what_is_no_store_is_named_and_left_as_it_was(tmp_path, location, cause):
    (tmp_path / "notes.txt").write_text("notes\n" * 100)
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE own (x)")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with (
        pytest.raises(demur.DemurError, match=cause) as refusal,
        Database(location if "://" in location else tmp_path / location) as database,
        database.reading(),
    ):
        pass
    assert "s3cret" not in str(refusal.value)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_is_not_utf8_is_refused_in_a_sentence(postgres, encoding):
    location = postgres.new_database(f"ENCODING '{encoding}' TEMPLATE template0")
    with (
        pytest.raises(demur.StoreError, match=f"has the encoding {encoding}") as refusal,
        Filled(location) as store,
    ):
        store.ids()
    assert not isinstance(refusal.value, StoreUnavailable), "a server would wait for it"


def test_of_several_hosts_the_one_that_works_is_used(postgres):
    location = postgres.new_database().replace("@", f"@127.0.0.1:{free_port()},")
    with Filled(location) as store:
        assert store.add([answer()]) == store.ids()
        assert "s3cret" not in store.name


def test_connections_that_a_failover_left_read_only_are_replaced(postgres):
    location = postgres.new_database()
    alter = f"ALTER DATABASE {location.rpartition('/')[2]} SET default_transaction_read_only = "
    with Filled(location) as store:
        ids = store.add([answer()])
    with (
        psycopg.connect(location, autocommit=True) as admin,
        Filled(f"{location}?target_session_attrs=any") as store,
    ):
        admin.execute(alter + "on")
        with store.reading(), store.recording():
            pass
        admin.execute(alter + "off")
        group = Group(KEY, [Entry(None, False, b"{}", None, None, None)], 0)
        for write in (lambda: store.label(ids, "a"), lambda: group.commit(store)):
            with pytest.raises(StoreUnavailable, match="read-only"):
                write()
            write()
        assert (store.ids(labelled=True), len(store.ids())) == (ids, 2)


def test_behind_a_pooler_no_setting_reaches_another_client(postgres):
    with postgres.pooled(postgres.new_database()) as location, Filled(location) as store:

        def settings():
            with psycopg.connect(location) as other:
                return other.execute(
                    "SELECT name, setting FROM pg_settings WHERE name ~ 'timeout|cache_mode'"
                ).fetchall()

        before = settings()
        ids = store.add([answer()] * 2)
        store.label(ids, "a")
        assert demur.forget(location, id=ids[:1]) == 1
        assert settings() == before
        with store.changing() as connection:
            assert connection.exec_driver_sql("SHOW lock_timeout").scalar() == "5s"
