"""The words that results and incidents are described in, and their order."""

from collections.abc import Iterable
from typing import Literal

State = Literal["pass", "fail", "unknown"]
Severity = Literal["critical", "warn", "info"]
Verdict = Literal["real", "false-alarm", "expected", "new-normal"]
RANK: dict[Severity, int] = {"info": 0, "warn": 1, "critical": 2}
WORST_FIRST: dict[State, int] = {"fail": 0, "unknown": 1, "pass": 2}
DEFAULT_CONSUMER = "default"
SOURCE_PREFIX = "source:"  # An outage's incident has this and its source's name in place of a dataset.


def lowest(*severities: Severity) -> Severity:
    return min(severities, key=RANK.__getitem__)


def highest(severities: Iterable[Severity]) -> Severity:
    return max(severities, key=RANK.__getitem__, default="info")


def holds(state: State, severity: Severity) -> bool:
    """Return whether such a result makes a gate hold its candidate."""
    return state != "pass" and severity == "critical"


def gravity(state: State, severity: Severity) -> tuple[bool, int, bool]:
    """Return a key that sorts results with the worst last."""
    return state != "pass", RANK[severity], state == "fail"
