"""All that differs between SQLite and PostgreSQL: connecting, locking the schema, and erasing."""

import os
import sqlite3
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from demur_model.errors import SettingsError, StoreError
from demur_service.store.schema import metadata

_LOCK_SECONDS = 5
_POOL: dict[str, Any] = {"max_overflow": 0, "pool_timeout": _LOCK_SECONDS, "hide_parameters": True}
_CONNECTIONS = 5
_READER_TRIES = 5
_SCHEMA_LOCK = int.from_bytes(b"demur")


class Backend(ABC):
    name: str
    """It holds no password."""
    engine: Engine
    recording_engine: Engine
    """One connection of its own, so that no query keeps a prediction waiting."""

    @abstractmethod
    def lock_schema(self, connection: Connection) -> None:
        """Keep other processes from upgrading, until the transaction ends."""

    @abstractmethod
    def rewrite(self, connection: Connection) -> None:
        """Write the tables anew, so that no deleted row lingers in their free space."""

    def tidy(self, connection: Connection) -> None:  # noqa: B027
        """Work that would otherwise fall to the next prediction's commit."""

    def is_not_a_database(self, error: Exception) -> bool:
        return False

    def close(self) -> None:
        self.engine.dispose()
        self.recording_engine.dispose()

    def _outwait_readers(self, connection: Connection, is_busy: str) -> None:
        for _ in range(_READER_TRIES):
            if not connection.exec_driver_sql(is_busy).scalar():
                return
            time.sleep(1)
        raise StoreError(
            f"The rows are deleted, but a long reader of {self.name} keeps copies of them. "
            "Run this again when the reader is done."
        )


class Sqlite(Backend):
    def __init__(self, path: Path, create: bool) -> None:
        self.name = str(path)
        if path.is_dir():
            raise StoreError(f"{path} is a folder; give the store a file, such as {path / 'demur.db'}.")
        try:
            if not path.exists():
                # For its owner alone. Never open one that exists: closing it would drop SQLite's locks.
                with suppress(FileExistsError):
                    os.close(os.open(path, os.O_RDWR | create * (os.O_CREAT | os.O_EXCL), 0o600))
        except OSError as error:
            raise StoreError(f"The store {path} can't be opened: {error.strerror}.") from None
        if not (os.access(path, os.R_OK | os.W_OK) and os.access(path.parent, os.W_OK)):
            raise StoreError(f"The store {path} can't be opened: it and its folder must be writable.")
        # A label waits for the disk, a prediction only for the system, which outlives a killed process.
        self.engine = self._engine(path, create, _CONNECTIONS, "FULL")
        self.recording_engine = self._engine(path, create, 1, "NORMAL")

    def _engine(self, path: Path, create: bool, connections: int, synchronous: str) -> Engine:
        url = URL.create("sqlite", database=str(path.absolute()))
        engine = create_engine(url, pool_size=connections, connect_args={"timeout": _LOCK_SECONDS}, **_POOL)
        pragmas = [f"synchronous={synchronous}", "secure_delete=ON", "wal_autocheckpoint=8192"]
        pragmas += [f"journal_size_limit={2**26}", *["journal_mode=WAL"] * create]
        event.listen(engine, "connect", partial(_set_pragmas, pragmas))
        return engine

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def rewrite(self, connection: Connection) -> None:
        connection.exec_driver_sql("VACUUM")
        # A server's own checkpoint makes this one give up at once.
        self._outwait_readers(connection, "PRAGMA wal_checkpoint(TRUNCATE)")

    def tidy(self, connection: Connection) -> None:
        connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")

    def is_not_a_database(self, error: Exception) -> bool:
        code = getattr(getattr(error, "orig", None), "sqlite_errorcode", None)
        return code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT)


class Postgresql(Backend):
    def __init__(self, url: URL) -> None:
        self.name = url.set(query={}).render_as_string(hide_password=True)
        # Without these, a server that vanishes would hold a connection for a quarter of an hour.
        patience = {
            "connect_timeout": "3",
            "tcp_user_timeout": "10000",
            "keepalives_idle": "5",
            "keepalives_interval": "2",
            "application_name": "demur",
        }
        url = url.set(drivername="postgresql+psycopg", query={**patience, **url.query})
        # A prepared statement would keep the plan that was made while the tables were empty.
        options = {"connect_args": {"prepare_threshold": None}, **_POOL}
        self.engine = create_engine(url, pool_size=_CONNECTIONS, pool_pre_ping=True, **options)
        self.recording_engine = create_engine(url, pool_size=1, **options)
        for engine in (self.engine, self.recording_engine):
            event.listen(engine, "connect", _set_timeouts)

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")

    def rewrite(self, connection: Connection) -> None:
        run = connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql
        # The planner keeps a sample of each column's values. Setting its type drops that, even if no row is
        # left to sample anew.
        for table in metadata.tables.values():
            types = (f'ALTER "{each.name}" TYPE {each.type.compile(connection.dialect)}' for each in table.c)
            run(f"ALTER TABLE {table.name} {', '.join(types)}")
        # A rewrite copies every deleted row that an older transaction could still see.
        now = f"age('{run('SELECT pg_current_xact_id()::xid').scalar()}'::xid)"
        self._outwait_readers(
            connection,
            f"SELECT count(*) FROM pg_stat_activity WHERE age(backend_xid) >= {now} OR "
            f"age(backend_xmin) >= {now} AND datname = current_database() AND pid <> pg_backend_pid()",
        )
        run(f"VACUUM (FULL, ANALYZE) {', '.join(metadata.tables)}")
        run("VACUUM FULL pg_statistic")


def backend_for(location: str, create: bool) -> Backend:
    if "://" not in location:
        return Sqlite(Path(location).expanduser(), create)
    with suppress(ArgumentError, ValueError):
        url = make_url(location.strip())
        if url.get_backend_name() in ("postgresql", "postgres"):
            return Postgresql(url)
        if url.get_backend_name() == "sqlite" and url.database:
            return Sqlite(Path(url.database), create)
    raise SettingsError(
        "The store must be a file's path, or a URL like postgresql://USER:PASSWORD@HOST/NAME."
    )


def _set_pragmas(pragmas: list[str], connection: sqlite3.Connection, _record: object) -> None:
    for pragma in pragmas:
        connection.execute(f"PRAGMA {pragma}").fetchall()


def _set_timeouts(connection: Any, _record: object) -> None:
    # The second frees the turn of a replica that vanished in the middle of a transaction.
    connection.execute(f"SET lock_timeout='{_LOCK_SECONDS}s'; SET idle_in_transaction_session_timeout='60s'")
    connection.commit()
