"""What a check may ask of history, what it concludes, and the pieces from which its `judge` is written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from ebbline.common import words
from ebbline.common.errors import ReasonCode
from ebbline.common.readings import Details, Reading
from ebbline.common.settings.values import Amount
from ebbline_baselines.terms import Direction, DistributionDetection, Effect, Reason
from ebbline_baselines.watch.terms import TableDetection
from ebbline_router.terms import Severity, State

LooserLimits = tuple[str, Sequence[object]]  # a config key, and ever looser values for it
Accepted = Mapping[str, object]  # what a passing reading left, for the next to be compared with
LARGEST_DROP = 90  # percent: a rule that sees only a larger drop is hardly a rule
ROUND_NUMBERS = [Decimal(digits).scaleb(power).normalize() + 0 for power in range(-7, 11) for digits in range(10, 100)]
# What a verdict of `new-normal` makes pass, with no change to the config.
LEARNED_FAULTS = (
    "below_band",
    "above_band",
    "unexpected_zero",
    "zero_baseline",
    "distribution_moved",
    "slice_vanished",
    "table_changed",
    "unusual_day",
)


class LearnedBand(NamedTuple):
    """A request for the range in which a number is normal."""

    effect: Effect
    direction: Direction
    counts: bool
    is_mean: bool = False  # or a rate, and so steadier the more rows are behind it
    is_rare_share: bool = False


class LearnedDistribution(NamedTuple):
    """A request for a column's usual distribution."""

    effect: float


class LearnedProfile(NamedTuple):
    """A request for the usual range of each signal of a table's profile."""

    effect: float


class BandDetection(NamedTuple):
    """What a learned band says of one period."""

    reason: Reason
    expected: float
    lower: float | None
    upper: float | None
    reference: float
    history: int
    when: str  # such as "on a Friday"
    holiday: str
    base: float | None = None  # the total before, where it is judged by its increase
    cadence: str = ""  # the schedule that is due, such as "on the 15th"
    lasted: int = 0  # periods since the start of a fault that only a repair or a verdict ends
    too_young: bool = False  # it is out of the band as a period would be that is still filling


Baseline = LearnedBand | LearnedDistribution | LearnedProfile | None  # what a rule asks of history
Evidence = BandDetection | DistributionDetection | TableDetection | Accepted | None  # what history answers


@dataclass(frozen=True, slots=True)
class Judgement:
    state: State
    code: ReasonCode
    message: str
    expected: float | None = None
    lower: float | None = None
    upper: float | None = None
    at_most: Severity = "critical"  # whatever its check's severity
    details: Details = field(default_factory=dict)
    must_be_told: bool = False  # It is unknown for a reason that no other check tells, so `on_unknown` is passed over.


def by_limit(
    failed: bool, code: ReasonCode, message: str, lower: float | None = None, upper: float | None = None
) -> Judgement:
    """Fail with the code, or else pass as `within_limits`."""
    return Judgement("fail" if failed else "pass", code if failed else "within_limits", message, None, lower, upper)


def by_allowance(allow: Amount, bad: int, total: int, message: str) -> Judgement:
    """Fail as `bad_rows` if more of the total are bad than is allowed."""
    most = allow.of(total)
    return by_limit(bad > most, "bad_rows", message, upper=float(most / total) if total else None)


def least_share(allow: Amount, total: int) -> float:
    """Return the share of a total that must be there, if so much may be missing."""
    return float(1 - allow.of(total) / total)


def describe_allowance(limit: Amount, bad: object, verb: str = "allowed") -> str:
    """Return the clause that follows a count. A limit of zero is mentioned only if something is bad."""
    if limit.value:
        return f"; at most {limit} {verb}"
    return f"; none {verb}" if bad else ""


def describe_counted_apart(reading: Reading, meanings: Mapping[str, str]) -> str:
    """Return a sentence on the counts among the details, after a space, or nothing if all are zero."""
    counts = [f"{reading.count(key):,} {meaning}" for key, meaning in meanings.items() if reading.count(key)]
    return f" Counted apart: {', '.join(counts)}." if counts else ""


def describe_learning(history: int) -> str:
    return f"Still learning: {words.count(history, 'period')} of history so far."


def too_young(message: str, details: Details) -> Judgement:
    """Put off a failure that a period's youth may explain."""
    message += " Late rows or updates would explain that, and the next period's run will show whether they come."
    return Judgement("unknown", "learning", message, details={**details, "too_young": True})


def describe_unusual_day(occasion: str) -> str:
    return f"The day is unusual ({occasion}), and no earlier one like it shows that this is normal."


def amounts_above(limit: Amount, widest: bool, zero_is_share: bool = True) -> list[str]:
    """Return the round amounts to which a limit can be raised."""
    is_share = limit.is_share or (zero_is_share and not limit.value)
    most = Decimal(LARGEST_DROP) / 100 if is_share and not widest else ROUND_NUMBERS[-1]
    return [str(Amount(step, is_share)) for step in ROUND_NUMBERS if limit.value < step <= most]


def durations_above(limit: timedelta) -> list[str]:
    """Return the round durations to which a limit can be raised."""
    units = (("s", 1, 120), ("m", 60, 180), ("h", 3600, 24 * 14))
    by_seconds = {seconds * n: f"{n}{unit}" for unit, seconds, most in units for n in range(1, most)}
    return [by_seconds[seconds] for seconds in sorted(by_seconds) if seconds > limit.total_seconds()]
