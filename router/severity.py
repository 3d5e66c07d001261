"""The order of severities."""

from collections.abc import Iterable

RANK = {"info": 0, "warn": 1, "critical": 2}


def highest(severities: Iterable[str]) -> str:
    return max(severities, key=RANK.__getitem__, default="info")
