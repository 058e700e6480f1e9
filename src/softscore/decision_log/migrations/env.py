"""Alembic's entry point. `Database.migrate` passes the connection in `config.attributes`."""

from alembic import context

context.configure(**context.config.attributes)
with context.begin_transaction():
    context.run_migrations()
