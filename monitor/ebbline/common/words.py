"""Writes numbers, shares, durations and names as people read them."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Literal

# The router writes notes too, and may not import the application.
from ebbline_router.text import count as count
from ebbline_router.text import digest as digest
from ebbline_router.text import duration as duration
from ebbline_router.text import listing as listing
from ebbline_router.text import moment as moment
from ebbline_router.text import slice_name as slice_name

Unit = Literal["number", "share", "seconds"]
FORMULA = r"^[=+@\t\r-]"  # A spreadsheet would run such text, so exports put a quote mark before it.
LONGEST_NAME = 200
_BREAKS = re.compile(r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def number(value: Decimal | float | int) -> str:
    """Write a number. A short decimal stays as it is, with its trailing zeros, and a long one is cut."""
    exact = Decimal(str(value))
    if exact.adjusted() >= 40:
        return f"{exact.normalize():.6g}"
    if int(exact.as_tuple().exponent) >= -6 and not isinstance(value, float):
        return f"{exact:,f}"
    if exact == exact.to_integral_value():
        return f"{exact:,.0f}"
    return f"{exact.quantize(Decimal(1).scaleb(min(exact.adjusted() - 5, 0))).normalize():,f}"


def numbers_apart(before: float, after: float) -> tuple[str, str]:
    """Write two totals to the cent, or with as many more digits as it takes to tell them apart."""
    places = next((n for n in range(2, 13) if round(before, n) != round(after, n)), 2)
    places = 0 if float(before).is_integer() and float(after).is_integer() else places
    return f"{before:,.{places}f}", f"{after:,.{places}f}"


def about(value: float) -> str:
    """Write an estimate to three digits, or to four from 1,000 on."""
    return number(float(f"{value:.3g}")) if abs(value) < 1000 else number(Decimal(f"{value:.4g}"))


def percent(share: Decimal | Fraction | float, digits: int = 3) -> str:
    value = float(share) * 100
    text = about(value) if digits == 3 else number(float(f"{value:.{digits}g}"))
    if text == "100" and value < 100:  # Nearly all must not read as all.
        text = number(value)
    return f"{text}%"


def change(effect: float, of_positive: bool = True) -> str:
    """Describe a relative difference from the expected value, as in "12% low" or "twice as much"."""
    if of_positive and round(effect, 2) >= 1:
        times = round(effect + 1, 1)
        return "twice as much" if times == 2 else f"{about(times)} times as much"
    return f"{percent(abs(effect), 2)} {'low' if effect < 0 else 'high'}"


def shortened(text: str) -> str:
    """Make a cell a short, distinct name on one line. Series are stored under it, so it cannot change."""
    if len(text) <= LONGEST_NAME and not _BREAKS.search(text):
        return text
    return f"{_BREAKS.sub(' ', text[:60])}…{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}"


def describe_segment(segment: Mapping[str, object] | None, hours: Sequence[int] | None) -> str:
    """Describe a segment, to follow the word "rows": with `country = NL` from 03:00 to 08:59."""
    phrases = []
    if segment:
        terms = (f"`{name} is null`" if value is None else f"`{name} = {value}`" for name, value in segment.items())
        phrases.append(f"with {' and '.join(terms)}")
    if hours:
        phrases.append(f"from {hours[0]:02}:00 to {hours[1]:02}:59")
    return " ".join(phrases)


def in_unit(unit: Unit, value: float) -> str:
    if unit == "seconds":
        return duration(timedelta(seconds=value))
    return percent(value) if unit == "share" else number(value)


def name_key(name: str) -> str:
    """Normalise the case and spacing of a column's name, so that `Order ID` matches `order_id`."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())
