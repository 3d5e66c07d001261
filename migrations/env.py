"""Alembic's entry point. `ebbline db upgrade` hands it a connection that keeps every other writer out."""

from alembic import context

from ebbline.store.indexes import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True)
with context.begin_transaction():
    context.run_migrations()
