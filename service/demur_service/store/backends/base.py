"""What the store asks of a kind of database."""

import time
from abc import ABC, abstractmethod
from typing import Any

from sqlalchemy import Connection, Engine

from demur_model.errors import StoreError

LOCK_SECONDS = 5
CONNECTIONS = 5
POOL: dict[str, Any] = {"max_overflow": 0, "pool_timeout": LOCK_SECONDS, "hide_parameters": True}
_READER_TRIES = 5


class Unusable(Exception):
    """The cause of a failure that SQLAlchemy doesn't see."""

    def __init__(self, cause: str, *, was_disconnected: bool = False) -> None:
        super().__init__(cause)
        self.connection_invalidated = was_disconnected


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

    def tidy(self) -> None:  # noqa: B027
        """A server calls this at its start and then every second."""

    def check(self, *, has_written: bool) -> None:  # noqa: B027
        """Raises `Unusable` if what is written would be lost."""

    def is_not_a_database(self, error: Exception) -> bool:
        return False

    def close(self) -> None:
        self.engine.dispose()
        self.recording_engine.dispose()

    def _outwait_readers(self, connection: Connection, is_busy: str) -> None:
        for _ in range(_READER_TRIES):
            with connection.begin():
                if not connection.exec_driver_sql(is_busy).scalar():
                    return
            time.sleep(1)
        raise StoreError(
            f"The rows are deleted, but a long reader of {self.name} keeps copies of them. "
            "Run this again when the reader is done."
        )
