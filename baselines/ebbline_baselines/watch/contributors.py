"""One fault moves many signals. This picks the one that says most of each column, the likeliest cause first."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ebbline_baselines.watch.signals import FLAWS
from ebbline_baselines.watch.terms import Shift, Signal

MOST_LEADS, MOST_SHIFTS = 5, 40
QUIET_HOUR = 0.004  # of a day's rows


def choose_leads(shifts: list[Shift], volume: float) -> list[Shift]:
    """`shifts` include some that are only suspect. `volume` is the period's rows over the usual number."""
    by_place: dict[object, list[Shift]] = defaultdict(list)
    for shift in sorted(shifts, key=lambda shift: -shift.strength):
        by_place[shift.signal.column or shift.signal.what].append(shift)
    places = [own for own in by_place.values() if own[0].strength > 1] or list(by_place.values())
    leads = [_lead(own, volume) for own in places]
    leads = sorted(leads, key=lambda lead: -lead.strength * _directness(lead))[:MOST_LEADS]
    named = {lead.signal for lead in leads}
    others = [shift for own in by_place.values() for shift in own if shift.signal not in named]
    return [*leads, *sorted(others, key=lambda shift: -shift.strength)][:MOST_SHIFTS]


def _directness(shift: Shift) -> float:
    """A flaw, or something that has come or gone whole, is more often a cause than an effect."""
    what = shift.signal.what
    if what in ("repeated", "copy"):
        return 3
    if what in ("value", "hours"):
        return 2 if shift.is_new or not shift.value else 1
    return 2 if _is_plain_flaw(shift) else 0.6 if what in FLAWS else 1.5 if shift.is_new else 1


def _lead(shifts: list[Shift], volume: float) -> Shift:
    """`shifts` are of one column, the strongest first."""
    strongest = shifts[0]
    flaws = [s for s in shifts if _is_plain_flaw(s) and s.strength > min(strongest.strength, 2) / 2]
    arrivals = [s for s in shifts if s.signal.what == "value" and s.is_new]
    best = next(iter(flaws or arrivals), None) or max(shifts, key=lambda s: s.strength * _directness(s))
    if best.signal.what in ("value", "hours") and not best.is_new:
        # When one part grows the others' shares fall. The cause is the part whose number of rows moved.
        alike = [s for s in shifts if s.signal.what == best.signal.what and s.strength > best.strength / 2]
        moved = [s for s in alike if _moved(s, volume) >= max(_moved(each, volume) for each in alike) / 2]
        best = max(moved, key=lambda s: s.strength * _directness(s))
    # Where the whole column shows it too, a search of the rows can place it more exactly.
    if best.signal.segment and (whole := [s for s in shifts if s.signal == best.signal._replace(segment=None)]):
        best = whole[0]._replace(clearest_in=best.signal.segment)
    levels = [s for s in shifts if s.signal.what == "level" and s.scale == "number"]
    if levels and best.signal.what in ("size", "level", "value"):
        step = max((s.value - s.expected for s in levels), key=abs)
        best = best._replace(factor=float(f"{10**step:.3g}"))
    return best._replace(leads=True, strength=strongest.strength, effect=max(best.effect, strongest.effect))


def _is_plain_flaw(shift: Shift) -> bool:
    """Repeats follow from many faults, and a zero that is usual is only one of a column's values."""
    what = shift.signal.what
    return what in FLAWS and what != "repeats" and not (what == "default" and shift.expected > 0.5)


def _moved(shift: Shift, volume: float) -> float:
    return abs(math.log((shift.value * volume + 1e-3) / (shift.expected + 1e-3)))


def widen_gap(shift: Shift, by_hour: Mapping[int, tuple[float, float]]) -> Shift:
    """Windows come in a few lengths, and a gap in any. `by_hour` has each hour's share, and its usual one."""
    if not shift.leads or not shift.signal.hours or shift.value:
        return shift
    first, last = shift.signal.hours
    while first > 0 and not by_hour[first - 1][0]:
        first -= 1
    while last < 23 and not by_hour[last + 1][0]:
        last += 1
    busy = [hour for hour in range(first, last + 1) if by_hour[hour][1] > QUIET_HOUR] or shift.signal.hours
    usual = float(f"{sum(by_hour[hour][1] for hour in range(busy[0], busy[-1] + 1)):.4g}")
    return shift._replace(signal=shift.signal._replace(hours=(busy[0], busy[-1])), expected=usual)


def pair_arrival(shift: Shift, gone: Sequence[tuple[Signal, float]]) -> Shift:
    """A new value may be an old one renamed. `gone` are the values that have no rows, with their usual shares."""
    if not (shift.leads and shift.is_new and shift.signal.what == "value"):
        return shift
    own = [(abs(math.log(usual / shift.value)), s.of) for s, usual in gone if s.column == shift.signal.column]
    distance, value = min(own, key=lambda pair: pair[0], default=(1, None))
    return shift._replace(replaces=value) if distance < math.log(2.5) else shift
