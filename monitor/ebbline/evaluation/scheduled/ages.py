"""Learns how a check's periods age, by comparing what a run reads with what the last look found."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace

from ebbline.checks.metrics.load_times import LoadTimes
from ebbline.common.observations import ProfileObservation
from ebbline.evaluation.ageing import Ageing, Doubt, Look
from ebbline.evaluation.model import Evaluation, MeasuredCheck, Outcome
from ebbline.store.history import SeriesPeriod
from ebbline_baselines import parameters as p
from ebbline_baselines.ageing.maturity import Growth, is_rewrite, shares_by_age
from ebbline_baselines.terms import FeedbackLabel
from ebbline_baselines.watch.terms import TableDetection, Youth, subject_of

LEAST_LATE = 0.005  # of the rows


def follows_ages(evaluation: Evaluation, measured: MeasuredCheck) -> bool:
    """Whether this run adds to what a check knows of ages. One that replays the past sees them older than they were."""
    is_replay = (measured.history.last or 0) > evaluation.newest
    return bool(measured.ageing and evaluation.dataset.revisit and not is_replay and not measured.error)


def read_further_back(evaluation: Evaluation, measured: MeasuredCheck) -> None:
    """Have a check also read the periods beyond `revisit` that may still be filling. They are learned, not judged."""
    ageing, history, dataset = measured.ageing, measured.history, evaluation.dataset
    if not ageing or not follows_ages(evaluation, measured) or history.last is None:
        return
    is_profile = measured.check.metric.kind == "profile"
    has_never_passed = not ageing.has_passed and len(ageing.looks) <= p.LEARNS_AGES_FOR
    if not ageing.looks or ageing.doubt or (has_never_passed and not is_profile):
        oldest = dataset.fills_within
    elif is_profile:  # It only has to learn which columns are late, and is costly.
        is_unsure = ageing.late_subjects() or measured.failing_since is not None
        oldest = dataset.fills_within if is_unsure and len(ageing.looks) <= p.IDLE_LOOKS else 0
    else:
        oldest = min(p.SETTLING_MARGIN * max(map(len, ageing.shares.values()), default=0), dataset.fills_within)
    first = max(history.last + 1 - oldest, evaluation.first_in_reach(measured))
    if first < measured.recent.first:
        measured.followed_from = first
        measured.span = replace(measured.span, first=min(first, measured.span.first))


def learn_ages(evaluation: Evaluation, measured: MeasuredCheck, load_times: Callable[[], LoadTimes | None]) -> None:
    """Learn from the readings, before they replace what is stored. A period that had failed may have been repaired."""
    ageing, history, newest, failed = measured.ageing, measured.history, evaluation.newest, measured.failed
    if not ageing or not follows_ages(evaluation, measured):
        return
    ageing.looks = [look for look in ageing.looks if look.newest <= newest]
    is_first = not ageing.looks
    if is_first:
        ageing.doubt = _first_doubt(evaluation, measured, load_times)
        if history.last is not None:  # It has a history from before its ages were followed.
            ageing.looks = [Look(history.last, history.last - evaluation.dataset.revisit)]
    last, first_read = ageing.looks[-1] if ageing.looks else (newest, newest)
    _keep_what_is_replaced(measured, last, failed if last == newest else ())

    if last < newest and not _has_got_its_past(measured):
        repairs = [place for place in failed if ageing.has_passed or _was_empty(measured, place)]
        if measured.check.metric.kind == "profile":
            _learn_drifts(evaluation, measured, ageing, last, repairs)
        else:
            _learn_shares(measured, ageing, range(first_read, last + 1), newest, repairs)
        if ageing.doubt and not is_first:
            measured.periods |= set(ageing.doubt.spared) & {period for period, _ in measured.readings}
            # Whatever fills the period may rest on a day off.
            if not evaluation.dataset.is_day_off(newest) or len(ageing.looks) > p.IDLE_LOOKS:
                ageing.doubt = None
    if last < newest or not ageing.looks:
        kept = measured.check.metric.reach(evaluation.dataset) if measured.needs_whole_history else p.KEPT_ESTIMATES
        ageing.looks = [*ageing.looks[-kept:], Look(newest, measured.span.first)]


def remember_ages(evaluation: Evaluation, measured: MeasuredCheck) -> None:
    """Have what a check has learned stored, once it is judged. A doubt that has spared no period is over."""
    if not (ageing := measured.ageing) or not follows_ages(evaluation, measured):
        return
    newest = [outcome for (period, _), outcome in measured.outcomes.items() if period == evaluation.newest]
    # A total that is far short may pass by its noise, and still be the sign of one that fills slowly.
    is_short = measured.check.metric.kind != "row_count" and not ageing.shares and any(map(_is_short, newest))
    if ageing.doubt:
        spared = {period for (period, _), it in measured.outcomes.items() if "too_young" in it.judgement.details}
        spared |= (set(ageing.doubt.spared) - measured.periods) | ({evaluation.newest} if is_short else set())
        youth = ageing.doubt.youth._replace(columns=_shifted(measured, ageing.doubt.youth.columns))
        ageing.doubt = Doubt(youth, sorted(spared)) if spared else None
    ageing.has_passed |= not is_short and all(outcome.judgement.state == "pass" for outcome in newest)
    if (memory := ageing.as_memory()) != measured.memory:
        measured.new_memory = memory


def _is_short(outcome: Outcome) -> bool:
    value, expected = outcome.reading.value, outcome.judgement.expected
    return value is not None and bool(expected) and float(value) / (expected or 1) < p.YOUNG_ARE_SHORT


def _shifted(measured: MeasuredCheck, columns: list[str]) -> list[str]:
    """Return those of the columns in doubt that a profile was spared for. A flaw in any other is no youth."""
    detections = (outcome.evidence for outcome in measured.outcomes.values())
    shifts = (shift for each in detections if isinstance(each, TableDetection) for shift in each.shifts)
    return sorted({subject_of(shift.signal)[0] for shift in shifts}.intersection(columns))


def _was_empty(measured: MeasuredCheck, place: SeriesPeriod) -> bool:
    """Whether a whole load was missing, which is never put down to youth."""
    name, period = place
    return measured.check.metric.kind == "row_count" and not name and not measured.history.values[name].get(period)


def _has_got_its_past(measured: MeasuredCheck) -> bool:
    """Whether a young table has been backfilled since the last look, which says nothing of how it fills."""
    known = min((min(values) for values in measured.history.values.values() if values), default=0)
    return any(period < known for period, _ in measured.readings)


def _first_doubt(
    evaluation: Evaluation, measured: MeasuredCheck, load_times: Callable[[], LoadTimes | None]
) -> Doubt | None:
    """Return what youth may explain in the columns, or the number, that a check has not met before."""
    history, newest = measured.history, measured.readings.get((evaluation.newest, ""))
    # After a gap its history may be of older periods than it now judges, as when `due_after` was cut.
    is_new = history.last is None or history.last < evaluation.newest - 1
    columns = {"hours"} if is_new else set()
    if newest and newest.profile:
        met = (profile["columns"] for profile in history.profiles.values() if not is_new)
        columns |= set(newest.profile["columns"]).difference(*met)
    if not columns:
        return None
    times = load_times()
    is_late = bool(times and times.late_share > LEAST_LATE)
    if times and times.column.is_complete:
        most_rows = min(p.LATE_ROWS_MARGIN * (times.late_share + LEAST_LATE), 1)
        return Doubt(Youth(sorted(columns), most_rows)) if is_late else None
    if evaluation.dataset.file and not is_late:  # A file is often checked just once, with no second look to come.
        return Doubt(Youth([], 0))
    return Doubt(Youth(sorted(columns), 1))


def _keep_what_is_replaced(measured: MeasuredCheck, last_look: int, repaired: Collection[SeriesPeriod]) -> None:
    history, observation_of = measured.history, measured.check.metric.observe
    for (period, name), reading in measured.readings.items():
        place = name, period
        is_stored = period <= last_look and period in history.values.get(name, ()) and place not in repaired
        # Of a large profile, only the ages that are judged are kept.
        is_wanted = is_stored and not reading.gap and (not reading.profile or period >= measured.recent.first)
        if is_wanted and history.observation(place) != observation_of(reading):
            history.keep_earlier(place, last_look - period)


def _is_accepted(measured: MeasuredCheck, place: SeriesPeriod) -> bool:
    judged = measured.history.verdicts.get(place)
    return judged is not None and judged.label in (FeedbackLabel.KEEP, FeedbackLabel.NEW_NORMAL)


def _learn_shares(
    measured: MeasuredCheck, ageing: Ageing, periods: range, newest: int, repairs: Collection[SeriesPeriod]
) -> None:
    """Add an estimate of each age's share, for the slices that have ever changed."""
    history, last = measured.history, periods.stop - 1
    changed = {name for name, period in history.earlier if period in periods}
    growth = defaultdict[str, dict[int, Growth]](dict)
    for (period, name), reading in measured.readings.items():
        if (name in changed or name in ageing.shares) and period in periods and period in history.values[name]:
            after = measured.observed_value(reading)
            if after is not None and (name, period) not in repairs:
                growth[name][last - period] = Growth(history.at_age((name, period), last - period).value, after)

    for name, by_age in growth.items():
        if is_rewrite(by_age):
            continue
        found = shares_by_age(by_age, newest - last)
        # A person has called the period normal, so its growth counts for more than what went before.
        starts_over = _is_accepted(measured, (name, last)) and found.get(0, 1) < 1
        estimates = [] if starts_over else ageing.shares.get(name, [])
        final = [1.0] * (0 if starts_over else len(ageing.looks) - 1)
        estimates += [final] * (max(found, default=-1) + 1 - len(estimates))
        for age, share in found.items():
            estimates[age] = [*estimates[age], share][-p.KEPT_ESTIMATES :]
        while estimates and set(estimates[-1]) <= {1}:
            estimates.pop()
        ageing.shares[name] = estimates
    ageing.shares = {name: estimates for name, estimates in ageing.shares.items() if estimates}


def _learn_drifts(
    evaluation: Evaluation, measured: MeasuredCheck, ageing: Ageing, last: int, repairs: Collection[SeriesPeriod]
) -> None:
    """Note which signals have moved in the periods that were read again."""
    from ebbline_baselines.watch.ageing import ProfileGrowth, drifts_in

    history, changed = measured.history, {}
    for (period, name), reading in sorted(measured.readings.items(), reverse=True):
        if period <= last and reading.profile and (name, period) in history.profiles:
            before = history.at_age((name, period), last - period)
            if isinstance(before, ProfileObservation) and before.profile != reading.profile:
                changed[period] = ProfileGrowth(last - period, before.profile, reading.profile)
    settled = [place for place in sorted(history.profiles) if place[1] < measured.recent.first]
    older = [history.profiles[place] for place in settled[-p.KEPT_DRIFTS :]]
    revisit = evaluation.dataset.revisit
    drifts = drifts_in(list(changed.values()), older, revisit)
    if len(natural := [growth for period, growth in changed.items() if ("", period) not in repairs]) < len(changed):
        # In a period that had failed, only what is known to fill late did so. The rest may have been repaired.
        late = ageing.late_subjects()
        known = {drift: age for drift, age in drifts.items() if (drift.column, drift.flaw) in late}
        drifts = drifts_in(natural, older, revisit) | known
    if drifts or ("", last) not in repairs:  # Otherwise this look may have missed the age at which most happens.
        ageing.drifts = [*ageing.drifts, sorted(drifts.items())][-p.KEPT_DRIFTS :]

    # Old periods are soon no longer read, and a verdict is given once, so what those show is kept for good.
    accepted = [growth for period, growth in changed.items() if _is_accepted(measured, ("", period))]
    lasting = [*(drift for drift, age in drifts.items() if age >= revisit), *drifts_in(accepted, older, 0)]
    ageing.known_late = sorted({*ageing.known_late, *((drift.column, drift.flaw) for drift in lasting)})
