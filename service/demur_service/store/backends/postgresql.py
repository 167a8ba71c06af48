"""A store in PostgreSQL. It keeps no state in a session, so that a pooler may share its connections."""

import re
from typing import Any

from sqlalchemy import URL, Connection, Table, create_engine, event, make_url, select
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError, ProgrammingError

from demur_model.errors import StoreError
from demur_service.store.backends.base import CONNECTIONS, LOCK_SECONDS, POOL, Backend
from demur_service.store.schema import metadata

READ_ONLY, _NOT_ALLOWED = "25006", "42501"
_SCHEMA_LOCK = int.from_bytes(b"demur")
# Without these, a server that vanishes would hold a connection for a quarter of an hour.
_PATIENCE = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
}
_SEVERAL_HOSTS = re.compile(r"([^:]+://(?:[^/?]*@)?)([^/?@]*,[^/?@]*)([/?].*)?")
_HOST = re.compile(r"\[?(.*?)\]?(?::(\d+))?")


def read_url(text: str) -> URL | None:
    """SQLAlchemy takes several hosts only in the query, so libpq's `HOST:PORT,HOST:PORT` moves there."""
    try:
        if not (found := _SEVERAL_HOSTS.fullmatch(text)):
            return make_url(text)
        before, hosts, after = found.groups("")
        pairs = [parts.groups("5432") for host in hosts.split(",") if (parts := _HOST.fullmatch(host))]
        names, ports = map(",".join, zip(*pairs, strict=True))
        return make_url(before + after).update_query_dict({"host": names, "port": ports})
    except (ArgumentError, ValueError):
        return None


class Postgresql(Backend):
    def __init__(self, url: URL, create: bool) -> None:
        hosts = ",".join(url.normalized_query.get("host", ()))
        self.name = (
            URL.create(url.drivername, url.username, url.password, database=url.database)
            .set(host=url.host or hosts, port=url.port)
            .render_as_string(hide_password=True)
        )
        usual = {**_PATIENCE, "application_name": "demur"}
        if create or "," in hosts:  # a command may read from a standby that it is pointed at
            usual["target_session_attrs"] = "read-write"
        url = url.set(
            drivername="postgresql+psycopg", query={**usual, **url.query, "client_encoding": "utf8"}
        )
        # A prepared statement belongs to a session, and would keep the plan made while the tables were empty.
        options = {"connect_args": {"prepare_threshold": None}, **POOL}
        self.engine = create_engine(url, pool_size=CONNECTIONS, pool_pre_ping=True, **options)
        self.recording_engine = create_engine(url, pool_size=1, **options)
        for engine in (self.engine, self.recording_engine):
            event.listen(engine, "connect", self._check_encoding)
            event.listen(engine, "handle_error", _leave_a_standby)
        event.listen(self.engine, "begin", _set_timeouts)

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")

    def rewrite(self, connection: Connection) -> None:
        run = connection.exec_driver_sql
        # A rewrite copies every deleted row that an older transaction could still see.
        with connection.begin():
            now = f"age('{run('SELECT pg_current_xact_id()::xid').scalar()}'::xid)"
        self._outwait_readers(
            connection,
            f"SELECT count(*) FROM pg_stat_activity WHERE age(backend_xid) >= {now} OR "
            f"age(backend_xmin) >= {now} AND datname = current_database() AND pid <> pg_backend_pid()",
        )
        for table in (table for table in metadata.tables.values() if "prediction_id" in table.c):
            try:
                # Unlike VACUUM FULL, this fails aloud where it isn't allowed, and heeds the lock's timeout.
                with connection.begin():
                    run(f"CLUSTER {table.name} USING {table.name}_pkey")
            except ProgrammingError as error:
                if getattr(error.orig, "sqlstate", None) != _NOT_ALLOWED:
                    raise
                raise StoreError(
                    f"The rows are deleted, but copies linger in {self.name} until its tables are rewritten, "
                    "which only their owner may do. Run this again as the user that made them."
                ) from None
            with connection.begin():
                _sample_anew(connection, table)
        connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql("VACUUM FULL pg_statistic")

    def _check_encoding(self, connection: Any, _record: object) -> None:
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            connection.close()
            raise StoreError(
                f"The store {self.name} has the encoding {encoding}, which can't hold every text; "
                "use a database that was created with ENCODING 'UTF8'."
            )


def _sample_anew(connection: Connection, table: Table) -> None:
    """The planner keeps a sample of each column's values, and replaces it only if there is a row."""
    if is_empty := not connection.execute(select(table.c.prediction_id).limit(1)).first():
        connection.execute(table.insert().values({each.name: each.type.python_type() for each in table.c}))
    connection.exec_driver_sql(f"ANALYZE {table.name}")
    if is_empty:
        connection.execute(table.delete().filter_by(prediction_id=""))


def _set_timeouts(connection: Connection) -> None:
    # The second frees the turn of a replica that vanished in the middle of a transaction.
    if connection.get_execution_options().get("isolation_level") != "AUTOCOMMIT":
        connection.exec_driver_sql(
            f"SET LOCAL lock_timeout='{LOCK_SECONDS}s'; SET LOCAL idle_in_transaction_session_timeout='60s'"
        )


def _leave_a_standby(context: ExceptionContext) -> None:
    """After a failover, the open connections may lead to a server that now only reads."""
    if getattr(context.original_exception, "sqlstate", None) == READ_ONLY:
        context.is_disconnect = True
