"""The model versions that the store has seen, with their manifests and their counts."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select, update

from demur_model.manifest import Manifest, parse_manifest
from demur_service.store.database import insert_rows
from demur_service.store.identifiers import now
from demur_service.store.schema import versions


class VersionKey(NamedTuple):
    model: str
    version: str


class CountChanges:
    """What a transaction does to the versions' counts.

    They are written last and in one order, so that their rows are locked briefly and can't deadlock.
    """

    def __init__(self) -> None:
        self.waiting: Counter[tuple[VersionKey, bool]] = Counter()
        """By version, and by whether the rows are audits."""
        self.rechecks: set[VersionKey] = set()

    def write(self, connection: Connection) -> None:
        for key in sorted({key for key, _ in self.waiting} | self.rechecks):
            counts = {"audits": self.waiting[key, True], "abstentions": self.waiting[key, False]}
            connection.execute(
                _ADD, {"name": key.model, "hash": key.version, "recheck": int(key in self.rechecks), **counts}
            )


_ADD = (
    update(versions)
    .where(versions.c.model == bindparam("name"), versions.c.version == bindparam("hash"))
    .values(
        waiting_audits=versions.c.waiting_audits + bindparam("audits"),
        waiting_abstentions=versions.c.waiting_abstentions + bindparam("abstentions"),
        revision=versions.c.revision + bindparam("recheck"),
    )
)


def register(connection: Connection, manifests: Iterable[tuple[VersionKey, Manifest]]) -> None:
    rows = [(*key, manifest.model_dump_json().encode(), now()) for key, manifest in manifests]
    insert_rows(connection, versions, sorted(rows), " ON CONFLICT DO NOTHING")


def revisions(
    connection: Connection, model: str | None = None, version: str | None = None
) -> dict[VersionKey, int]:
    """The versions that match, newest first."""
    query = select(versions.c.model, versions.c.version, versions.c.revision).order_by(versions.c.time.desc())
    return {
        VersionKey(row.model, row.version): row.revision
        for row in connection.execute(query)
        if model in (None, row.model) and version in (None, row.version)
    }


def manifest_of(connection: Connection, key: VersionKey) -> Manifest:
    return _parsed(connection.scalars(select(versions.c.manifest).filter_by(**key._asdict())).one())


def known_classes(connection: Connection, model: str | None) -> set[str]:
    return {name for key in revisions(connection, model) for name in manifest_of(connection, key).classes}


@lru_cache(maxsize=32)
def _parsed(text: bytes) -> Manifest:
    return parse_manifest(text.decode(), "A model in the store")
