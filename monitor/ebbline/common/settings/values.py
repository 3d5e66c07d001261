"""The small value types of the config: amounts, durations, names and zones."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainSerializer, PlainValidator, SecretStr

from ebbline.common import secrets, words
from ebbline.common.errors import suggest
from ebbline_router.owners import jointly

UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_UNIT_WORDS = r"(?i)(?<![a-z])(?:sec|second|min|minute|hr|hour|day|week)s?(?![a-z])"
_DURATION_PART = r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w) ?"
_AMOUNT = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?) ?(%?)"


class StrictModel(BaseModel):
    """The base of every part of the config. A subclass's docstring would be published in the JSON schema."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


@dataclass(frozen=True)
class Amount:
    """A number, or a share written with %, which is held as a fraction of one."""

    value: Decimal
    is_share: bool = False

    def of(self, whole: Decimal | int) -> Fraction:
        """Return the number itself, or this share of `whole`."""
        return Fraction(self.value) * (abs(Fraction(whole)) if self.is_share else 1)

    def __str__(self) -> str:
        return f"{(self.value * 100).normalize():f}%" if self.is_share else f"{self.value:f}"


@dataclass(frozen=True)
class BusinessDays:
    days: int

    def __str__(self) -> str:
        return f"{self.days}bd"


def parse_amount(given: object) -> Amount:
    if isinstance(given, Amount):
        return given
    if not (match := re.fullmatch(_AMOUNT, str(given).strip())):
        raise ValueError(f"{str(given)!r} is not a number or a share; write 1200.5, or 30%")
    return Amount(Decimal(match[1]) / 100, is_share=True) if match[2] else Amount(Decimal(match[1]))


def _allowance(given: object) -> Amount:
    if (amount := parse_amount(given)).value < 0:
        raise ValueError(f"{amount} is negative")
    return amount


def _share(given: object) -> Amount:
    if not (amount := _allowance(given)).is_share or amount.value > 1:
        raise ValueError(f"{amount} is not a share; write one from 0% to 100%")
    return amount


def parse_duration(given: object) -> timedelta:
    if isinstance(given, timedelta):
        return given
    text = str(given).strip()
    short = re.sub(_UNIT_WORDS, lambda word: word[0][0].lower(), text)  # "2 hours" is "2 h".
    if text != "0" and not re.fullmatch(f"(?:{_DURATION_PART})+", short):
        raise ValueError(f"{text!r} is not a duration; write it with a unit, such as 90s, 15m, 3h or 2d")
    seconds = sum(float(amount) * UNIT_SECONDS[unit] for amount, unit in re.findall(_DURATION_PART, short))
    if seconds > 100 * 366 * 86400:
        raise ValueError(f"{text!r} is more than a century")
    return timedelta(seconds=seconds)


def _age(given: object) -> timedelta | BusinessDays:
    match = re.fullmatch(r"(\d{1,4}) ?(?:bd|business days?)", str(given).strip())
    return BusinessDays(int(match[1])) if match else parse_duration(given)


def write_duration(span: timedelta | BusinessDays) -> str:
    if isinstance(span, BusinessDays):
        return str(span)
    seconds = span.total_seconds()
    unit = next((unit for unit in "dhm" if seconds and not seconds % UNIT_SECONDS[unit]), "s")
    return words.number(seconds / UNIT_SECONDS[unit]).replace(",", "") + unit


def known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"unknown time zone {name!r}. {suggest(name, sorted(available_timezones()))}") from None
    return name


def number_as_text(given: object) -> object:
    return str(given) if type(given) in (int, Decimal) else given


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


def _remembered(secret: SecretStr) -> SecretStr:
    secrets.remember(_not_blank(secret.get_secret_value()))
    return secret


def _http_url(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise ValueError("must start with http:// or https://")
    return url


def _secret_http_url(url: SecretStr) -> SecretStr:
    _http_url(url.get_secret_value())
    return url


def listed(given: object) -> Sequence[object]:
    return given if isinstance(given, list | tuple) else [given]


def _owners(given: object) -> object:
    return jointly(map(str, given)) if isinstance(given, list | tuple) else given


def _parsed(
    parse: Callable[[object], object], write: Callable[..., str] = str
) -> tuple[PlainValidator, PlainSerializer]:
    """Return the annotations of a field that the config holds as text or as a number."""
    return PlainValidator(parse, json_schema_input_type=str | float), PlainSerializer(write, return_type=str)


Number = Annotated[Amount, *_parsed(parse_amount)]
Allowance = Annotated[Amount, *_parsed(_allowance)]
Share = Annotated[Amount, *_parsed(_share)]
Duration = Annotated[timedelta, *_parsed(parse_duration, write_duration)]
Age = Annotated[timedelta | BusinessDays, *_parsed(_age, write_duration)]
NonEmptyText = Annotated[str, BeforeValidator(number_as_text), AfterValidator(_not_blank)]
Names = Annotated[tuple[NonEmptyText, ...], BeforeValidator(listed, json_schema_input_type=str | list[str])]
Owners = Annotated[NonEmptyText, BeforeValidator(_owners, json_schema_input_type=str | list[str])]
Zone = Annotated[str, AfterValidator(known_zone)]
Secret = Annotated[SecretStr, BeforeValidator(number_as_text), AfterValidator(_remembered)]
Url = Annotated[str, AfterValidator(_http_url)]
SecretUrl = Annotated[Secret, AfterValidator(_secret_http_url)]


_ShortWeekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
WEEKDAYS: tuple[str, ...] = get_args(_ShortWeekday)
_WEEKDAYS_IN_FULL = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def _short_weekday(value: object) -> object:
    name = str(value).strip().lower()
    return name[:3] if name in (*WEEKDAYS, *_WEEKDAYS_IN_FULL) else value


Weekday = Annotated[_ShortWeekday, BeforeValidator(_short_weekday)]
