"""Writes counts, times and lists as text. The application takes these through `ebbline.common.words`."""

import hashlib
import json
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

_CANONICAL = json.JSONEncoder(sort_keys=True, default=str)


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def duration(span: timedelta) -> str:
    """Return the two largest units, as in "3h 20m". Hours are used up to two days."""
    seconds = span.total_seconds()
    if abs(seconds) < 60:
        return f"{round(seconds, 3):g}s"
    whole = int(abs(seconds))
    days, rest = divmod(whole, 86400) if whole >= 2 * 86400 else (0, whole)
    parts = zip((days, rest // 3600, rest % 3600 // 60, rest % 60), "dhms", strict=True)
    return "-" * (seconds < 0) + " ".join([f"{amount}{unit}" for amount, unit in parts if amount][:2])


def moment(instant: datetime) -> str:
    return f"{instant.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def listing(items: Iterable[str], most: int = 5) -> str:
    names = list(items)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def slice_name(key: str) -> str:
    return ", ".join(f"{name}={'null' if value is None else value}" for name, value in json.loads(key or "{}").items())


def digest(value: object) -> str:
    """Return a short hash of any JSON. Stored records are found by it, so it cannot change."""
    return hashlib.sha256(_CANONICAL.encode(value).encode()).hexdigest()[:16]
