"""Alembic's entry point. `Database.migrate` passes the connection in the config's attributes."""

from alembic import context

context.configure(**context.config.attributes)
with context.begin_transaction():
    context.run_migrations()
