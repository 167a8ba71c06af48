"""What differs between SQLite and PostgreSQL: connecting, locking the schema, and erasing."""

from pathlib import Path

from demur_model.errors import SettingsError
from demur_service.store.backends.base import Backend
from demur_service.store.backends.postgresql import Postgresql, read_url
from demur_service.store.backends.sqlite import Sqlite


def backend_for(location: str, create: bool) -> Backend:
    if "://" not in location:
        return Sqlite(Path(location).expanduser(), create)
    if url := read_url(location.strip()):
        if url.get_backend_name() in ("postgresql", "postgres"):
            return Postgresql(url, create)
        if url.get_backend_name() == "sqlite" and url.database:
            return Sqlite(Path(url.database), create)
    raise SettingsError(
        "The store must be a file's path, or a URL like postgresql://USER:PASSWORD@HOST/NAME."
    )
