"""What a metric gives for one period and slice."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TypeVar, cast

from typing_extensions import TypedDict  # pydantic refuses Python 3.11's own

from ebbline.common.errors import ReasonCode, Unmeasurable
from ebbline_baselines.watch.terms import TableProfile

T = TypeVar("T")
ReadingKey = tuple[int, str]  # a period and a slice
Details = Mapping[str, object]  # JSON, in a shape that each metric states


@dataclass(frozen=True, slots=True)
class Reading:
    """One measurement. It is stored with its result, so the names and shapes of its details never change."""

    value: Decimal | None = None
    numerator: int | None = None
    denominator: int | None = None
    details: Details = field(default_factory=dict)
    gap: tuple[ReasonCode, str] | None = None  # why the data gives no value
    profile: TableProfile | None = None  # kept in its history, and too large for its result

    def detail(self, name: str, shape: type[T]) -> T:
        """Return a detail that must be there. Its shape is for the type checker, and is not verified."""
        return cast(T, self.details[name])

    def count(self, name: str) -> int:
        """Return a count among the details, where zeros are left out."""
        return cast(int, self.details.get(name, 0))


Readings = dict[ReadingKey, Reading]
NO_ROWS_MESSAGE = "There are no rows to check."
NO_ROWS = Reading(denominator=0, gap=("no_rows", NO_ROWS_MESSAGE))


class Cause(TypedDict):
    """Where in the rows a change sits."""

    column: str | None
    segment: dict[str, str | int | None] | None
    hours: list[int] | None  # the first and the last
    what: str
    value: float | None
    expected: float | None
    explains: float | None  # the share of the change that lies in the segment and hours
    message: str
    query: str | None


def cause_of(what: str, column: str | None = None, value: float | None = None, expected: float | None = None) -> Cause:
    """Return a cause whose place is not yet known."""
    place = {"segment": None, "hours": None, "explains": None, "query": None}
    return cast(Cause, {"column": column, "what": what, "value": value, "expected": expected, "message": "", **place})


def exact(value: object) -> Decimal:
    """Convert a source's number. Floats keep 13 digits, since the order of a parallel sum changes the last ones."""
    if isinstance(value, float):
        return Decimal(int(value)) if value.is_integer() and abs(value) < 1e15 else Decimal(f"{value:.13g}")
    if isinstance(value, int | Decimal):
        return Decimal(value)
    raise Unmeasurable("wrong_type", f"The SQL gives {type(value).__name__}, not a number.")


def ratio(part: int | Decimal, whole: int | Decimal) -> Decimal:
    return Decimal(f"{Decimal(part) / Decimal(whole):.15g}")


def share_of(part: int, whole: int, details: Details) -> Reading:
    """Return the reading of a share, or of no rows if the whole is zero."""
    return Reading(ratio(part, whole), part, whole, details) if whole else NO_ROWS
