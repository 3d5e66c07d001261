"""One fault moves many signals. This picks the top contributor in each column, and puts the likeliest cause first."""

import math
from collections import defaultdict

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.watch.deviations import Deviations
from ebbline_baselines.watch.signal_model import SignalModel
from ebbline_baselines.watch.signals import SignalCounts, Signals
from ebbline_baselines.watch.terms import FLAWS, Shift


def explain(model: SignalModel, deviations: Deviations, counts: SignalCounts, volume: float) -> list[Shift]:
    """Return the signals that fired or nearly did, the top contributors first.

    `volume` is the period's rows over the usual number.
    """
    signals, strength, was_seen = model.signals, deviations.strength, model.was_seen
    if not (is_suspect := strength > p.SUSPECT).any():
        return []
    wholes = signals.whole[is_suspect]
    is_suspect[wholes] |= strength[wholes] > p.SUSPECT * p.RIVAL
    by_column: dict[str, list[Shift]] = defaultdict(list)
    shifts = [_shift(signals, deviations, place, not was_seen[place]) for place in np.flatnonzero(is_suspect).tolist()]
    for shift in sorted(shifts, key=lambda shift: -shift.strength):
        by_column[shift.signal.column or shift.signal.what].append(shift)

    columns = [column for column in by_column.values() if column[0].strength > 1] or by_column.values()
    top = sorted((_top_contributor(column, volume) for column in columns), key=_rank, reverse=True)
    top = top[: p.MOST_CONTRIBUTORS]
    named = {shift.signal for shift in top}
    others = [shift for column in by_column.values() for shift in column if shift.signal not in named]
    others.sort(key=lambda shift: -shift.strength)
    top = [_with_replaced(_with_whole_gap(shift, signals, deviations), signals, deviations, counts) for shift in top]
    return [*top, *others][: p.MOST_SHIFTS]


def _rounded(number: float) -> float:
    return float(f"{number:.4g}")


def _shift(signals: Signals, deviations: Deviations, place: int, is_new: bool) -> Shift:
    signal = signals.names[place]
    return Shift(
        signal,
        value=_rounded(deviations.value[place]),
        expected=_rounded(deviations.expected[place]),
        effect=_rounded(deviations.effect[place]),
        strength=_rounded(deviations.strength[place]),
        is_new=is_new,
        scale=signals.scales.get(signal.column or "", "other"),
        clock_offset=deviations.clock_offset if signal.hours else None,
    )


def _rank(shift: Shift) -> float:
    """Return how likely a cause it is. A flaw, or what has come or gone whole, is seldom a mere effect."""
    what = shift.signal.what
    has_come_or_gone = what in ("value", "hours") and (shift.is_new or not shift.value)
    if what in ("repeated", "copy") or shift.clock_offset:
        return shift.strength * p.REPEAT_RANK
    if has_come_or_gone or _is_plain_flaw(shift):
        return shift.strength * p.DIRECT_RANK
    if what in FLAWS:
        return shift.strength * p.INDIRECT_RANK
    return shift.strength * (p.NEW_RANK if shift.is_new else 1)


def _is_plain_flaw(shift: Shift) -> bool:
    """Return whether it is a flaw in itself. Repeats follow from many faults, and a usual zero is only a value."""
    what = shift.signal.what
    return what in FLAWS and what != "repeats" and not (what == "default" and shift.expected > p.USUAL_DEFAULT)


def _top_contributor(shifts: list[Shift], volume: float) -> Shift:
    """Return the one to name of a column's shifts, which come with the strongest first."""
    strongest = shifts[0]
    flaws = [s for s in shifts if _is_plain_flaw(s) and s.strength > min(strongest.strength * p.RIVAL, 1)]
    arrivals = [s for s in shifts if s.signal.what == "value" and s.is_new]
    best = (flaws or arrivals or [max(shifts, key=_rank)])[0]
    if best.signal.what in ("value", "hours") and not best.is_new:
        # When one part grows the others' shares fall. The cause is the part whose number of rows moved.
        rivals = [s for s in shifts if s.signal.what == best.signal.what and s.strength > best.strength * p.RIVAL]
        furthest = max(_change_in_rows(rival, volume) for rival in rivals)
        best = max((rival for rival in rivals if _change_in_rows(rival, volume) >= furthest * p.RIVAL), key=_rank)
    # Where the whole column shows it too, a search of the rows can place it more exactly.
    if best.signal.segment and (whole := [s for s in shifts if s.signal == best.signal._replace(segment=None)]):
        best = whole[0]._replace(clearest_in=best.signal.segment)
    levels = [s for s in shifts if s.signal.what == "level" and s.scale == "number"]
    if levels and best.signal.what in ("size", "level", "value"):
        step = max((level.value - level.expected for level in levels), key=abs)
        best = best._replace(factor=float(f"{10**step:.3g}"))
    return best._replace(leads=True, strength=strongest.strength, effect=max(best.effect, strongest.effect))


def _change_in_rows(shift: Shift, volume: float) -> float:
    return abs(math.log((shift.value * volume + p.LEAST_SHARE) / (shift.expected + p.LEAST_SHARE)))


def _with_whole_gap(shift: Shift, signals: Signals, deviations: Deviations) -> Shift:
    """Stretch a run of empty hours to the whole gap, since the runs that are followed have only a few lengths."""
    if not shift.signal.hours or shift.value:
        return shift
    empty = {hour for hour, place in signals.single_hours.items() if not deviations.value[place]}
    usual = {hour: deviations.expected[place] for hour, place in signals.single_hours.items()}
    first, last = shift.signal.hours
    while first - 1 in empty:
        first -= 1
    while last + 1 in empty:
        last += 1
    busy = [hour for hour in range(first, last + 1) if usual[hour] > p.QUIET_HOUR] or shift.signal.hours
    expected = _rounded(sum(usual[hour] for hour in range(busy[0], busy[-1] + 1)))
    return shift._replace(signal=shift.signal._replace(hours=(busy[0], busy[-1])), expected=expected)


def _with_replaced(shift: Shift, signals: Signals, deviations: Deviations, counts: SignalCounts) -> Shift:
    """Pair a new value with one of like share that has gone, as it may be that one renamed."""
    if not (shift.is_new and shift.signal.what == "value"):
        return shift
    has_gone = signals.is_value & (deviations.value == 0) & (deviations.expected > 0) & (counts.base > 0)
    gone = [place for place in np.flatnonzero(has_gone).tolist() if signals.names[place].column == shift.signal.column]
    distances = {place: abs(math.log(deviations.expected[place] / shift.value)) for place in gone}
    alike = [place for place in gone if distances[place] < math.log(p.RENAMED_WITHIN)]
    return shift._replace(replaces=signals.names[min(alike, key=distances.__getitem__)].of) if alike else shift
