"""What is measured, and what is concluded from it."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal

from monitor.errors import Unmeasurable
from monitor.sources.scanner import Key

State = Literal["pass", "fail", "unknown"]


@dataclass(frozen=True, slots=True)
class Reading:
    value: Decimal | None = None
    numerator: int | None = None
    denominator: int | None = None
    details: dict[str, Any] = field(default_factory=dict)
    gap: tuple[str, str] | None = None  # the code and message, where the data gives no value


Readings = dict[Key, Reading]
NO_ROWS = Reading(denominator=0, gap=("no_rows", "There are no rows to check."))


@dataclass(frozen=True, slots=True)
class Judgement:
    state: State
    code: str
    message: str
    expected: float | None = None
    lower: float | None = None
    upper: float | None = None
    at_most_warn: bool = False
    details: dict[str, Any] = field(default_factory=dict)


def exact(value: Any) -> Decimal:
    """A source's number. Floats are cut to 13 digits, because the order of a parallel sum changes the last ones."""
    if isinstance(value, float):
        return Decimal(int(value)) if value.is_integer() and abs(value) < 1e15 else Decimal(f"{value:.13g}")
    if isinstance(value, int | Decimal):
        return Decimal(value)
    raise Unmeasurable("wrong_type", f"The SQL gives {type(value).__name__}, not a number.")


def ratio(part: int | Decimal, whole: int | Decimal) -> Decimal:
    return Decimal(f"{Decimal(part) / Decimal(whole):.15g}")
