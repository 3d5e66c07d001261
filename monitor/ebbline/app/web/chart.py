"""Places a check's points on a chart, in percent of its width and height, for a template to draw."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from matplotlib.ticker import MaxNLocator

from ebbline.app.datasets.figures import ChartSubject, figures_of
from ebbline.app.datasets.history import Point, add_changes, add_holidays, points_of
from ebbline.app.datasets.signals import follow_signal
from ebbline.common import words
from ebbline.common.words import Unit
from ebbline.config.model import Dataset
from ebbline.store import tables as t
from ebbline.store.record_table import Db
from ebbline.store.records import RuleVersion, StoredResult

MOST_MARKS, MOST_DATES = 400, 3
NARROW = 0.2  # An axis leaves zero out if all that it shows lies within this share of its largest value.
TIME_UNITS = (86400, 3600, 60, 1)
SUFFIXES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))


class Mark(NamedTuple):
    point: Point
    left: float
    x: float
    y: float | None
    replaced_y: float | None
    readout: str


class Chart(NamedTuple):
    figure: ChartSubject
    marks: list[Mark]
    chosen: Mark | None
    band: str  # an SVG path
    line: str
    dots: str
    other: str  # the line of a comparison's other side
    usual_y: float | None  # of what was expected in the chosen period, where no band shows it
    ticks: list[tuple[float, str]]
    dates: list[Mark]
    periods_to_a_mark: int


def draw_result(
    db: Db, dataset: Dataset, result: StoredResult, periods: range, now: datetime, changed: Collection[str] = ()
) -> list[Chart]:
    """Return the charts of a result's check and slice, with its period chosen.

    `dataset` must have the periods of the result's time. The changes of the datasets in `changed` are marked too.
    """
    version = t.rule_versions.one(db, id=result.rule_version_id)
    drawn = []
    for figure in figures_of(result.dataset, version.definition, result.reason_code):
        points = points_of(db, dataset, version, [result.slice], periods, figure)[result.slice]
        is_watch = version.definition["type"] == "watch"
        drawn.append(follow_signal(db, dataset, version, result, points, periods) if is_watch else (figure, points))
    add_changes(db, dataset, {result.dataset, *changed}, now, *(points for _, points in drawn))
    chosen = dataset.period_at(result.period_start)
    return [chart for figure, points in drawn if (chart := _chart(dataset, figure, points, chosen))]


def draw_slices(
    db: Db, dataset: Dataset, version: RuleVersion, slices: Sequence[str], periods: range, chosen: int | None
) -> dict[str, Chart | None]:
    """Return the first chart of each slice. One with no value has none."""
    figure = figures_of(version.dataset, version.definition)[0]
    series = points_of(db, dataset, version, slices, periods, figure) if slices else {}
    return {key: _chart(dataset, figure, points, chosen) for key, points in series.items()}


def _thinned(points: dict[int, Point], chosen: int | None) -> dict[int, Point]:
    """Keep only the most telling point of every few periods, if there are too many to draw."""
    if (size := math.ceil(len(points) / MOST_MARKS)) < 2:
        return points
    periods = list(points)
    kept = {}
    for start in range(0, len(periods), size):
        batch = periods[start : start + size]
        shown = max(batch, key=lambda period: (period == chosen, _importance(points[period])))
        edit = next(filter(None, (points[period].rule_version for period in reversed(batch))), None)
        change = next(filter(None, (points[period].change for period in reversed(batch))), None)
        kept[shown] = replace(points[shown], rule_version=edit, change=change)
    return kept


def _importance(point: Point) -> tuple[bool, bool, bool, bool, float]:
    was_replaced = point.replaced_value is not None
    surprise = -1 if point.value is None else abs(point.value - (point.expected or 0))
    return point.state == "fail", bool(point.verdict), was_replaced, point.state == "unknown", surprise


def _ticks(low: float, high: float, unit: Unit) -> list[float]:
    if high == low:  # A steady value gets room above it, where the marks are.
        low, high = min(low, 0), max(high * 1.2, 0)
    elif high - low > NARROW * max(high, -low):
        low, high = min(low, 0), max(high, 0)
    high = high if high > low else low + (0.01 if unit == "share" else 1)
    scale = next((seconds for seconds in TIME_UNITS if high - low >= 2 * seconds), None)
    if unit == "seconds" and scale:
        locator = MaxNLocator(4, steps=[1, 2, 5, 10] if scale == TIME_UNITS[0] else [1, 2, 3, 6, 10], integer=True)
        return [float(tick) * scale for tick in locator.tick_values(low / scale, high / scale)]
    return [float(f"{tick:.14g}") for tick in MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)]


def _tick_label(tick: float, top: float, unit: Unit) -> str:
    if unit == "seconds":
        return words.in_unit(unit, tick)
    if unit == "share":
        return f"{100 * tick:,.10g}%"
    size, suffix = next((pair for pair in SUFFIXES if top >= pair[0] and 1e4 <= top < 1e15), (1, ""))
    return f"{tick / size:,.12g}{suffix}" if tick else "0"


def _readout(point: Point, figure: ChartSubject) -> str:
    def exact(value: float) -> str:
        return words.percent(value, 4) if figure.unit == "share" else words.in_unit(figure.unit, value)

    def about(value: float) -> str:
        return words.about(value) if figure.unit == "number" else exact(value)

    value = "no value" if point.value is None else exact(point.value)
    if figure.sides and point.other is not None:
        value += f" in {figure.sides[0]}, {exact(point.other)} in {figure.sides[1]}"
    parts = [value, point.state or "not judged"]
    ends = [f"{word} {about(end)}" for word, end in (("from", point.lower), ("up to", point.upper)) if end is not None]
    if ends:
        parts.append(f"normal {' '.join(ends)}")
    elif point.expected is not None:
        parts.append(f"usually {about(point.expected)}")
    if point.replaced_value is not None:
        is_same = point.replaced_value == point.value
        parts.append("failed at first" if is_same else f"was {exact(point.replaced_value)}, which failed")
    if point.verdict:
        parts.append(f"verdict: {point.verdict}")
    if point.rule_version:
        parts.append(f"rule version {point.rule_version}")
    if point.change:
        parts.append(f"changed: {point.change}")
    if point.holiday:
        parts.append(point.holiday)
    return f"{point.period}: {' · '.join(parts)}"


def _axis(points: Sequence[Point], unit: Unit, usual: float | None) -> list[float]:
    """Return the ticks that take in the values and the later part of the band, or none if there is no value."""
    values = [value for each in points for value in (each.value, each.replaced_value, each.other) if value is not None]
    if not values:
        return []
    # A band far wider than the values, as while it is learning, is cut off by the frame so as not to flatten them.
    reach = 2 * max(map(abs, values)) or math.inf
    later = points[len(points) // 2 :]
    values += [max(point.lower, -reach) for point in later if point.lower is not None]
    values += [min(point.upper, max(reach, 1.2 * (point.lower or 0))) for point in later if point.upper is not None]
    values += [] if usual is None else [usual]
    return _ticks(min(values), max(values), unit)


def _path(corners: Sequence[tuple[float, float | None]]) -> str:
    """Return an SVG path through these points, with a gap wherever one has no height."""
    runs = (run for is_drawn, run in groupby(corners, lambda corner: corner[1] is not None) if is_drawn)
    return "".join(f"M{' '.join(f'{x},{y}' for x, y in run)}h0" for run in runs)


def _chart(dataset: Dataset, figure: ChartSubject, series: dict[int, Point], chosen: int | None) -> Chart | None:
    shown = _thinned(series, chosen)
    add_holidays(dataset, shown)
    points, asked = list(shown.values()), None if chosen is None else shown.get(chosen)
    usual = asked.expected if asked and asked.lower is None and asked.upper is None else None
    if not (ticks := _axis(points, figure.unit, usual)):
        return None
    bottom, top, width = ticks[0], ticks[-1], 100 / len(points)

    def y(value: float) -> float:
        return round(100 * min(max((top - value) / (top - bottom), 0), 1), 1)

    def height(value: float | None) -> float | None:
        return None if value is None else y(value)

    marks, boxes = [], []
    for place, point in enumerate(points):
        left = round(place * width, 3)
        x = round(left + width / 2, 2)
        marks.append(Mark(point, left, x, height(point.value), height(point.replaced_value), _readout(point, figure)))
        if point.lower is not None or point.upper is not None:
            upper = y(top if point.upper is None else point.upper)
            lower = y(bottom if point.lower is None else point.lower)
            boxes.append(f"M{left},{upper}H{(place + 1) * width:.3f}V{max(lower, upper + 0.6):.1f}H{left}z")
    step = max((len(marks) - 1) / (MOST_DATES - 1), 1)
    return Chart(
        figure=figure,
        marks=marks,
        chosen=next((mark for mark in marks if mark.point is asked), None),
        band="".join(boxes),
        line=_path([(mark.x, mark.y) for mark in marks]),
        dots="".join(f"M{mark.x},{mark.y}h0" for mark in marks if mark.y is not None),
        other=_path([(mark.x, height(mark.point.other)) for mark in marks]),
        usual_y=height(usual),
        ticks=[(y(tick), _tick_label(tick, max(top, -bottom), figure.unit)) for tick in ticks],
        dates=[marks[round(place * step)] for place in range(min(len(marks), MOST_DATES))],
        periods_to_a_mark=math.ceil(len(series) / len(points)),
    )
