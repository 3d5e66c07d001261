"""The words that results and incidents are described in, and their order."""

from collections.abc import Iterable
from typing import Literal

State = Literal["pass", "fail", "unknown"]
Severity = Literal["critical", "warn", "info"]
Verdict = Literal["real", "false-alarm", "expected", "new-normal"]
RANK: dict[Severity, int] = {"info": 0, "warn": 1, "critical": 2}
WORST_FIRST: dict[State, int] = {"fail": 0, "unknown": 1, "pass": 2}
DEFAULT_CONSUMER = "default"
SOURCE_PREFIX = "source:"  # before a source's name, where an incident has a dataset's


def highest(severities: Iterable[Severity]) -> Severity:
    return max(severities, key=RANK.__getitem__, default="info")


def holds(state: State, severity: Severity) -> bool:
    return state != "pass" and severity == "critical"


def gravity(state: State, severity: Severity) -> tuple[bool, int, bool]:
    """Sorts results with the worst last."""
    return state != "pass", RANK[severity], state == "fail"
