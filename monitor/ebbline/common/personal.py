"""Tells what may be a personal value, by its column's name or by its own shape. Such values stay in the source."""

import re
from collections.abc import Collection, Mapping
from typing import TypeVar

from ebbline.common.words import name_key

REDACTED = "[redacted]"
N = TypeVar("N", int, float)
OTHERS, RANK = "(all others)", "value no. "
UNNAMED = ("null", OTHERS)

_PERSON = "customer|client|user|employee|patient|member|person|contact|author|owner|buyer|seller|driver|guest|student"
_PERSON += "|recipient|sender|passenger|agent|manager|rep|assignee|holder|cardholder|doctor|candidate|payer|payee"
_PERSONAL_NAME = re.compile(
    rf"""(^|_)(
        e_?mails?|mail|(tele|cell_?|mobile_?)?phones?|tel|fax|msisdn|mobile_(no|nr|num|number)|address|addr|street
        |post_?code|postal|zip|zipcode|ip|ipv[46]|ssn|nino|passport|iban|pan|dob|birthday|birthdate|birth|imei|login
        |(card|account|licen[sc]e|tax|national|security|insurance)_?(no|nr|num|number)|(tax|national)_id|credit_?card
        |password|passwd|secret|token|api_key|surname|(first|last|middle|given|family|full|nick|display|sur)_?name
        |({_PERSON})_?name
    )\d*($|_)
    |^(name|mobile|{_PERSON})$
    |(created|updated|modified|deleted|approved|signed|sold|submitted)_by$|^assigned_to$|_(contact|person)$""",
    re.VERBOSE,
)
# Such a column says something about the value, as `email_status` does, and does not hold it.
_ATTRIBUTE_NAME = re.compile(
    r"^(is|has)_|_(type|kind|status|state|country|region|city|provider|carrier|domain|source|verified|valid|count"
    r"|opt_?in|consent|method|brand|model|os|version|campaign|template|category|flag|year|length)$"
)
_PERSONAL_VALUE = re.compile(
    r"""[\w.%+'-]+(@|%40)[\w-]+(\.[\w-]+)*\.[^\W\d]{2,}           # mail
    |(?<![\w.+-])\+\d(?:[ ()./-]{0,2}\d){6,14}(?!\d)        # a phone with its country
    |(?<![\w.:+-])(?!\d{4}-\d\d-\d\d)\(?\d(?:[ ()/-]{0,2}\d){8,18}(?![\w:]|\.\d)  # a phone, card or identity number
    |(?<![\w.])\d{3}\.\d{3}\.\d{4}(?![\w.])
    |(?<![\w.])(\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)             # IPv4
    |(?<![\w:])(?=[\da-f:]*(::|(:[\da-f]+){7}))[\da-f]{1,4}(:[\da-f]{0,4}){2,7}(?![\w:])  # IPv6
    |\b[A-Z]{2}\d\d(?:\ ?[A-Z\d]{4}){3,7}(?:\ ?[A-Z\d]{1,3})?\b  # IBAN
    |\b[a-z]{2}\d{2}[a-z\d]{4}\d{7}[a-z\d]{0,19}\b
    |\b\d{1,5}\w?,?(\ [\w.'-]+){1,3}\ (?i:street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|court|way)\b
    |\b[\w-]+(?i:stra(ss|ß)e|str\.|straat|weg|laan|gasse|gatan)\ \d+""",
    re.VERBOSE,
)
_SHORT_CODE = re.compile(r"[^\s@]{0,24}")
# An engine's words for a value that it could not take.
_VALUE_ERROR = re.compile(
    r"(?i)\bconver|\bcast|\bpars|invalid (input|value|number|date|time|text)|out of range|overflow|incorrect|truncat"
    r"|not recognized|bad \w+ value|malformed"
)
_QUERY_ERROR = re.compile(r"(Binder|Catalog|Parser) Error|(function|operator|column) .*does not exist")
# A driver may put double quotes around its whole message, with the cell in single ones.
_QUOTED = re.compile(r"""(?<!\w)(?!"[^"]* ')(['"])(.+?)(?:\1(?!\w)|$)""")
_UNQUOTED = re.compile(r"(?i)(?<=value: ).+|(?<=\)=\().+(?=\))|\d{5,}")


def is_personal_column(name: str) -> bool:
    """Go by its name. A field of a personal column is personal too, as `address.line1` is, but `user.plan` is not."""
    *parents, own = name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).split(".")
    whole = "_".join([*parents, own])
    if _ATTRIBUTE_NAME.search(own) or (parents and _ATTRIBUTE_NAME.search(whole) and not _PERSONAL_NAME.search(own)):
        return False
    return "name" in parents or any(map(_PERSONAL_NAME.search, (own, whole)))


def is_personal_value(value: object) -> bool:
    return bool(_PERSONAL_VALUE.search(str(value)))


def cells_in(error: str) -> list[str]:
    """Return the texts that an engine's error quotes."""
    return [match[2] for match in _QUOTED.finditer(error)] + _UNQUOTED.findall(error)


def personal_values_in(text: str) -> list[str]:
    return [match[0] for match in _PERSONAL_VALUE.finditer(text)]


def is_redacted(column: str, redacted: Collection[str]) -> bool:
    """Say whether `redacted`, which holds normalised names, has the column or a struct that it belongs to."""
    parts = column.split(".")
    return any(name_key(".".join(parts[:depth])) in redacted for depth in range(1, len(parts) + 1))


def is_private(column: str, redacted: Collection[str]) -> bool:
    """Say whether a column's values must never be named."""
    return is_redacted(column, redacted) or is_personal_column(column)


def may_quote(value: object, rows: int) -> bool:
    """Say whether a stray value may be quoted. That of one row may be free text, so it must be a short code."""
    return not is_personal_value(value) and (rows > 1 or bool(_SHORT_CODE.fullmatch(str(value))))


def quoted(value: object, column: str, redacted: Collection[str]) -> str:
    """Quote a cell that cannot be read, for an error message, or redact it if it may be personal."""
    is_hidden = is_private(column, redacted) or (isinstance(value, str) and is_personal_value(value))
    return REDACTED if is_hidden else repr(str(value)[:40])


def without_values(error: str, query: str = "") -> str:
    """Redact the cells that an engine's error quotes. Text that the query itself holds is not a cell."""
    if _VALUE_ERROR.search(error) and not _QUERY_ERROR.search(error):
        for cell in sorted(set(cells_in(error)), key=len, reverse=True):
            whole_word = rf"(?<!\w){re.escape(cell)}(?!\w)"
            if not re.search(whole_word, query):
                error = re.sub(whole_word, REDACTED, error)
    return _PERSONAL_VALUE.sub(lambda match: match[0] if match[0] in query else REDACTED, error)


def by_rank(amounts: Mapping[str, N]) -> dict[str, N]:
    """Rename each value after its place among the commonest."""
    named = sorted((amount for name, amount in amounts.items() if name not in UNNAMED), reverse=True)
    ranked = {f"{RANK}{place}": amount for place, amount in enumerate(named, 1)}
    return ranked | {name: amounts[name] for name in UNNAMED if name in amounts}
