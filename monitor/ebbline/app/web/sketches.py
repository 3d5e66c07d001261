"""The small pictures: a sparkline, pairs of bars, and the lines of a diff."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ebbline.checks.metrics.past.findings import RewrittenSpan
from ebbline.common import words
from ebbline.common.readings import Cause

AMOUNTS = ("rows", "value", "level", "mean", "sum", "lag")  # what a cause may be of, other than a share
DIFF_SIGNS = {"+": "added", "-": "removed", "@": "place"}


class Bar(NamedTuple):
    name: str
    length: float  # in percent
    figure: str


def sparkline(points: Sequence[float | None]) -> str:
    """Return a polyline's points in a box of 100 by 20, from zero up."""
    top = max(filter(None, points), default=1)
    step = 100 / max(len(points) - 1, 1)
    return " ".join(f"{n * step:.1f},{19 - 18 * y / top:.1f}" for n, y in enumerate(points) if y is not None)


def _pair(names: tuple[str, str], values: tuple[float, float], figures: Sequence[str]) -> list[Bar]:
    top = max(map(abs, values)) or 1
    return list(map(Bar, names, (round(100 * abs(value) / top, 1) for value in values), figures))


def cause_bars(cause: Cause) -> list[Bar]:
    usual, now = cause["expected"], cause["value"]
    if usual is None or now is None:
        return []
    figures = [words.about(each) if cause["what"] in AMOUNTS else words.percent(each, 2) for each in (usual, now)]
    return _pair(("Usual", "Found"), (usual, now), figures)


def rewrite_bars(span: RewrittenSpan) -> list[Bar]:
    before, after = span["before"], span["after"]
    was, now = words.numbers_apart(before, after)
    if before and after * before >= 0:
        now += f" ({'+' if after > before else ''}{words.percent((after - before) / abs(before), 2)})"
    return _pair(("Before", "After"), (before, after), (was, now))


def age_bars(shares: Mapping[int, float], noun: str) -> list[Bar]:
    """Return a bar for the share of its final rows that a period has at each age."""
    top = max(shares.values())
    names = {age: f"{words.count(age, noun)} later" if age else "At first" for age in shares}
    return [Bar(names[age], round(100 * share / top, 1), words.percent(share, 2)) for age, share in shares.items()]


def diff_lines(diff: str) -> list[tuple[str, str]]:
    """Return each line of a unified diff, after its kind."""
    return [(DIFF_SIGNS.get(line[:1], ""), line) for line in diff.splitlines()]
