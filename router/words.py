"""Numbers, shares, durations and names, as people read them."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Literal

Unit = Literal["number", "share", "seconds"]
_CANONICAL = json.JSONEncoder(sort_keys=True, default=str)
FORMULA = r"^[=+@\t\r-]"  # what a spreadsheet would run; exports put a quote mark before it
LONGEST_NAME = 200
_BREAKS = re.compile(r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def number(value: Decimal | float | int) -> str:
    """Keep a short decimal as it is, trailing zeros too, and cut only the digits of a division."""
    exact = Decimal(str(value))
    if exact.adjusted() >= 40:
        return f"{exact.normalize():.6g}"
    if int(exact.as_tuple().exponent) >= -6 and not isinstance(value, float):
        return f"{exact:,f}"
    if exact == exact.to_integral_value():
        return f"{exact:,.0f}"
    return f"{exact.quantize(Decimal(1).scaleb(min(exact.adjusted() - 5, 0))).normalize():,f}"


def about(value: float) -> str:
    """An estimate, to three digits."""
    return number(float(f"{value:.3g}")) if abs(value) < 1000 else number(Decimal(f"{value:.4g}"))


def percent(share: Decimal | Fraction | float, digits: int = 3) -> str:
    value = float(share) * 100
    text = about(value) if digits == 3 else number(float(f"{value:.{digits}g}"))
    if text == "100" and value != 100:  # nearly all is not all, but nearly double is double
        text = number(value) if value < 100 else text
    return f"{text}%"


def change(effect: float, of_positive: bool = True) -> str:
    """A value against the expected one, from their difference as a share of it."""
    if of_positive and round(effect, 2) >= 1:
        times = round(effect + 1, 1)
        return "twice as much" if times == 2 else f"{about(times)} times as much"
    return f"{percent(abs(effect), 2)} {'low' if effect < 0 else 'high'}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def duration(span: timedelta) -> str:
    seconds = span.total_seconds()
    if abs(seconds) < 60:
        return f"{round(seconds, 3):g}s"
    days, rest = divmod(int(abs(seconds)), 86400)
    days, rest = (days, rest) if days >= 2 else (0, rest + days * 86400)
    parts = zip((days, rest // 3600, rest % 3600 // 60, rest % 60), "dhms", strict=True)
    return "-" * (seconds < 0) + " ".join([f"{amount}{unit}" for amount, unit in parts if amount][:2])


def moment(instant: datetime) -> str:
    return f"{instant.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def listing(items: Iterable[str], most: int = 5) -> str:
    names = list(items)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def shortened(text: str) -> str:
    """A cell as a name: short, on one line, and still distinct. Series are stored under it, so it cannot change."""
    if len(text) <= LONGEST_NAME and not _BREAKS.search(text):
        return text
    return f"{_BREAKS.sub(' ', text[:60])}…{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}"


def slice_name(key: str) -> str:
    return ", ".join(f"{name}={'null' if value is None else value}" for name, value in json.loads(key or "{}").items())


def place(segment: Mapping[str, object] | None, hours: Sequence[int] | None) -> str:
    """After "rows": with `country = NL` from 03:00 to 08:59."""
    named = [f"`{name} is null`" if v is None else f"`{name} = {v}`" for name, v in (segment or {}).items()]
    said = [f"with {' and '.join(named)}"] if named else []
    return " ".join(said + ([f"from {hours[0]:02}:00 to {hours[1]:02}:59"] if hours else []))


def in_unit(unit: Unit, value: float) -> str:
    if unit == "seconds":
        return duration(timedelta(seconds=value))
    return percent(value) if unit == "share" else number(value)


def digest(value: object) -> str:
    """A short name for any JSON. What is stored is found by it, so it cannot change."""
    return hashlib.sha256(_CANONICAL.encode(value).encode()).hexdigest()[:16]


def fold(name: str) -> str:
    """A header with its case and spacing taken away."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())
