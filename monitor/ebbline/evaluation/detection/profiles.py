"""Replays a check's table profiles through their detector, each period among others of its age."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from ebbline.checks.rules.base import LearnedProfile
from ebbline.common.observations import ProfileObservation
from ebbline.common.projections import grouped
from ebbline.evaluation.ageing import Ageing
from ebbline.evaluation.model import Evaluation, MeasuredCheck
from ebbline_baselines.parameters import LEARNS_AGES_FOR
from ebbline_baselines.terms import DetectorSpec, Effect
from ebbline_baselines.watch.renames import with_renames
from ebbline_baselines.watch.terms import Signal, SignalSubject, Value, subject_of

if TYPE_CHECKING:
    from ebbline_baselines.watch.detector import ProfiledPeriod
    from ebbline_baselines.watch.verdicts import TableFeedback


def detect_table(evaluation: Evaluation, measured: MeasuredCheck) -> None:
    """Set the evidence for each period that has a profile."""
    from ebbline_baselines.watch.detector import survey

    history, dataset, spec = measured.history, evaluation.dataset, _spec(evaluation, measured)
    numbers = [period for _, period in sorted(history.profiles) if period <= evaluation.newest]
    ageing = measured.ageing or Ageing()
    # Nothing shows what happens after the last age that is read, so what moves until then is taken to go on.
    late_at = [ageing.late_subjects(age) for age in range(max(dataset.revisit, 1))]

    def age_of(period: int) -> int | None:
        """Return the age at which a period's late signals are judged: when it is new, or until a failure is mended.

        That they fill more slowly than usual afterwards depends on the weekday, and is for `restatement` to see.
        """
        age = max(evaluation.closed - period, 0)
        is_due = period in measured.periods and (age == 0 or ("", period) in measured.failed)
        return age if is_due and age <= dataset.revisit and late_at[0] else None

    for age, judged in grouped(numbers, age_of).items():
        if age is None and late_at[0] and measured.periods.isdisjoint(judged):
            continue
        late = late_at[min(age or 0, len(late_at) - 1)]
        familiar = _familiar_values(evaluation, measured) if age is None and late else None
        periods = [_at_age(evaluation, measured, number, age, late) for number in numbers if number <= judged[-1]]
        detections = survey(periods, spec, evaluation.guarded_from, late, familiar)
        for place, (period, detection) in enumerate(zip(periods, detections, strict=True), 1):
            if period.number in measured.periods and detection.fired:
                detection = with_renames(detection, [earlier.profile for earlier in periods[:place]])
            if period.number in judged:
                measured.evidence[period.number, ""] = detection


def expect_table(evaluation: Evaluation, measured: MeasuredCheck) -> dict[Signal, float]:
    """Return what the detector expects of each signal in the evaluation's newest period, when that is new."""
    from ebbline_baselines.watch.detector import usual_signals

    late = (measured.ageing or Ageing()).late_subjects()
    numbers = [period for _, period in sorted(measured.history.profiles) if period <= evaluation.newest]
    periods = [_at_age(evaluation, measured, number, 0 if late else None, late) for number in numbers]
    return usual_signals(periods, _spec(evaluation, measured), late)


def _spec(evaluation: Evaluation, measured: MeasuredCheck) -> DetectorSpec:
    baseline, dataset = measured.check.baseline, evaluation.dataset
    assert isinstance(baseline, LearnedProfile)
    adopts_before = evaluation.adopts_before(measured)
    return DetectorSpec(dataset.period, dataset.calendar, Effect(baseline.effect), adopts_before=adopts_before)


def _familiar_values(evaluation: Evaluation, measured: MeasuredCheck) -> set[tuple[str, Value]] | None:
    """Return the values that periods have had at any age, or None until enough have been seen through all ages."""
    history, revisit = measured.history, evaluation.dataset.revisit
    if not measured.ageing or len(measured.ageing.looks) <= revisit + LEARNS_AGES_FOR:
        return None
    places = [place for place in history.profiles if place[1] < evaluation.closed - revisit]
    profiles = [history.profiles[place] for place in places]
    earlier = (each for place in places for each in history.earlier.get(place, {}).values())
    profiles += [each.profile for each in earlier if isinstance(each, ProfileObservation)]
    columns = (column for profile in profiles for column in profile["columns"].items())
    return {(name, value) for name, column in columns for value, _ in column.get("values", ())}


def _at_age(
    evaluation: Evaluation, measured: MeasuredCheck, period: int, age: int | None, late: Collection[SignalSubject]
) -> "ProfiledPeriod":
    """Return a period as it looked at this age, if it was read then, and otherwise as it is."""
    from ebbline_baselines.watch.detector import ProfiledPeriod

    history, ageing, place = measured.history, measured.ageing, ("", period)
    observation, is_of_other_age = history.observation(place), bool(late)
    if ageing and age is not None:
        if period in measured.periods and max(evaluation.closed - period, 0) == age:
            # Read again later in the day, it is older than its peers were. It has been judged at their age already.
            is_of_other_age = age in history.earlier.get(place, ()) and measured.failing_since is None
        elif any(look == period + age and first <= period for look, first in ageing.looks):
            observation, is_of_other_age = history.at_age(place, age), False
    assert isinstance(observation, ProfileObservation)
    return ProfiledPeriod(
        period,
        observation.profile,
        _feedback(measured, period, observation.value),
        is_held=place in history.held,
        is_of_other_age=is_of_other_age,
        youth=evaluation.youth(measured, period),
    )


def _feedback(measured: MeasuredCheck, period: int, value: float) -> "TableFeedback | None":
    """Return the verdict on a period. That a late column has moved on since does not make it lapse."""
    from ebbline_baselines.watch.verdicts import TableFeedback

    if not (judged := measured.history.verdicts.get(("", period))):
        return None
    late = measured.ageing.late_subjects() if measured.ageing else set()
    shifts = measured.history.judged_shifts.get(("", period), ())
    shifts = [shift._replace(leads=False) if subject_of(shift.signal) in late else shift for shift in shifts]
    return TableFeedback(judged.label, shifts, has_changed=judged.value != value)
