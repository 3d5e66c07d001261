"""Follows through a table's stored profiles the one number that a failure of `watch` is about."""

from ebbline.app.datasets.figures import ChartSubject
from ebbline.app.datasets.history import Point
from ebbline.checks.rules.shifts import describe_signal
from ebbline.common.words import Unit
from ebbline.config.model import Dataset
from ebbline.evaluation.evidence import unpack
from ebbline.store.observations import load_outlines, load_values
from ebbline.store.record_table import Db
from ebbline.store.records import RuleVersion, StoredResult
from ebbline_baselines.watch.terms import Shift, TableDetection, TableProfile


def shifts_of(result: StoredResult) -> list[Shift]:
    """Return the signals that were out of their range in a result, the likeliest cause first."""
    detection = unpack(result.evidence or {})
    return [shift for shift in detection.shifts if shift.strength > 1] if isinstance(detection, TableDetection) else []


def follow_signal(
    db: Db, dataset: Dataset, version: RuleVersion, result: StoredResult, judged: dict[int, Point], periods: range
) -> tuple[ChartSubject, dict[int, Point]]:
    """Return the signal that a result names, or else the count of rows. `judged` has each period's state and marks."""
    histories = [each for each in load_outlines(db, result.dataset).values() if each.metric_id == version.metric_id]
    load_values(db, histories, periods[0], periods[-1])
    profiles = {period: each.profiles[key, period] for each in histories for key, period in sorted(each.profiles)}
    shift = next((each for each in shifts_of(result) if each.leads), None) if profiles else None
    if shift:
        figure, values = ChartSubject(describe_signal(shift), _unit(shift)), _values(shift, profiles)
    else:
        figure = ChartSubject("Rows")
        values = {period: profile["rows"] * profile.get("one_in", 1) for period, profile in profiles.items()}

    points = {}
    for period in range(min([*profiles, *judged], default=periods.stop), periods.stop):
        point = points[period] = judged.get(period) or Point(dataset.period.label(period))
        point.value = values.get(period)
        if point.replaced_value is not None:  # What failed was not this number.
            point.replaced_value = point.value
    if shift and (chosen := points.get(dataset.period_at(result.period_start))):
        chosen.expected = as_shown(shift, shift.expected)
        if chosen.message != result.message:
            chosen.replaced_value = as_shown(shift, shift.value)
    return figure, points


def as_shown(shift: Shift, value: float) -> float:
    """Return a signal's value as a message gives it. The detector follows a size as its logarithm, and from above."""
    if shift.signal.what == "level":
        return float(f"{10**value:.4g}")
    return round(1 - value if shift.signal.what == "size" and shift.value < shift.expected else value, 6)


def _unit(shift: Shift) -> Unit:
    return "share" if shift.signal.what != "level" else "seconds" if shift.scale == "lag" else "number"


def _values(shift: Shift, profiles: dict[int, TableProfile]) -> dict[int, float]:
    from ebbline_baselines.watch.signals import signals_of

    what, column, _, segment, hours = shift.signal
    if hours:  # The detector joins the runs of hours that it follows into longer ones.
        counted = ((period, each["hours"]) for period, each in profiles.items() if any(each.get("hours", ())))
        return {period: sum(rows[hours[0] : hours[1] + 1]) / sum(rows) for period, rows in counted}
    signals, counts = signals_of(list(profiles.values()))
    if shift.signal not in signals.names:  # A profile leaves out a count of 0.
        is_count = what not in ("level", "size") and not segment
        return {period: 0 for period, each in profiles.items() if is_count and column in each["columns"]}
    place = signals.names.index(shift.signal)
    measured = ((period, each) for period, each in zip(profiles, counts, strict=True) if each.base[place])
    return {period: as_shown(shift, float(each.amount[place] / each.base[place])) for period, each in measured}
