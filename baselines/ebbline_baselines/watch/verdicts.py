"""Says which signals a verdict on a period speaks of, when the period may have changed since it was given."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.terms import FeedbackLabel
from ebbline_baselines.watch.signals import Signals
from ebbline_baselines.watch.terms import Shift, subject_of


class TableFeedback(NamedTuple):
    """A person's verdict on a period."""

    label: FeedbackLabel
    shifts: Sequence[Shift]  # that the person saw
    has_changed: bool  # the period's counts are not those on which it was given


class SignalVerdict(NamedTuple):
    """A verdict, and the signals that it still covers."""

    label: FeedbackLabel
    covers: Flags

    @property
    def is_skipped(self) -> Flags:
        return self.covers & (self.label is FeedbackLabel.SKIP)

    @property
    def is_kept(self) -> Flags:
        return self.covers & (self.label is FeedbackLabel.KEEP)

    @property
    def is_new_normal(self) -> Flags:
        return self.covers & (self.label is FeedbackLabel.NEW_NORMAL)

    @property
    def is_accepted(self) -> Flags:
        return self.is_kept | self.is_new_normal


def verdict_on_signals(feedback: TableFeedback | None, signals: Signals, value: Floats, fired: Flags) -> SignalVerdict:
    if feedback and (covers := _covered(feedback, signals, value, fired)).any():
        return SignalVerdict(feedback.label, covers)
    return SignalVerdict(FeedbackLabel.NONE, np.zeros(len(value), bool))


def _covered(feedback: TableFeedback, signals: Signals, value: Floats, fired: Flags) -> Flags:
    """Return the signals that a verdict covers. Late rows or a new column leave it standing, but no later fault."""
    if not feedback.has_changed:
        return np.ones(len(value), bool)
    now = dict(zip(signals.names, value.tolist(), strict=True))
    seen = [shift for shift in feedback.shifts if shift.signal in now and (shift.leads or shift.signal.what == "level")]
    if not feedback.shifts or not all(_is_as_it_was(shift, now[shift.signal]) for shift in seen):
        return np.zeros(len(value), bool)
    if len(feedback.shifts) >= p.MOST_SHIFTS:  # The list was cut, so nothing can be told to be new.
        return np.ones(len(value), bool)
    subjects = {subject_of(shift.signal) for shift in feedback.shifts}
    later = {subject_of(signals.names[place]) for place in np.flatnonzero(fired).tolist()} - subjects
    return np.array([subject_of(signal) not in later for signal in signals.names])


def _is_as_it_was(shift: Shift, value: float) -> bool:
    is_level = shift.signal.what == "level"
    if is_level and shift.signal.segment and not shift.leads:  # A small segment's level moves with one row.
        return True
    return abs(value - shift.value) <= (p.SAME_LEVEL if is_level else p.SAME_SHARE * abs(shift.value - shift.expected))
