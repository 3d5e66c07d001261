"""Finds alerts by whatever a reader may copy from a page or a message."""

import re
from datetime import UTC, date, datetime, time

from ebbline.app.datasets.search import terms_of
from ebbline.app.incidents.groups import IncidentGroup, page_of_groups
from ebbline.store import lists
from ebbline.store.record_table import Between, Db, Page

ANY_TIME = Between(None)
_NUMBERED = re.compile(r"(?i)\bincidents? #?(?=\d)")
_NOT_STORED = re.compile(r" and [\d,]+ more\b| \d\d:\d\d UTC\b")  # the ends of a long title, and of a time


def opened_between(first: date | None, last: date | None) -> Between:
    start = datetime.combine(first, time.min, UTC) if first else None
    return Between(start, datetime.combine(last, time.max, UTC) if last else None)


def find_alerts(
    db: Db,
    limit: int,
    offset: int,
    text: str,
    opened: Between = ANY_TIME,
    resolved_only: bool = False,
    **wanted: object,
) -> Page[IncidentGroup]:
    """Return one group for each alert that has all the words of `text`."""
    terms = [term.rstrip(":,") or term for term in terms_of(_NOT_STORED.sub("", _NUMBERED.sub("#", text)))]
    return page_of_groups(lists.search(db, limit, offset, terms, opened, resolved_only, **wanted))
