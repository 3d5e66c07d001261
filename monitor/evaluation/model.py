"""An evaluation of one dataset, as it passes from measuring through judging to recording."""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from monitor.checks.base import Check
from monitor.checks.outcome import Judgement, Reading, Readings
from monitor.config.model import Dataset
from monitor.errors import Unmeasurable
from monitor.secrets import scrub
from monitor.sources.base import Cost
from monitor.sources.scanner import Key
from monitor.store.history import History

LARGEST_POINT = 1e100  # a baseline squares its values
log = logging.getLogger(__name__)
_CANONICAL = json.JSONEncoder(sort_keys=True, default=str)


def digest(value: Any) -> str:
    return hashlib.sha256(_CANONICAL.encode(value).encode()).hexdigest()[:16]


def metric_digest(dataset: Dataset, name: str) -> str:
    """Names what is measured. A table that moves, or a limit that changes, keeps its history."""
    shape = (dataset.query, dataset.time, dataset.period, dataset.timezone, dataset.stored_timezone)
    measured = digest([shape, dataset.checks[name].measured_by()])
    return digest([measured, name]) if dataset.pushed else measured  # only its name says what a pushed value is


def point_of(reading: Reading) -> float | None:
    """The number that stands for a reading in its series."""
    if reading.gap:
        return None
    if "columns" in reading.details:
        return float(int(digest(reading.details["columns"])[:12], 16))
    value = float(reading.denominator or 0 if reading.value is None else reading.value)
    return min(max(value, -LARGEST_POINT), LARGEST_POINT)


@dataclass(slots=True)
class Outcome:
    reading: Reading
    judgement: Judgement
    evidence: Any = None  # what history said
    findings: dict[str, Any] = field(default_factory=dict)  # from investigating a failure


@dataclass
class Measured:
    name: str
    check: Check
    metric: str | None  # None for a check that Ebbline makes of its own records
    history: History = field(default_factory=History)
    readings: Readings = field(default_factory=dict)
    periods: set[int] = field(default_factory=set)  # to be judged
    revisited: set[int] = field(default_factory=set)  # those of them that were measured before
    error: Unmeasurable | None = None
    outcomes: dict[Key, Outcome] = field(default_factory=dict)
    only_for: str | None = None  # a consumer

    def keys_to_judge(self) -> list[Key]:
        return sorted(key for key in self.readings if key[0] in self.periods)


@dataclass
class Evaluation:
    name: str
    dataset: Dataset
    now: datetime
    newest: int
    consumers: tuple[str, ...]
    checks: list[Measured] = field(default_factory=list)
    digests: dict[int, dict[str, str]] = field(default_factory=dict)  # by period, of each metric's readings
    row_counts: dict[int, int] = field(default_factory=dict)
    costs: list[Cost] = field(default_factory=list)
    reached: set[str] = field(default_factory=set)  # sources that answered
    seconds: float = 0.0
    guarded_from: int | None = None  # from this period on, only a person moves the baseline to a new level

    @property
    def first_revisited(self) -> int:
        return self.newest - max(self.dataset.revisit, 1) + 1 if self.dataset.timed else self.newest


@contextmanager
def contained(*affected: Measured) -> Iterator[None]:
    """One check's error makes it unknown, and stops no other."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, Unmeasurable):
            log.exception("a check could not be measured")
            error = Unmeasurable("internal_error", scrub(f"Ebbline failed to measure this: {error!r}"))
        for measured in affected:
            measured.error = error
