"""Masks the secrets and personal values in a statement. It reads text, since a template cannot be parsed."""

import re
from collections.abc import Collection

from ebbline.common.personal import is_redacted, personal_values_in
from ebbline.common.secrets import scrub
from ebbline.common.words import digest

MASK = re.compile(r"\*\*\*(?:[0-9a-f]{3})?")
CONTEXT = 120  # characters around a text, in which a name may say what it is
LEAST_SALT = 6  # characters; shorter texts in a hash are separators

_NAME = (
    r"[\w-]*(?:passw(?:or)?d|passphrase|pwd|secret|token|credential|authorization|salt|pepper"
    r"|(?:api|access|private|account|signing|encryption|license|auth|hash|ssh|aes)[_-]?key)[\w-]*"
)
_PARTS = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/|\{\#.*?\#\})
    |(?P<quote>'{3}|"{3}|['"]|\$\w*\$)
     (?P<text>(?:\\(?='[\s),])|\\.|''|[^\\])*?)  # In standard SQL a backslash escapes nothing.
     (?P=quote)(?!['"])""",
    re.VERBOSE | re.DOTALL,
)
_NAMED_BEFORE = re.compile(
    rf"(?i)(?:{_NAME}|identified\s+by)['\"`\]]?\)?\s*(?:(?:[=:!<>]+|like|(?:not\s+)?in\s*\((?:'[^']*',\s*)*)\s*)?[ebr]?$"
    rf"|['\"]{_NAME}['\"]\s*,\s*(?:default\s*=\s*)?$"
)
_NAMED_AFTER = re.compile(rf"(?i)(?:::\w+)?\s+as\s+[\"`]?{_NAME}")
_COMPARED_WITH = re.compile(r"(?i)(\w+)[\"`\]]?\)?\s*(?:[=!<>]+|(?:not\s+)?(?:i?like|in\s*\((?:'[^']*',\s*)*))\s*$")
_KEYED_FUNCTION = re.compile(r"(?i)\w*(?:crypt|hmac|md5|sha\d+|digest|hash|fingerprint)\w*$")
_PAIR = re.compile(
    rf"(?i)((?:{_NAME}|\bpass|\bsig(?:nature)?|(?<=[?&;])key)['\"]?\s*(?:[=:]|\bis\b)\s*(?:(?:bearer|basic)\s+)?['\"]?"
    r"|\bbearer\s+)([^\s&;,'\"]+)"
)
_PREFIXED_KEY = re.compile(
    r"-----BEGIN [A-Z ]*KEY-----.*?(?:-----END [A-Z ]*KEY-----|$)"
    r"|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\b(?:[sprw]k[_-](?:live|test|proj)|gh[pousr]|xox[a-z]|whsec|glpat)[_-][\w-]{6,}"
    r"|\beyJ[\w-]+\.[\w.-]+|(?<=hooks\.slack\.com/)[\w/]+",
    re.DOTALL,
)
_RANDOM_TEXT = re.compile(r"(?<![A-Za-z0-9+])(?=[A-Za-z+]*\d)(?=[0-9+]*[A-Za-z])[A-Za-z0-9+]{24,}=*")
_OF_A_RUN = re.compile(
    r"20\d\d[01]\d[0-3]\d[\dT_ -]*|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)  # like a phone's number
_DEFAULT_VALUE = re.compile(rf"""(?i)(\(\s*"{_NAME}"\s*,\s*(?:default\s*=\s*)?")([^"]+)""")  # of a variable
_FROM_ENVIRONMENT = re.compile(rf"(?i)var\(\s*['\"](?:{_NAME}|\w*key)['\"]")


def masked(sql: str, redacted: Collection[str] = (), template: str = "") -> str:
    """Return a statement as it may be stored. `template` is what it was compiled from, if anything."""
    has_secret_variable = bool(_FROM_ENVIRONMENT.search(template))

    def mask_part(part: re.Match[str]) -> str:
        if part["comment"]:
            return masked_text(part["comment"])
        quote, text = part["quote"], part["text"]
        before = sql[max(part.start() - CONTEXT, 0) : part.start()]
        is_name = quote == '"' and not _NAMED_BEFORE.search(before)  # In most engines it is.
        if is_name:
            return _PREFIXED_KEY.sub(_mask_match, _PAIR.sub(_mask_value, part[0]))
        if "{{" in text or not text or MASK.fullmatch(text):
            return masked_text(_DEFAULT_VALUE.sub(_mask_value, part[0]))
        is_filled_in = (
            has_secret_variable
            and text not in template
            and len(text) >= LEAST_SALT
            and not re.match(r"\d{4}-\d\d-\d\d", text)
        )
        if is_filled_in or _is_named_secret(text, before, sql[part.end() : part.end() + CONTEXT], redacted):
            return f"{quote}{_mask(text)}{quote}"
        return f"{quote}{masked_text(text)}{quote}"

    return scrub(_PARTS.sub(mask_part, sql))


def _is_named_secret(text: str, before: str, after: str, redacted: Collection[str]) -> bool:
    if _NAMED_BEFORE.search(before) or _NAMED_AFTER.match(after):
        return True
    if redacted and (compared := _COMPARED_WITH.search(before)) and is_redacted(compared[1], redacted):
        return True
    return len(text) >= LEAST_SALT and not text.startswith("_dbt") and _is_in_keyed_function(before)


def _is_in_keyed_function(before: str) -> bool:
    """Say whether a call that is still open hashes or encrypts, so that a text in it is a salt or a key."""
    depth = 0
    for place in reversed([found.start() for found in re.finditer(r"[()]", before)]):
        depth += 1 if before[place] == ")" else -1
        if depth < 0:
            if _KEYED_FUNCTION.search(before[:place].rstrip()):
                return True
            depth = 0
    return False


def masked_text(text: str) -> str:
    """Mask what looks secret or personal in a comment, a quoted text or a note."""
    if _OF_A_RUN.fullmatch(text):
        return text
    text = _PAIR.sub(_mask_value, scrub(text))
    text = _RANDOM_TEXT.sub(_mask_match, _PREFIXED_KEY.sub(_mask_match, text))
    for value in personal_values_in(text):
        text = text.replace(value, _mask(value))
    return text


def _mask_value(pair: re.Match[str]) -> str:
    return pair[0] if pair[2].startswith(("{{", "***")) else pair[1] + _mask(pair[2])


def _mask_match(found: re.Match[str]) -> str:
    return _mask(found[0])


def _mask(secret: str) -> str:
    """Three digits of a hash show that a value has changed, and are too few to confirm a guess."""
    return f"***{digest(secret)[:3]}"
