"""Every number that tunes a detector, with its meaning and unit. Imports no numpy.

"sd" is a standard deviation. A "slot" is a period's place in the week. "Activity" is an expected value in units of the
series' log offset, which for a count is simply its rows. A "prior" is the weight of a starting guess, in periods.
docs/reference/baselines.md says what the main rules earn. After a change to the series detector's numbers, raise
`STATE_VERSION`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final, NamedTuple

from ebbline_baselines.periods import WORKING_DAYS, Grain

# ---- All detectors

DEFAULT_EFFECT: Final = 0.15  # the smallest relative change that is worth an alarm
LARGE: Final = 1.9  # the factor of a change that only a person may accept. Under 2, so that a noisy doubling counts
LEAST_PERIODS: Final = 5  # before anything is judged
FAULT_SMOOTHING: Final = 0.3  # the share of the way to each new error that a lasting fault's size moves
WIDELY_KEPT: Final = 0.2  # the share of a country's regions at which a regional holiday shows in national data

# ---- Series: the scale, log(value + offset), and the choice of view

TYPICAL_OVER_OFFSET: Final = 20  # for values that are not counts. A count's offset is 1
OFFSET_OVER_FLOOR: Final = 10  # value + offset is kept above a floor, so that a stray negative has a logarithm
LINEAR_OFFSET: Final = 1e4  # times the typical value. So far from zero, a logarithm is a straight line
LEAST_RARE_SHARE: Final = 0.05  # the size that a rare share is taken to have, however long it has been zero
PARTIAL_START: Final = 0.7  # of the least of the rest of the warm-up. A first period below it is left out
NEGATIVE_SHARE: Final = 0.05  # of the values. With so many negative ones, a series is modelled linearly
LEAST_NEGATIVES: Final = 2  # values, for the same
LEAST_RISES: Final = 7  # before a series is taken for a running total
RISES_PER_FALL: Final = 10  # at least, in a total
LEAST_RISING_SHARE: Final = 0.5  # of a total's periods
ACTIVE: Final = 0.5  # activity from which a period says something of the noise and the level
BUSY: Final = 2  # activity from which a period can show that a fault has ended
CLEAR_OF_ZERO: Final = 4  # activity from which a zero is remarkable

# ---- Series: the forecast (robust Holt-Winters smoothing, with inverse-error weights)

WEIGHT_SQUARINGS: Final = 3  # a smoother's weight is 1 / loss, squared so many times
LEAST_LOSS: Final = 1e-3  # variances, added to each squared error, so that exact smoothers share the weight
MOST_LOSS: Final = 9  # variances, for one squared error
SECOND_CLIP: Final = 4  # sd, in place of the grain's `clip`, for the second value in a slot
TRUST_GAIN: Final = 3  # a level moves at this times proportional noise's share of all noise, up to its full rate
LEAST_TRUST: Final = 0.2  # of its rate, however much counting noise there is
LEAST_SIGNAL: Final = 0.003  # a relative variance that is added to the proportional noise for that
IDLE_TRUST: Final = 0.05  # a factor on the rate where nothing is expected. It grows with the activity
YOUNG_WEEKS: Final = 3  # for periods of minutes: until then, the weekly shape is allowed whatever its weight

# ---- Series: the noise (quasi-Poisson plus proportional) and the band

BAND_BELOW: Final = 4.1  # sd
BAND_ABOVE: Final = 4.6  # sd. Healthy data bursts more often than it dips
PRIOR_NOISE: Final = 0.1  # the relative sd that a new series is taken to have
PRIOR_NOISE_WEIGHT: Final = 2  # its prior
IDLE_NOISE: Final = 0.02  # the sd at zero of a series that is no count, as a share of its typical value
LEAST_NOISE: Final = 1e-6  # the relative sd of a constant
NOISE_CLIP: Final = 2.85  # sd at which errors are winsorized before they teach the noise
DISPERSION_PRIOR: Final = 3  # for Poisson's variance, against overdispersion
REGULARITY_MARGIN: Final = 4  # times the variance seen, that a count steadier than Poisson's is still allowed
MOST_REGULAR: Final = 0.1  # of Poisson's variance, at the least
REGULAR_FROM: Final = 0.5  # the share of proportional noise that must show for that: about three rows
SLOT_MEMORY: Final = 60  # visits behind the variance of one slot
SIDE_PRIOR: Final = 20  # for a variance that is alike on both sides, and for light tails
LUCK: Final = 1.25  # the factor by which a slot's or a side's variance may look smaller than it is
COUNT_POWER: Final = 2 / 3  # the Box-Cox power that makes counts symmetric (Anscombe)
PROPORTIONAL_POWER: Final = 0.1  # the same for proportional noise, which is nearly log-normal
TAIL_FROM: Final = 2.5  # sd. A tail is measured as the mean excess of errors over this
TAIL_TO: Final = 5.0  # sd, at which an error is clipped for that
NORMAL_TAIL: Final = 0.01  # the mean excess, in sd, that widens nothing
TAIL_WEIGHT: Final = 3.0  # the share by which the band widens for each sd of mean excess beyond that
TAIL_MEMORY: Final = 3  # times the grain's `memory`
YOUNG_PERIODS: Final = 2  # n periods after the warm-up, the band is wider by this / n, and at most doubled
NOTICEABLE: Final = 3.0  # sd between two levels that are not alike
EXCUSED_BEYOND: Final = 4  # sd. A value that passes further from the forecast than this is not learned
LEAST_FAILING_SCORE: Final = 1.001  # so that a score is above 1 exactly outside the band
MOST_RARITY: Final = 30  # times the largest recent error, beyond which a score stops growing

# ---- Series: rates and means

ROWS_MEMORY: Final = 14  # periods behind the usual number of rows
SCARCE_FOR_LEARNING: Final = 10  # times fewer rows than usual, from which a value is not learned
WHOLE_EVENTS: Final = 0.01  # how near to a whole number value * rows must be, for the value to be a rate

# ---- Series: zeros and totals

NEVER_ZERO_FROM: Final = 8  # rows. Poisson's chance of none at all is then 1 in 3,000
PERIODS_PER_CHANCE_ZERO: Final = 100  # a series that is empty by chance more often than once in so many may be again
LEVEL_OVER_NEARLY_ZERO: Final = 1000  # where zero must fail and the value is no count, so must a level this much lower
CLOSED_AFTER: Final = 2  # empty weeks, after which a slot is expected to be empty
ERRATIC_BELOW: Final = 0.1  # of the expected increase. A total whose band reaches below this may also fall
SHORTFALL_DECAY: Final = 0.02  # the share of what a total may still make up that lapses in each usual period

# ---- Series: unusual days

HOLIDAY_WIDTH: Final = 2.0  # times the band's width, on a day off
HOLIDAY_WEEK: Final = 5 / 7  # of its level, that a week with a holiday keeps at least
LOAD_EXCUSED: Final = 0.25  # the share of a due load, on the log scale, that a holiday may take away
THIN_EVIDENCE: Final = 2.0  # times the band's width: one earlier such day settles only what lies beyond
QUIET_DAY_FACTOR: Final = 4  # that a bridge day, a regional holiday or the year's end might explain
OTHER_UNIT: Final = 20  # a factor that no unusual day explains
YEARLY_WINDOW: Final = 6  # weeks, or longer periods, on either side of last year's, that say what was usual then

# ---- Series: lasting faults, level shifts and slow leaks

FAULT_DISTINCT: Final = 2.0  # sd between a fault's level and the usual one, for a period to tell them apart
LASTED_SHARE: Final = 3  # a fault has lasted after `relevel_after` / this failures, and at least two
RETURN_WITHIN: Final = 8  # times `relevel_after`, for which the level before a change still passes
SLOT_MISSES: Final = 3  # weeks in a row in which one slot must miss alike, before it moves
LEAK_THRESHOLD: Final = 6.0  # sd of a healthy change over the same horizon
LEAK_HOLDING: Final = 0.6  # the share of that threshold that keeps a report going (hysteresis)
LEAK_REPORTED_FOR: Final = 3  # periods
MOST_LEAK_EFFECT: Final = 0.99  # the largest loss that `min_effect` can ask of a leak
DRIFT_WANDER: Final = 0.01  # the variance that a healthy level gains in a day (a random walk), in periods' variances
DRIFT_YEARS: Final = 2  # of healthy changes that are remembered

# ---- Series: cadences

CADENCE_REACH: Final = 400  # days, or longer periods, that are searched
SURPRISE_FACTOR: Final = 2.5  # an error that counts towards a search, even where the band has grown to hold it
SURPRISE_MEMORY: Final = 20  # days over which such errors are counted
SURPRISES: Final = 3  # that start a search
LIKE_DAYS: Final = 4  # weeks on either side of a day, that say what is usual for it
USUAL_RANK: Final = 3  # the usual level is 1 / this of the way up those, below peaks that come every other week
SPREAD_QUANTILE: Final = 0.4  # of the absolute errors. It is below the median, as half the days may be peaks
SPREAD_QUANTILE_IN_SD: Final = 0.45  # the size that this quantile is taken to have
STANDS_OUT: Final = 4.0  # sd, for a peak or a dip
LEAST_PEAK: Final = 1.2  # the same, as a factor
LIKE_PEAK: Final = 0.25  # of the newest peak's size, for an earlier one to count as like it
RECENT_PEAK_WEEKS: Final = 2  # within which the last peak is tried again
PEAKS_COMPARED: Final = 12  # when schedules are shortlisted
HITS_KEPT: Final = 5  # dates that give a cadence's size
FIRM_HITS: Final = 3  # dates, before a cadence's absence may fail
FIRM_CHANCE: Final = 0.005  # that a coincidence is taken for such a cadence
POSSIBLE_CHANCE: Final = 0.2  # the same, for one that is only allowed
MISS_ODDS: Final = 10  # that each missed date counts against a schedule
ENDED_MISSES: Final = 0.5  # missed dates that it counts for when a schedule does not reach further back
MOST_MISSES: Final = 2  # in a row, and between rival schedules
RATE_PRIOR: Final = 2  # days, for the rate at which any day stands out (Laplace's rule)
SCHEDULE_ODDS: Final = 10  # against a schedule, before any evidence. A month's first and last days have even odds
LONG_INTERVAL_ODDS: Final = 30  # the same, for an interval longer than the next
LONG_INTERVAL: Final = 14  # days
RESTART_WEEKS: Final = 5  # that give each weekday's level, where a new cadence had misled the forecast
RESTART_PERIODS: Final = 5  # the prior of the noise that is left then
LEAST_RESTART_NOISE: Final = 0.03  # its least relative sd

# ---- Tables: what is learned of each signal

LEARNS_FOR: Final = 13  # periods with rows, before a table is judged. A new signal takes half as many
MEAN_DECAYS: Final = (0.6, 0.93, 0.99)  # the share of its past that the quick, slow and long mean keep in a period
SEASON_DECAY: Final = 0.8  # the same for a slot's mean, at each visit
ERROR_DECAY: Final = 0.985  # the same for errors and deviances
FORECAST_POWER: Final = 3  # a forecast's weight is 1 / its squared errors, to this power
LEAST_ERROR_SHARE: Final = 1e-3  # of all forecasts' errors, added to each, so that exact ones share the weight
FAMILY_PRIOR: Final = 3.0  # for the dispersion of a signal's family (empirical Bayes shrinkage)
OTHER_SIDE: Final = 0.4  # how much rises say of the dispersion of falls, and falls of rises. Bursts go one way
FIRST_VISIT: Final = 0.25  # the weight of an error in a slot that had not been seen
LEVEL_SPREAD: Final = 0.3  # the sd of log10 between rows, until a level's own is known
LEAST_LEVEL_DISPERSION: Final = 1e-6  # of that variance, for a constant
UNSEEN_ROWS: Final = 0.5  # that something never seen is taken to have had (Jeffreys' prior)
MOST_UNSEEN_SHARE: Final = 0.01  # the same, at most, as a share of the rows
RARE: Final = 0.02  # of the rows, for a value
LEAST_FOR_LEVEL: Final = 3  # rows
KEY_LIKE: Final = 0.2  # a column whose values usually repeat less than this is followed for repeats
HOUR_WINDOWS: Final = (1, 2, 3, 4, 5, 6, 8, 10, 12)  # the lengths of the runs of hours that are followed

# ---- Tables: judging (a G-test of each share, with Student's t tails and Bonferroni's correction)

# This sets the threshold, and is not the rate of false alarms. It would be their chance in a period if the model were
# exact. Real tables have heavier tails and real events, so `MIX_ALARM_RATE` decides what is told.
NOMINAL_SIGNIFICANCE: Final = 0.0003
QUANTILE_OFFSET: Final = 4  # a normal quantile's square is about 2 log(1 / chance) less this
DEGREES_OF_FREEDOM: Final = 15  # the most that any history gives an overdispersed signal
LEAST_ESTIMATED: Final = 0.2  # the share of a variance that always counts as estimated (Satterthwaite)
RECORD_MARGIN: Final = 1.2  # a deviation must be this many times the largest that was learned
ALWAYS_THERE: Final = 0.27  # of the threshold, for the absence of a value or of hours that were never so absent
NOT_BY_CHANCE: Final = 0.72  # of the threshold, which binomial noise alone must still reach for that
LEAST_ODDS: Final = 1.5  # the smallest change in a share, as a factor on its odds
LEAST_LEVEL: Final = 0.1  # the smallest change in a level, in log10
LEAST_SHARE_IN_SEGMENT: Final = 0.3  # of its rows. A segment has more ways of its own
LEAST_LEVEL_IN_SEGMENT: Final = 0.45  # in log10
LEAST_BEYOND_DRIFT: Final = 0.02  # of the rows, beyond what a neighbouring size or hour usually has
UNUSUAL_DAY_SPREAD: Final = 2.0  # times the usual sd, for the mix on a day off or in a slot that has not been seen
OTHER_UNIT_OF_SIZE: Final = 10  # a factor on a typical size that no unusual day explains
SUSPECT: Final = 0.6  # of the threshold: not enough for an alarm, but enough to help in explaining one
LASTING_STRENGTH: Final = 1.01  # of the threshold, given to a signal that fails only as more of a lasting fault
RECOVERED: Final = 14.0  # the evidence that ends such a fault (Page's CUSUM): twice the log of odds of 1,000 to 1
SAME_SHARE: Final = 0.25  # of a shift. A verdict stands while the share stays this near to what the person saw
SAME_LEVEL: Final = 0.1  # the same for a level, in log10

# ---- Tables: changes of mix, whose limit each table sets from its own history

MIX_ALARM_RATE: Final = 0.002  # of healthy periods, in which a change of mix is above `info`
TOLERANCE_MEMORY: Final = 84  # periods
TAIL_SHARES: Final = (0.25, 0.05)  # of those periods. The strengths that so many exceed give the tail's slope
LEAST_TAIL_START: Final = 0.5  # of the threshold. A small table's changes are mostly too small to count at all
PRIOR_TOLERANCE: Final = 1.3  # of the threshold, for a table with no history
TOLERANCE_PRIOR: Final = 28  # its prior
MOST_TOLERANCE: Final = 3  # of the threshold, however noisy a table is
CLOCK_LEAVES: Final = 0.4  # of the change in the hours, at most, that a wrong clock may leave unexplained

# ---- Tables: naming the cause

MOST_CONTRIBUTORS: Final = 5  # columns that are named
MOST_SHIFTS: Final = 40  # that are kept
VOLUME_VISITS: Final = 4  # to a slot, that give its usual number of rows
REPEAT_RANK: Final = 3  # this and the next three multiply a shift's strength, to rank causes. For repeats and clocks
DIRECT_RANK: Final = 2  # for a plain flaw, and for a value or hours that have come or gone whole
NEW_RANK: Final = 1.5  # for anything else that is new
INDIRECT_RANK: Final = 0.6  # for a flaw that many faults lead to
RIVAL: Final = 0.5  # of the strongest shift, or of the threshold, from which another may be named in its place
USUAL_DEFAULT: Final = 0.5  # of the rows. A default that is commoner is only one of a column's values
LEAST_SHARE: Final = 1e-3  # added to two shares before their ratio is taken
QUIET_HOUR: Final = 0.004  # of a day's rows. An hour with fewer is no part of a gap
RENAMED_WITHIN: Final = 2.5  # the factor between the shares of a new value and of the one that it replaces
SWAPPED_WITHIN: Final = 0.4  # of how far two columns have moved: the most that each is from the other's usual shape

# ---- Distributions

MATCHING_PERIODS: Final = 8  # in the same slot, whose median is the usual shape
DISTANCE_QUANTILE: Final = 0.9  # of the distances of healthy periods
DISTANCE_MARGIN: Final = 2.0  # times that, for an alarm

# ---- Segments: where a change sits

MOST_SEGMENTS: Final = 5  # that are named for one change
MOST_SEGMENT_COLUMNS: Final = 3  # of one segment. The hours count as one
BEAM: Final = 12  # segments that are narrowed further
BEAM_IN_DIMENSION: Final = 5  # of those, along one dimension of one segment
NARROWER_BY: Final = 1.1  # times a segment's score, for one with more columns to be named in its place
LEAST_EXPLAINED: Final = 0.15  # of the change, for one segment
EXPLAINS: Final = 0.6  # of the change, for all that are named; half as much for segments that have gone
SPARED_BELOW: Final = 0.1  # of a segment's change, row for row, in a part that is left out of it
LEAST_SPARED: Final = 0.25  # of its rows, for that to be worth several causes
MOST_EXPLAINED: Final = 3  # times the change. With more, rows have moved between segments
LEAST_EXPECTED: Final = 0.01  # of the table's present rate, that any segment is expected to have
LEAST_REMAINDER: Final = 0.03  # of the change. With more in the rest of a wider segment, that one is named
CLEAR_WITHIN: Final = 3.0  # sd between a segment and the rest of the one that it narrows
EXPLAINS_OF_SHARE: Final = 0.8  # the same for a share of faulty rows, and for a gap against the clearest hours
CONTRAST: Final = 3.0  # times the change elsewhere, row for row
CLEAR: Final = 4.0  # sd between the segment and the rest
CLEARER_BY: Final = 0.5  # sd more for each further column, and twice for hours: there are more segments to try
UNEVEN: Final = 6.0  # sd from which a change that sits in no one segment is not called even
LEAST_FAULTY_ROWS: Final = 3  # for a search
NEARLY_ALL: Final = 0.9  # of the rows
NEW_SEGMENT_WEIGHT: Final = 0.1  # of its total, for a segment that had none before
SEGMENT_PRIOR: Final = 2  # rows, for the table's rate in a small segment
MEAN_OVER_MEDIAN: Final = 2  # of squared normal errors, about
MOVED_INTO: Final = 3  # times its usual rows. Amid a loss, such a value has got them from the others
LEAST_MOVED: Final = 0.05  # of the rows, for that to rule its column out

# ---- Ages: how a number grows (chain ladder)

LEARNS_AGES_FOR: Final = 7  # looks, so that every weekday is among them
IDLE_LOOKS: Final = 3  # in which a table that fills late may not change at all, as over a long weekend
KEPT_ESTIMATES: Final = 9  # of each age's share
LEAST_REWRITE: Final = 0.1  # A change of this share in every period that is read again is no ageing
LEAST_GROWTH: Final = 0.005  # of the final value. With less still to come, a value is final
LARGEST_MATURITY: Final = 1000  # times the final value, for a number that falls to nearly nothing
MATURITY_DEVIATIONS: Final = 4.5  # median absolute deviations, or 3 sd, to each end of a share's range
GROWTH_SPREAD: Final = 0.5  # of the growth still to come: the least by which one estimate is taken to be off
LEAST_TELLING: Final = 0.5  # of the final value. A younger value is judged, but not learned from
LATE_ROWS_ASSUMED: Final = 1 / 3  # the share of a period's rows that may be late, where nothing shows how many are
LATE_ROWS_MARGIN: Final = 1.5  # times the share that a load time shows to be late, as a day may have more

# ---- Ages: how a profile drifts

LEAST_DRIFT: Final = 0.005  # in a share
LEAST_DRIFT_ODDS: Final = 1.25  # a factor on its odds
DRIFT_DEVIATIONS: Final = 4  # sd beyond what late rows do by chance
LEAST_DRIFTING_ROWS: Final = 2.5  # a period's worth, so that a row or two in a small table are no drift
DRIFT_OVER_NOISE: Final = 1.5  # times the median step from one period to the next
KEPT_DRIFTS: Final = 14  # looks; and the older periods from which that step is taken
SHORT_HISTORY: Final = 42  # periods of its own age, until which a signal that depends on age fires only grossly
GROSS_SHARE: Final = 0.1  # of the rows, that such a change must also concern
GROSS_ODDS: Final = 3  # a factor on a share's odds
DRIFTS_IN: Final = 1 / 3  # of those looks, for a signal to depend on age

# ---- Ages: when periods and keys have settled

LEARNS_HABITS_FOR: Final = 14  # looks, so that every weekday has come twice
KEPT_HABITS: Final = 28  # looks
SETTLING_MARGIN: Final = 2  # times the oldest usual age of a change. From there on a column has settled
TAIL_MARGIN: Final = 4  # times that again, up to which a column that changes for long may have stragglers
STRAGGLERS: Final = 3  # periods, rows or keys
SMALL_SHARE: Final = 0.05  # of a period's rows
AGE_LEEWAY: Final = 1.5  # a period's change is compared with those at ages down to its own over this
YOUNG_ARE_SHORT: Final = 0.7  # of the older periods' values or totals. With less in the youngest, a column fills late
USUAL_SIZE_MARGIN: Final = 5  # times the usual size of a look's changes. More is a rewrite at any age
LEAST_MASS_CHANGE: Final = 0.4  # periods' worth of rows, below which that rule does not apply
SLIGHT_CHANGE: Final = 0.25  # of a total: the most at one look, for a column that always changes
ALL_PERIODS: Final = 0.9  # the share of them in which a column changes that always does
FILLING_STARTS_BY: Final = 0.4  # of the horizon
USUAL_KEYS_MARGIN: Final = 3  # times the most keys that have changed at one look
LEAST_CHANGED_KEYS: Final = 0.02  # the share of the keys in which a column may always change
FEW_KEYS: Final = 0.1  # the share of the keys whose change, in the first week, may be that of a weekday

# ---- Ages: filling that stops

FILLING_WEEKS: Final = 3  # of looks that are kept
SHORT_GAIN: Final = 0.5  # of the expected gain
RESTING_GAIN: Final = 0.25  # of a working day's gain. With less on one day off, nothing is due on those
STALL_EVIDENCE: Final = 8  # a log-likelihood ratio, so about one chance in 3,000
FEW_STEPS: Final = 6  # with so many looks, the dispersion is taken to be twice what they show
LEAST_DISPERSION_OF_UPDATES: Final = 0.15  # where only the periods that changed can be counted, and not the rows

# ---- Series: what depends on the length of a period


class Smoother(NamedTuple):
    """The rates of one exponential smoother, each a share of an error."""

    level: float  # moves the level (Holt-Winters' alpha)
    season: float  # moves the slot's term (gamma); 0 for a model with no shape
    carry: float  # is expected to last into the next period (an AR(1) coefficient)
    daily: bool = False  # its shape is that of any day, and not of the week


@dataclass(frozen=True)
class GrainSettings:
    grain: Grain
    year: int  # in periods; 0 where last year is not looked at
    smoothers: tuple[Smoother, ...]
    memory: int  # periods of errors behind the noise
    relevel_after: int  # alarms in a row, after which a change that is not large becomes the level
    clip: float = 1.5  # sd at which an error is clipped before it moves a smoother (Huber)
    width: float = 1.0  # a factor on the band
    holding: float = 0.5  # a factor on its lower half, while an alarm for a loss lasts (hysteresis)
    continuation: float = 0.0  # the share of the last accepted error that may simply go on
    volatility: float = 0.0  # the weight of the last few errors in the variance, as in GARCH
    volatility_memory: int = 7  # periods
    least_spread: float = 0.0  # a relative sd that is added to the band's
    slot_prior: int = 60  # for a slot's variance being like the others'
    leak_horizons: tuple[int, ...] = ()  # periods back to each level that the present one is compared with
    early_start: int = 0  # periods after which it judges, where that is before a week has been seen
    skill_memory: int = 40  # periods of errors by which the smoothers are weighted
    maximum_half_life: int = 30  # periods in which the largest error so far decays to a half
    trims_after: int = 0  # periods after which the band ends at the series' extremes; 0 where they are too few

    @cached_property
    def cycle(self) -> int:
        """The number of slots."""
        return self.grain.per_week

    @cached_property
    def per_day(self) -> int:
        return self.grain.per_day

    @property
    def warm_up(self) -> int:
        return self.early_start or self.cycle

    @property
    def lasted_after(self) -> int:
        """The failures after which a fault counts as a lasting one."""
        return max(self.relevel_after // LASTED_SHARE, 2)

    @cached_property
    def run_ends_after(self) -> float:
        """The periods without an alarm that end a run, though each was too small to show a recovery."""
        return min(self.cycle, Grain.DAY.per_week * self.relevel_after) / 2

    @property
    def periods_remembered(self) -> int:
        return 2 * self.year + YEARLY_WINDOW * self.cycle if self.year else 1

    def same_time(self, slot: int) -> slice:
        """Return the slots at this time of each day."""
        return slice(slot % self.per_day, None, self.per_day)

    def is_weekend(self, slot: int) -> bool:
        return slot >= WORKING_DAYS * self.per_day


_DAYS = GrainSettings(
    Grain.DAY,
    year=364,
    smoothers=(
        Smoother(0.05, 0.1, 0),
        Smoother(0.2, 0.1, 0),
        Smoother(0.5, 0.1, 0),
        Smoother(0.05, 0.1, 0.6),
        Smoother(0.1, 0, 0),
    ),
    memory=60,
    relevel_after=7,
    volatility=0.35,
    volatility_memory=5,
    leak_horizons=(28, 56),
)
# Hours come 24 times as often and move together, so the band is wider and follows the last hour.
_HOURS = GrainSettings(
    Grain.HOUR,
    year=364 * 24,
    smoothers=(
        Smoother(0.003, 0.15, 0.9),
        Smoother(0.02, 0.15, 0.7),
        Smoother(0.003, 0.3, 0.8),
        Smoother(0.005, 0.07, 0.9),
        Smoother(0.02, 0.1, 0),
    ),
    memory=200,
    relevel_after=24,
    clip=2.5,
    width=1.35,
    holding=0.7,
    continuation=0.8,
    volatility=0.5,
    least_spread=0.04,
    slot_prior=10,
    leak_horizons=(28 * 24, 56 * 24),
    skill_memory=240,
    maximum_half_life=28 * 24,
    trims_after=200,
)
# A series of minutes may have no shape, that of a day or that of a week, with noise that runs on or does not.
_ANY_SHAPE = (
    Smoother(0.02, 0, 0),
    Smoother(0.01, 0, 0.9),
    Smoother(0.02, 0.15, 0, daily=True),
    Smoother(0.003, 0.15, 0.8, daily=True),
    Smoother(0.02, 0.2, 0),
    Smoother(0.003, 0.2, 0.8),
)
_MINUTES = [
    replace(
        _HOURS,
        grain=grain,
        year=0,
        smoothers=_ANY_SHAPE,
        memory=4 * grain.per_day,
        relevel_after=grain.per_day // 4,
        leak_horizons=(),
        early_start=2 * grain.per_day,
        skill_memory=7 * grain.per_day,
        maximum_half_life=28 * grain.per_day,
    )
    for grain in Grain
    if grain.nominal < Grain.HOUR.nominal
]
_NO_SHAPE = (Smoother(0.1, 0, 0), Smoother(0.4, 0, 0), Smoother(0.9, 0, 0))
_LONGER = [
    GrainSettings(Grain.WEEK, year=52, smoothers=_NO_SHAPE, memory=52, relevel_after=4, leak_horizons=(13,)),
    GrainSettings(Grain.MONTH, year=12, smoothers=_NO_SHAPE, memory=36, relevel_after=3),
    GrainSettings(Grain.QUARTER, year=4, smoothers=_NO_SHAPE, memory=24, relevel_after=2),
]
GRAIN_SETTINGS: Final = {settings.grain: settings for settings in (*_MINUTES, _HOURS, _DAYS, *_LONGER)}
