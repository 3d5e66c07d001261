"""Turns compared cells back into values: for an engine that takes them in, and for people."""

import json
import math
from collections.abc import Callable, Collection
from contextlib import suppress
from decimal import Decimal

from ebbline.checks.metrics.comparing.columns import ColumnPair
from ebbline.checks.metrics.queries import may_be_key
from ebbline.common.instants import from_micros
from ebbline.common.personal import REDACTED, is_personal_value, is_private
from ebbline.common.secrets import scrub
from ebbline.evaluation.diff.report import Shown
from ebbline.sources.engines.json_text import plain_json
from ebbline.sources.table import plain_value

LONGEST_CELL = 200
CARD_DIGITS = (14, 15, 16)
FLOAT_DIGITS = 15  # A decimal with more is given as text.


def as_fetched(pair: ColumnPair | None, is_key: bool) -> Callable[[object], object]:
    """Return what makes a fetched cell the same from every engine: a float, or else a text."""
    if pair and pair.form == "float" and not is_key:
        return lambda cell: float(str(cell))
    if pair and (pair.base.is_json or pair.head.is_json):
        return lambda cell: plain_json(str(plain_value(cell)))
    return lambda cell: _exact_text(cell) if isinstance(cell, Decimal) else str(plain_value(cell))


def _exact_text(number: Decimal) -> str:
    text = f"{number:f}"
    return (text.rstrip("0").rstrip(".") if "." in text else text) if number else "0"


def as_number(number: Decimal | int) -> Shown:
    """Return a total as JSON can hold it."""
    return int(number) if number == int(number) else float(number)


def shown(pair: ColumnPair, cell: object, redacted: Collection[str]) -> Shown:
    if cell is None:
        return None
    if pair.is_private(redacted):
        return REDACTED
    if pair.form == "flag":
        return bool(int(str(cell)))
    if pair.form == "time":
        moment = from_micros(int(Decimal(str(cell)))).replace(tzinfo=None)
        return str(moment.date() if pair.base.kind == pair.head.kind == "date" else moment)
    if pair.form in ("exact", "float"):
        number = Decimal(str(cell))
        if not math.isfinite(number) or (
            pair.form == "exact" and len(number.as_tuple().digits) > FLOAT_DIGITS and number % 1
        ):
            return str(cell)
        if pair.head.kind == "integer" and len(str(int(number))) in CARD_DIGITS and not may_be_key(pair.head):
            return REDACTED
        return float(number) if pair.form == "float" else as_number(number)
    text = str(plain_value(cell))
    with suppress(ValueError, RecursionError):
        document = json.loads(text)
        if (
            isinstance(document, dict | list)
            and (masked := _without_private(document, pair.name, redacted)) != document
        ):
            text = json.dumps(masked, ensure_ascii=False, separators=(",", ":"))
    return REDACTED if is_personal_value(text) else scrub(text)[:LONGEST_CELL]


def _without_private(document: object, path: str, redacted: Collection[str]) -> object:
    if is_private(path, redacted):
        return REDACTED
    if isinstance(document, dict):
        return {key: _without_private(value, f"{path}.{key}", redacted) for key, value in document.items()}
    return [_without_private(each, path, redacted) for each in document] if isinstance(document, list) else document
