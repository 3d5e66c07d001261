"""Follows a fault that only a repair or a verdict may end, so that the baseline does not come to accept it."""

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.bands import Band, SeriesDetections
from ebbline_baselines.components import Component
from ebbline_baselines.grid import ScaledRow
from ebbline_baselines.scale import Scale
from ebbline_baselines.terms import Reason

_OUT_OF_BAND = np.isin(
    list(Reason), [Reason.BELOW_BAND, Reason.ABOVE_BAND, Reason.UNEXPECTED_ZERO, Reason.ZERO_BASELINE]
)


def is_large(value: Floats, usual: Floats) -> Flags:
    """Return where a value has about halved or doubled, or worse."""
    sign = np.where(usual < 0, -1, 1)
    return ~((sign * value * p.LARGE > sign * usual) & (sign * value < sign * usual * p.LARGE))


def needs_verdict(sample: ScaledRow, detections: SeriesDetections, scale: Scale, former_level: Floats) -> Flags:
    """Return the failures so large that only a person may accept them.

    `former_level` is the level before any change that was adopted lately, since such steps count together.
    """
    is_failing: Flags = _OUT_OF_BAND[detections.reason] & sample.period.is_watched
    if is_failing.any():
        is_failing &= is_large(sample.value, detections.expected) | is_large(sample.value, scale.value(former_level))
    return is_failing


class LastingFaults(Component):
    """Each series' current fault: a large change, or one of any size that a person has kept out of the baseline."""

    def __init__(self, settings: p.GrainSettings, count: int) -> None:
        self._settings = settings
        self.error = np.zeros(count)  # its size on the log scale; 0 where there is none
        self.failures = np.zeros(count)
        self.age = np.zeros(count)  # periods since it began
        self.idle = np.zeros(count)  # periods in a row that were too small to show it
        self.is_confirmed = np.zeros(count, bool)  # by a verdict

    @property
    def side(self) -> Floats:
        """The direction, -1 or 1, of a fault that has lasted, and otherwise 0."""
        return np.sign(self.error) * (self.failures >= self._settings.lasted_after)

    def would_show(self, activity: Floats, deviation: Floats) -> Flags:
        """Return where a period is large enough to tell the fault from the usual level."""
        return np.asarray((activity > p.BUSY) & (np.abs(self.error) > p.FAULT_DISTINCT * deviation))

    def narrow(self, band: Band, scale: Scale, would_show: Flags) -> Band:
        """End the band halfway to the fault, as a value nearer to it than to the usual level is more of it."""
        if not self.error.any():
            return band
        side = self.side * would_show
        halfway = scale.value(band.centre + self.error / 2)
        lower = np.where(side < 0, np.maximum(band.lower, np.minimum(halfway, band.low_level)), band.lower)
        upper = np.where(side > 0, np.minimum(band.upper, np.maximum(halfway, band.high_level)), band.upper)
        return band._replace(lower=lower, upper=upper)

    def follow(
        self, sample: ScaledRow, error: Floats, detections: SeriesDetections, is_large_change: Flags, would_show: Flags
    ) -> Flags:
        """Begin, extend or end each fault, and return the values that must not be learned on its account.

        This fills in `detections.lasted`, and marks a pass that cannot show a recovery as inconclusive.
        """
        is_out = _OUT_OF_BAND[detections.reason]
        is_failing = is_out & (sample.value != 0)  # An empty period is followed as an outage.
        confirms: Flags = is_failing & sample.label.skip
        if not (self.error.any() or is_large_change.any() or confirms.any()):
            return confirms
        had_lasted = self.side != 0
        self.idle = (self.idle + sample.is_measured) * ~is_failing
        idle_for_long = self.idle > max(self._settings.cycle / 2, 1)
        has_recovered = sample.is_measured & ~is_failing & ((would_show & ~is_out) | idle_for_long)
        is_accepted = sample.label.keep | sample.label.new_normal
        has_changed_side = is_failing & (error * self.error < 0)
        self.end(has_recovered | is_accepted | has_changed_side)

        goes_on = confirms | (is_failing & ~is_accepted & (is_large_change | self.is_confirmed))
        size = np.where(self.error == 0, error, self.error + p.FAULT_SMOOTHING * (error - self.error))
        self.error = np.where(goes_on, size, self.error)
        self.failures += goes_on
        self.age += self.error != 0
        self.is_confirmed |= confirms

        is_inconclusive = had_lasted & (self.error != 0) & (detections.reason <= Reason.BELOW_EFFECT)
        detections.reason[is_inconclusive] = Reason.INCONCLUSIVE
        detections.lasted[:] = self.age * (self.side != 0)
        return np.asarray((goes_on & self.is_confirmed) | is_inconclusive)

    def end(self, where: Flags) -> None:
        for array in (self.error, self.failures, self.age, self.is_confirmed):
            array[where] = 0
