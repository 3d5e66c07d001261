"""One metric's observations and verdicts, in memory. `observations` loads and saves them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ebbline.common.observations import DistributionObservation, Observation, ProfileObservation, ScalarObservation
from ebbline.common.readings import Details
from ebbline.store.records import StoredFit
from ebbline_baselines.terms import FeedbackLabel
from ebbline_baselines.watch.terms import Shift, TableProfile
from ebbline_router.incidents import NEW
from ebbline_router.news import STILL_THE_SAME

SeriesPeriod = tuple[str, int]  # a slice and a period


class JudgedValue(NamedTuple):
    """What a verdict says of one period of a series."""

    value: float | None  # as it was when it got the verdict
    label: FeedbackLabel
    result_ids: list[int]


@dataclass
class History:
    """One metric's observations and verdicts, as far as they are loaded."""

    metric_id: int = NEW
    first: int | None = None  # the first period with rows
    last: int | None = None  # the last period measured
    watched_from: int | None = None  # the newest period at its first judgement
    revision: int | None = None  # rises whenever its stored values change
    model: Details | None = None  # what its metric has trained
    series_ids: dict[str, int] = field(default_factory=dict)  # by slice

    # By slice and period. These are plain numbers, since there may be millions.
    values: dict[str, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    rows: dict[str, dict[int, int]] = field(default_factory=lambda: defaultdict(dict))  # behind those values
    distributions: dict[SeriesPeriod, DistributionObservation] = field(default_factory=dict)
    profiles: dict[SeriesPeriod, TableProfile] = field(default_factory=dict)
    loaded_from: int | None = None  # earlier values are in the store alone
    # What a period looked like before it changed, by the last age at which it did so.
    earlier: dict[SeriesPeriod, dict[int, Observation]] = field(default_factory=dict)

    held: set[SeriesPeriod] = field(default_factory=set)  # kept out of training
    verdicts: dict[SeriesPeriod, JudgedValue] = field(default_factory=dict)
    judged_shifts: dict[SeriesPeriod, Sequence[Shift]] = field(default_factory=dict)  # what a profile's verdict covers
    grown_by: dict[SeriesPeriod, float] = field(default_factory=dict)  # as values do, since the age of its verdict

    # To be saved.
    changed: set[SeriesPeriod] = field(default_factory=set)
    outgrown: list[tuple[SeriesPeriod, int]] = field(default_factory=list)  # new in `earlier`, with their ages
    fits: dict[str, list[StoredFit]] = field(default_factory=lambda: defaultdict(list))  # by slice

    def observation(self, place: SeriesPeriod) -> Observation:
        """Return a loaded observation. The store does not tell a fingerprint from a scalar."""
        value = self.values[place[0]][place[1]]
        if place in self.profiles:
            return ProfileObservation(value, self.profiles[place])
        return self.distributions.get(place) or ScalarObservation(value)

    def put(self, place: SeriesPeriod, observation: Observation, rows: int | None = None) -> None:
        """Add or replace an observation. A repair replaces the bad one, and with it the hold."""
        name, period = place
        if period not in self.values[name] or self.observation(place) != observation:
            self.restore(place, observation)
            self.held.discard(place)
            self.changed.add(place)
        if rows is not None and self.rows[name].get(period) != rows:
            self.rows[name][period] = rows
            self.changed.add(place)

    def restore(self, place: SeriesPeriod, observation: Observation) -> None:
        """Set an observation that the store has already."""
        self.values[place[0]][place[1]] = observation.value
        if isinstance(observation, DistributionObservation):
            self.distributions[place] = observation
        elif isinstance(observation, ProfileObservation):
            self.profiles[place] = observation.profile

    def keep_earlier(self, place: SeriesPeriod, age: int) -> None:
        """Keep an observation that is about to be replaced, unless an earlier one of this age is kept."""
        if age not in self.earlier.setdefault(place, {}):
            self.earlier[place][age] = self.observation(place)
            self.outgrown.append((place, age))

    def at_age(self, place: SeriesPeriod, age: int) -> Observation:
        """Return what a period looked like when it was first read at this age."""
        kept = self.earlier.get(place, {})
        until = min((until for until in kept if until >= age), default=None)
        return self.observation(place) if until is None else kept[until]

    def hold(self, places: set[SeriesPeriod]) -> None:
        """Keep these values out of training until they are repaired or accepted."""
        fresh = places - self.held
        for name, period in fresh:
            if any(period < fit.until for fit in self.fits.get(name, ())):
                self.fits[name].clear()
        self.changed |= fresh
        self.held |= fresh

    def release(self, place: SeriesPeriod) -> None:
        self.held.discard(place)
        self.changed.add(place)

    def forget_before(self, first: int) -> None:
        """Free the memory of values that are saved. A slice keeps its last that is not zero, to show that it exists."""
        for name, values in self.values.items():
            sign_of_life = max((period for period, value in values.items() if value), default=None)
            self.values[name] = {p: value for p, value in values.items() if p >= first or p == sign_of_life}
        for name, rows in self.rows.items():
            self.rows[name] = {period: count for period, count in rows.items() if period >= first}
        self.loaded_from = first

    def feedback_labels(self) -> dict[SeriesPeriod, FeedbackLabel]:
        """Return what a baseline is told of each value that is held, or has a verdict that stands."""
        labels = {place: judged.label for place, judged in self.verdicts.items() if self.verdict_stands(place)}
        return dict.fromkeys(self.held, FeedbackLabel.SKIP) | labels

    def verdict_stands(self, place: SeriesPeriod) -> bool:
        """Whether the value is still the one judged. Late rows leave it so, and a repair or another fault does not."""
        judged, value = self.verdicts[place].value, self.values[place[0]].get(place[1])
        if judged is None or value is None:
            return judged == value
        grown = judged * self.grown_by.get(place, 1)
        return any(math.isclose(value, mark, rel_tol=STILL_THE_SAME) for mark in (judged, grown))

    def new_normals(self) -> list[SeriesPeriod]:
        """Return the places that got the verdict `new-normal`, in order."""
        return sorted(place for place, judged in self.verdicts.items() if judged.label is FeedbackLabel.NEW_NORMAL)

    def retired(self) -> dict[str, int]:
        """Return the slices whose absence was called the new normal, each with the period in which it was."""
        return {name: period for name, period in self.new_normals() if not self.verdicts[name, period].value}
