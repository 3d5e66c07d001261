"""Reads a column of text as numbers, whichever mark is the decimal one."""

from typing import NamedTuple

import polars as pl

NULL_WORDS = ["", "NA", "NULL", "null", "\\N", "#N/A"]
_NON_FINITE = r"(?i)^[-+]?(nan|inf|infinity)$"


def _pattern(decimal: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{group} ']\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}}"
    number = rf"^[-+]?((\d+|{grouped})([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?$"
    return number.replace(r"\d", "[0-9]")  # Other scripts' digits cannot be cast.


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


class Numbers(NamedTuple):
    plain: pl.Series  # text such as -1234.50, or null
    wrong: pl.Series  # where there is text, and it is no number
    ambiguous: int | None  # the first row that reads differently under the two marks, where nothing decides


def first_true(mask: pl.Series) -> int | None:
    return mask.arg_true()[0] if mask.any() else None


def currency_of(text: pl.Series) -> str | None:
    signs = text.str.extract(r"([$€£¥])").drop_nulls().unique()
    return str(signs[0]) if len(signs) == 1 else None


def _tidied(text: pl.Series) -> pl.Series:
    cleaned = text.str.strip_chars().replace(NULL_WORDS, None)
    cleaned = cleaned.str.replace_many(["\u00a0", "\u202f", "\u2019", "\u2212"], [" ", " ", "'", "-"])
    cleaned = cleaned.str.replace(r"^\((.*)\)$", "-$1")
    # One currency throughout is a format. Two are different amounts, and must not be read as one.
    return cleaned.str.replace(r" ?[$€£¥] ?", "") if currency_of(cleaned) else cleaned


def decimal_mark(text: pl.Series) -> str | None:
    """Return the decimal mark under which more values can be read, or None for a tie."""
    cleaned = _tidied(text)
    dot, comma = (cleaned.str.contains(pattern).sum() for pattern in PATTERNS.values())
    return None if dot == comma else "." if dot > comma else ","


def read_numbers(text: pl.Series, given: str | None, usual: str | None, dot_is_decimal: bool) -> Numbers:
    """Read numbers by the user's `given` mark, or the column's own, or the one that is `usual` in the file."""
    if text.cast(pl.Int64, strict=False).null_count() == text.null_count():
        return Numbers(text, pl.repeat(False, len(text), eager=True), None)
    cleaned = _tidied(text)
    mark = given or decimal_mark(text) or usual
    ambiguous = None
    if not mark:
        unclear = cleaned.str.contains("," if dot_is_decimal else "[.,]") & cleaned.str.contains(PATTERNS["."])
        ambiguous = first_true(unclear)
        mark = "."
    good = cleaned.str.contains(PATTERNS[mark]) | cleaned.str.contains(_NON_FINITE)
    plain = cleaned.str.replace_all("[, ']" if mark == "." else "[. ']", "").str.replace(",", ".", literal=True)
    return Numbers(pl.select(pl.when(good).then(plain)).to_series(), ~good.fill_null(True), ambiguous)


def exact_type(plain: pl.Series, least_scale: int = 0) -> pl.Series:
    """Cast to integers or decimals if they hold every value exactly, and otherwise to floats."""
    if not least_scale and (whole := plain.cast(pl.Int64, strict=False)).null_count() == plain.null_count():
        return whole
    scale = int(plain.str.extract(r"\.(\d*)").str.len_bytes().max() or 0)  # type: ignore[arg-type]
    scale = max(scale, least_scale)
    if scale <= 12 and not plain.str.contains("[a-zA-Z]").any():
        exact = plain.str.strip_suffix(".").cast(pl.Decimal(38, scale), strict=False)
        if exact.null_count() == plain.null_count():
            return exact
    return plain.cast(pl.Float64)


def ambiguity(place: str, column: str, value: str) -> str:
    return (
        f"{place}: {value!r} in {column} could hold a decimal mark or a thousands mark. "
        'Set the option `decimal` to "." or ",".'
    )
