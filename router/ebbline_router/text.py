"""The few text helpers that the router needs for its own notes."""

import hashlib
import json
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

_CANONICAL = json.JSONEncoder(sort_keys=True, default=str)


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def duration(span: timedelta) -> str:
    seconds = span.total_seconds()
    if abs(seconds) < 60:
        return f"{round(seconds, 3):g}s"
    days, rest = divmod(int(abs(seconds)), 86400)
    days, rest = (days, rest) if days >= 2 else (0, rest + days * 86400)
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
    """A short name for any JSON. What is stored is found by it, so it cannot change."""
    return hashlib.sha256(_CANONICAL.encode(value).encode()).hexdigest()[:16]
