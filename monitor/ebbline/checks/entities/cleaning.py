"""Brings each kind of value into one form, and blanks the values that say nothing of an entity."""

from typing import NamedTuple

import polars as pl

from ebbline.checks.entities.fields import MatchField
from ebbline.checks.placeholders import PLACEHOLDER_WORDS

NO_EMAIL = r"^(no|none|na|n/a|null|unknown|no[._-]?(e?mail|reply))@"
NO_PHONE = "^(" + "|".join(f"{digit}+" for digit in range(10)) + "|.{0,4}|123456789|234567890)$"
NO_DATE = r"^(0|1|1900|1970|9999) (0 0|1 1|12 31)$|^(1 1|12 31|31 12) (1900|1970|9999)$"
STREET_WORDS = {
    "street": "st", "avenue": "ave", "av": "ave", "road": "rd", "boulevard": "blvd", "drive": "dr", "lane": "ln",
    "court": "ct", "place": "pl", "square": "sq", "highway": "hwy", "parkway": "pkwy", "terrace": "ter",
    "apartment": "apt", "suite": "ste", "floor": "fl", "north": "n", "south": "s", "east": "e", "west": "w",
}  # fmt: skip
LONGEST = 200  # characters that are compared
PHONE_DIGITS = 9  # the last, which leaves out a country's code and a leading zero
COMMON = 100  # different records that share a value, before it can be a placeholder
SPIKE = 20  # times the count of the tenth commonest value


class Crowd(NamedTuple):
    """The records that share a value of a column. The value must reach nothing but a terminal."""

    column: str
    records: int
    value: str


def _words(text: pl.Expr) -> pl.Expr:
    plain = text.str.normalize("NFKD").str.to_lowercase().str.replace_all(r"[\u0300-\u036f'\u2019]", "")
    return plain.str.replace_all("ß", "ss").str.replace_all(r"[^\p{L}\p{M}\p{N}]+", " ").str.strip_chars()


def _unless(text: pl.Expr, pattern: str) -> pl.Expr:
    return pl.when(~text.str.contains(pattern)).then(text)


def cleaned(field: MatchField) -> pl.Expr:
    text = pl.col(field.value).str.strip_chars()
    text = pl.when(~_words(text).str.contains(f"^$|{PLACEHOLDER_WORDS}")).then(text)
    if field.kind == "exact":
        return text
    text = text.str.head(LONGEST).str.replace(r"^(\d+)\.0+$", "$1")  # a code that was stored as a float
    match field.kind:
        case "phone":
            digits = text.str.replace(r"(?i)(x|#|ext(ension)?[.:]?)\s*\d+$", "").str.replace_all(r"\D", "")
            return _unless(digits.str.tail(PHONE_DIGITS), NO_PHONE)
        case "email":
            return _unless(text.str.to_lowercase().str.replace(r"\+[^@]*@", "@"), NO_EMAIL)
        case "postcode":
            code = _words(text.str.replace(r"^(\d{5})[- ]\d{4}$", "$1")).str.replace_all(" ", "")
            return _unless(code.str.strip_chars_start("0"), "^$")  # a column of numbers has lost its zeros
        case "date":
            day = text.str.replace(r"[T ]\d\d?:\d\d.*", "").str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3")
            return _unless(_words(day).str.replace_all(r"\b0+(\d)", "$1"), NO_DATE)
        case "address":
            return _words(text).str.split(" ").list.eval(pl.element().replace(STREET_WORDS)).list.join(" ")
    return _words(text)


def parts(field: MatchField) -> list[pl.Expr]:
    """Return the words and numbers of a cleaned value. Numbers tell Flat 1 from Flat 2, however alike the rest."""
    value = pl.col(field.value)
    words = value.str.split(" ").list.unique().list.sort()
    return [words.alias(field.words), value.str.extract_all(r"\d+").alias(field.numbers)]


def placeholders(distinct: pl.DataFrame, field: MatchField) -> list[str]:
    """Return the values that too many different records share, the commonest first."""
    counts = distinct[field.value].drop_nulls().value_counts(name="records", sort=True)
    if counts.is_empty():
        return []
    # Many may share a name or a postcode, so there a placeholder must tower over the rest.
    is_personal = field.kind in ("phone", "email", "address")
    most = COMMON if is_personal else max(COMMON, SPIKE * counts["records"].head(10)[-1])
    common = counts.filter(pl.col("records") > most).sort(-pl.col("records").cast(int), field.value)
    return common[field.value].to_list()


def crowd_of(written: pl.Series, cleaned: pl.Series, field: MatchField, value: object) -> Crowd:
    """Count the records with a cleaned value, and give the value as it was first written."""
    sharing = cleaned == value
    return Crowd(field.name, int(sharing.sum()), written.filter(sharing)[0])
