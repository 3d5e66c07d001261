"""Says which signals a verdict on a period speaks of, when the period may have changed since it was given."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.terms import FeedbackLabel
from ebbline_baselines.watch.contributors import MOST_SHIFTS
from ebbline_baselines.watch.signals import FLAWS, Signals
from ebbline_baselines.watch.terms import Shift, Signal

STILL_THE_SAME = 0.25  # of a shift
SAME_LEVEL = 0.1  # in log10


class TableFeedback(NamedTuple):
    lesson: FeedbackLabel
    shifts: Sequence[Shift]  # that the person saw
    has_changed: bool  # the period's counts are not those on which it was given


def signals_covered(verdict: TableFeedback | None, signals: Signals, value: Floats, fired: Flags) -> Flags:
    """Late rows or a new column leave a verdict standing. It never covers a fault that came after it."""
    if not verdict or not verdict.has_changed:
        return np.full(len(value), verdict is not None)
    now = dict(zip(signals.names, value.tolist(), strict=True))
    seen = [shift for shift in verdict.shifts if shift.signal in now and (shift.leads or shift.signal.what == "level")]
    if not verdict.shifts or not all(_is_as_it_was(shift, now[shift.signal]) for shift in seen):
        return np.zeros(len(value), bool)
    if len(verdict.shifts) >= MOST_SHIFTS:  # the list was cut, so nothing can be told to be new
        return np.ones(len(value), bool)
    subjects = {_subject(shift.signal) for shift in verdict.shifts}
    later = {_subject(signals.names[place]) for place in np.flatnonzero(fired).tolist()} - subjects
    return np.array([_subject(signal) not in later for signal in signals.names])


def _is_as_it_was(shift: Shift, value: float) -> bool:
    is_level = shift.signal.what == "level"
    if is_level and shift.signal.segment and not shift.leads:  # a small segment's level moves with one row
        return True
    return abs(value - shift.value) <= (SAME_LEVEL if is_level else STILL_THE_SAME * abs(shift.value - shift.expected))


def _subject(signal: Signal) -> tuple[str, str]:
    """A column's flaws are apart from each other, and from its sizes and values."""
    return signal.column or signal.what, signal.what if signal.what in FLAWS else ""
