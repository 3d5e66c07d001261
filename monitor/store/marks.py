"""Named times, such as the scheduler's last tick."""

from datetime import datetime

from monitor.store.connection import Db, Record, upsert
from monitor.store.tables import marks

SCHEDULER = "scheduler"
PUSHED = "pushed "  # before a dataset's name
AHEAD = "ahead "  # before the name of a dataset, from when it was first judged ahead of the clock
CONFIG_REFUSED = "config refused"


def set_mark(db: Db, name: str, at: datetime, note: str | None = None) -> None:
    upsert(db, marks, [{"name": name, "at": at, "note": note}])


def read_marks(db: Db) -> dict[str, Record]:
    return {mark.name: mark for mark in db.execute(marks.select())}
