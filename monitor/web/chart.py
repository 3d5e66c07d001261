"""Places a check's points on a chart, in percent of its width and height, for a template to draw."""

from collections.abc import Sequence
from itertools import groupby

from matplotlib.ticker import MaxNLocator

from monitor.checks.base import Definition
from monitor.datasets.history import Point
from monitor.evaluation.versions import type_of
from monitor.readings import Cause
from monitor.views import Json
from router import words

AMOUNTS = ("rows", "value", "level", "mean", "sum", "lag")  # what a cause may be of, other than a share


def chart(points: Sequence[Point], definition: Definition) -> Json | None:
    if not (
        values := [value for point in points for value in (point.value, point.replaced_value) if value is not None]
    ):
        return None
    # A band far wider than the values is cut off by the frame, so as not to flatten them.
    edges = [
        edge
        for p in points
        for edge in (p.lower, p.upper)
        if edge is not None and abs(edge) <= 2 * max(map(abs, values))
    ]
    low, high = min(0, *values, *edges), max(0, *values, *edges)
    ticks = [
        float(tick)
        for tick in MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high if high > low else low + 0.01)
    ]
    bottom, top, width = ticks[0], ticks[-1], 100 / len(points)

    def y(value: float) -> float:
        return round(100 * min(max((top - value) / (top - bottom), 0), 1), 2)

    marks = []
    for place, point in enumerate(points):
        mark: Json = {"point": point, "left": round(place * width, 3), "x": round((place + 0.5) * width, 3)}
        mark["y"] = None if point.value is None else y(point.value)
        mark["replaced_value"] = None if point.replaced_value is None else y(point.replaced_value)
        ends = y(top if point.upper is None else point.upper), y(bottom if point.lower is None else point.lower)
        mark["band"] = (
            None if point.lower is None and point.upper is None else (ends[0], round(max(ends[1] - ends[0], 0.6), 2))
        )
        marks.append(mark)
    runs = [list(run) for drawn, run in groupby(marks, lambda mark: mark["y"] is not None) if drawn]
    return {
        "marks": marks,
        "width": round(width, 3),
        "lines": [" ".join(f"{mark['x']},{mark['y']}" for mark in run) for run in runs],
        "ticks": [(y(tick), words.in_unit(type_of(definition).unit_for(definition), tick)) for tick in ticks],
    }


def sparkline(points: Sequence[float | None]) -> str:
    """A polyline's points in a box of 100 by 20, from zero up."""
    top, step = max((point for point in points if point), default=1), 100 / max(len(points) - 1, 1)
    return " ".join(
        f"{n * step:.1f},{19 - 18 * point / top:.1f}" for n, point in enumerate(points) if point is not None
    )


def bars(cause: Cause) -> list[tuple[str, float, str]]:
    """Usual against now: each bar's name, its length in percent, and its figure."""
    now, usual = cause["value"], cause["expected"]
    if now is None or usual is None:
        return []
    top, is_share = max(abs(now), abs(usual)) or 1, cause["what"] not in AMOUNTS
    return [
        (name, round(100 * abs(value) / top, 1), words.percent(value, 2) if is_share else words.about(value))
        for name, value in (("Usual", usual), ("Now", now))
    ]
