"""Named times, such as the scheduler's last tick."""

from datetime import datetime

from ebbline.store import tables as t
from ebbline.store.record_table import Db
from ebbline.store.records import Timestamp

SCHEDULER = "scheduler"  # Its last tick. A note means that it has stopped.
OWNER = "owner"  # The note identifies the config that the store belongs to.
CONFIG_REFUSED = "config refused"
DISCOVERED = "found"  # The note changes whenever the discovered state does.
LISTED = "listed "  # With a source's name: when its tables were listed for the reports. A note says why that failed.

# These are followed by a dataset's name.
PUSHED = "pushed "
AHEAD = "ahead "  # When it was first judged ahead of the clock.
REDACTED = "redacted "  # The note is a digest of the columns that were cleared.


def stamp(db: Db, name: str, at: datetime, note: str | None = None) -> None:
    t.timestamps.put(db, [Timestamp(name, at, note)])


def read_timestamps(db: Db) -> dict[str, Timestamp]:
    return {timestamp.name: timestamp for timestamp in t.timestamps.find(db)}
