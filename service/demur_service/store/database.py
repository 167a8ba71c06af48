"""Opening a store, and transactions on it. What differs between SQLite and PostgreSQL is in `backends`."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from itertools import chain
from typing import Any, Self, TypeVar

from sqlalchemy import Connection, Table, column, inspect, select, table, update
from sqlalchemy.exc import SQLAlchemyError

from demur_model.errors import StoreError
from demur_service.store.backends import backend_for
from demur_service.store.backends.base import Unusable
from demur_service.store.schema import SCHEMA_VERSION, VERSION_TABLE, turns

_ROWS_A_STATEMENT = 64
_IDS_A_QUERY = 500
_Item = TypeVar("_Item")


class StoreUnavailable(StoreError):
    """The store is down, locked or full, which may pass."""

    def __init__(self, name: str, cause: str, *, was_disconnected: bool = False) -> None:
        super().__init__(f"The store {name} can't be used: {cause}.")
        self.cause, self.was_disconnected = cause, was_disconnected


class Database:
    """Nothing connects until it is used. With `create`, a store that doesn't exist yet is made."""

    def __init__(self, location: str | os.PathLike[str], *, create: bool = False) -> None:
        self.backend = backend_for(os.fspath(location), create)
        self.name = self.backend.name
        self._create = create
        self._is_current = False
        self._kept: list[Connection] = []
        self._upgrading = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        with suppress(IndexError):  # none, or the recorder is using it
            self._kept.pop().close()
        self.backend.close()

    def reading(self) -> AbstractContextManager[Connection]:
        return self._connected(self.backend.engine.connect, writes=False)

    def recording(self) -> AbstractContextManager[Connection]:
        """For new predictions. It waits for no turn, and on SQLite not for the disk. The caller commits."""
        return self._connected(self._kept_connection, writes=True)

    @contextmanager
    def changing(self, *, in_turn: bool = True) -> Iterator[Connection]:
        """A transaction. One in turn runs beside no other such, in any process."""
        with self._connected(self.backend.engine.connect, writes=True) as connection, connection.begin():
            if in_turn:
                connection.execute(update(turns).values(turn=turns.c.turn + 1))
            yield connection

    def tidy(self) -> None:
        with self.reading():
            self.backend.tidy()

    @contextmanager
    def _connected(
        self, connect: Callable[[], AbstractContextManager[Connection]], *, writes: bool
    ) -> Iterator[Connection]:
        try:
            self.backend.check(has_written=False)
            if not self._is_current:
                self._bring_up_to_date()
            with connect() as connection:
                yield connection
            if writes:
                self.backend.check(has_written=True)
        except (SQLAlchemyError, Unusable) as error:
            self._is_current = False  # what comes back may be an empty database, or an upgraded one
            # Only the first line: the others may quote a row.
            cause = str(getattr(error, "orig", error)).partition("\n")[0].rstrip(". ")
            if self.backend.is_not_a_database(error):
                raise StoreError(f"{self.name} is damaged or isn't a Demur store: {cause}.") from None
            was_disconnected = getattr(error, "connection_invalidated", False)
            raise StoreUnavailable(self.name, cause, was_disconnected=was_disconnected) from None

    @contextmanager
    def _kept_connection(self) -> Iterator[Connection]:
        """Taking one from the pool and giving it back would cost a third of a commit's time here."""
        connection = self._kept.pop() if self._kept else self.backend.recording_engine.connect()
        try:
            yield connection
        except BaseException:
            connection.close()
            raise
        self._kept.append(connection)

    def _bring_up_to_date(self) -> None:
        with self.backend.engine.connect() as connection:
            if self._schema_version(connection) < SCHEMA_VERSION:
                from demur_service.store.migrations import upgrade

                with self._upgrading:  # Alembic keeps its state in globals
                    self.backend.lock_schema(connection)
                    if self._schema_version(connection) < SCHEMA_VERSION:
                        upgrade(connection)
                    connection.commit()
        self._is_current = True

    def _schema_version(self, connection: Connection) -> int:
        if not inspect(connection).has_table(VERSION_TABLE):
            if not self._create:
                raise StoreError(f"{self.name} holds no Demur store. `demur serve --store` makes one.")
            return 0
        found = str(connection.scalar(select(column("version_num")).select_from(table(VERSION_TABLE))))
        if not found.isdecimal() or int(found) > SCHEMA_VERSION:
            raise StoreError(
                f"The store {self.name} has the newer schema {found} and this Demur reads up to "
                f"{SCHEMA_VERSION}, so upgrade Demur to use it."
            )
        return int(found)


def insert_rows(
    connection: Connection,
    into: Table,
    rows: Sequence[Sequence[Any]],
    ending: str = "",
    skipped_columns: int = 0,
) -> None:
    """Each row has values in the order of the table's columns, and may leave out the last ones.

    `executemany` would give up the GIL at each row, and wait for a busy event loop to hand it back.
    """
    is_sqlite = connection.dialect.name == "sqlite"
    for some in in_chunks(rows, _ROWS_A_STATEMENT):
        statement = _insert_statement(into, skipped_columns, len(some[0]), len(some), is_sqlite) + ending
        connection.exec_driver_sql(statement, tuple(chain.from_iterable(some)))


def in_chunks(items: Sequence[_Item], size: int = _IDS_A_QUERY) -> Iterable[Sequence[_Item]]:
    return (items[first : first + size] for first in range(0, len(items), size))


@lru_cache(maxsize=512)
def _insert_statement(into: Table, first: int, width: int, rows: int, is_sqlite: bool) -> str:
    # A failure ends the whole transaction, so SQLite needn't copy each page to undo the statement alone.
    verb, mark = ("INSERT OR FAIL", "?") if is_sqlite else ("INSERT", "%s")
    values = ",".join([f"({','.join(mark for _ in range(width))})"] * rows)
    return f"{verb} INTO {into.name} ({','.join(into.columns.keys()[first : first + width])}) VALUES {values}"
