"""Chooses the earlier periods with which the search for a cause compares one, and says how they looked at its age."""

from collections import Counter
from collections.abc import Hashable

from ebbline.checks.metrics.causes.breakdowns import Peers
from ebbline.common.observations import ProfileObservation
from ebbline.common.readings import ReadingKey
from ebbline.evaluation.model import Evaluation, MeasuredCheck
from ebbline_baselines.segments.terms import HOURS

LIKE_PERIODS = 4  # that a failure is compared with
YOUNG_PEERS = 7  # profiles, from which a late column's mix at an age is taken


def peers_of(evaluation: Evaluation, measured: MeasuredCheck, key: ReadingKey) -> Peers:
    period, name = key
    age = max(evaluation.closed - period, 0)
    maturity = measured.ageing.maturities(name).get(age) if measured.ageing else None
    mixes: dict[str, dict[Hashable, float]] = {}
    for watch in evaluation.checks if age <= evaluation.dataset.revisit else ():
        mixes |= _late_mixes(watch, period, age)
    return Peers(_like_periods(evaluation, measured, key), maturity.usual if maturity else 1, mixes)


def _late_mixes(watch: MeasuredCheck, period: int, age: int) -> dict[str, dict[Hashable, float]]:
    """Return the usual share of each value at an age, for the columns that a `watch` has found to depend on it."""
    if not watch.ageing or not (late := {column for column, _ in watch.ageing.late_subjects(age)}):
        return {}
    history = watch.history
    read_young = (look - age for look, first in watch.ageing.looks if first <= look - age < period)
    places = [place for number in read_young if (place := ("", number)) in history.profiles][-YOUNG_PEERS:]
    observations = (history.at_age(place, age) for place in places)
    profiles = [observation.profile for observation in observations if isinstance(observation, ProfileObservation)]
    mixes = {}
    for name in late:
        rows = Counter[Hashable]()
        for profile in profiles:
            if name == "hours" and name not in profile["columns"]:
                rows.update(dict(enumerate(profile.get("hours", ()))))
            elif (column := profile["columns"].get(name)) and "values" in column:
                rows.update({None: column["traits"].get("null", 0)} | {value: int(n) for value, n in column["values"]})
        is_hours = name == "hours" and not any(name in profile["columns"] for profile in profiles)
        mixes[HOURS if is_hours else name] = {value: count / rows.total() for value, count in rows.items() if count}
    return mixes


def _like_periods(evaluation: Evaluation, measured: MeasuredCheck, key: ReadingKey) -> list[int]:
    """Return the last periods at the same time of the week that did not fail, or else the last of any kind."""
    if not evaluation.dataset.time:
        return []
    period, name = key
    first, held = measured.history.first, measured.history.held
    failing = set(measured.failing())

    def is_healthy(earlier: int) -> bool:
        return (earlier, name) not in failing and (name, earlier) not in held and (first is None or earlier >= first)

    def last_healthy(step: int) -> list[int]:
        earlier = (period - step * back for back in range(1, 2 * LIKE_PERIODS))
        return list(filter(is_healthy, earlier))[:LIKE_PERIODS]

    same_weekday = last_healthy(evaluation.dataset.period.per_week)
    return same_weekday if len(same_weekday) > 1 else last_healthy(1)
