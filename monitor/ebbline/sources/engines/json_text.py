"""Gives each JSON value one spelling, whatever its key order, spacing and notation of numbers."""

import json
from decimal import Decimal


class ExactNumber(str):
    """A number's own digits, so that money never passes through a float."""


DECODER = json.JSONDecoder(parse_int=ExactNumber, parse_float=ExactNumber, parse_constant=ExactNumber)


def plain_number(text: str) -> str:
    number = Decimal(text)
    if not number.is_finite() or abs(number.adjusted()) > 400:
        return str(number)
    digits = f"{number:f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def canonical_json(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{canonical_json(key)}:{canonical_json(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(canonical_json, value))}]"
    return plain_number(value) if isinstance(value, ExactNumber) else json.dumps(value, ensure_ascii=False)


def plain_json(text: str) -> str:
    """Respell JSON text canonically. Other text stays as it is."""
    try:
        return canonical_json(DECODER.decode(text))
    except (ValueError, RecursionError):
        return text
