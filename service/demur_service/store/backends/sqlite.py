"""A store in a SQLite file, and noticing that the file is no longer the one that was opened."""

import os
import sqlite3
import threading
import time
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NoReturn

from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import SQLAlchemyError

from demur_model.errors import StoreError
from demur_service.store.backends.base import CONNECTIONS, LOCK_SECONDS, POOL, Backend, Unusable

_STAMP_AT = 68
"""Where the file's header has its `application_id`."""
_STAMP_EPOCH = 1_700_000_000
_GONE = "its file was deleted or replaced while in use; stop Demur, put the right file there, and start again"
_header_lock = threading.Lock()


class Sqlite(Backend):
    """SQLite would go on writing to a file that has lost its name, and lose all of that at the end.

    A copy over the file keeps its inode. So a server stamps the header with the time at each checkpoint,
    and a file whose stamp is older than one that it had, or newer than any that was given, is another file.
    """

    def __init__(self, path: Path, create: bool) -> None:
        self.name, self._path = str(path), path.absolute()
        if path.is_dir():
            raise StoreError(f"{path} is a folder; give the store a file, such as {path / 'demur.db'}.")
        try:
            if not path.exists():
                # For its owner alone. Never open one that exists: closing it would drop SQLite's locks.
                with suppress(FileExistsError):
                    os.close(os.open(path, os.O_RDWR | create * (os.O_CREAT | os.O_EXCL), 0o600))
            self._opened = path.stat()
        except OSError as error:
            raise StoreError(f"The store {path} can't be opened: {error.strerror}.") from None
        if not (os.access(path, os.R_OK | os.W_OK) and os.access(path.parent, os.W_OK)):
            raise StoreError(f"The store {path} can't be opened: it and its folder must be writable.")
        # A label waits for the disk, a prediction only for the system, which outlives a killed process.
        self.engine = self._engine(create, CONNECTIONS, "FULL")
        self.recording_engine = self._engine(create, 1, "NORMAL")
        self._tidying_engine = self._engine(create, 1, "NORMAL")
        self._log = Path(f"{path.resolve()}-wal")
        self._opened_log: os.stat_result | None = None
        self._stamp_on_disk, self._changed_at = 0, 0
        self._has_written, self._is_gone = True, False
        self._tidying: Connection | None = None
        """It stays open, so that it still reaches a file that has lost its name."""
        self._tidying_lock = threading.RLock()

    def _engine(self, create: bool, connections: int, synchronous: str) -> Engine:
        url = URL.create("sqlite", database=str(self._path))
        engine = create_engine(url, pool_size=connections, connect_args={"timeout": LOCK_SECONDS}, **POOL)
        pragmas = [f"synchronous={synchronous}", "secure_delete=ON", "wal_autocheckpoint=8192"]
        pragmas += [f"journal_size_limit={2**26}", *["journal_mode=WAL"] * create]
        event.listen(engine, "connect", partial(_set_pragmas, pragmas))
        return engine

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def rewrite(self, connection: Connection) -> None:
        self._stamp(connection)
        connection.exec_driver_sql("VACUUM")
        connection.commit()
        # A server's own checkpoint makes this one give up at once.
        self._outwait_readers(connection, "PRAGMA wal_checkpoint(TRUNCATE)")

    def tidy(self) -> None:
        """The checkpoint would otherwise fall to some prediction's commit."""
        with self._tidying_lock:
            connection = self._tidying = self._tidying or self._tidying_engine.connect()
            if self._opened_log and not _is_same(self._log, self._opened_log):
                self._give_up(is_rewritten=False)
            if self._read_stamp() > _stamp_seen_by(connection):
                self._give_up(is_rewritten=True)
            if self._has_written:
                self._stamp(connection)
                self._has_written, self._opened_log = False, self._opened_log or self._log.stat()
                self.check(has_written=False)
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()
                self.check(has_written=False)
                self._stamp(connection)  # this one stays in the log, where no copy reaches it

    def check(self, *, has_written: bool) -> None:
        self._has_written |= has_written
        if self._is_gone or not (found := _is_same(self._path, self._opened)):
            self._give_up(is_rewritten=False)
        if self._opened_log and found.st_ctime_ns != self._changed_at:
            earlier, stamp = self._stamp_on_disk, self._read_stamp()
            if stamp < earlier:
                self._give_up(is_rewritten=True)
            self._stamp_on_disk, self._changed_at = stamp, found.st_ctime_ns

    def is_not_a_database(self, error: Exception) -> bool:
        code = getattr(getattr(error, "orig", None), "sqlite_errorcode", None)
        return code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT)

    def close(self) -> None:
        with suppress(Unusable):  # the last connection's checkpoint must not reach another file
            self.check(has_written=False)
        super().close()
        with self._tidying_lock:
            if self._tidying:
                self._tidying.close()
            self._tidying = None
            self._tidying_engine.dispose()

    def _read_stamp(self) -> int:
        with _header_lock:
            header = _open_for_good(self._path, self._opened.st_dev, self._opened.st_ino)
            os.lseek(header, _STAMP_AT, os.SEEK_SET)
            return int.from_bytes(os.read(header, 4), signed=True)

    def _stamp(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        if (last := _stamp_seen_by(connection)) < self._stamp_on_disk:
            connection.rollback()
            self._give_up(is_rewritten=True)
        connection.exec_driver_sql(f"PRAGMA application_id={max(last + 1, int(time.time()) - _STAMP_EPOCH)}")
        connection.commit()

    def _give_up(self, *, is_rewritten: bool) -> NoReturn:
        """Leave the log empty, or SQLite would play it onto whatever file has the name."""
        was_gone, self._is_gone = self._is_gone, True
        if self._tidying and not was_gone:
            with suppress(OSError, SQLAlchemyError), self._tidying_lock:
                if is_rewritten and _stamp_seen_by(self._tidying) >= self._stamp_on_disk:
                    os.truncate(self._log, 0)
                else:  # the log belongs to a file that was only moved, or that SQLite itself restored
                    self._tidying.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
        raise Unusable(_GONE)


def _stamp_seen_by(connection: Connection) -> int:
    return int(connection.exec_driver_sql("PRAGMA application_id").scalar_one())


def _is_same(path: Path, opened: os.stat_result) -> os.stat_result | None:
    with suppress(FileNotFoundError):
        if os.path.samestat(found := path.stat(), opened):
            return found
    return None


@cache
def _open_for_good(path: Path, _device: int, _inode: int) -> int:
    """Closing it would drop the locks that SQLite holds on the file in this process."""
    return os.open(path, os.O_RDONLY)


def _set_pragmas(pragmas: list[str], connection: sqlite3.Connection, _record: object) -> None:
    for pragma in pragmas:
        connection.execute(f"PRAGMA {pragma}").fetchall()
