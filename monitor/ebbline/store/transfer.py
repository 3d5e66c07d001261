"""Copies a whole store into an empty one: a backup, a restore, or the move from SQLite to PostgreSQL."""

import sqlalchemy as sa

from ebbline.common.errors import EbblineError
from ebbline.store.connection import Store
from ebbline.store.locks import EVERYTHING
from ebbline.store.table import metadata

COPY_CHUNK = 10_000


def copy_store(source: Store, target: Store) -> int:
    """Copy a whole store into an empty one, and return the number of rows.

    This serves as backup, restore, and the move from SQLite to PostgreSQL. It reads one consistent view, and writes
    all of it or nothing.
    """
    target.upgrade()
    copied = 0
    with source.read() as reading, target.write(EVERYTHING) as writing:
        reading.exec_driver_sql("BEGIN" if source.embedded else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        for table in metadata.sorted_tables:
            if writing.execute(table.select().limit(1)).first():
                raise EbblineError(f"the target store is not empty: it has {table.name}")
        for table in metadata.sorted_tables:
            for rows in reading.execute(table.select().execution_options(yield_per=COPY_CHUNK)).mappings().partitions():
                writing.execute(table.insert(), [dict(row) for row in rows])
                copied += len(rows)
            if not target.embedded and table.autoincrement_column is not None:
                sequence = sa.func.pg_get_serial_sequence(table.name, "id")
                writing.execute(sa.select(sa.func.setval(sequence, sa.func.max(table.c.id))))
    return copied
