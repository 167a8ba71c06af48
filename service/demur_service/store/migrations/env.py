"""Alembic runs this file to upgrade, inside the caller's transaction."""

from alembic import context

from demur_service.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
