"""What SQLite lacks: exact times with zones, regular expressions, a hash and a seeded random number."""

import hashlib
import random
import re
import sqlite3
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from monitor.sources.times import micros


@lru_cache(maxsize=8192)  # a query asks for the same row's time several times over
def _micros(text: object, zone: str) -> int | None:
    try:
        moment = datetime.fromisoformat(str(text))
    except ValueError:
        return None
    return micros(moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone)))


def _matches(pattern: str, text: str | None) -> bool | None:
    return None if text is None else re.fullmatch(pattern, text) is not None


def _hash(text: object) -> int:
    return int(hashlib.md5(str(text).encode(), usedforsecurity=False).hexdigest()[:12], 16)


def register(connection: sqlite3.Connection) -> None:
    connection.create_function("EBBLINE_MICROS", 2, _micros, deterministic=True)
    connection.create_function("REGEXP", 2, _matches, deterministic=True)
    connection.create_function("EBBLINE_HASH", 1, _hash, deterministic=True)
    connection.create_function("EBBLINE_RANDOM", 0, random.Random(1).random)
