"""Named times, such as the scheduler's last tick."""

from datetime import datetime

from ebbline.store import tables as t
from ebbline.store.records import Timestamp
from ebbline.store.table import Db

SCHEDULER = "scheduler"
PUSHED = "pushed "  # before a dataset's name
AHEAD = "ahead "  # before the name of a dataset, from when it was first judged ahead of the clock
REDACTED = "redacted "  # before the name of a dataset. Its note stands for the columns that were cleared
OWNER = "owner"  # its note says which config the store belongs to
CONFIG_REFUSED = "config refused"
FOUND = "found"  # its note changes with the findings


def stamp(db: Db, name: str, at: datetime, note: str | None = None) -> None:
    t.timestamps.put(db, [Timestamp(name, at, note)])


def read_timestamps(db: Db) -> dict[str, Timestamp]:
    return {each.name: each for each in t.timestamps.find(db)}
