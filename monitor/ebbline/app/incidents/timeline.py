"""Makes one timeline of the notes on an alert's incidents."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ebbline.common import words
from ebbline_router.incidents import IncidentRecord, Note


class TimelineEntry(NamedTuple):
    """One event, however many of the incidents had it."""

    at: datetime
    author: str | None
    text: str
    of: str  # empty where it is of them all


def timeline_of(parts: Sequence[IncidentRecord], notes: Sequence[Note]) -> list[TimelineEntry]:
    """Join the notes that several incidents have alike. Two alike on one incident are two events."""
    seen = Counter[object]()
    events: dict[tuple[datetime, str | None, str, int], set[int]] = defaultdict(set)
    signed = {(note.incident_id, note.text) for note in notes if note.author}
    # Routing notes a silence again when it comes to a folded incident.
    for note in (note for note in notes if note.author or (note.incident_id, note.text) not in signed):
        event = note.at.replace(second=0, microsecond=0), note.author, note.text
        seen[event, note.incident_id] += 1
        events[*event, seen[event, note.incident_id]].add(note.incident_id)
    return [TimelineEntry(at, author, text, _name(parts, ids)) for (at, author, text, _), ids in events.items()]


def _name(parts: Sequence[IncidentRecord], ids: set[int]) -> str:
    left_out = {part.check for part in parts if part.id not in ids}
    names = (f"{p.check} for {p.consumer}" if p.check in left_out else p.check for p in parts if p.id in ids)
    return words.listing(dict.fromkeys(names), 3) if left_out else ""
