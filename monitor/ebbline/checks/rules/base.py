"""What every rule provides, what it may ask of history, and what it concludes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import ClassVar, NamedTuple, Self

from ebbline.common.readings import Details, Reading
from ebbline.common.reasons import ReasonCode
from ebbline.common.settings.values import Amount
from ebbline_baselines.terms import Direction, DistributionDetection, Effect, Reason
from ebbline_baselines.watch.terms import TableDetection
from ebbline_router.terms import State

Ladder = tuple[str, Sequence[object]]  # a config key, and ever looser values for it
Accepted = Mapping[str, object]  # what a passing reading left, for the next to be compared with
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
    effect: Effect
    direction: Direction
    counts: bool
    is_mean: bool = False  # or a rate, and so steadier the more rows are behind it
    is_rare_share: bool = False


class LearnedShape(NamedTuple):
    effect: float


class LearnedTable(NamedTuple):
    effect: float


class BandDetection(NamedTuple):
    """What the baseline says of one period."""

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


Baseline = LearnedBand | LearnedShape | LearnedTable | None  # what a rule asks of history
Evidence = BandDetection | DistributionDetection | TableDetection | Accepted | None  # what history answers


@dataclass(frozen=True, slots=True)
class Judgement:
    state: State
    code: ReasonCode
    message: str
    expected: float | None = None
    lower: float | None = None
    upper: float | None = None
    at_most_warn: bool = False
    details: Details = field(default_factory=dict)


ONLY_BY_VERDICT = "It will not become the baseline by lasting: repair it, or accept it with the verdict `new-normal`."


def in_doubt(occasion: str) -> str:
    return f"The day is unusual ({occasion}), and no earlier one like it shows that this is normal."


def by_limit(
    failed: bool, code: ReasonCode, message: str, lower: float | None = None, upper: float | None = None
) -> Judgement:
    return Judgement("fail" if failed else "pass", code if failed else "within_limits", message, None, lower, upper)


def allowed(limit: Amount, bad: object) -> str:
    return f"; at most {limit} allowed" if limit.value else "; none allowed" if bad else ""


class Rule:
    reads_value_alone: ClassVar[bool] = False  # so it can judge a stored series
    compares_with_accepted: ClassVar[bool] = False

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        """It reads nothing else, since stored readings are judged again by it."""
        raise NotImplementedError

    def as_warning(self) -> Self:
        """This rule as the `warn` tier, where the metric measures for that tier apart."""
        return self

    def ladders(self, widest: bool) -> Iterator[Ladder]:
        """The ways to loosen it. Unless `widest`, a ladder ends where the rule would hardly be one."""
        return iter(())

    def can_learn(self, code: ReasonCode, sliced: bool) -> bool:
        """Whether a verdict of `new-normal` makes such a failure pass."""
        return code in LEARNED_FAULTS

    def accepts(self, reading: Reading) -> Accepted | None:
        """What a passing reading leaves as the evidence for the next."""
        return None

    @property
    def age_limit(self) -> timedelta | None:
        """How old the newest row may be."""
        return None
